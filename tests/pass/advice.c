/* Each refusal that comes with advice, and beside it the same code after following that advice. */
#include "data.h"

KERNEL long scattered_walk(const struct item *item) { // same code
    long sum = 0;
    for (; item; item = item->next) sum += item->value; // remark: follow no nest
    return sum;
}

/* "Allocate the objects in the order of the walk." */
KERNEL long ordered_walk(const struct item *item) {
    long sum = 0;
    for (; item; item = item->next) sum += item->value; // remark: accesses ahead
    return sum;
}

SETUP struct item *in_order(long n) {
    struct item *pool = calloc(3 * n, sizeof *pool);
    for (long i = 0; i + 1 < n; i++) pool[3 * i].next = pool + 3 * i + 3;
    return pool;
}

/* "Or make many independent walks in one loop." */
KERNEL long many_walks(struct item **items, const int *starts, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        const struct item *item = items[starts[i]];
        for (int step = starts[i] % 8 + 4; step-- && item; item = item->next) sum += item->value; // remark: by a scout
    }
    return sum;
}

KERNEL long look_up(const long *table, long key) { return table[8 * key]; } // remark: can tell early

SETUP long one_by_one(const long *table, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += look_up(table, rand() % n);
    return sum;
}

/* "Collect the keys in an array first, and look them up in a loop over that." */
KERNEL long look_up_too(const long *table, long key) { return table[8 * key + 1]; } // remark: by a scout

KERNEL long collected(const long *table, const int *keys, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += look_up_too(table, keys[i]);
    return sum;
}

KERNEL long from_a_library(const long *table, const int *keys, long n) { // same code
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[8 * (rand_r(&(unsigned){keys[i]}) % n)]; // remark: a call that cannot be made early
    return sum;
}

/* "Make those calls in a loop of their own first, and keep their results in an array." */
KERNEL long kept_results(const long *table, const int *keys, long n) {
    long sum = 0, *at = malloc(n * sizeof *at);
    for (long i = 0; i < n; i++) at[i] = rand_r(&(unsigned){keys[i]}) % n;
    for (long i = 0; i < n; i++) sum += table[8 * at[i]]; // remark: computing its address early
    free(at);
    return sum;
}

KERNEL long by_hand(const long *table, const int *keys, long n) { // same code
    long sum = 0;
    for (long i = 0; i + 1 < n; i++) __builtin_prefetch(&table[8 * keys[i + 1]]), sum += table[8 * keys[i]]; // remark: by hand
    return sum;
}

/* "Remove the hand prefetches." */
KERNEL long without_them(const long *table, const int *keys, long n) {
    long sum = 0;
    for (long i = 0; i + 1 < n; i++) sum += table[8 * keys[i]]; // remark: computing its address early
    return sum;
}

int main(void) {
    long n = size, *table = numbers(8 * n);
    int *keys = permutation(n);
    struct item **items = scattered(n);
    SHOW(scattered_walk(*items)), SHOW(ordered_walk(in_order(n))), SHOW(many_walks(items, keys, n / 4));
    SHOW(one_by_one(table, n)), SHOW(collected(table, keys, n));
    SHOW(from_a_library(table, keys, n)), SHOW(kept_results(table, keys, n));
    SHOW(by_hand(table, keys, n)), SHOW(without_them(table, keys, n));
}
