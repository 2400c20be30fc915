// Inline functions that each file defines, and that only link-time optimisation can inline.
#include "data.h"

inline long gather(const long *table, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[index[i]];
    return sum;
}

inline long weigh(const item *at) { return at ? at->value + 3 * (weigh(at->left) % 1000) - weigh(at->right) : 0; }

long apply(decltype(gather) *gather, decltype(weigh) *weigh, const long *table, const int *index, const item *root);
long again(const long *table, const int *index, const item *root);
