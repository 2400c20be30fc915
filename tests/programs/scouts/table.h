struct entry { struct entry *next; long key, value, rest[5]; };
struct table { struct entry **buckets; long mask; };

long *find(const struct table *table, long key);
