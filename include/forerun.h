/* Controls forerun from the source. In a plain build, with any compiler, all of it is nothing.
 * You may copy this file into your project; its licence is MIT OR Apache-2.0. */
#ifndef FORERUN_H
#define FORERUN_H

#ifdef __FORERUN__

#ifdef __cplusplus
extern "C" {
#endif
__attribute__((nothrow)) void __forerun_pause(void);
__attribute__((nothrow)) void __forerun_resume(void);
#ifdef __cplusplus
}
#endif

/* Stop and restart profiling, to keep a phase such as reading the input out of the plan. Both stages
 * must optimise the same code, so the calls stay in stage 2 until the pass deletes them. */
#define forerun_pause() __forerun_pause()
#define forerun_resume() __forerun_resume()

/* Put before a function to leave it without profiling and prefetches. It must not be inlined, or its
 * loops would become its caller's. */
#define FORERUN_OPT_OUT __attribute__((annotate("no_forerun"), noinline))

#else

#define forerun_pause() ((void)0)
#define forerun_resume() ((void)0)
#define FORERUN_OPT_OUT

#endif
#endif
