/* A control: a vectorised stencil, which the hardware's prefetcher covers at every size. */
#include "kernel.h"

static unsigned *cells[2];
static long count;

static void prepare(long bytes, long shape, Random *random) {
  count = bytes / (2 * sizeof(unsigned));
  for (int k = 0; k < 2; k++) cells[k] = allocate(count, sizeof(unsigned));
  for (long i = 0; i < count; i++) cells[0][i] = cells[1][i] = random_below(random, 1000 * shape);
}

static uint64_t run(long pass) {
  const unsigned *from = cells[pass & 1];
  unsigned *to = cells[~pass & 1];
  for (long i = 1; i + 1 < count; i++) to[i] = (from[i - 1] + 2 * from[i] + from[i + 1]) / 4;
  return to[count / 2];
}
