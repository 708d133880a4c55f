/* The stored form of a tuning: a key file, a NUL, the arrays that its keys point to, and the
 * checksum of all that. */
#include "model/tuning/tuning.h"

#include <math.h>
#include <string.h>

#include "base/checksum.h"
#include "base/memory.h"

#define HEADER "tidlinfer tuning"
#define FEEDING "feeding"
#define LAYER "layer "
#define RESULT "result "
#define INPUT "input"
#define ARRAY_ALIGNMENT 16

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

static const struct {
  const char *key;
  gsize offset;
} arrays[] = {{"weights", offsetof(TdlTunedLayer, weights)},
              {"biases", offsetof(TdlTunedLayer, biases)},
              {"scales", offsetof(TdlTunedLayer, scales)},
              {"input-factors", offsetof(TdlTunedLayer, input_factors)}};

#define ARRAY_OF(layer, i) G_STRUCT_MEMBER(GBytes *, layer, arrays[i].offset)

static void clear_layer(gpointer layer) {
  for (gsize i = 0; i < G_N_ELEMENTS(arrays); i++)
    g_bytes_unref(ARRAY_OF(layer, i));
}

TdlTuning *tdl_tuning_new(void) {
  TdlTuning *tuning = g_new(TdlTuning, 1);
  *tuning = (TdlTuning){.feeding = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                        .layers = g_array_new(FALSE, TRUE, sizeof(TdlTunedLayer)),
                        .results = g_array_new(FALSE, TRUE, sizeof(TdlTunedResult))};
  g_array_set_clear_func(tuning->layers, clear_layer);
  return tuning;
}

void tdl_tuning_free(TdlTuning *tuning) {
  g_free(tuning->input_shapes);
  g_hash_table_unref(tuning->feeding);
  g_array_unref(tuning->layers);
  g_array_unref(tuning->results);
  g_free(tuning);
}

static gsize align(gsize size) {
  return (size + ARRAY_ALIGNMENT - 1) / ARRAY_ALIGNMENT * ARRAY_ALIGNMENT;
}

/* Writing */

static void set_quant(GKeyFile *file, const char *group, TdlQuant quant) {
  char text[G_ASCII_DTOSTR_BUF_SIZE];
  g_key_file_set_value(file, group, "scale",
                       g_ascii_formatd(text, sizeof text, "%.9g", quant.scale));
  g_key_file_set_integer(file, group, "zero-point", quant.zero_point);
}

static void set_header(GKeyFile *file, const TdlTuning *tuning) {
  g_autofree char *checksum = g_strdup_printf("%016" G_GINT64_MODIFIER "x", tuning->model_checksum);
  char text[G_ASCII_DTOSTR_BUF_SIZE];
  g_key_file_set_integer(file, HEADER, "version", TDL_TUNING_VERSION);
  g_key_file_set_value(file, HEADER, "model-checksum", checksum);
  g_key_file_set_string(file, HEADER, "input-shapes", tuning->input_shapes);
  g_key_file_set_value(file, HEADER, "agreement",
                       g_ascii_formatd(text, sizeof text, "%.4f", tuning->agreement));
  g_autoptr(GList) names =
      g_list_sort(g_hash_table_get_keys(tuning->feeding), (GCompareFunc)strcmp);
  for (const GList *name = names; name != NULL; name = name->next)
    g_key_file_set_string(file, FEEDING, name->data,
                          g_hash_table_lookup(tuning->feeding, name->data));
}

/* Appends the layer's arrays to `parts`, which take `size` bytes. */
static void set_layer(GKeyFile *file, const TdlTunedLayer *layer, GPtrArray *parts, gsize *size) {
  g_autofree char *group = g_strdup_printf(LAYER "%d", layer->index);
  g_key_file_set_integer(file, group, "bits", layer->bits);
  if (layer->weights != NULL)
    g_key_file_set_integer(file, group, "through", layer->through);
  if (layer->bits == 8)
    set_quant(file, group, layer->input);
  for (gsize i = 0; i < G_N_ELEMENTS(arrays); i++) {
    GBytes *array = ARRAY_OF(layer, i);
    if (array == NULL)
      continue;
    g_autofree char *place =
        g_strdup_printf("%" G_GSIZE_FORMAT ";%" G_GSIZE_FORMAT, *size, g_bytes_get_size(array));
    g_key_file_set_value(file, group, arrays[i].key, place);
    g_ptr_array_add(parts, array);
    *size += align(g_bytes_get_size(array));
  }
}

