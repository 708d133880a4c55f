/* The row kernels of preprocessing. Every instruction set gives the same bits.
 *
 * A row goes from the frame's bytes to *samples*, one row for each component, at the target's
 * width; then to *pixels*, one row of bytes for each of the model's channels; then to the input.
 * A sample is an int16 with TDL_SAMPLE_BITS of fraction. */
#pragma once

#include "simd/isa.h"
#include "vision/pixel_format.h"

#define TDL_SAMPLE_BITS 7
#define TDL_COLUMN_WEIGHT_BITS 14
#define TDL_ROW_WEIGHT_BITS 15
#define TDL_MATRIX_BITS 13
#define TDL_COLOUR_BITS 6
/* Rows of samples and of pixels are padded to a multiple of this many. */
#define TDL_ROW_BLOCK 32
#define TDL_WINDOW_BYTES 16

/* How bilinear scaling reads a source row. Vector gathers are slow, so neighbouring outputs share
 * a window of 16 bytes, from which one shuffle picks their taps. The tables list the outputs in
 * the order of tdl_column_at(). */
typedef struct {
  int width;      /* Padded. */
  int per_window; /* The outputs that share a window: 4, 2 or 1. */
  int n_components;
  int offsets[3];  /* Of each component from the first, to be added to the taps. */
  gint32 *windows; /* Where each window starts in the row. */
  /* For each output's two taps, the places in the window of the low byte and the high byte. A
   * sample of one byte has TDL_TAP_HIGH_BIT for the latter, which makes a byte shuffle clear it. */
  guint16 *taps;
  gint16 *weights; /* For each output, those of its two taps. */
  /* For every 16 outputs, so many prefetches so many bytes apart. They must reach every cache line
   * of the row, since one that is missed costs as much as many that are fetched. */
  int n_prefetches, prefetch_step;
  int spare_bits; /* As in TdlSampleType. */
} TdlColumns;

#define TDL_TAP_HIGH_BIT 0x8000
/* Times an offset, this moves both bytes of a tap. */
#define TDL_TAP_BOTH_BYTES 0x101

/* A word of the frame as a sample. */
static inline int tdl_word_to_sample(int word, int spare_bits) {
  return (guint16)(word << spare_bits) >> (8 - TDL_SAMPLE_BITS);
}

/* Of every four groups of four, the middle two change places. Packing two vectors undoes that. */
static inline int tdl_column_at(int index) {
  return (index & ~12) | (index & 4) << 1 | (index & 8) >> 1;
}

#define TDL_BOX_CHUNK 8

/* How a box filter reads a row of sums. Each output is a dot product over neighbouring sums, in
 * which those of other components weigh nothing. */
typedef struct {
  int width;  /* Padded. */
  int length; /* Of each product: a multiple of TDL_BOX_CHUNK. */
  gint32 *starts;
  float *weights; /* They add up to the factor that makes a sum a sample. */
} TdlBoxes;

/* A component's samples lie `weight` of the way from the upper row to the lower. */
typedef struct {
  const gint16 *upper, *lower;
  gint16 weight;
} TdlRowPair;

/* Which factors of a matrix a kernel may skip. */
typedef enum {
  TDL_MATRIX_YUV, /* Red, green and blue, with one factor for Y. Red has no U, and blue no V. */
  TDL_MATRIX_DIAGONAL, /* Three channels, with one factor. */
  TDL_MATRIX_ONE_ROW,
} TdlMatrixShape;

/* channel = factors . (components - 128) + offset */
typedef struct {
  TdlMatrixShape shape;
  gint16 factors[3][3]; /* With TDL_MATRIX_BITS of fraction. */
  gint16 offset;        /* With TDL_COLOUR_BITS of fraction, and the half that rounds. */
} TdlColourMatrix;

typedef struct {
  /* Scales a row of the frame across. `ahead` is the first byte that a later call will need. */
  void (*scale_row)(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                    const TdlColumns *columns);
  /* The same for samples of two bytes. */
  void (*scale_word_row)(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                         const TdlColumns *columns);
  /* Scales one component of a row of sums across. */
  void (*sum_boxes)(gint16 *samples, const float *sums, const TdlBoxes *boxes);
  /* Blends rows, converts their colour, rounds and clamps. `width` is padded. */
  void (*make_pixels)(guint8 *const *pixels, const TdlRowPair components[3],
                      const TdlColourMatrix *matrix, int width);
  /* In place. `width` is padded. */
  void (*look_up)(guint8 *pixels, const guint8 table[256], int width);

  /* The rest touch exactly `count` elements, or pixels, of each array. */
  /* The weighted sum of `n_rows` rows, from the top down. */
  void (*sum_rows)(float *sums, const guint8 *top, gssize stride, const float *weights, int n_rows,
                   int count);
  /* The same for words, which are summed as samples. */
  void (*sum_word_rows)(float *sums, const guint8 *top, gssize stride, const float *weights,
                        int n_rows, int count, const TdlSampleType *type);
  void (*interleave)(guint8 *packed, guint8 *const pixels[3], int count);
  /* Element i becomes (pixel - mean[i % 3]) / std[i % 3]. The floats `ahead` bytes on are fetched.
   */
  void (*normalise)(float *reals, const guint8 *pixels, const float mean[3], const float std[3],
                    int count, gssize ahead);
} TdlPixelKernels;

extern const TdlPixelKernels tdl_pixel_kernels_c, tdl_pixel_kernels_avx2, tdl_pixel_kernels_neon;
/* Replaces those that SSE4.1 does better. */
void tdl_pixel_kernels_add_sse41(TdlPixelKernels *kernels);

const TdlPixelKernels *tdl_pixel_kernels(TdlIsa isa);

/* Zeroed, and aligned to a cache line. Free it with free(). */
void *tdl_rows_new(gsize count, gsize size);

static inline int tdl_pad_row(int width) {
  return (width + TDL_ROW_BLOCK - 1) / TDL_ROW_BLOCK * TDL_ROW_BLOCK;
}
