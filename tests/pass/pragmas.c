// flags: -O2 -Wall -Werror -fopenmp-simd
/* clang warns when it cannot do what a pragma asks, so no changed loop may keep one. */
#include "data.h"

KERNEL long vectorised(const long *table, const int *index, long n) {
    long sum = 0;
#pragma clang loop vectorize(enable) interleave(enable)
    for (long i = 0; i < n; i++) sum += table[index[i]]; // remark: computing its address early // remark: vectorized loop
    return sum;
}

KERNEL long unrolled(const long *table, const int *index, long n) {
    long sum = 0;
#pragma unroll 4
    for (long i = 0; i < n; i++) sum += table[index[i]]; // remark: computing its address early
    return sum;
}

KERNEL void rows(long *y, const int *start, const int *column, const long *x, long n) {
    for (long row = 0; row < n; row++) {
        long sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int at = start[row]; at < start[row + 1]; at++) sum += x[column[at]]; // remark: computing its address early
        y[row] = sum;
    }
}

/* Five loads deep is too far to compute early, so stage 1 watches it in both versions of the loop. */
KERNEL long deep(const int *a, long n) {
    long sum = 0;
#pragma clang loop vectorize(enable)
    for (long i = 0; i < n; i++) sum += a[a[a[a[a[a[i]]]]]]; // remark: vectorized loop
    return sum;
}

int main(void) {
    long n = size, *table = numbers(n), *y = numbers(n);
    int *index = permutation(n);
    SHOW(vectorised(table, index, n)), SHOW(unrolled(table, index, n)), SHOW(deep(index, n));
    rows(y, row_starts(n), indices(8 * n, n), table, n);
    SHOW(checksum(y, n));
}
