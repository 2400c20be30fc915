#include "data.h"

KERNEL long stream(const long *values, long n) { // same code
    long sum = 0;
    for (long i = 0; i < n; i++) sum += values[i]; // remark: which the hardware prefetches
    return sum;
}

KERNEL long walked_once(const struct item *item) { // same code
    long sum = 0;
    for (; item; item = item->next) sum += item->value; // remark: follow no nest, do not repeat
    return sum;
}

KERNEL long small_table(const long *table, const int *index, long n) { // same code
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[index[i] & 1023]; // remark: fits the cache
    return sum;
}

KERNEL long by_hand(const long *table, const int *index, long n) { // same code
    long sum = 0;
    for (long i = 0; i + 16 < n; i++) {
        __builtin_prefetch(&table[index[i + 16]]);
        sum += table[index[i]]; // remark: already prefetched by hand
    }
    return sum;
}

KERNEL long volatile_index(const long *table, const volatile int *index, long n) { // same code
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[index[i]]; // remark: not prefetched
    return sum;
}

KERNEL long atomic_index(const long *table, int *index, long n) { // same code
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[__atomic_load_n(&index[i], __ATOMIC_ACQUIRE)]; // remark: not prefetched
    return sum;
}

long calls;
KERNEL long counted(long key) { return (key + calls++) % size; }

KERNEL long hash_with_effects(const long *table, const int *index, long n) { // same code
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[counted(index[i])]; // remark: not prefetched
    return sum;
}

/* Past the exit, a pointer may be anything. No look-ahead may follow it, and a scout checks it first. */
KERNEL long unproved(const long *table, struct item **items, long wanted) { // routine: unproved: checked
    for (long i = 0; items[i]; i++) {
        int at = items[i]->index;
        if (table[at] == wanted) return i; // remark: by a scout
    }
    return -1;
}

int main(void) {
    long n = size, *table = numbers(n);
    int *index = permutation(n);
    struct item **items = scattered(n);
    /* These two are fast, and have to run often to be hot. */
    for (volatile int round = 0; round < 200; round++) SHOW(stream(table, n - round)), SHOW(small_table(table, index, n));
    SHOW(walked_once(*items));
    SHOW(by_hand(table, index, n)), SHOW(volatile_index(table, index, n)), SHOW(atomic_index(table, index, n));
    SHOW(hash_with_effects(table, index, n)), SHOW(calls), SHOW(unproved(table, items, -n));
}
