/* Makes a vector file's scale_row(), scale_word_row() and make_pixels(), with a copy of the loops
 * for each kind of row. The file defines the two functions that are declared here. */
#pragma once

#include "simd/unroll.h"
#include "vision/preprocess/pixel_kernels.h"

/* Four outputs read `n_windows` windows. With `words`, a sample has two bytes. */
TDL_INLINE void scale_row_as(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                             const TdlColumns *columns, int n_components, int n_windows,
                             gboolean words);
TDL_INLINE void make_channels(guint8 *const *pixels, const TdlRowPair components[3],
                              const TdlColourMatrix *matrix, int width, TdlMatrixShape shape);

TDL_INLINE void scale_components(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                                 const TdlColumns *columns, int n_components, gboolean words) {
  if (columns->per_window == 4)
    scale_row_as(samples, row, ahead, columns, n_components, 1, words);
  else if (columns->per_window == 2)
    scale_row_as(samples, row, ahead, columns, n_components, 2, words);
  else
    scale_row_as(samples, row, ahead, columns, n_components, 4, words);
}

TDL_INLINE void scale_samples(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                              const TdlColumns *columns, gboolean words) {
  if (columns->n_components == 1)
    scale_components(samples, row, ahead, columns, 1, words);
  else if (columns->n_components == 2)
    scale_components(samples, row, ahead, columns, 2, words);
  else
    scale_components(samples, row, ahead, columns, 3, words);
}

static void scale_row(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                      const TdlColumns *columns) {
  scale_samples(samples, row, ahead, columns, FALSE);
}

static void scale_word_row(gint16 *const *samples, const guint8 *row, const guint8 *ahead,
                           const TdlColumns *columns) {
  scale_samples(samples, row, ahead, columns, TRUE);
}

static void make_pixels(guint8 *const *pixels, const TdlRowPair components[3],
                        const TdlColourMatrix *matrix, int width) {
  if (matrix->shape == TDL_MATRIX_YUV)
    make_channels(pixels, components, matrix, width, TDL_MATRIX_YUV);
  else if (matrix->shape == TDL_MATRIX_DIAGONAL)
    make_channels(pixels, components, matrix, width, TDL_MATRIX_DIAGONAL);
  else
    make_channels(pixels, components, matrix, width, TDL_MATRIX_ONE_ROW);
}
