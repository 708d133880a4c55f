/* The preprocessing kernels in NEON, for AArch64 and ARMv7. */
#include "vision/preprocess/pixel_kernels.h"

#include <string.h>

#include "simd/neon.h"
#include "vision/preprocess/prefetch.h"
#include "vision/preprocess/specialize.h"

/* The taps of four outputs, as pairs of words. */
TDL_INLINE int16x8_t pick_taps(const uint8x16_t *windows, const int n_windows, uint16x8_t taps) {
  const uint32x4_t window_of_output = (uint32x4_t){0, 1, 2, 3} / (guint32)(4 / n_windows);
  uint8x16_t picked = neon_shuffle(windows[0], (uint8x16_t)taps);
  TDL_UNROLL
  for (int w = 1; w < n_windows; w++)
    picked = vbslq_u8((uint8x16_t)(window_of_output == (guint32)w),
                      neon_shuffle(windows[w], (uint8x16_t)taps), picked);
  return (int16x8_t)picked;
}

TDL_INLINE int16x4_t weigh_taps(int16x8_t taps, int16x8_t weights, gboolean words, int spare_bits) {
  if (words)
    taps = (int16x8_t)vshrq_n_u16(vshlq_u16((uint16x8_t)taps, vdupq_n_s16((gint16)spare_bits)),
                                  8 - TDL_SAMPLE_BITS);
  const int32x4_t sums = neon_add_pairs(vmull_s16(vget_low_s16(taps), vget_low_s16(weights)),
                                        vmull_s16(vget_high_s16(taps), vget_high_s16(weights)));
  return words ? vshrn_n_s32(sums, TDL_COLUMN_WEIGHT_BITS)
               : vshrn_n_s32(sums, TDL_COLUMN_WEIGHT_BITS - TDL_SAMPLE_BITS);
}

TDL_INLINE void scale_row_as(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                             const TdlColumns *shared, int n_components, int n_windows,
                             gboolean words) {
  TdlColumns columns = *shared; /* A copy, which stores cannot change. */
  uint16x8_t offsets[3];
  gint16 *outputs[3];
  TDL_UNROLL
  for (int c = 0; c < n_components; c++) {
    offsets[c] = vdupq_n_u16((guint16)(columns.offsets[c] * (words ? TDL_TAP_BOTH_BYTES : 1)));
    outputs[c] = samples[c];
  }

  gssize fetched = 0;
  for (int x = 0; x < columns.width; x += 16) {
    fetched = tdl_prefetch_some(ahead, fetched, columns.n_prefetches, columns.prefetch_step);
    TDL_UNROLL
    for (int index = 0; index < 16; index += 4, columns.taps += 8, columns.weights += 8) {
      uint8x16_t windows[4];
      TDL_UNROLL
      for (int w = 0; w < n_windows; w++)
        windows[w] = vld1q_u8(row + *columns.windows++);
      const uint16x8_t taps = vld1q_u16(columns.taps);
      const int16x8_t weights = vld1q_s16(columns.weights);
      TDL_UNROLL
      for (int c = 0; c < n_components; c++) {
        const int16x8_t picked = pick_taps(windows, n_windows, c == 0 ? taps : taps + offsets[c]);
        vst1_s16(outputs[c] + x + tdl_column_at(index),
                 weigh_taps(picked, weights, words, columns.spare_bits));
      }
    }
  }
}

static void sum_boxes(gint16 *samples, const float *sums, const TdlBoxes *boxes) {
  const gsize length = boxes->length;
  for (int x = 0; x < boxes->width; x += 4) {
    const gint32 *starts = boxes->starts + x;
    const float *weights = boxes->weights + x * length;
    float32x4_t lanes[4][2] = {0};
    for (gsize chunk = 0; chunk < length; chunk += TDL_BOX_CHUNK) {
      TDL_UNROLL
      for (gsize i = 0; i < 8; i++)
        lanes[i / 2][i % 2] += vld1q_f32(sums + starts[i / 2] + chunk + i % 2 * 4) *
                               vld1q_f32(weights + i / 2 * length + chunk + i % 2 * 4);
    }
    float32x4_t pairs[4];
    TDL_UNROLL
    for (int i = 0; i < 4; i++)
      pairs[i] = neon_add_float_pairs(lanes[i][0], lanes[i][1]);
    const float32x4_t totals = neon_add_float_pairs(neon_add_float_pairs(pairs[0], pairs[1]),
                                                    neon_add_float_pairs(pairs[2], pairs[3]));
    vst1_s16(samples + x, vqmovn_s32(vcvtq_s32_f32(totals + 0.5f)));
  }
}

