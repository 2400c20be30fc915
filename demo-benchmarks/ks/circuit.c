#include "circuit.h"

#include "demo.h"

/* Most wires of a real circuit stay within a functional unit. */
enum { WIRES_PER_MODULE = 2, UNIT = 64, LONG_WIRE_ONE_IN = 16, HEAVIEST_WIRE = 8 };

static void add_wire(Module *from, Module *to, long weight) {
  Wire *wire = allocate(1, sizeof *wire);
  *wire = (Wire){.next = from->wires, .to = to, .weight = weight};
  from->wires = wire;
}

Circuit generate_circuit(long pairs, long seed) {
  Random random = {seed};
  long count = 2 * pairs;
  Circuit circuit = {.count = count, .modules = allocate(count, sizeof(Module *))};
  for (long i = 0; i < count; i++) circuit.modules[i] = allocate(1, sizeof(Module));

  for (long i = 0; i < count; i++)
    for (int k = 0; k < WIRES_PER_MODULE; k++) {
      long reach = random_below(&random, LONG_WIRE_ONE_IN) ? UNIT : count;
      long j = (i + 1 + random_below(&random, reach)) % count, weight = 1 + random_below(&random, HEAVIEST_WIRE);
      if (i == j) continue;
      add_wire(circuit.modules[i], circuit.modules[j], weight);
      add_wire(circuit.modules[j], circuit.modules[i], weight);
    }

  int *order = random_order(&random, count);
  for (long i = 0; i < count; i++) {
    Module *module = circuit.modules[order[i]];
    module->side = i % 2;
    module->next = circuit.sides[module->side];
    circuit.sides[module->side] = module;
  }
  free(order);
  return circuit;
}

long cut_weight(const Circuit *circuit) {
  long weight = 0;
  for (long i = 0; i < circuit->count; i++) {
    const Module *module = circuit->modules[i];
    for (const Wire *wire = module->wires; wire; wire = wire->next)
      if (module->side < wire->to->side) weight += wire->weight;
  }
  return weight;
}
