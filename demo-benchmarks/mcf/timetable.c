#include "timetable.h"

#include "demo.h"

enum { TERMINALS = 40, TOWN_RADIUS = 10, MINUTE = 60, HOUR = 3600 };

/* Service runs from 5:00 to 23:00, with extra trips in the two rush hours. */
static long departure_time(Random *random) {
  long kind = random_below(random, 10);
  if (kind >= 3) return 5 * HOUR + random_below(random, 18 * HOUR);
  long rush = kind < 1 ? 7 * HOUR : 16 * HOUR;
  long first_half = random_below(random, HOUR);
  return rush + first_half + random_below(random, HOUR);
}

static int by_departure(const void *left, const void *right) {
  const Trip *a = left, *b = right;
  return (a->departure > b->departure) - (a->departure < b->departure);
}

Trip *generate_timetable(long count, long seed) {
  Random random = {seed};
  Place terminals[TERMINALS];
  for (int i = 0; i < TERMINALS; i++) {
    terminals[i].x = random_below(&random, 2 * TOWN_RADIUS + 1) - TOWN_RADIUS;
    terminals[i].y = random_below(&random, 2 * TOWN_RADIUS + 1) - TOWN_RADIUS;
  }
  Trip *trips = allocate(count, sizeof *trips);
  for (Trip *trip = trips; trip < trips + count; trip++) {
    trip->from = terminals[random_below(&random, TERMINALS)];
    trip->to = terminals[random_below(&random, TERMINALS)];
    trip->departure = departure_time(&random);
    long minutes = 10 + 2 * driving_minutes(trip->from, trip->to) + random_below(&random, 15);
    trip->arrival = trip->departure + minutes * MINUTE;
  }
  qsort(trips, count, sizeof *trips, by_departure);
  return trips;
}
