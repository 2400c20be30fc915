/* In-order walks of a std::map that was filled in random order. */
#include <map>

#include "kernel.h"

static std::map<long, long> stock;

static void prepare(long bytes, long shape, Random *random) {
  for (long i = 0; i < bytes / 64; i++) stock[random_below(random, 1 << 30)] += shape;
}

static uint64_t run(long pass) {
  uint64_t total = 0;
  for (auto &[article, count] : stock) {
    count += (article ^ pass) & 1;
    total += count;
  }
  return total;
}
