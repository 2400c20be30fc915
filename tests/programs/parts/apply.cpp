#include "shared.h"

long apply(decltype(gather) *gather, decltype(weigh) *weigh, const long *table, const int *index, const item *root) {
    return gather(table, index, size) + weigh(root);
}
