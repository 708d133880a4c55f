#include "import/tflite/flatbuffer.h"

#define OFFSET_WIDTH 4

static gboolean holds(TdlFlatBuffer *buffer, guint64 position, guint64 size) {
  if (position <= buffer->size && size <= buffer->size - position)
    return TRUE;
  buffer->broken = TRUE;
  return FALSE;
}

guint64 tdl_flat_read(TdlFlatBuffer *buffer, guint64 position, gsize width) {
  guint64 value = 0;
  if (holds(buffer, position, width))
    for (gsize i = 0; i < width; i++)
      value |= (guint64)buffer->data[position + i] << 8 * i;
  return value;
}

gint64 tdl_flat_read_signed(TdlFlatBuffer *buffer, guint64 position, gsize width) {
  const guint64 sign = (guint64)1 << (8 * width - 1);
  return (gint64)((tdl_flat_read(buffer, position, width) ^ sign) - sign);
}

double tdl_flat_read_real(TdlFlatBuffer *buffer, guint64 position, gsize width) {
  const union {
    guint64 bits;
    double value;
  } wide = {tdl_flat_read(buffer, position, width)};
  const union {
    guint32 bits;
    float value;
  } narrow = {(guint32)wide.bits};
  return width == sizeof(double) ? wide.value : narrow.value;
}

/* Where the offset at `position` points, or 0. */
static gsize follow(TdlFlatBuffer *buffer, guint64 position) {
  const guint64 target = position + tdl_flat_read(buffer, position, OFFSET_WIDTH);
  return holds(buffer, target, OFFSET_WIDTH) ? (gsize)target : 0;
}

TdlFlatTable tdl_flat_root(TdlFlatBuffer *buffer) {
  return (TdlFlatTable){buffer, follow(buffer, 0)};
}

/* The position of a field, or 0. */
static guint64 find_field(TdlFlatTable table, int id) {
  if (table.position == 0)
    return 0;
  TdlFlatBuffer *buffer = table.buffer;
  const guint64 vtable = (guint64)((gint64)table.position -
                                   tdl_flat_read_signed(buffer, table.position, OFFSET_WIDTH));
  const guint64 size = tdl_flat_read(buffer, vtable, 2), entry = 4 + 2 * (guint64)id;
  if (size < 4 || size % 2 != 0)
    buffer->broken = TRUE;
  const guint64 offset = entry + 2 <= size ? tdl_flat_read(buffer, vtable + entry, 2) : 0;
  return offset != 0 ? table.position + offset : 0;
}

static gint64 read_field(TdlFlatTable table, int id, gsize width, gint64 fallback) {
  const guint64 field = find_field(table, id);
  return field != 0 ? tdl_flat_read_signed(table.buffer, field, width) : fallback;
}

int tdl_flat_byte(TdlFlatTable table, int id) {
  return (guint8)read_field(table, id, 1, 0);
}

gint32 tdl_flat_int(TdlFlatTable table, int id, gint32 fallback) {
  return (gint32)read_field(table, id, 4, fallback);
}

guint64 tdl_flat_long(TdlFlatTable table, int id) {
  return (guint64)read_field(table, id, 8, 0);
}

float tdl_flat_float(TdlFlatTable table, int id) {
  const guint64 field = find_field(table, id);
  return field != 0 ? (float)tdl_flat_read_real(table.buffer, field, sizeof(float)) : 0;
}

TdlFlatTable tdl_flat_table(TdlFlatTable table, int id) {
  const guint64 field = find_field(table, id);
  return (TdlFlatTable){table.buffer, field != 0 ? follow(table.buffer, field) : 0};
}

TdlFlatVector tdl_flat_vector(TdlFlatTable table, int id, gsize width) {
  TdlFlatVector vector = {table.buffer, 0, width, 0};
  const gsize start = tdl_flat_table(table, id).position;
  const guint64 length = start != 0 ? tdl_flat_read(table.buffer, start, OFFSET_WIDTH) : 0;
  if (length > 0 && holds(table.buffer, start + OFFSET_WIDTH, length * width)) {
    vector.position = start + OFFSET_WIDTH;
    vector.length = (guint)length;
  }
  return vector;
}

char *tdl_flat_string(TdlFlatTable table, int id, gsize most) {
  const TdlFlatBuffer text = tdl_flat_nested(tdl_flat_vector(table, id, 1));
  g_autofree char *copy = g_strndup((const char *)text.data, MIN(text.size, most));
  return g_utf8_make_valid(copy != NULL ? copy : "", -1);
}

/* An index past the end gives a position that no buffer holds. */
static guint64 element(TdlFlatVector vector, guint64 index) {
  return index < vector.length ? vector.position + index * vector.width : G_MAXUINT64;
}

gint64 tdl_flat_int_at(TdlFlatVector vector, guint64 index) {
  return tdl_flat_read_signed(vector.buffer, element(vector, index), vector.width);
}

guint64 tdl_flat_unsigned_at(TdlFlatVector vector, guint64 index) {
  return tdl_flat_read(vector.buffer, element(vector, index), vector.width);
}

float tdl_flat_float_at(TdlFlatVector vector, guint64 index) {
  return (float)tdl_flat_read_real(vector.buffer, element(vector, index), sizeof(float));
}

TdlFlatTable tdl_flat_table_at(TdlFlatVector vector, guint64 index) {
  return (TdlFlatTable){vector.buffer, follow(vector.buffer, element(vector, index))};
}

TdlFlatBuffer tdl_flat_nested(TdlFlatVector bytes) {
  return (TdlFlatBuffer){bytes.buffer->data + bytes.position, bytes.length};
}
