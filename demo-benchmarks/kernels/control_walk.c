/* A control: a random walk in which each step depends on the last value read, and no path repeats. */
#include "kernel.h"

static unsigned *field;
static long count;

static void prepare(long bytes, long shape, Random *random) {
  count = bytes / sizeof *field;
  field = allocate(count, sizeof *field);
  for (long i = 0; i < count; i++) field[i] = shape + random_bits(random);
}

static uint64_t run(long pass) {
  uint64_t state = pass;
  for (long step = 0; step < count / 64; step++) state = (state + field[(state >> 32) * count >> 32]) * 0x9e3779b97f4a7c15u;
  return state;
}
