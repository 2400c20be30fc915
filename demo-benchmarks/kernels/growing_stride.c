/* A sieve's walk by links: row r visits the first multiples of r in its own part of an array, so the
 * stride grows with the row. SHAPE is the number of multiples. */
#include "kernel.h"

typedef struct Mark {
  struct Mark *next;
  long count;
} Mark;

static Mark **rows;
static long row_count;

static void prepare(long bytes, long shape, Random *random) {
  long marks = bytes / sizeof(Mark) + shape, used = 0;
  Mark *array = allocate(marks, sizeof *array);
  rows = allocate(marks / shape, sizeof *rows);
  for (long stride = 1; used + stride * shape <= marks; used += stride++ * shape) {
    Mark **link = &rows[row_count++];
    for (long k = 0; k < shape; k++) {
      *link = &array[used + k * stride];
      (*link)->count = random_below(random, 10);
      link = &(*link)->next;
    }
  }
}

static uint64_t run(long pass) {
  uint64_t total = pass;
  for (long r = 0; r < row_count; r++) {
    for (const Mark *mark = rows[r]; mark; mark = mark->next) {
      total += mark->count;
    }
  }
  return total;
}
