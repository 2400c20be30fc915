/* lists ORDER LENGTH WALKS: walks a list, which loses its head after each walk.
 * ORDER is `straight`, `shuffled` once, or shuffled `afresh` for each walk. */
#include <stdio.h>
#include <string.h>

#include "walk.h"

static Node *shuffle(Node *nodes, long length) {
  Node **order = malloc(length * sizeof *order), *head = NULL;
  for (long i = 0; i < length; i++) {
    long other = random() % (i + 1);
    order[i] = order[other];
    order[other] = &nodes[i];
  }
  for (long i = 0; i < length; i++) order[i]->next = head, head = order[i];
  free(order);
  return head;
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  long length = atol(argv[2]), walks = atol(argv[3]), steps = 0;
  Node *nodes = new_list(length), *head = nodes;
  for (long i = 0; i < walks; i++) {
    if (!strcmp(argv[1], "afresh") || (!strcmp(argv[1], "shuffled") && i == 0)) head = shuffle(nodes, length);
    steps += walk(head);
    head = head->next;
  }
  printf("%ld\n", steps);
}
