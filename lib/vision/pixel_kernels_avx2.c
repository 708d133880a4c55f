#include "vision/pixel_kernels.h"

#include <immintrin.h>

#define INLINE static inline __attribute__((always_inline))
#define TDL_UNROLL _Pragma("GCC unroll 16")

INLINE __m256i load(const void *from) {
  return _mm256_loadu_si256(from);
}

INLINE __m256 load_bytes_as_floats(const guint8 *from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
}

/* Packing works within each half of a vector; this puts its result in order. */
INLINE void store_packed(void *to, __m256i packed) {
  _mm256_storeu_si256(to, _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0)));
}

/* The taps of eight outputs, as pairs of words. Each half of the vector has `n_windows` windows. */
INLINE __m256i pick_taps(const __m256i *windows, int n_windows, __m256i taps) {
  const __m256i first = _mm256_shuffle_epi8(windows[0], taps);
  if (n_windows == 1)
    return first;
  const __m256i second = _mm256_shuffle_epi8(windows[1], taps);
  if (n_windows == 2)
    return _mm256_blend_epi32(first, second, 0xcc);
  const __m256i third = _mm256_shuffle_epi8(windows[2], taps);
  const __m256i fourth = _mm256_shuffle_epi8(windows[3], taps);
  return _mm256_blend_epi32(_mm256_blend_epi32(first, second, 0x22),
                            _mm256_blend_epi32(third, fourth, 0x88), 0xcc);
}

INLINE void scale_row_as(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                         const TdlColumns *columns, int n_components, int n_windows) {
  const int shift = TDL_COLUMN_WEIGHT_BITS - TDL_SAMPLE_BITS;
  const __m256i bias = _mm256_set1_epi32((1 << (shift - 1)) - (128 << TDL_COLUMN_WEIGHT_BITS));
  const gint32 *starts = columns->windows;
  const guint16 *taps = columns->taps;
  const gint16 *weights = columns->weights;
  __m256i offsets[3];
  gint16 *outputs[3];
  TDL_UNROLL
  for (int c = 0; c < n_components; c++) {
    offsets[c] = _mm256_set1_epi16((gint16)columns->offsets[c]);
    outputs[c] = samples[c];
  }

  for (int x = 0, width = columns->width; x < width; x += 16) {
    __m256i sums[3][2];
    TDL_UNROLL
    for (int half = 0; half < 2;
         half++, starts += 2 * (gsize)n_windows, taps += 16, weights += 16) {
      __m256i windows[4];
      TDL_UNROLL
      for (int w = 0; w < n_windows; w++) {
        windows[w] = _mm256_loadu2_m128i((const void *)(row + starts[n_windows + w]),
                                         (const void *)(row + starts[w]));
        /* Every other window, so that they are at most a cache line apart at usual scales. */
        if (w % 2 == 0) {
          __builtin_prefetch(ahead + starts[w]);
          if (n_windows > 1)
            __builtin_prefetch(ahead + starts[n_windows + w]);
        }
      }
      TDL_UNROLL
      for (int c = 0; c < n_components; c++) {
        const __m256i pairs =
            pick_taps(windows, n_windows, _mm256_add_epi16(load(taps), offsets[c]));
        const __m256i sum = _mm256_madd_epi16(pairs, load(weights));
        sums[c][half] = _mm256_srai_epi32(_mm256_add_epi32(sum, bias), shift);
      }
    }
    TDL_UNROLL
    for (int c = 0; c < n_components; c++)
      store_packed(outputs[c] + x, _mm256_packs_epi32(sums[c][0], sums[c][1]));
  }
}

INLINE void scale_components(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                             const TdlColumns *columns, int n_components) {
  if (columns->per_window == 4)
    scale_row_as(samples, row, ahead, columns, n_components, 1);
  else if (columns->per_window == 2)
    scale_row_as(samples, row, ahead, columns, n_components, 2);
  else
    scale_row_as(samples, row, ahead, columns, n_components, 4);
}

