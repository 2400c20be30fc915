/* p[i]->x over a shuffled std::vector of owning pointers, some of them null. */
#include <memory>
#include <vector>

#include "kernel.h"

struct Sprite {
  long health, armour, appearance[11];
};

static std::vector<std::unique_ptr<Sprite>> sprites;
static long wounds[8];

static void prepare(long bytes, long shape, Random *random) {
  long count = bytes / (sizeof(Sprite) + 16);
  sprites.resize(count);
  int *order = random_order(random, count);
  for (long i = 0; i < count; i++)
    if (i % 16) sprites[order[i]].reset(new Sprite{100 * shape, random_below(random, 8), {}});
  free(order);
}

static uint64_t run(long pass) {
  for (size_t i = 0; i < sprites.size(); i++) {
    Sprite *sprite = sprites[i].get();
    if (!sprite || sprite->armour > (pass + 3) % 8) continue;
    sprite->health--;
    wounds[sprite->armour]++;
  }
  return wounds[0];
}
