#include "file_set.h"

#include <string.h>
#include <sys/stat.h>
#include <tidlinfer/model.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

typedef struct {
  char *path;
  TidlInferOptions *options;
} Model;

struct FileSet {
  GHashTable *names; /* From identity to what the file is, for messages. */
  GSList *models;    /* Those whose files are not among the names yet. */
};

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
  FileSet *files = g_new0(FileSet, 1);
  files->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  return files;
}

static void model_free(gpointer data) {
  Model *model = data;
  g_free(model->path);
  tidlinfer_options_free(model->options);
  g_free(model);
}

void file_set_free(FileSet *files) {
  g_hash_table_unref(files->names);
  g_slist_free_full(files->models, model_free);
  g_free(files);
}

void file_set_add(FileSet *files, const char *path) {
  char *identity = identify(path);
  if (identity)
    g_hash_table_insert(files->names, identity, g_strconcat("the input ", path, NULL));
}

void file_set_add_model(FileSet *files, const char *path) {
  Model *model = g_new(Model, 1);
  *model = (Model){g_strdup(path), tidlinfer_options_new()};
  files->models = g_slist_prepend(files->models, model);
  file_set_add(files, path);
}

void file_set_add_option(FileSet *files, const char *name, const char *value) {
  if (g_str_has_suffix(name, "-file") && strcmp(name, TRACE_OPTION) != 0)
    file_set_add(files, value);
  if (files->models && g_str_has_prefix(name, "input-"))
    tidlinfer_options_set(((Model *)files->models->data)->options, name, value, NULL);
}

static void add_files_of_models(FileSet *files) {
  for (GSList *link = files->models; link; link = link->next) {
    const Model *model = link->data;
    g_auto(GStrv) paths = tidlinfer_list_model_files(model->path, model->options);
    for (char **path = paths; *path; path++)
      file_set_add(files, *path);
  }
  g_slist_free_full(g_steal_pointer(&files->models), model_free);
}

/* Takes `identity`. */
static gboolean claim(FileSet *files, char *identity, const char *name, GError **error) {
  const char *other = g_hash_table_lookup(files->names, identity);
  if (other) {
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_EXIST, "%s would overwrite %s; choose another",
                name, other);
    g_free(identity);
    return FALSE;
  }
  g_hash_table_insert(files->names, identity, g_strdup(name));
  return TRUE;
}

/* Devices and pipes keep nothing that could be lost. */
static gboolean claim_existing(FileSet *files, const struct stat *status, const char *name,
                               GError **error) {
  /* Listing a model's files takes as long as loading it, so that is put off until it matters. */
  if (S_ISREG(status->st_mode) && status->st_size > 0)
    add_files_of_models(files);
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
