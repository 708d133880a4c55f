#include "import/onnx/protobuf.h"

#include <string.h>

/* Numbers here, and tensors everywhere, are used as they lie in the file. */
G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

static gboolean take_bytes(TdlSpan *from, guint64 size, TdlSpan *bytes) {
  if (size > from->size)
    return FALSE;
  *bytes = (TdlSpan){from->data, size};
  *from = (TdlSpan){from->data + size, from->size - size};
  return TRUE;
}

static gboolean take_number(TdlSpan *from, TdlWire wire, guint64 *value) {
  TdlSpan bytes;
  *value = 0;
  if (wire == TDL_WIRE_FIXED32 || wire == TDL_WIRE_FIXED64) {
    if (!take_bytes(from, wire == TDL_WIRE_FIXED32 ? 4 : 8, &bytes))
      return FALSE;
    memcpy(value, bytes.data, bytes.size);
    return TRUE;
  }
  for (int shift = 0; wire == TDL_WIRE_VARINT && shift < 64 && take_bytes(from, 1, &bytes);
       shift += 7) {
    *value |= (guint64)(*bytes.data & 0x7f) << shift;
    if (*bytes.data < 0x80)
      return TRUE;
  }
  return FALSE;
}

static gboolean take_field(TdlProto *proto) {
  guint64 tag, size;
  if (!take_number(&proto->rest, TDL_WIRE_VARINT, &tag) || tag < 8)
    return FALSE;
  *proto = (TdlProto){.rest = proto->rest, .number = tag >> 3, .wire = tag & 7};
  if (proto->wire != TDL_WIRE_BYTES)
    return take_number(&proto->rest, proto->wire, &proto->value);
  return take_number(&proto->rest, TDL_WIRE_VARINT, &size) &&
         take_bytes(&proto->rest, size, &proto->bytes);
}

gboolean tdl_proto_next(TdlProto *proto) {
  if (proto->rest.size == 0 || proto->broken)
    return FALSE;
  proto->broken = !take_field(proto);
  return !proto->broken;
}

TdlProto tdl_proto_find(TdlSpan message, guint number) {
  TdlProto found = {0};
  for (TdlProto field = {message}; tdl_proto_next(&field);)
    if (field.number == number)
      found = field;
  return found;
}

gssize tdl_proto_numbers(TdlSpan message, guint number, TdlWire wire, void *numbers, gsize size,
                         gsize room) {
  gsize count = 0;
  TdlProto field = {message};
  while (tdl_proto_next(&field)) {
    if (field.number != number)
      continue;
    if (field.wire != wire && field.wire != TDL_WIRE_BYTES)
      return -1;
    for (gboolean plain = field.wire == wire; plain || field.bytes.size > 0;
         plain = FALSE, count++) {
      if (!plain && !take_number(&field.bytes, wire, &field.value))
        return -1;
      if (count < room)
        memcpy((guint8 *)numbers + count * size, &field.value, size);
    }
  }
  return field.broken ? -1 : (gssize)count;
}
