/* A function that is inlined where its sizes are constant unrolls its loops, and keeps its arrays
 * in registers. A build that need not be fast defines TDL_KEEP_LOOPS, and compiles much sooner. */
#pragma once

#if defined(__OPTIMIZE__) && !defined(TDL_KEEP_LOOPS)
#define TDL_INLINE static inline __attribute__((always_inline))
#define TDL_UNROLL _Pragma("GCC unroll 32")
#else
#define TDL_INLINE static inline
#define TDL_UNROLL
#endif
