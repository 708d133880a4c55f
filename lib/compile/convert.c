/* tdl_convert(): converts runs of elements, and brings other layouts to them in tiles that stay in
 * the first-level cache. */
#include "compile/convert.h"

#include <float.h>
#include <math.h>

#include "graph/axes.h"
#include "simd/quantize.h"

#define TILE_BYTES 16384
/* The side of a tile along the source's inner axis, where the target has another. */
#define TILE_SIDE 64
#define REALS_AT_ONCE 256

/* How one side stores a real value. The scale is 1 where nothing is quantised. */
typedef struct {
  TdlDType dtype;
  TdlQuant quant;
  gsize size;
} Format;

typedef void (*ConvertRun)(const Format *from, const void *source, const Format *to, void *target,
                           gsize count);

static Format format_of(const TdlPort *port, const TdlBinding *binding) {
  const TdlQuant quant = port->scale_per_frame ? binding->quant : port->type.quant;
  return (Format){port->type.dtype, quant.scale == 0 ? (TdlQuant){1, 0} : quant,
                  tdl_dtype_size(port->type.dtype)};
}

static gboolean is_8_bit(const Format *format) {
  return format->dtype == TDL_U8 || format->dtype == TDL_I8;
}

#define FOR_EACH_INTEGER(X) \
  X(TDL_U8, guint8) X(TDL_I8, gint8) X(TDL_U16, guint16) X(TDL_I16, gint16) X(TDL_I32, gint32)

static void read_reals(const Format *format, const void *source, double *reals, gsize count) {
  const double scale = format->quant.scale, zero = format->quant.zero_point;
  switch (format->dtype) {
#define READ(dtype, Type)                                            \
  case dtype:                                                        \
    for (gsize i = 0; i < count; i++)                                \
      reals[i] = ((double)((const Type *)source)[i] - zero) * scale; \
    break;
    FOR_EACH_INTEGER(READ)
    READ(TDL_I64, gint64)
    READ(TDL_BOOL, guint8)
    READ(TDL_F32, float)
  default:
    for (gsize i = 0; i < count; i++)
      reals[i] = tdl_half_to_float(((const guint16 *)source)[i]);
  }
}

/* Halves go to even, and NaN to the zero point. */
static inline double stored_value(double real, TdlQuant quant, double min, double max) {
  const double stored = (isnan(real) ? 0 : rint(real / quant.scale)) + quant.zero_point;
  return CLAMP(stored, min, max);
}

static void write_reals(const Format *format, const double *reals, void *target, gsize count) {
  const TdlQuant quant = format->quant;
  const double min = (double)tdl_dtype_min(format->dtype);
  const double max = (double)tdl_dtype_max(format->dtype);
  switch (format->dtype) {
#define WRITE(dtype, Type, value)     \
  case dtype:                         \
    for (gsize i = 0; i < count; i++) \
      ((Type *)target)[i] = (value);  \
    break;
#define WRITE_INTEGER(dtype, Type) WRITE(dtype, Type, (Type)stored_value(reals[i], quant, min, max))
    FOR_EACH_INTEGER(WRITE_INTEGER)
    /* The largest int64 is not a double. */
    WRITE(TDL_I64, gint64, (gint64)stored_value(reals[i], quant, min, 0x1p63 - 1024))
    WRITE(TDL_BOOL, guint8, reals[i] != 0)
    WRITE(TDL_F16, guint16, tdl_float_to_half((float)reals[i]))
  default:
    for (gsize i = 0; i < count; i++)
      ((float *)target)[i] = (float)reals[i];
  }
}

static void convert_any(const Format *from, const void *source, const Format *to, void *target,
                        gsize count) {
  double reals[REALS_AT_ONCE];
  for (gsize done = 0; done < count; done += REALS_AT_ONCE) {
    const gsize now = MIN(count - done, REALS_AT_ONCE);
    read_reals(from, (const guint8 *)source + done * from->size, reals, now);
    write_reals(to, reals, (guint8 *)target + done * to->size, now);
  }
}

