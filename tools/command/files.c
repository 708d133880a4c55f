#include "files.h"

#include "base/text.h"

#include <errno.h>
#include <stdio.h>

char *read_text(const char *path, gsize limit, GError **error) {
  FILE *file = fopen(path, "rb");
  if (!file) {
    file_error(error, "read", path);
    return NULL;
  }
  char *data = g_malloc(limit + 1);
  g_autoptr(GBytes) bytes = g_bytes_new_take(data, fread(data, 1, limit + 1, file));
  gboolean was_read = !ferror(file) || file_error(error, "read", path);
  fclose(file);
  if (!was_read)
    return NULL;
  char *text = NULL;
  if (g_bytes_get_size(bytes) <= limit)
    text = tdl_decode_text(bytes, error);
  else
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                "it must be text, of %" G_GSIZE_FORMAT " KiB at most", limit >> 10);
  if (!text)
    g_prefix_error(error, "cannot read %s: ", path);
  return text;
}

gboolean make_folder(const char *path, GError **error) {
  return g_mkdir_with_parents(path, 0777) == 0 || file_error(error, "make the folder", path);
}

gboolean file_error(GError **error, const char *action, const char *path) {
  int code = errno;
  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code), "cannot %s %s: %s", action, path,
              g_strerror(code));
  return FALSE;
}
