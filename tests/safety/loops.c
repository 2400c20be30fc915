/* Loops in which a careless look-ahead would fault. main.c gives them their data. */
#include "loops.h"

long upward(const long *table, const int *index, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++) sum += table[index[i]];
    return sum;
}

long downward(const long *table, const int *index, long n) {
    long sum = 0;
    for (long i = n - 1; i >= 0; i--) sum = sum / 2 + table[index[index[i]]];
    return sum;
}

long stepping_pointer(const long *table, const int *index, const int *end) {
    long sum = 0;
    while (index != end) sum += table[*index++];
    return sum;
}

long sentinel(struct item *const *items) {
    long sum = 0;
    for (; *items; items++) sum += (*items)->value;
    return sum;
}

long early_exit(const long *table, const int *index, long bound, int last) {
    long sum = 0;
    for (long i = 0; i < bound; i++) {
        sum += table[index[i]];
        if (index[i] == last) break;
    }
    return sum;
}

void exit_in_call(const long *table, const int *index, long bound, void (*take)(long)) {
    for (long i = 0; i < bound; i++) take(table[index[i]]);
}

long null_pointers(const long *table, struct item *const *items, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++)
        if (items[i]) sum += table[items[i]->index];
    return sum;
}

long wild_pointers(const long *table, struct item *const *items, const int *valid, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++)
        if (valid[i]) sum += table[items[i]->index];
    return sum;
}

long zero_divisors(const long *table, const int *dividend, const int *divisor, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++)
        if (divisor[i] > 0) sum += table[dividend[i] / divisor[i]];
    return sum;
}

/* Each iteration writes the next one's index, which until then is garbage. */
long rewritten_indices(const long *table, const int *index, int *pending, long n) {
    long sum = 0;
    for (long i = 0; i + 1 < n; i++) {
        sum += table[index[pending[i]]];
        pending[n - 1 - i > 1 ? i + 1 : 0] = (sum + i * 7919) % n;
    }
    return sum;
}

long reallocated(const long *table, struct vector *indices, void (*move)(struct vector *)) {
    long sum = 0;
    for (long i = 0; i < indices->length; i++) {
        sum += table[indices->data[indices->data[i]]];
        if (i % 600 == 20) move(indices);
    }
    return sum;
}

long compressed_rows(const long *table, const int *start, const int *column, long rows) {
    long sum = 0;
    for (long row = 0; row < rows; row++)
        for (int at = start[row]; at < start[row + 1]; at++) sum += table[column[at]];
    return sum;
}

/* Only an entry that matches has a real payload. */
long found_in_chain(const long *table, struct entry *const *buckets, const int *keys, long n) {
    long sum = 0;
    for (long i = 0; i < n; i++)
        for (struct entry *entry = buckets[keys[i]]; entry; entry = entry->next) {
            struct item *payload = entry->payload;
            if (entry->key == keys[i]) {
                sum += table[payload->index];
                break;
            }
        }
    return sum;
}

long used_next_time(const long *table, struct entry *const *buckets, const int *keys, long n, struct item *last) {
    long sum = 0;
    for (long i = 0; i < n; i++) {
        sum += table[last->index];
        struct entry *entry = buckets[keys[i]];
        while (entry->key != keys[i]) entry = entry->key & 1 ? (sum++, entry->next) : entry->next;
        last = entry->payload;
    }
    return sum;
}

/* The queue holds garbage past its tail. */
long search(const int *start, const int *column, int *queue, int *seen) {
    long tail = 1;
    queue[0] = 0, seen[0] = 1;
    for (long head = 0; head < tail; head++)
        for (int at = start[queue[head]], end = start[queue[head] + 1]; at < end; at++)
            if (!seen[column[at]]) seen[column[at]] = 1, queue[tail++] = column[at];
    return tail;
}
