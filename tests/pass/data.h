/* Data for the cases of this folder, made by functions that forerun leaves alone.
 * tests/cli/pass.rs explains the expectations. */
#include <stdio.h>
#include <stdlib.h>

#define KERNEL __attribute__((noinline))
#define SETUP __attribute__((noinline, unused, annotate("no_forerun"))) static
#define SHOW(value) printf("%ld\n", (long)(value))

/* Not a constant, so that the optimiser specialises nothing. */
static volatile long size = 1 << 16;

struct item { struct item *next, *left, *right; long value; int index; char rest[28]; };

SETUP int *permutation(long n) {
    int *order = (int *)calloc(n, sizeof(int));
    for (long i = 0; i < n; i++) {
        long other = rand() % (i + 1);
        order[i] = order[other], order[other] = (int)i;
    }
    return order;
}

SETUP long *numbers(long n) {
    long *values = (long *)malloc(n * sizeof(long));
    for (long i = 0; i < n; i++) values[i] = rand() % 1000;
    return values;
}

SETUP long checksum(const long *values, long n) {
    unsigned long sum = 0;
    for (long i = 0; i < n; i++) sum = sum * 31 + values[i];
    return (long)sum;
}

/* Pointers to scattered items, ending in null. The items form a list and a tree in that order. */
SETUP struct item **scattered(long n) {
    struct item *pool = (struct item *)calloc(n, sizeof *pool), **items = (struct item **)calloc(2 * n + 2, sizeof *items);
    int *order = permutation(n);
    for (long i = 0; i < n; i++) items[i] = pool + order[i];
    for (long i = 0; i < n; i++) {
        items[i]->next = items[i + 1], items[i]->left = items[2 * i + 1], items[i]->right = items[2 * i + 2];
        items[i]->value = rand() % 1000, items[i]->index = (int)(rand() % n);
    }
    return items;
}

/* The starts of rows of two to seven elements, in an array of at most 8 * rows. */
SETUP int *row_starts(long rows) {
    int *start = (int *)calloc(rows + 1, sizeof(int));
    for (long i = 0; i < rows; i++) start[i + 1] = start[i] + 2 + rand() % 6;
    return start;
}

SETUP int *indices(long n, long below) {
    int *index = (int *)malloc(n * sizeof(int));
    for (long i = 0; i < n; i++) index[i] = (int)(rand() % below);
    return index;
}
