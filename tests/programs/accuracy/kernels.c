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

__attribute__((noinline)) struct link *by_one_link(struct iterator *it) {
    while (!it->coming) {
        if (it->at == it->size) return 0;
        it->coming = it->slots[it->at++];
    }
    struct link *link = it->coming;
    it->coming = link->next;
    return link;
}

__attribute__((noinline)) struct link *by_two_links(struct iterator *it) {
    for (;;) {
        if (it->current) it->current = it->coming;
        else if (it->at < it->size) it->current = it->slots[it->at++];
        else return 0;
        if (it->current) return it->coming = it->current->next, it->current;
    }
}

long sum_by_one_link(struct iterator *it) {
    long sum = 0;
    for (struct link *link; (link = by_one_link(it));) sum += link->entry->next;
    return sum;
}

long sum_by_two_links(struct iterator *it) {
    long sum = 0;
    for (struct link *link; (link = by_two_links(it));) sum += link->entry->next;
    return sum;
}

__attribute__((noinline)) int is_stale(const struct entry *table, int item) {
    return table[item].next % 256 == 0;
}

long prune(const struct entry *table, int *items, int count) {
    for (int i = 0; i < count; i++)
        if (is_stale(table, items[i])) items[i--] = items[--count];
    return count;
}
