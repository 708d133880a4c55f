/* A row goes through tiles: it is widened to float or int64, computed, and narrowed. So there is a
 * loop for each type and for each function, rather than for each pair. */
#include "backend/cpu/portable/typed_rows.h"

#include <string.h>

#include "graph/ops/op.h"
#include "simd/unroll.h"

#define TILE 256

typedef union {
  guint8 u8[TILE];
  guint16 u16[TILE];
  guint32 u32[TILE];
  guint64 u64[TILE];
  gint64 i64[TILE];
  float f32[TILE];
} Tile;

/* A loop that the compiler vectorises without a tail. It reads less than TDL_OVERREAD too much. */
#define EACH(assignment)                              \
  for (int i = 0; i < (int)((count + 7u) & ~7u); i++) \
    (assignment);                                     \
  break

#define WIDEN(member, Type)                                 \
  switch (dtype) {                                          \
  case TDL_BOOL:                                            \
    EACH(to->member[i] = (Type)(from[i] != 0));             \
  case TDL_U8:                                              \
    EACH(to->member[i] = (Type)from[i]);                    \
  case TDL_I8:                                              \
    EACH(to->member[i] = (Type)((from[i] ^ 128) - 128));    \
  case TDL_U16:                                             \
    EACH(to->member[i] = (Type)((const guint16 *)from)[i]); \
  case TDL_I16:                                             \
    EACH(to->member[i] = (Type)((const gint16 *)from)[i]);  \
  case TDL_I32:                                             \
    EACH(to->member[i] = (Type)((const gint32 *)from)[i]);  \
  case TDL_I64:                                             \
    EACH(to->member[i] = (Type)((const gint64 *)from)[i]);  \
  default:                                                  \
    memcpy(to, from, sizeof(float) * ((count + 7u) & ~7u)); \
  }

/* A run of one operand. */
typedef struct {
  const guint8 *data;
  TdlDType dtype;
  gboolean repeats;
} Run;

static void widen(Tile *restrict to, const guint8 *restrict from, TdlDType dtype, guint count,
                  gboolean as_floats) {
  if (as_floats) {
    WIDEN(f32, float)
  } else {
    WIDEN(i64, gint64)
  }
}

static void repeat_first(Tile *tile, gsize size, guint count) {
  const Tile *first = tile;
  const guint64 wide = first->u64[0];
  const guint32 word = first->u32[0];
  const guint16 half = first->u16[0];
  switch (size) {
  case 1:
    memset(tile, first->u8[0], TILE);
    break;
  case 2:
    EACH(tile->u16[i] = half);
  case 4:
    EACH(tile->u32[i] = word);
  default:
    EACH(tile->u64[i] = wide);
  }
}

static void fetch(Tile *tile, Run run, guint count, gboolean as_floats) {
  widen(tile, run.data, run.dtype, run.repeats ? 1 : count, as_floats);
  if (run.repeats)
    repeat_first(tile, as_floats ? sizeof(float) : sizeof(gint64), count);
}

/* The elements as they are stored. */
static const void *fetch_stored(Tile *tile, Run run, guint count) {
  if (!run.repeats)
    return run.data;
  memcpy(tile, run.data, sizeof(guint64));
  repeat_first(tile, tdl_dtype_size(run.dtype), count);
  return tile;
}

/* Integers wrap. */
static void narrow(Tile *restrict y, const Tile *restrict a, TdlDType dtype, guint count) {
  switch (dtype == TDL_BOOL ? 0 : tdl_dtype_size(dtype)) {
  case 0:
    EACH(y->u8[i] = a->u64[i] != 0);
  case 1:
    EACH(y->u8[i] = (guint8)a->u64[i]);
  case 2:
    EACH(y->u16[i] = (guint16)a->u64[i]);
  case 4:
    EACH(y->u32[i] = (guint32)a->u64[i]);
  default:
    EACH(y->u64[i] = a->u64[i]);
  }
}

static void truncate_floats(Tile *restrict y, const Tile *restrict a, TdlDType dtype, guint count) {
  const gint64 min = dtype == TDL_BOOL ? 0 : tdl_dtype_min(dtype);
  const gint64 max = dtype == TDL_BOOL ? 1 : tdl_dtype_max(dtype);
  const float low = (float)min, high = (float)max;
  switch (dtype) {
  case TDL_BOOL:
    EACH(y->i64[i] = a->f32[i] != 0);
  default:
    EACH(y->i64[i] = a->f32[i] >= high  ? max
                     : a->f32[i] > low  ? (gint64)a->f32[i]
                     : a->f32[i] <= low ? min
                                        : 0);
  }
}

#define SELECT(member, Type)                                                 \
  EACH(y->member[i] = (Type)((((const Type *)a)[i] ^ ((const Type *)b)[i]) & \
                             (Type)(0 - (Type)(condition[i] != 0))) ^        \
                      ((const Type *)b)[i])

static void choose(Tile *restrict y, const guint8 *restrict condition, const void *restrict a,
                   const void *restrict b, gsize size, guint count) {
  switch (size) {
  case 1:
    SELECT(u8, guint8);
  case 2:
    SELECT(u16, guint16);
  case 4:
    SELECT(u32, guint32);
  default:
    SELECT(u64, guint64);
  }
}

