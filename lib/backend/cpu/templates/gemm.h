/* The loops of a matrix kernel, which are the same in every arithmetic. The including template
 * supplies the type `Sum` and the three functions declared below. */
#pragma once

#include "backend/cpu/templates/template.h"

#define MAX_TILE_ROWS 9

/* Sets the sums to the biases, and returns the panel's weights. */
TDL_INLINE const guint8 *start_tile(Sum *sums, const TdlGemmArgs *args, int first, int rows,
                                    int vectors);
TDL_INLINE Sum multiply_add(Sum sum, const guint8 *word, Sum weights);
TDL_INLINE void finish_tile(Sum *sums, const TdlGemmArgs *args, int first, int rows, int vectors);

#ifdef OWN_GEMM_TILE
/* A header with another gemm_tile(), and the TILE_ROWS that suit it. */
#include OWN_GEMM_TILE
#else
#define UNROLLED_WORDS 4

TDL_INLINE void multiply_line(Sum *sums, const guint8 *const *pixels, gssize at,
                              const guint8 *weights, const int rows, const int vectors) {
  Sum line[TDL_MAX_TILE_VECTORS];
  TDL_UNROLL
  for (int v = 0; v < vectors; v++)
    line[v] = (Sum)vf_load(weights + v * VEC_BYTES);
  TDL_UNROLL
  for (int row = 0; row < rows; row++) {
    TDL_UNROLL
    for (int v = 0; v < vectors; v++)
      sums[row * vectors + v] = multiply_add(sums[row * vectors + v], pixels[row] + at, line[v]);
  }
}

/* A whole tile also fetches what lies from `ahead` to `ahead_end`, or as much as it has time for.
 * All at once, those lines would take the buffers through which its own weights come. */
TDL_INLINE void multiply_tile(const TdlGemmArgs *args, int first, const int rows, const int vectors,
                              const gboolean whole, guintptr ahead, guintptr ahead_end) {
  Sum sums[MAX_TILE_ROWS * TDL_MAX_TILE_VECTORS];
  const guint8 *weights = start_tile(sums, args, first, rows, vectors);
  const guint8 *pixels[MAX_TILE_ROWS];
  TDL_UNROLL
  for (int row = 0; row < rows; row++) {
    pixels[row] = args->input + args->pixel_offsets[first + row];
    TDL_OPAQUE(pixels[row]);
  }
#ifdef NARROW_TILE_ROWS
  if (vectors == 1) {
    multiply_narrow_tile(sums, args, pixels, weights, rows);
    finish_tile(sums, args, first, rows, vectors);
    return;
  }
#endif

  const gssize line = vectors * VEC_BYTES;
  const gint32 *tap = args->tap_offsets, *const taps_end = tap + args->taps;
  do {
    gssize at = *tap;
    const gssize last = at + (gssize)4 * (args->depth - UNROLLED_WORDS);
    while (whole && at <= last) {
      if (ahead < ahead_end) {
        TDL_UNROLL
        for (gssize done = 0; done < MIN(2 * line, (gssize)4 * CACHE_LINE);
             done += CACHE_LINE, ahead += CACHE_LINE)
          __builtin_prefetch((const void *)ahead, 0, 2);
      }
      TDL_UNROLL
      for (gssize word = 0; word < UNROLLED_WORDS; word++)
        multiply_line(sums, pixels, at + 4 * word, weights + word * line, rows, vectors);
      at += (gssize)4 * UNROLLED_WORDS;
      weights += UNROLLED_WORDS * line;
      TDL_OPAQUE(at);
      TDL_OPAQUE(weights);
    }
    while (at != last + (gssize)4 * UNROLLED_WORDS) {
      multiply_line(sums, pixels, at, weights, rows, vectors);
      at += 4;
      weights += line;
      TDL_OPAQUE(at);
      TDL_OPAQUE(weights);
    }
  } while (++tap != taps_end);
  finish_tile(sums, args, first, rows, vectors);
}

TDL_INLINE void gemm_tile(const TdlGemmArgs *args, int first, const int rows, const int vectors) {
  multiply_tile(args, first, rows, vectors, FALSE, 0, 0);
}
#endif

