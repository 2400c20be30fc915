/* Kernighan-Lin bisection of a circuit whose two sides are linked lists. */
#include "circuit.h"
#include "demo.h"

static void check_balance(const Circuit *circuit) {
  long on_second_side = 0;
  for (long i = 0; i < circuit->count; i++) on_second_side += circuit->modules[i]->side;
  require(2 * on_second_side == circuit->count, "the sides are of equal size");
}

int main(int argc, char **argv) {
  const char *usage = "MODULES_PER_SIDE SWAPS_PER_PASS PASSES SEED";
  long pairs = argument(argc, argv, 1, 1, usage), swaps = argument(argc, argv, 2, 1, usage);
  long passes = argument(argc, argv, 3, 1, usage);
  Circuit circuit = generate_circuit(pairs, argument(argc, argv, 4, 0, usage));

  long before = cut_weight(&circuit), cut = before;
  for (long pass = 0; pass < passes; pass++) {
    long gain = improve(&circuit, swaps);
    if (gain == 0) break;
    cut -= gain;
  }

  require(cut == cut_weight(&circuit), "the gains add up to the change in the cut");
  check_balance(&circuit);
  printf("%ld modules: cut %ld reduced to %ld, checked\n", circuit.count, before, cut);
  return 0;
}
