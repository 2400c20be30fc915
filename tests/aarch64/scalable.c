/* A loop that leaves a scalable vector behind, among more results than there are registers to return them. */
#include <arm_sve.h>

#include "../pass/data.h"

KERNEL float mixed(const long *table, const int *index, long n, volatile long *out) {
    svfloat32_t sums = svdup_f32(0);
    long a = 0, b = 0, c = 0, d = 0, e = 0, f = 0;
    for (long i = 0; i < n; i++) {
        sums = svadd_n_f32_x(svptrue_b32(), sums, table[index[i]]);
        a += index[i], b ^= a, c += b, d ^= c, e += d % 1000, f ^= e;
    }
    *out = a, *out = b, *out = c, *out = d, *out = e, *out = f;
    return svaddv_f32(svptrue_b32(), sums);
}

int main(void) {
    long last;
    SHOW(mixed(numbers(size), permutation(size), size, &last)), SHOW(last);
}
