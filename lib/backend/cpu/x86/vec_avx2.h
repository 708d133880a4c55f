/* The operations of portable/vec.h on 256 bits. Built with AVX-512 they also use its masks, its
 * 32 registers and its dot product, and with AVX-VNNI just the last. */
#pragma once

#include <glib.h>
#include <immintrin.h>
#include <string.h>

#define VEC_LANES 8
#ifdef __AVX512VL__
#define VEC_REGISTERS 32
#else
#define VEC_REGISTERS 16
#endif
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define VEC_DOT 4
#else
#define VEC_DOT 2
#endif

typedef float vf __attribute__((vector_size(32)));
/* With the lanes of __m256i, gcc copies each sum in and out of a dot product. */
typedef gint32 vi __attribute__((vector_size(32)));
typedef __m256i vb;

static inline vf vf_load(const void *from) {
  return _mm256_loadu_ps(from);
}

static inline void vf_store(void *to, vf x) {
  _mm256_storeu_ps(to, x);
}

static inline void vb_store_part(guint8 *to, vb x, int count) {
#ifdef __AVX512VL__
  const __mmask32 mask = G_MAXUINT32 >> (32 - count);
  if (count > 16)
    _mm256_mask_storeu_epi8(to, mask, x);
  else
    _mm_mask_storeu_epi8(to, (__mmask16)mask, _mm256_castsi256_si128(x));
#else
  /* In pieces, since AVX2's masked store is very slow on AMD processors. */
  if (count == 32) {
    _mm256_storeu_si256((__m256i *)to, x);
    return;
  }
  __m128i rest = _mm256_castsi256_si128(x);
  if (count & 16) {
    _mm_storeu_si128((__m128i *)to, rest);
    rest = _mm256_extracti128_si256(x, 1);
    to += 16;
  }
  if (count & 8) {
    _mm_storel_epi64((__m128i *)to, rest);
    rest = _mm_unpackhi_epi64(rest, rest);
    to += 8;
  }
  guint64 last = (guint64)_mm_cvtsi128_si64(rest);
  if (count & 4) {
    memcpy(to, &(guint32){(guint32)last}, 4);
    last >>= 32;
    to += 4;
  }
  if (count & 2) {
    memcpy(to, &(guint16){(guint16)last}, 2);
    last >>= 16;
    to += 2;
  }
  if (count & 1)
    *to = (guint8)last;
#endif
}

static inline void vf_store_part(void *to, vf x, int count) {
  vb_store_part(to, _mm256_castps_si256(x), 4 * count);
}

static inline vf vf_set(float x) {
  return _mm256_set1_ps(x);
}

static inline vf vf_fma(vf a, vf b, vf c) {
  return _mm256_fmadd_ps(a, b, c);
}

static inline vf vf_if_less(vf a, vf b, vf yes, vf no) {
  return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

static inline vf vf_min(vf a, vf b) {
  return _mm256_min_ps(a, b);
}

static inline vf vf_max(vf a, vf b) {
  return _mm256_max_ps(a, b);
}

static inline vf vf_sqrt(vf x) {
  return _mm256_sqrt_ps(x);
}

static inline vf vf_split(vf x, vf *whole) {
#ifdef __AVX512VL__
  *whole = x;
  return _mm256_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
  x = vf_min(vf_set(128), vf_max(vf_set(-127), x));
  const vf floor = _mm256_floor_ps(x);
  /* The addition leaves the biased exponent in the lowest bits. */
  *whole = (vf)_mm256_slli_epi32((__m256i)(floor + (0x1.8p23f + 127)), 23);
  return x - floor;
#endif
}

static inline vf vf_scale(vf x, vf whole) {
#ifdef __AVX512VL__
  return _mm256_scalef_ps(x, whole);
#else
  return x * whole;
#endif
}

static inline float vf_sum(vf x) {
  __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  half += _mm_movehl_ps(half, half);
  return half[0] + half[1];
}

static inline float vf_largest(vf x) {
  __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  half = _mm_max_ps(half, _mm_movehl_ps(half, half));
  return _mm_max_ss(half, _mm_movehdup_ps(half))[0];
}

static inline vi vi_load(const void *from) {
  return (vi)_mm256_loadu_si256(from);
}

static inline vi vi_set(gint32 x) {
  return (vi)_mm256_set1_epi32(x);
}

static inline vi vi_add(vi a, vi b) {
  return (vi)_mm256_add_epi32((__m256i)a, (__m256i)b);
}

static inline vi vi_dot(vi sum, vi x, vi weights) {
#if defined(__AVXVNNI__) && !defined(__AVX512VNNI__)
  return (vi)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)x, (__m256i)weights);
#elif VEC_DOT == 4
  return (vi)_mm256_dpbusd_epi32((__m256i)sum, (__m256i)x, (__m256i)weights);
#else
  return vi_add(sum, (vi)_mm256_madd_epi16((__m256i)x, (__m256i)weights));
#endif
}

static inline vf vi_to_float(vi x) {
  return _mm256_cvtepi32_ps((__m256i)x);
}

static inline vi vf_round(vf x) {
  return (vi)_mm256_cvtps_epi32(x);
}

static inline vi vi_load_bytes(const guint8 *from) {
  return (vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

static inline vi vi_load_widened(const guint8 *from) {
  return (vi)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)from));
}

#define VEC_RAW __m256i
#define VEC_OP(name) _mm256_##name
#include "backend/cpu/x86/vec_lanewise.h"

static inline vb vb_narrow(const vi *vectors, int count, int zero) {
  return _mm256_permutevar8x32_epi32(narrow_in_lanes(vectors, count, zero),
                                     _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

static inline vb vb_narrow_interleaved(const vi *vectors, int zero) {
  const vb bytes = narrow_in_lanes(vectors, VEC_DOT, zero);
  return VEC_DOT == 4 ? bytes : _mm256_permute4x64_epi64(bytes, 0x08);
}

static inline vi vi_add_bytes(vi sums, const guint8 *from, int count) {
  const vb index = _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908, 0x1716151413121110,
                                      0x1f1e1d1c1b1a1918);
  const vb wanted = _mm256_cmpgt_epi8(_mm256_set1_epi8((char)count), index);
  return vi_add(sums, (vi)_mm256_sad_epu8((vb)vi_load(from) & wanted, _mm256_setzero_si256()));
}

static inline gint32 vi_total(vi sums) {
  const __m128i half =
      _mm_add_epi32(_mm256_castsi256_si128((vb)sums), _mm256_extracti128_si256((vb)sums, 1));
  return _mm_cvtsi128_si32(_mm_add_epi32(half, _mm_unpackhi_epi64(half, half)));
}

static inline vb vb_look_up(const guint8 *table, const guint8 *from) {
  /* A shuffle looks up 16 entries, and gives 0 where the index has its top bit set. */
  vb index = (vb)vi_load(from), result = _mm256_setzero_si256();
#pragma GCC unroll 16
  for (int first = 0; first < 256; first += 16) {
    const vb entries =
        _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(table + first)));
    result |= _mm256_shuffle_epi8(entries, _mm256_adds_epu8(index, _mm256_set1_epi8(0x70)));
    index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
  }
  return result;
}
