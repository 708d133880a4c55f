/* The plain C kernels, which define the arithmetic. */
#include "vision/preprocess/pixel_kernels.h"

#include <stdlib.h>
#include <string.h>

#include "simd/unroll.h"
#include "vision/preprocess/prefetch.h"

/* Four outputs of one component, from place `index` of the tables. */
TDL_INLINE void scale_four(gint16 *samples, const guint8 *row, const TdlColumns *columns,
                           gsize index, int per_window) {
  const gint32 *windows = columns->windows + index / per_window;
  const guint16 *taps = columns->taps + 2 * index;
  const gint16 *weights = columns->weights + 2 * index;
  TDL_UNROLL
  for (int i = 0; i < 4; i++, taps += 2, weights += 2) {
    const guint8 *window = row + windows[i / per_window];
    const int sum = window[(guint8)taps[0]] * weights[0] + window[(guint8)taps[1]] * weights[1];
    samples[i] = (gint16)(sum >> (TDL_COLUMN_WEIGHT_BITS - TDL_SAMPLE_BITS));
  }
}

static void scale_row(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                      const TdlColumns *columns) {
  gssize fetched = 0;
  for (int index = 0; index < columns->width; index += 4) {
    if (index % 16 == 0)
      fetched = tdl_prefetch_some(ahead, fetched, columns->n_prefetches, columns->prefetch_step);
    for (int c = 0; c < columns->n_components; c++) {
      gint16 *four = samples[c] + tdl_column_at(index);
      if (columns->per_window == 4)
        scale_four(four, row + columns->offsets[c], columns, index, 4);
      else if (columns->per_window == 2)
        scale_four(four, row + columns->offsets[c], columns, index, 2);
      else
        scale_four(four, row + columns->offsets[c], columns, index, 1);
    }
  }
}

static void scale_word_row(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                           const TdlColumns *columns) {
  gssize fetched = 0;
  for (int index = 0; index < columns->width; index++) {
    if (index % 16 == 0)
      fetched = tdl_prefetch_some(ahead, fetched, columns->n_prefetches, columns->prefetch_step);
    const guint16 *taps = columns->taps + 2 * (gsize)index;
    const gint16 *weights = columns->weights + 2 * (gsize)index;
    const guint8 *first = row + columns->windows[index >> (columns->per_window / 2)];
    for (int c = 0; c < columns->n_components; c++) {
      const guint8 *window = first + columns->offsets[c];
      int sum = 0;
      for (int tap = 0; tap < 2; tap++) {
        const int word = window[(guint8)taps[tap]] | window[taps[tap] >> 8] << 8;
        sum += tdl_word_to_sample(word, columns->spare_bits) * weights[tap];
      }
      samples[c][tdl_column_at(index)] = (gint16)(sum >> TDL_COLUMN_WEIGHT_BITS);
    }
  }
}

static void sum_boxes(gint16 *samples, const float *sums, const TdlBoxes *boxes) {
  const float *weights = boxes->weights;
  for (int x = 0; x < boxes->width; x++, weights += boxes->length) {
    const float *box = sums + boxes->starts[x];
    float lanes[TDL_BOX_CHUNK] = {0};
    for (int chunk = 0; chunk < boxes->length; chunk += TDL_BOX_CHUNK)
      for (int i = 0; i < TDL_BOX_CHUNK; i++)
        lanes[i] += box[chunk + i] * weights[chunk + i];
    const float total = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) +
                        ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
    samples[x] = (gint16)MIN((int)(total + 0.5f), G_MAXINT16);
  }
}

/* x86's pmulhrsw and NEON's sqrdmulh. */
static inline int multiply_high(int a, int b) {
  return (a * b + (1 << 14)) >> 15;
}

static inline int blend(TdlRowPair pair, int x) {
  return pair.upper[x] + multiply_high(pair.lower[x] - pair.upper[x], pair.weight);
}

