/* The float convolution kernels. */
#pragma once

#include "backend/cpu/templates/float_epilogue.h"

typedef vf Sum;
#define PRODUCTS_PER_LANE 1
#define NEEDS_PRODUCT_REGISTER 0
#include "backend/cpu/templates/gemm.h"

TDL_INLINE const guint8 *start_tile(Sum *sums, const TdlGemmArgs *args, int first, int rows,
                                    int vectors) {
  const guint8 *biases = args->panel;
  guintptr output = (guintptr)args->output + first * args->output_stride;
  const gssize stride = args->output_stride;
  if (G_UNLIKELY(args->resumes)) {
    TDL_UNROLL
    for (int row = 0; row < rows; row++, output += stride) {
      TDL_OPAQUE(output);
      TDL_UNROLL
      for (int v = 0; v < vectors; v++)
        sums[row * vectors + v] = vf_load((const guint8 *)output + v * VEC_BYTES);
    }
  } else {
    TDL_UNROLL
    for (int i = 0; i < rows * vectors; i++)
      sums[i] = vf_load(biases + i % vectors * VEC_BYTES);
  }
  /* Sums that resume have just read their own pixels, so they fetch the next tile's. */
  if (args->far_output) {
    fetch_tile(output, stride, rows, vectors);
    if (args->residual != NULL)
      fetch_tile((guintptr)args->residual + first * args->residual_stride, args->residual_stride,
                 rows, vectors);
  }
  return biases + vectors * VEC_BYTES;
}

TDL_INLINE Sum multiply_add(Sum sum, const guint8 *word, Sum weights) {
  float x;
  memcpy(&x, word, sizeof x);
#ifdef vf_add_product
  return vf_add_product(sum, vf_set(x), weights);
#else
  return vf_fma(vf_set(x), weights, sum);
#endif
}

TDL_INLINE void finish_tile(Sum *sums, const TdlGemmArgs *args, int first, int rows, int vectors) {
  finish_floats(sums, args, first, rows, vectors);
}

#define MAX_DEPTHWISE_PIXELS 7

/* Adds one input row to a run of pixels. Only columns within half a window of either end of the
 * run can be padding; those from `begin` to `end` are not. */
TDL_INLINE void depthwise_line(vf *sums, const guint8 *input, gssize input_stride,
                               const guint8 *weights, int begin, int end, const int pixels,
                               const int size, const int stride) {
  const int columns = (pixels - 1) * stride + size;
  vf taps[5];
  TDL_UNROLL
  for (int tap = 0; tap < size; tap++)
    taps[tap] = vf_load(weights + tap * VEC_BYTES);
  TDL_UNROLL
  for (int column = 0; column < columns; column++) {
    if ((column < size / 2 && column < begin) || (column >= columns - size / 2 && column >= end))
      continue;
    const vf x = vf_load(input + column * input_stride);
    TDL_UNROLL
    for (int pixel = 0; pixel < pixels; pixel++) {
      const int tap = column - pixel * stride;
      if (tap >= 0 && tap < size)
        sums[pixel] = vf_fma(x, taps[tap], sums[pixel]);
    }
  }
}

TDL_INLINE void depthwise_run(const TdlDepthwiseArgs *args, int first, const int pixels,
                              const int size, const int stride) {
  const int left = first * stride - args->pad_left, end = args->input_width - left;
  const int channels = args->channels;
  const gssize input_stride = args->input_stride, output_stride = args->output_stride;
  const guint8 *weights = args->weights;
  for (int channel = 0; channel < channels; channel += VEC_LANES) {
    const gssize offset = channel * (gssize)sizeof(float);
    vf sums[MAX_DEPTHWISE_PIXELS];
    TDL_UNROLL
    for (int pixel = 0; pixel < pixels; pixel++)
      sums[pixel] = vf_load(weights);
    weights += VEC_BYTES;
    for (int row = 0; row < size; row++, weights += size * VEC_BYTES)
      if (args->rows[row] != args->padding_row)
        depthwise_line(sums, args->rows[row] + left * input_stride + offset, input_stride, weights,
                       -left, end, pixels, size, stride);
    activate(sums, pixels, &args->epilogue->activation);
    store_pixels(sums, pixels, 1, args->output + first * output_stride + offset, output_stride,
                 channels - channel);
  }
}