GBytes *tdl_tuning_to_bytes(const TdlTuning *tuning, GError **error) {
  g_autoptr(GKeyFile) file = g_key_file_new();
  g_autoptr(GPtrArray) parts = g_ptr_array_new();
  gsize array_bytes = 0, length;
  set_header(file, tuning);
  for (guint i = 0; i < tuning->layers->len; i++)
    set_layer(file, &g_array_index(tuning->layers, TdlTunedLayer, i), parts, &array_bytes);
  for (guint i = 0; i < tuning->results->len; i++) {
    const TdlTunedResult *result = &g_array_index(tuning->results, TdlTunedResult, i);
    g_autofree char *group = g_strdup_printf(RESULT "%d", result->index);
    set_quant(file, result->index == TDL_TUNED_INPUT ? INPUT : group, result->quant);
  }

  g_autofree char *text = g_key_file_to_data(file, &length, NULL);
  gsize at = align(length + 1);
  guint8 *data = tdl_try_alloc((guint64)at + array_bytes + sizeof(guint64), 1, error);
  if (data == NULL)
    return NULL;
  memcpy(data, text, length);
  for (guint i = 0; i < parts->len; i++) {
    gsize size;
    const void *part = g_bytes_get_data(parts->pdata[i], &size);
    memcpy(data + at, part, size);
    at += align(size);
  }
  const guint64 checksum = tdl_checksum(data, at, 0);
  memcpy(data + at, &checksum, sizeof checksum);
  return g_bytes_new_take(data, at + sizeof checksum);
}

/* Reading */

typedef struct {
  GKeyFile *file;
  GBytes *arrays;
  const char *group;
  const char *bad_key; /* The first that was missing or wrong. Later reading then does no harm. */
} Reader;

static gboolean expect(Reader *reader, const char *key, gboolean holds) {
  if (!holds && reader->bad_key == NULL)
    reader->bad_key = key;
  return holds;
}

static guint64 parse_number(Reader *reader, const char *key, const char *text, guint base,
                            guint64 most) {
  guint64 number = 0;
  expect(reader, key,
         text != NULL && g_ascii_string_to_unsigned(text, base, 0, most, &number, NULL));
  return number;
}

static guint64 get_number(Reader *reader, const char *key, guint base, guint64 most) {
  g_autofree char *text = g_key_file_get_value(reader->file, reader->group, key, NULL);
  return parse_number(reader, key, text, base, most);
}

static TdlQuant get_quant(Reader *reader) {
  const double scale = g_key_file_get_double(reader->file, reader->group, "scale", NULL);
  return (TdlQuant){expect(reader, "scale", scale > 1e-30 && scale < 1e30) ? (float)scale : 1,
                    (gint32)get_number(reader, "zero-point", 10, G_MAXUINT8)};
}

static GBytes *get_array(Reader *reader, const char *key) {
  g_autofree char *text = g_key_file_get_value(reader->file, reader->group, key, NULL);
  if (text == NULL)
    return NULL;
  g_auto(GStrv) numbers = g_strsplit(text, ";", 2);
  if (!expect(reader, key, g_strv_length(numbers) == 2))
    return NULL;
  const gsize size = g_bytes_get_size(reader->arrays);
  const gsize start = (gsize)parse_number(reader, key, numbers[0], 10, size);
  const gsize length = (gsize)parse_number(reader, key, numbers[1], 10, size - start);
  return expect(reader, key, length > 0 && start % ARRAY_ALIGNMENT == 0)
             ? g_bytes_new_from_bytes(reader->arrays, start, length)
             : NULL;
}

/* Indices must rise, so that none comes twice. */
static int get_index(Reader *reader, const char *prefix, int *last) {
  const int index =
      (int)parse_number(reader, "index", reader->group + strlen(prefix), 10, TDL_MAX_ONNX_PARTS);
  expect(reader, "index", index > *last);
  return *last = index;
}

static void read_layer(Reader *reader, TdlTuning *tuning, int *last) {
  TdlTunedLayer layer = {get_index(reader, LAYER, last)};
  layer.bits = (int)get_number(reader, "bits", 10, 32);
  expect(reader, "bits", layer.bits == 8 || layer.bits == 16 || layer.bits == 32);
  for (gsize i = 0; i < G_N_ELEMENTS(arrays); i++)
    ARRAY_OF(&layer, i) = get_array(reader, arrays[i].key);
  if (layer.bits == 8) {
    layer.input = get_quant(reader);
    expect(reader, "weights", layer.weights != NULL);
    expect(reader, "scales", layer.scales != NULL);
  }
  if (layer.weights != NULL) {
    layer.through = (int)get_number(reader, "through", 10, TDL_MAX_ONNX_PARTS);
    expect(reader, "biases", layer.biases != NULL);
  }
  g_array_append_val(tuning->layers, layer);
}

