#include "table.h"

long *find(const struct table *table, long key) {
    for (struct entry *entry = table->buckets[key * 40503 & table->mask]; entry; entry = entry->next)
        if (entry->key == key) return &entry->value;
    return 0;
}
