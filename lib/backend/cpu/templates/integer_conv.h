/* The 8-bit convolution kernels. */
#pragma once

#include "backend/cpu/templates/template.h"

typedef vi Sum;
#define PRODUCTS_PER_LANE VEC_DOT
#define NEEDS_PRODUCT_REGISTER (VEC_DOT == 2)
#include "backend/cpu/templates/gemm.h"

TDL_INLINE const guint8 *start_tile(Sum *sums, const TdlGemmArgs *args, int first, int rows,
                                    int vectors) {
  const guint8 *biases = args->panel;
  TDL_UNROLL
  for (int i = 0; i < rows * vectors; i++)
    sums[i] = vi_load(biases + i % vectors * VEC_BYTES);
  if (VEC_DOT == 4 && args->pixel_bias != NULL) {
    TDL_UNROLL
    for (int i = 0; i < rows * vectors; i++)
      sums[i] = vi_add(sums[i], vi_set(args->pixel_bias[first + i / vectors]));
  }
  return biases + 2 * VEC_BYTES * vectors;
}

TDL_INLINE Sum multiply_add(Sum sum, const guint8 *word, Sum weights) {
  gint32 x;
  memcpy(&x, word, sizeof x);
  return vi_dot(sum, vi_set(x), weights);
}

TDL_INLINE void rescale(vi *sums, const guint8 *scales, const int count) {
  TDL_UNROLL
  for (int v = 0; v < count; v++)
    sums[v] = vf_round(vi_to_float(sums[v]) * vf_load(scales + v * VEC_BYTES));
}

/* One loop for all tiles: such layers are few, or have long sums. */
static __attribute__((noinline)) void store_reals(const Sum *sums, const TdlGemmArgs *shared,
                                                  int first, int rows, int vectors) {
  typedef guint32 Unsigned __attribute__((vector_size(sizeof(vi))));
  const TdlGemmArgs args = *shared;
  const TdlRealResults reals = *args.reals;
  for (int v = 0, channel = 0; v < vectors; v++, channel += VEC_LANES) {
    const vi offsets = (vi)((Unsigned)vi_load(reals.weight_sums + channel) * (guint32)-reals.zero);
    const vf scales = vf_load((const guint8 *)args.panel + (vectors + v) * VEC_BYTES) * reals.scale;
    const vf biases = vf_load(reals.biases + channel);
    for (gssize row = 0; row < rows; row++) {
      vi sum = vi_add(sums[row * vectors + v], offsets);
      if (reals.weight_offsets != NULL)
        sum = vi_add(sum, (vi)((Unsigned)vi_load(reals.weight_offsets + channel) *
                               (guint32)reals.pixel_sums[first + row]));
      vf x = vf_fma(vi_to_float(sum), scales, biases);
      if (args.residual != NULL)
        x += vf_load(args.residual + (first + row) * args.residual_stride + v * VEC_BYTES);
      vf_store_up_to(args.output + (first + row) * args.output_stride + v * VEC_BYTES, x,
                     args.channels - channel);
    }
  }
}

TDL_INLINE void finish_tile(Sum *sums, const TdlGemmArgs *args, int first, int rows, int vectors) {
  if (args->reals != NULL) {
    /* A copy, so that the sums themselves stay in registers. */
    Sum stored[MAX_TILE_ROWS * TDL_MAX_TILE_VECTORS];
    TDL_UNROLL
    for (int i = 0; i < rows * vectors; i++)
      stored[i] = sums[i];
    store_reals(stored, args, first, rows, vectors);
    return;
  }
  const TdlEpilogue epilogue = *args->epilogue;
  const guint8 *scales = (const guint8 *)args->panel + vectors * VEC_BYTES;
  const gssize stride = args->output_stride;
  const int channels = args->channels;
  TDL_ASSUME(channels > (vectors - 1) * VEC_LANES && channels <= vectors * VEC_LANES);
  guint8 *output = args->output + first * stride;
#ifdef vb_store_pieces
  /* Narrow pixels share a vector of bytes. */
  const int together = 4 / vectors;
  if (together > 1 && rows % together == 0) {
    TDL_UNROLL
    for (gssize row = 0; row < rows; row++)
      rescale(sums + row * vectors, scales, vectors);
    TDL_UNROLL
    for (gssize row = 0; row < rows; row += together) {
      const vb bytes = vb_narrow(sums + row * vectors, 4, epilogue.zero);
      vb_store_pieces(output + row * stride, stride, vb_clamp(bytes, epilogue.min, epilogue.max),
                      together, channels);
    }
    return;
  }
#endif
  TDL_UNROLL
  for (int row = 0; row < rows; row++, output += stride, sums += vectors) {
    rescale(sums, scales, vectors);
    const vb bytes = vb_narrow(sums, vectors, epilogue.zero);
    vb_store_part(output, vb_clamp(bytes, epilogue.min, epilogue.max), channels);
  }
}

