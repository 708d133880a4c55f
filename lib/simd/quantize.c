#include "simd/quantize.h"

#include "simd/orc_scope.h"

/* The bits of 1.5 * 2^23, which tdl_orc_quantize() adds in order to round. */
#define ROUNDER_BITS 0x4b400000
/* Flipping the sign bit of an int8 adds 128 to it, and makes it a uint8. */
#define SIGN_BIT 0x80

static void quantize(guint8 *stored, const float *reals, gsize count, float scale, int zero_point,
                     int flip) {
  g_return_if_fail(count <= G_MAXINT);
  TdlOrcScope scope;
  tdl_orc_enter(&scope);
  /* ORC's own division is only an estimate on NEON. */
  tdl_orc_quantize(stored, reals, 1 / scale, ROUNDER_BITS - (zero_point + flip), flip, (int)count);
  tdl_orc_leave(&scope);
}

static void dequantize(float *reals, const guint8 *stored, gsize count, float scale, int zero_point,
                       int flip) {
  g_return_if_fail(count <= G_MAXINT);
  TdlOrcScope scope;
  tdl_orc_enter(&scope);
  tdl_orc_dequantize(reals, stored, scale, zero_point + flip, flip, (int)count);
  tdl_orc_leave(&scope);
}

void tdl_quantize_u8(guint8 *stored, const float *reals, gsize count, float scale, int zero_point) {
  quantize(stored, reals, count, scale, zero_point, 0);
}

void tdl_quantize_i8(gint8 *stored, const float *reals, gsize count, float scale, int zero_point) {
  quantize((guint8 *)stored, reals, count, scale, zero_point, SIGN_BIT);
}

void tdl_dequantize_u8(float *reals, const guint8 *stored, gsize count, float scale,
                       int zero_point) {
  dequantize(reals, stored, count, scale, zero_point, 0);
}

void tdl_dequantize_i8(float *reals, const gint8 *stored, gsize count, float scale,
                       int zero_point) {
  dequantize(reals, (const guint8 *)stored, count, scale, zero_point, SIGN_BIT);
}
