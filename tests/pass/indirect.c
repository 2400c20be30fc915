#include "data.h"

KERNEL long gather(const long *table, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        int at = index[i]; // no remark: computing its address early
        sum += table[at];  // remark: computing its address early
    }
    return sum;
}

static unsigned long mix(unsigned long key) { return (key ^ key >> 31) * 0x9e3779b97f4a7c15 >> 20; }
KERNEL unsigned long mix_apart(unsigned long key) { return key & 1 ? mix(key) : mix(key * 77); }

KERNEL long inlined_hash(const long *table, const int *keys, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[mix(keys[i]) % n]; // remark: computing its address early
    return sum;
}

KERNEL long pure_hash(const long *table, const int *keys, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[mix_apart(keys[i]) & (n - 1)]; // remark: computing its address early
    return sum;
}

KERNEL long fields(struct item **items, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += items[i]->value; // remark: computing its address early
    return sum;
}

KERNEL long four_levels(const int *keys, struct item **buckets, const long *table, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        struct item *item = buckets[mix(keys[i]) & (n - 1)]; // remark: computing its address early
        int at = item->index;                                // remark: computing its address early
        sum += table[at];                                    // remark: computing its address early
    }
    return sum;
}

int main(void) {
    long n = size, *table = numbers(n);
    int *index = permutation(n);
    struct item **items = scattered(n);
    SHOW(gather(table, index, n)), SHOW(inlined_hash(table, index, n)), SHOW(pure_hash(table, index, n));
    SHOW(fields(items, n)), SHOW(four_levels(index, items, table, n));
}
