/* The 8-bit kernels that work on rows of elements, and the table named by the macro ROW_KERNELS. */
#pragma once

#include "backend/cpu/templates/attention.h"
#include "backend/cpu/templates/float_rows.h"

/* Short rows share a vector. Returns the rows that are left. */
TDL_INLINE TdlRowArgs look_up_short_rows(TdlRowArgs at, const guint8 *table, const int pieces) {
#ifdef vb_store_pieces
  for (; at.rows >= pieces; at.rows -= pieces) {
    const vb bytes = vb_load_pieces(at.a, at.a_stride, pieces);
    vb_store_pieces(at.output, at.output_stride, vb_look_up(table, (const guint8 *)&bytes), pieces,
                    at.columns);
    at.a += at.rows > pieces ? pieces * at.a_stride : 0;
    at.output += at.rows > pieces ? pieces * at.output_stride : 0;
  }
#endif
  return at;
}

static void look_up(const TdlRowArgs *args, const guint8 *shared_table) {
  /* A copy, which the compiler can keep in registers across stores. */
  guint8 table[256];
  memcpy(table, shared_table, sizeof table);
  const TdlRowArgs rest = args->columns <= VEC_LANES       ? look_up_short_rows(*args, table, 4)
                          : args->columns <= 2 * VEC_LANES ? look_up_short_rows(*args, table, 2)
                                                           : *args;
  FOR_EACH_ROW(&rest) {
    for (int column = 0; column < at.columns; column += VEC_BYTES)
      vb_store_part(output + column, vb_look_up(table, a + column),
                    MIN(at.columns - column, VEC_BYTES));
  }
}

TDL_INLINE vf load_centred(const guint8 *row, int column, gboolean repeats, int zero) {
  return vi_to_float((repeats ? vi_set(*row) : vi_load_bytes(row + column)) - zero);
}

/* The product with the inverse, corrected once, is the quotient but for rare last bits. */
TDL_INLINE vi nearest_step(vf x, float scale, float inverse) {
  x = clip(x, vf_set(scale * -256), vf_set(scale * 256));
  x = vf_if_less(x, vf_set(INFINITY), x, vf_set(0));
  const vf rough = x * inverse;
  return vf_round(vf_fma(vf_fma(rough, vf_set(-scale), x), vf_set(inverse), rough));
}

static void quantize(const TdlRowArgs *args, TdlQuant quant) {
  const float inverse = 1 / quant.scale;
  const int whole = quant.scale > 0x1p-90f && quant.scale < 0x1p90f ? args->columns : 0;
  FOR_EACH_ROW(args) {
    int column = 0;
    for (; column + VEC_BYTES <= whole; column += VEC_BYTES) {
      vi steps[4];
      TDL_UNROLL
      for (int v = 0; v < 4; v++)
        steps[v] = nearest_step(vf_load(FLOAT_AT(a, column + v * VEC_LANES)), quant.scale, inverse);
      vb_store_part(output + column, vb_narrow(steps, 4, quant.zero_point), VEC_BYTES);
    }
    for (; column < at.columns; column += VEC_LANES) {
      const vi steps = nearest_step(vf_load(FLOAT_AT(a, column)) / quant.scale, 1, 1);
      vb_store_part(output + column, vb_narrow(&steps, 1, quant.zero_point),
                    MIN(at.columns - column, VEC_LANES));
    }
  }
}

static void dequantize(const TdlRowArgs *args, TdlQuant quant) {
  FOR_EACH_ROW(args) {
    for (int column = 0; column < at.columns; column += VEC_LANES)
      vf_store_up_to(FLOAT_AT(output, column),
                     load_centred(a, column, FALSE, quant.zero_point) * quant.scale,
                     at.columns - column);
  }
}

typedef guint16 Words __attribute__((vector_size(sizeof(vi) / 2)));

static void quantize_words(const TdlRowArgs *args, TdlQuant quant, gboolean is_signed) {
  const int least = (is_signed ? G_MININT16 : 0) - quant.zero_point;
  FOR_EACH_ROW(args) {
    for (gssize column = 0; column < at.columns; column += VEC_LANES) {
      vf x = clip(vf_load(FLOAT_AT(a, column)) / quant.scale, vf_set((float)least),
                  vf_set((float)(least + G_MAXUINT16)));
      x = vf_if_less(x, vf_set(INFINITY), x, vf_set(0));
      const Words words = TDL_CONVERT_LANES(vf_round(x) + quant.zero_point, Words);
      if (G_LIKELY(column + VEC_LANES <= at.columns))
        memcpy(output + 2 * column, &words, sizeof words);
      else
        memcpy(output + 2 * column, &words, 2 * (at.columns - column));
    }
  }
}

