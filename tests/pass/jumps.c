#include "data.h"

#include <setjmp.h>

static jmp_buf escape;

KERNEL void leave_at(long i, long last) {
    if (i == last) longjmp(escape, 1);
}

KERNEL long calls_setjmp(const long *table, const int *index, long n) { // same code
    volatile long sum = 0;
    if (!setjmp(escape))
        for (long i = 0; i < n; i++) sum += table[index[i]], leave_at(i, n - 9);
    return sum;
}

KERNEL void left_by_longjmp(const long *table, const int *index, long n, long *sum) {
    for (long i = 0; i < n; i++) *sum += table[index[i]], leave_at(i, n - 9); // remark: computing its address early
}

KERNEL long computed_goto(const long *table, const int *index, long n) { // same code
    static void *const operations[] = {&&add, &&halve, &&flip};
    long sum = 0;
    for (long i = 0; i < n; i++) {
        long value = table[index[i]]; // remark: cannot be copied
        goto *operations[value % 3];
    add: sum += value; continue;
    halve: sum /= 2; continue;
    flip: sum ^= value;
    }
    return sum;
}

KERNEL long assembly_goto(const long *table, const int *index, long n) { // same code
    long sum = 0;
    for (long i = 0; i < n; i++) {
        sum += table[index[i]]; // remark: cannot be copied
        asm goto("" :::: skip);
        sum /= 2;
    skip:;
    }
    return sum;
}

KERNEL long many_exits(const long *table, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        switch (table[index[i]]) { // remark: computing its address early
        case -1: case -7: case -9: return i;
        case -2: goto out;
        case 3: case 500: continue;
        default: sum += i;
        }
    }
    sum++;
out:
    return sum;
}

int main(void) {
    static long n, sum, *table;
    static int *index;
    n = size, table = numbers(n), index = permutation(n);
    SHOW(calls_setjmp(table, index, n)), SHOW(computed_goto(table, index, n)), SHOW(assembly_goto(table, index, n));
    if (!setjmp(escape)) left_by_longjmp(table, index, n, &sum);
    table[index[n - 5]] = -7;
    SHOW(sum), SHOW(many_exits(table, index, n));
}
