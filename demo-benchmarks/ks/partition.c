/* A pass of Kernighan and Lin's heuristic: swap the best pair of modules that have not moved yet, again
 * and again, then take back the swaps that came after the smallest cut. */
#include <limits.h>

#include "circuit.h"
#include "demo.h"

typedef struct {
  Module *module[2];
  long gain;
} Swap;

static void compute_gains(Circuit *circuit) {
  for (long i = 0; i < circuit->count; i++) {
    Module *module = circuit->modules[i];
    module->gain = 0;
    for (Wire *wire = module->wires; wire; wire = wire->next)
      module->gain += wire->to->side == module->side ? -wire->weight : wire->weight;
  }
}

static void change_side(Module *module) {
  module->side = !module->side;
  module->gain = -module->gain;
  for (Wire *wire = module->wires; wire; wire = wire->next)
    wire->to->gain += wire->to->side == module->side ? -2 * wire->weight : 2 * wire->weight;
}

static long highest_gain(const Module *list) {
  long highest = LONG_MIN;
  for (const Module *module = list; module; module = module->next)
    if (module->gain > highest) highest = module->gain;
  return highest;
}

/* Finds the pair whose swap gains most, and takes both out of their lists. */
static Swap take_best_pair(Circuit *circuit) {
  Module **best_a = NULL, **best_b = NULL;
  long best = LONG_MIN, ceiling = highest_gain(circuit->sides[1]);
  for (Module **a = &circuit->sides[0]; *a; a = &(*a)->next) {
    long own = (*a)->gain;
    if (own + ceiling <= best) continue;
    for (Wire *wire = (*a)->wires; wire; wire = wire->next) wire->to->shared += wire->weight;
    for (Module **b = &circuit->sides[1]; *b; b = &(*b)->next) {
      long gain = own + (*b)->gain - 2 * (*b)->shared;
      if (gain > best) best = gain, best_a = a, best_b = b;
    }
    for (Wire *wire = (*a)->wires; wire; wire = wire->next) wire->to->shared = 0;
  }
  Swap swap = {{*best_a, *best_b}, best};
  *best_a = swap.module[0]->next;
  *best_b = swap.module[1]->next;
  return swap;
}

long improve(Circuit *circuit, long swap_limit) {
  long count = circuit->count / 2 < swap_limit ? circuit->count / 2 : swap_limit;
  Swap *swaps = allocate(count, sizeof *swaps);
  long total = 0, best_total = 0, kept = 0;
  compute_gains(circuit);
  for (long i = 0; i < count; i++) {
    swaps[i] = take_best_pair(circuit);
    change_side(swaps[i].module[0]);
    change_side(swaps[i].module[1]);
    total += swaps[i].gain;
    if (total > best_total) best_total = total, kept = i + 1;
  }
  for (long i = 0; i < count; i++)
    for (int k = 0; k < 2; k++) {
      Module *module = swaps[i].module[k];
      if (i >= kept) change_side(module);
      module->next = circuit->sides[module->side];
      circuit->sides[module->side] = module;
    }
  free(swaps);
  return best_total;
}
