/* The matrix kernels of an instruction that adds the products of two pairs to each lane. The
 * including file supplies the type `Sum`, dot_pairs(sum, x, weights), and what half_narrow.h needs.
 * With scales the sums are integers, which become floats after each tap. */
#pragma once

#include "backend/cpu/templates/float_epilogue.h"
#include "backend/cpu/templates/half_narrow.h"

#define MAX_TILE_ROWS 8
#define MAX_TILE (MAX_TILE_ROWS * TDL_MAX_TILE_VECTORS)

/* Memory is fetched a little with each word, since a burst would hold up the multipliers. */
typedef struct {
  guintptr next, step;
} Fetch;

/* Adds one tap, and returns the weights of the next. */
TDL_INLINE const guint8 *add_tap(Sum *sums, const guint8 *const *pixels, gssize at, gssize end,
                                 const guint8 *weights, Fetch *fetch, const int rows,
                                 const int vectors) {
  do {
    vi line[TDL_MAX_TILE_VECTORS];
    TDL_UNROLL
    for (int v = 0; v < vectors; v++)
      line[v] = vi_load(weights + v * VEC_BYTES);
    weights += vectors * VEC_BYTES;
    __builtin_prefetch((const void *)fetch->next, 0, 2);
    fetch->next += fetch->step;
    TDL_UNROLL
    for (int row = 0; row < rows; row++) {
      gint32 word;
      memcpy(&word, pixels[row] + at, sizeof word);
      TDL_UNROLL
      for (int v = 0; v < vectors; v++)
        sums[row * vectors + v] = dot_pairs(sums[row * vectors + v], vi_set(word), line[v]);
    }
    at += 4;
    TDL_OPAQUE(at);
    TDL_OPAQUE(weights);
  } while (at != end);
  return weights;
}

TDL_INLINE void gemm_tile(const TdlGemmArgs *args, int first, Fetch *fetch, const int rows,
                          const int vectors) {
  const guint8 *const panel = args->panel, *pixels[MAX_TILE_ROWS];
  const guint8 *weights = panel + vectors * VEC_BYTES * (1 + HAS_SCALES);
  TDL_UNROLL
  for (int row = 0; row < rows; row++) {
    pixels[row] = args->input + args->pixel_offsets[first + row];
    TDL_OPAQUE(pixels[row]);
  }
  const gint32 *tap = args->tap_offsets, *const taps_end = tap + args->taps;
  vf totals[MAX_TILE];
#if HAS_SCALES
  /* The registers are full, so the earlier taps' totals wait in memory. */
  vf memory[MAX_TILE], *earlier = memory;
  TDL_OPAQUE(earlier);
  for (;;) {
    const gssize end = *tap + (gssize)4 * args->depth;
    Sum sums[MAX_TILE];
    TDL_UNROLL
    for (int i = 0; i < rows * vectors; i++)
      sums[i] = vi_set(0);
    weights = add_tap(sums, pixels, *tap, end, weights, fetch, rows, vectors);
    if (tap == args->tap_offsets) {
      TDL_UNROLL
      for (int i = 0; i < rows * vectors; i++)
        totals[i] = vi_to_float(sums[i]) * *(const float *)(pixels[i / vectors] + end);
    } else {
      TDL_UNROLL
      for (int i = 0; i < rows * vectors; i++)
        totals[i] = vf_fma(vi_to_float(sums[i]),
                           vf_set(*(const float *)(pixels[i / vectors] + end)), earlier[i]);
    }
    if (++tap == taps_end)
      break;
    TDL_UNROLL
    for (int i = 0; i < rows * vectors; i++)
      earlier[i] = totals[i];
    __asm__("" : "+m"(memory));
  }
  TDL_UNROLL
  for (int v = 0; v < vectors; v++) {
    const vf biases = vf_load(panel + v * VEC_BYTES);
    const vf scales = vf_load(panel + (vectors + v) * VEC_BYTES);
    TDL_UNROLL
    for (int row = 0; row < rows; row++)
      totals[row * vectors + v] = vf_fma(totals[row * vectors + v], scales, biases);
  }
#else
  TDL_UNROLL
  for (int i = 0; i < rows * vectors; i++)
    totals[i] = vf_load(panel + i % vectors * VEC_BYTES);
  do
    weights = add_tap(totals, pixels, *tap, *tap + (gssize)4 * args->depth, weights, fetch, rows,
                      vectors);
  while (++tap != taps_end);
#endif
  finish_floats(totals, args, first, rows, vectors);
}