static void dequantize_words(const TdlRowArgs *args, TdlQuant quant, gboolean is_signed) {
  const int flip = is_signed ? -G_MININT16 : 0;
  FOR_EACH_ROW(args) {
    for (int column = 0; column < at.columns; column += VEC_LANES) {
      Words words;
      memcpy(&words, a + (gssize)2 * column, sizeof words);
      const vi steps = (TDL_CONVERT_LANES(words, vi) ^ flip) - (quant.zero_point + flip);
      vf_store_up_to(FLOAT_AT(output, column), vi_to_float(steps) * quant.scale,
                     at.columns - column);
    }
  }
}

static void find_range(const TdlRowArgs *args, float *range) {
  enum { UNROLL = 4 };
  vf low[UNROLL], high[UNROLL];
  TDL_UNROLL
  for (int v = 0; v < UNROLL; v++) {
    low[v] = vf_set(range[0]);
    high[v] = vf_set(range[1]);
  }
  for (int row = 0; row < args->rows; row++) {
    const guint8 *a = args->a + row * args->a_stride;
    int column = 0;
    for (; column + UNROLL * VEC_LANES <= args->columns; column += UNROLL * VEC_LANES) {
      TDL_UNROLL
      for (int v = 0; v < UNROLL; v++) {
        const vf x = vf_load(FLOAT_AT(a, column + v * VEC_LANES));
        low[v] = vf_min(x, low[v]);
        high[v] = vf_max(x, high[v]);
      }
    }
    for (; column < args->columns; column += VEC_LANES) {
      const vf x = keep_first(vf_load(FLOAT_AT(a, column)), args->columns - column, NAN);
      low[0] = vf_min(x, low[0]);
      high[0] = vf_max(x, high[0]);
    }
  }
  range[0] = -vf_largest(-vf_min(vf_min(low[0], low[1]), vf_min(low[2], low[3])));
  range[1] = vf_largest(vf_max(vf_max(high[0], high[1]), vf_max(high[2], high[3])));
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

static void zip(const TdlRowArgs *args) {
  typedef guint32 Unsigned __attribute__((vector_size(sizeof(vi))));
  FOR_EACH_ROW(args) {
    for (gssize column = 0; column < at.columns; column += VEC_BYTES / 2) {
      const Unsigned first = (Unsigned)vi_load_widened(a + column);
      const Unsigned second = (Unsigned)vi_load_widened(b + column);
      vb_store_part(output + 2 * column, (vb)(first | second << 8),
                    (int)MIN(2 * (at.columns - column), VEC_BYTES));
    }
  }
}

TDL_INLINE void unzip_vectors(const guint8 *from, guint8 *to, int count, const int vectors) {
  vi even[4];
  TDL_UNROLL
  for (int v = 0; v < vectors; v++)
    even[v] = vi_load_widened(from + v * VEC_BYTES / 2) & 0xff;
  vb_store_part(to, vb_narrow(even, vectors, 0), MIN(count, vectors * VEC_LANES));
}

static void unzip(const TdlRowArgs *args) {
  FOR_EACH_ROW(args) {
    int column = 0;
    for (; at.columns - column > 2 * VEC_LANES; column += VEC_BYTES)
      unzip_vectors(a + (gssize)2 * column, output + column, at.columns - column, 4);
    if (column < at.columns)
      unzip_vectors(a + (gssize)2 * column, output + column, at.columns - column, 2);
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
    .lanes = VEC_LANES,
    .unary = unary,
    .binary = binary,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .normalize = normalize,
    .attend = attend,
    .mix_pixels = mix_pixels,
    .reduce = reduce,
    .arg_max = arg_max,
    .dot_rows = dot_rows,
    .blend_pixels = blend_pixels,
    .blend_rows = blend_rows,
    .blend_arg_max = blend_arg_max,
    .quantize = quantize,
    .dequantize = dequantize,
    .quantize_words = quantize_words,
    .dequantize_words = dequantize_words,
    .find_range = find_range,
    .look_up = look_up,
    .add_bytes = add_bytes,
    .multiply_bytes = multiply_bytes,
    .blend_byte_pixels = blend_byte_pixels,
    .blend_rows_to_bytes = blend_rows_to_bytes,
    .zip = zip,
    .unzip = unzip,
    .widen = widen,
    .sum_pixels = sum_pixels,
};
