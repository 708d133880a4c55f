#include "backend/gemx/scaling.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define LONGEST ((double)G_MAXINT16)
#define OUTER_SCALE ((TdlGemxRatio){1, 15})
/* With this shift, a sum times the factor stays inside the kernel's 48 bits. */
#define INNER_SHIFT 30
/* The room for an inner layer's bias, as a share of that for its sums. */
#define BIAS_SHARE 0.25
/* A layer is not inner if the next one's results would usually be fewer steps than this. */
#define FEWEST_STEPS 64
/* Past this many multiply-adds, a close bound on a singular value takes too long to find. */
#define MOST_BOUNDING_WORK 1e8
#define SQUARINGS 2
#define LANES 8

/* The length to aim for, so that rounding each of `count` elements cannot pass LONGEST. */
static double safe_length(gsize count) {
  return LONGEST - 1 - sqrt((double)count) / 2;
}

static gint32 round_to_int(double value) {
  return (gint32)(value + copysign(0.5, value));
}

static double length_of(const double *values, gsize count) {
  double sum = 0;
  for (gsize i = 0; i < count; i++)
    sum += values[i] * values[i];
  return sqrt(sum);
}

double tdl_gemx_scale_row(const float *reals, gsize depth, double least_scale, gint16 *a) {
  double squares[LANES] = {0}, sum = 0;
  gsize i = 0;
  for (; i + LANES <= depth; i += LANES)
    for (gsize lane = 0; lane < LANES; lane++)
      squares[lane] += (double)reals[i + lane] * reals[i + lane];
  for (; i < depth; i++)
    sum += (double)reals[i] * reals[i];
  for (gsize lane = 0; lane < LANES; lane++)
    sum += squares[lane];

  const double scale = isfinite(sum) ? fmax(sqrt(sum) / safe_length(depth), least_scale) : NAN;
  if (sum > 0 && isfinite(scale)) {
    const double factor = 1 / scale;
    for (i = 0; i < depth; i++)
      a[i] = (gint16)round_to_int(reals[i] * factor);
  } else {
    memset(a, 0, depth * sizeof *a);
  }
  return scale;
}

void tdl_gemx_scale_biases(const TdlGemxWeights *weights, double row_scale, gint32 *x) {
  const double factor = row_scale > 0 ? 1 / row_scale : 0;
  const gint32 half_step = (1 << (weights->scale.shift - 1)) / weights->scale.factor;
  for (gsize i = 0; i < weights->columns; i++)
    x[i] = round_to_int(weights->scaled_biases[i] * factor) + half_step;
}

void tdl_gemx_unscale_row(const TdlGemxWeights *weights, const TdlUnary *activation,
                          double row_scale, const gint16 *c, float *reals) {
  const gsize count = weights->columns;
  for (gsize i = 0; i < count; i++)
    reals[i] = (float)(c[i] * weights->units[i] * row_scale + weights->biases[i]);
  if (weights->inner || activation->kind == TDL_UNARY_NONE)
    return;
  if (activation->kind == TDL_UNARY_CLIP) {
    const float low = activation->alpha, high = activation->beta;
    for (gsize i = 0; i < count; i++) {
      const float raised = reals[i] < low ? low : reals[i];
      reals[i] = raised > high ? high : raised;
    }
    return;
  }
  for (gsize i = 0; i < count; i++)
    reals[i] = tdl_unary_apply(activation, reals[i]);
}

gboolean tdl_gemx_can_activate(const TdlUnary *activation, gboolean fcn) {
  if (activation->kind == TDL_UNARY_CLIP)
    return fcn && activation->alpha == 0 && activation->beta >= FLT_MAX;
  if (activation->kind == TDL_UNARY_LEAKY_RELU)
    return fcn && fabsf(activation->alpha) < 1;
  return activation->kind == TDL_UNARY_NONE;
}

static TdlGemxRatio slope_of(const TdlUnary *activation) {
  if (activation->kind != TDL_UNARY_LEAKY_RELU)
    return activation->kind == TDL_UNARY_CLIP ? (TdlGemxRatio){0, 0} : TDL_GEMX_ONE;
  int shift = 24;
  while (fabs(ldexp(activation->alpha, shift)) > 511)
    shift--;
  return (TdlGemxRatio){round_to_int(ldexp(activation->alpha, shift)), shift};
}

/* A column of weights for the steps of `source`, and its length. */
static double read_column(const TdlGemxWeights *weights, const TdlNode *node,
                          const TdlGemxWeights *source, gsize index, double *column) {
  tdl_gemx_read_column(node, index, column);
  for (gsize k = 0; k < weights->depth && source != NULL; k++)
    column[k] *= source->units[k];
  return length_of(column, weights->depth);
}

/* A channel with hardly any weights would have a huge bias in its own steps. This is the length
 * that an inner layer's column counts as at least, for each unit of its bias. */
static double length_per_bias(const TdlGemxWeights *weights, const TdlNode *node,
                              const TdlGemxWeights *source, double *column) {
  double squares = 0;
  for (gsize i = 0; i < weights->columns; i++)
    squares += pow(read_column(weights, node, source, i, column), 2);
  const double ratio = BIAS_SHARE * sqrt(squares) / length_of(weights->biases, weights->columns);
  return isfinite(ratio) ? ratio : 0;
}

