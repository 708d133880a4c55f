/* Functions of one float, on vectors. NaN gives NaN. */
#pragma once

#include "backend/cpu/templates/template.h"

#define LOG2_E 1.44269504f

/* 2^x, within 2e-7 of its size. One term fewer would be quicker by a hundredth, but leaves a
 * detector's outputs eight times further from the reference. */
TDL_INLINE vf power_of_two(vf x) {
  vf whole;
  const vf f = vf_split(x, &whole);
  vf p = vf_fma(f, vf_set(1.8671301e-3f), vf_set(9.0170304e-3f));
  p = vf_fma(p, f, vf_set(5.5799913e-2f));
  p = vf_fma(p, f, vf_set(2.4016445e-1f));
  p = vf_fma(p, f, vf_set(6.9315131e-1f));
  return vf_scale(vf_fma(p, f, vf_set(1)), whole);
}

TDL_INLINE vf sigmoid_divisor(vf x) {
  return 1 + power_of_two(x * -LOG2_E);
}

TDL_INLINE vf clip(vf x, vf min, vf max) {
  return vf_at_most(vf_at_least(x, min), max);
}

TDL_INLINE vf hard_sigmoid(vf x, vf alpha, vf beta) {
  return clip(vf_fma(x, alpha, beta), vf_set(0), vf_set(1));
}

TDL_INLINE vf absolute(vf x) {
  return (vf)((vi)x & G_MAXINT32);
}

/* max(x, 0) less the size of x times the normal distribution's tail beyond it, within 3e-7. The
 * polynomial was fitted to the tail's logarithm, and falls until the size is 12. */
TDL_INLINE vf gelu(vf x) {
  const vf size = vf_at_most(absolute(x), vf_set(12));
  vf p = vf_fma(size, vf_set(2.657462634e-5f), vf_set(-7.110219484e-4f));
  p = vf_fma(p, size, vf_set(7.885703295e-3f));
  p = vf_fma(p, size, vf_set(-5.310525220e-2f));
  p = vf_fma(p, size, vf_set(-4.590018072e-1f));
  p = vf_fma(p, size, vf_set(-1.151127684f));
  return vf_fma(-size, power_of_two(vf_fma(p, size, vf_set(-1))), vf_at_least(x, vf_set(0)));
}

/* As a loop over a copy: unrolled in every tile, it would add much to the kernels' size. */
TDL_INLINE void apply_gelu(vf *vectors, const int count) {
  enum { MOST = 32 };
  TDL_UNROLL
  for (int first = 0; first < count; first += MOST) {
    const int size = MIN(count - first, MOST);
    vf copy[MOST];
    TDL_UNROLL
    for (int i = 0; i < size; i++)
      copy[i] = vectors[first + i];
#pragma GCC unroll 1
    for (int i = 0; i < size; i++)
      copy[i] = gelu(copy[i]);
    TDL_UNROLL
    for (int i = 0; i < size; i++)
      vectors[first + i] = copy[i];
  }
}

#define MAP_VECTORS(expression)     \
  TDL_UNROLL                        \
  for (int i = 0; i < count; i++) { \
    const vf x = vectors[i];        \
    vectors[i] = (expression);      \
  }                                 \
  break

/* Applies an activation that fuses. One branch serves all the vectors. */
TDL_INLINE void activate(vf *vectors, const int count, const TdlUnary *activation) {
  const vf alpha = vf_set(activation->alpha), beta = vf_set(activation->beta);
  switch (activation->kind) {
  case TDL_UNARY_CLIP:
    if (activation->beta == INFINITY) {
      MAP_VECTORS(vf_at_least(x, alpha));
    }
    MAP_VECTORS(clip(x, alpha, beta));
  case TDL_UNARY_LEAKY_RELU:
    MAP_VECTORS(vf_if_less(x, vf_set(0), x * alpha, x));
  case TDL_UNARY_SIGMOID:
    MAP_VECTORS(vf_divide(vf_set(1), sigmoid_divisor(x)));
  case TDL_UNARY_SILU:
    MAP_VECTORS(vf_divide(x, sigmoid_divisor(x)));
  case TDL_UNARY_HARD_SWISH:
    MAP_VECTORS(x * hard_sigmoid(x, alpha, beta));
  case TDL_UNARY_GELU:
    apply_gelu(vectors, count);
    break;
  default:
    break;
  }
}

TDL_INLINE vf with_sign_of(vf magnitude, vf sign) {
  return (vf)((vi)magnitude | ((vi)sign & G_MININT32));
}

