/* The float16 kernels. Sums are float16 too, but only over short runs, which are added in float32.
 *
 * The including file has included its vector operations, and defined KERNEL_SET, HALF_KERNELS, the
 * type `vh` of 2 * VEC_LANES halves and the type `Inputs` of 8, with these on them:
 *
 * - vh_load(from), vh_zero() and load_inputs(from);
 * - vh_add_product(sum, weights, inputs, i), which adds weights times input i, rounding once;
 * - vh_widen(x, floats), which stores two vf, and narrow_scaled() as in half_narrow.h. */
#pragma once

#include "backend/cpu/templates/float_epilogue.h"

/* No sum passes their product, which is half of the largest float16. */
#define HAS_SCALES 1
#define PIXEL_LENGTH 128
#define WEIGHT_LENGTH 256
#define LARGEST_WEIGHT 256
/* Rounding 64 partial sums costs about what bfloat16 loses on its inputs. */
#define RUN_BYTES 128
#define MAX_TILE_ROWS 8
#define MAX_TILE_VECTORS 3

/* A row has the first input's weights for all outputs, and then the second's. */
#define store_weights store_halves
TDL_INLINE void store_halves(guint8 *row, int width, int channel, vf first, vf second) {
  const vi both = narrow_scaled(first, second, vf_set(1));
  memcpy(row + (gssize)2 * channel, &both, VEC_BYTES / 2);
  memcpy(row + (gssize)2 * (width + channel), (const guint8 *)&both + VEC_BYTES / 2, VEC_BYTES / 2);
}

#include "backend/cpu/templates/half_narrow.h"

#define ADD_INPUT(i)                                            \
  TDL_UNROLL                                                    \
  for (int v = 0; v < vectors; v++, weights += VEC_BYTES) {     \
    const vh line = vh_load(weights);                           \
    TDL_UNROLL                                                  \
    for (int row = 0; row < rows; row++)                        \
      vh_add_product(sums[row * vectors + v], line, x[row], i); \
  }

/* Returns the weights that follow the run's. */
TDL_INLINE const guint8 *sum_run(vh *sums, const guint8 *const *pixels, gssize at, gssize end,
                                 const guint8 *weights, const int rows, const int vectors) {
  TDL_UNROLL
  for (int i = 0; i < rows * vectors; i++)
    sums[i] = vh_zero();
  do {
    Inputs x[MAX_TILE_ROWS];
    TDL_UNROLL
    for (int row = 0; row < rows; row++)
      x[row] = load_inputs(pixels[row] + at);
    /* The instruction takes its lane as a literal. */
    ADD_INPUT(0)
    ADD_INPUT(1)
    ADD_INPUT(2) ADD_INPUT(3) ADD_INPUT(4) ADD_INPUT(5) ADD_INPUT(6) ADD_INPUT(7) at += 16;
    TDL_OPAQUE(at);
    TDL_OPAQUE(weights);
  } while (at != end);
  return weights;
}

/* `totals` has `rows` vectors for each vector of channels. */
TDL_INLINE void finish_tile(const vf *totals, const TdlGemmArgs *args, int first, const int rows,
                            int width) {
  const float *const panel = args->panel;
  TdlGemmArgs column = *args;
  for (int channel = 0; channel < args->channels; channel += VEC_LANES, totals += rows) {
    vf sums[MAX_TILE_ROWS];
    TDL_UNROLL
    for (int row = 0; row < rows; row++)
      sums[row] = vf_fma(totals[row], vf_load(panel + width + channel), vf_load(panel + channel));
    column.channels = args->channels - channel;
    column.output = args->output + channel * sizeof(float);
    column.residual = args->residual != NULL ? args->residual + channel * sizeof(float) : NULL;
    finish_floats(sums, &column, first, rows, 1);
  }
}

