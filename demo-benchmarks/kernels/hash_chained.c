/* A join against chained buckets: key, bucket, node. The keys end on a sentinel. */
#include "kernel.h"

typedef struct Row {
  unsigned key;
  long payload;
  struct Row *collision;
} Row;

static struct {
  Row **buckets;
  unsigned mask;
} table;
static unsigned *keys;

static unsigned mix(unsigned key) {
  key = (key ^ key >> 16) * 0x45d9f3b;
  return key ^ key >> 16;
}

static void prepare(long bytes, long shape, Random *random) {
  long count = bytes / (sizeof(Row) + sizeof(Row *)), probes = count / 4;
  while (table.mask < count) table.mask = 2 * table.mask + 1;
  table.buckets = allocate(table.mask + 1L, sizeof *table.buckets);
  Row *rows = allocate(count, sizeof *rows);
  for (long i = 0; i < count; i++) {
    Row **bucket = &table.buckets[mix(i + 1) & table.mask];
    rows[i] = (Row){i + 1, random_below(random, 100 * shape), *bucket};
    *bucket = &rows[i];
  }
  keys = allocate(probes + 1, sizeof *keys);
  for (long i = 0; i < probes; i++) keys[i] = 1 + random_below(random, count + count / 4);
}

static uint64_t run(long pass) {
  uint64_t total = pass;
  for (const unsigned *key = keys; *key; key++) {
    for (const Row *row = table.buckets[mix(*key) & table.mask]; row; row = row->collision)
      if (row->key == *key) total += row->payload;
  }
  return total;
}
