#include <stdio.h>
#include <stdlib.h>

#include "orders.h"

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: app ORDERS\n", stderr);
        return 2;
    }
    printf("%ld\n", total_of_orders(atol(argv[1])));
    return 0;
}
