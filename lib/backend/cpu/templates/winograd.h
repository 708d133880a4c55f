/* The transforms of Winograd's algorithms for a 3x3 window. Along one axis, F(2, 3) takes four
 * products for two outputs and F(4, 3) six for four. At stride 2 the odd inputs meet the middle
 * weight plainly, and the even ones meet the outer two by F(2, 2): five products for two outputs.
 * layers/winograd.c has the weights that go with these. */
#pragma once

#include "backend/cpu/templates/activation.h"

#define A1 TDL_WINOGRAD_A
#define B1 TDL_WINOGRAD_B
#define A2 (A1 * A1)
#define B2 (B1 * B1)

TDL_INLINE vf add_times(vf x, float factor, vf y) {
  return vf_fma(vf_set(factor), y, x);
}

TDL_INLINE void transform_inputs(const vf *x, vf *y, const int tile, const int stride) {
  if (stride == 2) {
    y[0] = x[0] - x[2];
    y[1] = x[2];
    y[2] = x[4] - x[2];
    y[3] = x[1];
    y[4] = x[3];
  } else if (tile == 2) {
    y[0] = x[0] - x[2];
    y[1] = x[1] + x[2];
    y[2] = x[2] - x[1];
    y[3] = x[1] - x[3];
  } else {
    const vf even_a = add_times(x[4], -B2, x[2]), odd_a = add_times(x[3], -B2, x[1]);
    const vf even_b = add_times(x[4], -A2, x[2]), odd_b = add_times(x[3], -A2, x[1]);
    y[0] = add_times(even_a, -A2, add_times(x[2], -B2, x[0]));
    y[1] = add_times(even_a, A1, odd_a);
    y[2] = add_times(even_a, -A1, odd_a);
    y[3] = add_times(even_b, B1, odd_b);
    y[4] = add_times(even_b, -B1, odd_b);
    y[5] = add_times(add_times(x[5], -B2, x[3]), -A2, odd_a);
  }
}

TDL_INLINE void transform_sums(const vf *m, vf *y, const int tile, const int stride) {
  if (stride == 2) {
    y[0] = m[0] + m[1] + m[3];
    y[1] = m[1] + m[2] + m[4];
  } else if (tile == 2) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] - m[3];
  } else {
    const vf even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = add_times(odd_a * A1, B1, odd_b);
    y[2] = add_times(even_a * A2, B2, even_b);
    y[3] = add_times(add_times(m[5], A2 * A1, odd_a), B2 * B1, odd_b);
  }
}

TDL_INLINE void to_winograd(const TdlWinogradInputs *shared, const int tile, const int stride) {
  const TdlWinogradInputs args = *shared;
  const int span = (tile - 1) * stride + 3;
  for (int i = 0; i < args.tiles; i++) {
    const int left = args.left + i * tile * stride;
    for (gssize at = 0; at < args.channels * (gssize)sizeof(float); at += VEC_BYTES) {
      vf columns[TDL_MAX_WINOGRAD_SPAN][TDL_MAX_WINOGRAD_SPAN];
      vf x[TDL_MAX_WINOGRAD_SPAN], y[TDL_MAX_WINOGRAD_SPAN];
      for (int column = 0; column < span; column++) {
        if (G_UNLIKELY((guint)(left + column) >= (guint)args.width)) {
          memset(columns[column], 0, span * sizeof(vf));
          continue;
        }
        const gssize offset = (left + column) * args.pixel_stride + at;
        TDL_UNROLL
        for (int row = 0; row < span; row++)
          x[row] = vf_load(args.rows[row] + offset);
        transform_inputs(x, columns[column], tile, stride);
      }
      guint8 *to = args.planes + i * args.tile_stride + at;
      for (int row = 0; row < span; row++) {
        TDL_UNROLL
        for (int column = 0; column < span; column++)
          x[column] = columns[column][row];
        transform_inputs(x, y, tile, stride);
        TDL_UNROLL
        for (int column = 0; column < span; column++, to += args.plane_stride) {
          vf_store(to, y[column]);
          TDL_OPAQUE(to);
        }
      }
    }
  }
}

