/* Vehicle scheduling as a minimum-cost flow.
 *
 * Each trip has a start node, which needs a vehicle, and an end node, which frees one. It owns three
 * arcs: pull-out from the depot, pull-in to the depot, and the trip itself, whose flow is fixed. Links
 * from the end of one trip to the start of a later one are too many to store; pricing adds the useful ones. */
#ifndef NETWORK_H
#define NETWORK_H

#include "timetable.h"

typedef struct Node Node;
typedef struct Arc Arc;

enum { PULL_OUT, PULL_IN, SERVICE, ARCS_PER_TRIP };
typedef enum { AT_ZERO, BASIC, FIXED } ArcState;

struct Arc {
  Node *tail, *head;
  long cost, flow;
  Arc *next_out, *next_in;
  long round; /* the round of pricing that added it */
  ArcState state;
};

struct Node {
  long potential;
  Node *parent, *first_child, *next_sibling, *previous_sibling; /* the basis, a tree rooted at the depot */
  Arc *parent_arc;
  long points_up; /* whether parent_arc leaves this node */
  long subtree_size;
  Arc *first_out, *first_in;
  long supply;
  const Trip *trip;
  long vehicle; /* numbered from 1, once the schedule is known */
  long time;    /* when the vehicle is needed, or free again */
  Arc *earlier_pull_in; /* pricing's list of the trips that depart before this one */
};

typedef struct {
  long trip_count, node_count, arc_count, arc_capacity;
  const Trip *trips;
  Node *nodes; /* the depot, all starts, all ends */
  Arc *arcs;   /* three for each trip, then the links */
  Node **ends_by_time;
  long rounds, pivots;
} Network;

static inline long reduced_cost(const Arc *arc) { return arc->cost - arc->tail->potential + arc->head->potential; }

static inline Node *start_node(const Network *network, long trip) { return network->nodes + 1 + trip; }

static inline Node *end_node(const Network *network, long trip) { return start_node(network, network->trip_count + trip); }

/* network.c: the network with no links, in which every trip has a vehicle of its own. */
Network build_network(const Trip *trips, long count);
Arc *add_link(Network *network, Node *end, Node *start);
void drop_idle_links(Network *network);
void free_network(Network *network);

/* simplex.c: optimize pivots until no stored arc has a negative reduced cost. */
void optimize(Network *network);
void pivot(Arc *entering);
void attach(Node *node, Node *parent, Arc *arc);

/* pricing.c: both add links; price_links returns how many, and none proves the flow optimal. */
void seed_links(Network *network);
long price_links(Network *network);

/* check.c: ends the program unless the flow is a valid schedule that costs what the potentials promise. */
typedef struct {
  long vehicles, cost;
} Schedule;
Schedule check_schedule(Network *network);

#endif