static void scale_row(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                      const TdlColumns *columns) {
  if (columns->n_components == 1)
    scale_components(samples, row, ahead, columns, 1);
  else if (columns->n_components == 2)
    scale_components(samples, row, ahead, columns, 2);
  else
    scale_components(samples, row, ahead, columns, 3);
}

INLINE __m256i blend_doubled(const TdlRowPair *pair, __m256i weight, int x) {
  const __m256i upper = load(pair->upper + x);
  const __m256i rise = _mm256_mulhrs_epi16(_mm256_sub_epi16(load(pair->lower + x), upper), weight);
  const __m256i sample = _mm256_add_epi16(upper, rise);
  return _mm256_add_epi16(sample, sample);
}

/* Only the offset can take the sum past 16 bits, and what saturates is far above 255. */
INLINE __m256i mix(const __m256i doubled[3], const __m256i factors[3], __m256i offset) {
  __m256i sum = _mm256_mulhrs_epi16(doubled[0], factors[0]);
  sum = _mm256_add_epi16(sum, _mm256_mulhrs_epi16(doubled[1], factors[1]));
  sum = _mm256_add_epi16(sum, _mm256_mulhrs_epi16(doubled[2], factors[2]));
  return _mm256_srai_epi16(_mm256_adds_epi16(sum, offset), TDL_COLOUR_BITS);
}

INLINE void make_channels(guint8 *const *pixels, const TdlRowPair components[3],
                          const TdlColourMatrix *matrix, int width, int n_channels) {
  const TdlRowPair pairs[3] = {components[0], components[1], components[2]};
  const __m256i offset = _mm256_set1_epi16(matrix->offset);
  __m256i weights[3], factors[3][3];
  guint8 *outputs[3];
  TDL_UNROLL
  for (int c = 0; c < 3; c++)
    weights[c] = _mm256_set1_epi16(pairs[c].weight);
  TDL_UNROLL
  for (int channel = 0; channel < n_channels; channel++) {
    TDL_UNROLL
    for (int c = 0; c < 3; c++)
      factors[channel][c] = _mm256_set1_epi16(matrix->factors[channel][c]);
    outputs[channel] = pixels[channel];
  }

  for (int x = 0; x < width; x += 32) {
    __m256i left[3], right[3];
    TDL_UNROLL
    for (int c = 0; c < 3; c++) {
      left[c] = blend_doubled(&pairs[c], weights[c], x);
      right[c] = blend_doubled(&pairs[c], weights[c], x + 16);
    }
    TDL_UNROLL
    for (int channel = 0; channel < n_channels; channel++)
      store_packed(outputs[channel] + x, _mm256_packus_epi16(mix(left, factors[channel], offset),
                                                             mix(right, factors[channel], offset)));
  }
}

static void make_pixels(guint8 *const *pixels, const TdlRowPair components[3],
                        const TdlColourMatrix *matrix, int width) {
  if (matrix->n_channels == 1)
    make_channels(pixels, components, matrix, width, 1);
  else
    make_channels(pixels, components, matrix, width, 3);
}

static void look_up(guint8 *pixels, const guint8 table[256], int width) {
  for (int x = 0; x < width; x += 32) {
    __m256i index = load(pixels + x), found = _mm256_setzero_si256();
    TDL_UNROLL
    for (int part = 0; part < 256; part += 16) {
      const __m256i entries =
          _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + part)));
      /* An index past this part gains its top bit, and so picks zero. */
      const __m256i within = _mm256_adds_epu8(index, _mm256_set1_epi8(0x70));
      found = _mm256_or_si256(found, _mm256_shuffle_epi8(entries, within));
      index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
    }
    _mm256_storeu_si256((void *)(pixels + x), found);
  }
}

