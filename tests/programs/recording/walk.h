/* A list, and the one loop whose samples the tests look at. */
#include <stdlib.h>

typedef struct Node {
  struct Node *next;
  long padding[7];
} Node;

__attribute__((noinline)) static long walk(const Node *node) {
  long length = 0;
  for (; node; node = node->next) {
    length++;
    __asm__ volatile("" ::: "memory"); /* Every call counts. */
  }
  return length;
}

/* Links the nodes in the order of their addresses. */
static inline Node *new_list(long length) {
  Node *nodes = calloc(length, sizeof *nodes);
  for (long i = 0; i + 1 < length; i++) nodes[i].next = &nodes[i + 1];
  return nodes;
}
