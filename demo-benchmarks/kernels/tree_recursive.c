/* A recursive sum over a random binary tree whose nodes lie scattered in a pool. */
#include "kernel.h"

typedef struct Tree {
  struct Tree *left, *right;
  long key, weight, payload[4];
} Tree;

static Tree *root;

/* A tree of the `count` nodes of the pool that `order` names. */
static Tree *grow(Tree *pool, const int *order, long count, Random *random) {
  if (count == 0) return NULL;
  long key = random_below(random, count);
  Tree *tree = &pool[order[key]];
  tree->key = key;
  tree->weight = random_below(random, 100);
  tree->left = grow(pool, order, key, random);
  tree->right = grow(pool, order + key + 1, count - key - 1, random);
  return tree;
}

static void prepare(long bytes, long shape, Random *random) {
  long count = bytes / sizeof(Tree);
  int *order = random_order(random, count);
  root = grow(allocate(count, sizeof(Tree)), order, count, random);
  root->weight = shape;
  free(order);
}

static uint64_t path_weight(const Tree *tree, long depth) {
  if (!tree) return 0;
  return depth * tree->weight + path_weight(tree->left, depth + 1) + path_weight(tree->right, depth + 1);
}

static uint64_t run(long pass) {
  return path_weight(root, pass);
}
