/* overrun SEED: a program with a wild pointer, which fills its own ring and its positions with garbage. */
#include <forerun.h>
#include <stdint.h>
#include <unistd.h>

#include "walk.h"

/* The tests define this, and the numbers of the layout. */
char *thread_state(void);

static uint64_t any_word(void) {
  uint64_t word = (uint64_t)random() << 33 ^ (uint64_t)random() << 11 ^ random();
  return word >> random() % 64;
}

FORERUN_OPT_OUT int main(int argc, char **argv) {
  if (argc != 2) return 2;
  srandom(atoi(argv[1]));
  walk(new_list(100000));
  volatile uint64_t *thread = (uint64_t *)thread_state(), *ring = thread - 2 * RING_RECORDS;
  volatile uint64_t *published = thread + LINK / 8;
  for (int round = 0; round < 20; round++) {
    for (long i = 0; i < RING_RECORDS; i++) {
      uint64_t subjects[] = {any_word() & 0xffffffffffffff, (1 << 16) + random() % 4, (1 << 24) + random() % 4};
      ring[2 * i] = (uint64_t)(random() % 26) << 56 | subjects[random() % 3];
      ring[2 * i + 1] = any_word();
    }
    *published = round % 4 == 3 ? any_word() : *published + RING_RECORDS;
    usleep(5000);
  }
  for (int word = 0; word < 4096 / 8; word++) thread[word] = any_word();
  _exit(0);
}
