/* A sparse matrix with short rows times a vector, all reached through a struct.
 * SHAPE is the mean length of a row. */
#include "kernel.h"

typedef struct {
  long rows, *row_end;
  int *column;
  float *value;
} Sparse;

static Sparse matrix;
static double *input, *output;

static void prepare(long bytes, long shape, Random *random) {
  long columns = bytes / sizeof *input, rows = columns / (16 * shape) + 1, used = 0;
  matrix = (Sparse){rows, allocate(rows, sizeof(long)), allocate(2 * shape * rows, sizeof(int)),
                    allocate(2 * shape * rows, sizeof(float))};
  for (long row = 0; row < rows; row++) {
    for (long left = random_below(random, 2 * shape + 1); left > 0; left--, used++) {
      matrix.column[used] = random_below(random, columns);
      matrix.value[used] = random_below(random, 8);
    }
    matrix.row_end[row] = used;
  }
  input = allocate(columns, sizeof *input);
  output = allocate(rows, sizeof *output);
  for (long i = 0; i < columns; i++) input[i] = i % 7;
}

__attribute__((noinline)) void multiply(const Sparse *a, const double *x, double *y) {
  for (long row = 0, k = 0; row < a->rows; row++)
    for (; k < a->row_end[row]; k++) {
      y[row] += a->value[k] * x[a->column[k]];
    }
}

static uint64_t run(long pass) {
  multiply(&matrix, input, output);
  return output[pass % matrix.rows];
}
