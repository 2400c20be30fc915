// flags: -O2 -fno-unroll-loops
#include "data.h"

/* Two of its three kinds of iteration look at an element that has just been swapped in. */
KERNEL void partition(int *order, const long *key, long equal, long greater, long pivot) { // prefetches: 3 apart
    for (long at = 0, end = equal; at < end;) {
        int element = order[at];
        long found = key[element]; // remark: computing its address early
        if (found < pivot) {
            at++;
        } else if (found == pivot) {
            order[at] = order[equal], order[equal++] = element;
        } else {
            order[at] = order[greater], order[greater++] = element;
        }
    }
}

/* A counter that skips: mostly by one, now and then by two. */
KERNEL long runs(const int *order, const long *key, const int *length, long n) {
    long sum = 0;
    for (long at = 0; at < n; at += 1 + (length[at] == 0)) sum += key[order[at]]; // remark: computing its address early
    return sum;
}

/* One that skips far has no next element to guess. */
KERNEL long leaps(const int *order, const long *key, long n) {
    long sum = 0;
    for (long round = 0; round < 400; round++)
        for (long at = round; at < n; at += 20 + sum % 500) {
            sum += key[order[at]]; // no remark: computing its address early
        }
    return sum;
}

SETUP long below(const long *key, long n, long limit) {
    long count = 0;
    for (long i = 0; i < n; i++) count += key[i] < limit;
    return count;
}

int main(void) {
    long n = size, *key = numbers(n);
    int *order = permutation(n);
    partition(order, key, below(key, n, 500), below(key, n, 501), 500);
    SHOW(runs(order, key, indices(n, 8), n)), SHOW(leaps(order, key, n));
}
