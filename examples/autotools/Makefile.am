lib_LTLIBRARIES = liborders.la
liborders_la_SOURCES = src/orders.c src/orders.h

bin_PROGRAMS = app
app_SOURCES = src/main.c
app_LDADD = liborders.la
