/* Many short lists are walked ahead, several at once, by a scout. */
// flags: -O2 -fno-unroll-loops
#include "data.h"

struct link { struct link *next; int index; };

/* Lists of eight, in random order, each element in one of them. Zero ends a list, so element zero is in none. */
SETUP int *chains(long lists, int *first) {
    int *next = (int *)calloc(8 * lists + 1, sizeof *next), *order = permutation(8 * lists);
    for (long i = 0; i < 8 * lists; i++) next[order[i] + 1] = first[i / 8], first[i / 8] = order[i] + 1;
    return next;
}

SETUP struct link **linked(long lists, const int *first, const int *next) {
    struct link *pool = aligned_alloc(64, (8 * lists + 4) * sizeof *pool), **heads = calloc(lists, sizeof *heads);
    for (long i = 1; i <= 8 * lists; i++) pool[i] = (struct link){next[i] ? pool + next[i] : NULL, rand() % lists};
    for (long i = 0; i < lists; i++) heads[i] = pool + first[i];
    return heads;
}

KERNEL long by_pointers(struct link **heads, long n) { // routine: scout of by_pointers: exact
    long sum = 0;
    for (long i = 0; i < n; i++) {
        for (struct link *at = heads[i]; at; at = at->next) sum = sum * 3 % 1001 + at->index;
    }
    return sum;
}

KERNEL long with_a_table(struct link **heads, const long *table, long n) { // routine: scout of with_a_table: exact
    long sum = 0;
    for (long i = 0; i < n; i++) {
        for (struct link *at = heads[i]; at; at = at->next) sum += table[at->index];
    }
    return sum;
}

/* The loop may end at any list, so each load is checked. */
KERNEL long by_indices(const int *first, const int *next, long n, long most) { // routine: scout of by_indices: checked
    long sum = 0;
    for (long i = 0; i < n && sum < most; i++) {
        for (int at = first[i]; at; at = next[at]) sum += at; // remark: by a scout
    }
    return sum;
}

/* The rest of a list may be unreadable once its key is found, and the scout stops there too. */
KERNEL long searched(struct link **heads, long n) { // routine: scout of searched: exact
    long found = 0;
    for (long i = 0; i < n; i++) {
        for (struct link *at = heads[i]; at; at = at->next) {
            found++;
            if (at->index == i) break; // remark: by a scout
        }
    }
    return found;
}

/* Links that change may lead anywhere. */
KERNEL void reversed(struct link **restrict heads, long n) { // routine: scout of reversed: checked
    for (long i = 0; i < n; i++) {
        struct link *done = NULL;
        for (struct link *at = heads[i], *next; at; at = next) next = at->next, at->next = done, done = at;
        heads[i] = done;
    }
}

int main(void) {
    long n = size;
    int *first = (int *)calloc(n, sizeof *first), *next = chains(n, first);
    struct link **heads = linked(n, first, next);
    SHOW(by_pointers(heads, n)), SHOW(with_a_table(heads, numbers(n), n));
    SHOW(by_indices(first, next, n, size * size * size)), SHOW(searched(heads, n));
    reversed(heads, n);
    SHOW(by_pointers(heads, n));
}
