/* Single-depot vehicle scheduling by network simplex with column generation. */
#include "demo.h"
#include "network.h"

int main(int argc, char **argv) {
  const char *usage = "TRIPS SEED";
  long count = argument(argc, argv, 1, 1, usage), seed = argument(argc, argv, 2, 0, usage);
  Trip *trips = generate_timetable(count, seed);
  Network network = build_network(trips, count);

  seed_links(&network);
  do optimize(&network);
  while (price_links(&network) > 0);

  Schedule schedule = check_schedule(&network);
  printf("%ld trips: %ld rounds of pricing, %ld pivots\n", count, network.rounds, network.pivots);
  printf("optimum %ld with %ld vehicles, checked\n", schedule.cost, schedule.vehicles);
  free_network(&network);
  free(trips);
  return 0;
}
