/* Scatters nodes around the points of a lattice, and cuts each cell by a pulling triangulation: every
 * face and cell is split from the corner that was inserted first. Neighbouring cells then agree on their
 * common face, and nodes have from 6 to 26 neighbours. Nodes are numbered in their order of insertion,
 * which is random, as in an incremental mesh generator. */
#include "mesh.h"

#include <math.h>

#include "demo.h"

/* How far a node strays from its lattice point; small enough that no element turns inside out. */
static const double SCATTER = 0.12;

static void add_element(Mesh *mesh, int a, int b, int c, int d) {
  int *corners = mesh->corners[mesh->element_count++];
  corners[0] = a, corners[1] = b, corners[2] = c, corners[3] = d;
}

/* Bit k of an index into `node` says on which side of axis k that corner lies. */
static void split_cell(Mesh *mesh, const int node[8]) {
  int apex = 0;
  for (int corner = 1; corner < 8; corner++)
    if (node[corner] < node[apex]) apex = corner;
  for (int axis = 0; axis < 3; axis++) {
    int side = ~apex & 1 << axis, u = 1 << (axis + 1) % 3, v = 1 << (axis + 2) % 3, first = side;
    for (int corner = 0; corner < 8; corner++)
      if ((corner & 1 << axis) == side && node[corner] < node[first]) first = corner;
    add_element(mesh, node[apex], node[first], node[first ^ u], node[first ^ u ^ v]);
    add_element(mesh, node[apex], node[first], node[first ^ v], node[first ^ u ^ v]);
  }
}

Mesh generate_mesh(int node_count, long seed) {
  Random random = {seed};
  int width = (int)ceil(cbrt(2.0 * node_count)), layer = width * width;
  Mesh mesh = {.node_count = node_count, .size = {width - 1, width - 1, (node_count - 1) / layer}};
  mesh.position = allocate(node_count, sizeof *mesh.position);
  mesh.corners = allocate(6L * node_count, sizeof *mesh.corners);
  int *number = random_order(&random, node_count);

  for (int point = 0; point < node_count; point++) {
    int at[3] = {point % width, point / width % width, point / layer};
    for (int k = 0; k < 3; k++) mesh.position[number[point]][k] = at[k] + SCATTER * (2 * random_fraction(&random) - 1);
    if (at[0] == width - 1 || at[1] == width - 1 || point + layer + width + 1 >= node_count) continue;
    int node[8];
    for (int corner = 0; corner < 8; corner++)
      node[corner] = number[point + (corner & 1) + (corner >> 1 & 1) * width + (corner >> 2) * layer];
    split_cell(&mesh, node);
  }
  free(number);
  return mesh;
}

void free_mesh(Mesh *mesh) {
  free(mesh->position);
  free(mesh->corners);
}
