/* What lets a look-ahead repeat a load or an operation. Each proof is followed by loops that break one of its conditions. */
// flags: -O2 -fno-unroll-loops -fno-vectorize -fno-slp-vectorize
#include "data.h"

void (*volatile hook)(void *) = free;

KERNEL long reached(const long *table, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[index[i]]; // look-ahead: (reached)
    return sum;
}

KERNEL long may_stop(const long *table, const int *index, long n) {
    for (long i = 0; i < n; i++)
        if (table[index[i]] < 0) return i; // no look-ahead: (reached) // look-ahead: (same page)
    return -1;
}

KERNEL long may_free(const long *table, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[index[i]], hook(0); // no look-ahead: (reached) // look-ahead: (same page)
    return sum;
}

/* A load behind a branch is reached only if the look-ahead can tell which way that goes. */
KERNEL long tested(const long *table, struct item **items, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++)
        if (items[i]) sum += table[items[i]->index]; // look-ahead: if not %
    return sum;
}

KERNEL long test_changes(const long *table, struct item **items, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        if (!items[i]) continue;
        sum += table[items[i]->index]; // no look-ahead: if not % // look-ahead: (could fault)
        items[sum % n] = items[i];
    }
    return sum;
}

/* A comparison of numbers can trap, so one that the program may skip is no condition. */
KERNEL long test_may_trap(const long *table, struct item **items, const double *weights, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        double weight = weights[i];
        if (index[i] % 3 == 0) { sum += (long)weight; continue; }
        if (items[i]->value < 0) continue;
        if (weight < items[i]->value) sum += table[items[i]->next->index]; // no look-ahead: fcmp // look-ahead: (could fault)
    }
    return sum;
}

/* An index that may jump leaves its page, and needs a range. A range needs one array. */
KERNEL long between(const long *table, const int *index, long n) {
    for (long i = 0; i < n; i++)
        if (table[index[i * 1237 % n]] < 0) return i; // no look-ahead: (same page) // look-ahead: (between)
    return -1;
}

KERNEL long many_objects(const long *table, struct item **items, long n) {
    for (long i = 0; i < n; i++)
        if (table[items[i]->index] < 0) return i; // no look-ahead: (between) // look-ahead: (could fault)
    return -1;
}

/* A base that the loop may change is not read early. */
struct holder { long *table; };

KERNEL long base_may_change(struct holder *holder, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += holder->table[index[i]], hook(0); // look-ahead: (remembered)
    return sum;
}

/* Floating-point arithmetic is repeated only on the program's own operands. */
KERNEL long scaled(const long *table, const double *weights, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[(long)(weights[i] * 0.5)]; // look-ahead: fixed (reached)
    return sum;
}

KERNEL long scaled_and_may_stop(const long *table, const double *weights, long n) {
    for (long i = 0; i < n; i++)
        if (table[(long)(weights[i] * 0.5)] < 0) return i; // no look-ahead: (reached) // look-ahead: fixed (could fault)
    return -1;
}

/* A search's links are read early only from a node that the program is sure to read. */
KERNEL long descent(const struct item *at, unsigned long key) {
    while (at) {
        key = key * 6364136223846793005 + at->value; // look-ahead: link (same page)
        at = key >> 63 ? at->left : at->right;
    }
    return (long)(key >> 1);
}

KERNEL long descent_may_free(const struct item *at, unsigned long key) {
    for (; at; key *= 6364136223846793005) {
        if (key & 256) key += at->value; // no look-ahead: link
        if (key >> 63) hook(0), at = at->left, hook(0);
        else at = at->right;
    }
    return (long)(key >> 1);
}

/* An element that joins a queue gives its address at once, unless that takes another load. */
KERNEL long queued(const int *next, const long *table, int *queue, long n) {
    long sum = 0;
    for (long head = 0, tail = 1; head < tail; head++) {
        int after = next[queue[head]]; // look-ahead: on entry to its queue
        sum += table[after]; // no look-ahead: on entry to its queue
        if (tail < n) queue[tail++] = after;
    }
    return sum;
}

SETUP double *reals(long n) {
    double *weights = malloc(n * sizeof *weights);
    for (long i = 0; i < n; i++) weights[i] = rand() % n;
    return weights;
}

int main(void) {
    long n = size, *table = numbers(n);
    int *index = permutation(n);
    struct item **items = scattered(n);
    double *weights = reals(n);
    SHOW(reached(table, index, n)), SHOW(may_stop(table, index, n)), SHOW(may_free(table, index, n));
    SHOW(between(table, index, n)), SHOW(many_objects(table, items, n)), SHOW(tested(table, items, 2 * n));
    SHOW(base_may_change(&(struct holder){table}, index, n)), SHOW(test_may_trap(table, items, weights, index, n - 1));
    SHOW(scaled(table, weights, n)), SHOW(scaled_and_may_stop(table, weights, n));
    SHOW(descent(*items, 5)), SHOW(descent_may_free(*items, 5)), SHOW(test_changes(table, items, n));
    SHOW(queued(index, table, calloc(n, sizeof(int)), n));
}