static void flip_sign(const Format *from, const void *source, const Format *to, void *target,
                      gsize count) {
  typedef guint8 Bytes __attribute__((vector_size(16), aligned(1), may_alias));
  gsize i = 0;
  for (; i + sizeof(Bytes) <= count; i += sizeof(Bytes))
    *(Bytes *)((guint8 *)target + i) = *(const Bytes *)((const guint8 *)source + i) ^ 0x80;
  for (; i < count; i++)
    ((guint8 *)target)[i] = ((const guint8 *)source)[i] ^ 0x80;
}

static void quantize(const Format *from, const void *source, const Format *to, void *target,
                     gsize count) {
  if (to->dtype == TDL_U8)
    tdl_quantize_u8(target, source, count, to->quant.scale, to->quant.zero_point);
  else
    tdl_quantize_i8(target, source, count, to->quant.scale, to->quant.zero_point);
}

static void dequantize(const Format *from, const void *source, const Format *to, void *target,
                       gsize count) {
  if (from->dtype == TDL_U8)
    tdl_dequantize_u8(target, source, count, from->quant.scale, from->quant.zero_point);
  else
    tdl_dequantize_i8(target, source, count, from->quant.scale, from->quant.zero_point);
}

static ConvertRun choose_run(const Format *from, const Format *to) {
  if (from->dtype == TDL_F32 && is_8_bit(to))
    return quantize;
  if (is_8_bit(from) && to->dtype == TDL_F32)
    return dequantize;
  if (is_8_bit(from) && is_8_bit(to) && from->quant.scale == to->quant.scale &&
      from->quant.zero_point - tdl_dtype_min(from->dtype) ==
          to->quant.zero_point - tdl_dtype_min(to->dtype))
    return flip_sign;
  return convert_any;
}

/* A block of a tensor, with the axes of a walk. Strides are in elements. */
typedef struct {
  TdlShape shape;
  gssize source_strides[TDL_MAX_RANK], target_strides[TDL_MAX_RANK];
} Tile;

typedef union {
  guint8 bytes[TILE_BYTES];
  guint16 shorts[TILE_BYTES / sizeof(guint16)];
  gint32 ints[TILE_BYTES / sizeof(gint32)];
  gint64 longs[TILE_BYTES / sizeof(gint64)];
  float floats[TILE_BYTES / sizeof(float)];
} __attribute__((aligned(TDL_PORT_ALIGNMENT))) TileBuffer;

/* Cuts a walk into tiles of at most `most` elements that are long in both layouts. */
typedef struct {
  TdlAxes elements, tiles;
  Tile whole;
} Tiling;

static Tiling cut_into_tiles(const TdlAxes *walk, const Format *from, const Format *to) {
  const gssize most = TILE_BYTES / (gssize)MAX(from->size, to->size);
  Tiling tiling = {.elements = *walk, .tiles = *walk, .whole.shape.rank = walk->rank};
  int *sides = tiling.whole.shape.dims;
  gssize count = 1;
  for (int i = 0; i < walk->rank; i++) {
    const gboolean source_inner = walk->axes[i].source == (gssize)from->size && count == 1;
    sides[i] = source_inner ? (int)MIN(walk->axes[i].count, TILE_SIDE) : 1;
    count *= sides[i];
  }
  for (int i = walk->rank - 1; i >= 0; i--) {
    const TdlAxis axis = walk->axes[i];
    count /= sides[i];
    sides[i] = (int)MIN(axis.count, most / count);
    count *= sides[i];
    tiling.whole.source_strides[i] = axis.source / (gssize)from->size;
    tiling.whole.target_strides[i] = axis.target / (gssize)to->size;
    tiling.tiles.axes[i] = (TdlAxis){(axis.count + sides[i] - 1) / sides[i], axis.source * sides[i],
                                     axis.target * sides[i]};
  }
  return tiling;
}

static Tile tile_at(const Tiling *tiling, const TdlCursor *cursor) {
  Tile tile = tiling->whole;
  for (int i = 0; i < tile.shape.rank; i++) {
    const gssize left = tiling->elements.axes[i].count - cursor->index[i] * tile.shape.dims[i];
    tile.shape.dims[i] = (int)MIN(tile.shape.dims[i], left);
  }
  return tile;
}

static gboolean is_dense(const TdlShape *shape, const gssize *strides, const gssize *dense) {
  for (int i = 0; i < shape->rank; i++)
    if (shape->dims[i] > 1 && strides[i] != dense[i])
      return FALSE;
  return TRUE;
}

