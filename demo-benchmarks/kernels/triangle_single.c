/* One chain through the lower triangle of a single large matrix, each row from the diagonal back to
 * the first column. SHAPE sets the size of a cell, in units of 136 bytes. */
#include "kernel.h"

typedef struct Cell {
  struct Cell *next;
  long value;
} Cell;

static Cell *apex;

static void prepare(long bytes, long shape, Random *random) {
  long size = 136 * shape, order = 2;
  while (order * order * size < bytes) order++;
  char *matrix = allocate(order * order, size);
  Cell **link = &apex;
  for (long row = 0; row < order; row++)
    for (long column = row; column >= 0; column--) {
      *link = (Cell *)(matrix + (row * order + column) * size);
      (*link)->value = random_below(random, 1000);
      link = &(*link)->next;
    }
}

static uint64_t run(long pass) {
  uint64_t total = pass;
  for (const Cell *cell = apex; cell; cell = cell->next) {
    total += cell->value;
  }
  return total;
}
