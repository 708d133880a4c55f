/* The int16 kernels at any width. The including file has included its vector operations, and
 * defined KERNEL_SET, HALF_KERNELS, GAIN and, if it has vpdpwssd, DOT_PAIRS. */
#pragma once

#include <immintrin.h>

#include "backend/cpu/templates/template.h"

#if VEC_LANES == 16
typedef __m512i Raw;
#define INTRINSIC(name) _mm512_##name
#elif VEC_LANES == 8
typedef __m256i Raw;
#define INTRINSIC(name) _mm256_##name
#else
typedef __m128i Raw;
#define INTRINSIC(name) _mm_##name
#endif

/* Their product leaves 3% of an int32's range for rounding. */
#define HAS_SCALES 1
#define PIXEL_LENGTH 32000
#define WEIGHT_LENGTH 65000
#define LARGEST_WEIGHT 32700

typedef vi Sum;

#ifdef DOT_PAIRS
#define NEEDS_PRODUCT_REGISTER 0
TDL_INLINE Sum dot_pairs(Sum sum, vi x, vi weights) {
  return (vi)DOT_PAIRS((Raw)sum, (Raw)x, (Raw)weights);
}
#else
#define NEEDS_PRODUCT_REGISTER 1
TDL_INLINE Sum dot_pairs(Sum sum, vi x, vi weights) {
  return (vi)INTRINSIC(add_epi32)((Raw)sum, INTRINSIC(madd_epi16)((Raw)x, (Raw)weights));
}
#endif

TDL_INLINE vi narrow_lanes(vf x) {
  return (vi)INTRINSIC(cvtps_epi32)(x);
}

TDL_INLINE vi narrow_scaled(vf a, vf b, vf factor) {
  const Raw mixed =
      INTRINSIC(packs_epi32)((Raw)narrow_lanes(a * factor), (Raw)narrow_lanes(b * factor));
#if VEC_LANES == 16
  return (vi)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), mixed);
#elif VEC_LANES == 8
  return (vi)_mm256_permute4x64_epi64(mixed, 0xd8);
#else
  return (vi)mixed;
#endif
}

TDL_INLINE vf add_interleaved(vf a, vf b) {
  return (vf)INTRINSIC(unpacklo_ps)(a, b) + (vf)INTRINSIC(unpackhi_ps)(a, b);
}

TDL_INLINE __m128 sums_of_four(const vf *x) {
  const vf sums = add_interleaved(add_interleaved(x[0], x[2]), add_interleaved(x[1], x[3]));
#if VEC_LANES == 16
  const __m256 half = _mm512_castps512_ps256(sums) + _mm512_extractf32x8_ps(sums, 1);
  return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
#elif VEC_LANES == 8
  return _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1);
#else
  return sums;
#endif
}

#define group_sums sums_of_four
#define group_sqrt _mm_sqrt_ps
#define group_has_infinity(x) (_mm_movemask_ps(_mm_cmpeq_ps(x, _mm_set1_ps(INFINITY))) != 0)

#include "backend/cpu/templates/half_gemm.h"

const TdlHalfKernels HALF_KERNELS = {
    .products =
        {.name = KERNEL_SET, .lanes = VEC_LANES, .dot = 2, .gemm = GEMM_KERNELS, .spin = spin},
    .arithmetic = "int16",
    .type = "i16",
    .has_scales = TRUE,
    .is_precise = TRUE,
    .depth_multiple = 1,
    .gain = GAIN,
    .narrow_pixels = narrow_pixels,
    .narrow_panel = narrow_panel,
};
