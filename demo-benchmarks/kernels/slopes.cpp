/* A ring of tasks drawn in turn from several queues, whose elements differ in size: each position of the
 * period has a slope of its own. SHAPE is the number of queues. */
#include <vector>

#include "kernel.h"

struct Task {
  Task *next;
  unsigned cost;
};

static std::vector<std::vector<Task>> queues;

static void prepare(long bytes, long shape, Random *random) {
  auto spacing = [](long queue) { return 13 + 22 * queue; };
  long turn = 0;
  for (long q = 0; q < shape; q++) turn += spacing(q) * sizeof(Task);
  long turns = bytes / turn + 1;
  for (long q = 0; q < shape; q++) queues.emplace_back(turns * spacing(q));
  Task *last = &queues[0][0];
  for (long t = 0; t < turns; t++)
    for (long q = 0; q < shape; q++) {
      last = last->next = &queues[q][t * spacing(q)];
      last->cost = random_below(random, 50);
    }
  last->next = &queues[0][0];
}

static uint64_t run(long pass) {
  uint64_t total = pass;
  const Task *start = queues[0].data(), *task = start;
  do {
    total += task->cost;
    task = task->next;
  } while (task != start);
  return total;
}
