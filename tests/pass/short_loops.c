#include "data.h"

KERNEL void multiply(long *y, const int *start, const int *column, const long *x, long rows) {
    for (long row = 0; row < rows; row++) {
        long sum = 0;
        for (int at = start[row]; at < start[row + 1]; at++) sum += x[column[at]]; // remark: computing its address early
        y[row] = sum;
    }
}

KERNEL long search(const int *start, const int *column, int *queue, int *seen) {
    long tail = 1;
    seen[queue[0] = 0] = 1;
    for (long head = 0; head < tail; head++) {
        int vertex = queue[head];
        int first = start[vertex], end = start[vertex + 1]; // remark: computing its address early
        for (int at = first; at < end; at++) {
            int next = column[at];                               // remark: iterations of an outer loop ahead
            if (!seen[next]) seen[next] = 1, queue[tail++] = next; // remark: iterations of an outer loop ahead
        }
    }
    return tail;
}

int main(void) {
    long n = size, *y = numbers(n);
    int *start = row_starts(n), *column = indices(8 * n, n);
    multiply(y, start, column, numbers(n), n);
    SHOW(checksum(y, n)), SHOW(search(start, column, permutation(n), calloc(n, sizeof(int))));
}
