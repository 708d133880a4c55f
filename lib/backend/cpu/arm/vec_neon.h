/* The operations of portable/vec.h in NEON, for AArch64 and ARMv7. A file that wants the dot
 * product defines VEC_DOT as 4 first, and with i8mm also VEC_MIXES_SIGNS.
 *
 * NEON has no instruction that adds pairs of int16 products. So where VEC_DOT is 2, a vector holds
 * the first part of every lane and then the second, and vi_dot() is two widening multiply-adds. */
#pragma once

#include <math.h>
#include <string.h>

#include "simd/neon.h"

#define VEC_LANES 4
#ifdef __aarch64__
#define VEC_REGISTERS 32
#else
#define VEC_REGISTERS 16
#endif
#ifndef VEC_DOT
#define VEC_DOT 2
#endif
#ifdef VEC_MIXES_SIGNS
#define OWN_GEMM_TILE "backend/cpu/arm/matrix_tile.h"
#else
#define OWN_GEMM_TILE "backend/cpu/arm/gemm_tile.h"
#endif
/* Without i8mm the dot product takes like signs, so vi_dot() moves the inputs to int8. */
#define VEC_INPUT_SHIFT 128

typedef float32x4_t vf;
typedef int32x4_t vi;
typedef uint8x16_t vb;

TDL_INLINE vf vf_load(const void *from) {
  return (vf)vld1q_u8(from);
}

TDL_INLINE void vf_store(void *to, vf x) {
  vst1q_u8(to, (vb)x);
}

/* Stores the first `size` bytes of `piece` if `count` has that bit, and moves both on. */
TDL_INLINE void store_piece_of(guint8 **to, uint8x8_t *piece, int count, const int size) {
  if ((count & size) == 0)
    return;
  const guint32 word = vget_lane_u32((uint32x2_t)*piece, 0);
  memcpy(*to, &word, size);
  *to += size;
  *piece = size == 4 ? vext_u8(*piece, *piece, 4) : vext_u8(*piece, *piece, 2);
}

TDL_INLINE void vb_store_part(guint8 *to, vb x, int count) {
  if (G_LIKELY(count == 16)) {
    vst1q_u8(to, x);
    return;
  }
  uint8x8_t rest = vget_low_u8(x);
  if (count & 8) {
    vst1_u8(to, rest);
    to += 8;
    rest = vget_high_u8(x);
  }
  store_piece_of(&to, &rest, count, 4);
  store_piece_of(&to, &rest, count, 2);
  store_piece_of(&to, &rest, count, 1);
}

TDL_INLINE void vf_store_part(void *to, vf x, int count) {
  vb_store_part(to, (vb)x, 4 * count);
}

TDL_INLINE vf vf_set(float x) {
  return vdupq_n_f32(x);
}

TDL_INLINE vf vf_fma(vf a, vf b, vf c) {
  return neon_multiply_add(a, b, c);
}

TDL_INLINE vf vf_if_less(vf a, vf b, vf yes, vf no) {
  return vbslq_f32(vcltq_f32(a, b), yes, no);
}

/* NEON's own minimum and maximum give NaN if either is. */
TDL_INLINE vf vf_min(vf a, vf b) {
  return vf_if_less(a, b, a, b);
}

TDL_INLINE vf vf_max(vf a, vf b) {
  return vf_if_less(b, a, a, b);
}

#define vf_at_least vmaxq_f32
#define vf_at_most vminq_f32

TDL_INLINE vf vf_split(vf x, vf *whole) {
  x = vf_at_most(vf_at_least(x, vf_set(-127)), vf_set(128));
  const vi biased = vcvtq_s32_f32(x + 127);
  *whole = (vf)(biased << 23);
  return x - vcvtq_f32_s32(biased - 127);
}

TDL_INLINE vf vf_scale(vf x, vf whole) {
  return x * whole;
}

TDL_INLINE float vf_sum(vf x) {
  const float32x2_t pair = vadd_f32(vget_low_f32(x), vget_high_f32(x));
  return vget_lane_f32(vpadd_f32(pair, pair), 0);
}

TDL_INLINE float vf_largest(vf x) {
  const float32x2_t pair = vmax_f32(vget_low_f32(x), vget_high_f32(x));
  return vget_lane_f32(vpmax_f32(pair, pair), 0);
}

#ifdef __aarch64__
TDL_INLINE vf vf_sqrt(vf x) {
  return vsqrtq_f32(x);
}

