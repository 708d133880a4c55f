/* The float kernels that work on rows of elements. */
#pragma once

#include "backend/cpu/templates/elementary.h"
#include "simd/convert.h"

#define FLOAT_AT(row, column) ((row) + (column) * (gssize)sizeof(float))

/* Runs the statement that follows with `a`, `b` and `output` at each row. */
#define FOR_EACH_ROW(args)                                       \
  const TdlRowArgs at = *(args);                                 \
  const guint8 *a = at.a, *b G_GNUC_UNUSED = at.b ? at.b : at.a; \
  guint8 *output = at.output;                                    \
  for (int row = 0; row < at.rows;                               \
       row++, a += at.a_stride, b += at.b_stride, output += at.output_stride)

static const float lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

/* Replaces the lanes from `count` on. */
TDL_INLINE vf keep_first(vf x, int count, float filler) {
  return count >= VEC_LANES
             ? x
             : vf_if_less(vf_load(lane_numbers), vf_set((float)count), x, vf_set(filler));
}

static void elementary(const TdlRowArgs *args, TdlUnaryKind kind) {
  FOR_EACH_ROW(args) {
    for (int column = 0; column < at.columns; column += VEC_LANES) {
      const vf x = keep_first(vf_load(FLOAT_AT(a, column)), at.columns - column, 0);
      vf_store_up_to(FLOAT_AT(output, column), apply_elementary(x, kind), at.columns - column);
    }
  }
}

static void unary(const TdlRowArgs *args, const TdlUnary *function) {
  enum { UNROLL = 4 };
  if (is_elementary(function->kind)) {
    elementary(args, function->kind);
    return;
  }
  FOR_EACH_ROW(args) {
    int column = 0;
    for (; column + UNROLL * VEC_LANES <= at.columns; column += UNROLL * VEC_LANES) {
      vf x[UNROLL];
      TDL_UNROLL
      for (int v = 0; v < UNROLL; v++)
        x[v] = vf_load(FLOAT_AT(a, column + v * VEC_LANES));
      apply_unary(x, UNROLL, function);
      TDL_UNROLL
      for (int v = 0; v < UNROLL; v++)
        vf_store(FLOAT_AT(output, column + v * VEC_LANES), x[v]);
    }
    for (; column < at.columns; column += VEC_LANES) {
      vf x = vf_load(FLOAT_AT(a, column));
      apply_unary(&x, 1, function);
      vf_store_up_to(FLOAT_AT(output, column), x, at.columns - column);
    }
  }
}

TDL_INLINE vf load_operand(const guint8 *row, int column, gboolean repeats) {
  return repeats ? vf_set(*(const float *)row) : vf_load(FLOAT_AT(row, column));
}

TDL_INLINE vf combine(const TdlBinaryKind kind, vf x, vf y) {
  switch (kind) {
  case TDL_BINARY_ADD:
    return x + y;
  case TDL_BINARY_SUB:
    return x - y;
  case TDL_BINARY_MUL:
    return x * y;
  case TDL_BINARY_DIV:
    return x / y;
  case TDL_BINARY_MIN:
    return vf_min(y, x);
  case TDL_BINARY_MAX:
    return vf_max(y, x);
  case TDL_BINARY_PRELU:
    return vf_if_less(x, vf_set(0), x * y, x);
  default:
    return (x - y) * (x - y);
  }
}

TDL_INLINE void binary_of_kind(const TdlRowArgs *args, const TdlBinaryKind kind,
                               const TdlUnary activation) {
  FOR_EACH_ROW(args) {
    for (int column = 0; column < at.columns; column += VEC_LANES) {
      vf x = combine(kind, load_operand(a, column, at.a_repeats),
                     load_operand(b, column, at.b_repeats));
      if (activation.kind != TDL_UNARY_NONE)
        activate(&x, 1, &activation);
      vf_store_up_to(FLOAT_AT(output, column), x, at.columns - column);
    }
  }
}

