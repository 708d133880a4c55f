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

#define VEC_BYTES ((gssize)sizeof(vf))

/* Stores as many of `count` lanes as a vector has. */
TDL_INLINE void vf_store_up_to(void *to, vf x, int count) {
  if (G_LIKELY(count >= VEC_LANES))
    vf_store(to, x);
  else
    vf_store_part(to, x, count);
}
