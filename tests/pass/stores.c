#include "data.h"

KERNEL void scatter(long *table, const int *index, long n) {
    for (long i = 0; i < n; i++) table[index[i]] = i; // remark: for writing
}

KERNEL void count(long *table, const int *index, long n) {
    for (long i = 0; i < n; i++) table[index[i]]++; // remark: for writing
}

KERNEL void count_atomically(long *table, const int *index, long n) {
    for (long i = 0; i < n; i++) __atomic_fetch_add(&table[index[i]], 1, __ATOMIC_RELAXED); // remark: for writing
}

KERNEL void distribute(long *out, int *position, const int *key, long n) {
    for (long i = 0; i < n; i++) {
        int at = position[key[i]]++; // remark: for writing
        out[at] = i;                 // remark: for writing
    }
}

KERNEL void read_only(long *restrict out, const long *table, const int *index, long n) {
    for (long i = 0; i < n; i++) {
        long value = table[index[i]]; // remark: computing its address early // no remark: for writing
        out[i] = value;               // no remark: for writing
    }
}

int main(void) {
    long n = size, *table = numbers(n), *out = numbers(n);
    int *index = permutation(n);
    scatter(table, index, n), count(table, index, n), count_atomically(table, index, n);
    distribute(table, permutation(n), index, n), read_only(out, table, index, n);
    SHOW(checksum(out, n));
}
