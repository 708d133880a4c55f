/* The vector pooling kernels. Vectors run along the channels, so every window uses plain loads.
 *
 * Besides what templates/template.h asks, the including file has defined:
 * - vb_load_some and vb_store_some, for 1 to VEC_BYTES bytes, touching no others. Bytes may repeat
 *   or change places, but only within the first `room`, a power of two;
 * - vb_max and vb_repeat, on unsigned bytes;
 * - vi_widen and vf_from_halves, from the start of a vector, and vf_to_halves, to its start. */
#pragma once

#include "backend/cpu/pooling_kernels.h"
#include "backend/cpu/templates/template.h"

#define MAX_BLOCK 4

/* All constant, once inlined. A size of 0 is taken from the run. */
typedef struct {
  TdlPoolingType type;
  gboolean average;
  int size;
} Variant;

/* The bytes of a pixel that one vector of totals stands for. */
TDL_INLINE int vector_span(Variant variant) {
  if (variant.type == TDL_POOLING_BYTES)
    return variant.average ? VEC_LANES : VEC_BYTES;
  return variant.type == TDL_POOLING_F16 ? VEC_BYTES / 2 : VEC_BYTES;
}

TDL_INLINE vb load_cell(Variant variant, const guint8 *from, int bytes, vb flip) {
  const vb cell = vb_load_some(from, bytes, vector_span(variant));
  if (variant.type == TDL_POOLING_BYTES)
    return variant.average ? (vb)vi_widen(cell ^ flip) : (vb)(cell ^ flip);
  return variant.type == TDL_POOLING_F16 ? (vb)vf_from_halves(cell) : cell;
}

TDL_INLINE vb no_cells(Variant variant) {
  return (vb)vf_set(variant.average || variant.type == TDL_POOLING_BYTES ? 0 : -INFINITY);
}

TDL_INLINE vb combine(Variant variant, vb total, vb cell) {
  if (variant.type == TDL_POOLING_BYTES)
    return variant.average ? (vb)vi_add((vi)total, (vi)cell) : vb_max(total, cell);
  return variant.average ? (vb)((vf)total + (vf)cell) : (vb)vf_max((vf)total, (vf)cell);
}

TDL_INLINE vf clamp_floats(vf x, const TdlPoolingFinish *finish) {
  return vf_min(vf_set(finish->max), vf_max(vf_set(finish->min), x));
}

TDL_INLINE vb requantize(vi total, const TdlPoolingFinish *finish) {
  const vf value = vi_to_float(vi_add(total, vi_set(-finish->bias)));
  const vf estimate = (value * finish->inverse + TDL_HALF_ROUNDER) - TDL_HALF_ROUNDER;
  const vf steps = estimate + (value - estimate * finish->divisor) * finish->inverse;
  const vi rounded = vf_round(clamp_floats(steps, finish));
  return vb_narrow(&rounded, 1, finish->zero_point);
}

TDL_INLINE vb make_result(Variant variant, vb total, const TdlPoolingFinish *finish, vb flip) {
  if (variant.type != TDL_POOLING_BYTES) {
    const vf real =
        clamp_floats(variant.average ? (vf)((vf)total * finish->inverse) : (vf)total, finish);
    return variant.type == TDL_POOLING_F16 ? vf_to_halves(real) : (vb)real;
  }
  if (variant.average)
    return requantize((vi)total, finish) ^ flip;
  const int zero = finish->zero_point;
  return vb_clamp(total, (guint8)((int)finish->min + zero), (guint8)((int)finish->max + zero)) ^
         flip;
}

/* Pools `block` vectors of channels of one window. Each holds `bytes`, and the last lies `last`
 * bytes on, so that it may overlap the one before. */
