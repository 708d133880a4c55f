/* Replaces the operations of portable/vec.h that a compiler does not turn into SSE by itself. That
 * file includes this one, since every x86-64 processor has SSE2.
 * SSE4.1 would add nothing to the inner loops. */
#pragma once

#include <emmintrin.h>

#define vf_min(a, b) ((vf)_mm_min_ps(a, b))
#define vf_max(a, b) ((vf)_mm_max_ps(a, b))
#define vf_sqrt(x) ((vf)_mm_sqrt_ps(x))
#define vf_round(x) ((vi)_mm_cvtps_epi32(x))

#define vf_split sse_split
static inline vf vf_split(vf x, vf *whole) {
  x = vf_min(vf_set(128), vf_max(vf_set(-127), x));
  const vi biased = (vi)_mm_cvttps_epi32(x + 127);
  *whole = (vf)_mm_slli_epi32((__m128i)biased, 23);
  return x - (_mm_cvtepi32_ps((__m128i)biased) - 127);
}

#define vi_dot sse_dot
static inline vi vi_dot(vi sum, vi x, vi weights) {
  return vi_add(sum, (vi)_mm_madd_epi16((__m128i)x, (__m128i)weights));
}

#define vi_load_widened sse_load_widened
static inline vi vi_load_widened(const guint8 *from) {
  return (vi)_mm_unpacklo_epi8(_mm_loadl_epi64((const void *)from), _mm_setzero_si128());
}

#define vi_load_bytes sse_load_bytes
static inline vi vi_load_bytes(const guint8 *from) {
  gint32 word;
  memcpy(&word, from, sizeof word);
  const __m128i zero = _mm_setzero_si128();
  return (vi)_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(word), zero), zero);
}

#define vi_interleave sse_interleave
#define vb_clamp sse_clamp
#define VEC_RAW __m128i
#define VEC_OP(name) _mm_##name
#include "backend/cpu/x86/vec_lanewise.h"

#define vb_narrow(vectors, count, zero) narrow_in_lanes(vectors, count, zero)
#define vb_narrow_interleaved(vectors, zero) narrow_in_lanes(vectors, VEC_DOT, zero)

#define vi_add_bytes sse_add_bytes
static inline vi vi_add_bytes(vi sums, const guint8 *from, int count) {
  const __m128i index = _mm_set_epi64x(0x0f0e0d0c0b0a0908, 0x0706050403020100);
  const __m128i wanted = _mm_cmpgt_epi8(_mm_set1_epi8((char)count), index);
  return vi_add(sums, (vi)_mm_sad_epu8((__m128i)vi_load(from) & wanted, _mm_setzero_si128()));
}

#define vi_total sse_total
static inline gint32 vi_total(vi sums) {
  return (gint32)((guint32)sums[0] + (guint32)sums[2]);
}
