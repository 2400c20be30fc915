// flags: -O2 -fno-builtin -static
#include "data.h"

/* The runtime calls these, so they must not call the runtime. */
KERNEL static void fill(char *to, int byte, size_t n) {
    while (n--) *to++ = (char)byte;
}

void *memset(void *to, int byte, size_t n) { return fill(to, byte, n), to; }

KERNEL static void *copy(void *to, const void *from, size_t n) {
    for (size_t i = 0; i < n; i++) ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memcpy(void *to, const void *from, size_t n) __attribute__((alias("copy")));

size_t strlen(const char *text) {
    const char *end = text;
    while (*end) end++;
    return end - text;
}

/* A resolver runs before threads have storage. */
int flags[64], flag_count = 64;

KERNEL static int any(void) {
    for (int i = 0; i < flag_count; i++)
        if (flags[i]) return 1;
    return 0;
}

static int one(void) { return 1; }
static int two(void) { return 2; }
static void *resolve(void) { return any() ? one : two; }
int chosen(void) __attribute__((ifunc("resolve")));

/* A copy of this loop would define its label again. */
KERNEL long labelled(const long *table, const int *index, long n) {
    long sum = 0;
#pragma clang loop unroll(disable)
    for (long i = 0; i < n; i++) {
        sum += table[index[i]]; // remark: copied
        __asm__ volatile("probe: nop");
    }
    return sum;
}

int main(void) {
    long n = size;
    char *text = calloc(n + 1, 1), *again = calloc(n + 1, 1);
    SHOW(strlen(memcpy(again, memset(text, 'x', n), n))), SHOW(chosen()), SHOW(labelled(numbers(n), indices(n, n), n));
}