/* Leaves the step of each column in `units`. One that is not finite makes its results NaN. */
static void fill_columns(TdlGemxWeights *weights, const TdlNode *node, const TdlGemxWeights *source,
                         gboolean inner) {
  g_autofree double *column = g_new(double, weights->depth);
  const double per_bias = inner ? length_per_bias(weights, node, source, column) : 0;
  for (gsize i = 0; i < weights->columns; i++) {
    const double length = read_column(weights, node, source, i, column);
    const double step =
        fmax(length, fabs(weights->biases[i]) * per_bias) / safe_length(weights->depth);
    weights->units[i] = isfinite(length) ? step : NAN;
    for (gsize k = 0; k < weights->depth && weights->units[i] > 0; k++)
      weights->b[k * weights->columns + i] = (gint16)round_to_int(column[k] / step);
  }
}

/* The sum of the outer products of `count` vectors with themselves. */
static double *gram_matrix(const double *vectors, gsize count, gsize size) {
  double *gram = g_new0(double, size *size);
  for (const double *vector = vectors; vector < vectors + count * size; vector += size)
    for (gsize i = 0; i < size; i++)
      for (gsize j = 0; j < size; j++)
        gram[i * size + j] += vector[i] * vector[j];
  return gram;
}

/* No row grows by more than this when B multiplies it. Each of B's Schatten norms is such a bound,
 * and a higher one is closer. `frobenius` is the lowest. */
static double bound_gain(const TdlGemxWeights *weights, double frobenius) {
  const gsize size = MIN(weights->depth, weights->columns),
              count = MAX(weights->depth, weights->columns);
  if ((double)size * (double)size * (double)(count + SQUARINGS * size) > MOST_BOUNDING_WORK)
    return frobenius;
  g_autofree double *power = g_new(double, count *size);
  for (gsize k = 0; k < weights->depth; k++)
    for (gsize i = 0; i < weights->columns; i++)
      power[size == weights->columns ? k * size + i : i * size + k] =
          weights->b[k * weights->columns + i] / frobenius;
  for (int i = 0; i <= SQUARINGS; i++) {
    double *next = gram_matrix(power, i == 0 ? count : size, size);
    g_free(power);
    power = next;
  }
  const double rounding = 1 + 1e-6;
  return frobenius * pow(length_of(power, size * size), ldexp(0.5, -SQUARINGS)) * rounding;
}

static double frobenius_norm(const TdlGemxWeights *weights) {
  double squares = 0;
  for (gsize i = 0; i < weights->depth * weights->columns; i++)
    squares += weights->b[i] * weights->b[i];
  return sqrt(squares);
}

static void try_as_inner(TdlGemxWeights *weights, const TdlUnary *activation, double input_length) {
  const double frobenius = frobenius_norm(weights), root = sqrt((double)weights->columns);
  g_autofree double *biases = g_new(double, weights->columns);
  for (gsize i = 0; i < weights->columns; i++)
    biases[i] = weights->biases[i] == 0 ? 0 : weights->biases[i] / weights->units[i];
  const double bias_length = length_of(biases, weights->columns);
  if (frobenius == 0 || !isfinite(bias_length + length_of(weights->units, weights->columns)))
    return;

  const double sums = fmax(bound_gain(weights, frobenius), LONGEST) * LONGEST;
  const double bias_room = fmin(sums * BIAS_SHARE, G_MAXINT32 / 2.0);
  /* Each element may gain 1 by rounding X, 1 by the shift, and 1 by the slope's shift. */
  const double factor = floor(ldexp((LONGEST - 2 * root) / (sums + bias_room + root), INNER_SHIFT));
  const double kept = activation->kind == TDL_UNARY_NONE ? 1 : G_SQRT2 / 2;
  weights->usual_length =
      input_length * frobenius / sqrt((double)weights->depth) * ldexp(factor, -INNER_SHIFT) * kept;
  if (weights->usual_length < FEWEST_STEPS * root)
    return;
  weights->inner = TRUE;
  weights->scale = (TdlGemxRatio){(int)factor, INNER_SHIFT};
  weights->slope = slope_of(activation);
  weights->least_row_scale = bias_length / bias_room;
  weights->scaled_biases = g_steal_pointer(&biases);
  memset(weights->biases, 0, weights->columns * sizeof(double));
}

TdlGemxWeights *tdl_gemx_weights_new(const TdlNode *node, const TdlGemxWeights *source,
                                     gboolean wish_inner) {
  const TdlGemxSizes sizes = tdl_gemx_sizes(node);
  TdlGemxWeights *weights = g_new(TdlGemxWeights, 1);
  *weights = (TdlGemxWeights){.depth = sizes.depth,
                              .columns = sizes.columns,
                              .b = g_new0(gint16, sizes.depth * sizes.columns),
                              .units = g_new(double, sizes.columns),
                              .biases = g_new(double, sizes.columns),
                              .scale = OUTER_SCALE,
                              .slope = TDL_GEMX_ONE};
  for (gsize i = 0; i < weights->columns; i++)
    weights->biases[i] = tdl_gemx_read_bias(node, i);
  fill_columns(weights, node, source, wish_inner);
  if (wish_inner)
    try_as_inner(weights, &node->activation, source != NULL ? source->usual_length : LONGEST);
  for (gsize i = 0; i < weights->columns; i++)
    weights->units[i] *= ldexp(1, weights->scale.shift) / weights->scale.factor;
  return weights;
}

void tdl_gemx_weights_free(TdlGemxWeights *weights) {
  g_free(weights->b);
  g_free(weights->units);
  g_free(weights->biases);
  g_free(weights->scaled_biases);
  g_free(weights);
}
