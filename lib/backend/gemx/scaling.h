/* Brings real numbers to int16 so that no result can wrap, whatever the input.
 *
 * Every row of A has its own scale, chosen when it is sent, which keeps its Euclidean length within
 * 32767. Every column of B likewise. By Cauchy and Schwarz no sum is then above 32767 squared, and
 * a shift by 15 makes it fit. The host multiplies by the two scales, and adds the bias.
 *
 * An inner layer's C is another layer's A in the same launch, so its rows must keep that length
 * too. Its post-scale therefore allows for the largest singular value of B, and for the bias, which
 * is in X. Its rows keep the scales that they had on the way in. */
#pragma once

#include "backend/gemx/instruction.h"
#include "backend/gemx/layer.h"

/* What X holds throughout for a layer that is not inner, so that the shift rounds to nearest. */
#define TDL_GEMX_HALF_STEP (1 << 14)

typedef struct {
  gsize depth, columns;
  gint16 *b; /* Row-major, without padding. */
  /* For each column. A real result is C * unit * the row's scale + bias. */
  double *units, *biases;
  TdlGemxRatio scale, slope;

  /* The rest is for inner layers. Their `biases` are zero, and they apply their own activation. */
  gboolean inner;
  double *scaled_biases;  /* X is these over the row's scale. */
  double least_row_scale; /* With a smaller one the bias would not fit. */
  double usual_length;    /* Of a row of C, estimated. */
} TdlGemxWeights;

/* Whether the kernel can apply the activation, if there is one. */
gboolean tdl_gemx_can_activate(const TdlUnary *activation, gboolean fcn);

/* `source` is the inner layer whose C is this one's A, or NULL. The layer is made inner if that is
 * wished and leaves the next one enough precision. */
TdlGemxWeights *tdl_gemx_weights_new(const TdlNode *node, const TdlGemxWeights *source,
                                     gboolean wish_inner);
void tdl_gemx_weights_free(TdlGemxWeights *weights);

/* Fills a row of A and returns its scale, which is NaN if a value is not finite. */
double tdl_gemx_scale_row(const float *reals, gsize depth, double least_scale, gint16 *a);
/* Fills a row of an inner layer's X. */
void tdl_gemx_scale_biases(const TdlGemxWeights *weights, double row_scale, gint32 *x);
/* Turns a row of C into the layer's results. */
void tdl_gemx_unscale_row(const TdlGemxWeights *weights, const TdlUnary *activation,
                          double row_scale, const gint16 *c, float *reals);
