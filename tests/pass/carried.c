/* Each stage of this filter takes the last outputs of the two before it. A look-ahead that followed
 * every path back to the input on its own would write millions of instructions. */
#include "data.h"

#define STAGE(to, a, b) to = a ^ b
#define TEN(p, q) STAGE(p##9, p##8, p##7), STAGE(p##8, p##7, p##6), STAGE(p##7, p##6, p##5), STAGE(p##6, p##5, p##4), \
    STAGE(p##5, p##4, p##3), STAGE(p##4, p##3, p##2), STAGE(p##3, p##2, p##1), STAGE(p##2, p##1, p##0),             \
    STAGE(p##1, p##0, q##9), STAGE(p##0, q##9, q##8)
#define DECLARE(p) unsigned p##0 = 0, p##1 = 0, p##2 = 0, p##3 = 0, p##4 = 0, p##5 = 0, p##6 = 0, p##7 = 0, p##8 = 0, p##9 = 0

KERNEL long filtered(const long *table, const unsigned *input, long n) {
    DECLARE(a); DECLARE(b); DECLARE(c);
    unsigned in8 = 0, in9 = 0;
    long sum = 0;
    for (long i = 0; i < n; i++) {
        sum += table[c9]; // remark: computing its address early
        TEN(c, b), TEN(b, a), TEN(a, in);
        in9 = in8, in8 = input[i];
    }
    return sum;
}

int main(void) { SHOW(filtered(numbers(size), (unsigned *)permutation(size), size)); }