/* A depthwise kernel takes a block of channels at a time. vi_interleave() puts VEC_DOT rows of a
 * column in each lane, so one vi_dot() multiplies them all. */
#define BLOCK_CHANNELS (VEC_DOT * VEC_LANES)
#define BLOCK_BYTES (VEC_DOT * VEC_BYTES)
#define ROW_GROUPS(height) (((height) + VEC_DOT - 1) / VEC_DOT)

typedef struct {
  vi vectors[VEC_DOT];
} Block;

TDL_INLINE Block load_block(const guint8 *from) {
  Block block;
  TDL_UNROLL
  for (int v = 0; v < VEC_DOT; v++)
    block.vectors[v] = vi_load(from + v * VEC_BYTES);
  return block;
}

/* `count` rows of column `x`, or zero points where that is padding. */
TDL_INLINE Block load_column(const TdlDepthwiseArgs *args, const guint8 *const *rows, int count,
                             int x, int channel) {
  Block column;
  if (G_LIKELY((guint)x < (guint)args->input_width)) {
    const guint8 *cells[VEC_DOT];
    TDL_UNROLL
    for (int row = 0; row < VEC_DOT; row++)
      cells[row] = rows[MIN(row, count - 1)] + (x * args->input_stride + channel);
    vi_interleave(cells, count, column.vectors);
  } else {
    TDL_UNROLL
    for (int v = 0; v < VEC_DOT; v++)
      column.vectors[v] =
          vi_set((gint32)(args->input_zero * (VEC_DOT == 4 ? 0x01010101u : 0x10001u)));
  }
  return column;
}

TDL_INLINE void add_products(Block *sums, const Block *column, int count, Block weights) {
  TDL_UNROLL
  for (int v = 0; v < VEC_DOT; v++)
    sums->vectors[v] =
        vi_dot_first(sums->vectors[v], column->vectors[v], weights.vectors[v], count);
}

/* Adds the products with the weights' offset. */
TDL_INLINE void add_offset(Block *sums, const Block *column, gint8 offset, int count) {
  const vi weights = vi_set((gint32)((guint8)offset * (0x01010101u >> (32 - 8 * count))));
  TDL_UNROLL
  for (int v = 0; v < VEC_DOT; v++)
    sums->vectors[v] = vi_dot(sums->vectors[v], column->vectors[v], weights);
}

TDL_INLINE void store_block(Block sums, const guint8 *scales, const TdlEpilogue *epilogue,
                            guint8 *output, int channels) {
  rescale(sums.vectors, scales, VEC_DOT);
  const vb bytes = vb_narrow_interleaved(sums.vectors, epilogue->zero);
  vb_store_part(output, vb_clamp(bytes, epilogue->min, epilogue->max), channels);
}

