/* The vector operations that the kernel templates are written in, as plain C on four lanes. This
 * file defines what each one means; an instruction set has a header with the same names. */
#pragma once

#include <glib.h>
#include <math.h>
#include <string.h>

#include "simd/convert.h"
#include "simd/unroll.h"

#define VEC_LANES 4
#define VEC_REGISTERS 16
/* How many products vi_dot() adds in each lane: 2 of int16, or 4 of uint8 and int8. */
#define VEC_DOT 2

typedef float vf __attribute__((vector_size(16)));
typedef gint32 vi __attribute__((vector_size(16)));
typedef guint32 vu __attribute__((vector_size(16)));
/* 4 * VEC_LANES bytes. */
typedef guint8 vb __attribute__((vector_size(16)));

#define VEC_MAP(type, count, expression) \
  type mapped = {0};                     \
  for (int i = 0; i < (count); i++)      \
    mapped[i] = (expression);            \
  return mapped

static inline vf vf_load(const void *from) {
  vf x;
  memcpy(&x, from, sizeof x);
  return x;
}

__attribute__((noinline, unused)) static void store_bytes(void *to, vb x, gsize count) {
  memcpy(to, &x, count);
}

/* Stores the first `count` lanes. */
static inline void vf_store_part(void *to, vf x, int count) {
  store_bytes(to, (vb)x, count * sizeof(float));
}

static inline void vf_store(void *to, vf x) {
  memcpy(to, &x, sizeof x);
}

static inline vf vf_set(float x) {
  return (vf){x, x, x, x};
}

/* a * b + c, fused or not. */
static inline vf vf_fma(vf a, vf b, vf c) {
  return a * b + c;
}

/* a < b ? yes : no */
static inline vf vf_if_less(vf a, vf b, vf yes, vf no) {
  const vi less = a < b;
  return (vf)((less & (vi)yes) | (~less & (vi)no));
}

/* These two give `b` if either is NaN. */
static inline vf vf_min(vf a, vf b) {
  return vf_if_less(a, b, a, b);
}

static inline vf vf_max(vf a, vf b) {
  return vf_if_less(b, a, a, b);
}

static inline vf vf_sqrt(vf x) {
  VEC_MAP(vf, 4, sqrtf(x[i]));
}

/* Returns x - floor(x), and in `whole` something with which vf_scale() multiplies by 2^floor(x).
 * Past the range of float that gives 0, or infinity, or nearly so. */
static inline vf vf_split(vf x, vf *whole) {
  x = vf_min(vf_set(128), vf_max(vf_set(-127), x));
  const vi biased = TDL_CONVERT_LANES(vf_max(x, vf_set(-127)) + 127, vi);
  *whole = (vf)(biased << 23);
  return x - TDL_CONVERT_LANES(biased - 127, vf);
}

static inline vf vf_scale(vf x, vf whole) {
  return x * whole;
}

static inline float vf_sum(vf x) {
  return (x[0] + x[2]) + (x[1] + x[3]);
}

static inline float vf_largest(vf x) {
  return MAX(MAX(x[0], x[2]), MAX(x[1], x[3]));
}

static inline vi vi_load(const void *from) {
  return (vi)vf_load(from);
}

static inline vi vi_set(gint32 x) {
  return (vi){x, x, x, x};
}

/* Wraps. */
static inline vi vi_add(vi a, vi b) {
  return (vi)((vu)a + (vu)b);
}

/* Adds, to each lane of `sum`, the products of that lane's parts of `x` and `weights`. */
static inline vi vi_dot(vi sum, vi x, vi weights) {
  const vi lows = ((vi)((vu)x << 16) >> 16) * ((vi)((vu)weights << 16) >> 16);
  return vi_add(sum, vi_add(lows, (x >> 16) * (weights >> 16)));
}

static inline vf vi_to_float(vi x) {
  return TDL_CONVERT_LANES(x, vf);
}

/* Halves go to even. The values must fit, and past 2^22 only suit vb_narrow(). */
static inline vi vf_round(vf x) {
  /* lrintf() is a call for each lane. A float near 1.5 * 2^23 counts in whole numbers. */
  const vf rounder = vf_set(0x1.8p23f);
  return (vi)(vf_min(vf_set(0x1p22f), vf_max(x, vf_set(-0x1p22f))) + rounder) - (vi)rounder;
}

/* VEC_LANES bytes, one to a lane. */
static inline vi vi_load_bytes(const guint8 *from) {
  VEC_MAP(vi, 4, from[i]);
}

/* 2 * VEC_LANES bytes, as int16. */
static inline vi vi_load_widened(const guint8 *from) {
  VEC_MAP(vi, 4, from[2 * (gsize)i] | from[2 * i + 1] << 16);
}

/* Reads VEC_DOT * VEC_LANES channels of VEC_DOT rows, and gives each channel a lane that holds its
 * rows as vi_dot() takes them. Rows from `count` on are not read and give any value. Channel c
 * goes to lane c / (4 * VEC_DOT) * 4 + c % 4 of vector c / 4 % VEC_DOT. */
static inline void vi_interleave(const guint8 *const *rows, int count, vi *vectors) {
  for (int c = 0; c < 8; c++)
    vectors[c / 4][c % 4] = rows[0][c] | (count > 1 ? rows[1][c] << 16 : 0);
}

/* Adds `zero` to the lanes of `count` vectors, up to four, and saturates them to bytes. */
static inline vb vb_narrow(const vi *vectors, int count, int zero) {
  VEC_MAP(vb, 4 * count, (guint8)(CLAMP(vectors[i / 4][i % 4], -zero, 255 - zero) + zero));
}

/* The same for VEC_DOT vectors in the order of vi_interleave(), which it undoes. */
static inline vb vb_narrow_interleaved(const vi *vectors, int zero) {
  return vb_narrow(vectors, VEC_DOT, zero);
}

static inline vb vb_clamp(vb x, guint8 min, guint8 max) {
  const vb low = (vb)(x < min), high = (vb)(x > max);
  return (x & ~(low | high)) | (low & min) | (high & max);
}

static inline void vb_store_part(guint8 *to, vb x, int count) {
  /* A copy of unknown size is a call, so the usual sizes are spelt out. */
  if (count == 16)
    memcpy(to, &x, 16);
  else if (count == 8)
    memcpy(to, &x, 8);
  else
    store_bytes(to, x, count);
}

/* The sum of the first `count` bytes, of at most a vb; all of a vb may be read. */
static inline vi vi_add_bytes(vi sums, const guint8 *from, int count) {
  for (int i = 0; i < count; i++)
    sums[0] += from[i];
  return sums;
}

static inline gint32 vi_total(vi sums) {
  return sums[0];
}

/* Translates a vb of bytes by a table of 256. */
static inline vb vb_look_up(const guint8 *table, const guint8 *from) {
  /* Reading a vector that was just written byte by byte would stall. */
  typedef guint64 words __attribute__((vector_size(16)));
  guint64 first = 0, second = 0;
  TDL_UNROLL
  for (int i = 0; i < 8; i++) {
    first |= (guint64)table[from[i]] << 8 * i;
    second |= (guint64)table[from[8 + i]] << 8 * i;
  }
  return (vb)(words){GUINT64_TO_LE(first), GUINT64_TO_LE(second)};
}

#ifdef __SSE2__
#include "backend/cpu/x86/vec_sse2.h"
#endif
