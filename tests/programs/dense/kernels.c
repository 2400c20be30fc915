/* Dense kernels of linear algebra, stencils and paths. AT marks each array reference.
 *
 * With -DORACLE every reference prints its function, its number and its address, so a test can compare
 * what forerun recorded with what the source says. Addresses are bytes from the start of the arena. */
#include <math.h>
#include <stdio.h>

enum { N = 24, M = 20, K = 18, STEPS = 6 };
static double arena[3][N * N * N];

#ifdef ORACLE
static double *note(const char *function, int reference, double *element) {
  printf("%s %d %td\n", function, reference, (char *)element - (char *)arena);
  return element;
}
#define AT(element) (*note(__func__, __COUNTER__, &(element)))
#else
#define AT(element) (element)
#endif

#define KERNEL __attribute__((noinline)) void
#define FOR(index, from, to) for (int index = from; index < to; index++)
typedef double Row[N], Plane[N][N];

KERNEL gemm(int n, int m, int p, Row *a, Row *b, Row *c) {
  FOR(i, 0, n) {
    FOR(j, 0, m) AT(c[i][j]) *= 0.5;
    FOR(k, 0, p) FOR(j, 0, m) AT(c[i][j]) += AT(a[i][k]) * AT(b[k][j]);
  }
}

KERNEL syrk(int n, int m, Row *a, Row *c) {
  FOR(i, 0, n) FOR(k, 0, m) FOR(j, 0, i + 1) AT(c[i][j]) += AT(a[i][k]) * AT(a[j][k]);
}

KERNEL trmm(int n, int m, Row *a, Row *b) {
  FOR(i, 0, n) FOR(j, 0, m) {
    FOR(k, i + 1, n) AT(b[i][j]) += AT(a[k][i]) * AT(b[k][j]);
    AT(b[i][j]) *= 0.5;
  }
}

KERNEL atax(int n, int m, Row *a, double *x, double *y) {
  FOR(i, 0, n) {
    double sum = 0;
    FOR(j, 0, m) sum += AT(a[i][j]) * AT(x[j]);
    FOR(j, 0, m) AT(y[j]) += AT(a[i][j]) * sum;
  }
}

KERNEL mvt(int n, Row *a, double *x, double *y) {
  FOR(i, 0, n) FOR(j, 0, n) AT(x[i]) += AT(a[j][i]) * AT(y[j]);
}

KERNEL cholesky(int n, Row *a) {
  FOR(i, 0, n) {
    FOR(j, 0, i) {
      FOR(k, 0, j) AT(a[i][j]) -= AT(a[i][k]) * AT(a[j][k]);
      AT(a[i][j]) /= AT(a[j][j]);
    }
    FOR(k, 0, i) AT(a[i][i]) -= AT(a[i][k]);
    double *pivot = &AT(a[i][i]);
    *pivot = sqrt(fabs(*pivot));
  }
}

KERNEL lu(int n, Row *a) {
  FOR(i, 0, n) {
    FOR(j, 0, i) {
      FOR(k, 0, j) AT(a[i][j]) -= AT(a[i][k]) * AT(a[k][j]);
      AT(a[i][j]) /= AT(a[j][j]);
    }
    FOR(j, i, n) FOR(k, 0, i) AT(a[i][j]) -= AT(a[i][k]) * AT(a[k][j]);
  }
}

KERNEL trisolv(int n, Row *l, double *x, double *b) {
  FOR(i, 0, n) {
    AT(x[i]) = AT(b[i]);
    FOR(j, 0, i) AT(x[i]) -= AT(l[i][j]) * AT(x[j]);
    AT(x[i]) /= AT(l[i][i]);
  }
}

KERNEL durbin(int n, double *r, double *y, double *z) {
  FOR(k, 1, n) {
    double sum = 0;
    FOR(i, 0, k) sum += AT(r[k - i - 1]) * AT(y[i]);
    FOR(i, 0, k) AT(z[i]) = AT(y[i]) - sum * AT(y[k - i - 1]);
    AT(y[k]) = sum;
  }
}

KERNEL jacobi(int steps, int n, Row *a, Row *b) {
  FOR(t, 0, steps) {
    FOR(i, 1, n - 1) FOR(j, 1, n - 1)
      AT(b[i][j]) = (AT(a[i][j - 1]) + AT(a[i][j + 1]) + AT(a[i - 1][j]) + AT(a[i + 1][j])) / 4;
    FOR(i, 1, n - 1) FOR(j, 1, n - 1) AT(a[i][j]) += AT(b[i][j]);
  }
}

KERNEL seidel(int steps, int n, Row *a) {
  FOR(t, 0, steps) FOR(i, 1, n - 1) FOR(j, 1, n - 1)
    AT(a[i][j]) += (AT(a[i - 1][j - 1]) + AT(a[i - 1][j + 1]) + AT(a[i + 1][j - 1]) + AT(a[i + 1][j + 1])) / 8;
}

KERNEL heat(int steps, int n, Plane *a, Plane *b) {
  FOR(t, 0, steps) FOR(i, 1, n - 1) FOR(j, 1, n - 1) FOR(k, 1, n - 1)
    AT(b[i][j][k]) = AT(a[i + 1][j][k]) + AT(a[i][j - 1][k]) - 2 * AT(a[i][j][k + 1]);
}

KERNEL floyd(int n, Row *path) {
  FOR(k, 0, n) FOR(i, 0, n) FOR(j, 0, n) {
    double *direct = &AT(path[i][j]);
    *direct = fmin(*direct, AT(path[i][k]) + AT(path[k][j]));
  }
}

int main(void) {
  double *x = arena[0], *y = arena[1], *z = arena[2];
  Row *a = (Row *)x, *b = (Row *)y, *c = (Row *)z;
  printf("arena 0 %zu\n", (size_t)arena);
  gemm(N, M, K, a, b, c);
  syrk(N, M, a, c);
  trmm(N, M, a, b);
  atax(N, M, a, y, z);
  mvt(N, a, y, z);
  cholesky(N, a);
  lu(N, b);
  trisolv(N, a, y, z);
  durbin(N, x, y, z);
  jacobi(STEPS, M, a, b);
  seidel(STEPS, M, c);
  heat(STEPS, K, (Plane *)x, (Plane *)y);
  floyd(M, c);
}
