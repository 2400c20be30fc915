/* A function that is seldom called keeps a copy with the plain build's code, for when it does not prefetch. */
#include "data.h"

KERNEL long seldom(const long *values, const int *index, long n) { // prefetches // untouched copy
    unsigned long sum = 0;
    for (long i = 0; i < n; i++) sum = sum * 3 + values[index[i]];
    return sum;
}

/* Most calls end before the loop, and would pay for a gate that they did not have to pass. */
KERNEL long often(const long *values, const int *index, long n) { // prefetches // no untouched copy
    unsigned long sum = 0;
    for (long i = 0; i < n; i++) sum = sum * 3 + values[index[i]];
    return sum;
}

/* Each copy could add in another order. */
KERNEL long relaxed(const long *values, const int *index, long n) { // prefetches // no untouched copy
#pragma clang fp reassociate(on)
    unsigned long sum = 0;
    for (long i = 0; i < n; i++) sum = sum * 3 + values[index[i]];
    return (long)((double)(sum % 100) * 0.5 + (double)values[0] + (double)values[1]);
}

struct table { const long *values; const int *index; long n; };

/* On x86-64 the structure is copied to the stack, so the gate could not jump on without a frame. */
KERNEL long by_value(struct table table) { // prefetches
    unsigned long sum = 0;
    for (long i = 0; i < table.n; i++) sum = sum * 3 + table.values[table.index[i]];
    return sum;
}

int main(void) {
    long n = size, *values = numbers(n), sum = 0;
    int *index = permutation(n);
    for (int pass = 0; pass < 8; pass++) {
        SHOW(seldom(values, index, n - pass)), SHOW(relaxed(values, index, n - pass));
        SHOW(by_value((struct table){values, index, n - pass}));
    }
    for (long call = 0; call < 8 * n; call++) sum ^= often(values, index, call % n ? size - n : n);
    SHOW(sum);
}
