/* Linear elasticity on linear tetrahedra, for a basin of soft sediment in rock. */
#ifndef ELASTIC_H
#define ELASTIC_H

#include "matrix.h"

typedef struct {
  Matrix stiffness;
  double *mass;     /* lumped at the nodes; zero for a node outside every element */
  double time_step; /* short enough for central differences to be stable */
} Ground;

Ground assemble(const Mesh *mesh);

#endif