TDL_INLINE void add_pixels(vf *y, const guint8 *from, gssize stride, int pixels, const int tile) {
  TDL_UNROLL
  for (int i = 0; i < tile; i++)
    if (G_LIKELY(i < pixels))
      y[i] += vf_load(from + i * stride);
}

/* One vector of channels of one row of a tile. */
TDL_INLINE void finish_pixels(vf *y, const TdlWinogradOutputs *args, const TdlEpilogue *epilogue,
                              int row, int left, int channel, const int tile) {
  const gssize at = channel * (gssize)sizeof(float);
  const guint8 *residual = args->residuals[row];
  const int pixels = args->pixels - left;
  TDL_UNROLL
  for (int i = 0; i < tile; i++)
    y[i] += vf_load(args->biases + channel);
  if (residual != NULL && epilogue->residual_first)
    add_pixels(y, residual + left * args->residual_stride + at, args->residual_stride, pixels,
               tile);
  activate(y, tile, &epilogue->activation);
  if (residual != NULL && !epilogue->residual_first)
    add_pixels(y, residual + left * args->residual_stride + at, args->residual_stride, pixels,
               tile);
  guint8 *output = args->outputs[row] + left * args->output_stride + at;
  TDL_UNROLL
  for (int i = 0; i < tile; i++)
    if (G_LIKELY(i < pixels))
      vf_store_up_to(output + i * args->output_stride, y[i], args->channels - channel);
}

TDL_INLINE void from_winograd(const TdlWinogradOutputs *shared, const int tile, const int stride) {
  const TdlWinogradOutputs args = *shared;
  const TdlEpilogue epilogue = *args.epilogue;
  const int span = (tile - 1) * stride + 3;
  for (int left = 0; left < args.pixels; left += tile) {
    for (int channel = 0; channel < args.channels; channel += VEC_LANES) {
      vf rows[TDL_MAX_WINOGRAD_SPAN][TDL_MAX_WINOGRAD_TILE], m[TDL_MAX_WINOGRAD_SPAN];
      gssize at = left / tile * args.tile_stride + channel * (gssize)sizeof(float);
      for (int row = 0; row < span; row++) {
        TDL_UNROLL
        for (int column = 0; column < span; column++, at += args.plane_stride) {
          m[column] = vf_load(args.planes + at);
          TDL_OPAQUE(at);
        }
        transform_sums(m, rows[row], tile, stride);
      }
      vf pixels[TDL_MAX_WINOGRAD_TILE][TDL_MAX_WINOGRAD_TILE], y[TDL_MAX_WINOGRAD_TILE];
      TDL_UNROLL
      for (int column = 0; column < tile; column++) {
        TDL_UNROLL
        for (int row = 0; row < span; row++)
          m[row] = rows[row][column];
        transform_sums(m, pixels[column], tile, stride);
      }
      for (int row = 0; row < args.rows; row++) {
        TDL_UNROLL
        for (int column = 0; column < tile; column++)
          y[column] = pixels[column][row];
        finish_pixels(y, &args, &epilogue, row, left, channel, tile);
      }
    }
  }
}

#undef A1
#undef B1
#undef A2
#undef B2

#define DEFINE_WINOGRAD(tile, stride)                                           \
  static void to_winograd_##tile##_##stride(const TdlWinogradInputs *args) {    \
    to_winograd(args, tile, stride);                                            \
  }                                                                             \
  static void from_winograd_##tile##_##stride(const TdlWinogradOutputs *args) { \
    from_winograd(args, tile, stride);                                          \
  }
DEFINE_WINOGRAD(2, 1)
DEFINE_WINOGRAD(4, 1)
DEFINE_WINOGRAD(2, 2)

#define WINOGRAD_KERNELS                                              \
  .to_winograd = {to_winograd_2_1, to_winograd_4_1, to_winograd_2_2}, \
  .from_winograd = {from_winograd_2_1, from_winograd_4_1, from_winograd_2_2}
