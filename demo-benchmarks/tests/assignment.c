/* Prints the optimum of mcf's problem, found another way: as a dense assignment, by the Hungarian method.
 * Each trip's end is assigned to a trip's start, either by a link or by way of the depot and a new vehicle. */
#include <limits.h>

#include "../mcf/timetable.c"

static long cost(const Trip *first, const Trip *second) {
  return can_follow(first, second) ? LINK_COST : pull_in_cost(first) + pull_out_cost(second);
}

int main(int argc, char **argv) {
  long n = argument(argc, argv, 1, 1, "TRIPS SEED");
  const Trip *trips = generate_timetable(n, argument(argc, argv, 2, 0, "TRIPS SEED"));
  /* Rows and columns count from 1; column 0 holds the row that is being placed. */
  long u[n + 1], v[n + 1], row_of[n + 1], way[n + 1], slack[n + 1], used[n + 1];
  for (long j = 0; j <= n; j++) u[j] = v[j] = row_of[j] = 0;
  for (long i = 1; i <= n; i++) {
    for (long j = 0; j <= n; j++) slack[j] = LONG_MAX, used[j] = 0;
    long column = 0;
    for (row_of[0] = i; row_of[column];) {
      long row = row_of[column], least = LONG_MAX, next = 0;
      used[column] = 1;
      for (long j = 1; j <= n; j++) {
        if (used[j]) continue;
        long reduced = cost(trips + row - 1, trips + j - 1) - u[row] - v[j];
        if (reduced < slack[j]) slack[j] = reduced, way[j] = column;
        if (slack[j] < least) least = slack[j], next = j;
      }
      for (long j = 0; j <= n; j++)
        if (used[j])
          u[row_of[j]] += least, v[j] -= least;
        else
          slack[j] -= least;
      column = next;
    }
    for (; column; column = way[column]) row_of[column] = row_of[way[column]];
  }
  printf("optimum %ld with", -v[0]);
  return 0;
}
