/* One chain through several pools in turn, each with its own object size and direction.
 * SHAPE is the number of pools. */
#include "kernel.h"

typedef struct Object {
  struct Object *next;
  long age;
} Object;

static Object *all;

static void prepare(long bytes, long shape, Random *random) {
  Object **link = &all;
  for (long pool = 0; pool < shape; pool++) {
    long size = 328 + 400 * pool, count = bytes / shape / size + 1;
    char *memory = allocate(count, size);
    for (long i = 0; i < count; i++) {
      *link = (Object *)(memory + (pool % 2 ? count - 1 - i : i) * size);
      (*link)->age = random_below(random, 100);
      link = &(*link)->next;
    }
  }
}

static uint64_t run(long pass) {
  uint64_t old = 0;
  for (const Object *object = all; object; object = object->next) {
    old += object->age > pass % 100;
  }
  return old;
}
