/* What every kernel template needs. The including file has included a header of vector operations
 * (portable/vec.h describes them) and defined KERNEL_SET, the name of its instruction set.
 *
 * A template's functions are inlined into wrappers that give them constant sizes. Their loops then
 * unroll, and their arrays live in registers. */
#pragma once

#include <math.h>
#include <string.h>

#include "backend/cpu/kernels.h"
#include "simd/unroll.h"

/* Hides how a variable was computed. Left to itself, gcc rewrites the counters of nested loops in
 * terms of each other, and then spends more on finding them again than a short loop takes. */
#define TDL_OPAQUE(variable) __asm__("" : "+r"(variable))

#define TDL_ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())

#define CACHE_LINE 64
#define VEC_BYTES ((gssize)sizeof(vf))

/* A set may have quicker ways for these cases. */
#ifndef vf_at_least
/* The bound is a number. NaN gives NaN. */
#define vf_at_least(x, min) vf_max(min, x)
#define vf_at_most(x, max) vf_min(max, x)
#endif
#ifndef vf_divide
/* The divisor is 1 or more, and the last two bits may be wrong. */
#define vf_divide(x, divisor) ((x) / (divisor))
#endif
#ifndef vi_dot_first
/* The weights of each lane are 0 from `count` on. */
#define vi_dot_first(sum, x, weights, count) vi_dot(sum, x, weights)
#endif

/* Stores as many of `count` lanes as a vector has. */
TDL_INLINE void vf_store_up_to(void *to, vf x, int count) {
  if (G_LIKELY(count >= VEC_LANES))
    vf_store(to, x);
  else
    vf_store_part(to, x, count);
}