/* A 3x3 window's weights fit the registers, so it slides along the row with one vector of channels.
 * Each column is loaded once, and added to the pixels that it feeds. */
TDL_INLINE void slide_3x3(const TdlDepthwiseArgs *args, const int stride,
                          const TdlUnary activation) {
  const int pending = stride == 1 ? 3 : 2, pixels = args->pixels, width = args->input_width;
  const gssize input_stride = args->input_stride, output_stride = args->output_stride;
  const guint8 *const rows[3] = {args->rows[0], args->rows[1], args->rows[2]};
  const guint8 *weights = args->weights;
  /* No hardware prefetcher follows these strides for long, so it reads the next rows in order. */
  guintptr upcoming = args->upcoming;
  for (int channel = 0; channel < args->channels; channel += VEC_LANES) {
    const int lanes = args->channels - channel;
    vf taps[10], sums[3];
    TDL_UNROLL
    for (int i = 0; i < 10; i++, weights += VEC_BYTES)
      taps[i] = vf_load(weights);
    sums[0] = sums[1] = sums[2] = taps[0];
    guint8 *output = args->output + channel * (gssize)sizeof(float);
    int x = (2 - pending) * stride - args->pad_left + 3 - 2 * stride;
    gssize at = x * input_stride + channel * (gssize)sizeof(float);
    for (int pixel = 1 - pending; pixel < pixels; pixel++) {
      TDL_UNROLL
      for (int tap = 3 - stride; tap < 3; tap++, x++, at += input_stride) {
        if (G_UNLIKELY((guint)x >= (guint)width))
          continue;
        TDL_UNROLL
        for (int row = 0; row < 3; row++) {
          const vf cell = vf_load(rows[row] + at);
          TDL_UNROLL
          for (int i = 0; i * stride <= tap; i++)
            sums[i] = vf_fma(cell, taps[1 + 3 * row + tap - i * stride], sums[i]);
        }
      }
      if (G_LIKELY(pixel >= 0)) {
        activate(sums, 1, &activation);
        vf_store_up_to(output, sums[0], lanes);
        output += output_stride;
        if (upcoming != 0) {
          TDL_UNROLL
          for (int i = 0; i < stride * stride; i++, upcoming += VEC_BYTES)
            __builtin_prefetch((const void *)upcoming, 0, 2);
        }
      }
      sums[0] = sums[1];
      sums[1] = pending == 3 ? sums[2] : taps[0];
      sums[2] = taps[0];
    }
  }
}

TDL_INLINE void depthwise(const TdlDepthwiseArgs *args, const int size, const int stride) {
  /* Sliding reads a cache line of each pixel in turn, and takes a few pixels to get going. */
  if (size == 3 && VEC_BYTES == 64 && args->pixels >= 20) {
    const TdlUnary *activation = &args->epilogue->activation;
    if (activation->kind == TDL_UNARY_NONE)
      slide_3x3(args, stride, (TdlUnary){TDL_UNARY_NONE});
    else if (activation->kind == TDL_UNARY_CLIP)
      slide_3x3(args, stride, (TdlUnary){TDL_UNARY_CLIP, activation->alpha, activation->beta});
    else if (activation->kind == TDL_UNARY_SILU)
      slide_3x3(args, stride, (TdlUnary){TDL_UNARY_SILU});
    else
      slide_3x3(args, stride, *activation);
    return;
  }
  int done = 0;
  for (; done + MAX_DEPTHWISE_PIXELS <= args->pixels; done += MAX_DEPTHWISE_PIXELS)
    depthwise_run(args, done, MAX_DEPTHWISE_PIXELS, size, stride);
  for (; done + 3 <= args->pixels; done += 3)
    depthwise_run(args, done, 3, size, stride);
  for (; done < args->pixels; done++)
    depthwise_run(args, done, 1, size, stride);
}

