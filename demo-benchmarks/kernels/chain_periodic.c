/* A chain through records of several sizes that repeat in a cycle. SHAPE is the cycle's length. */
#include "kernel.h"

typedef struct Record {
  unsigned length;
  int value;
  struct Record *following;
} Record;

static Record *first;

static void prepare(long bytes, long shape, Random *random) {
  char *arena = allocate(bytes, 1);
  Record **link = &first;
  for (long at = 0, i = 0; at + (long)sizeof(Record) <= bytes; i++) {
    Record *record = (Record *)(arena + at);
    record->length = 72 + 264 * (i % shape * 7 % 11);
    record->value = random_below(random, 1000);
    at += record->length;
    *link = record;
    link = &record->following;
  }
}

static uint64_t run(long pass) {
  uint64_t total = 0;
  for (const Record *record = first; record; record = record->following) {
    total += record->value ^ pass;
  }
  return total;
}
