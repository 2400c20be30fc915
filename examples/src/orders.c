/* A linked list whose nodes lie at a fixed stride, which the compiler cannot know. */
#include "orders.h"

#include <stdlib.h>

enum { WALKS = 20 };

struct order {
    struct order *next;
    long amount;
    int open;
    char notes[1100];
};

static struct order *make_orders(long count) {
    struct order *first = NULL;
    for (long i = 0; i < count; i++) {
        struct order *order = (struct order *)malloc(sizeof *order);
        if (!order)
            abort();
        order->next = first;
        order->amount = i % 1000;
        order->open = i % 3 != 0;
        first = order;
    }
    return first;
}

long total_of_orders(long count) {
    struct order *first = make_orders(count);
    long total = 0;
    for (int walk = 0; walk < WALKS; walk++)
        for (struct order *order = first; order; order = order->next)
            if (order->open)
                total += order->amount + walk;
    while (first) {
        struct order *next = first->next;
        free(first);
        first = next;
    }
    return total;
}
