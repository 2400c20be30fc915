/* The primal network simplex on arcs without capacities. The basis is kept strongly feasible
 * (Cunningham's rule), so degenerate pivots cannot cycle. */
#include <limits.h>

#include "network.h"

/* Arcs that are examined before the best of them enters the basis. */
enum { GROUP_SIZE = 100 };

void attach(Node *node, Node *parent, Arc *arc) {
  node->parent = parent;
  node->parent_arc = arc;
  node->points_up = arc->tail == node;
  node->previous_sibling = NULL;
  node->next_sibling = parent->first_child;
  if (parent->first_child) parent->first_child->previous_sibling = node;
  parent->first_child = node;
}

static void detach(Node *node) {
  if (node->next_sibling) node->next_sibling->previous_sibling = node->previous_sibling;
  if (node->previous_sibling)
    node->previous_sibling->next_sibling = node->next_sibling;
  else
    node->parent->first_child = node->next_sibling;
}

static Node *common_ancestor(Node *a, Node *b) {
  while (a != b) {
    if (a->subtree_size < b->subtree_size)
      a = a->parent;
    else
      b = b->parent;
  }
  return a;
}

static void shift_potentials(Node *top, long change) {
  Node *node = top;
  for (;;) {
    node->potential += change;
    if (node->first_child) {
      node = node->first_child;
      continue;
    }
    while (node != top && !node->next_sibling) node = node->parent;
    if (node == top) return;
    node = node->next_sibling;
  }
}

/* Cuts off the subtree under `cut` and hangs it, by its member `inside`, under `outside`. */
static void rehang(Node *cut, Node *inside, Node *outside, Node *apex, Arc *arc) {
  long moved = cut->subtree_size, below = 0;
  for (Node *node = cut->parent; node != apex; node = node->parent) node->subtree_size -= moved;
  for (Node *node = outside; node != apex; node = node->parent) node->subtree_size += moved;
  for (Node *node = inside, *parent = outside; parent != cut;) {
    Node *old_parent = node->parent;
    Arc *old_arc = node->parent_arc;
    long old_size = node->subtree_size;
    detach(node);
    attach(node, parent, arc);
    node->subtree_size = moved - below;
    below = old_size;
    parent = node;
    node = old_parent;
    arc = old_arc;
  }
}

void pivot(Arc *entering) {
  Node *tail = entering->tail, *head = entering->head, *apex = common_ancestor(tail, head);

  /* Flow runs from the apex down to the tail and from the head back up. The last arc to block it leaves. */
  Node *cut = NULL, *inside = tail;
  long amount = LONG_MAX;
  for (Node *node = tail; node != apex; node = node->parent)
    if (node->points_up && node->parent_arc->flow < amount) amount = node->parent_arc->flow, cut = node;
  for (Node *node = head; node != apex; node = node->parent)
    if (!node->points_up && node->parent_arc->flow <= amount) amount = node->parent_arc->flow, cut = node, inside = head;

  if (amount > 0) {
    entering->flow = amount;
    for (Node *node = tail; node != apex; node = node->parent) node->parent_arc->flow += node->points_up ? -amount : amount;
    for (Node *node = head; node != apex; node = node->parent) node->parent_arc->flow += node->points_up ? amount : -amount;
  }
  long change = inside == tail ? reduced_cost(entering) : -reduced_cost(entering);
  cut->parent_arc->state = AT_ZERO;
  entering->state = BASIC;
  rehang(cut, inside, inside == tail ? head : tail, apex, entering);
  shift_potentials(inside, change);
}

/* A group is every `groups`-th arc: neighbouring arcs share a node, and would make poor rivals. */
static Arc *best_of_group(const Network *network, long group, long groups) {
  Arc *best = NULL;
  long least = 0;
  for (long i = group; i < network->arc_count; i += groups) {
    Arc *arc = network->arcs + i;
    if (arc->state != AT_ZERO) continue;
    long cost = reduced_cost(arc);
    if (cost < least) least = cost, best = arc;
  }
  return best;
}

void optimize(Network *network) {
  long groups = network->arc_count / GROUP_SIZE + 1;
  for (long group = 0, fruitless = 0; fruitless < groups; group = (group + 1) % groups) {
    Arc *entering = best_of_group(network, group, groups);
    if (entering) {
      pivot(entering);
      network->pivots++;
      fruitless = 0;
    } else {
      fruitless++;
    }
  }
}
