/* A function that is inlined where its sizes are constant unrolls its loops, and keeps its arrays
 * in registers. */
#pragma once

#ifndef TDL_INLINE
#define TDL_INLINE static inline __attribute__((always_inline))
#define TDL_UNROLL _Pragma("GCC unroll 32")
#endif
