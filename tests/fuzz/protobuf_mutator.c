#include "protobuf_mutator.h"

#include <string.h>

#include "fuzz.h"
#include "import/onnx/protobuf.h"

#define MOST_DEPTH 10
#define LARGEST_DONOR 600

/* From a hash of the field numbers that lead to a message, to its encoded fields as GBytes. */
static GHashTable *donors;

static guint descend(guint place, guint64 number) {
  return place * 31 + (guint)number;
}

/* Returns 0 if it is no message. */
static guint count_fields(TdlSpan message) {
  TdlProto field = {message};
  guint count = 0;
  while (tdl_proto_next(&field))
    count++;
  return field.broken ? 0 : count;
}

static void learn(TdlSpan message, guint place, int depth) {
  if (depth > MOST_DEPTH || count_fields(message) == 0)
    return;
  GPtrArray *known = g_hash_table_lookup(donors, GUINT_TO_POINTER(place));
  if (known == NULL)
    g_hash_table_insert(donors, GUINT_TO_POINTER(place), known = g_ptr_array_new());
  const guint8 *start = message.data;
  for (TdlProto field = {message}; tdl_proto_next(&field); start = field.rest.data) {
    if (field.rest.data - start <= LARGEST_DONOR)
      g_ptr_array_add(known, g_bytes_new(start, field.rest.data - start));
    learn(field.bytes, descend(place, field.number), depth + 1);
  }
}

void protobuf_mutator_learn(GBytes *message) {
  if (donors == NULL)
    donors = g_hash_table_new(NULL, NULL);
  learn((TdlSpan){g_bytes_get_data(message, NULL), g_bytes_get_size(message)}, 0, 0);
}

static guint below(GRand *rand, gsize end) {
  return (guint)g_rand_int_range(rand, 0, (gint32)end);
}

static void put_varint(GByteArray *out, guint64 value) {
  do {
    const guint8 byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
    g_byte_array_append(out, &byte, 1);
  } while ((value >>= 7) != 0);
}

static guint64 other_number(GRand *rand, guint64 old) {
  const gint64 power = (gint64)1 << below(rand, 33);
  const guint64 choices[] = {below(rand, 4), below(rand, 20), -(guint64)below(rand, 5),
                             old + 1,        old - 1,         old * 2,
                             power,          power - 1,       -power,
                             G_MAXINT64,     G_MININT64};
  return choices[below(rand, G_N_ELEMENTS(choices))];
}

static void put_donor(GByteArray *out, GRand *rand, guint place, guint64 number) {
  const GPtrArray *known = g_hash_table_lookup(donors, GUINT_TO_POINTER(place));
  for (int attempt = 0; known != NULL && known->len > 0 && attempt < 20; attempt++) {
    gsize size;
    const guint8 *data = g_bytes_get_data(known->pdata[below(rand, known->len)], &size);
    if (number == 0 || data[0] >> 3 == number) {
      g_byte_array_append(out, data, size);
      return;
    }
  }
}

/* The bytes may be text, packed varints, or a tensor's elements. */
static void put_other_bytes(GByteArray *out, GRand *rand, TdlSpan bytes) {
  const guint way = bytes.size == 0 ? 0 : below(rand, 3);
  const guint64 number = other_number(rand, 1);
  if (way == 1) {
    const gsize at = below(rand, bytes.size);
    g_byte_array_append(out, bytes.data, at);
    put_varint(out, number);
    g_byte_array_append(out, bytes.data + at + 1, bytes.size - at - 1);
    return;
  }
  g_byte_array_append(out, bytes.data, bytes.size);
  if (way == 2 && bytes.size % 8 == 0) {
    memcpy(out->data + (gsize)below(rand, bytes.size / 8) * 8, &number, 8);
    return;
  }
  const gsize room = MAX(bytes.size, 1) + (way == 0 ? 8 : 0);
  g_byte_array_set_size(out, room);
  g_byte_array_set_size(out, LLVMFuzzerMutate(out->data, bytes.size, room));
}

static void put_mutated(GByteArray *out, GRand *rand, TdlSpan message, guint place, int depth);

static void put_changed(GByteArray *out, GRand *rand, const TdlProto *field, guint place,
                        int depth) {
  static const float reals[] = {
      0, -1, 0.5f, 3, 1e-42f, 1e-9f, 1e9f, 3e38f, __builtin_inff(), __builtin_nanf("")};
  put_varint(out, field->number << 3 | field->wire);
  if (field->wire == TDL_WIRE_VARINT) {
    put_varint(out, other_number(rand, field->value));
  } else if (field->wire == TDL_WIRE_BYTES) {
    g_autoptr(GByteArray) inner = g_byte_array_new();
    if (depth < MOST_DEPTH && count_fields(field->bytes) > 0 && below(rand, 12) > 0)
      put_mutated(inner, rand, field->bytes, descend(place, field->number), depth + 1);
    else
      put_other_bytes(inner, rand, field->bytes);
    put_varint(out, inner->len);
    g_byte_array_append(out, inner->data, inner->len);
  } else {
    for (int half = 0; half < (field->wire == TDL_WIRE_FIXED64 ? 2 : 1); half++)
      g_byte_array_append(out, (const guint8 *)&reals[below(rand, G_N_ELEMENTS(reals))], 4);
  }
}

/* The larger of two random fields, since the small ones near the top matter least. */
static TdlProto choose_field(GRand *rand, TdlSpan message, const guint8 **start) {
  const guint count = count_fields(message), first = below(rand, count);
  const guint second = below(rand, 2) ? below(rand, count) : first;
  TdlProto field = {message}, chosen = {0};
  const guint8 *here = message.data;
  for (guint i = 0; tdl_proto_next(&field); i++, here = field.rest.data) {
    if ((i == first || i == second) && field.bytes.size >= chosen.bytes.size) {
      chosen = field;
      *start = here;
    }
  }
  return chosen;
}

static void put_mutated(GByteArray *out, GRand *rand, TdlSpan message, guint place, int depth) {
  const guint8 *start = message.data;
  const TdlProto field = choose_field(rand, message, &start);
  const guint way = below(rand, depth == 0 ? 60 : 16);
  g_byte_array_append(out, message.data, start - message.data);
  for (guint copies = way == 1 ? 2 : way == 2 ? 1 : 0; copies > 0; copies--)
    g_byte_array_append(out, start, field.rest.data - start);
  if (way >= 2 && way <= 4)
    put_donor(out, rand, place, way == 2 ? 0 : field.number);
  else if (way > 4)
    put_changed(out, rand, &field, place, depth);
  g_byte_array_append(out, field.rest.data, field.rest.size);
}

gsize protobuf_mutate(guint8 *data, gsize size, gsize room, guint seed) {
  static GRand *rand;
  if (rand == NULL)
    rand = g_rand_new_with_seed(seed);
  const TdlSpan message = {data, size};
  if (count_fields(message) == 0 || below(rand, 10) == 0)
    return LLVMFuzzerMutate(data, size, room);
  g_autoptr(GByteArray) out = g_byte_array_new();
  put_mutated(out, rand, message, 0, 0);
  if (out->len == 0 || out->len > room)
    return size;
  memcpy(data, out->data, out->len);
  return out->len;
}