static void make_pixels(guint8 *const *pixels, const TdlRowPair components[3],
                        const TdlColourMatrix *matrix, int width) {
  /* Loops of a fixed length over local arrays are the ones that compilers vectorise unasked. */
  for (int start = 0; start < width; start += TDL_ROW_BLOCK) {
    gint16 doubled[3][TDL_ROW_BLOCK];
    for (int component = 0; component < 3; component++)
      for (int i = 0; i < TDL_ROW_BLOCK; i++)
        doubled[component][i] = (gint16)(2 * blend(components[component], start + i) - 0x8000);

    for (int channel = 0; channel < (matrix->shape == TDL_MATRIX_ONE_ROW ? 1 : 3); channel++) {
      const gint16 *factors = matrix->factors[channel];
      const int first = factors[0], second = factors[1], third = factors[2];
      const int offset = matrix->offset;
      guint8 *block = pixels[channel] + start;
      for (int i = 0; i < TDL_ROW_BLOCK; i++) {
        const int sum = multiply_high(doubled[0][i], first) + multiply_high(doubled[1][i], second) +
                        multiply_high(doubled[2][i], third) + offset;
        block[i] = (guint8)CLAMP(sum >> TDL_COLOUR_BITS, 0, 255);
      }
    }
  }
}

static void look_up(guint8 *pixels, const guint8 table[256], int width) {
  for (int x = 0; x < width; x++)
    pixels[x] = table[pixels[x]];
}

static void sum_rows(float *sums, const guint8 *top, gssize stride, const float *weights,
                     int n_rows, int count) {
  memset(sums, 0, count * sizeof(float));
  for (int row = 0; row < n_rows; row++) {
    const guint8 *bytes = top + row * stride;
    const float weight = weights[row];
    for (int i = 0; i < count; i++)
      sums[i] += weight * (float)bytes[i];
  }
}

static void sum_word_rows(float *sums, const guint8 *top, gssize stride, const float *weights,
                          int n_rows, int count, const TdlSampleType *type) {
  const int low = type->big_endian, spare_bits = type->spare_bits;
  memset(sums, 0, count * sizeof(float));
  for (int row = 0; row < n_rows; row++) {
    const guint8 *bytes = top + row * stride;
    const float weight = weights[row];
    for (int i = 0; i < count; i++, bytes += 2)
      sums[i] += weight * (float)tdl_word_to_sample(bytes[low] | bytes[1 - low] << 8, spare_bits);
  }
}

static void interleave(guint8 *packed, guint8 *const pixels[3], int count) {
  const guint8 *first = pixels[0], *second = pixels[1], *third = pixels[2];
  for (int x = 0; x < count; x++, packed += 3) {
    packed[0] = first[x];
    packed[1] = second[x];
    packed[2] = third[x];
  }
}

static void normalise(float *reals, const guint8 *pixels, const float mean[3], const float std[3],
                      int count, gssize ahead) {
  /* Whole rounds of the three values, and whole vectors of bytes. */
  enum { BLOCK = 48 };
  float means[BLOCK], stds[BLOCK];
  for (int i = 0; i < MIN(count, BLOCK); i++) {
    means[i] = mean[i % 3];
    stds[i] = std[i % 3];
  }
  for (; count >= BLOCK; count -= BLOCK, reals += BLOCK, pixels += BLOCK) {
    guint8 block[BLOCK];
    memcpy(block, pixels, BLOCK);
    tdl_prefetch_every(TDL_CACHE_LINE, reals, ahead, BLOCK * sizeof(float));
    for (int i = 0; i < BLOCK; i++)
      reals[i] = ((float)block[i] - means[i]) / stds[i];
  }
  for (int i = 0; i < count; i++)
    reals[i] = ((float)pixels[i] - means[i]) / stds[i];
}

const TdlPixelKernels tdl_pixel_kernels_c = {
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

void *tdl_rows_new(gsize count, gsize size) {
  gsize bytes;
  void *rows;
  if (!g_size_checked_mul(&bytes, count, size) || posix_memalign(&rows, TDL_CACHE_LINE, bytes) != 0)
    g_error("no memory is left for the rows of a picture");
  return memset(rows, 0, bytes);
}

#ifdef __x86_64__
static gpointer make_sse41_kernels(gpointer unused) {
  static TdlPixelKernels kernels;
  kernels = tdl_pixel_kernels_c;
  tdl_pixel_kernels_add_sse41(&kernels);
  return &kernels;
}
#endif

const TdlPixelKernels *tdl_pixel_kernels(TdlIsa isa) {
#ifdef __x86_64__
  if (tdl_isa_allows(isa, TDL_ISA_AVX2))
    return &tdl_pixel_kernels_avx2;
  static GOnce sse41 = G_ONCE_INIT;
  if (tdl_isa_allows(isa, TDL_ISA_SSE41))
    return g_once(&sse41, make_sse41_kernels, NULL);
#elif defined(TDL_HAVE_NEON)
  if (tdl_isa_allows(isa, TDL_ISA_NEON))
    return &tdl_pixel_kernels_neon;
#endif
  return &tdl_pixel_kernels_c;
}
