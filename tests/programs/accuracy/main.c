/* Prints, for each kernel, the percentage of its accesses whose line was fetched, once the test has turned its
 * prefetches into calls of `fetched`. */
#include "kernels.h"

#include <stdio.h>
#include <stdlib.h>

static long ring[8 * RING] __attribute__((aligned(64)));
static struct entry table[N] __attribute__((aligned(64)));
static int text[N], back[N], queue[N];
/* For each line of the ring, the call before which it was last fetched; and whether each entry was. */
static long now, fetched_at[RING];
static char was_fetched[N];

void fetched(const char *address, int write, int locality, int data) {
    unsigned long in_ring = (unsigned long)(address - (char *)ring) / 64, entry = (unsigned long)(address - (char *)table) / 64;
    if (in_ring < RING) fetched_at[in_ring] = now;
    if (entry < N) was_fetched[entry] = 1;
}

int main(void) {
    for (int i = 0; i < N; i++) text[i] = rand() % N, back[i] = rand() % RING, table[i].next = (i * 40501L + 7) % N;
    struct finder finder = {text, back, ring, 0, RING - 100, RING};
    long hits = 0;
    for (now = 1000; now < 1000 + STEPS; now++) hits += now - fetched_at[(find_next(&finder) - ring) / 8] < 300;
    printf("finder %ld\n", 100 * hits / STEPS);

    for (int i = 0; i < 3; i++) queue[i] = rand() % N;
    long tail = follow(table, queue, 3, STEPS);
    hits = 0;
    for (long i = 0; i < tail; i++) hits += was_fetched[queue[i]];
    printf("queue %ld\n", 100 * hits / tail);
}