static void binary(const TdlRowArgs *args, TdlBinaryKind kind, const TdlUnary *activation) {
  if (kind == TDL_BINARY_ADD)
    binary_of_kind(args, TDL_BINARY_ADD, *activation);
  else if (kind == TDL_BINARY_MUL)
    binary_of_kind(args, TDL_BINARY_MUL, *activation);
  else
    binary_of_kind(args, kind, *activation);
}

/* The largest of the row's elements times `sign`. */
TDL_INLINE float row_largest(const guint8 *row, int columns, float sign) {
  vf largest = vf_set(-INFINITY);
  for (int column = 0; column < columns; column += VEC_LANES)
    largest = vf_max(keep_first(vf_load(FLOAT_AT(row, column)) * sign, columns - column, -INFINITY),
                     largest);
  return vf_largest(largest);
}

/* The sum of the elements less `centre`, or of their squares. Adding in pieces keeps the rounding
 * error of a long row small. */
TDL_INLINE float row_sum(const guint8 *row, int columns, float centre, const gboolean squared) {
  enum { CHAINS = 4, STEP = CHAINS * VEC_LANES, PIECE = 64 * STEP };
  double total = 0;
  for (int column = 0; column < columns;) {
    const int end = MIN(column + PIECE, columns);
    vf sums[CHAINS] = {0};
    for (; column + STEP <= end; column += STEP) {
      TDL_UNROLL
      for (int v = 0; v < CHAINS; v++) {
        const vf x = vf_load(FLOAT_AT(row, column + v * VEC_LANES)) - centre;
        sums[v] = squared ? vf_fma(x, x, sums[v]) : sums[v] + x;
      }
    }
    vf sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; column < end; column += VEC_LANES) {
      const vf x = keep_first(vf_load(FLOAT_AT(row, column)) - centre, columns - column, 0);
      sum += squared ? x * x : x;
    }
    if (columns <= PIECE)
      return vf_sum(sum);
    total += vf_sum(sum);
  }
  return (float)total;
}

TDL_INLINE vf softmax_power(const guint8 *row, int column, float largest) {
  return power_of_two((vf_load(FLOAT_AT(row, column)) - largest) * LOG2_E);
}

static void softmax(const TdlRowArgs *args, gboolean guarded) {
  FOR_EACH_ROW(args) {
    const float largest = row_largest(a, at.columns, 1);
    /* The last vector stays in a register: a load after a partial store would stall. */
    const int last = (at.columns - 1) / VEC_LANES * VEC_LANES;
    const vf tail = keep_first(softmax_power(a, last, largest), at.columns - last, 0);
    vf sum = tail;
    for (int column = 0; column < last; column += VEC_LANES) {
      const vf power = softmax_power(a, column, largest);
      vf_store(FLOAT_AT(output, column), power);
      sum += power;
    }
    const float scale = 1 / vf_sum(sum);
    if (guarded && isnan(scale)) {
      memset(output, 0, at.columns * sizeof(float));
      continue;
    }
    for (int column = 0; column < last; column += VEC_LANES)
      vf_store(FLOAT_AT(output, column), vf_load(FLOAT_AT(output, column)) * scale);
    vf_store_up_to(FLOAT_AT(output, last), tail * scale, at.columns - last);
  }
}

static void log_softmax(const TdlRowArgs *args) {
  FOR_EACH_ROW(args) {
    const float largest = row_largest(a, at.columns, 1);
    vf sum = vf_set(0);
    for (int column = 0; column < at.columns; column += VEC_LANES)
      sum += keep_first(softmax_power(a, column, largest), at.columns - column, 0);
    const vf total = logarithm(vf_set(vf_sum(sum)));
    for (int column = 0; column < at.columns; column += VEC_LANES)
      vf_store_up_to(FLOAT_AT(output, column), vf_load(FLOAT_AT(a, column)) - largest - total,
                     at.columns - column);
  }
}