TDL_INLINE vi vf_round(vf x) {
  return vcvtnq_s32_f32(x);
}
#else
/* ARMv7 has exact roots and quotients only a lane at a time, which is also what `/` becomes. */
TDL_INLINE vf vf_sqrt(vf x) {
  return (vf){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

/* Each of Newton's steps doubles the estimate's 8 bits. */
TDL_INLINE vf divide_by_estimate(vf x, vf divisor) {
  vf inverse = vrecpeq_f32(divisor);
  inverse *= vrecpsq_f32(divisor, inverse);
  return x * (inverse * vrecpsq_f32(divisor, inverse));
}
#define vf_divide divide_by_estimate

/* Its conversion only truncates, but a float near 1.5 * 2^23 counts in whole numbers. A value past
 * 2^22 either way gives some other such value, which is as good to vb_narrow(). */
TDL_INLINE vi vf_round(vf x) {
  const vf rounder = vf_set(0x1.8p23f);
  return vqsubq_s32((vi)(x + rounder), (vi)rounder);
}
#endif

TDL_INLINE vi vi_load(const void *from) {
  return (vi)vld1q_u8(from);
}

TDL_INLINE vi vi_set(gint32 x) {
  return vdupq_n_s32(x);
}

TDL_INLINE vi vi_add(vi a, vi b) {
  return (vi)((uint32x4_t)a + (uint32x4_t)b);
}

TDL_INLINE vf vi_to_float(vi x) {
  return vcvtq_f32_s32(x);
}

/* The first VEC_LANES bytes, one to a lane. */
TDL_INLINE vi widen_four(uint8x8_t bytes) {
  return (vi)vmovl_u16(vget_low_u16(vmovl_u8(bytes)));
}

TDL_INLINE vi vi_load_bytes(const guint8 *from) {
  return widen_four(vld1_u8(from));
}

TDL_INLINE vi vi_load_widened(const guint8 *from) {
  return (vi)vmovl_u8(vld1_u8(from));
}

#if VEC_DOT == 4
TDL_INLINE int8x16_t shift_inputs(vi x) {
  return (int8x16_t)((vb)x ^ VEC_INPUT_SHIFT);
}

TDL_INLINE vi vi_dot(vi sum, vi x, vi weights) {
#ifdef VEC_MIXES_SIGNS
  return vusdotq_s32(sum, (vb)x, (int8x16_t)weights);
#else
  return vdotq_s32(sum, shift_inputs(x), (int8x16_t)weights);
#endif
}

TDL_INLINE void vi_interleave(const guint8 *const *rows, int count, vi *vectors) {
  const vb first = vld1q_u8(rows[0]);
  const uint8x16x2_t upper = vzipq_u8(first, count > 1 ? vld1q_u8(rows[1]) : first);
  uint8x16x2_t lower = upper;
  if (count > 2) {
    const vb third = vld1q_u8(rows[2]);
    lower = vzipq_u8(third, count > 3 ? vld1q_u8(rows[3]) : third);
  }
  TDL_UNROLL
  for (gsize half = 0; half < 2; half++) {
    vectors[2 * half] = (vi)vzip1q_u16((uint16x8_t)upper.val[half], (uint16x8_t)lower.val[half]);
    vectors[2 * half + 1] =
        (vi)vzip2q_u16((uint16x8_t)upper.val[half], (uint16x8_t)lower.val[half]);
  }
}
#else
TDL_INLINE vi dot_halves(vi sum, vi x, vi weights, int count) {
  sum = vmlal_s16(sum, vget_low_s16((int16x8_t)x), vget_low_s16((int16x8_t)weights));
  if (count == 1)
    return sum;
  return vmlal_s16(sum, vget_high_s16((int16x8_t)x), vget_high_s16((int16x8_t)weights));
}
#define vi_dot_first dot_halves

TDL_INLINE vi vi_dot(vi sum, vi x, vi weights) {
  return dot_halves(sum, x, weights, 2);
}

TDL_INLINE void vi_interleave(const guint8 *const *rows, int count, vi *vectors) {
  const vi first = vi_load_widened(rows[0]), second = count > 1 ? vi_load_widened(rows[1]) : first;
  vectors[0] = count > 1 ? vcombine_s32(vget_low_s32(first), vget_low_s32(second)) : first;
  vectors[1] = vcombine_s32(vget_high_s32(first), vget_high_s32(second));
}
#endif

TDL_INLINE vb vb_narrow(const vi *vectors, int count, int zero) {
  uint8x8_t halves[2];
  TDL_UNROLL
  for (int i = 0; i < 2; i++) {
    const int16x8_t words = vcombine_s16(vqmovn_s32(vectors[MIN(2 * i, count - 1)]),
                                         vqmovn_s32(vectors[MIN(2 * i + 1, count - 1)]));
    halves[i] = vqmovun_s16(vqaddq_s16(words, vdupq_n_s16((gint16)zero)));
  }
  return vcombine_u8(halves[0], halves[count > 2]);
}

TDL_INLINE vb vb_narrow_interleaved(const vi *vectors, int zero) {
  return vb_narrow(vectors, VEC_DOT, zero);
}

TDL_INLINE vb vb_clamp(vb x, guint8 min, guint8 max) {
  return vminq_u8(vmaxq_u8(x, vdupq_n_u8(min)), vdupq_n_u8(max));
}

TDL_INLINE vi vi_add_bytes(vi sums, const guint8 *from, int count) {
  const vb places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const vb bytes = vld1q_u8(from) & vcltq_u8(places, vdupq_n_u8((guint8)count));
  return (vi)vpadalq_u16((uint32x4_t)sums, vpaddlq_u8(bytes));
}

TDL_INLINE gint32 vi_total(vi sums) {
  const int32x2_t pair = vadd_s32(vget_low_s32(sums), vget_high_s32(sums));
  return vget_lane_s32(vpadd_s32(pair, pair), 0);
}

TDL_INLINE vb vb_look_up(const guint8 *table, const guint8 *from) {
  return neon_look_up(table, from);
}
