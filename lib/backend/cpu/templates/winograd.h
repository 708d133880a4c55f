/* The two transforms of Winograd's F(2x2, 3x3). They only add, so it is about as accurate as the
 * plain sum. */
#pragma once

#include "backend/cpu/templates/activation.h"

TDL_INLINE void transform_inputs(vf *x, const gssize step) {
  const vf a = x[0], b = x[step], c = x[2 * step], d = x[3 * step];
  x[0] = a - c;
  x[step] = b + c;
  x[2 * step] = c - b;
  x[3 * step] = b - d;
}

static void to_winograd(const guint8 *const *pixels, int channels, guint8 *planes,
                        gssize plane_stride) {
  for (gssize at = 0; at < channels * (gssize)sizeof(float); at += VEC_BYTES) {
    vf x[16];
    TDL_UNROLL
    for (int i = 0; i < 16; i++)
      x[i] = vf_load(pixels[i] + at);
    TDL_UNROLL
    for (gssize i = 0; i < 4; i++)
      transform_inputs(x + i, 4);
    TDL_UNROLL
    for (gssize i = 0; i < 4; i++)
      transform_inputs(x + 4 * i, 1);
    TDL_UNROLL
    for (int i = 0; i < 16; i++)
      vf_store(planes + i * plane_stride + at, x[i]);
  }
}

TDL_INLINE void add_pixels(vf *y, const guint8 *const *pixels, gssize at) {
  TDL_UNROLL
  for (int i = 0; i < 4; i++)
    if (pixels[i] != NULL)
      y[i] += vf_load(pixels[i] + at);
}

static void from_winograd(const TdlWinogradArgs *args) {
  for (int channel = 0; channel < args->channels; channel += VEC_LANES) {
    const gssize at = channel * (gssize)sizeof(float);
    vf rows[2][4], y[4];
    TDL_UNROLL
    for (int column = 0; column < 4; column++) {
      vf m[4];
      TDL_UNROLL
      for (int row = 0; row < 4; row++)
        m[row] = vf_load(args->sums + (4 * row + column) * args->plane_stride + at);
      rows[0][column] = m[0] + m[1] + m[2];
      rows[1][column] = m[1] - m[2] - m[3];
    }
    TDL_UNROLL
    for (gssize row = 0; row < 2; row++) {
      const vf *m = rows[row], middle = m[1] + vf_load(args->biases + channel);
      y[2 * row] = m[0] + middle + m[2];
      y[2 * row + 1] = middle - m[2] - m[3];
    }
    if (args->epilogue->residual_first)
      add_pixels(y, args->residuals, at);
    activate(y, 4, &args->epilogue->activation);
    if (!args->epilogue->residual_first)
      add_pixels(y, args->residuals, at);
    TDL_UNROLL
    for (int i = 0; i < 4; i++)
      if (args->outputs[i] != NULL)
        vf_store_up_to(args->outputs[i] + at, y[i], args->channels - channel);
  }
}
