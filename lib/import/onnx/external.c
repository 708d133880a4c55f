/* Reads tensors that lie in other files. The model chooses the path, so it is not trusted. */
#include <errno.h>
#include <gio/gio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "import/onnx/constants.h"

enum { TENSOR_EXTERNAL = 13, PAIR_KEY = 1, PAIR_VALUE = 2 };

/* Sets the error and gives NULL. */
#define REFUSE(code, ...) (g_set_error(error, TIDLINFER_ERROR, code, __VA_ARGS__), NULL)

static char *find_entry(TdlSpan message, const char *key) {
  for (TdlProto field = {message}; tdl_proto_next(&field);) {
    if (field.number != TENSOR_EXTERNAL)
      continue;
    g_autofree char *name = tdl_span_to_string(tdl_proto_find(field.bytes, PAIR_KEY).bytes);
    if (g_str_equal(name, key))
      return tdl_span_to_string(tdl_proto_find(field.bytes, PAIR_VALUE).bytes);
  }
  return NULL;
}

/* Leaves `number` as it is if there is no such entry. */
static gboolean find_number(TdlSpan message, const char *key, guint64 *number) {
  g_autofree char *text = find_entry(message, key);
  return text == NULL || g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT64, number, NULL);
}

static gboolean is_inside(const char *folder, const char *path) {
  g_autoptr(GFile) parent = g_file_new_for_path(folder), child = g_file_new_for_path(path);
  return g_file_has_prefix(child, parent);
}

/* To load the link's target itself would give the model the same reach. */
static gboolean is_beside_target(const char *model, const char *real) {
  g_autofree char *target = model != NULL ? realpath(model, NULL) : NULL;
  g_autofree char *folder = target != NULL ? g_path_get_dirname(target) : NULL;
  return folder != NULL && is_inside(folder, real);
}

/* Returns the real path of a regular file that the model may read. */
static char *resolve(const TdlOnnxStore *store, const char *location, GError **error) {
  const char *folder = store->folder;
  /* The spelling is judged first, so that the error never tells whether an outside file exists. */
  g_autofree char *path = g_build_filename(folder, location, NULL);
  if (!g_path_is_absolute(location) && is_inside(folder, path)) {
    g_autofree char *real_folder = realpath(folder, NULL);
    g_autofree char *real = real_folder != NULL ? realpath(path, NULL) : NULL;
    if (real == NULL)
      return REFUSE(TIDLINFER_ERROR_FILE, "its data is in '%s', which must be beside the model: %s",
                    location, g_strerror(errno));
    if (!g_file_test(real, G_FILE_TEST_IS_REGULAR))
      return REFUSE(TIDLINFER_ERROR_FILE, "its data is in '%s', which is not a file", location);
    if (is_inside(real_folder, real) || is_beside_target(store->path, real))
      return g_steal_pointer(&real);
  }
  return REFUSE(TIDLINFER_ERROR_INVALID_MODEL,
                "its data is in '%s', which leads outside the model's folder; put the file itself "
                "beside the model, not a link to it",
                location);
}

static GBytes *read_part(const char *path, guint64 offset, gsize size, GError **error) {
  g_autoptr(GBytes) bytes = tdl_read_file_part(path, offset, size, error);
  if (bytes == NULL) {
    tdl_prefix_error_with_path(error, path);
    return NULL;
  }
  if (g_bytes_get_size(bytes) == size)
    return g_steal_pointer(&bytes);
  g_autofree char *shown = g_filename_display_name(path);
  return REFUSE(TIDLINFER_ERROR_INVALID_MODEL, "its data file '%s' is truncated", shown);
}

GBytes *tdl_onnx_read_external(const TdlOnnxStore *store, TdlSpan message, gsize size,
                               GError **error) {
  g_autofree char *location = find_entry(message, "location");
  guint64 offset = 0, length = size;
  if (location == NULL || !find_number(message, "offset", &offset) ||
      !find_number(message, "length", &length) || length != size)
    return REFUSE(TIDLINFER_ERROR_INVALID_MODEL,
                  "the location, offset or length of its external data is wrong");
  if (store->folder == NULL)
    return REFUSE(TIDLINFER_ERROR_FILE,
                  "its data is in '%s', but the model was not loaded from a folder", location);
  char *path = resolve(store, location, error);
  if (path == NULL)
    return NULL;
  g_hash_table_add(store->external_paths, path);
  return read_part(path, offset, size, error);
}
