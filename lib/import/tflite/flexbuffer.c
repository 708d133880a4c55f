#include "import/tflite/flexbuffer.h"

#include <string.h>

enum { TYPE_INT = 1, TYPE_UNSIGNED = 2, TYPE_FLOAT = 3, TYPE_MAP = 9, TYPE_BOOL = 26 };

#define MAX_KEYS 256

/* Offsets count backwards. One that goes too far wraps round, to a position out of bounds. */
static guint64 follow(TdlFlatBuffer *buffer, guint64 position, gsize width) {
  return position - tdl_flat_read(buffer, position, width);
}

static gboolean is_width(guint64 width) {
  return width == 1 || width == 2 || width == 4 || width == 8;
}

static gboolean is_key(const TdlFlatBuffer *buffer, guint64 position, const char *key) {
  const gsize size = strlen(key) + 1;
  return position < buffer->size && size <= buffer->size - position &&
         memcmp(buffer->data + position, key, size) == 0;
}

static double read_number(TdlFlatBuffer *buffer, guint64 position, gsize width, guint64 type,
                          double fallback) {
  if (type == TYPE_INT)
    return (double)tdl_flat_read_signed(buffer, position, width);
  if (type == TYPE_UNSIGNED || type == TYPE_BOOL)
    return (double)tdl_flat_read(buffer, position, width);
  return type == TYPE_FLOAT && width >= 4 ? tdl_flat_read_real(buffer, position, width) : fallback;
}

double tdl_flex_number(TdlFlatBuffer *buffer, const char *key, double fallback) {
  const guint64 end = buffer->size;
  const guint64 root_width = tdl_flat_read(buffer, end - 1, 1);
  const guint64 root_type = tdl_flat_read(buffer, end - 2, 1);
  if (!is_width(root_width) || root_type / 4 != TYPE_MAP) {
    buffer->broken = TRUE;
    return fallback;
  }
  const gsize width = (gsize)1 << root_type % 4;
  const guint64 map = follow(buffer, end - 2 - root_width, root_width);
  const guint64 keys = follow(buffer, map - 3 * width, width);
  const guint64 key_width = tdl_flat_read(buffer, map - 2 * width, width);
  const guint64 count = tdl_flat_read(buffer, map - width, width);
  if (!is_width(key_width) || count > MAX_KEYS)
    buffer->broken = TRUE;
  for (guint64 i = 0; i < count && !buffer->broken; i++)
    if (is_key(buffer, follow(buffer, keys + i * key_width, key_width), key))
      return read_number(buffer, map + i * width, width,
                         tdl_flat_read(buffer, map + count * width + i, 1) / 4, fallback);
  return fallback;
}
