/* The operations of portable/vec.h on 512 bits. */
#pragma once

#include <glib.h>
#include <immintrin.h>

#define VEC_LANES 16
#define VEC_REGISTERS 32
#ifdef __AVX512VNNI__
#define VEC_DOT 4
#else
#define VEC_DOT 2
#endif

typedef float vf __attribute__((vector_size(64)));
/* With the lanes of __m512i, gcc copies each sum in and out of a dot product. */
typedef gint32 vi __attribute__((vector_size(64)));
typedef __m512i vb;

static inline vf vf_load(const void *from) {
  return _mm512_loadu_ps(from);
}

static inline void vf_store(void *to, vf x) {
  _mm512_storeu_ps(to, x);
}

static inline __mmask64 first_bytes(int count) {
  return G_MAXUINT64 >> (64 - count);
}

/* The narrowest store that serves: one that spans two cache lines is slow, masked or not. */
static inline void vb_store_part(guint8 *to, vb x, int count) {
  if (count > 32)
    _mm512_mask_storeu_epi8(to, first_bytes(count), x);
  else if (count > 16)
    _mm256_mask_storeu_epi8(to, (__mmask32)first_bytes(count), _mm512_castsi512_si256(x));
  else
    _mm_mask_storeu_epi8(to, (__mmask16)first_bytes(count), _mm512_castsi512_si128(x));
}

/* A vector as two or four rows, which is worth having where vectors are this long. */
static inline vb vb_load_pieces(const guint8 *from, gssize stride, int pieces) {
  if (pieces == 2)
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)from)),
                              _mm256_loadu_si256((const __m256i *)(from + stride)), 1);
  vb x = _mm512_castsi128_si512(_mm_loadu_si128((const __m128i *)from));
  x = _mm512_inserti32x4(x, _mm_loadu_si128((const __m128i *)(from + stride)), 1);
  x = _mm512_inserti32x4(x, _mm_loadu_si128((const __m128i *)(from + 2 * stride)), 2);
  return _mm512_inserti32x4(x, _mm_loadu_si128((const __m128i *)(from + 3 * stride)), 3);
}

/* Stores the first `count` bytes of each. */
static inline void store_pieces(guint8 *to, gssize stride, vb x, int pieces, int count) {
  const __mmask64 mask = first_bytes(count);
  if (count * pieces == 64 && stride == count) {
    _mm512_storeu_si512(to, x);
  } else if (pieces == 2) {
    _mm256_mask_storeu_epi8(to, (__mmask32)mask, _mm512_castsi512_si256(x));
    _mm256_mask_storeu_epi8(to + stride, (__mmask32)mask, _mm512_extracti64x4_epi64(x, 1));
  } else {
    _mm_mask_storeu_epi8(to, (__mmask16)mask, _mm512_castsi512_si128(x));
    _mm_mask_storeu_epi8(to + stride, (__mmask16)mask, _mm512_extracti32x4_epi32(x, 1));
    _mm_mask_storeu_epi8(to + 2 * stride, (__mmask16)mask, _mm512_extracti32x4_epi32(x, 2));
    _mm_mask_storeu_epi8(to + 3 * stride, (__mmask16)mask, _mm512_extracti32x4_epi32(x, 3));
  }
}
#define vb_store_pieces store_pieces

static inline void vf_store_part(void *to, vf x, int count) {
  vb_store_part(to, (vb)x, 4 * count);
}

static inline vf vf_set(float x) {
  return _mm512_set1_ps(x);
}

static inline vf vf_fma(vf a, vf b, vf c) {
  return _mm512_fmadd_ps(a, b, c);
}

static inline vf vf_if_less(vf a, vf b, vf yes, vf no) {
  return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

static inline vf vf_min(vf a, vf b) {
  return _mm512_min_ps(a, b);
}

static inline vf vf_max(vf a, vf b) {
  return _mm512_max_ps(a, b);
}

static inline vf vf_sqrt(vf x) {
  return _mm512_sqrt_ps(x);
}

static inline vf vf_split(vf x, vf *whole) {
  *whole = x;
  return _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

static inline vf vf_scale(vf x, vf whole) {
  return _mm512_scalef_ps(x, whole);
}

static inline float vf_sum(vf x) {
  return _mm512_reduce_add_ps(x);
}

static inline float vf_largest(vf x) {
  return _mm512_reduce_max_ps(x);
}

static inline vi vi_load(const void *from) {
  return (vi)_mm512_loadu_si512(from);
}

static inline vi vi_set(gint32 x) {
  return (vi)_mm512_set1_epi32(x);
}

static inline vi vi_add(vi a, vi b) {
  return (vi)_mm512_add_epi32((__m512i)a, (__m512i)b);
}

static inline vi vi_dot(vi sum, vi x, vi weights) {
#if VEC_DOT == 4
  return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)x, (__m512i)weights);
#else
  return vi_add(sum, (vi)_mm512_madd_epi16((__m512i)x, (__m512i)weights));
#endif
}

static inline vf vi_to_float(vi x) {
  return _mm512_cvtepi32_ps((__m512i)x);
}

static inline vi vf_round(vf x) {
  return (vi)_mm512_cvtps_epi32(x);
}

static inline vi vi_load_bytes(const guint8 *from) {
  return (vi)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
}

static inline vi vi_load_widened(const guint8 *from) {
  return (vi)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)from));
}

#define VEC_RAW __m512i
#define VEC_OP(name) _mm512_##name
#include "backend/cpu/x86/vec_lanewise.h"

static inline vb vb_narrow(const vi *vectors, int count, int zero) {
  const vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return _mm512_permutexvar_epi32((__m512i)order, narrow_in_lanes(vectors, count, zero));
}

static inline vb vb_narrow_interleaved(const vi *vectors, int zero) {
  const vb bytes = narrow_in_lanes(vectors, VEC_DOT, zero);
  const vi order = {0, 1, 4, 5, 8, 9, 12, 13};
  return VEC_DOT == 4 ? bytes : _mm512_permutexvar_epi32((__m512i)order, bytes);
}

static inline vi vi_add_bytes(vi sums, const guint8 *from, int count) {
  const vb bytes = _mm512_maskz_loadu_epi8(first_bytes(count), from);
  return vi_add(sums, (vi)_mm512_sad_epu8(bytes, _mm512_setzero_si512()));
}

static inline gint32 vi_total(vi sums) {
  return (gint32)_mm512_reduce_add_epi64((__m512i)sums);
}

static inline vb vb_look_up(const guint8 *table, const guint8 *from) {
  const vb index = (vb)vi_load(from);
#ifdef __AVX512VBMI__
  const vb low = _mm512_permutex2var_epi8((vb)vi_load(table), index, (vb)vi_load(table + 64));
  const vb high =
      _mm512_permutex2var_epi8((vb)vi_load(table + 128), index, (vb)vi_load(table + 192));
  return _mm512_mask_blend_epi8(_mm512_movepi8_mask(index), low, high);
#else
  /* A shuffle looks up 16 entries, and gives 0 where the index has its top bit set. */
  vb rest = index, result = _mm512_setzero_si512();
#pragma GCC unroll 16
  for (int first = 0; first < 256; first += 16) {
    const vb entries = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)(table + first)));
    result |= _mm512_shuffle_epi8(entries, _mm512_adds_epu8(rest, _mm512_set1_epi8(0x70)));
    rest = _mm512_sub_epi8(rest, _mm512_set1_epi8(16));
  }
  return result;
#endif
}
