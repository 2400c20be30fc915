# Nothing here knows of forerun.
CFLAGS = -O2 -Wall -Werror -MMD -MP
VPATH = src

app: main.o liborders.a
	$(CC) $(LDFLAGS) $^ -o $@

liborders.a: orders.o
	$(AR) rcs $@ $^

-include main.d orders.d
