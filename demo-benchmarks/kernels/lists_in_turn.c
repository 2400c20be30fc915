/* One function that walks several shuffled lists in turn. SHAPE is the number of lists. */
#include "kernel.h"

typedef struct Job {
  long deadline, notes[6];
  struct Job *next;
} Job;

static Job **queues;
static long queue_count;

static void prepare(long bytes, long shape, Random *random) {
  long count = bytes / sizeof(Job);
  Job *pool = allocate(count, sizeof *pool);
  int *order = random_order(random, count);
  queues = allocate(queue_count = shape, sizeof *queues);
  for (long i = 0; i < count; i++) {
    Job **queue = &queues[random_below(random, shape)];
    pool[order[i]] = (Job){.deadline = random_below(random, 1000), .next = *queue};
    *queue = &pool[order[i]];
  }
  free(order);
}

__attribute__((noinline)) static long overdue(const Job *job, long now) {
  long count = 0;
  for (; job; job = job->next) {
    count += job->deadline < now;
  }
  return count;
}

static uint64_t run(long pass) {
  uint64_t total = 0;
  for (long q = 0; q < queue_count; q++) {
    total = 3 * total + overdue(queues[(q + pass) % queue_count], pass % 1000);
  }
  return total;
}
