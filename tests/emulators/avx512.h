/* An emulator of AVX-512 for machines that have only AVX2: SIMDe, and plain C for what its version
 * 0.7 lacks. The build puts this before a file of kernels, whose table then runs anywhere. */
#pragma once

/* SIMDe has no tiles; emulators/x86 does those. */
#include "built_isas.h"
#undef TDL_BUILT_AMX
#define TDL_BUILT_AMX 0

#include <immintrin.h>
#include <math.h>
#include <stdint.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define EMULATED static __attribute__((unused))

EMULATED void store_masked(void *to, uint64_t mask, const void *vector) {
  for (int i = 0; i < 64; i++)
    if (mask >> i & 1)
      ((uint8_t *)to)[i] = ((const uint8_t *)vector)[i];
}

/* The forms of vreduceps that round down and keep no fraction bits. */
EMULATED float fraction(float x) {
  return isinf(x) ? 0 : x - floorf(x);
}

EMULATED float scale_by_power(float x, float power) {
  return isnan(power) ? power : ldexpf(x, (int)floorf(fmaxf(-400, fminf(power, 400))));
}

typedef float EmulatedFloats __attribute__((vector_size(64)));
typedef float EmulatedHalfFloats __attribute__((vector_size(32)));
typedef int32_t EmulatedInts __attribute__((vector_size(64)));
typedef int16_t EmulatedShorts __attribute__((vector_size(64)));
typedef uint8_t EmulatedBytes16 __attribute__((vector_size(16)));
typedef uint8_t EmulatedBytes32 __attribute__((vector_size(32)));

#define EACH_LANE(Type, expression)                                 \
  __extension__({                                                   \
    Type lanes_;                                                    \
    for (unsigned i = 0; i < sizeof lanes_ / sizeof lanes_[0]; i++) \
      lanes_[i] = (expression);                                     \
    lanes_;                                                         \
  })

#define FOLD_LANES(x, count, expression) \
  __extension__({                        \
    __auto_type sum = (x)[0];            \
    for (int i = 1; i < (count); i++)    \
      sum = (expression);                \
    sum;                                 \
  })

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps(x) __builtin_convertvector((EmulatedInts)(x), EmulatedFloats)
#undef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32(x) EACH_LANE(EmulatedInts, _mm_cvtss_si32(_mm_set_ss((x)[i])))
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32(x) __builtin_convertvector((EmulatedBytes16)(x), EmulatedInts)
#undef _mm512_cvtepu8_epi16
#define _mm512_cvtepu8_epi16(x) __builtin_convertvector((EmulatedBytes32)(x), EmulatedShorts)
#undef _mm_mask_storeu_epi8
#define _mm_mask_storeu_epi8(to, mask, x) store_masked(to, mask, (__m128i[]){x})
#undef _mm512_mask_storeu_epi8
#define _mm512_mask_storeu_epi8(to, mask, x) store_masked(to, mask, &(x))
#undef _mm256_mask_storeu_epi8
#define _mm256_mask_storeu_epi8(to, mask, x) store_masked(to, mask, (__m256i[]){x})
#undef _mm512_maskz_loadu_epi8
#define _mm512_maskz_loadu_epi8(mask, from) \
  __extension__({                           \
    __m512i loaded = {0};                   \
    store_masked(&loaded, mask, from);      \
    loaded;                                 \
  })
#undef _mm512_reduce_ps
#define _mm512_reduce_ps(x, mode) EACH_LANE(EmulatedFloats, fraction((x)[i]))
#undef _mm256_reduce_ps
#define _mm256_reduce_ps(x, mode) EACH_LANE(EmulatedHalfFloats, fraction((x)[i]))
#undef _mm512_scalef_ps
#define _mm512_scalef_ps(x, power) EACH_LANE(EmulatedFloats, scale_by_power((x)[i], (power)[i]))
#undef _mm256_scalef_ps
#define _mm256_scalef_ps(x, power) EACH_LANE(EmulatedHalfFloats, scale_by_power((x)[i], (power)[i]))
#undef _mm512_reduce_add_ps
#define _mm512_reduce_add_ps(x) FOLD_LANES(x, 16, sum + (x)[i])
#undef _mm512_reduce_max_ps
#define _mm512_reduce_max_ps(x) FOLD_LANES(x, 16, fmaxf(sum, (x)[i]))
#undef _mm512_reduce_add_epi64
#define _mm512_reduce_add_epi64(x) FOLD_LANES(x, 8, sum + (x)[i])
/* NOLINTEND(bugprone-macro-parentheses) */

/* Only now, so that SIMDe has not taken these for real. */
#define __AVX512VL__ 1
#ifdef EMULATE_VNNI
#define __AVX512VNNI__ 1
#define __AVX512VBMI__ 1
#endif

/* Unrolled and inlined, the emulated kernels would take minutes to compile. */
#ifndef TDL_KEEP_LOOPS
#define TDL_KEEP_LOOPS
#endif
