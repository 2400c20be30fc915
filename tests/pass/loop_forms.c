#include "data.h"

KERNEL long downward(const long *table, const int *index, long n) {
    long sum = 0;
    while (n-- > 0) sum = sum / 2 + table[index[n]]; // remark: computing its address early
    return sum;
}

KERNEL long stepping_pointer(const long *table, const int *index, const int *end) {
    long sum = 0;
    while (index != end) sum += table[*index++]; // remark: computing its address early
    return sum;
}

KERNEL long sentinel(struct item **items) {
    long sum = 0;
    for (; *items; items++) sum += (*items)->value; // remark: computing its address early
    return sum;
}

KERNEL long early_exit(const long *table, const int *index, long n, long wanted) {
    for (long i = 0; i < n; i++)
        if (table[index[i]] == wanted) return i; // remark: computing its address early
    return -1;
}

KERNEL long behind_a_condition(const long *table, const int *index, const long *weight, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++)
        if (weight[i] > 200) sum += table[index[i]]; // remark: computing its address early
    return sum;
}

/* Its stores may change any of these, so each iteration reads them again. */
struct histogram { unsigned char *counts; int *keys; long n; } global;

KERNEL void base_in_a_structure(struct histogram *it) {
    for (long i = 0; i < it->n; i++) it->counts[it->keys[i] * 8L]++; // remark: computing its address early
}

KERNEL void base_in_a_global(void) {
    for (long i = 0; i < global.n; i++) global.counts[global.keys[i] * 8L]++; // remark: computing its address early
}

int main(void) {
    long n = size, *table = numbers(n);
    int *index = permutation(n);
    SHOW(downward(table, index, n)), SHOW(stepping_pointer(table, index, index + n)), SHOW(sentinel(scattered(n)));
    SHOW(early_exit(table, index, n, -n)), SHOW(behind_a_condition(table, index, numbers(n), n));
    global = (struct histogram){(unsigned char *)table, index, n};
    base_in_a_structure(&global), base_in_a_global();
    SHOW(checksum(table, n));
}
