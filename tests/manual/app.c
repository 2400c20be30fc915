/* The `app.c` that the manual's commands speak of: it walks a list of large nodes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
    struct node *next;
    long value;
    char notes[1000];
};

int main(int argc, char **argv) {
    long count = argc > 1 && strstr(argv[1], "large") ? 20000 : 5000, total = 0;
    struct node *first = NULL;
    for (long i = 0; i < count; i++) {
        struct node *node = (struct node *)malloc(sizeof *node);
        if (!node)
            return 1;
        node->next = first;
        node->value = i;
        first = node;
    }
    for (int walk = 0; walk < 20; walk++)
        for (struct node *node = first; node; node = node->next)
            total += node->value ^ walk;
    printf("%ld\n", total);
    return 0;
}
