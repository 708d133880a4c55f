/* What the pooling operator asks of an instruction set. */
#pragma once

#include <glib.h>

typedef enum {
  TDL_POOLING_BYTES,
  TDL_POOLING_F16,
  TDL_POOLING_F32,
  TDL_POOLING_N_TYPES
} TdlPoolingType;

/* Adding this to a float, and taking it away again, rounds it to a multiple of one half. */
#define TDL_HALF_ROUNDER 0x1.8p22f

/* How a window's total becomes its result. Bytes are XORed with `flip` when loaded and stored,
 * which makes int8 unsigned.
 *
 * Floats are summed a window row at a time, multiplied by `inverse`, and clamped.
 *
 * A sum of bytes is divided in float32. ORC has no exact division on NEON, and a product with the
 * inverse can miss a half, so the product is only an estimate that its remainder corrects:
 *
 *   value = total - bias
 *   estimate = value * inverse, rounded to a multiple of one half
 *   steps = estimate + (value - estimate * divisor) * inverse
 *
 * The steps are clamped, rounded with halves going to even, and added to the zero point. */
typedef struct {
  float divisor, inverse;
  float min, max; /* For bytes, whole steps from the zero point. */
  int bias, zero_point, flip;
} TdlPoolingFinish;

/* Neighbouring outputs whose windows hold the same number of real cells. Steps are in bytes. */
typedef struct {
  const guint8 *input; /* The first cell of the first window. */
  int rows, columns;
  gssize row_step, column_step, window_step;
  guint8 *output;
  gssize output_step;
  int n_outputs, channels;
  TdlPoolingFinish finish;
  /* `scratch_rows` rows, each with four bytes for every channel of MAX(n_outputs, columns) pixels.
   */
  void *scratch;
} TdlPoolingRun;

typedef void (*TdlPoolingKernel)(const TdlPoolingRun *run);

typedef struct {
  const char *name;
  int scratch_rows;
  TdlPoolingKernel max[TDL_POOLING_N_TYPES], average[TDL_POOLING_N_TYPES];
} TdlPoolingKernels;

extern const TdlPoolingKernels tdl_pooling_kernels_orc, tdl_pooling_kernels_avx2,
    tdl_pooling_kernels_avx512, tdl_pooling_kernels_neon;
