/* A day of bus trips in a square town, and what it costs to serve them from one depot. */
#ifndef TIMETABLE_H
#define TIMETABLE_H

#include <stdlib.h>

/* A vehicle costs more than any amount of driving, so the smallest fleet comes first. */
enum { VEHICLE_COST = 1000000, LINK_COST = 10 };

/* Seconds allowed between two trips of one vehicle, for the driver's break and the empty run. */
enum { TURNAROUND = 15 * 60 };

/* Coordinates are minutes of driving from the depot. */
typedef struct {
  long x, y;
} Place;

/* Times are seconds after midnight. */
typedef struct {
  long departure, arrival;
  Place from, to;
} Trip;

static inline long driving_minutes(Place a, Place b) { return labs(a.x - b.x) + labs(a.y - b.y); }

/* A run to or from the depot costs more when the terminal lies in the outer zone. */
static inline long depot_run_cost(Place terminal) { return driving_minutes((Place){0, 0}, terminal) > 10 ? 25 : 15; }

static inline long pull_out_cost(const Trip *trip) { return VEHICLE_COST + depot_run_cost(trip->from); }

static inline long pull_in_cost(const Trip *trip) { return depot_run_cost(trip->to); }

/* Whether one vehicle can serve `second` after `first`. Such a link costs LINK_COST. */
static inline int can_follow(const Trip *first, const Trip *second) {
  return first->arrival + TURNAROUND <= second->departure;
}

/* `count` trips in order of departure. */
Trip *generate_timetable(long count, long seed);

#endif
