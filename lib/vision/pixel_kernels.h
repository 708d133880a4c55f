/* The row kernels of preprocessing. Every instruction set gives the same bits.
 *
 * A row goes from the frame's bytes to *samples*, one row for each component, at the target's
 * width; then to *pixels*, one row of bytes for each of the model's channels; then to the input.
 * A sample is (value - 128) * 128 in an int16. */
#pragma once

#include "simd/isa.h"

#define TDL_SAMPLE_BITS 7
#define TDL_COLUMN_WEIGHT_BITS 14
#define TDL_ROW_WEIGHT_BITS 15
#define TDL_MATRIX_BITS 13
#define TDL_COLOUR_BITS 6
/* Rows of samples and of pixels are padded to a multiple of this many. */
#define TDL_ROW_BLOCK 32
#define TDL_WINDOW_BYTES 16

/* How bilinear scaling reads a source row. Vector gathers are slow, so neighbouring outputs share
 * a window of 16 bytes, from which one shuffle picks their taps. */
typedef struct {
  int width;      /* Padded. */
  int per_window; /* The outputs that share a window: 4, 2 or 1. */
  int n_components;
  int offsets[3];  /* Of each component, added to the taps. */
  gint32 *windows; /* Where each window starts in the row. */
  /* For each output, its two taps' places in the window. The top bit is set, which makes a byte
   * shuffle clear the high byte. */
  guint16 *taps;
  gint16 *weights; /* For each output, those of its two taps. */
} TdlColumns;

#define TDL_TAP_HIGH_BIT 0x8000

/* A component's samples lie `weight` of the way from the upper row to the lower. */
typedef struct {
  const gint16 *upper, *lower;
  gint16 weight;
} TdlRowPair;

/* channel = factors . (components - 128) + offset */
typedef struct {
  int n_channels;
  gint16 factors[3][3]; /* With TDL_MATRIX_BITS of fraction. */
  gint16 offset;        /* With TDL_COLOUR_BITS of fraction, and the half that rounds. */
} TdlColourMatrix;

typedef struct {
  /* Scales a row of the frame across. `ahead` is a row to start fetching into the cache. */
  void (*scale_row)(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                    const TdlColumns *columns);
  /* Blends rows, converts their colour, rounds and clamps. `width` is padded. */
  void (*make_pixels)(guint8 *const *pixels, const TdlRowPair components[3],
                      const TdlColourMatrix *matrix, int width);
  /* In place. `width` is padded. */
  void (*look_up)(guint8 *pixels, const guint8 table[256], int width);

  /* The rest touch exactly `count` elements, or pixels, of each array. */
  void (*add_row)(float *sums, const guint8 *row, float weight, int count);
  void (*interleave)(guint8 *packed, guint8 *const pixels[3], int count);
  /* Element i becomes (pixel - mean[i % 3]) / std[i % 3]. */
  void (*normalise)(float *reals, const guint8 *pixels, const float mean[3], const float std[3],
                    int count);
} TdlPixelKernels;

extern const TdlPixelKernels tdl_pixel_kernels_c, tdl_pixel_kernels_avx2;

const TdlPixelKernels *tdl_pixel_kernels(TdlIsa isa);

static inline int tdl_pad_row(int width) {
  return (width + TDL_ROW_BLOCK - 1) / TDL_ROW_BLOCK * TDL_ROW_BLOCK;
}
