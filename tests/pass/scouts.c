/* Scouts run later iterations' searches, also in the functions that a loop calls. */
#include "data.h"
#include <string.h>

KERNEL static long lower_bound(const long *sorted, long count, long key) { // routine: companion of lower_bound: exact
    const long *base = sorted;
    for (; count > 1; count -= count / 2) base = base[count / 2] < key ? base + count / 2 : base; // remark: by a scout
    return base - sorted;
}

KERNEL long ranks(const long *sorted, const int *keys, long n) { // routine: scout of ranks: exact
    long sum = 0;
    for (long i = 0; i < n; i++) sum += lower_bound(sorted, 8 * n, 8L * keys[i]);
    return sum;
}

KERNEL long descents(const struct item *root, const int *keys, long n) { // routine: = wait
    long sum = 0;
    for (long i = 0; i < n; i++) {
        long path = keys[i];
        for (const struct item *at = root; at; path >>= 1) {
            sum += at->value; // remark: by a scout
            at = path & 1 ? at->left : at->right;
        }
    }
    return sum;
}

/* The callee has no loop, and the caller goes on from its result. */
KERNEL struct item *entry(struct item **table, long mask, long key) { // routine: = return
    return table[key * 0x9e3779b1 >> 8 & mask]; // remark: by a scout
}

KERNEL long values(struct item **table, const int *keys, long n) { // routine: = result
    long sum = 0;
    for (long i = 0; i < n; i++) sum += entry(table, n - 1, keys[i])->value; // remark: by a scout
    return sum;
}

/* The key is passed by its address, and compared by the C library. */
struct word { struct word *next; char text[56]; };

KERNEL int has(struct word **table, const long *key, const char *text, long length) { // routine: call @bcmp
    for (const struct word *at = table[*key]; at; at = at->next) // remark: by a scout
        if (!memcmp(at->text, text, length)) return 1;
    return 0;
}

KERNEL long members(struct word **table, const int *keys, long n) { // routine: = temporary
    long found = 0;
    for (long i = 0; i < n; i++) {
        long key = keys[i];
        found += has(table, &key, "abcdefghijkl", n / 6000);
    }
    return found;
}

SETUP struct word **words(long n) {
    struct word *pool = calloc(2 * n, sizeof *pool), **table = calloc(n, sizeof *table);
    for (int *order = permutation(2 * n), i = 0; i < 2 * n; i++) {
        struct word *word = pool + order[i];
        strcpy(word->text, rand() % 4 ? "abcdefghiJ" : "abcdefghijkl");
        word->next = table[i / 2], table[i / 2] = word;
    }
    return table;
}

/* One of two functions is called through a pointer. */
KERNEL long far(const long *table, long at) { return table[8 * at]; } // remark: by a scout
KERNEL long near(const long *table, long at) { return table[at & 7]; }
long (*volatile metric)(const long *, long) = near;

KERNEL long distances(long (*measure)(const long *, long), const long *table, const int *keys, long n) { // routine: = call
    long sum = 0;
    for (long i = 0; i < n; i++) sum += measure(table, keys[i]);
    return sum;
}

/* The position lives in a structure, and no loop shows it. */
struct finder { const int *text; long *table, at; };

KERNEL long find_next(struct finder *finder) { // routine: scout of find_next: checked
    long match = finder->table[8 * finder->text[finder->at++]]++; // remark: by a scout
    for (long i = 0; i < 300; i++) match = match * 3 % 1001 + finder->text[i];
    return match;
}

SETUP long drain(struct finder *finder, long n) {
    long sum = 0;
    while (n--) sum += find_next(finder);
    return sum;
}

/* An iterator skips empty slots, and its caller reads on from what it returns. */
struct slots { struct item **table, *last; long at, count; };

KERNEL struct item *next_item(struct slots *slots) { // routine: = move
    while (slots->at < slots->count)
        if ((slots->last = slots->table[slots->at++])) return slots->last;
    return 0;
}

KERNEL long iterated(struct item **table, long n) { // routine: scout of iterated: checked
    struct slots slots = {table, 0, 0, n};
    long sum = 0;
    for (struct item *item; (item = next_item(&slots));) sum += item->value; // remark: by a scout
    return sum;
}

/* A recurrence needs no scout: a copy of it runs ahead. */
KERNEL long sampled(const long *table, unsigned long state, long n) { // prefetches
    long sum = 0;
    for (long i = 0; i < n; i++) {
        state ^= state << 13, state ^= state >> 7, state ^= state << 17;
        sum += table[state >> 45]; // remark: by computing its address early
    }
    return sum;
}

/* One search, whose next key depends on this one's result: both children are fetched. */
KERNEL long chained(const struct item *root, long n) { // prefetches
    unsigned long key = 1;
    for (long i = 0; i < n; i++) {
        for (const struct item *at = root; at;) {
            key = key * 6364136223846793005 + at->value; // remark: for each way that the search may take
            at = key >> 63 ? at->left : at->right;
        }
    }
    return (long)(key >> 1);
}

int main(void) {
    long n = size, *table = numbers(8 * n), *sorted = numbers(8 * n);
    int *keys = permutation(n);
    struct item **items = scattered(n);
    for (volatile long i = 0; i < 8 * n; i++) sorted[i] = i;
    SHOW(ranks(sorted, keys, n)), SHOW(descents(*items, keys, n)), SHOW(chained(*items, n));
    struct word **dictionary = words(n);
    for (volatile int round = 0; round < 4; round++) {
        SHOW(values(items, keys, n)), SHOW(members(dictionary, keys, n)), SHOW(sampled(table, round + 1, 8 * n));
        SHOW(iterated(items, n));
        metric = far;
        SHOW(distances(metric, table, keys, n)), SHOW(drain(&(struct finder){keys, table, 0}, n));
    }
    metric = near;
    SHOW(distances(metric, table, keys, 100));
}