/* From 2^23 on a float has no fraction, so adding that much rounds, with halves going to even. */
TDL_INLINE vf nearest_whole(vf x) {
  const vf size = absolute(x), limit = vf_set(0x1p23f);
  return vf_if_less(size, limit, with_sign_of(size + limit - limit, x), x);
}

/* e^x - 1, by its series near 0, where the subtraction would lose the digits. */
TDL_INLINE vf exp_minus_one(vf x) {
  vf series = vf_fma(x, vf_set(1.0f / 720), vf_set(1.0f / 120));
  series = vf_fma(series, x, vf_set(1.0f / 24));
  series = vf_fma(series, x, vf_set(1.0f / 6));
  series = vf_fma(series, x, vf_set(0.5f));
  return vf_if_less(absolute(x), vf_set(0.25f), vf_fma(series * x, x, x),
                    power_of_two(x * LOG2_E) - 1);
}

TDL_INLINE vf hyperbolic_tangent(vf x) {
  const vf t = exp_minus_one(absolute(x) * -2);
  return with_sign_of(absolute(vf_divide(t, t + 2)), x);
}

/* 1 - erf(x) for x >= 0, within 2e-7: Abramowitz and Stegun's formula 7.1.26. */
TDL_INLINE vf erf_complement(vf x) {
  const vf t = vf_divide(vf_set(1), vf_fma(x, vf_set(0.3275911f), vf_set(1)));
  vf p = vf_fma(t, vf_set(1.061405429f), vf_set(-1.453152027f));
  p = vf_fma(p, t, vf_set(1.421413741f));
  p = vf_fma(p, t, vf_set(-0.284496736f));
  p = vf_fma(p, t, vf_set(0.254829592f));
  return p * t * power_of_two(x * x * -LOG2_E);
}

TDL_INLINE vf error_function(vf x) {
  const vf square = x * x;
  vf series = vf_fma(square, vf_set(-1.0f / 42), vf_set(0.1f));
  series = vf_fma(vf_fma(series, square, vf_set(-1.0f / 3)), square, vf_set(1));
  return vf_if_less(square, vf_set(0.0625f), series * x * (float)M_2_SQRTPI,
                    with_sign_of(1 - erf_complement(absolute(x)), x));
}

/* x * tanh(log(1 + e^x)), with the logarithm cancelled. */
TDL_INLINE vf mish(vf x) {
  const vf power = power_of_two(vf_min(vf_set(20), x) * LOG2_E), n = power * (power + 2);
  return x * vf_divide(n, n + 2);
}

/* Applies any function but those of elementary.h. */
TDL_INLINE void apply_unary(vf *vectors, const int count, const TdlUnary *unary) {
  const vf alpha = vf_set(unary->alpha), beta = vf_set(unary->beta);
  switch (unary->kind) {
  case TDL_UNARY_HARD_SIGMOID:
    MAP_VECTORS(hard_sigmoid(x, alpha, beta));
  case TDL_UNARY_TANH:
    MAP_VECTORS(hyperbolic_tangent(x));
  case TDL_UNARY_GELU:
    MAP_VECTORS(gelu(x));
  case TDL_UNARY_GELU_TANH:
    MAP_VECTORS(
        vf_divide(x, sigmoid_divisor(x * vf_fma(x * x, vf_set(0.07135482f), vf_set(1.5957691f)))));
  case TDL_UNARY_ELU:
    MAP_VECTORS(beta * vf_if_less(x, vf_set(0), alpha * exp_minus_one(x), x));
  case TDL_UNARY_MISH:
    MAP_VECTORS(mish(x));
  case TDL_UNARY_ERF:
    MAP_VECTORS(error_function(x));
  case TDL_UNARY_EXP:
    MAP_VECTORS(power_of_two(x * LOG2_E));
  case TDL_UNARY_SQRT:
    MAP_VECTORS(vf_sqrt(x));
  case TDL_UNARY_RSQRT:
    MAP_VECTORS(1 / vf_sqrt(x));
  case TDL_UNARY_RECIPROCAL:
    MAP_VECTORS(1 / x);
  case TDL_UNARY_NEG:
    MAP_VECTORS(-x);
  case TDL_UNARY_ABS:
    MAP_VECTORS(absolute(x));
  case TDL_UNARY_ROUND:
    MAP_VECTORS(nearest_whole(x));
  default:
    activate(vectors, count, unary);
  }
}