/* Returns the tile's elements in a row: where they are, or else in `buffer`. */
static const void *gather(const Tile *tile, const Format *format, const void *source,
                          TileBuffer *buffer) {
  gssize dense[TDL_MAX_RANK];
  tdl_shape_strides(&tile->shape, dense);
  if (is_dense(&tile->shape, tile->source_strides, dense))
    return source;
  tdl_copy_strided(&tile->shape, format->size, source, tile->source_strides, buffer, dense);
  return buffer;
}

static void convert_tiles(const Tiling *tiling, const Format *from, const guint8 *source,
                          const Format *to, guint8 *target) {
  const ConvertRun convert = choose_run(from, to);
  TileBuffer gathered, converted;
  TdlCursor cursor = {0};
  do {
    const Tile tile = tile_at(tiling, &cursor);
    gssize dense[TDL_MAX_RANK];
    tdl_shape_strides(&tile.shape, dense);
    const gboolean direct = is_dense(&tile.shape, tile.target_strides, dense);
    convert(from, gather(&tile, from, source + cursor.source, &gathered), to,
            direct ? target + cursor.target : converted.bytes, tdl_shape_count(&tile.shape));
    if (!direct)
      tdl_copy_strided(&tile.shape, to->size, &converted, dense, target + cursor.target,
                       tile.target_strides);
  } while (tdl_cursor_next(&cursor, &tiling->tiles));
}

/* The range of the finite values, and of 0, which padding needs. */
static void find_range(const Tiling *tiling, const Format *format, const guint8 *source,
                       double *low, double *high) {
  double least = 0, most = 0, reals[REALS_AT_ONCE];
  TileBuffer buffer;
  TdlCursor cursor = {0};
  do {
    const Tile tile = tile_at(tiling, &cursor);
    const guint8 *run = gather(&tile, format, source + cursor.source, &buffer);
    const gsize count = tdl_shape_count(&tile.shape);
    for (gsize done = 0; done < count; done += REALS_AT_ONCE) {
      const gsize now = MIN(count - done, REALS_AT_ONCE);
      read_reals(format, run + done * format->size, reals, now);
      for (gsize i = 0; i < now; i++) {
        const double real = isfinite(reals[i]) ? reals[i] : 0;
        least = MIN(least, real);
        most = MAX(most, real);
      }
    }
  } while (tdl_cursor_next(&cursor, &tiling->tiles));
  *low = least;
  *high = most;
}

TdlQuant tdl_quant_covering(TdlDType dtype, double low, double high) {
  const double most = (double)tdl_dtype_max(dtype);
  const gboolean is_signed = tdl_dtype_min(dtype) < 0;
  low = MIN(low, 0);
  high = MAX(high, 0);
  const double span = is_signed ? MAX(-low, high) : high - low;
  if (span == 0 || tdl_dtype_is_float(dtype))
    return (TdlQuant){1, 0};
  const float scale = (float)CLAMP(span / most, FLT_MIN, FLT_MAX);
  return (TdlQuant){scale, is_signed ? 0 : (gint32)MIN(rint(-low / scale), most)};
}

void tdl_convert(const TdlPort *source_port, const TdlBinding *source, const TdlPort *target_port,
                 TdlBinding *target) {
  const TdlShape *shape = &source_port->type.shape;
  if (target_port->scale_per_frame)
    target->quant = (TdlQuant){1, 0};
  if (tdl_shape_count(shape) == 0)
    return;

  const Format from = format_of(source_port, source);
  Format to = format_of(target_port, target);
  const TdlAxes walk =
      tdl_axes_collapse(shape, from.size, source_port->strides, to.size, target_port->strides);
  const Tiling tiling = cut_into_tiles(&walk, &from, &to);
  if (target_port->scale_per_frame) {
    double low, high;
    find_range(&tiling, &from, source->data, &low, &high);
    to.quant = target->quant = tdl_quant_covering(to.dtype, low, high);
  }

  if (from.dtype == to.dtype && tdl_quant_equal(from.quant, to.quant))
    tdl_copy_strided(shape, from.size, source->data, source_port->strides, target->data,
                     target_port->strides);
  else
    convert_tiles(&tiling, &from, source->data, &to, target->data);
}
