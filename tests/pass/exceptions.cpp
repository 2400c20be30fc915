// flags: -O2 -g
#include "data.h"

static long unwound;
struct Guard { ~Guard() { unwound++; } };

KERNEL void check(long value, long limit) {
    if (value > limit) throw value;
}

KERNEL long leaves_by_exception(const long *table, const int *index, long n) {
    long sum = 0, i = 0;
    try {
        for (; i < n; i++) {
            Guard guard;
            sum += table[index[i]]; // remark: computing its address early
            check(i, n - 100);
        }
    } catch (long) {
        return sum + i;
    }
    return -1;
}

KERNEL long catches_inside(const long *table, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        try {
            check(table[index[i]], 998); // remark: computing its address early
            sum += 2;
        } catch (long value) {
            sum += value;
        }
    }
    return sum;
}

KERNEL long throws_through(const item *at, long limit) {
    long sum = 0;
    for (; at; at = at->next) check(sum += at->value, limit); // remark: replaying an earlier walk
    return sum;
}

KERNEL long recurses(const item *at, long *left) {
    if (!at) return 0;
    Guard guard;
    check(0, --*left);
    return recurses(at->left, left) ^ (at->value + recurses(at->right, left) / 2); // remark: replaying an earlier walk
}

int main() {
    long n = size, *table = numbers(n);
    int *index = permutation(n);
    item *first = *scattered(n / 4);
    SHOW(leaves_by_exception(table, index, n)), SHOW(catches_inside(table, index, n));
    for (volatile long round = 0; round < 10; round = round + 1) {
        long left = n / 4 - round;
        try { SHOW(throws_through(first, 110 * n + round)); } catch (long sum) { SHOW(sum); }
        try { SHOW(recurses(first, &left)); } catch (long) { SHOW(unwound); }
    }
}
