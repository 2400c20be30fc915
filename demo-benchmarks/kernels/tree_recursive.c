/* A recursive sum over a search tree that was grown from random keys. */
#include "kernel.h"

typedef struct Tree {
  struct Tree *left, *right;
  long key, weight;
} Tree;

static Tree *root;

static void prepare(long bytes, long shape, Random *random) {
  for (long i = 0; i < bytes / 48; i++) {
    long key = random_below(random, 1 << 30);
    Tree **link = &root;
    while (*link) link = key < (*link)->key ? &(*link)->left : &(*link)->right;
    *link = allocate(1, sizeof **link);
    **link = (Tree){.key = key, .weight = key % (100 * shape)};
  }
}

static uint64_t path_weight(const Tree *tree, long depth) {
  if (!tree) return 0;
  return depth * tree->weight + path_weight(tree->left, depth + 1) + path_weight(tree->right, depth + 1);
}

static uint64_t run(long pass) {
  return path_weight(root, pass);
}
