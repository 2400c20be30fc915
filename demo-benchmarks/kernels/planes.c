/* One chain through a small window of every plane of a volume. SHAPE is the window's side. */
#include "kernel.h"

typedef struct Voxel {
  struct Voxel *next;
  float density[46];
} Voxel;

static Voxel *corner;

static void prepare(long bytes, long shape, Random *random) {
  long width = shape + 3, height = shape + 1, depth = bytes / (width * height * sizeof(Voxel)) + 1;
  Voxel *volume = allocate(width * height * depth, sizeof *volume), **link = &corner;
  for (long z = 0; z < depth; z++)
    for (long y = 0; y < shape; y++)
      for (long x = 0; x < shape; x++) {
        *link = &volume[(z * height + y) * width + x];
        (*link)->density[0] = random_below(random, 64);
        link = &(*link)->next;
      }
}

static uint64_t run(long pass) {
  uint64_t opaque = 0;
  float threshold = pass % 64;
  for (const Voxel *voxel = corner; voxel; voxel = voxel->next) {
    opaque += voxel->density[0] > threshold;
  }
  return opaque;
}
