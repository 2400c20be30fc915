/* The library's own search, which follows pointers. */
struct node {
    long key;
    struct node *next[2];
    long payload[5];
};

long search(const struct node *node, long key) {
    while (node && node->key != key) node = node->next[key > node->key];
    return node != 0;
}

const void *grow(long count) {
    static struct node nodes[1 << 17];
    for (long i = 0; i < count; i++) {
        struct node *node = nodes, **link;
        nodes[i].key = i * 40503 % 1000003;
        while (i > 0 && *(link = &node->next[nodes[i].key > node->key])) node = *link;
        if (i > 0) *link = &nodes[i];
    }
    return nodes;
}