static void normalize(const TdlRowArgs *args, float epsilon, const float *affine) {
  const float share = 1 / (float)args->columns;
  FOR_EACH_ROW(args) {
    const float mean = row_sum(a, at.columns, 0, FALSE) / (float)at.columns;
    const float scale = 1 / sqrtf(row_sum(a, at.columns, mean, TRUE) * share + epsilon);
    for (int column = 0; column < at.columns; column += VEC_LANES) {
      vf x = (vf_load(FLOAT_AT(a, column)) - mean) * scale;
      if (affine != NULL)
        x = vf_fma(x, vf_load(affine + column), vf_load(affine + at.columns + column));
      vf_store_up_to(FLOAT_AT(output, column), x, at.columns - column);
    }
  }
}

static void reduce(const TdlRowArgs *args, TdlReduceKind kind) {
  const float sign = kind == TDL_REDUCE_MIN ? -1 : 1;
  const float divisor = kind == TDL_REDUCE_MEAN ? (float)args->columns : 1;
  FOR_EACH_ROW(args) {
    *(float *)output = kind == TDL_REDUCE_MIN || kind == TDL_REDUCE_MAX
                           ? sign * row_largest(a, at.columns, sign)
                           : row_sum(a, at.columns, 0, FALSE) / divisor;
  }
}

static void arg_max(const TdlRowArgs *args) {
  FOR_EACH_ROW(args) {
    const vf largest = vf_set(row_largest(a, at.columns, 1));
    /* Negated, so that the first is the largest. */
    vf first = vf_set(-INFINITY);
    for (int column = 0; column < at.columns; column += VEC_LANES) {
      const vf x = keep_first(vf_load(FLOAT_AT(a, column)), at.columns - column, -INFINITY);
      const vf index = -(float)column - vf_load(lane_numbers);
      first = vf_max(first, vf_if_less(x, largest, first, index));
    }
    *(gint64 *)output = (gint64)-vf_largest(first);
  }
}

static void dot_rows(const TdlRowArgs *args) {
  enum { STREAMS = 4 };
  const int whole = args->columns / VEC_LANES * VEC_LANES, last = args->columns - VEC_LANES;
  for (int first = 0; first < args->rows; first += STREAMS) {
    const guint8 *rows[STREAMS];
    vf sums[STREAMS];
    TDL_UNROLL
    for (int i = 0; i < STREAMS; i++) {
      rows[i] = args->a + MIN(first + i, args->rows - 1) * args->a_stride;
      /* The last vector overlaps the one before it. */
      const vf tail = vf_load(FLOAT_AT(rows[i], last)) * vf_load(FLOAT_AT(args->b, last));
      sums[i] = vf_if_less(vf_load(lane_numbers), vf_set((float)(whole - last)), vf_set(0), tail);
    }
    for (int column = 0; column < whole; column += VEC_LANES) {
      TDL_UNROLL
      for (int i = 0; i < STREAMS; i++)
        sums[i] =
            vf_fma(vf_load(FLOAT_AT(rows[i], column)), vf_load(FLOAT_AT(args->b, column)), sums[i]);
    }
    TDL_UNROLL
    for (int i = 0; i < STREAMS; i++)
      *(float *)(args->output + MIN(first + i, args->rows - 1) * args->output_stride) =
          vf_sum(sums[i]);
  }
}

TDL_INLINE void mix_channels(const TdlMixArgs *at, gssize pixel, int channel, const int vectors) {
  vf sums[2] = {0};
  for (gssize tap = pixel * at->taps; tap < (pixel + 1) * at->taps; tap++) {
    const guint8 *input = FLOAT_AT(at->input + at->index[tap] * at->input_stride, channel);
    TDL_UNROLL
    for (int v = 0; v < vectors; v++)
      sums[v] = vf_fma(vf_load(input + v * VEC_BYTES), vf_set(at->weight[tap]), sums[v]);
  }
  TDL_UNROLL
  for (int v = 0; v < vectors; v++, channel += VEC_LANES)
    vf_store_up_to(FLOAT_AT(at->output + pixel * at->output_stride, channel), sums[v],
                   at->channels - channel);
}

