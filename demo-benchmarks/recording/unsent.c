/* A runtime whose ring nobody reads, to measure what the inlined code alone costs. */
#include <stdint.h>

/* A ring, and the first fields of the `Thread` behind it, as in runtime/src/record/abi.rs. */
static _Alignas(64) struct {
  uint64_t ring[2 * RING_RECORDS], position, stop;
} sender;

void __forerun_register(void *module) { (void)module; }
void __forerun_register_calls(void *module) { (void)module; }
void *__forerun_attach(void **pointer) { return *pointer = &sender.position; }
void __forerun_attend(void) { sender.stop = UINT64_MAX; }
