/* Reads tables from several kinds of memory at random, each as many megabytes large as the first argument says,
 * and prints for each whether the kernel was asked for huge pages there. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define KERNEL __attribute__((noinline))

static long statics[1 << 20];
static unsigned long state = 1;

KERNEL void *xmalloc(size_t bytes) {
    void *memory = malloc(bytes);
    if (!memory) abort();
    return memory;
}

KERNEL long *fill(long *table, long count) {
    for (long i = 0; i < count; i++) table[i] = i;
    return table;
}

/* The last table is sparse: eight times as large, and used at one place in 64 KB. */
KERNEL void use(long **tables, long count) {
    for (long i = 0; i < 300000; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        long at = (state >> 33) % count, which = i % 9;
        tables[which][which == 8 ? at / 1024 * 8192 : which == 7 ? at % (1 << 20) : at]++;
    }
}

static void show(const char *name, const long *table, long count) {
    unsigned long address = (unsigned long)(table + count / 2), start, end, inside = 0;
    FILE *maps = fopen("/proc/self/smaps", "r");
    for (char line[512]; fgets(line, sizeof line, maps);) {
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2) inside = start <= address && address < end;
        if (inside && !strncmp(line, "VmFlags", 7)) printf("%s%s\n", name, strstr(line, " hg") ? " advised" : "");
    }
    fclose(maps);
}

struct link { struct link *next; long rest[7]; };

KERNEL long walk(const struct link *at) {
    long sum = 0;
    for (; at; at = at->next) sum += at->rest[0];
    return sum;
}

int main(int argc, char **argv) {
    long bytes = atol(argv[1]) << 20, count = bytes / 8;
    int private = MAP_PRIVATE | MAP_ANONYMOUS, access = PROT_READ | PROT_WRITE;
    void *aligned;
    errno = 77;
    long *hot = fill(xmalloc(bytes), count), *sparse = xmalloc(8 * bytes);
    long *zeroed = fill(calloc(count, 8), count), *cold = malloc(bytes);
    long *mapped = mmap(0, bytes, access, private, -1, 0), *shared = mmap(0, bytes, access, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long *shunned = mmap(0, bytes, access, private, -1, 0), *grown = 0;
    for (long i = 0; i < count; i++) mapped[i] = -i;
    madvise(shunned, bytes, MADV_NOHUGEPAGE);
    if (posix_memalign(&aligned, 64, bytes)) return 1;
    for (long size = 1 << 10; size <= count; size *= 2) grown = fill(realloc(grown, 8 * size), size);
    printf("errno %d\n", errno);
    long *tables[] = {hot, zeroed, aligned, shared, shunned, grown, mapped, fill(statics, 1 << 20), sparse};
    for (int i = 0; i < 7; i++) fill(tables[i], count);
    use(tables, count);
    /* This fails if advice has split the mapping. */
    if (argc > 2) mapped = mremap(mapped, bytes, 2 * bytes, MREMAP_MAYMOVE);
    show("hot", hot, count), show("sparse", sparse, 8 * count), show("zeroed", zeroed, count), show("cold", cold, count);
    show("aligned", aligned, count), show("shared", shared, count), show("shunned", shunned, count);
    show("grown", grown, count), show("statics", statics, 1 << 20), show("mapped", mapped, count);

    long links = bytes / sizeof(struct link);
    struct link **all = (struct link **)hot;
    for (long i = 0; i < links; i++) all[i] = memset(malloc(sizeof(struct link)), 1, sizeof(struct link));
    for (long i = 0; i < links; i++) all[i * 40503 % links]->next = i + 1 < links ? all[(i + 1) * 40503 % links] : 0;
    return walk(all[0]) == 0;
}
