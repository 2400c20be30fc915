/* The loads are in the library's headers, so the expectations are on whole functions. */
#include "data.h"

#include <list>
#include <vector>

extern "C" {

KERNEL long vectors(const std::vector<long> &table, const std::vector<int> &index) { // prefetches
    long sum = 0;
    for (int at : index) sum += table.at(at);
    return sum;
}

KERNEL long linked(const std::list<int> &values) { // prefetches
    long sum = 0;
    for (int value : values) sum = sum / 2 + value;
    return sum;
}

KERNEL void grows(std::vector<int> &queue, const long *table, size_t most) { // prefetches
    for (size_t head = 0; head < queue.size() && queue.size() < most; head++)
        queue.push_back((table[queue[head]] * 7919 + head) % (most / 2));
}
}

int main() {
    long n = size, *table = numbers(n);
    int *index = permutation(n);
    SHOW(vectors({table, table + n}, {index, index + n}));
    std::vector<int> queue(index, index + 3000);
    grows(queue, table, 2 * n);
    SHOW(queue.back());
    std::list<int> values(index, index + n / 4);
    values.sort();
    for (volatile int round = 0; round < 12; round = round + 1) SHOW(linked(values));
}
