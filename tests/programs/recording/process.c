/* process SCENE: walks a list of 100,000 nodes amid whatever the scene's name says. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <forerun.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "walk.h"

enum { LENGTH = 100000 };
static Node *list;
static volatile long handled;
static sigjmp_buf escape;
static pthread_barrier_t together;

static void walks(int count) {
  while (count--)
    if (walk(list) != LENGTH) abort();
}

static void *walk_with_the_others(void *unused) {
  pthread_barrier_wait(&together);
  walks(1);
  pthread_barrier_wait(&together);
  return unused;
}

static void *walk_the_tail(void *unused) { return walk(list + LENGTH - 100) == 100 ? unused : list; }

static void run_threads(int count, void *(*body)(void *)) {
  pthread_t threads[count];
  pthread_barrier_init(&together, NULL, count);
  for (int i = 0; i < count; i++)
    if (pthread_create(&threads[i], NULL, body, NULL)) abort();
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void walk_in_handler(int number) {
  (void)number;
  walk(list + LENGTH - 700);
  if (++handled % 50 == 0) siglongjmp(escape, 1);
}

/* A handler re-enters the loop thousands of times, and now and then jumps out of whatever was running. */
static void storm(void) {
  if (!sigsetjmp(escape, 1)) {
    signal(SIGALRM, walk_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
  }
  while (handled < 2000) walks(1);
  signal(SIGALRM, SIG_IGN);
}

static void call_library(const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) fprintf(stderr, "%s\n", dlerror()), abort();
  ((void (*)(void))dlsym(library, "work"))();
  dlclose(library);
}

static void *call_first_library(void *unused) { return call_library("./libfirst.so"), unused; }

static void wait_for(const char *path) {
  while (access(path, F_OK)) usleep(1000);
}

#define SCENE(name) if (!strcmp(argv[1], name))

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  SCENE("idle") _exit(0);
  list = new_list(LENGTH);
  SCENE("chdir") if (mkdir("elsewhere", 0777) || chdir("elsewhere")) return 1;
  SCENE("descriptors") {
    for (int descriptor = 3; descriptor < 64; descriptor++) close(descriptor);
    if (open("own", O_CREAT | O_WRONLY, 0666) != 3) return 1;
  }

  size_t heap = mallinfo2().uordblks;
  errno = EDOM;
  walks(10);
  if (errno != EDOM || mallinfo2().uordblks != heap) return puts("disturbed"), 1;

  SCENE("descriptors") if (dup(3) != 4) return 1;
  SCENE("long") walks(1990);
  SCENE("_exit") _exit(0);
  SCENE("abort") abort();
  SCENE("kill") raise(SIGKILL);
  SCENE("exec") execl(argv[0], argv[0], "return", (char *)NULL);
  SCENE("fork") {
    pid_t child = fork();
    walks(child ? 10 : 20);
    if (!child) exit(0);
    wait(NULL);
  }
  SCENE("spawn") for (int i = 0; i < 20; i++) {
    if (!fork()) execl("/bin/true", "true", (char *)NULL);
    wait(NULL);
  }
  SCENE("threads") run_threads(10, walk_with_the_others);
  SCENE("churn") for (int i = 0; i < 2500; i++) run_threads(4, walk_the_tail);
  SCENE("signals") storm();
  SCENE("libraries") {
    run_threads(1, call_first_library);
    call_library("./libsecond.so");
    call_library("./libfirst.so");
    if (!fork()) exit(0);
    wait(NULL);
  }
  SCENE("pause") {
    forerun_pause();
    walks(100);
    forerun_resume();
    walks(10);
  }
  SCENE("outlive") if (fork()) {
    wait_for("ready"); /* The recorder knows a child only once it has recorded. */
    return 0;
  }
  if (!strcmp(argv[1], "linger") || !strcmp(argv[1], "outlive")) {
    walks(10);
    close(creat("ready", 0666));
    wait_for("go");
    walks(100);
    close(creat("finished", 0666));
  }
  puts("done");
}
