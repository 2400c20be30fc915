#include "shared.h"

long again(const long *table, const int *index, const item *root) { return apply(gather, weigh, table, index, root); }