#define COMPARE(a, b)                               \
  switch (kind) {                                   \
  case TDL_BINARY_EQUAL:                            \
    EACH(y->u8[i] = (a)[i] == (b)[i]);              \
  case TDL_BINARY_NOT_EQUAL:                        \
    EACH(y->u8[i] = (a)[i] != (b)[i]);              \
  case TDL_BINARY_LESS:                             \
    EACH(y->u8[i] = (a)[i] < (b)[i]);               \
  case TDL_BINARY_LESS_EQUAL:                       \
    EACH(y->u8[i] = (a)[i] <= (b)[i]);              \
  case TDL_BINARY_AND:                              \
    EACH(y->u8[i] = ((a)[i] != 0) & ((b)[i] != 0)); \
  default:                                          \
    EACH(y->u8[i] = ((a)[i] != 0) | ((b)[i] != 0)); \
  }

static void compare(Tile *restrict y, const void *restrict a, const void *restrict b,
                    TdlDType dtype, TdlBinaryKind kind, guint count) {
  if (dtype == TDL_F32) {
    COMPARE((const float *)a, (const float *)b)
  } else if (dtype == TDL_I64) {
    COMPARE((const gint64 *)a, (const gint64 *)b)
  } else {
    COMPARE((const guint8 *)a, (const guint8 *)b)
  }
}

/* The result replaces `a`. */
static void combine_integers(Tile *restrict a, const Tile *restrict b, TdlBinaryKind kind,
                             guint count) {
  switch (kind) {
  case TDL_BINARY_ADD:
    EACH(a->u64[i] += b->u64[i]);
  case TDL_BINARY_SUB:
    EACH(a->u64[i] -= b->u64[i]);
  case TDL_BINARY_MUL:
    EACH(a->u64[i] *= b->u64[i]);
  case TDL_BINARY_MIN:
    EACH(a->i64[i] = MIN(a->i64[i], b->i64[i]));
  case TDL_BINARY_MAX:
    EACH(a->i64[i] = MAX(a->i64[i], b->i64[i]));
  default:
    for (guint i = 0; i < count; i++)
      a->i64[i] = tdl_binary_apply_to_integers(kind, a->i64[i], b->i64[i]);
  }
}

static void map_integers(Tile *a, const TdlUnary *unary, TdlDType dtype, guint count) {
  switch (unary->kind) {
  case TDL_UNARY_NOT:
    EACH(a->i64[i] = a->i64[i] == 0);
  default:
    for (guint i = 0; i < count; i++)
      a->i64[i] = tdl_unary_apply_to_integer(unary, a->i64[i], dtype);
  }
}

static void compare_runs(const TdlTypedOp *op, const Run *runs, Tile *tiles, Tile *y, guint count) {
  const gboolean is_stored = op->a == TDL_F32 || op->a == TDL_I64 || op->a == TDL_U8 ||
                             (op->a == TDL_BOOL && op->binary >= TDL_BINARY_AND);
  const void *operands[] = {&tiles[0], &tiles[1]};
  for (int i = 0; i < 2; i++) {
    if (is_stored)
      operands[i] = fetch_stored(&tiles[i], runs[i], count);
    else
      fetch(&tiles[i], runs[i], count, FALSE);
  }
  compare(y, operands[0], operands[1], is_stored ? op->a : TDL_I64, op->binary, count);
}

static void compute(const TdlTypedOp *op, const Run *runs, Tile *y, guint count) {
  Tile tiles[3];
  if (op->op == TDL_OP_WHERE) {
    choose(y, fetch_stored(&tiles[2], runs[2], count), fetch_stored(&tiles[0], runs[0], count),
           fetch_stored(&tiles[1], runs[1], count), tdl_dtype_size(op->output), count);
  } else if (op->op == TDL_OP_BINARY && op->binary >= TDL_BINARY_EQUAL) {
    compare_runs(op, runs, tiles, y, count);
  } else if (op->output == TDL_F32) {
    fetch(y, runs[0], count, TRUE);
    if (op->op == TDL_OP_CAST)
      return;
    fetch(&tiles[1], runs[1], count, TRUE);
    for (guint i = 0; i < count; i++)
      y->f32[i] = tdl_binary_apply(op->binary, y->f32[i], tiles[1].f32[i]);
    for (guint i = 0; i < count && op->unary.kind != TDL_UNARY_NONE; i++)
      y->f32[i] = tdl_unary_apply(&op->unary, y->f32[i]);
  } else if (op->a == TDL_F32) {
    fetch(&tiles[1], runs[0], count, TRUE);
    truncate_floats(&tiles[0], &tiles[1], op->output, count);
    narrow(y, &tiles[0], op->output, count);
  } else {
    fetch(&tiles[0], runs[0], count, FALSE);
    if (op->op == TDL_OP_UNARY)
      map_integers(&tiles[0], &op->unary, op->output, count);
    if (op->op == TDL_OP_BINARY) {
      fetch(&tiles[1], runs[1], count, FALSE);
      combine_integers(&tiles[0], &tiles[1], op->binary, count);
    }
    narrow(y, &tiles[0], op->output, count);
  }
}

void tdl_typed_rows(const TdlRowArgs *args, const TdlTypedOp *op) {
  const gsize size = tdl_dtype_size(op->output);
  const gsize steps[] = {args->a_repeats ? 0 : tdl_dtype_size(op->a),
                         args->b_repeats ? 0 : tdl_dtype_size(op->b), !args->c_repeats};
  for (int row = 0; row < args->rows; row++) {
    for (int column = 0; column < args->columns; column += TILE) {
      const guint count = MIN(args->columns - column, TILE);
      const Run runs[] = {
          {args->a + row * args->a_stride + column * steps[0], op->a, args->a_repeats},
          {args->b + row * args->b_stride + column * steps[1], op->b, args->b_repeats},
          {args->c + row * args->c_stride + column * steps[2], TDL_BOOL, args->c_repeats}};
      Tile y;
      compute(op, runs, &y, count);
      memcpy(args->output + row * args->output_stride + column * size, &y, count * size);
    }
  }
}
