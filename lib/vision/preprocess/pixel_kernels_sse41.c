/* The kernels that need byte shuffles or rounding products, for processors without AVX2. The
 * compiler does as well on the others. pixel_kernels_avx2.c explains the methods. */
#include "vision/preprocess/pixel_kernels.h"

#include <smmintrin.h>

#include "simd/unroll.h"
#include "vision/preprocess/prefetch.h"
#include "vision/preprocess/specialize.h"

TDL_INLINE __m128i load(const void *from) {
  return _mm_loadu_si128(from);
}

/* The taps of four outputs, as pairs of words. */
TDL_INLINE __m128i pick_taps(const guint8 *row, const gint32 *starts, int n_windows, __m128i taps) {
  __m128i picks[4];
  TDL_UNROLL
  for (int w = 0; w < n_windows; w++)
    picks[w] = _mm_shuffle_epi8(load(row + starts[w]), taps);
  if (n_windows < 4)
    return n_windows == 1 ? picks[0] : _mm_blend_epi16(picks[0], picks[1], 0xf0);
  return _mm_blend_epi16(_mm_blend_epi16(picks[0], picks[1], 0x0c),
                         _mm_blend_epi16(picks[2], picks[3], 0xc0), 0xf0);
}

TDL_INLINE void scale_row_as(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                             const TdlColumns *shared, int n_components, int n_windows,
                             gboolean words) {
  const TdlColumns columns = *shared; /* A copy, which stores cannot change. */
  const int shift = TDL_COLUMN_WEIGHT_BITS - (words ? 0 : TDL_SAMPLE_BITS);
  const __m128i to_top = _mm_set1_epi16((gint16)(1 << columns.spare_bits));
  gssize fetched = 0;
  for (int c = 0; c < n_components; c++) {
    const __m128i offset =
        _mm_set1_epi16((gint16)(columns.offsets[c] * (words ? TDL_TAP_BOTH_BYTES : 1)));
    gint16 *output = samples[c];
    for (gssize x = 0; x < columns.width; x += 16) {
      if (c == 0)
        fetched = tdl_prefetch_some(ahead, fetched, columns.n_prefetches, columns.prefetch_step);
      __m128i sums[4];
      TDL_UNROLL
      for (gssize group = 0; group < 4; group++) {
        const gssize first = 2 * (x + 4 * group);
        __m128i picked = pick_taps(row, columns.windows + (x / 4 + group) * n_windows, n_windows,
                                   _mm_add_epi16(load(columns.taps + first), offset));
        if (words)
          picked = _mm_srli_epi16(_mm_mullo_epi16(picked, to_top), 8 - TDL_SAMPLE_BITS);
        sums[group] = _mm_srai_epi32(_mm_madd_epi16(picked, load(columns.weights + first)), shift);
      }
      _mm_storeu_si128((void *)(output + x), _mm_packs_epi32(sums[0], sums[2]));
      _mm_storeu_si128((void *)(output + x + 8), _mm_packs_epi32(sums[1], sums[3]));
    }
  }
}

/* Less 128, and doubled to fill the 16 bits. */
TDL_INLINE __m128i blend(const TdlRowPair *pair, int x) {
  const __m128i upper = load(pair->upper + x);
  const __m128i rise =
      _mm_mulhrs_epi16(_mm_sub_epi16(load(pair->lower + x), upper), _mm_set1_epi16(pair->weight));
  const __m128i sample = _mm_add_epi16(upper, rise);
  return _mm_add_epi16(sample, sample) ^ _mm_set1_epi16(G_MININT16);
}

TDL_INLINE __m128i mix(const __m128i samples[3], const TdlColourMatrix *matrix,
                       TdlMatrixShape shape, int channel) {
  __m128i parts[3], first = _mm_set1_epi16(matrix->offset), rest;
  TDL_UNROLL
  for (int c = 0; c < 3; c++)
    parts[c] = _mm_mulhrs_epi16(samples[c], _mm_set1_epi16(matrix->factors[c ? channel : 0][c]));
  if (shape == TDL_MATRIX_DIAGONAL) {
    rest = _mm_mulhrs_epi16(samples[channel], _mm_set1_epi16(matrix->factors[0][0]));
  } else {
    first = _mm_add_epi16(first, parts[0]);
    rest = shape == TDL_MATRIX_ONE_ROW || channel == 1 ? _mm_add_epi16(parts[1], parts[2])
                                                       : parts[channel == 0 ? 2 : 1];
  }
  return _mm_srai_epi16(_mm_adds_epi16(first, rest), TDL_COLOUR_BITS);
}

TDL_INLINE void make_channels(guint8 *const *pixels, const TdlRowPair components[3],
                              const TdlColourMatrix *shared, int width, TdlMatrixShape shape) {
  const TdlColourMatrix matrix = *shared;
  const int n_channels = shape == TDL_MATRIX_ONE_ROW ? 1 : 3;
  const TdlRowPair pairs[3] = {components[0], components[1], components[2]};
  for (int x = 0; x < width; x += 16) {
    __m128i left[3], right[3];
    TDL_UNROLL
    for (int c = 0; c < 3; c++) {
      left[c] = blend(&pairs[c], x);
      right[c] = blend(&pairs[c], x + 8);
    }
    TDL_UNROLL
    for (int channel = 0; channel < n_channels; channel++)
      _mm_storeu_si128((void *)(pixels[channel] + x),
                       _mm_packus_epi16(mix(left, &matrix, shape, channel),
                                        mix(right, &matrix, shape, channel)));
  }
}

static void interleave(guint8 *packed, guint8 *const pixels[3], int count) {
  static const guint8 spreads[3][16] = {{0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5},
                                        {5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10},
                                        {10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15}};
  const __m128i second = _mm_setr_epi8(0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0);
  const __m128i third = _mm_slli_si128(second, 1);
  guint8 *rest[3] = {pixels[0], pixels[1], pixels[2]};
  for (; count >= 16; count -= 16) {
    __m128i spread[3];
    TDL_UNROLL
    for (int c = 0; c < 3; c++) {
      spread[c] = _mm_shuffle_epi8(load(rest[c]), load(spreads[c]));
      rest[c] += 16;
    }
    TDL_UNROLL
    for (int i = 0; i < 3; i++, packed += 16)
      _mm_storeu_si128((void *)packed,
                       _mm_blendv_epi8(_mm_blendv_epi8(spread[i], spread[(i + 1) % 3], second),
                                       spread[(i + 2) % 3], third));
  }
  for (int i = 0; i < 3 * count; i++)
    packed[i] = rest[i % 3][i / 3];
}

void tdl_pixel_kernels_add_sse41(TdlPixelKernels *kernels) {
  kernels->scale_row = scale_row;
  kernels->scale_word_row = scale_word_row;
  kernels->make_pixels = make_pixels;
  kernels->interleave = interleave;
}
