#include "vision/preprocess/pixel_kernels.h"

#include <immintrin.h>

#include "simd/unroll.h"
#include "vision/preprocess/prefetch.h"
#include "vision/preprocess/specialize.h"

TDL_INLINE __m256i load(const void *from) {
  return _mm256_loadu_si256(from);
}

TDL_INLINE __m256i load_twice(const void *from) {
  return _mm256_broadcastsi128_si256(_mm_loadu_si128(from));
}

TDL_INLINE __m256 load_bytes_as_floats(const guint8 *from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
}

/* The taps of eight outputs, as pairs of words. Each half of the vector has `n_windows` windows. */
TDL_INLINE __m256i pick_taps(const __m256i *windows, int n_windows, __m256i taps) {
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

TDL_INLINE void scale_row_as(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                             const TdlColumns *columns, int n_components, int n_windows,
                             gboolean words) {
  const int shift = TDL_COLUMN_WEIGHT_BITS - (words ? 0 : TDL_SAMPLE_BITS);
  const __m256i to_top = _mm256_set1_epi16((gint16)(1 << columns->spare_bits));
  const gint32 *starts = columns->windows;
  const guint16 *taps = columns->taps;
  const gint16 *weights = columns->weights;
  __m256i offsets[3];
  gint16 *outputs[3];
  TDL_UNROLL
  for (int c = 0; c < n_components; c++) {
    offsets[c] =
        _mm256_set1_epi16((gint16)(columns->offsets[c] * (words ? TDL_TAP_BOTH_BYTES : 1)));
    outputs[c] = samples[c];
  }

  /* Outputs that share a window in fours never need more than two. */
  const int n_prefetches = n_windows == 1 ? 2 : columns->n_prefetches;
  const gssize prefetch_step = columns->prefetch_step;
  gssize fetched = 0;
  for (int x = 0, width = columns->width; x < width; x += 16) {
    fetched = tdl_prefetch_some(ahead, fetched, n_prefetches, prefetch_step);
    __m256i sums[3][2];
    TDL_UNROLL
    for (int half = 0; half < 2; half++) {
      __m256i windows[4];
      TDL_UNROLL
      for (int w = 0; w < n_windows; w++)
        windows[w] = _mm256_set_m128i(_mm_loadu_si128((const void *)(row + starts[n_windows + w])),
                                      _mm_loadu_si128((const void *)(row + starts[w])));
      const __m256i first_taps = load(taps), pair_weights = load(weights);
      TDL_UNROLL
      for (int c = 0; c < n_components; c++) {
        const __m256i own_taps = c == 0 ? first_taps : _mm256_add_epi16(first_taps, offsets[c]);
        __m256i picked = pick_taps(windows, n_windows, own_taps);
        if (words)
          picked = _mm256_srli_epi16(_mm256_mullo_epi16(picked, to_top), 8 - TDL_SAMPLE_BITS);
        sums[c][half] = _mm256_srai_epi32(_mm256_madd_epi16(picked, pair_weights), shift);
      }
      starts += 2 * (gsize)n_windows;
      taps += 16;
      weights += 16;
    }
    TDL_UNROLL
    for (int c = 0; c < n_components; c++)
      _mm256_storeu_si256((void *)(outputs[c] + x), _mm256_packs_epi32(sums[c][0], sums[c][1]));
  }
}

static void sum_boxes(gint16 *samples, const float *sums, const TdlBoxes *boxes) {
  const gsize length = boxes->length;
  for (int x = 0; x < boxes->width; x += 8) {
    const gint32 *starts = boxes->starts + x;
    const float *weights = boxes->weights + x * length;
    __m256 lanes[8] = {0};
    for (gsize chunk = 0; chunk < length; chunk += TDL_BOX_CHUNK) {
      TDL_UNROLL
      for (int i = 0; i < 8; i++)
        lanes[i] += _mm256_loadu_ps(sums + starts[i] + chunk) *
                    _mm256_loadu_ps(weights + i * length + chunk);
    }
    const __m256 left =
        _mm256_hadd_ps(_mm256_hadd_ps(lanes[0], lanes[1]), _mm256_hadd_ps(lanes[2], lanes[3]));
    const __m256 right =
        _mm256_hadd_ps(_mm256_hadd_ps(lanes[4], lanes[5]), _mm256_hadd_ps(lanes[6], lanes[7]));
    const __m256 totals =
        _mm256_blend_ps(left, right, 0xf0) + _mm256_permute2f128_ps(left, right, 0x21);
    const __m256i whole = _mm256_cvttps_epi32(totals + 0.5f);
    _mm_storeu_si128((void *)(samples + x), _mm_packs_epi32(_mm256_castsi256_si128(whole),
                                                            _mm256_extracti128_si256(whole, 1)));
  }
}

/* Less 128, and doubled to fill the 16 bits. */
TDL_INLINE __m256i blend(const TdlRowPair *pair, __m256i weight, int x) {
  const __m256i upper = load(pair->upper + x);
  const __m256i rise = _mm256_mulhrs_epi16(_mm256_sub_epi16(load(pair->lower + x), upper), weight);
  const __m256i sample = _mm256_add_epi16(upper, rise);
  return _mm256_xor_si256(_mm256_add_epi16(sample, sample), _mm256_set1_epi16(G_MININT16));
}

/* Only the last addition can pass 16 bits, and what saturates is far above 255. */
TDL_INLINE __m256i mix(const __m256i samples[3], __m256i factors[3][3], __m256i offset,
                       TdlMatrixShape shape, int channel) {
  __m256i first, rest;
  if (shape == TDL_MATRIX_DIAGONAL) {
    first = offset;
    rest = _mm256_mulhrs_epi16(samples[channel], factors[0][0]);
  } else {
    const __m256i u = _mm256_mulhrs_epi16(samples[1], factors[channel][1]);
    const __m256i v = _mm256_mulhrs_epi16(samples[2], factors[channel][2]);
    first = _mm256_add_epi16(_mm256_mulhrs_epi16(samples[0], factors[0][0]), offset);
    rest = shape == TDL_MATRIX_ONE_ROW || channel == 1 ? _mm256_add_epi16(u, v)
           : channel == 0                              ? v
                                                       : u;
  }
  return _mm256_srai_epi16(_mm256_adds_epi16(first, rest), TDL_COLOUR_BITS);
}

TDL_INLINE void make_channels(guint8 *const *pixels, const TdlRowPair components[3],
                              const TdlColourMatrix *matrix, int width, TdlMatrixShape shape) {
  const int n_channels = shape == TDL_MATRIX_ONE_ROW ? 1 : 3;
  const TdlRowPair pairs[3] = {components[0], components[1], components[2]};
  const __m256i offset = _mm256_set1_epi16(matrix->offset);
  __m256i weights[3], factors[3][3];
  guint8 *outputs[3];
  TDL_UNROLL
  for (int c = 0; c < 3; c++) {
    weights[c] = _mm256_set1_epi16(pairs[c].weight);
    outputs[c] = pixels[c];
    TDL_UNROLL
    for (int channel = 0; channel < n_channels; channel++)
      factors[channel][c] = _mm256_set1_epi16(matrix->factors[channel][c]);
  }

  for (int x = 0; x < width; x += 32) {
    __m256i words[3][2];
    TDL_UNROLL
    for (int half = 0; half < 2; half++) {
      __m256i samples[3];
      TDL_UNROLL
      for (int c = 0; c < 3; c++)
        samples[c] = blend(&pairs[c], weights[c], x + 16 * half);
      TDL_UNROLL
      for (int channel = 0; channel < n_channels; channel++)
        words[channel][half] = mix(samples, factors, offset, shape, channel);
    }
    TDL_UNROLL
    for (int channel = 0; channel < n_channels; channel++) {
      const __m256i bytes = _mm256_packus_epi16(words[channel][0], words[channel][1]);
      _mm256_storeu_si256((void *)(outputs[channel] + x),
                          _mm256_permute4x64_epi64(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
    }
  }
}

/* A shuffle looks up 16 entries, and gives 0 for a negative index. So with 16 taken off the index
 * at each step, XORing the differences between parts of the table stops at the part that holds it.
 */
static void look_up(guint8 *pixels, const guint8 table[256], int width) {
  __m256i differences[2][8];
  TDL_UNROLL
  for (gsize half = 0; half < 2; half++) {
    __m256i before = _mm256_setzero_si256();
    TDL_UNROLL
    for (gsize part = 0; part < 8; part++) {
      const __m256i entries = load_twice(table + 128 * half + 16 * part);
      differences[half][part] = entries ^ before;
      before = entries;
    }
  }
  for (int x = 0; x < width; x += 32) {
    const __m256i values = load(pixels + x);
    __m256i index = values & _mm256_set1_epi8(0x7f), low = {0}, high = {0};
    TDL_UNROLL
    for (int part = 0; part < 8; part++) {
      low ^= _mm256_shuffle_epi8(differences[0][part], index);
      high ^= _mm256_shuffle_epi8(differences[1][part], index);
      index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
    }
    _mm256_storeu_si256((void *)(pixels + x), _mm256_blendv_epi8(low, high, values));
  }
}

static void sum_rows(float *sums, const guint8 *top, gssize stride, const float *weights,
                     int n_rows, int count) {
  for (; count >= 32; count -= 32, top += 32, sums += 32) {
    __m256 totals[4] = {0};
    for (int row = 0; row < n_rows; row++) {
      const guint8 *bytes = top + row * stride;
      const __m256 weight = _mm256_set1_ps(weights[row]);
      tdl_prefetch(bytes, n_rows * stride);
      TDL_UNROLL
      for (gsize i = 0; i < 4; i++)
        totals[i] += weight * load_bytes_as_floats(bytes + 8 * i);
    }
    TDL_UNROLL
    for (gsize i = 0; i < 4; i++)
      _mm256_storeu_ps(sums + 8 * i, totals[i]);
  }
  tdl_pixel_kernels_c.sum_rows(sums, top, stride, weights, n_rows, count);
}

static void sum_word_rows(float *sums, const guint8 *top, gssize stride, const float *weights,
                          int n_rows, int count, const TdlSampleType *type) {
  const __m256i to_top = _mm256_set1_epi16((gint16)(1 << type->spare_bits));
  for (; count >= 16; count -= 16, top += 32, sums += 16) {
    __m256 left = {0}, right = {0};
    for (int row = 0; row < n_rows; row++) {
      const guint8 *bytes = top + row * stride;
      tdl_prefetch(bytes, n_rows * stride);
      __m256i words = load(bytes);
      if (type->big_endian)
        words = _mm256_slli_epi16(words, 8) | _mm256_srli_epi16(words, 8);
      words = _mm256_srli_epi16(_mm256_mullo_epi16(words, to_top), 8 - TDL_SAMPLE_BITS);
      const __m256 weight = _mm256_set1_ps(weights[row]);
      left += weight * _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm256_castsi256_si128(words)));
      right +=
          weight * _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm256_extracti128_si256(words, 1)));
    }
    _mm256_storeu_ps(sums, left);
    _mm256_storeu_ps(sums + 8, right);
  }
  tdl_pixel_kernels_c.sum_word_rows(sums, top, stride, weights, n_rows, count, type);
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
      spread[c] = _mm256_shuffle_epi8(load(rest[c]), load_twice(spreads[c]));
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
TDL_INLINE void repeat_three(__m256 vectors[3], const float values[3]) {
  const float a = values[0], b = values[1], c = values[2];
  vectors[0] = _mm256_setr_ps(a, b, c, a, b, c, a, b);
  vectors[1] = _mm256_setr_ps(c, a, b, c, a, b, c, a);
  vectors[2] = _mm256_setr_ps(b, c, a, b, c, a, b, c);
}

