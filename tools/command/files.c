#include "files.h"

#include "report.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static char *identify(const char *path) {
  struct stat status;
  if (!path || stat(path, &status) != 0)
    return NULL;
  return g_strdup_printf("%" G_GUINT64_FORMAT ":%" G_GUINT64_FORMAT, (guint64)status.st_dev,
                         (guint64)status.st_ino);
}

FileSet *file_set_new(void) {
  return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void file_set_add(FileSet *sources, const char *path) {
  char *identity = identify(path);
  if (identity)
    g_hash_table_insert(sources, identity, g_strdup(path));
}

void file_set_add_model(FileSet *sources, const char *model) {
  if (g_file_test(model, G_FILE_TEST_EXISTS)) {
    file_set_add(sources, model);
    return;
  }
  g_autoptr(GVariant) catalogue = tidlinfer_list_models(NULL);
  g_autoptr(GPtrArray) entries = report_items(catalogue);
  for (guint i = 0; i < entries->len; i++) {
    if (strcmp(report_text(entries->pdata[i], "name"), model) == 0)
      file_set_add(sources, report_text(entries->pdata[i], "path"));
  }
}

gboolean file_set_check_output(FileSet *sources, const char *path, GError **error) {
  g_autofree char *identity = identify(path);
  const char *source = identity ? g_hash_table_lookup(sources, identity) : NULL;
  if (source)
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_EXIST,
                "the output %s would overwrite the input %s; choose another", path, source);
  return source == NULL;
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
