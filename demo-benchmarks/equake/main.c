/* Seismic waves in a sedimentary basin, by finite elements and central differences.
 * The ground starts at rest, sheared along a buried fault, and is let go. */
#include <math.h>

#include "demo.h"
#include "elastic.h"

/* The scheme conserves energy and momentum exactly, but for rounding. */
static const double TOLERANCE = 1e-8;

typedef struct {
  double **displacement, **velocity, **force;
} Field;

static void shear_fault(const Mesh *mesh, double **displacement) {
  double radius = mesh->size[0] / 10;
  for (int i = 0; i < mesh->node_count; i++) {
    double offset[3], spread = 1;
    for (int k = 0; k < 3; k++) {
      offset[k] = (mesh->position[i][k] - 0.6 * mesh->size[k]) / radius;
      spread += offset[k] * offset[k];
    }
    displacement[i][0] = offset[2] / (spread * spread);
    displacement[i][2] = offset[0] / (spread * spread);
  }
}

/* Advances by one step, and returns the energy half-way through it. */
static double advance(const Ground *ground, Field *field) {
  multiply_add(&ground->stiffness, field->displacement, field->force);
  double energy = 0, step = ground->time_step;
  for (int i = 0; i < ground->stiffness.rows; i++) {
    double mass = ground->mass[i];
    if (mass == 0) continue;
    double *u = field->displacement[i], *v = field->velocity[i], *f = field->force[i];
    for (int k = 0; k < 3; k++) {
      v[k] -= step / mass * f[k];
      u[k] += step * v[k];
      energy += (mass * v[k] * v[k] + u[k] * f[k]) / 2;
      f[k] = 0;
    }
  }
  return energy;
}

/* The kinetic energy, after a check that no net force has acted. */
static double check_motion(const Ground *ground, double **velocity) {
  double kinetic = 0;
  for (int k = 0; k < 3; k++) {
    double momentum = 0, scale = 0;
    for (int i = 0; i < ground->stiffness.rows; i++) {
      double own = ground->mass[i] * velocity[i][k];
      momentum += own;
      scale += fabs(own);
      kinetic += own * velocity[i][k] / 2;
    }
    require(fabs(momentum) <= TOLERANCE * scale, "momentum is conserved");
  }
  return kinetic;
}

int main(int argc, char **argv) {
  const char *usage = "NODES STEPS SEED  (at least 64 nodes)";
  int nodes = argument(argc, argv, 1, 64, usage), steps = argument(argc, argv, 2, 1, usage);
  Mesh mesh = generate_mesh(nodes, argument(argc, argv, 3, 0, usage));
  Ground ground = assemble(&mesh);
  Field field = {new_array(nodes, 3), new_array(nodes, 3), new_array(nodes, 3)};
  shear_fault(&mesh, field.displacement);

  double energy = advance(&ground, &field);
  for (int step = 1; step < steps; step++)
    require(fabs(advance(&ground, &field) - energy) <= TOLERANCE * energy, "energy is conserved");
  double kinetic = check_motion(&ground, field.velocity);

  printf("%d nodes, %d elements, %d blocks\n", nodes, mesh.element_count, ground.stiffness.row_start[nodes]);
  printf("energy %.6e, of which %.6e is kinetic at time %.4f, checked\n", energy, kinetic, steps * ground.time_step);
  free_mesh(&mesh);
  return 0;
}
