/* A function for another processor runs only when the program calls it. */
#include "data.h"

#ifdef __x86_64__
#define RARE __attribute__((target("xop")))
#else
#define RARE __attribute__((target("+sve2")))
#endif

RARE KERNEL static int special(int key) { return key * 0.75; }
KERNEL static int portable(int key) { return key * 3L / 4; }

KERNEL long guarded(const long *table, const int *key, long n, int available) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        if (available) sum += table[special(key[i])]; // no remark: computing its address early
        else sum -= table[portable(key[i])] * 3; // remark: computing its address early
        __asm__("" : "+r"(available));
    }
    return sum;
}

KERNEL long chosen(const long *table, const int *key, long n, int available) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[available ? special(key[i]) : portable(key[i])];
    return sum;
}

int main(void) {
    long n = size, *table = numbers(n);
    SHOW(guarded(table, permutation(n), n, size == 0)), SHOW(chosen(table, permutation(n), n, size == 0));
}
