/* Prints, for each kernel, the percentage of its accesses whose line was fetched, once the test has turned its
 * prefetches into calls of `fetched`. */
#include "kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long ring[8 * RING] __attribute__((aligned(64)));
static struct entry table[N] __attribute__((aligned(64)));
static struct link links[STEPS], *slots[STEPS / 2];
static int text[N], back[N], queue[N];
/* For each line of the ring, the call before which it was last fetched; and whether each entry was. */
static long now, fetched_at[RING];
static char was_fetched[N];

void fetched(const char *address, int write, int locality, int data) {
    unsigned long in_ring = (unsigned long)(address - (char *)ring) / 64, entry = (unsigned long)(address - (char *)table) / 64;
    if (in_ring < RING) fetched_at[in_ring] = now;
    if (entry < N) was_fetched[entry] = 1;
}

static void iterate(const char *name, long (*sum)(struct iterator *)) {
    memset(was_fetched, 0, sizeof was_fetched);
    sum(&(struct iterator){.slots = slots, .size = STEPS / 2});
    long hits = 0;
    for (long i = 0; i < STEPS; i++) hits += was_fetched[i];
    printf("%s %ld\n", name, 100 * hits / STEPS);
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

    memset(was_fetched, 0, sizeof was_fetched);
    for (int i = 0; i < STEPS; i++) queue[i] = i;
    long kept = prune(table, queue, STEPS);
    hits = 0;
    for (long i = 0; i < kept; i++) hits += was_fetched[queue[i]];
    printf("prune %ld\n", 100 * hits / kept);

    /* More than half of the links are not the first of their chain. */
    for (long i = 0; i < STEPS; i++) {
        struct link **slot = &slots[rand() % (STEPS / 2)];
        links[i] = (struct link){*slot, &table[i]}, *slot = &links[i];
    }
    iterate("one_link", sum_by_one_link);
    iterate("two_links", sum_by_two_links);
}
