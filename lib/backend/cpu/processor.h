/* What the back end needs from the processor and the system, besides arithmetic. */
#pragma once

#include "simd/isa.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#elif defined(__aarch64__)
#define TDL_READ_MODES "mrs %0, fpcr"
#define TDL_WRITE_MODES "msr fpcr, %0"
#elif defined(TDL_HAVE_NEON)
#define TDL_READ_MODES "vmrs %0, fpscr"
#define TDL_WRITE_MODES "vmsr fpscr, %0"
#endif

/* The cores' worth of time that control groups allow, or infinity. `groups` is the text of
 * /proc/self/cgroup, and `mount` the folder of their file systems. */
double tdl_processor_quota(const char *groups, const char *mount);
/* The cores that this process may use: its affinity, capped by its control group's quota. */
int tdl_processor_count(void);
char *tdl_processor_name(void);
/* The size of a core's second-level cache, or a modest guess. */
gsize tdl_processor_cache_bytes(void);

/* Makes this thread treat denormal floats as zero, since they can be a hundred times slower.
 * Returns the modes as they were. */
static inline guint tdl_processor_flush_denormals(void) {
#ifdef __x86_64__
  const guint modes = _mm_getcsr();
  /* All exceptions masked, rounding to nearest, denormal inputs and results zero. */
  _mm_setcsr(0x9fc0);
  return modes;
#elif defined(TDL_HAVE_NEON)
  gsize modes;
  __asm__ volatile(TDL_READ_MODES : "=r"(modes));
  /* No traps, rounding to nearest, and the bit that flushes. */
  __asm__ volatile(TDL_WRITE_MODES : : "r"((gsize)1 << 24) : "memory");
  return (guint)modes;
#else
  return 0;
#endif
}

static inline void tdl_processor_restore_modes(guint modes) {
#ifdef __x86_64__
  _mm_setcsr(modes);
#elif defined(TDL_HAVE_NEON)
  __asm__ volatile(TDL_WRITE_MODES : : "r"((gsize)modes) : "memory");
#endif
}

/* For the body of a loop that waits for another thread. */
static inline void tdl_processor_relax(void) {
#ifdef __x86_64__
  _mm_pause();
#elif defined(TDL_HAVE_NEON)
  __asm__ volatile("yield");
#endif
}
