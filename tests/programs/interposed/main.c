/* With -DREPLACE the program has a `search` of its own, whose tree is only a number. */
#include <stdio.h>

const void *grow(long count);
long count(const void *tree, const long *keys, long n);

#ifdef REPLACE
long search(const void *tree, long key) { return key % (long)tree == 0; }
#define TREE (const void *)7
#else
#define TREE grow(1 << 17)
#endif

int main(void) {
    static long keys[200000];
    for (long i = 0; i < 200000; i++) keys[i] = i * 7919 % 1000003;
    printf("%ld\n", count(TREE, keys, 200000));
}
