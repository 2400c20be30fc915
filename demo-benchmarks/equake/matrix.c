#include "matrix.h"

#include "demo.h"

/* A node and the 26 around it in the mesh's lattice. */
enum { LONGEST_ROW = 27 };

typedef struct {
  int length, column[LONGEST_ROW];
} Row;

double **new_array(int rows, int columns) {
  double **array = allocate(rows, sizeof *array);
  for (int i = 0; i < rows; i++) array[i] = allocate(columns, sizeof **array);
  return array;
}

static void include_column(Row *row, int column) {
  for (int k = 0; k < row->length; k++)
    if (row->column[k] == column) return;
  row->column[row->length++] = column;
}

Matrix new_matrix(const Mesh *mesh) {
  Row *rows = allocate(mesh->node_count, sizeof *rows);
  for (int i = 0; i < mesh->node_count; i++) include_column(rows + i, i);
  for (int e = 0; e < mesh->element_count; e++) {
    const int *corners = mesh->corners[e];
    for (int a = 0; a < 4; a++)
      for (int b = 0; b < 4; b++)
        if (corners[a] < corners[b]) include_column(rows + corners[a], corners[b]);
  }

  Matrix matrix = {.rows = mesh->node_count, .row_start = allocate(mesh->node_count + 1, sizeof(int))};
  for (int i = 0; i < matrix.rows; i++) matrix.row_start[i + 1] = matrix.row_start[i] + rows[i].length;
  int blocks = matrix.row_start[matrix.rows];
  matrix.column = allocate(blocks, sizeof *matrix.column);
  matrix.block = allocate(blocks, sizeof *matrix.block);
  for (int i = 0; i < matrix.rows; i++)
    for (int k = 0; k < rows[i].length; k++) matrix.column[matrix.row_start[i] + k] = rows[i].column[k];
  for (int k = 0; k < blocks; k++) matrix.block[k] = new_array(3, 3);
  free(rows);
  return matrix;
}

double **find_block(const Matrix *matrix, int row, int column) {
  int k = matrix->row_start[row];
  while (matrix->column[k] != column) k++;
  return matrix->block[k];
}

void multiply_add(const Matrix *matrix, double **vector, double **product) {
  for (int i = 0; i < matrix->rows; i++) {
    int first = matrix->row_start[i], last = matrix->row_start[i + 1];
    double **diagonal = matrix->block[first];
    double x = vector[i][0], y = vector[i][1], z = vector[i][2], sum[3];
    for (int r = 0; r < 3; r++) sum[r] = diagonal[r][0] * x + diagonal[r][1] * y + diagonal[r][2] * z;

    for (int k = first + 1; k < last; k++) {
      double **block = matrix->block[k];
      double *in = vector[matrix->column[k]], *out = product[matrix->column[k]];
      for (int r = 0; r < 3; r++) sum[r] += block[r][0] * in[0] + block[r][1] * in[1] + block[r][2] * in[2];
      for (int r = 0; r < 3; r++) out[r] += block[0][r] * x + block[1][r] * y + block[2][r] * z;
    }
    for (int r = 0; r < 3; r++) product[i][r] += sum[r];
  }
}
