enum { N = 1 << 18, RING = 3 << 16, STEPS = 1 << 16 };

/* A match finder. Its place in the text and its place in the ring both move on with each call. */
struct finder { const int *text; const int *back; long *ring; unsigned at, in_ring, size; };
long *find_next(struct finder *finder);

/* Works through a queue that never holds more than a few elements. */
struct entry { int next; char rest[60]; };
long follow(const struct entry *table, int *queue, long tail, long most);

/* Iterators over a table of chains. One keeps the coming link; the other the current one and the one behind it. */
struct link { struct link *next; struct entry *entry; };
struct iterator { struct link **slots, *current, *coming; long at, size; };
long sum_by_one_link(struct iterator *iterator);
long sum_by_two_links(struct iterator *iterator);

/* Drops some items. The last takes each one's place, and the loop steps back to look at it. */
long prune(const struct entry *table, int *items, int count);