TDL_INLINE void gemm(const TdlGemmArgs *args, const int rows, const int vectors) {
  guintptr upcoming = args->upcoming;
#ifndef OWN_GEMM_TILE
  guintptr ahead = args->ahead;
  const int share = args->ahead_bytes > 0 ? args->ahead_bytes / MAX(args->pixels / rows, 1) : 0;
#endif
  /* A tile of one pixel would wait for its weights, and these registers have room for one more. */
  const gboolean ends_tall = PRODUCTS_PER_LANE == 1 && rows == MAX_TILE_ROWS - 1 && vectors == 3 &&
                             args->pixels % rows == 1 && args->pixels > rows;
  int done = 0;
  for (const int last = args->pixels - (ends_tall ? 2 * rows : rows); done <= last; done += rows) {
    for (; upcoming < args->upcoming + (gsize)(done + rows) * args->upcoming_bytes;
         upcoming += CACHE_LINE)
      __builtin_prefetch((const void *)upcoming, 0, 2);
#ifdef OWN_GEMM_TILE
    gemm_tile(args, done, rows, vectors);
#else
    multiply_tile(args, done, rows, vectors, TRUE, ahead, ahead + share);
    ahead += share;
#endif
  }
#ifndef OWN_GEMM_TILE
  if (ends_tall) {
    multiply_tile(args, done, MAX_TILE_ROWS, 3, TRUE, ahead, ahead + share);
    return;
  }
#endif
  if (rows > 4 && done + 4 <= args->pixels) {
    gemm_tile(args, done, 4, vectors);
    done += 4;
  }
  if (rows > 2 && done + 2 <= args->pixels) {
    gemm_tile(args, done, 2, vectors);
    done += 2;
  }
  if (done < args->pixels)
    gemm_tile(args, done, 1, vectors);
}

#define DEFINE_GEMM(vectors)                            \
  static void gemm_##vectors(const TdlGemmArgs *args) { \
    gemm(args, TILE_ROWS_##vectors, vectors);           \
  }

/* A tile's sums, a line of weights and an input word fill the registers. */
#if !defined(OWN_GEMM_TILE) && VEC_REGISTERS == 32
#define TILE_ROWS_1 8
#define TILE_ROWS_2 8
#define TILE_ROWS_3 8
#define TILE_ROWS_4 6
#elif !defined(OWN_GEMM_TILE)
#define TILE_ROWS_1 8
#define TILE_ROWS_2 6
#define TILE_ROWS_3 (4 - NEEDS_PRODUCT_REGISTER)
#endif

#ifdef TILE_ROWS_4
DEFINE_GEMM(4)
#define WIDEST_GEMM \
  { gemm_4, TILE_ROWS_4 }
#else
#define WIDEST_GEMM \
  { NULL, 0 }
#endif
DEFINE_GEMM(1)
DEFINE_GEMM(2)
DEFINE_GEMM(3)

#define GEMM_KERNELS \
  { {gemm_1, TILE_ROWS_1}, {gemm_2, TILE_ROWS_2}, {gemm_3, TILE_ROWS_3}, WIDEST_GEMM }

#ifndef SPUN_PER_LANE
#define SPUN_PER_LANE PRODUCTS_PER_LANE
#endif

/* Enough independent sums to hide the latency of any processor's multipliers. */
static guint64 spin(int rounds) {
  enum { SUMS = 12 };
  static volatile guint8 unknown;
  Sum sums[SUMS];
  TDL_UNROLL
  for (int i = 0; i < SUMS; i++)
    sums[i] = (Sum)vi_set(unknown);
  const guint8 words[8] = {unknown};
  for (int round = 0; round < rounds; round++) {
    TDL_UNROLL
    for (int i = 0; i < SUMS; i++)
#ifdef OWN_GEMM_TILE
      sums[i] = spin_once(sums[i], load_words(words, 1));
#else
      sums[i] = multiply_add(sums[i], words, sums[(i + SUMS / 2) % SUMS]);
#endif
  }
  TDL_UNROLL
  for (int i = 0; i < SUMS; i++)
    unknown = (guint8)((vi)sums[i])[0];
  return (guint64)rounds * SUMS * VEC_LANES * SPUN_PER_LANE;
}
