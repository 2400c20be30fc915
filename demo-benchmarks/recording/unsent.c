/* A runtime whose ring nobody reads, to measure what the inlined code alone costs. */
#include <stdint.h>

static uint64_t ring[2 * RING_RECORDS];
/* The first fields of `Thread`, in runtime/src/record/abi.rs. */
static struct {
  uint64_t position, stop, *ring;
} thread = {0, UINT64_MAX, ring};

void __forerun_register(void *module) { (void)module; }
void __forerun_register_calls(void *module) { (void)module; }
void *__forerun_attach(void **pointer) { return *pointer = &thread; }
void __forerun_attend(void) {}