static void add_row(float *sums, const guint8 *row, float weight, int count) {
  int i = 0;
  for (; i + 8 <= count; i += 8) {
    const __m256 weighted = _mm256_mul_ps(_mm256_set1_ps(weight), load_bytes_as_floats(row + i));
    _mm256_storeu_ps(sums + i, _mm256_add_ps(_mm256_loadu_ps(sums + i), weighted));
  }
  tdl_pixel_kernels_c.add_row(sums + i, row + i, weight, count - i);
}

/* Channel c of pixel p belongs at byte 3p + c. Since 3 and 16 have no common factor, one shuffle
 * moves a channel's 16 bytes to their places modulo 16, and blends sort them into three vectors. */
static void interleave(guint8 *packed, guint8 *const pixels[3], int count) {
  static const guint8 spreads[3][16] = {{0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5},
                                        {5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10},
                                        {10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15}};
  const __m128i seconds = _mm_setr_epi8(0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0);
  const __m256i second = _mm256_broadcastsi128_si256(seconds), third = _mm256_slli_si256(second, 1);
  guint8 *rest[3] = {pixels[0], pixels[1], pixels[2]};
  for (; count >= 32; count -= 32, packed += 96) {
    __m256i spread[3], parts[3];
    TDL_UNROLL
    for (int c = 0; c < 3; c++) {
      const __m256i order = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)spreads[c]));
      spread[c] = _mm256_shuffle_epi8(load(rest[c]), order);
      rest[c] += 32;
    }
    TDL_UNROLL
    for (int i = 0; i < 3; i++)
      parts[i] = _mm256_blendv_epi8(_mm256_blendv_epi8(spread[i], spread[(i + 1) % 3], second),
                                    spread[(i + 2) % 3], third);
    _mm256_storeu_si256((void *)packed, _mm256_permute2x128_si256(parts[0], parts[1], 0x20));
    _mm256_storeu_si256((void *)(packed + 32), _mm256_blend_epi32(parts[2], parts[0], 0xf0));
    _mm256_storeu_si256((void *)(packed + 64), _mm256_permute2x128_si256(parts[1], parts[2], 0x31));
  }
  tdl_pixel_kernels_c.interleave(packed, rest, count);
}

/* Three values over and over, as the three vectors that hold eight rounds of them. */
INLINE void repeat_three(__m256 vectors[3], const float values[3]) {
  const float a = values[0], b = values[1], c = values[2];
  vectors[0] = _mm256_setr_ps(a, b, c, a, b, c, a, b);
  vectors[1] = _mm256_setr_ps(c, a, b, c, a, b, c, a);
  vectors[2] = _mm256_setr_ps(b, c, a, b, c, a, b, c);
}

/* Correcting the product by its exact remainder gives the bits of a true division, sooner. */
INLINE __m256 divide(__m256 dividend, __m256 divisor, __m256 inverse) {
  const __m256 estimate = _mm256_mul_ps(dividend, inverse);
  return _mm256_fmadd_ps(_mm256_fnmadd_ps(estimate, divisor, dividend), inverse, estimate);
}

static void normalise(float *reals, const guint8 *pixels, const float mean[3], const float std[3],
                      int count) {
  __m256 means[3], stds[3], inverses[3];
  repeat_three(means, mean);
  repeat_three(stds, std);
  TDL_UNROLL
  for (int i = 0; i < 3; i++)
    inverses[i] = _mm256_div_ps(_mm256_set1_ps(1), stds[i]);
  for (; count >= 24; count -= 24) {
    TDL_UNROLL
    for (int i = 0; i < 3; i++, reals += 8, pixels += 8) {
      const __m256 centred = _mm256_sub_ps(load_bytes_as_floats(pixels), means[i]);
      _mm256_storeu_ps(reals, divide(centred, stds[i], inverses[i]));
    }
  }
  tdl_pixel_kernels_c.normalise(reals, pixels, mean, std, count);
}

const TdlPixelKernels tdl_pixel_kernels_avx2 = {
    .scale_row = scale_row,
    .make_pixels = make_pixels,
    .look_up = look_up,
    .add_row = add_row,
    .interleave = interleave,
    .normalise = normalise,
};
