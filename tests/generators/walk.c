/* The loops whose prefetches main.c logs. */

/* The code shows nothing of this one's addresses. */
long follow(void **node) {
    long count = 0;
    for (; node; node = *node) count++;
    return count;
}

long gather(const char *base, const long *offsets, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum = sum / 2 + base[offsets[i]];
    return sum;
}
