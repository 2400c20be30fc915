#ifndef ORDERS_H
#define ORDERS_H

/* Makes a list of orders, walks it several times, and gives the total of the open ones. */
long total_of_orders(long count);

#endif
