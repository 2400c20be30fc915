/* One chain of indices through the used part of each row of a table. SHAPE is the cells in a row. */
#include "kernel.h"

typedef struct {
  int successor, load;
  char label[200];
} Slot;

static Slot *table;

static void prepare(long bytes, long shape, Random *random) {
  long pitch = 2 * shape + 3, rows = bytes / (pitch * sizeof(Slot)) + 1;
  table = allocate(rows * pitch, sizeof *table);
  for (long row = 0; row < rows; row++)
    for (long k = 0; k < shape; k++) {
      Slot *slot = &table[row * pitch + k];
      slot->successor = k + 1 < shape ? row * pitch + k + 1 : row + 1 < rows ? (row + 1) * pitch : -1;
      slot->load = random_below(random, 100);
    }
}

static uint64_t run(long pass) {
  uint64_t total = pass;
  int at = 0;
  do {
    total += table[at].load;
    at = table[at].successor;
  } while (at >= 0);
  return total;
}
