// flags: -O2 -g
/* A recursive function hands its arguments to its plain twin, however they are passed. */
#include "data.h"

#include <stdarg.h>

struct totals { long sum, count, deepest; };

KERNEL struct totals by_value(const struct item *at, struct totals so_far, signed char depth, long double scale) {
    if (!at) return so_far;
    so_far.sum += at->value * scale, so_far.count++; // remark: replaying an earlier walk
    if (depth > so_far.deepest) so_far.deepest = depth;
    return by_value(at->right, by_value(at->left, so_far, depth + 1, scale), depth + 1, -scale);
}

KERNEL long variadic(const struct item *at, ...) { // same code
    va_list more;
    va_start(more, at);
    long weight = va_arg(more, long);
    va_end(more);
    return at ? weight * at->value + variadic(at->left, 1L) - variadic(at->right, 2L) : 0; // remark: cannot be copied
}

/* Once it has been changed, LLVM turns the second call into a loop, and adds to each result on the way out. */
KERNEL static int weight(const struct item *at, int is_whole) {
    int sum = 0;
    if (at) {
        sum = at->index & 7;
        if (is_whole) sum += weight(at->left, is_whole) + weight(at->right, is_whole);
    }
    return sum;
}

KERNEL void fill(long *row, long n, long value) { row[n - 1] = value; }

KERNEL long array_in_the_loop(const long *table, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        long row[i % 5 + 1];
        fill(row, i % 5 + 1, table[index[i]]); // remark: computing its address early
        sum += row[i % 5];
    }
    return sum;
}

int main(void) {
    struct item *root = *scattered(size / 8);
    for (volatile int round = 0; round < 12; round++) {
        struct totals totals = by_value(root, (struct totals){0, 0, -9}, -8, 0.5);
        SHOW(totals.sum), SHOW(totals.count), SHOW(totals.deepest), SHOW(variadic(root, 3L));
        SHOW(weight(root, round));
    }
    SHOW(array_in_the_loop(numbers(size), permutation(size), size));
}