/* Less 128, and doubled to fill the 16 bits. */
TDL_INLINE int16x8_t blend(const TdlRowPair *pair, int x) {
  const int16x8_t upper = vld1q_s16(pair->upper + x);
  const int16x8_t rise = vqrdmulhq_n_s16(vld1q_s16(pair->lower + x) - upper, pair->weight);
  return vshlq_n_s16(upper + rise, 1) ^ G_MININT16;
}

/* Only the last addition can pass 16 bits, and what saturates is far above 255. */
TDL_INLINE uint8x8_t mix(const int16x8_t samples[3], const TdlColourMatrix *matrix,
                         const TdlMatrixShape shape, const int channel) {
  int16x8_t first = vdupq_n_s16(matrix->offset), rest;
  if (shape == TDL_MATRIX_DIAGONAL) {
    rest = vqrdmulhq_n_s16(samples[channel], matrix->factors[0][0]);
  } else {
    const int16x8_t u = vqrdmulhq_n_s16(samples[1], matrix->factors[channel][1]);
    const int16x8_t v = vqrdmulhq_n_s16(samples[2], matrix->factors[channel][2]);
    first += vqrdmulhq_n_s16(samples[0], matrix->factors[0][0]);
    rest = shape == TDL_MATRIX_ONE_ROW || channel == 1 ? u + v : channel == 0 ? v : u;
  }
  return vqshrun_n_s16(vqaddq_s16(first, rest), TDL_COLOUR_BITS);
}

TDL_INLINE void make_channels(guint8 *const *pixels, const TdlRowPair components[3],
                              const TdlColourMatrix *shared, int width, TdlMatrixShape shape) {
  const TdlColourMatrix matrix = *shared;
  const TdlRowPair pairs[3] = {components[0], components[1], components[2]};
  guint8 *const outputs[3] = {pixels[0], pixels[1], pixels[2]};
  for (int x = 0; x < width; x += 8) {
    const int16x8_t samples[3] = {blend(&pairs[0], x), blend(&pairs[1], x), blend(&pairs[2], x)};
    TDL_UNROLL
    for (int channel = 0; channel < 3; channel++)
      if (channel == 0 || shape != TDL_MATRIX_ONE_ROW)
        vst1_u8(outputs[channel] + x, mix(samples, &matrix, shape, channel));
  }
}

static void look_up(guint8 *pixels, const guint8 shared_table[256], int width) {
  /* A copy, which the compiler can keep in registers across stores. */
  guint8 table[256];
  memcpy(table, shared_table, sizeof table);
  for (int x = 0; x < width; x += 16)
    vst1q_u8(pixels + x, neon_look_up(table, pixels + x));
}

TDL_INLINE float32x4x2_t load_eight_as_floats(const guint8 *from) {
  const uint16x8_t words = vmovl_u8(vld1_u8(from));
  return (float32x4x2_t){{vcvtq_f32_u32(vmovl_u16(vget_low_u16(words))),
                          vcvtq_f32_u32(vmovl_u16(vget_high_u16(words)))}};
}

static void sum_rows(float *sums, const guint8 *top, gssize stride, const float *weights,
                     int n_rows, int count) {
  for (; count >= 16; count -= 16, top += 16, sums += 16) {
    float32x4_t totals[4] = {0};
    for (int row = 0; row < n_rows; row++) {
      const guint8 *bytes = top + row * stride;
      tdl_prefetch(bytes, n_rows * stride);
      TDL_UNROLL
      for (gsize i = 0; i < 4; i++)
        totals[i] += weights[row] * load_eight_as_floats(bytes + i / 2 * 8).val[i % 2];
    }
    TDL_UNROLL
    for (gsize i = 0; i < 4; i++)
      vst1q_f32(sums + 4 * i, totals[i]);
  }
  tdl_pixel_kernels_c.sum_rows(sums, top, stride, weights, n_rows, count);
}

