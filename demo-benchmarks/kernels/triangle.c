/* One chain through the lower triangles of a stack of square matrices: rows grow by one cell.
 * SHAPE is the order of a matrix. */
#include "kernel.h"

typedef struct Entry {
  long value;
  struct Entry *next;
  long history[19];
} Entry;

static Entry *top;

static void prepare(long bytes, long shape, Random *random) {
  long matrices = bytes / (shape * shape * sizeof(Entry)) + 1;
  Entry *stack = allocate(matrices * shape * shape, sizeof *stack), **link = &top;
  for (long row = 0; row < matrices * shape; row++)
    for (long column = 0; column <= row % shape; column++) {
      *link = &stack[row * shape + column];
      (*link)->value = random_below(random, 1000);
      link = &(*link)->next;
    }
}

static uint64_t run(long pass) {
  uint64_t total = 0;
  for (Entry *entry = top; entry; entry = entry->next) {
    total += entry->value += pass & 1;
  }
  return total;
}
