/* The loops that get generators. main.c runs them where a runtime could go wrong. */
#include "walks.h"

long sum_list(const struct node *node) {
    long sum = 0;
    for (; node; node = node->next) sum += node->value;
    return sum;
}

long sum_tree(const struct node *node) {
    return node ? sum_tree(node->left) ^ (node->value + sum_tree(node->right) / 2) : 0;
}

long gather(const struct node *nodes, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += nodes[index[i]].value;
    return sum;
}

__attribute__((noinline)) long even_links(const struct node *node, long sum) {
    return node ? odd_links(node->next, sum + node->value) : sum;
}

__attribute__((noinline)) long odd_links(const struct node *node, long sum) {
    return node ? even_links(node->next, sum - node->value) : sum;
}

long visit_list(const struct node *node, long (*visit)(const struct node *)) {
    long sum = 0;
    for (; node; node = node->next) sum += visit(node);
    return sum;
}
