/* Threads, inlining, recursion, longjmp, tail calls and a fork, with the counts in counts.tsv.
 * With an argument it ends by SIGKILL. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static inline __attribute__((always_inline)) int twice(int n) { return 2 * n; }
static int leaf(int n) { return twice(n) + 1; }
static int fibonacci(int n) { return n < 2 ? leaf(n) : fibonacci(n - 1) + fibonacci(n - 2); }

static int odd(int n);
static int even(int n) { return n == 0 || odd(n - 1); }
static int odd(int n) { return n != 0 && even(n - 1); }

static void sink(jmp_buf *out, int depth) {
  if (!depth) longjmp(*out, 1);
  sink(out, depth - 1);
}

static void recovered(void) {}

static void dive(void) {
  jmp_buf out;
  if (setjmp(out)) recovered();
  else sink(&out, 3);
}

static int pong(int n);
static int ping(int n) {
  if (!n) return 0;
  __attribute__((musttail)) return pong(n - 1);
}
static int pong(int n) { __attribute__((musttail)) return ping(n); }

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void *worker(void *unused) {
  for (int i = 0; i < 10000; i++) leaf(i);
  for (int i = 0; i < 100; i++) dive();
  fibonacci(15);
  even(1000);
  ping(500);
  return unused;
}

static void leave(void) { pthread_exit(NULL); }
static void *quitter(void *unused) { return leave(), unused; }
static void in_child(void) {}

static void split(void) {
  if (fork() == 0) in_child(), _exit(0);
  wait(NULL);
}

int main(int argc, char **argv) {
  pthread_t threads[4];
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, i ? worker : quitter, argv);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  }
  int pair[] = {2, 1};
  qsort(pair, 2, sizeof *pair, compare);
  split();
  if (argc > 1) raise(SIGKILL);
}
