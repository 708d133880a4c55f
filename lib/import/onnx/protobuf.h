/* Reads the wire format of Protocol Buffers, in place and within bounds. */
#pragma once

#include <glib.h>

/* Part of the file. `data` is NULL for a field that is absent. */
typedef struct {
  const guint8 *data;
  gsize size;
} TdlSpan;

typedef enum {
  TDL_WIRE_VARINT = 0,
  TDL_WIRE_FIXED64 = 1,
  TDL_WIRE_BYTES = 2,
  TDL_WIRE_FIXED32 = 5,
} TdlWire;

/* A cursor over the fields of a message; `rest` is set to the message and all else to zero. */
typedef struct {
  TdlSpan rest;
  gboolean broken; /* It stopped at a malformed or truncated field. */

  /* The current field. Of `value` and `bytes`, the one that its wire type lacks is zero. */
  guint64 number;
  TdlWire wire;
  guint64 value;
  TdlSpan bytes;
} TdlProto;

gboolean tdl_proto_next(TdlProto *proto);
/* The last field with this number; all zero if there is none. */
TdlProto tdl_proto_find(TdlSpan message, guint number);

/* Counts the numbers of a repeated field, packed or not, and stores the low `size` bytes of each of
 * the first `room`. Returns -1 if the message is malformed. */
gssize tdl_proto_numbers(TdlSpan message, guint number, TdlWire wire, void *numbers, gsize size,
                         gsize room);
