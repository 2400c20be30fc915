/* Breadth-first search of a random graph in compressed rows, reached through a struct.
 * SHAPE is the mean degree. */
#include "kernel.h"

typedef struct {
  int vertices, *first_edge, *target, *level, *queue;
} Graph;

static Graph graph;

static void prepare(long bytes, long shape, Random *random) {
  int n = bytes / (sizeof(int) * (3 + shape)) + 1;
  graph = (Graph){n, allocate(n + 1, sizeof(int)), allocate(2 * shape * n, sizeof(int)), allocate(n, sizeof(int)),
                  allocate(n, sizeof(int))};
  for (int v = 0, edges = 0; v < n; v++) {
    for (long left = 1 + random_below(random, 2 * shape - 1); left > 0; left--)
      graph.target[edges++] = random_below(random, n);
    graph.first_edge[v + 1] = edges;
  }
}

__attribute__((noinline)) uint64_t search(Graph *g, int source) {
  for (int v = 0; v < g->vertices; v++) g->level[v] = -1;
  int head = 0, tail = 0;
  uint64_t total = 0;
  g->level[g->queue[tail++] = source] = 0;
  while (head < tail) {
    int v = g->queue[head++];
    total += g->level[v];
    for (int e = g->first_edge[v]; e < g->first_edge[v + 1]; e++) {
      int w = g->target[e];
      if (g->level[w] >= 0) continue;
      g->level[w] = g->level[v] + 1;
      g->queue[tail++] = w;
    }
  }
  return total;
}

static uint64_t run(long pass) { return search(&graph, pass % graph.vertices); }
