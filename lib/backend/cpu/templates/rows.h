/* The 8-bit kernels that work on rows of elements, and the table named by the macro ROW_KERNELS. */
#pragma once

#include "backend/cpu/templates/float_rows.h"

static void look_up(const TdlRowArgs *args, const guint8 *shared_table) {
  /* A copy, which the compiler can keep in registers across stores. */
  guint8 table[256];
  memcpy(table, shared_table, sizeof table);
  FOR_EACH_ROW(args) {
    for (int column = 0; column < at.columns; column += VEC_BYTES)
      vb_store_part(output + column, vb_look_up(table, a + column),
                    MIN(at.columns - column, VEC_BYTES));
  }
}

TDL_INLINE vf load_centred(const guint8 *row, int column, gboolean repeats, int zero) {
  return vi_to_float((repeats ? vi_set(*row) : vi_load_bytes(row + column)) - zero);
}

TDL_INLINE vb combine_bytes(const TdlRowArgs *at, const guint8 *a, const guint8 *b, int column,
                            const TdlByteArithmetic *how, const gboolean multiplies,
                            const int vectors) {
  vi results[4];
  TDL_UNROLL
  for (int v = 0; v < vectors; v++) {
    const vf x = load_centred(a, column + v * VEC_LANES, at->a_repeats, how->a_zero);
    const vf y = load_centred(b, column + v * VEC_LANES, at->b_repeats, how->b_zero);
    results[v] = vf_round(multiplies ? x * y * (how->a_scale * how->b_scale)
                                     : vf_fma(x, vf_set(how->a_scale), y * how->b_scale));
  }
  return vb_clamp(vb_narrow(results, vectors, how->zero), how->min, how->max);
}

TDL_INLINE void byte_arithmetic(const TdlRowArgs *args, const TdlByteArithmetic how,
                                const gboolean multiplies) {
  FOR_EACH_ROW(args) {
    int column = 0;
    for (; column + VEC_BYTES <= at.columns; column += VEC_BYTES)
      vb_store_part(output + column, combine_bytes(&at, a, b, column, &how, multiplies, 4),
                    VEC_BYTES);
    for (; column < at.columns; column += VEC_LANES)
      vb_store_part(output + column, combine_bytes(&at, a, b, column, &how, multiplies, 1),
                    MIN(at.columns - column, VEC_LANES));
  }
}

static void add_bytes(const TdlRowArgs *args, const TdlByteArithmetic *arithmetic) {
  byte_arithmetic(args, *arithmetic, FALSE);
}

static void multiply_bytes(const TdlRowArgs *args, const TdlByteArithmetic *arithmetic) {
  byte_arithmetic(args, *arithmetic, TRUE);
}

static void blend_byte_pixels(const TdlBlendArgs *args) {
  blend_pixels_of(*args, TRUE);
}

static void blend_rows_to_bytes(const TdlRowArgs *args, float a_weight, float b_weight, int zero) {
  FOR_EACH_ROW(args) {
    int column = 0;
    for (; column + VEC_BYTES <= at.columns; column += VEC_BYTES) {
      vi results[4];
      TDL_UNROLL
      for (int v = 0; v < 4; v++)
        results[v] =
            vf_round(blend(a, b, column + v * VEC_LANES, a_weight, b_weight) - (float)zero);
      vb_store_part(output + column, vb_narrow(results, 4, zero), VEC_BYTES);
    }
    for (; column < at.columns; column += VEC_LANES) {
      const vi result = vf_round(blend(a, b, column, a_weight, b_weight) - (float)zero);
      vb_store_part(output + column, vb_narrow(&result, 1, zero),
                    MIN(at.columns - column, VEC_LANES));
    }
  }
}

static void widen(const TdlRowArgs *args) {
  FOR_EACH_ROW(args) {
    for (gssize column = 0; column < at.columns; column += VEC_BYTES / 2)
      vf_store(output + 2 * column, (vf)vi_load_widened(a + column));
  }
}

static void sum_pixels(const TdlGemmArgs *args, int bytes, int factor, gint32 *sums) {
  const TdlGemmArgs at = *args;
  for (int pixel = 0; pixel < at.pixels; pixel++) {
    vi sum = vi_set(0);
    for (int tap = 0; tap < at.taps; tap++) {
      const guint8 *input = at.input + at.pixel_offsets[pixel] + at.tap_offsets[tap];
      for (int done = 0; done < bytes; done += VEC_BYTES)
        sum = vi_add_bytes(sum, input + done, MIN(bytes - done, VEC_BYTES));
    }
    sums[pixel] = (gint32)((guint32)vi_total(sum) * (guint32)factor);
  }
}

const TdlRowKernels ROW_KERNELS = {
    .name = KERNEL_SET,
    .unary = unary,
    .binary = binary,
    .softmax = softmax,
    .normalize = normalize,
    .reduce = reduce,
    .arg_max = arg_max,
    .dot_rows = dot_rows,
    .blend_pixels = blend_pixels,
    .blend_rows = blend_rows,
    .blend_arg_max = blend_arg_max,
    .look_up = look_up,
    .add_bytes = add_bytes,
    .multiply_bytes = multiply_bytes,
    .blend_byte_pixels = blend_byte_pixels,
    .blend_rows_to_bytes = blend_rows_to_bytes,
    .widen = widen,
    .sum_pixels = sum_pixels,
};
