// flags: -O3
#include "data.h"

/* The prefetching version cannot be vectorised, so the remark is the plain twin's. */
KERNEL unsigned scramble(const int *table, const int *index, long n) {
    unsigned sum = 0;
    for (long i = 0; i < n; i++) {    // remark: vectorized loop
        unsigned x = table[index[i]]; // remark: computing its address early
        x ^= x << 13, x ^= x >> 17, x ^= x << 5, x += i, x ^= x << 11, x ^= x >> 7, x ^= x << 3;
        sum += x;
    }
    return sum;
}

int main(void) { SHOW(scramble(permutation(size), permutation(size), size)); }
