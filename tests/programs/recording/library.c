/* A library that walks 1,000,000 nodes. */
#include "walk.h"

void work(void) {
  Node *list = new_list(100000);
  for (int i = 0; i < 10; i++) walk(list);
  free(list);
}