static void sum_word_rows(float *sums, const guint8 *top, gssize stride, const float *weights,
                          int n_rows, int count, const TdlSampleType *type) {
  const int16x8_t to_top = vdupq_n_s16((gint16)type->spare_bits);
  for (; count >= 8; count -= 8, top += 16, sums += 8) {
    float32x4_t left = {0}, right = {0};
    for (int row = 0; row < n_rows; row++) {
      tdl_prefetch(top + row * stride, n_rows * stride);
      uint8x16_t bytes = vld1q_u8(top + row * stride);
      if (type->big_endian)
        bytes = vrev16q_u8(bytes);
      const uint16x8_t words =
          vshrq_n_u16(vshlq_u16((uint16x8_t)bytes, to_top), 8 - TDL_SAMPLE_BITS);
      left += weights[row] * vcvtq_f32_u32(vmovl_u16(vget_low_u16(words)));
      right += weights[row] * vcvtq_f32_u32(vmovl_u16(vget_high_u16(words)));
    }
    vst1q_f32(sums, left);
    vst1q_f32(sums + 4, right);
  }
  tdl_pixel_kernels_c.sum_word_rows(sums, top, stride, weights, n_rows, count, type);
}

static void interleave(guint8 *packed, guint8 *const pixels[3], int count) {
  guint8 *rest[3] = {pixels[0], pixels[1], pixels[2]};
  for (; count >= 16; count -= 16, packed += 48, rest[0] += 16, rest[1] += 16, rest[2] += 16) {
    const uint8x16x3_t channels = {{vld1q_u8(rest[0]), vld1q_u8(rest[1]), vld1q_u8(rest[2])}};
    vst3q_u8(packed, channels);
  }
  tdl_pixel_kernels_c.interleave(packed, rest, count);
}

#ifdef __aarch64__
TDL_INLINE float32x4_t remainder_of(float32x4_t dividend, float32x4_t a, float32x4_t b) {
  return vfmsq_f32(dividend, a, b);
}
#else
/* Rounds to 12 bits, which leaves at most 12 over. */
TDL_INLINE float32x4_t upper_half(float32x4_t x) {
  return (float32x4_t)(((uint32x4_t)x + 0x800) & ~0xfffu);
}

/* dividend - a * b without a fused multiply-add: products of halves are exact. */
TDL_INLINE float32x4_t remainder_of(float32x4_t dividend, float32x4_t a, float32x4_t b) {
  const float32x4_t a1 = upper_half(a), a2 = a - a1, b1 = upper_half(b), b2 = b - b1;
  return dividend - a1 * b1 - a1 * b2 - a2 * b1 - a2 * b2;
}
#endif

/* Correcting the product by its exact remainder gives the bits of a true division, sooner. */
TDL_INLINE float32x4_t divide(float32x4_t dividend, float32x4_t divisor, float32x4_t inverse) {
  const float32x4_t estimate = dividend * inverse;
  return neon_multiply_add(remainder_of(dividend, estimate, divisor), inverse, estimate);
}

/* Three values over and over, as the three vectors that hold four rounds of them. */
TDL_INLINE float32x4x3_t repeat_three(float a, float b, float c) {
  return (float32x4x3_t){{{a, b, c, a}, {b, c, a, b}, {c, a, b, c}}};
}

static void normalise(float *reals, const guint8 *pixels, const float mean[3], const float std[3],
                      int count, gssize ahead) {
  const float32x4x3_t means = repeat_three(mean[0], mean[1], mean[2]);
  const float32x4x3_t stds = repeat_three(std[0], std[1], std[2]);
  const float32x4x3_t inverses = repeat_three(1 / std[0], 1 / std[1], 1 / std[2]);
  for (; count >= 24; count -= 24, reals += 24, pixels += 24) {
    tdl_prefetch(reals, ahead);
    tdl_prefetch(reals, ahead + 48);
    const float32x4x2_t values[3] = {load_eight_as_floats(pixels), load_eight_as_floats(pixels + 8),
                                     load_eight_as_floats(pixels + 16)};
    TDL_UNROLL
    for (gsize i = 0; i < 6; i++)
      vst1q_f32(reals + 4 * i, divide(values[i / 2].val[i % 2] - means.val[i % 3], stds.val[i % 3],
                                      inverses.val[i % 3]));
  }
  tdl_pixel_kernels_c.normalise(reals, pixels, mean, std, count, ahead);
}

const TdlPixelKernels tdl_pixel_kernels_neon = {
    .scale_row = scale_row,
    .scale_word_row = scale_word_row,
    .sum_boxes = sum_boxes,
    .make_pixels = make_pixels,
    .look_up = look_up,
    .sum_rows = sum_rows,
    .sum_word_rows = sum_word_rows,
    .interleave = interleave,
    .normalise = normalise,
};
