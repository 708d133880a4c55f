#include "files.h"

#include "report.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_DESCRIPTION_BYTES = 1 << 16, MAX_LINKS = 40 };

/* Identities */

static char *identity_of(const struct stat *status) {
  return g_strdup_printf("%" G_GUINT64_FORMAT ":%" G_GUINT64_FORMAT, (guint64)status->st_dev,
                         (guint64)status->st_ino);
}

static char *identify(const char *path) {
  struct stat status;
  return path && stat(path, &status) == 0 ? identity_of(&status) : NULL;
}

/* A file that is yet to be made is known by its folder and name, where any links lead. */
static char *identify_new(const char *path, int links_left) {
  g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
  g_autofree char *target = links_left > 0 ? g_file_read_link(path, NULL) : NULL;
  if (target) {
    g_autofree char *beside = g_build_filename(folder, target, NULL);
    return identify_new(g_path_is_absolute(target) ? target : beside, links_left - 1);
  }
  g_autofree char *place = identify(folder);
  return g_strconcat(place ? place : folder, "/", name, NULL);
}

FileSet *file_set_new(void) {
  return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void file_set_add(FileSet *files, const char *path) {
  char *identity = identify(path);
  if (identity)
    g_hash_table_insert(files, identity, g_strconcat("the input ", path, NULL));
}

void file_set_add_option(FileSet *files, const char *name, const char *value) {
  if (g_str_has_suffix(name, "-file") && strcmp(name, TRACE_OPTION) != 0)
    file_set_add(files, value);
}

/* Takes `identity`. */
static gboolean claim(FileSet *files, char *identity, const char *name, GError **error) {
  const char *other = g_hash_table_lookup(files, identity);
  if (other) {
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_EXIST, "%s would overwrite %s; choose another",
                name, other);
    g_free(identity);
    return FALSE;
  }
  g_hash_table_insert(files, identity, g_strdup(name));
  return TRUE;
}

/* Devices and pipes keep nothing that could be lost. */
static gboolean claim_existing(FileSet *files, const struct stat *status, const char *name,
                               GError **error) {
  return !S_ISREG(status->st_mode) || claim(files, identity_of(status), name, error);
}

gboolean file_set_add_output(FileSet *files, const char *path, GError **error) {
  if (!path || !*path)
    return TRUE;
  g_autofree char *name = g_strconcat("the output ", path, NULL);
  struct stat status;
  return stat(path, &status) == 0 ? claim_existing(files, &status, name, error)
                                  : claim(files, identify_new(path, MAX_LINKS), name, error);
}

gboolean file_set_add_stdout(FileSet *files, GError **error) {
  struct stat status;
  return fstat(STDOUT_FILENO, &status) != 0 ||
         claim_existing(files, &status, "standard output", error);
}

/* A model's files */

static void add_beside(FileSet *files, const char *folder, const char *name) {
  g_autofree char *path = g_build_filename(folder, name, NULL);
  file_set_add(files, g_path_is_absolute(name) ? name : path);
}

/* Adds a file and, if it is a short text, the files that its lines name after a `=`. */
static void add_with_named(FileSet *files, const char *path) {
  file_set_add(files, path);
  g_autofree char *text = g_file_test(path, G_FILE_TEST_IS_REGULAR)
                              ? read_text(path, MAX_DESCRIPTION_BYTES, NULL)
                              : NULL;
  g_autofree char *folder = g_path_get_dirname(path);
  g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
  for (char **line = lines; *line; line++) {
    char *equals = strchr(*line, '=');
    if (equals && g_strrstr_len(*line, equals - *line, "ile")) /* "labels-file", "netBinFile" */
      add_beside(files, folder, g_strstrip(g_strdelimit(equals + 1, "\"", ' ')));
  }
}

static void add_model_file(FileSet *files, const char *path) {
  static const char *const companions[] = {"", ".modelinfo", ".data", "_data"};
  g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
  add_beside(files, folder, "labels.txt");
  const char *dot = strrchr(name, '.');
  g_autofree char *stem = g_strndup(path, strlen(path) - (dot ? strlen(dot) : 0));
  for (gsize i = 0; i < G_N_ELEMENTS(companions); i++) {
    g_autofree char *appended = g_strconcat(path, companions[i], NULL);
    g_autofree char *replaced = g_strconcat(stem, companions[i], NULL);
    add_with_named(files, appended);
    if (*companions[i] == '.')
      add_with_named(files, replaced);
  }
}

void file_set_add_model(FileSet *files, const char *model) {
  if (g_file_test(model, G_FILE_TEST_EXISTS)) {
    add_model_file(files, model);
    return;
  }
  const char *own_catalogue = g_getenv("TIDLINFER_CATALOGUE");
  if (own_catalogue)
    add_with_named(files, own_catalogue);
  g_autoptr(GVariant) catalogue = tidlinfer_list_models(NULL);
  g_autoptr(GPtrArray) entries = report_items(catalogue);
  for (guint i = 0; i < entries->len; i++) {
    GVariant *entry = entries->pdata[i];
    if (strcmp(report_text(entry, "name"), model) != 0)
      continue;
    g_autoptr(GVariant) labels = g_variant_lookup_value(entry, "labels", G_VARIANT_TYPE_VARDICT);
    file_set_add(files, report_text(entry, "path"));
    file_set_add(files, labels ? report_text(labels, "path") : NULL);
  }
}

/* Reading and making */

static char *decode(const char *bytes, gsize size) {
  if (g_str_has_prefix(bytes, "\xff\xfe") || g_str_has_prefix(bytes, "\xfe\xff"))
    return g_convert(bytes, (gssize)size, "UTF-8", "UTF-16", NULL, NULL, NULL);
  const char *mark = "\xef\xbb\xbf";
  return strlen(bytes) == size
             ? g_strdup(bytes + (g_str_has_prefix(bytes, mark) ? strlen(mark) : 0))
             : NULL;
}

char *read_text(const char *path, gsize limit, GError **error) {
  g_autofree char *bytes = g_malloc0(limit + 2);
  FILE *file = fopen(path, "rb");
  gsize size = file ? fread(bytes, 1, limit + 1, file) : 0;
  gboolean was_read = (file && !ferror(file)) || file_error(error, "read", path);
  if (file)
    fclose(file);
  char *text = was_read && size <= limit ? decode(bytes, size) : NULL;
  if (was_read && !text)
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                "cannot read %s: it must be text, of %" G_GSIZE_FORMAT " KiB at most", path,
                limit >> 10);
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
