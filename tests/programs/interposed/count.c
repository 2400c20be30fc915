long search(const void *tree, long key);

long count(const void *tree, const long *keys, long n) {
    long found = 0;
    for (long i = 0; i < n; i++) found += search(tree, keys[i]);
    return found;
}
