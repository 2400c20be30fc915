struct item { long value; int index; };
struct entry { struct entry *next; struct item *payload; int key; };
struct vector { int *data; long length; };

long upward(const long *table, const int *index, long n);
long downward(const long *table, const int *index, long n);
long stepping_pointer(const long *table, const int *index, const int *end);
long sentinel(struct item *const *items);
long early_exit(const long *table, const int *index, long bound, int last);
void exit_in_call(const long *table, const int *index, long bound, void (*take)(long));
long null_pointers(const long *table, struct item *const *items, long n);
long wild_pointers(const long *table, struct item *const *items, const int *valid, long n);
long zero_divisors(const long *table, const int *dividend, const int *divisor, long n);
long rewritten_indices(const long *table, const int *index, int *pending, long n);
long reallocated(const long *table, struct vector *indices, void (*move)(struct vector *));
long compressed_rows(const long *table, const int *start, const int *column, long rows);
long found_in_chain(const long *table, struct entry *const *buckets, const int *keys, long n);
long used_next_time(const long *table, struct entry *const *buckets, const int *keys, long n, struct item *last);
long search(const int *start, const int *column, int *queue, int *seen);
