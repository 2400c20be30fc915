/* The longest rising run down some columns of a row-major matrix. SHAPE is the matrix's width. */
#include <algorithm>
#include <vector>

#include "kernel.h"

struct Matrix {
  long rows, columns;
  std::vector<int> cells;
  int operator()(long row, long column) const { return cells[row * columns + column]; }
};

static Matrix prices;
static std::vector<long> runs_of_length(64);

static void prepare(long bytes, long shape, Random *random) {
  long rows = bytes / (shape * sizeof(int)) + 2;
  prices = {rows, shape, std::vector<int>(rows * shape)};
  for (int &price : prices.cells) price = random_below(random, 1000);
}

static uint64_t run(long pass) {
  for (long column = pass % 64 % prices.columns; column < prices.columns; column += 64) {
    long length = 0;
    for (long row = 1; row < prices.rows; row++) {
      if (prices(row, column) > prices(row - 1, column)) {
        length++;
      } else {
        runs_of_length[std::min(length, 63L)]++;
        length = 0;
      }
    }
  }
  return runs_of_length[2];
}
