/* Preloaded into one process, it replaces the clock: each byte of the file `clock` is a second. */
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

__attribute__((constructor)) static void spare_the_children(void) { unsetenv("LD_PRELOAD"); }

int clock_gettime(clockid_t clock, struct timespec *now) {
    struct stat file;
    *now = (struct timespec){.tv_sec = stat("clock", &file) ? 0 : file.st_size};
    return 0;
}