static void mix_pixels(const TdlMixArgs *args) {
  const TdlMixArgs at = *args;
  for (int pixel = 0; pixel < at.pixels; pixel++) {
    int channel = 0;
    for (; channel + VEC_LANES < at.channels; channel += 2 * VEC_LANES)
      mix_channels(&at, pixel, channel, 2);
    if (channel < at.channels)
      mix_channels(&at, pixel, channel, 1);
  }
}

TDL_INLINE vf load_channels(const guint8 *pixel, int channel, const gboolean bytes) {
  return bytes ? vi_to_float(vi_load_bytes(pixel + channel)) : vf_load(FLOAT_AT(pixel, channel));
}

TDL_INLINE void blend_pixels_of(const TdlBlendArgs at, const gboolean bytes) {
  float *output = at.output;
  for (int tap = 0; tap < 2 * at.pixels; tap += 2, output += at.channels) {
    const guint8 *left = at.input + at.index[tap] * at.input_stride;
    const guint8 *right = at.input + at.index[tap + 1] * at.input_stride;
    const vf left_weight = vf_set(at.weight[tap]), right_weight = vf_set(at.weight[tap + 1]);
    for (int channel = 0; channel < at.channels; channel += VEC_LANES)
      vf_store(output + channel, vf_fma(load_channels(left, channel, bytes), left_weight,
                                        load_channels(right, channel, bytes) * right_weight));
  }
}

static void blend_pixels(const TdlBlendArgs *args) {
  blend_pixels_of(*args, FALSE);
}

TDL_INLINE vf blend(const guint8 *a, const guint8 *b, int column, float a_weight, float b_weight) {
  return vf_fma(vf_load(FLOAT_AT(a, column)), vf_set(a_weight),
                vf_load(FLOAT_AT(b, column)) * b_weight);
}

static void blend_rows(const TdlRowArgs *args, float a_weight, float b_weight) {
  FOR_EACH_ROW(args) {
    for (int column = 0; column < at.columns; column += VEC_LANES)
      vf_store_up_to(FLOAT_AT(output, column), blend(a, b, column, a_weight, b_weight),
                     at.columns - column);
  }
}

static void blend_arg_max(const TdlRowArgs *args, float a_weight, float b_weight, int zero) {
  /* Two vectors at a time, since each comparison waits for the one before. */
  enum { VECTORS = 2 };
  typedef gint64 Indices __attribute__((vector_size(2 * sizeof(vi))));
  /* A float this large has no fraction. */
  const vf rounder = vf_set(zero >= 0 ? 0x1.8p23f - (float)zero : 0);
  for (int column = 0; column < args->columns; column += VECTORS * VEC_LANES) {
    vf largest[VECTORS] = {vf_set(-INFINITY), vf_set(-INFINITY)}, best[VECTORS] = {0};
    int number = 0;
    FOR_EACH_ROW(args) {
      const vf index = (vf)vi_set(number++);
      TDL_UNROLL
      for (int v = 0; v < VECTORS; v++) {
        const vf x = blend(a, b, column + v * VEC_LANES, a_weight, b_weight) + rounder;
        best[v] = vf_if_less(largest[v], x, index, best[v]);
        largest[v] = vf_max(x, largest[v]);
      }
    }
    Indices indices[VECTORS];
    TDL_UNROLL
    for (int v = 0; v < VECTORS; v++)
      indices[v] = TDL_CONVERT_LANES((vi)best[v], Indices);
    if (column + VECTORS * VEC_LANES <= args->columns)
      memcpy((gint64 *)args->output + column, indices, sizeof indices);
    else
      memcpy((gint64 *)args->output + column, indices, (args->columns - column) * sizeof(gint64));
  }
}
