/* Narrows pixels and weights to 16 bits. The including file supplies:
 *
 * - narrow_lanes(x), which leaves each lane's 16 bits in the low half of that lane;
 * - narrow_scaled(a, b, factor), which gives the lanes of a and then of b, times the factor;
 * - HAS_SCALES and, if that is 1, the PIXEL_LENGTH, WEIGHT_LENGTH and LARGEST_WEIGHT to scale to.
 */
#pragma once

#include "backend/cpu/half_kernels.h"
#include "backend/cpu/templates/activation.h"

/* Pixels whose lengths are found together. */
#define GROUP 4
typedef float Group __attribute__((vector_size(4 * GROUP)));

/* All bits of the first `count` lanes. */
TDL_INLINE vi first_lanes(int count) {
  static const gint32 indices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return vi_load(indices) < vi_set(count);
}

TDL_INLINE vf load_lanes(const guint8 *from, vi wanted) {
  return (vf)(vi_load(from) & wanted);
}

#if HAS_SCALES
#ifndef group_sums
#define group_sums(x) ((Group){vf_sum((x)[0]), vf_sum((x)[1]), vf_sum((x)[2]), vf_sum((x)[3])})
#define group_sqrt(x) ((Group){sqrtf((x)[0]), sqrtf((x)[1]), sqrtf((x)[2]), sqrtf((x)[3])})
#define group_has_infinity(x) isinf((x)[0] + (x)[1] + (x)[2] + (x)[3])
#endif

/* Covers the squares that are too small for a float, and keeps a length above zero. */
#define LEAST_SQUARES 1e-32f

/* For a pixel whose squares may be too large for a float. */
static G_GNUC_NO_INLINE float scale_of_huge(const guint8 *pixel, int channels) {
  double squares = LEAST_SQUARES;
  for (int i = 0; i < channels; i++) {
    const double x = ((const float *)pixel)[i];
    squares += x * x;
  }
  return (float)(sqrt(squares) / PIXEL_LENGTH);
}

/* What one step of each pixel is worth. It is infinite or NaN if the pixel has such a value. */
TDL_INLINE Group scales_of(const guint8 *const *pixels, int channels) {
  vf squares[GROUP];
  const gssize last = (gssize)((guint)(channels - 1) / VEC_LANES) * VEC_BYTES;
  const vi wanted = first_lanes((int)((guint)(channels - 1) % VEC_LANES) + 1);
  TDL_UNROLL
  for (int i = 0; i < GROUP; i++) {
    const vf x = load_lanes(pixels[i] + last, wanted);
    squares[i] = x * x;
  }
  for (gssize at = 0; at < last; at += VEC_BYTES) {
    TDL_UNROLL
    for (int i = 0; i < GROUP; i++) {
      const vf x = vf_load(pixels[i] + at);
      squares[i] = vf_fma(x, x, squares[i]);
    }
  }
  const Group sums = group_sums(squares) + LEAST_SQUARES;
  if (G_UNLIKELY(group_has_infinity(sums)))
    return (Group){scale_of_huge(pixels[0], channels), scale_of_huge(pixels[1], channels),
                   scale_of_huge(pixels[2], channels), scale_of_huge(pixels[3], channels)};
  return group_sqrt(sums) * (1.0f / PIXEL_LENGTH);
}
#endif

/* Pixels whose scales are all found before any is narrowed, since a scale takes long to come. */
#define BATCH 16

/* `whole` is the bytes of a narrowed pixel that come from pairs of full vectors. */
TDL_INLINE void narrow_batches(TdlNarrowArgs args, const gssize whole) {
  const int rest = args.channels - (int)(whole / 2);
  const gssize end = (gssize)4 * args.depth, second = rest > VEC_LANES ? VEC_BYTES : 0;
  const vi wanted[2] = {first_lanes(rest), first_lanes(rest - VEC_LANES)};
  const guint8 *from = args.input;
  guint8 *to = args.output;
  for (int left = args.pixels; left > 0; left -= BATCH) {
    const int count = MIN(left, BATCH);
#if HAS_SCALES
    float scales[BATCH], factors[BATCH];
    for (int first = 0; first < count; first += GROUP) {
      const guint8 *pixels[GROUP] = {from + first * args.input_stride};
      TDL_UNROLL
      for (int i = 1; i < GROUP; i++)
        pixels[i] = pixels[i - 1] + (first + i < count ? args.input_stride : 0);
      const Group group = scales_of(pixels, args.channels), inverse = 1 / group;
      memcpy(scales + first, &group, sizeof group);
      memcpy(factors + first, &inverse, sizeof inverse);
    }
#endif
    for (int i = 0; i < count; i++) {
      const guint8 *pixel = from + i * args.input_stride;
      guint8 *words = to + i * args.output_stride;
#if HAS_SCALES
      const vf factor = vf_set(factors[i]);
#else
      const vf factor = vf_set(1);
#endif
      for (gssize at = 0; at < whole; at += VEC_BYTES)
        vf_store(words + at, (vf)narrow_scaled(vf_load(pixel + 2 * at),
                                               vf_load(pixel + 2 * at + VEC_BYTES), factor));
      if (whole != end)
        vf_store(words + whole,
                 (vf)narrow_scaled(load_lanes(pixel + 2 * whole, wanted[0]),
                                   load_lanes(pixel + 2 * whole + second, wanted[1]), factor));
#if HAS_SCALES
      *(float *)(words + end) = scales[i];
#endif
    }
    if (left > BATCH) {
      from += BATCH * args.input_stride;
      to += BATCH * args.output_stride;
    }
  }
}

