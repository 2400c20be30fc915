/* One visit to each of many short lists whose nodes lie scattered in a pool. SHAPE is their mean length. */
#include "kernel.h"

typedef struct Edge {
  struct Edge *next;
  long weight;
} Edge;

static Edge **heads;
static long vertices;

static void prepare(long bytes, long shape, Random *random) {
  long count = bytes / sizeof(Edge);
  Edge *pool = allocate(count, sizeof *pool);
  heads = allocate(vertices = count / shape, sizeof *heads);
  for (long i = 0; i < count; i++) {
    Edge **head = &heads[random_below(random, vertices)];
    pool[i] = (Edge){*head, random_below(random, 1000)};
    *head = &pool[i];
  }
}

static uint64_t run(long pass) {
  uint64_t heaviest = 0;
  for (long vertex = 0; vertex < vertices; vertex++) {
    uint64_t total = 0;
    for (const Edge *edge = heads[vertex]; edge; edge = edge->next) total += edge->weight ^ pass;
    if (total > heaviest) heaviest = total;
  }
  return heaviest;
}
