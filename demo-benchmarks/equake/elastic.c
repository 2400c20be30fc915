#include "elastic.h"

#include <math.h>

#include "demo.h"

typedef struct {
  double density, lambda, mu;
} Material;

static const Material ROCK = {2.6, 32.0, 28.0}, SEDIMENT = {1.9, 6.0, 2.5};

/* The share of an element's height that a pressure wave may cross in one step. */
static const double COURANT = 0.5;

static double dot(const double a[3], const double b[3]) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

/* The basin is half an ellipsoid under the middle of the surface. */
static Material material_at(const Mesh *mesh, const double position[3]) {
  double offset[3] = {position[0] / mesh->size[0] - 0.5, position[1] / mesh->size[1] - 0.5, position[2] / mesh->size[2]};
  return dot(offset, offset) < 0.1 ? SEDIMENT : ROCK;
}

/* Fills in the gradients of the four shape functions, and returns the volume. */
static double shape_gradients(const Mesh *mesh, const int corners[4], double gradient[4][3]) {
  double edge[3][3];
  for (int a = 0; a < 3; a++)
    for (int k = 0; k < 3; k++) edge[a][k] = mesh->position[corners[a]][k] - mesh->position[corners[3]][k];
  for (int a = 0; a < 3; a++) {
    const double *u = edge[(a + 1) % 3], *v = edge[(a + 2) % 3];
    for (int k = 0; k < 3; k++) gradient[a][k] = u[(k + 1) % 3] * v[(k + 2) % 3] - u[(k + 2) % 3] * v[(k + 1) % 3];
  }
  double determinant = dot(edge[0], gradient[0]);
  for (int k = 0; k < 3; k++) {
    for (int a = 0; a < 3; a++) gradient[a][k] /= determinant;
    gradient[3][k] = -gradient[0][k] - gradient[1][k] - gradient[2][k];
  }
  return fabs(determinant) / 6;
}

static void add_coupling(double **block, const double a[3], const double b[3], double lambda, double mu) {
  double shear = mu * dot(a, b);
  for (int r = 0; r < 3; r++)
    for (int c = 0; c < 3; c++) block[r][c] += lambda * a[r] * b[c] + mu * a[c] * b[r] + (r == c ? shear : 0);
}

Ground assemble(const Mesh *mesh) {
  Ground ground = {.stiffness = new_matrix(mesh), .mass = allocate(mesh->node_count, sizeof(double))};
  double highest_rate = 0; /* the square of wave speed over element height */
  for (int e = 0; e < mesh->element_count; e++) {
    const int *corners = mesh->corners[e];
    double gradient[4][3], volume = shape_gradients(mesh, corners, gradient);
    Material material = material_at(mesh, mesh->position[corners[0]]);
    for (int a = 0; a < 4; a++) {
      ground.mass[corners[a]] += material.density * volume / 4;
      double rate = (material.lambda + 2 * material.mu) / material.density * dot(gradient[a], gradient[a]);
      if (rate > highest_rate) highest_rate = rate;
      for (int b = 0; b < 4; b++) {
        if (corners[a] > corners[b]) continue;
        double **block = find_block(&ground.stiffness, corners[a], corners[b]);
        add_coupling(block, gradient[a], gradient[b], material.lambda * volume, material.mu * volume);
      }
    }
  }
  ground.time_step = COURANT / sqrt(highest_rate);
  return ground;
}
