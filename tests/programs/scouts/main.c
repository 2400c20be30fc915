/* Looks keys up in a table of another file. With an argument, the data is as hostile as a correct program allows:
 * the keys end at an unreadable page, the table's arena has holes, entries are unmapped on the way, the buckets that
 * are never used hold garbage, and floating-point exceptions trap. */
#define _GNU_SOURCE
#include "table.h"

#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define KERNEL __attribute__((noinline))
#define SETUP __attribute__((noinline, annotate("no_forerun")))
enum { PAGE = 4096, ENTRIES = 1 << 16, PER_PAGE = PAGE / sizeof(struct entry) };

KERNEL long total(const struct table *table, const long *keys, long count) {
    long sum = 0;
    for (long i = 0; i < count; i++) sum += *find(table, keys[i]);
    return sum;
}

/* It stops at a key of -1, long before `count`. After each look-up, `retire` may unmap an entry and replace its key. */
KERNEL long until_the_end(const struct table *table, long *keys, long count, void (*retire)(long *)) {
    long sum = 0;
    for (long i = 0; i < count; i++) {
        long value = *find(table, keys[i]);
        if (value < 0) break;
        sum += value;
        retire(keys + i);
    }
    return sum;
}

/* The weights after the last that is used are not numbers. */
KERNEL long weighed(const struct table *table, const double *weights, long count) {
    long sum = 0;
    for (long i = 0; i < count; i++) {
        long value = *find(table, (long)(weights[i] * 0.5));
        if (value < 0) break;
        sum += value;
    }
    return sum;
}

/* An index that is about to be rewritten points into a hole of the arena. */
KERNEL long through_the_arena(const long *table, const struct entry *arena, int *index, long count, int hole) {
    long sum = 0;
    for (long i = 0; i < count && sum >= 0; i++) {
        if (index[i + 1] == hole) index[i + 1] = 0;
        sum += table[8 * arena[index[i]].key];
    }
    return sum;
}

static struct table table;
static struct entry *arena;
static int hostile;

SETUP static void *before_a_guard(long bytes) {
    long whole = (bytes / PAGE + 1) * PAGE;
    char *pages = mmap(0, whole + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + whole, PAGE, PROT_NONE);
    return pages + whole - bytes;
}

SETUP static int is_in_a_hole(long entry) { return hostile && entry / PER_PAGE % 7 == 3; }

SETUP static void retire(long *key) {
    static long calls;
    if (!hostile || ++calls % 50) return;
    /* A later key gets a private entry for a while, which is gone before its turn comes. */
    static struct entry *extra, **bucket;
    if (extra) {
        *bucket = extra->next;
        munmap(extra, PAGE);
    }
    bucket = &table.buckets[key[70] * 40503 & table.mask];
    extra = mmap(0, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *extra = (struct entry){*bucket, -7, 0, {0}};
    *bucket = extra;
}

SETUP static void *nothing(void *unused) { return unused; }

SETUP int main(int argc, char **argv) {
    hostile = argc > 1;
    pthread_t thread;
    if (hostile && !strcmp(argv[1], "threads")) pthread_create(&thread, 0, nothing, 0), pthread_join(thread, 0);
    table = (struct table){calloc(ENTRIES, sizeof *table.buckets), ENTRIES - 1};
    arena = mmap(0, ENTRIES * sizeof *arena, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long *keys = before_a_guard(ENTRIES * sizeof *keys), *numbers = calloc(8 * ENTRIES, sizeof *numbers), used = 0;
    double *weights = before_a_guard(ENTRIES * sizeof *weights);
    int *index = calloc(ENTRIES + 1, sizeof *index), hole = hostile ? 3 * PER_PAGE : -1;
    for (long key = 0; key < ENTRIES; key++) {
        long at = key * 25173 % ENTRIES;
        table.buckets[key * 40503 & table.mask] = is_in_a_hole(at) ? (struct entry *)(8 * key) : arena + at;
        arena[at] = (struct entry){0, key, key ? key % 97 : -1, {0}};
        if (key && !is_in_a_hole(at)) keys[used++] = key;
        numbers[8 * key] = key % 5;
    }
    for (long i = 0; i < ENTRIES; i++) {
        long other = rand() % used, held = i < used ? keys[i] : keys[other];
        keys[i] = keys[other], keys[other] = held;
        do index[i] = rand() % ENTRIES; while (is_in_a_hole(index[i]));
        if (hostile && i % 40 == 39) index[i] = hole;
    }
    for (long at = 0; at < ENTRIES; at += PER_PAGE)
        if (is_in_a_hole(at)) mprotect(arena + at, PAGE, PROT_NONE);
    for (long i = 0; i < ENTRIES; i++) weights[i] = i < ENTRIES - 90 ? 2.0 * keys[i] : i == ENTRIES - 90 ? 0 : __builtin_nans("");

    if (hostile) feenableexcept(FE_INVALID | FE_OVERFLOW);
    feclearexcept(FE_ALL_EXCEPT);
    printf("%ld\n", total(&table, keys, ENTRIES));
    printf("%ld\n", weighed(&table, weights, 2L * ENTRIES));
    printf("%ld\n", through_the_arena(numbers, arena, index, ENTRIES, hole));
    for (long i = ENTRIES - 80; i < ENTRIES; i++) keys[i] = i == ENTRIES - 80 ? 0 : 3 * PER_PAGE + i;
    printf("%ld\n", until_the_end(&table, keys, 2L * ENTRIES, retire));
    printf("flags %d\n", fetestexcept(FE_ALL_EXCEPT));
}
