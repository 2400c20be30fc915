/* Particles in a list whose order has nothing to do with their addresses, moved again and again. */
#include "kernel.h"

typedef struct Particle {
  double position[3], velocity[3];
  struct Particle *next;
  double mass;
} Particle;

static Particle *particles;

static void prepare(long bytes, long shape, Random *random) {
  long count = bytes / sizeof(Particle);
  Particle *pool = allocate(count, sizeof *pool);
  int *order = random_order(random, count);
  for (long i = 0; i < count; i++) {
    Particle *particle = &pool[order[i]];
    for (int k = 0; k < 3; k++) particle->velocity[k] = shape * random_fraction(random);
    particle->next = particles;
    particles = particle;
  }
  free(order);
}

static uint64_t run(long pass) {
  uint64_t escaped = 0;
  for (Particle *p = particles; p; p = p->next) {
    for (int k = 0; k < 3; k++) p->position[k] += p->velocity[k];
    escaped += p->position[0] > pass / 2;
  }
  return escaped;
}
