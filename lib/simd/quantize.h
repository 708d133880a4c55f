/* Between float32 and 8-bit values, in ORC: real = scale * (stored - zero_point).
 *
 * The scale is above 0, the zero point lies in the type's range, and the arrays do not overlap.
 * Denormal reals count as zero. The caller's floating-point modes and flags neither change nor
 * affect the result. */
#pragma once

#include <glib.h>

/* Multiplies by 1 / scale, rounds with halves going to even, adds the zero point and saturates.
 * NaN gives the zero point. */
void tdl_quantize_u8(guint8 *stored, const float *reals, gsize count, float scale, int zero_point);
void tdl_quantize_i8(gint8 *stored, const float *reals, gsize count, float scale, int zero_point);

void tdl_dequantize_u8(float *reals, const guint8 *stored, gsize count, float scale,
                       int zero_point);
void tdl_dequantize_i8(float *reals, const gint8 *stored, gsize count, float scale, int zero_point);