TDL_INLINE void gemm(const TdlGemmArgs *args, const int rows, const int vectors) {
  const guint words = (guint)(args->taps * args->depth);
  const guint tiles = (guint)(args->pixels + rows - 1) / rows;
  /* The next weights are fetched with each word if there are any, and the next input otherwise. */
  Fetch fetch = {(guintptr)args};
  guint burst = (guint)args->upcoming_bytes * rows;
  if (args->ahead_bytes > 0) {
    fetch = (Fetch){args->ahead, ((guint)args->ahead_bytes / tiles + words - 1) / words};
  } else if (burst > 0) {
    fetch = (Fetch){args->upcoming, (burst + words - 1) / words};
    burst = 0;
  }
  int done = 0;
  for (guintptr next = args->upcoming, end = next; done + rows <= args->pixels; done += rows) {
    for (end += burst; next < end; next += CACHE_LINE)
      __builtin_prefetch((const void *)next, 0, 2);
    if (args->far_output)
      fetch_tile((guintptr)args->output + done * args->output_stride, args->output_stride, rows,
                 vectors);
    if (args->far_output && args->residual != NULL)
      fetch_tile((guintptr)args->residual + done * args->residual_stride, args->residual_stride,
                 rows, vectors);
    gemm_tile(args, done, &fetch, rows, vectors);
  }
  if (rows > 4 && done + 4 <= args->pixels) {
    gemm_tile(args, done, &fetch, 4, vectors);
    done += 4;
  }
  if (rows > 2 && done + 2 <= args->pixels) {
    gemm_tile(args, done, &fetch, 2, vectors);
    done += 2;
  }
  if (done < args->pixels)
    gemm_tile(args, done, &fetch, 1, vectors);
}

#define DEFINE_GEMM(vectors, rows)                      \
  enum { ROWS_##vectors = (rows) };                     \
  static void gemm_##vectors(const TdlGemmArgs *args) { \
    gemm(args, rows, vectors);                          \
  }

#if VEC_REGISTERS == 32
DEFINE_GEMM(1, 8)
DEFINE_GEMM(2, 8)
DEFINE_GEMM(3, 8)
DEFINE_GEMM(4, 6)
#define GEMM_KERNELS \
  { {gemm_1, ROWS_1}, {gemm_2, ROWS_2}, {gemm_3, ROWS_3}, {gemm_4, ROWS_4}, }
#else
DEFINE_GEMM(1, 8)
DEFINE_GEMM(2, 6)
DEFINE_GEMM(3, 4 - NEEDS_PRODUCT_REGISTER)
#define GEMM_KERNELS \
  { {gemm_1, ROWS_1}, {gemm_2, ROWS_2}, {gemm_3, ROWS_3}, }
#endif

/* Enough independent sums to hide the latency of any processor's multipliers. */
static guint64 spin(int rounds) {
  enum { SUMS = VEC_REGISTERS == 32 ? 24 : 12 };
  static volatile gint32 unknown;
  Sum sums[SUMS];
  TDL_UNROLL
  for (int i = 0; i < SUMS; i++)
    sums[i] = (Sum)vi_set(unknown);
  const vi x = vi_set(unknown);
  for (int round = 0; round < rounds; round++) {
    TDL_UNROLL
    for (int i = 0; i < SUMS; i++)
      sums[i] = dot_pairs(sums[i], x, (vi)sums[(i + 1) % SUMS]);
  }
  TDL_UNROLL
  for (int i = 0; i < SUMS; i++)
    unknown = ((vi)sums[i])[0];
  return (guint64)rounds * SUMS * VEC_LANES * 2;
}
