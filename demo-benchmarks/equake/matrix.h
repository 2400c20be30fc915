/* Symmetric sparse matrices of 3x3 blocks, and the vectors that they multiply. */
#ifndef MATRIX_H
#define MATRIX_H

#include "mesh.h"

/* The upper triangle by rows. Each row begins with its diagonal block. */
typedef struct {
  int rows;
  int *row_start, *column;
  double ***block;
} Matrix;

/* A zeroed array that is indexed as a[row][column]. */
double **new_array(int rows, int columns);

/* A zero matrix with a block for each node and each edge of the mesh. */
Matrix new_matrix(const Mesh *mesh);

/* The block of an edge or a node, for row <= column. */
double **find_block(const Matrix *matrix, int row, int column);

/* product += matrix * vector */
void multiply_add(const Matrix *matrix, double **vector, double **product);

#endif
