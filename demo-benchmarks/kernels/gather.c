/* a[b[i]], counting down, with a branch on each value. */
#include "kernel.h"

static int *picks;
static long *values, pick_count, tally[16];

static void prepare(long bytes, long shape, Random *random) {
  long count = bytes / sizeof *values;
  values = allocate(count, sizeof *values);
  for (long i = 0; i < count; i++) values[i] = random_below(random, 1000 * shape);
  picks = allocate(pick_count = count / 16, sizeof *picks);
  for (long i = 0; i < pick_count; i++) picks[i] = random_below(random, count);
}

static uint64_t run(long pass) {
  for (long i = pick_count; i-- > 0;) {
    long value = values[picks[i]];
    if ((value ^ pass) & 16) tally[value & 15] += value;
  }
  return tally[pass & 15];
}