/* Correcting the product by its exact remainder gives the bits of a true division, sooner. */
TDL_INLINE __m256 divide(__m256 dividend, __m256 divisor, __m256 inverse) {
  const __m256 estimate = _mm256_mul_ps(dividend, inverse);
  return _mm256_fmadd_ps(_mm256_fnmadd_ps(estimate, divisor, dividend), inverse, estimate);
}

static void normalise(float *reals, const guint8 *pixels, const float mean[3], const float std[3],
                      int count, gssize ahead) {
  __m256 means[3], stds[3], inverses[3];
  repeat_three(means, mean);
  repeat_three(stds, std);
  TDL_UNROLL
  for (int i = 0; i < 3; i++)
    inverses[i] = _mm256_div_ps(_mm256_set1_ps(1), stds[i]);
  for (; count >= 24; count -= 24) {
    tdl_prefetch(reals, ahead);
    tdl_prefetch(reals, ahead + 48);
    TDL_UNROLL
    for (int i = 0; i < 3; i++, reals += 8, pixels += 8) {
      const __m256 centred = _mm256_sub_ps(load_bytes_as_floats(pixels), means[i]);
      _mm256_storeu_ps(reals, divide(centred, stds[i], inverses[i]));
    }
  }
  tdl_pixel_kernels_c.normalise(reals, pixels, mean, std, count, ahead);
}

const TdlPixelKernels tdl_pixel_kernels_avx2 = {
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
