/* A list of orders, each allocated just before its own list of items. SHAPE is the items in an order. */
#include "kernel.h"

typedef struct Item {
  struct Item *next;
  long price;
  char description[280];
} Item;

typedef struct Order {
  struct Order *next;
  Item *items;
  char address[900];
} Order;

static Order *orders;

static void prepare(long bytes, long shape, Random *random) {
  for (long left = bytes; left > 0; left -= sizeof(Order) + shape * sizeof(Item)) {
    Order *order = allocate(1, sizeof *order);
    for (long k = 0; k < shape; k++) {
      Item *item = allocate(1, sizeof *item);
      item->price = random_below(random, 500);
      item->next = order->items;
      order->items = item;
    }
    order->next = orders;
    orders = order;
  }
}

static uint64_t run(long pass) {
  uint64_t dearest = 0;
  for (const Order *order = orders; order; order = order->next) {
    uint64_t bill = pass;
    for (const Item *item = order->items; item; item = item->next) {
      bill += item->price;
    }
    if (bill > dearest) dearest = bill;
  }
  return dearest;
}