TDL_INLINE void gemm_tile(const TdlGemmArgs *args, int first, const int rows, const int vectors) {
  const guint8 *pixels[MAX_TILE_ROWS];
  const guint8 *weights = (const guint8 *)args->panel + VEC_BYTES * 4 * vectors;
  TDL_UNROLL
  for (int row = 0; row < rows; row++)
    pixels[row] = args->input + args->pixel_offsets[first + row];
  /* The registers are full, so the totals stay in memory. */
  vf memory[2 * MAX_TILE_VECTORS * MAX_TILE_ROWS], *totals = memory;
  TDL_OPAQUE(totals);
  TDL_UNROLL
  for (int i = 0; i < 2 * rows * vectors; i++)
    totals[i] = vf_set(0);

  for (int tap = 0; tap < args->taps; tap++) {
    const gssize end = args->tap_offsets[tap] + (gssize)4 * args->depth;
    for (gssize at = args->tap_offsets[tap]; at < end; at += RUN_BYTES) {
      vh sums[MAX_TILE_ROWS * MAX_TILE_VECTORS];
      weights = sum_run(sums, pixels, at, MIN(at + RUN_BYTES, end), weights, rows, vectors);
      TDL_UNROLL
      for (int i = 0; i < rows * vectors; i++) {
        const vf scale = vf_set(*(const float *)(pixels[i / vectors] + end));
        vf run[2], *total = totals + (gssize)(i % vectors) * 2 * rows + i / vectors;
        vh_widen(sums[i], run);
        total[0] = vf_fma(run[0], scale, total[0]);
        total[rows] = vf_fma(run[1], scale, total[rows]);
      }
    }
  }
  finish_tile(totals, args, first, rows, 2 * VEC_LANES * vectors);
}

#define DEFINE_GEMM(vectors, rows)                        \
  enum { ROWS_##vectors = (rows) };                       \
  static void gemm_##vectors(const TdlGemmArgs *args) {   \
    int done = 0;                                         \
    for (; done + (rows) <= args->pixels; done += (rows)) \
      gemm_tile(args, done, rows, vectors);               \
    for (; done + 2 <= args->pixels; done += 2)           \
      gemm_tile(args, done, 2, vectors);                  \
    if (done < args->pixels)                              \
      gemm_tile(args, done, 1, vectors);                  \
  }

DEFINE_GEMM(1, 8)
DEFINE_GEMM(2, 8)
DEFINE_GEMM(3, 6)

static guint64 spin(int rounds) {
  enum { SUMS = 24 };
  static volatile guint8 unknown;
  const guint8 bytes[2 * VEC_BYTES] = {unknown};
  const Inputs x = load_inputs(bytes);
  vh sums[SUMS];
  TDL_UNROLL
  for (int i = 0; i < SUMS; i++)
    sums[i] = vh_load(bytes + i % VEC_LANES);
  for (int round = 0; round < rounds; round++) {
    TDL_UNROLL
    for (int i = 0; i < SUMS; i++)
      vh_add_product(sums[i], sums[(i + 1) % SUMS], x, 0);
  }
  TDL_UNROLL
  for (int i = 0; i < SUMS; i++) {
    vf floats[2];
    vh_widen(sums[i], floats);
    unknown = floats[0][0] > 0;
  }
  return (guint64)rounds * SUMS * VEC_LANES * 2;
}

const TdlHalfKernels HALF_KERNELS = {
    .products = {.name = KERNEL_SET,
                 .lanes = 2 * VEC_LANES,
                 .dot = 2,
                 .gemm = {{gemm_1, ROWS_1}, {gemm_2, ROWS_2}, {gemm_3, ROWS_3}},
                 .spin = spin},
    .arithmetic = "float16",
    .type = "f16",
    .has_scales = TRUE,
    .depth_multiple = 4,
    /* Adding up the runs takes a part of what the lanes give. */
    .gain = 1.8,
    .narrow_pixels = narrow_pixels,
    .narrow_panel = narrow_panel,
};
