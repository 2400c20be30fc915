/* A circuit: modules joined by weighted wires, each module on one of two sides. */
#ifndef CIRCUIT_H
#define CIRCUIT_H

typedef struct Module Module;
typedef struct Wire Wire;

struct Wire {
  Wire *next;
  Module *to;
  long weight;
};

struct Module {
  Module *next; /* in its side's list */
  Wire *wires;
  long gain;   /* by how much the cut shrinks if this module alone changes sides */
  long shared; /* the weight of its wires to the module that is looking for a partner */
  int side;
};

typedef struct {
  long count;
  Module **modules;
  Module *sides[2];
} Circuit;

/* circuit.c: 2 * pairs modules, split evenly at random. */
Circuit generate_circuit(long pairs, long seed);
long cut_weight(const Circuit *circuit);

/* partition.c: one pass of at most `swap_limit` swaps. Returns by how much the cut shrank. */
long improve(Circuit *circuit, long swap_limit);

#endif
