/* out[position[key[i]]++]. SHAPE is the mean number of elements with one key. */
#include "kernel.h"

static unsigned *keys, *position, *sorted;
static long count, key_range;

static void prepare(long bytes, long shape, Random *random) {
  count = bytes / 12;
  key_range = count / shape + 1;
  keys = allocate(count, sizeof *keys);
  sorted = allocate(count, sizeof *sorted);
  position = allocate(key_range + 1, sizeof *position);
  for (long i = 0; i < count; i++) keys[i] = random_below(random, key_range);
}

static uint64_t run(long pass) {
  for (long k = 0; k <= key_range; k++) position[k] = 0;
  for (long i = 0; i < count; i++) {
    position[keys[i] + 1]++;
  }
  for (long k = 0; k < key_range; k++) position[k + 1] += position[k];
  for (long i = 0; i < count; i++) {
    sorted[position[keys[i]]++] = i;
  }
  return sorted[pass % count];
}
