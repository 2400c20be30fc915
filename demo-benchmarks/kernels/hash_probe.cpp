/* Look-ups in an open-addressed set whose table is a member of a class. */
#include <vector>

#include "kernel.h"

class Set {
  std::vector<uint64_t> slots;

  size_t home(uint64_t key) const { return (key * 0x9e3779b97f4a7c15u >> 24) % slots.size(); }

 public:
  explicit Set(size_t capacity = 0) : slots(capacity) {}

  uint64_t &find(uint64_t key) {
    size_t at = home(key);
    while (slots[at] && slots[at] != key) at = at + 1 == slots.size() ? 0 : at + 1;
    return slots[at];
  }
};

static Set known;
static std::vector<uint64_t> queries;

static void prepare(long bytes, long shape, Random *random) {
  long capacity = bytes / 8;
  known = Set(capacity);
  for (long i = 0; i < capacity / (3 + shape); i++) {
    uint64_t key = random_bits(random) | 1;
    known.find(key) = key;
    if (i % 4 == 0) queries.push_back(random_below(random, 2) ? key : key + 2);
  }
}

static uint64_t run(long pass) {
  uint64_t found = pass;
  for (const uint64_t &key : queries) {
    found += known.find(key) != 0;
  }
  return found;
}
