/* Reads FlatBuffers that cannot be trusted.
 *
 * Nothing here fails: what lies out of bounds reads as absent, and marks the buffer as broken. A
 * field of an absent table is absent too, so a chain of reads needs one check, at its end. */
#pragma once

#include <glib.h>

typedef struct {
  const guint8 *data;
  gsize size;
  gboolean broken;
} TdlFlatBuffer;

typedef struct {
  TdlFlatBuffer *buffer;
  gsize position; /* 0 if the table is absent. */
} TdlFlatTable;

/* All its elements are in bounds. An absent vector is empty. */
typedef struct {
  TdlFlatBuffer *buffer;
  gsize position, width;
  guint length;
} TdlFlatVector;

/* A little-endian number of 1, 2, 4 or 8 bytes, at any position. */
guint64 tdl_flat_read(TdlFlatBuffer *buffer, guint64 position, gsize width);
gint64 tdl_flat_read_signed(TdlFlatBuffer *buffer, guint64 position, gsize width);
/* A number of 4 or 8 bytes. */
double tdl_flat_read_real(TdlFlatBuffer *buffer, guint64 position, gsize width);

TdlFlatTable tdl_flat_root(TdlFlatBuffer *buffer);
/* Fields by their id. Those with no `fallback` are 0 if absent. */
int tdl_flat_byte(TdlFlatTable table, int id);
gint32 tdl_flat_int(TdlFlatTable table, int id, gint32 fallback);
guint64 tdl_flat_long(TdlFlatTable table, int id);
float tdl_flat_float(TdlFlatTable table, int id);
TdlFlatTable tdl_flat_table(TdlFlatTable table, int id);
/* `width` is the size of an element: 4 for a table. */
TdlFlatVector tdl_flat_vector(TdlFlatTable table, int id, gsize width);
/* Valid UTF-8, cut off after `most` bytes; empty if absent. */
char *tdl_flat_string(TdlFlatTable table, int id, gsize most);

/* Elements. An index past the end breaks the buffer. */
gint64 tdl_flat_int_at(TdlFlatVector vector, guint64 index);
guint64 tdl_flat_unsigned_at(TdlFlatVector vector, guint64 index);
float tdl_flat_float_at(TdlFlatVector vector, guint64 index);
TdlFlatTable tdl_flat_table_at(TdlFlatVector vector, guint64 index);
/* A vector of bytes as a buffer of its own. */
TdlFlatBuffer tdl_flat_nested(TdlFlatVector bytes);