/* Slides along the row. Each column is loaded once, and added to the few pixels that it feeds. */
TDL_INLINE void depthwise_block(const TdlDepthwiseArgs *args, const TdlEpilogue *epilogue,
                                const guint8 *weights, int channel, const int size,
                                const int stride, const gboolean has_offset) {
  const int pending = (size + stride - 1) / stride;
  const int channels = MIN(args->channels - channel, BLOCK_CHANNELS);
  /* Whether the weights can stay in registers. */
  const gboolean held = size == 3 && VEC_REGISTERS == 32;
  Block sums[5], taps[3 * ROW_GROUPS(3)];
  TDL_UNROLL
  for (int i = 0; held && i < 3 * ROW_GROUPS(3); i++)
    taps[i] = load_block(weights + (2 + i) * BLOCK_BYTES);
  TDL_UNROLL
  for (int i = 0; i < pending; i++)
    sums[i] = load_block(weights);

  for (int pixel = 1 - pending; pixel < args->pixels; pixel++) {
    TDL_UNROLL
    for (int tap = size - stride; tap < size; tap++) {
      TDL_UNROLL
      for (int group = 0; group < ROW_GROUPS(size); group++) {
        const int count = MIN(size - group * VEC_DOT, VEC_DOT);
        const Block column = load_column(args, &args->rows[(gssize)group * VEC_DOT], count,
                                         pixel * stride - args->pad_left + tap, channel);
        TDL_UNROLL
        for (int i = 0; i * stride <= tap; i++) {
          const int index = (tap - i * stride) * ROW_GROUPS(size) + group;
          add_products(&sums[i], &column, count,
                       held ? taps[index] : load_block(weights + (2 + index) * BLOCK_BYTES));
          if (has_offset)
            add_offset(&sums[i], &column, args->weight_offset, count);
        }
      }
    }
    if (pixel >= 0)
      store_block(sums[0], weights + BLOCK_BYTES, epilogue,
                  args->output + pixel * args->output_stride + channel, channels);
    TDL_UNROLL
    for (int i = 0; i < pending; i++)
      sums[i] = i + 1 < pending ? sums[i + 1] : load_block(weights);
  }
}

TDL_INLINE void depthwise(const TdlDepthwiseArgs *shared, const int size, const int stride) {
  /* Copies, so that the compiler need not read them again after each store of bytes. */
  TdlDepthwiseArgs args;
  memcpy(&args.input_stride, &shared->input_stride,
         sizeof args - offsetof(TdlDepthwiseArgs, input_stride));
  TDL_UNROLL
  for (int row = 0; row < size; row++)
    args.rows[row] = shared->rows[row];
  const TdlEpilogue epilogue = *args.epilogue;

  const guint8 *weights = args.weights;
  for (int channel = 0; channel < args.channels; channel += BLOCK_CHANNELS) {
    if (VEC_DOT == 4 && args.weight_offset != 0)
      depthwise_block(&args, &epilogue, weights, channel, size, stride, TRUE);
    else
      depthwise_block(&args, &epilogue, weights, channel, size, stride, FALSE);
    weights += (2 + size * ROW_GROUPS(size)) * BLOCK_BYTES;
  }
}

static void depthwise_any(const TdlDepthwiseArgs *args) {
  for (int pixel = 0; pixel < args->pixels; pixel++) {
    const guint8 *weights = args->weights;
    for (int channel = 0; channel < args->channels; channel += BLOCK_CHANNELS) {
      Block sums = load_block(weights);
      const guint8 *scales = weights + BLOCK_BYTES;
      weights += 2 * BLOCK_BYTES;
      for (int tap = 0; tap < args->width; tap++) {
        const int x = pixel * args->stride - args->pad_left + tap * args->dilation;
        for (int row = 0; row < args->height; row += VEC_DOT, weights += BLOCK_BYTES) {
          const int count = MIN(args->height - row, VEC_DOT);
          const Block column = load_column(args, &args->rows[row], count, x, channel);
          add_products(&sums, &column, count, load_block(weights));
          if (VEC_DOT == 4 && args->weight_offset != 0)
            add_offset(&sums, &column, args->weight_offset, count);
        }
      }
      store_block(sums, scales, args->epilogue,
                  args->output + pixel * args->output_stride + channel,
                  MIN(args->channels - channel, BLOCK_CHANNELS));
    }
  }
}

#include "backend/cpu/templates/conv_table.h"
