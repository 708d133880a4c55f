/* What x86 does its own way in the float tile of templates/gemm.h. */
#pragma once

#include "backend/cpu/templates/template.h"

#if VEC_LANES == 8 || defined(__AVX512F__)
/* Left to itself, gcc puts some results in the registers of their factors, and copies them back. */
static inline vf add_product_in_place(vf sum, vf a, vf b) {
  __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
#define vf_add_product add_product_in_place
#else
#define vf_add_product(sum, a, b) vf_fma(a, b, sum)
#endif

#if VEC_REGISTERS == 32
#define NARROW_TILE_ROWS 8

/* The products of a tile of one vector. It would load an input for each multiply-add, and Intel's
 * cores have time for little more than half as many. So it loads two inputs at once, and keeps the
 * sums of the even and odd ones in neighbouring lanes. */
TDL_INLINE void multiply_narrow_tile(vf *sums, const TdlGemmArgs *args, const guint8 *const *pixels,
                                     const guint8 *weights, const int rows) {
  vf low[NARROW_TILE_ROWS], high[NARROW_TILE_ROWS];
  TDL_UNROLL
  for (int row = 0; row < rows; row++)
    low[row] = high[row] = vf_set(0);
  const gint32 *tap = args->tap_offsets, *const taps_end = tap + args->taps;
  do {
    gssize at = *tap;
    for (const gssize end = at + (gssize)8 * (args->depth / 2); at != end;) {
      const vf even = vf_load(weights), odd = vf_load(weights + VEC_BYTES);
      const vf first = VEC_OP(unpacklo_ps)(even, odd), second = VEC_OP(unpackhi_ps)(even, odd);
      TDL_UNROLL
      for (int row = 0; row < rows; row++) {
        double pair;
        memcpy(&pair, pixels[row] + at, sizeof pair);
        const vf x = (vf)VEC_OP(set1_pd)(pair);
        low[row] = vf_add_product(low[row], x, first);
        high[row] = vf_add_product(high[row], x, second);
      }
      at += 8;
      weights += 2 * VEC_BYTES;
      TDL_OPAQUE(at);
      TDL_OPAQUE(weights);
    }
    if (args->depth % 2 != 0) {
      TDL_UNROLL
      for (int row = 0; row < rows; row++) {
        float x;
        memcpy(&x, pixels[row] + at, sizeof x);
        sums[row] = vf_fma(vf_set(x), vf_load(weights), sums[row]);
      }
      weights += VEC_BYTES;
    }
  } while (++tap != taps_end);
  TDL_UNROLL
  for (int row = 0; row < rows; row++)
    sums[row] += (vf)VEC_OP(shuffle_ps)(low[row], high[row], 0x88) +
                 (vf)VEC_OP(shuffle_ps)(low[row], high[row], 0xdd);
}
#endif
