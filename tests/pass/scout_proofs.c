/* What makes a scout exact, so that its loads need no check. Each function after the first breaks one condition. */
// flags: -O2 -fno-unroll-loops
#include "data.h"

#define SEARCH(at, key) for (long path = (key); (at)->left && (at)->right; path >>= 1) (at) = path & 1 ? (at)->left : (at)->right
#define LEAF(name, key) const struct item *name = root; SEARCH(name, key)

KERNEL long reads_only(const struct item *root, const int *keys, long n) { // routine: scout of reads_only: exact
    long sum = 0;
    for (long i = 0; i < n; i++) { LEAF(at, keys[i]); sum += at->value; }
    return sum;
}

/* A store of another type cannot change the search. */
KERNEL void stores_apart(const struct item *root, const int *keys, double *out, long n) { // routine: stores_apart: exact
    for (long i = 0; i < n; i++) { LEAF(at, keys[i]); out[i] = at->value; }
}

KERNEL void relinks(const struct item *root, const int *keys, const struct item **out, long n) { // routine: relinks: checked
    for (long i = 0; i < n; i++) { LEAF(at, keys[i]); *(struct item **)&out[i] = (struct item *)at; }
}

/* Later keys may not exist, and whether they do is known only after the search. */
KERNEL long may_stop(const struct item *root, const int *keys, long n) { // routine: may_stop: checked
    for (long i = 0; i < n; i++) { LEAF(at, keys[i]); if (at->value < 0) return i; }
    return -1;
}

void (*volatile hook)(void *) = free;

KERNEL long may_free(const struct item *root, const int *keys, long n) { // routine: may_free: checked
    long sum = 0;
    for (long i = 0; i < n; i++) { LEAF(at, keys[i]); sum += at->value; if (at->value < 0) hook(0); }
    return sum;
}

/* A companion is exact only if its function writes nothing. Its first loads are sure if the call is. */
KERNEL long pure_leaf(const struct item *root, long key) { // routine: pure_leaf: exact
    LEAF(at, key);
    return at->value;
}

long visits;

KERNEL long counting_leaf(const struct item *root, long key) { // routine: counting_leaf: checked
    LEAF(at, key);
    visits++;
    return at->value;
}

struct table { long *cells, mask; };

KERNEL long cell(const struct table *table, long key) { // routine: (imminent)
    return table->cells[8 * key & table->mask];
}

KERNEL long late_cell(struct table *table, long key, long *seen) { // routine: late_cell // no routine: (imminent)
    *(char *)seen = 1;
    return table->cells[8 * key & table->mask];
}

KERNEL long calls(const struct item *root, struct table *table, const int *keys, long n) { // routine: calls: exact if its companions are
    long sum = 0;
    for (long i = 0; i < n; i++) {
        sum += pure_leaf(root, keys[i]) + counting_leaf(root, keys[n - 1 - i]);
        sum += cell(table, keys[i]) + late_cell(table, n - keys[i], &visits);
    }
    return sum;
}

int main(void) {
    long n = size;
    int *keys = permutation(n);
    const struct item *root = *scattered(n), **leaves = calloc(n, sizeof *leaves);
    double *out = calloc(n, sizeof *out);
    SHOW(reads_only(root, keys, n)), SHOW(may_stop(root, keys, n)), SHOW(may_free(root, keys, n));
    stores_apart(root, keys, out, n), relinks(root, keys, leaves, n);
    SHOW(out[n / 2]), SHOW(leaves[n / 2]->value);
    SHOW(calls(root, &(struct table){numbers(8 * n), 8 * n - 1}, keys, n));
}
