/* Counts KEYS keys in a zeroed table of so many MEGABYTES, and probes all of it. Then fills the first KILOBYTES of
 * each of 24 buffers of 4 MB, and reads those at random. Prints its peak memory in megabytes. */
#include <stdio.h>
#include <stdlib.h>

#define KERNEL __attribute__((noinline))
enum { BUFFERS = 24 };

static unsigned long state = 1;

static long draw(long below) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % below;
}

KERNEL void count(long *table, long size, long keys) {
    for (long i = 0; i < keys; i++) table[draw(size)]++;
}

KERNEL long probe(const long *table, long size, long probes) {
    long sum = 0;
    for (long i = 0; i < probes; i++) sum += table[draw(size)];
    return sum;
}

int main(int argc, char **argv) {
    long size = atol(argv[1]) << 17, keys = atol(argv[2]), used = atol(argv[3]) << 7, sum = 0, peak = 0;
    long *table = calloc(size, sizeof *table);
    count(table, size, keys);
    sum += probe(table, size, 200000);
    for (int i = 0; i < BUFFERS; i++) {
        long *buffer = aligned_alloc(2 << 20, 4 << 20);
        for (long at = 0; at < used; at++) buffer[at] = at;
        sum += probe(buffer, used, 10000);
    }
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);) sscanf(line, "VmHWM: %ld", &peak);
    printf("%ld\n", peak >> 10);
    return sum == 0;
}
