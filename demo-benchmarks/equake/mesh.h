/* An unstructured tetrahedral mesh of a block of ground. Lengths are in mean node spacings. */
#ifndef MESH_H
#define MESH_H

typedef struct {
  int node_count, element_count;
  double size[3];
  double (*position)[3];
  int (*corners)[4];
} Mesh;

Mesh generate_mesh(int node_count, long seed);
void free_mesh(Mesh *mesh);

#endif
