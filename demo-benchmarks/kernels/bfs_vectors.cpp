/* Breadth-first search, level by level, over a std::vector of std::vectors. SHAPE is the mean degree. */
#include <vector>

#include "kernel.h"

static std::vector<std::vector<int>> neighbours;

static void prepare(long bytes, long shape, Random *random) {
  neighbours.resize(bytes / (48 + 4 * shape));
  for (auto &list : neighbours) {
    list.resize(1 + random_below(random, 2 * shape - 1));
    for (int &target : list) target = random_below(random, neighbours.size());
  }
}

static uint64_t run(long pass) {
  std::vector<char> seen(neighbours.size());
  std::vector<int> frontier{int(pass % neighbours.size())}, next;
  uint64_t total = 0;
  seen[frontier[0]] = true;
  for (long level = 0; !frontier.empty(); level++) {
    for (const int &v : frontier) {
      for (int w : neighbours[v])
        if (!seen[w]) {
          seen[w] = true;
          next.push_back(w);
        }
    }
    total += level * frontier.size();
    frontier.swap(next);
    next.clear();
  }
  return total;
}
