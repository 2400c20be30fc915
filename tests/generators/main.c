/* Makes the walks of a file, each a line of offsets, and prints a line of the offsets prefetched in each.
 * The test has replaced llvm.prefetch by `logged`. With a second argument it gathers instead of following. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

long follow(void **node);
long gather(const char *base, const long *offsets, long n);

static char *base;
static long offsets[1 << 20];

void logged(char *address, int write, int locality, int data) { printf("%ld ", (long)address - (long)base); }

int main(int argc, char **argv) {
    FILE *file = fopen(argv[1], "r");
    base = mmap(NULL, 1L << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char after;
    for (long n = 0; fscanf(file, "%ld%c", &offsets[n++], &after) == 2;) {
        if (after != '\n') continue;
        for (long i = 0; i < n; i++) *(void **)(base + offsets[i]) = i + 1 < n ? base + offsets[i + 1] : NULL;
        if (argc > 2)
            gather(base, offsets, n);
        else if (follow((void **)(base + offsets[0])) != n)
            abort();
        puts("");
        n = 0;
    }
    return 0;
}
