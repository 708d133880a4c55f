/* The functions of one float that are not activations, on vectors. NaN gives NaN. */
#pragma once

#include <float.h>

#include "backend/cpu/templates/activation.h"

/* log((1 + s) / (1 - s)) for s up to 0.18 either way, by its series. */
TDL_INLINE vf log_of_ratio(vf s) {
  const vf square = s * s;
  vf series = vf_fma(square, vf_set(2.0f / 9), vf_set(2.0f / 7));
  series = vf_fma(series, square, vf_set(2.0f / 5));
  series = vf_fma(series, square, vf_set(2.0f / 3));
  return vf_fma(series * square, s, s + s);
}

TDL_INLINE vf logarithm(vf x) {
  /* The size is 2^exponent times a number from the root of a half to the root of two. */
  enum { ROOT_OF_HALF = 0x3f3504f3, FRACTION_BITS = 0x7fffff };
  const vi bits = (vi)absolute(x) - ROOT_OF_HALF;
  const vf rest = (vf)((bits & FRACTION_BITS) + ROOT_OF_HALF);
  vf y = vf_fma(vi_to_float(bits >> 23), vf_set((float)M_LN2),
                log_of_ratio(vf_divide(rest - 1, rest + 1)));
  y = vf_if_less(x, vf_set(INFINITY), y, x);
  y = vf_if_less(x, vf_set(FLT_MIN), vf_set(-INFINITY), y);
  return vf_if_less(x, vf_set(0), vf_set(NAN), y);
}

TDL_INLINE vf softplus(vf x) {
  const vf power = power_of_two(absolute(x) * -LOG2_E);
  /* Adding 1 to a small power would lose its digits. */
  return vf_at_least(x, vf_set(0)) + vf_if_less(power, vf_set(0.4f),
                                                log_of_ratio(vf_divide(power, power + 2)),
                                                logarithm(power + 1));
}

TDL_INLINE vf round_down(vf x) {
  const vf whole = nearest_whole(x);
  return vf_if_less(x, whole, whole - 1, whole);
}

/* Up to here, pi in three pieces takes whole half turns off an angle exactly enough. */
#define LARGEST_QUICK_ANGLE 8192

TDL_INLINE vf sine_or_cosine(vf x, const gboolean cosine) {
  if (G_UNLIKELY(vf_largest(vf_max(absolute(x), vf_set(0))) > LARGEST_QUICK_ANGLE)) {
    for (int i = 0; i < VEC_LANES; i++)
      x[i] = cosine ? cosf(x[i]) : sinf(x[i]);
    return x;
  }
  /* The addition leaves the number of half turns in the lowest bits. */
  const vf counted = vf_fma(x, vf_set((float)M_1_PI), vf_set(cosine ? 0.5f : 0)) + 0x1.8p23f;
  const vf turns = counted - 0x1.8p23f - (cosine ? 0.5f : 0);
  vf r = vf_fma(turns, vf_set(-3.140625f), x);
  r = vf_fma(turns, vf_set(-9.67502593994140625e-4f), r);
  r = vf_fma(turns, vf_set(-1.509957990978376432e-7f), r);
  const vf square = r * r;
  vf series = vf_fma(square, vf_set(-1.0f / 39916800), vf_set(1.0f / 362880));
  series = vf_fma(series, square, vf_set(-1.0f / 5040));
  series = vf_fma(series, square, vf_set(1.0f / 120));
  series = vf_fma(series, square, vf_set(-1.0f / 6));
  return (vf)((vi)vf_fma(series * square, r, r) ^ (-((vi)counted & 1) & G_MININT32));
}

TDL_INLINE vf arc_tangent(vf x) {
  /* Turns by an eighth or a quarter, to within a sixteenth of a turn of 0. */
  const vf size = absolute(x), one = vf_set(1);
  const vf low = vf_set((float)(M_SQRT2 - 1)), high = vf_set((float)(M_SQRT2 + 1));
  const vf t = vf_if_less(size, low, size, vf_if_less(size, high, size - 1, -one)) /
               vf_if_less(size, low, one, vf_if_less(size, high, size + 1, size));
  const vf turned = vf_if_less(
      size, low, vf_set(0), vf_if_less(size, high, vf_set((float)M_PI_4), vf_set((float)M_PI_2)));
  vf series = vf_set(0);
  for (int n = 15; n > 1; n -= 2)
    series = (1 / (float)n - series) * (t * t);
  return with_sign_of(absolute(turned + (t - t * series)), x);
}

static inline gboolean is_elementary(TdlUnaryKind kind) {
  return kind == TDL_UNARY_SOFTPLUS || kind == TDL_UNARY_LOG ||
         (kind >= TDL_UNARY_SIGN && kind != TDL_UNARY_ROUND);
}

TDL_INLINE vf apply_elementary(vf x, TdlUnaryKind kind) {
  const vf zero = vf_set(0), one = vf_set(1);
  switch (kind) {
  case TDL_UNARY_SOFTPLUS:
    return softplus(x);
  case TDL_UNARY_LOG:
    return logarithm(x);
  case TDL_UNARY_SIGN:
    return vf_if_less(zero, absolute(x), with_sign_of(one, x), x);
  case TDL_UNARY_FLOOR:
    return round_down(x);
  case TDL_UNARY_CEIL:
    return -round_down(-x);
  case TDL_UNARY_SIN:
    return sine_or_cosine(x, FALSE);
  case TDL_UNARY_COS:
    return sine_or_cosine(x, TRUE);
  case TDL_UNARY_ATAN:
    return arc_tangent(x);
  default:
    return vf_if_less(absolute(x), vf_set(FLT_MIN), one, zero);
  }
}
