/* Runs loops.c. Without an argument the data is harmless, for training. With one it is hostile: arrays
 * have unreadable pages on both sides, or are heap blocks of the exact size, for the sanitizers. */
#include "loops.h"

#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, FENCE = 16 * PAGE };
static enum { HARMLESS, END_AT_FENCE, START_AT_FENCE, HEAP } placement;
#define NEW(type, n) ((type *)allocate((n) * sizeof(type)))

static size_t in_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

static void *allocate(size_t bytes) {
    if (placement == HARMLESS || placement == HEAP) return calloc(bytes + (placement == HARMLESS ? FENCE : 0), 1);
    char *start = (char *)mmap(NULL, in_pages(bytes) + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + FENCE;
    if (mprotect(start, in_pages(bytes), PROT_READ | PROT_WRITE)) abort();
    return placement == END_AT_FENCE ? start + in_pages(bytes) - bytes : start;
}

static void move(struct vector *vector) {
    size_t bytes = vector->length * sizeof(int);
    int *old = vector->data;
    vector->data = memcpy(allocate(bytes), old, bytes);
    if (placement == HARMLESS || placement == HEAP)
        free(old);
    else if (mprotect((void *)((size_t)old / PAGE * PAGE), in_pages(bytes), PROT_NONE))
        abort();
}

static jmp_buf enough;
static long taken, left;

static void take(long value) {
    taken += value;
    if (--left == 0) longjmp(enough, 1);
}

static long take_all(const long *table, const int *index, long n, long bound) {
    taken = 0, left = n;
    if (!setjmp(enough)) exit_in_call(table, index, bound, take);
    return taken;
}

/* Writes just past the part of an array that another thread is reading. */
static void *scribble(void *place) { return memset(place, 0x7f, 64 * sizeof(int)); }

static void run(long n) {
    int hostile = placement != HARMLESS;
    long *table = NEW(long, n + 1), bound = hostile ? 1L << 40 : n;
    int *index = NEW(int, n), *ended = NEW(int, n), *shared = NEW(int, n + 64), *valid = NEW(int, n);
    int *dividend = NEW(int, n), *divisor = NEW(int, n), *pending = NEW(int, n), *queue = NEW(int, n);
    int *start = NEW(int, n + 1), *seen = NEW(int, n);
    struct item *pool = NEW(struct item, n), **all = NEW(struct item *, n + 1);
    struct item **some = NEW(struct item *, n), **wild = NEW(struct item *, n);
    struct entry *entries = NEW(struct entry, 2 * n), **buckets = NEW(struct entry *, n);
    struct vector vector = {NEW(int, n), n};
    for (long i = 0; i < n; i++) {
        table[i] = rand() % 1000;
        index[i] = vector.data[i] = rand() % n;
        ended[i] = shared[i] = i == n - 1 ? n : index[i];
        valid[i] = !hostile || rand() % 3;
        pool[i] = (struct item){i, rand() % n};
        all[i] = pool + index[i];
        some[i] = valid[i] ? all[i] : NULL;
        wild[i] = valid[i] ? all[i] : (struct item *)(8L * rand());
        dividend[i] = valid[i] ? index[i] : INT_MIN;
        divisor[i] = valid[i] ? 1 + rand() % 2 : -(rand() % 2);
        pending[i] = queue[i] = hostile && i ? rand() : index[i];
        if (hostile && i % 2) queue[i] = n; /* A row whose start is readable, and whose end is not. */
        entries[i] = (struct entry){NULL, all[i], i};
        entries[n + i] = (struct entry){entries + i, wild[i], -1 - i};
        buckets[i] = entries + (valid[i] ? i : n + i);
        start[i + 1] = start[i] + 1 + rand() % 5;
    }
    int *column = NEW(int, start[n]);
    for (long at = 0; at < start[n]; at++) column[at] = rand() % n;

    printf("%ld %ld", upward(table, index, n), downward(table, index, n));
    printf(" %ld %ld", stepping_pointer(table, index, index + n), sentinel(all));
    printf(" %ld %ld", early_exit(table, ended, bound, n), take_all(table, index, n, bound));
    printf(" %ld %ld", null_pointers(table, some, n), wild_pointers(table, wild, valid, n));
    printf(" %ld %ld", zero_divisors(table, dividend, divisor, n), rewritten_indices(table, index, pending, n));
    printf(" %ld %ld", reallocated(table, &vector, move), compressed_rows(table, start, column, n));
    printf(" %ld %ld", found_in_chain(table, buckets, index, n), used_next_time(table, buckets, index, n, pool));
    printf(" %ld", search(start, column, queue, seen));
    pthread_t neighbour;
    if (pthread_create(&neighbour, NULL, scribble, shared + n)) abort();
    printf(" %ld\n", early_exit(table, shared, bound, n));
    pthread_join(neighbour, NULL);
}

/* The arrays are left for the system to free. */
const char *__asan_default_options(void) { return "detect_leaks=0"; }

int main(int argc, char **argv) {
    static const long sizes[] = {1, 2, 37, 1024, 5000};
    if (argc == 1) run(60000);
    for (placement = END_AT_FENCE; argc > 1 && placement <= HEAP; placement++)
        for (int size = 0; size < 5; size++) run(sizes[size]);
    return 0;
}
