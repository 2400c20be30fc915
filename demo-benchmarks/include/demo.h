/* What the benchmark programs share: seeded random numbers, arguments and checked allocation. */
#ifndef DEMO_H
#define DEMO_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  uint64_t state;
} Random;

/* Steele, Lea and Flood's SplitMix64. */
static inline uint64_t random_bits(Random *random) {
  uint64_t z = random->state += 0x9e3779b97f4a7c15u;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z ^ z >> 31;
}

/* A number in 0..limit-1, for a limit below 2^32. */
static inline long random_below(Random *random, long limit) {
  return (long)((random_bits(random) >> 32) * (uint64_t)limit >> 32);
}

/* A number in [0, 1). */
static inline double random_fraction(Random *random) { return (double)(random_bits(random) >> 11) / 9007199254740992.0; }

static inline void require(int holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "check failed: %s\n", what);
  exit(1);
}

/* Zeroed memory, or the end of the program. */
static inline void *allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  require(memory != NULL, "enough memory");
  return memory;
}

/* The numbers 0..count-1 in random order. */
static inline int *random_order(Random *random, long count) {
  int *order = (int *)allocate(count, sizeof *order);
  for (long i = 0; i < count; i++) {
    long j = random_below(random, i + 1);
    order[i] = order[j];
    order[j] = (int)i;
  }
  return order;
}

/* Argument `index` as a number from `least` up; anything else ends the program with its usage. */
static inline long argument(int argc, char **argv, int index, long least, const char *usage) {
  if (index < argc) {
    char *end;
    long value = strtol(argv[index], &end, 10);
    if (end != argv[index] && !*end && value >= least && value <= INT32_MAX) return value;
  }
  fprintf(stderr, "usage: %s %s\n", argv[0], usage);
  exit(2);
}

#endif
