#include "shared.h"

int main() {
    const long *table = numbers(size);
    const int *index = permutation(size);
    const item *root = *scattered(size / 8);
    for (int round = 0; round < 6; round++) SHOW(apply(gather, weigh, table, index, root) + again(table, index, root));
}
