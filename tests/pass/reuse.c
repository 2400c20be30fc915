/* Once it has read a pointer, a program may store another type in its place. No look-ahead may follow that. */
#include "data.h"

struct link { struct link *next; long value; };
struct tomb { double weight, age; };

SETUP struct link **lists(long n, long length) {
    struct link *pool = malloc(n * length * sizeof *pool), **heads = calloc(n, sizeof *heads);
    int *order = permutation(n * length);
    for (long i = 0; i < n * length; i++) {
        pool[order[i]] = (struct link){heads[i % n], i};
        heads[i % n] = pool + order[i];
    }
    return heads;
}

KERNEL long consumed(struct link **heads, long n) { // routine: scout of consumed
    long sum = 0;
    for (long i = 0; i < n; i++) {
        for (struct link *at = heads[i], *next; at; at = next) {
            next = at->next, sum += at->value;
            ((struct tomb *)at)->weight = sum + 0.1;
        }
    }
    return sum;
}

KERNEL long replaced(struct item **slots, long n) { // prefetches
    long sum = 0;
    for (long i = 0; i < n; i++) {
        struct item *item = slots[i];
        ((double *)slots)[i] = sum + 0.1;
        sum += item->left->value;
    }
    return sum;
}

/* The counter that sometimes stands still has its look-ahead follow a load behind the store. */
KERNEL long replaced_first(struct item **slots, const int *index, const long *table, long n) { // prefetches
    long sum = 0;
    for (long i = 0, j = 0; i < n; i++) {
        struct item *item = slots[i];
        ((double *)slots)[i] = sum + 0.1;
        sum += table[index[j]] + item->left->value;
        j += sum & 1;
    }
    return sum;
}

int main(void) {
    long n = size;
    SHOW(consumed(lists(n / 4, 15), n / 4));
    SHOW(replaced(scattered(n), n / 2 - 1));
    SHOW(replaced_first(scattered(n), indices(n, n), numbers(n), n / 2 - 1));
}