static void read_header(Reader *reader, TdlTuning *tuning) {
  tuning->model_checksum = get_number(reader, "model-checksum", 16, G_MAXUINT64);
  tuning->input_shapes = g_key_file_get_string(reader->file, HEADER, "input-shapes", NULL);
  expect(reader, "input-shapes", tuning->input_shapes != NULL);
  tuning->agreement = g_key_file_get_double(reader->file, HEADER, "agreement", NULL);
  expect(reader, "agreement", tuning->agreement >= 0 && tuning->agreement <= 1);
}

static void read_feeding(Reader *reader, TdlTuning *tuning) {
  g_auto(GStrv) names = g_key_file_get_keys(reader->file, FEEDING, NULL, NULL);
  for (char **name = names; *name != NULL; name++) {
    char *value = g_key_file_get_string(reader->file, FEEDING, *name, NULL);
    if (expect(reader, "value", value != NULL))
      g_hash_table_insert(tuning->feeding, g_strdup(*name), value);
  }
}

static gpointer refuse(GError **error, const char *cause) {
  g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL, cause);
  return NULL;
}

static TdlTuning *read_groups(Reader *reader, GError **error) {
  g_autoptr(TdlTuning) tuning = tdl_tuning_new();
  g_auto(GStrv) groups = g_key_file_get_groups(reader->file, NULL);
  int last_layer = -1, last_result = -1;
  for (char **group = groups; *group != NULL && reader->bad_key == NULL; group++) {
    reader->group = *group;
    if (g_str_equal(*group, HEADER)) {
      read_header(reader, tuning);
    } else if (g_str_equal(*group, FEEDING)) {
      read_feeding(reader, tuning);
    } else if (g_str_has_prefix(*group, LAYER)) {
      read_layer(reader, tuning, &last_layer);
    } else if (expect(reader, "name",
                      g_str_has_prefix(*group, RESULT) || g_str_equal(*group, INPUT))) {
      const int index =
          g_str_equal(*group, INPUT) ? TDL_TUNED_INPUT : get_index(reader, RESULT, &last_result);
      g_array_append_vals(tuning->results, &(TdlTunedResult){index, get_quant(reader)}, 1);
    }
  }
  if (reader->bad_key == NULL)
    return g_steal_pointer(&tuning);
  g_autofree char *cause = g_strdup_printf("it is damaged: the %s of [%.40s] is missing or wrong",
                                           reader->bad_key, reader->group);
  g_autofree char *valid = g_utf8_make_valid(cause, -1);
  return refuse(error, valid);
}

/* Every version starts with these two lines, whatever follows them. */
static gboolean check_version(const char *data, gsize size, GError **error) {
  static const char start[] = "[" HEADER "]\nversion=";
  g_autofree char *head = g_strndup(size > 0 ? data : "", MIN(size, sizeof start + 8));
  const guint64 version =
      g_str_has_prefix(head, start) ? g_ascii_strtoull(head + strlen(start), NULL, 10) : 0;
  if (version == 0)
    refuse(error, size == 0 ? "it is empty" : "it is damaged, or no tuning at all");
  else if (version > TDL_TUNING_VERSION)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED,
                "a newer tidlinfer wrote it, in version %u of the format, and this one reads "
                "version %d",
                (guint)version, TDL_TUNING_VERSION);
  return version > 0 && version <= TDL_TUNING_VERSION;
}

TdlTuning *tdl_tuning_parse(GBytes *bytes, GError **error) {
  gsize size;
  const char *data = g_bytes_get_data(bytes, &size);
  if (!check_version(data, size, error))
    return NULL;
  guint64 checksum;
  size -= sizeof checksum;
  memcpy(&checksum, data + size, sizeof checksum);
  if (checksum != tdl_checksum(data, size, 0))
    return refuse(error, "it is damaged or cut short, as its checksum shows");

  const gsize length = strnlen(data, size), start = align(length + 1);
  g_autoptr(GKeyFile) file = g_key_file_new();
  if (start > size || length > TDL_MAX_TEXT_BYTES || !g_utf8_validate(data, (gssize)length, NULL) ||
      !g_key_file_load_from_data(file, data, length, G_KEY_FILE_NONE, NULL))
    return refuse(error, "it is damaged: its text is no key file");
  g_autoptr(GBytes) rest = g_bytes_new_from_bytes(bytes, start, size - start);
  return read_groups(&(Reader){file, rest}, error);
}
