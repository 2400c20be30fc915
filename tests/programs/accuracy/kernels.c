#include "kernels.h"

long *find_next(struct finder *finder) {
    unsigned place = finder->in_ring + finder->back[finder->text[finder->at++]];
    long *cell = &finder->ring[8 * (place % RING)], match = *cell;
    if (++finder->in_ring == finder->size) finder->in_ring = 0;
    for (long i = 0; i < 100; i++) match = match * 3 % 1001 + finder->text[i];
    *cell = match;
    return cell;
}

long follow(const struct entry *table, int *queue, long tail, long most) {
    for (long head = 0; head < tail && tail < most; head++) {
        int next = table[queue[head]].next;
        if (next >= 0) queue[tail++] = next;
    }
    return tail;
}
