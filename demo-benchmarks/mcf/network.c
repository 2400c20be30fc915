#include "network.h"

#include "demo.h"

/* Room for the basis and for a round of pricing, at the least; idle links make way for more. */
enum { LINKS_PER_TRIP = 20 };

static void thread_arc(Arc *arc) {
  arc->next_out = arc->tail->first_out;
  arc->next_in = arc->head->first_in;
  arc->tail->first_out = arc->head->first_in = arc;
}

static Arc *add_arc(Network *network, Node *tail, Node *head, long cost, long flow, ArcState state) {
  Arc *arc = network->arcs + network->arc_count++;
  *arc = (Arc){.tail = tail, .head = head, .cost = cost, .flow = flow, .round = network->rounds, .state = state};
  thread_arc(arc);
  return arc;
}

static int by_time(const void *left, const void *right) {
  const Node *a = *(Node *const *)left, *b = *(Node *const *)right;
  return a->time != b->time ? (a->time > b->time ? 1 : -1) : (a > b) - (a < b);
}

Network build_network(const Trip *trips, long count) {
  Network network = {.trip_count = count, .node_count = 2 * count + 1, .trips = trips};
  network.arc_capacity = (ARCS_PER_TRIP + LINKS_PER_TRIP) * count;
  network.nodes = allocate(network.node_count, sizeof(Node));
  network.arcs = allocate(network.arc_capacity, sizeof(Arc));
  network.ends_by_time = allocate(count, sizeof(Node *));
  Node *depot = network.nodes;
  depot->subtree_size = network.node_count;
  for (long i = 0; i < count; i++) {
    const Trip *trip = trips + i;
    Node *start = start_node(&network, i), *end = end_node(&network, i);
    *start = (Node){.supply = -1, .trip = trip, .time = trip->departure, .subtree_size = 1};
    *end = (Node){.supply = 1, .trip = trip, .time = trip->arrival + TURNAROUND, .subtree_size = 1};
    start->potential = -pull_out_cost(trip);
    end->potential = pull_in_cost(trip);
    attach(start, depot, add_arc(&network, depot, start, pull_out_cost(trip), 1, BASIC));
    attach(end, depot, add_arc(&network, end, depot, pull_in_cost(trip), 1, BASIC));
    add_arc(&network, start, end, 0, 1, FIXED);
    network.ends_by_time[i] = end;
  }
  qsort(network.ends_by_time, count, sizeof(Node *), by_time);
  return network;
}

Arc *add_link(Network *network, Node *end, Node *start) {
  return add_arc(network, end, start, LINK_COST, 0, AT_ZERO);
}

/* Keeps only the links of the basis. */
void drop_idle_links(Network *network) {
  Arc *kept = network->arcs + ARCS_PER_TRIP * network->trip_count;
  for (Arc *arc = kept; arc < network->arcs + network->arc_count; arc++) {
    if (arc->state != BASIC) continue;
    Node *child = arc->tail->parent_arc == arc ? arc->tail : arc->head;
    *kept = *arc;
    child->parent_arc = kept++;
  }
  network->arc_count = kept - network->arcs;
  for (long i = 0; i < network->node_count; i++) network->nodes[i].first_out = network->nodes[i].first_in = NULL;
  for (Arc *arc = network->arcs; arc < kept; arc++) thread_arc(arc);
}

void free_network(Network *network) {
  free(network->nodes);
  free(network->arcs);
  free(network->ends_by_time);
}
