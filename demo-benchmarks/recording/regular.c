/* regular SHAPE COUNT: makes about COUNT regular accesses, and prints exactly how many.
 * SHAPE is `row` (one site), `triangle` (one site, in rows of 1 to 1,000) or `product` (three sites). */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 1000, ORDER = 200 };
/* Not static, or the compiler would know that they hold zeros. */
long cells[SIDE][SIDE];
double a[ORDER][ORDER], b[ORDER][ORDER], c[ORDER][ORDER];
static volatile long sink;

/* The barrier keeps each access in its loop, and each loop scalar. */
#define EACH(index, count) for (long index = 0; index < count; index++, ({ __asm__ volatile("" ::: "memory"); }))

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  long done = 0, count = atol(argv[2]), sum = 0;
  if (!strcmp(argv[1], "row")) {
    for (; done < count; done += 32 * SIDE) EACH(i, 32 * SIDE) sum += ((long *)cells)[i];
  } else if (!strcmp(argv[1], "triangle")) {
    for (; done < count; done += SIDE * (SIDE + 1) / 2) EACH(i, SIDE) EACH(j, i + 1) sum += cells[i][j];
  } else {
    for (long i = 0; done < count; done += 3 * ORDER * ORDER, i = (i + 1) % ORDER)
      EACH(k, ORDER) EACH(j, ORDER) c[i][j] += a[i][k] * b[k][j];
  }
  sink = sum + c[0][0] + a[0][sum] + b[0][sum];
  printf("%ld\n", done);
}