/* Adds `size` neighbouring taps of one row to a run of pixels, whose first column is `left`. */
TDL_INLINE void depthwise_taps(vf *sums, const TdlDepthwiseArgs *args, const guint8 *row, int left,
                               const guint8 *weights, const int size, const int stride) {
  const gssize input_stride = args->input_stride;
  const guint width = args->input_width;
  gssize at = left * input_stride;
  vf taps[4];
  TDL_UNROLL
  for (int tap = 0; tap < size; tap++)
    taps[tap] = vf_load(weights + tap * VEC_BYTES);
  TDL_UNROLL
  for (int column = 0; column < (MAX_DEPTHWISE_PIXELS - 1) * stride + size; column++) {
    if (G_LIKELY((guint)(left + column) < width)) {
      const vf x = vf_load(row + at);
      TDL_UNROLL
      for (int tap = 0; tap < size; tap++) {
        const int from = column - tap;
        if (from >= 0 && from % stride == 0 && from / stride < MAX_DEPTHWISE_PIXELS)
          sums[from / stride] = vf_fma(x, taps[tap], sums[from / stride]);
      }
    }
    at += input_stride;
    TDL_OPAQUE(at);
  }
}

/* A window of any size goes in pieces of a few taps. The last run of a row may be longer than what
 * is left of it. */
TDL_INLINE void depthwise_in_pieces(const TdlDepthwiseArgs *args, const int stride) {
  for (int first = 0; first < args->pixels; first += MAX_DEPTHWISE_PIXELS) {
    const guint8 *weights = args->weights;
    for (int channel = 0; channel < args->channels; channel += VEC_LANES) {
      const gssize offset = channel * (gssize)sizeof(float);
      vf sums[MAX_DEPTHWISE_PIXELS];
      TDL_UNROLL
      for (int pixel = 0; pixel < MAX_DEPTHWISE_PIXELS; pixel++)
        sums[pixel] = vf_load(weights);
      weights += VEC_BYTES;
      for (int y = 0; y < args->height; y++, weights += args->width * VEC_BYTES) {
        const guint8 *row = args->rows[y] + offset;
        for (int tap = 0; tap < args->width && args->rows[y] != args->padding_row;) {
          const int left = first * stride - args->pad_left + tap * args->dilation;
          const int rest = args->dilation == 1 ? args->width - tap : 1;
          const int size = rest < 3 ? 1 : rest % 3 == 0 ? 3 : 4;
          if (size == 4)
            depthwise_taps(sums, args, row, left, weights + tap * VEC_BYTES, 4, stride);
          else if (size == 3)
            depthwise_taps(sums, args, row, left, weights + tap * VEC_BYTES, 3, stride);
          else
            depthwise_taps(sums, args, row, left, weights + tap * VEC_BYTES, 1, stride);
          tap += size;
        }
      }
      activate(sums, MAX_DEPTHWISE_PIXELS, &args->epilogue->activation);
      TDL_UNROLL
      for (int pixel = 0; pixel < MAX_DEPTHWISE_PIXELS; pixel++)
        if (first + pixel < args->pixels)
          vf_store_up_to(args->output + (first + pixel) * args->output_stride + offset, sums[pixel],
                         args->channels - channel);
    }
  }
}

static void depthwise_by_pixels(const TdlDepthwiseArgs *args) {
  for (int pixel = 0; pixel < args->pixels; pixel++) {
    const guint8 *weights = args->weights;
    for (int channel = 0; channel < args->channels; channel += VEC_LANES) {
      const gssize offset = channel * (gssize)sizeof(float);
      vf sum = vf_load(weights);
      weights += VEC_BYTES;
      for (int row = 0; row < args->height; row++) {
        vf line = vf_set(0);
        int x = pixel * args->stride - args->pad_left;
        for (int tap = 0; tap < args->width; tap++, x += args->dilation, weights += VEC_BYTES)
          if (args->rows[row] != args->padding_row && x >= 0 && x < args->input_width)
            line = vf_fma(vf_load(args->rows[row] + x * args->input_stride + offset),
                          vf_load(weights), line);
        sum += line;
      }
      activate(&sum, 1, &args->epilogue->activation);
      vf_store_up_to(args->output + pixel * args->output_stride + offset, sum,
                     args->channels - channel);
    }
  }
}

static void depthwise_any(const TdlDepthwiseArgs *args) {
  if (args->stride == 1)
    depthwise_in_pieces(args, 1);
  else if (args->stride == 2)
    depthwise_in_pieces(args, 2);
  else
    depthwise_by_pixels(args);
}

#include "backend/cpu/templates/winograd.h"

#define MORE_CONV_KERNELS WINOGRAD_KERNELS
#include "backend/cpu/templates/conv_table.h"
