/* The certificate of optimality: a valid schedule, and feasible potentials of the same value.
 * The last round of pricing has shown that they are feasible for the links that are not stored. */
#include "demo.h"
#include "network.h"

/* The trip that the vehicle serves after `trip`, or NULL when it returns to the depot. */
static const Trip *next_trip(const Network *network, const Trip *trip) {
  const Arc *used = NULL;
  for (const Arc *arc = end_node(network, trip - network->trips)->first_out; arc; arc = arc->next_out) {
    if (!arc->flow) continue;
    require(!used && arc->flow == 1, "one vehicle leaves each trip");
    used = arc;
  }
  require(used != NULL, "a vehicle leaves each trip");
  return used->head->trip;
}

Schedule check_schedule(Network *network) {
  Schedule schedule = {0, 0};
  for (const Arc *pull_out = network->nodes->first_out; pull_out; pull_out = pull_out->next_out) {
    if (!pull_out->flow) continue;
    schedule.vehicles++;
    schedule.cost += pull_out_cost(pull_out->head->trip);
    for (const Trip *trip = pull_out->head->trip, *next; trip; trip = next) {
      Node *start = start_node(network, trip - network->trips);
      require(!start->vehicle, "no trip is served twice");
      start->vehicle = schedule.vehicles;
      next = next_trip(network, trip);
      require(!next || can_follow(trip, next), "each vehicle is on time");
      schedule.cost += next ? LINK_COST : pull_in_cost(trip);
    }
  }
  for (long i = 0; i < network->trip_count; i++) require(start_node(network, i)->vehicle > 0, "every trip is served");

  for (const Arc *arc = network->arcs; arc < network->arcs + network->arc_count; arc++)
    require(arc->state == FIXED || reduced_cost(arc) >= 0, "the potentials are feasible");
  long bound = 0;
  for (long i = 0; i < network->node_count; i++) bound += network->nodes[i].supply * network->nodes[i].potential;
  require(bound == schedule.cost, "the cost equals the dual bound");
  return schedule;
}
