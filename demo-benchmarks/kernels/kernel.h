/* The frame of every kernel: `KERNEL KIB PASSES SHAPE` prepares about KIB kibibytes of data and runs
 * over them PASSES times. A digest goes to stdout, and the time of the passes to stderr. */
#include <time.h>

#include "demo.h"

static void prepare(long bytes, long shape, Random *random);
__attribute__((noinline)) static uint64_t run(long pass);

static double seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
  const char *usage = "KIB PASSES SHAPE";
  long bytes = 1024 * argument(argc, argv, 1, 1, usage), passes = argument(argc, argv, 2, 1, usage);
  Random random = {1};
  prepare(bytes, argument(argc, argv, 3, 1, usage), &random);

  uint64_t digest = 0;
  double start = seconds();
  for (long pass = 0; pass < passes; pass++) digest = 31 * digest + run(pass);
  fprintf(stderr, "seconds=%.6f\n", seconds() - start);
  printf("%016llx\n", (unsigned long long)digest);
  return 0;
}
