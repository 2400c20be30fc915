/* What a loop leaves behind comes back from the part that was moved out with every bit unchanged. */
#include "data.h"

#include <string.h>

struct point { double x, y, z; float w; int shown; };

KERNEL void last_shown(const struct point *points, const int *index, long n, volatile struct point *last) {
    double x = 0, y = 0, z = 0;
    float w = 0;
    for (long i = 0; i < n; i++) {
        const struct point *at = &points[index[i]];
        if (at->shown) x = at->x, y = at->y, z = at->z, w = at->w; // remark: computing its address early
    }
    last->x = x, last->y = y, last->z = z, last->w = w;
}

/* Every coordinate is a signalling NaN. */
SETUP struct point *missing(long n) {
    unsigned long bits[] = {0x7ff00000000007a2, 0x7ff00000000007a3, 0x7ff00000000007a4, 0x17f8007a5};
    struct point *points = malloc(n * sizeof *points);
    for (long i = 0; i < n; i++) memcpy(&points[i], bits, sizeof bits);
    return points;
}

int main(void) {
    struct point last = {0};
    long bits[4];
    last_shown(missing(size), permutation(size), size, &last);
    memcpy(bits, &last, sizeof bits);
    SHOW(bits[0]), SHOW(bits[1]), SHOW(bits[2]), SHOW(bits[3]);
}