TDL_INLINE void pool_block(Variant variant, const TdlPoolingRun *run, const guint8 *input,
                           guint8 *output, int block, gssize last, int bytes) {
  const int rows = variant.size ? variant.size : run->rows;
  const int columns = variant.size ? variant.size : run->columns;
  const gssize span = vector_span(variant);
  const vb flip = vb_repeat((guint8)run->finish.flip);
  vb totals[MAX_BLOCK], parts[MAX_BLOCK];
  TDL_UNROLL
  for (int v = 0; v < block; v++)
    totals[v] = no_cells(variant);

  for (int row = 0; row < rows && columns > 0; row++) {
    const guint8 *cell = input + row * run->row_step;
    TDL_UNROLL
    for (int v = 0; v < block; v++)
      parts[v] = load_cell(variant, cell + (v + 1 < block ? v * span : last), bytes, flip);
    for (int column = 1; column < columns; column++) {
      cell += run->column_step;
      TDL_UNROLL
      for (int v = 0; v < block; v++)
        parts[v] =
            combine(variant, parts[v],
                    load_cell(variant, cell + (v + 1 < block ? v * span : last), bytes, flip));
    }
    TDL_UNROLL
    for (int v = 0; v < block; v++)
      totals[v] = combine(variant, totals[v], parts[v]);
  }

  TDL_UNROLL
  for (int v = 0; v < block; v++)
    vb_store_some(output + (v + 1 < block ? v * span : last),
                  make_result(variant, totals[v], &run->finish, flip), bytes, (int)span);
}

TDL_INLINE void pool_run(Variant variant, const TdlPoolingRun *shared) {
  /* A copy cannot be changed by the stores, so it stays in registers. */
  const TdlPoolingRun run = *shared;
  const int size = variant.type == TDL_POOLING_BYTES ? 1 : variant.type == TDL_POOLING_F16 ? 2 : 4;
  const gssize span = vector_span(variant), pixel = (gssize)run.channels * size;
  for (int i = 0; i < run.n_outputs; i++) {
    const guint8 *input = run.input + i * run.window_step;
    guint8 *output = run.output + i * run.output_step;
    if (pixel < span) {
      pool_block(variant, &run, input, output, 1, 0, (int)pixel);
      continue;
    }
    /* The last vector ends with the pixel, and does some channels a second time. */
    gssize done = 0;
    for (; pixel - done > (MAX_BLOCK - 1) * span; done += MAX_BLOCK * span)
      pool_block(variant, &run, input + done, output + done, MAX_BLOCK,
                 MIN(pixel - done, MAX_BLOCK * span) - span, (int)span);
    for (; pixel - done > span; done += 2 * span)
      pool_block(variant, &run, input + done, output + done, 2, MIN(pixel - done, 2 * span) - span,
                 (int)span);
    if (done < pixel)
      pool_block(variant, &run, input, output, 1, pixel - span, (int)span);
  }
}

/* The commonest windows are unrolled. */
TDL_INLINE void pool_max(TdlPoolingType type, const TdlPoolingRun *run) {
  if (run->rows == 2 && run->columns == 2)
    pool_run((Variant){type, FALSE, 2}, run);
  else if (run->rows == 3 && run->columns == 3)
    pool_run((Variant){type, FALSE, 3}, run);
  else
    pool_run((Variant){type, FALSE}, run);
}

static void max_bytes(const TdlPoolingRun *run) {
  pool_max(TDL_POOLING_BYTES, run);
}

static void max_f16(const TdlPoolingRun *run) {
  pool_run((Variant){TDL_POOLING_F16, FALSE}, run);
}

static void max_f32(const TdlPoolingRun *run) {
  pool_max(TDL_POOLING_F32, run);
}

static void average_bytes(const TdlPoolingRun *run) {
  pool_run((Variant){TDL_POOLING_BYTES, TRUE}, run);
}

static void average_f16(const TdlPoolingRun *run) {
  pool_run((Variant){TDL_POOLING_F16, TRUE}, run);
}

static void average_f32(const TdlPoolingRun *run) {
  pool_run((Variant){TDL_POOLING_F32, TRUE}, run);
}

const TdlPoolingKernels G_PASTE(tdl_pooling_kernels_, KERNEL_SET) = {
    .name = G_STRINGIFY(KERNEL_SET),
    .max = {max_bytes, max_f16, max_f32},
    .average = {average_bytes, average_f16, average_f32},
};
