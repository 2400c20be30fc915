/* streams THREADS ROWS: each thread walks a triangle of its own, and then jumps about at random.
 * It prints a hash of each thread's random addresses, in order. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { JUMPS = 100000, PITCH = 4096 };
static long rows;
static pthread_barrier_t together;

__attribute__((noinline)) static long triangle(const char *bytes) {
  long sum = 0;
  for (long i = 0; i < rows; i++)
    for (long j = 0; j <= i; j++) sum += bytes[PITCH * i + j];
  return sum;
}

__attribute__((noinline)) static uint64_t jumps(const char *bytes) {
  uint64_t state = 1, hash = 0;
  for (long i = 0; i < JUMPS; i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    const char *place = bytes + (state >> 33) % (rows * PITCH);
    hash = hash * 31 + (uintptr_t)place + *place;
  }
  return hash;
}

static void *work(void *bytes) {
  pthread_barrier_wait(&together);
  uint64_t hash = triangle(bytes) + jumps(bytes);
  pthread_barrier_wait(&together);
  printf("%llu\n", (unsigned long long)hash);
  free(bytes);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  int count = atoi(argv[1]);
  rows = atol(argv[2]);
  pthread_t threads[count];
  pthread_barrier_init(&together, NULL, count);
  for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, calloc(rows, PITCH));
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