static void narrow_pixels(const TdlNarrowArgs *args) {
  const gssize whole = (gssize)((guint)args->channels / (2 * VEC_LANES)) * VEC_BYTES;
  if (whole == 0)
    narrow_batches(*args, 0);
  else if (whole == VEC_BYTES)
    narrow_batches(*args, VEC_BYTES);
  else if (whole == 2 * VEC_BYTES)
    narrow_batches(*args, 2 * VEC_BYTES);
  else
    narrow_batches(*args, whole);
}

/* Stores the scales of `vectors` of outputs, and gives what to multiply their weights by. */
TDL_INLINE void find_factors(const TdlNarrowPanelArgs *args, int channel, vf *factors,
                             const int vectors) {
#if HAS_SCALES
  const float *const weights = args->floats + args->width + channel;
  vf largest[TDL_MAX_TILE_VECTORS], longest[TDL_MAX_TILE_VECTORS], squares[TDL_MAX_TILE_VECTORS];
  vf nans[TDL_MAX_TILE_VECTORS];
  TDL_UNROLL
  for (gssize v = 0; v < vectors; v++)
    largest[v] = vf_set(1e-30f);
  for (gssize i = 0; i < (gssize)args->taps * args->inputs; i++) {
    TDL_UNROLL
    for (gssize v = 0; v < vectors; v++)
      largest[v] = vf_max(largest[v], absolute(vf_load(weights + i * args->width + v * VEC_LANES)));
  }
  TDL_UNROLL
  for (gssize v = 0; v < vectors; v++) {
    factors[v] = 1 / largest[v];
    longest[v] = nans[v] = vf_set(0);
  }
  for (gssize tap = 0; tap < args->taps; tap++) {
    TDL_UNROLL
    for (gssize v = 0; v < vectors; v++)
      squares[v] = vf_set(0);
    for (gssize i = tap * args->inputs; i < (tap + 1) * args->inputs; i++) {
      TDL_UNROLL
      for (gssize v = 0; v < vectors; v++) {
        const vf x = vf_load(weights + i * args->width + v * VEC_LANES) * factors[v];
        squares[v] = vf_fma(x, x, squares[v]);
      }
    }
    TDL_UNROLL
    for (gssize v = 0; v < vectors; v++) {
      longest[v] = vf_max(longest[v], squares[v]);
      nans[v] += squares[v] * 0;
    }
  }
  TDL_UNROLL
  for (gssize v = 0; v < vectors; v++) {
    const vf step =
        vf_max(vf_sqrt(longest[v]) * (1.0f / WEIGHT_LENGTH), vf_set(1.0f / LARGEST_WEIGHT));
    const vf scales = largest[v] * step + nans[v];
    vf_store((float *)args->panel + args->width + channel + v * VEC_LANES, scales * args->factor);
    factors[v] = 1 / scales;
  }
#else
  TDL_UNROLL
  for (gssize v = 0; v < vectors; v++)
    factors[v] = vf_set(args->factor);
#endif
}

#ifndef store_weights
/* Stores two inputs' weights for the outputs from `channel` on, in their row. */
TDL_INLINE void store_weights(guint8 *row, int width, int channel, vf first, vf second) {
  typedef guint32 Bits __attribute__((vector_size(sizeof(vi))));
  vf_store(row + (gssize)4 * channel,
           (vf)(((Bits)narrow_lanes(first) & 0xffff) | (Bits)narrow_lanes(second) << 16));
}
#endif

TDL_INLINE void narrow_columns(const TdlNarrowPanelArgs *args, int channel, const int vectors) {
  const gssize width = args->width;
  vf factors[TDL_MAX_TILE_VECTORS];
  find_factors(args, channel, factors, vectors);
  guint8 *row = args->panel + (1 + HAS_SCALES) * width * 4;
  for (gssize tap = 0; tap < args->taps; tap++) {
    const float *weights = args->floats + (1 + tap * args->inputs) * width + channel;
    for (int i = 0; i < 2 * args->depth; i += 2, row += width * 4) {
      TDL_UNROLL
      for (gssize v = 0; v < vectors; v++) {
        vf pair[2];
        for (int j = 0; j < 2; j++)
          pair[j] = i + j < args->inputs
                        ? vf_load(weights + (i + j) * width + v * VEC_LANES) * factors[v]
                        : vf_set(0);
        store_weights(row, args->width, channel + (int)v * VEC_LANES, pair[0], pair[1]);
      }
    }
  }
}

static void narrow_panel(const TdlNarrowPanelArgs *shared) {
  const TdlNarrowPanelArgs args = *shared;
  memcpy(args.panel, args.floats, args.width * sizeof(float));
  /* Several vectors at once, since each maximum and sum waits for the one before. */
  int channel = 0;
  for (; channel + TDL_MAX_TILE_VECTORS * VEC_LANES <= args.width;
       channel += TDL_MAX_TILE_VECTORS * VEC_LANES)
    narrow_columns(&args, channel, TDL_MAX_TILE_VECTORS);
  for (; channel < args.width; channel += VEC_LANES)
    narrow_columns(&args, channel, 1);
}
