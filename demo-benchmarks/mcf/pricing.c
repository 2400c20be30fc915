/* Column generation: which of the quadratically many links the simplex gets to see. */
#include <limits.h>

#include "demo.h"
#include "network.h"

/* Links offered to each trip: by the seed from the vehicles that came free last and from any, and by a
 * round of pricing. */
enum { RECENT_LINKS = 2, RANDOM_LINKS = 4, NEW_LINKS = 16 };

/* Trips priced in one round. The potentials move so much that pricing more at once is wasted. */
enum { TRIPS_PER_ROUND = 500 };

/* Before there are useful potentials: first come, first served, and a few alternatives. */
void seed_links(Network *network) {
  Random random = {0};
  Node **ends = network->ends_by_time;
  long free_ends = 0, taken = 0;
  for (long i = 0; i < network->trip_count; i++) {
    Node *start = start_node(network, i);
    while (ends[free_ends]->time <= start->time) free_ends++;
    if (taken < free_ends) pivot(add_link(network, ends[taken++], start));
    if (free_ends < RECENT_LINKS) continue;
    for (int k = 1; k <= RECENT_LINKS; k++) add_link(network, ends[free_ends - k], start);
    for (int k = 0; k < RANDOM_LINKS; k++) {
      long reach = 1 + random_below(&random, free_ends);
      add_link(network, ends[free_ends - 1 - random_below(&random, reach)], start);
    }
  }
}

/* Adds links into `start` that have a negative reduced cost. The very best would offer every trip the
 * same few vehicles, so it takes a fair sample. */
static void price_trip(Network *network, Node *start, Arc *earlier_pull_ins, Random *random) {
  Node *chosen[NEW_LINKS];
  long threshold = LINK_COST + start->potential, found = 0;
  for (Arc *pull_in = earlier_pull_ins; pull_in; pull_in = pull_in->tail->earlier_pull_in) {
    Node *end = pull_in->tail;
    if (end->time > start->time || end->potential <= threshold) continue;
    long slot = found < NEW_LINKS ? found : random_below(random, found + 1);
    if (slot < NEW_LINKS) chosen[slot] = end;
    found++;
  }
  for (long k = 0; k < found && k < NEW_LINKS; k++) add_link(network, chosen[k], start);
}

/* The last trip into which some link has a negative reduced cost, or -1. */
static long last_improvable_trip(const Network *network) {
  long last = -1, highest_potential = LONG_MIN;
  Node **next_free = network->ends_by_time;
  for (long i = 0; i < network->trip_count; i++) {
    const Node *start = start_node(network, i);
    for (; (*next_free)->time <= start->time; next_free++)
      if ((*next_free)->potential > highest_potential) highest_potential = (*next_free)->potential;
    if (highest_potential > LINK_COST + start->potential) last = i;
  }
  return last;
}

/* Partial pricing. Late trips come first, because they have the most vehicles to choose from. */
long price_links(Network *network) {
  long last = last_improvable_trip(network), first = last < TRIPS_PER_ROUND ? 0 : last + 1 - TRIPS_PER_ROUND;
  if (network->arc_count + NEW_LINKS * (last + 1 - first) > network->arc_capacity) drop_idle_links(network);
  long old_count = network->arc_count;
  Random random = {++network->rounds};
  Arc *latest = NULL;
  for (long i = 0; i <= last; i++) {
    Arc *own = network->arcs + ARCS_PER_TRIP * i;
    if (i >= first) price_trip(network, own[PULL_OUT].head, latest, &random);
    own[PULL_IN].tail->earlier_pull_in = latest;
    latest = own + PULL_IN;
  }
  return network->arc_count - old_count;
}
