/* What happens to a tile of float sums, whatever arithmetic gave them. */
#pragma once

#include "backend/cpu/templates/activation.h"

TDL_INLINE void fetch_tile(guintptr pixel, gssize stride, const int rows, const int vectors) {
  for (int row = 0; row < rows; row++, pixel += stride) {
    TDL_UNROLL
    for (gssize at = 0; at < vectors * VEC_BYTES; at += CACHE_LINE)
      __builtin_prefetch((const void *)(pixel + at), 0, 3);
  }
}

TDL_INLINE void add_residual(vf *sums, const TdlGemmArgs *args, int first, int rows, int vectors) {
  const guint8 *residual = args->residual + first * args->residual_stride;
  TDL_UNROLL
  for (int i = 0; i < rows * vectors; i++)
    sums[i] += vf_load(residual + i / vectors * args->residual_stride + i % vectors * VEC_BYTES);
}

/* Each pixel has `vectors` of sums; of the last, at most `last_lanes` are stored. */
TDL_INLINE void store_pixels(const vf *sums, const int pixels, const int vectors, guint8 *output,
                             gssize stride, int last_lanes) {
  TDL_UNROLL
  for (int i = 0; i < pixels * vectors; i++)
    if (i % vectors < vectors - 1)
      vf_store(output + i / vectors * stride + i % vectors * VEC_BYTES, sums[i]);
  output += (vectors - 1) * VEC_BYTES;
  if (G_LIKELY(last_lanes >= VEC_LANES)) {
    TDL_UNROLL
    for (int pixel = 0; pixel < pixels; pixel++)
      vf_store(output + pixel * stride, sums[pixel * vectors + vectors - 1]);
  } else {
    TDL_UNROLL
    for (int pixel = 0; pixel < pixels; pixel++)
      vf_store_part(output + pixel * stride, sums[pixel * vectors + vectors - 1], last_lanes);
  }
}

TDL_INLINE void finish_floats(vf *sums, const TdlGemmArgs *args, int first, int rows, int vectors) {
  if (args->residual != NULL && args->epilogue->residual_first)
    add_residual(sums, args, first, rows, vectors);
  activate(sums, rows * vectors, &args->epilogue->activation);
  if (args->residual != NULL && !args->epilogue->residual_first)
    add_residual(sums, args, first, rows, vectors);

  store_pixels(sums, rows, vectors, args->output + first * args->output_stride, args->output_stride,
               args->channels - (vectors - 1) * VEC_LANES);
}
