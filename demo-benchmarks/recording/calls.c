/* calls COUNT WORK: makes COUNT calls among 64 functions, three deep, over a table that fills most of a
 * second-level cache. Each call does WORK rounds of arithmetic that keeps the processor's ports busy, so
 * that profiling finds no idle cycles to hide in. It reports its calls for each million cycles. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define CYCLES() __builtin_readcyclecounter()
#else
#define CYCLES() 0
#endif

enum { WORDS = 1 << 15 };
static uint64_t table[WORDS];
static long work;

#define BODY(seed)                                                                                          \
  uint64_t a = x + seed, b = table[(x >> 20) % WORDS], c = ~x, d = seed;                                    \
  for (long round = work; round; round--) {                                                                 \
    a += a << 3, b ^= b >> 5, c += round, d ^= c;                                                           \
    __asm__("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));                                                       \
  }                                                                                                         \
  table[(x >> 40) % WORDS] = a ^ b ^ d;                                                                     \
  x = x * 6364136223846793005u + seed;

#define FUNCTION(name) __attribute__((noinline)) static uint64_t name(uint64_t x)
#define TREE(n)                                                                                             \
  FUNCTION(left##n) { BODY(n##1) return x; }                                                                \
  FUNCTION(right##n) { BODY(n##3) return x; }                                                               \
  FUNCTION(middle##n) { BODY(n##5) return right##n(left##n(x)) + 1; }                                       \
  FUNCTION(top##n) { BODY(n##7) return middle##n(x) + 1; }
#define SIXTEEN(DO)                                                                                         \
  DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15) DO(16)
#define CALL(n) x = top##n(x);

SIXTEEN(TREE)

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  long count = atol(argv[1]);
  work = atol(argv[2]);
  uint64_t x = 1, start = CYCLES();
  for (long done = 0; done < count; done += 64) {
    SIXTEEN(CALL)
  }
  fprintf(stderr, "rate=%.0f\n", 1e6 * count / (CYCLES() - start + 1));
  printf("%llu\n", (unsigned long long)(x + table[0]));
}
