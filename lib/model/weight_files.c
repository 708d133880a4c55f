#include "model/weight_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "graph/weights.h"
#include "model/fixed_batch.h"

/* Less is not worth an open file. */
#define LEAST_SAVING (256 << 10)

struct _TdlWeightFiles {
  char *path;
  char *folder, *absolute_path; /* For the next import, if the model may have external data. */
  int fd;
  struct stat status;
  GHashTable *external; /* From an absolute path to its struct stat. */
  int width, height;
  GArray *shapes;
  TdlGraph *loaded; /* Until it is taken. */
};

TdlWeightFiles *tdl_weight_files_open(const char *path) {
  const int fd = tdl_open_file(path);
  if (fd < 0)
    return NULL;
  TdlWeightFiles *self = g_new(TdlWeightFiles, 1);
  *self = (TdlWeightFiles){g_strdup(path), .fd = fd,
                           .external = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
                           .shapes = g_array_new(FALSE, FALSE, sizeof(TdlShape))};
  fstat(fd, &self->status);
  return self;
}

void tdl_weight_files_free(TdlWeightFiles *self) {
  close(self->fd);
  g_clear_pointer(&self->loaded, tdl_graph_free);
  g_hash_table_unref(self->external);
  g_array_unref(self->shapes);
  g_free(self->folder);
  g_free(self->absolute_path);
  g_free(self->path);
  g_free(self);
}

static gboolean is_same(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
         a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static gboolean is_unchanged(const char *path, const struct stat *before) {
  struct stat now;
  return stat(path, &now) == 0 && is_same(&now, before);
}

/* The table borrows the paths from the import, which the model keeps. */
static gboolean note_external(TdlWeightFiles *self, GHashTable *paths) {
  GHashTableIter iter;
  g_hash_table_iter_init(&iter, paths);
  for (gpointer path; g_hash_table_iter_next(&iter, &path, NULL);) {
    struct stat *status = g_new(struct stat, 1);
    g_hash_table_insert(self->external, path, status);
    if (stat(path, status) != 0)
      return FALSE;
  }
  return TRUE;
}

gboolean tdl_weight_files_adopt(TdlWeightFiles *self, TdlImported *imported,
                                const TdlImportOptions *options) {
  /* TIDL's weights lie in further files, and its back ends read the source. */
  if (g_str_equal(imported->format, tdl_tidl_importer.format) ||
      tdl_graph_weight_bytes(imported->graph) < LEAST_SAVING ||
      !is_unchanged(self->path, &self->status) || !note_external(self, imported->external_paths))
    return FALSE;
  TdlGraph *outline = tdl_graph_outline(imported->graph);
  if (outline == NULL)
    return FALSE;
  self->loaded = imported->graph;
  imported->graph = outline;
  self->width = options->width;
  self->height = options->height;
  g_array_append_vals(self->shapes, options->shapes, options->n_shapes);
  self->folder = options->folder != NULL ? g_canonicalize_filename(options->folder, NULL) : NULL;
  self->absolute_path = options->path != NULL ? g_canonicalize_filename(options->path, NULL) : NULL;
  return TRUE;
}

static const char *find_changed(const TdlWeightFiles *self) {
  struct stat now;
  if (fstat(self->fd, &now) != 0 || !is_same(&now, &self->status))
    return self->path;
  GHashTableIter iter;
  g_hash_table_iter_init(&iter, self->external);
  for (gpointer path, status; g_hash_table_iter_next(&iter, &path, &status);)
    if (!is_unchanged(path, status))
      return path;
  return NULL;
}

static gboolean refuse_changed(const char *path, GError **error) {
  g_autofree char *name = g_filename_display_basename(path);
  g_clear_error(error);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE,
              "'%s' has changed since the model was loaded; load the model again", name);
  return FALSE;
}

/* A link may lead to other weights by now. */
static gboolean read_same_files(const TdlWeightFiles *self, const TdlImported *imported,
                                GError **error) {
  GHashTableIter iter;
  g_hash_table_iter_init(&iter, imported->external_paths);
  for (gpointer path; g_hash_table_iter_next(&iter, &path, NULL);)
    if (!g_hash_table_contains(self->external, path))
      return refuse_changed(self->path, error);
  return TRUE;
}

static TdlGraph *import_again(const TdlWeightFiles *self, GError **error) {
  const TdlImportOptions options = {
      self->width,       self->height,           (TdlShape *)self->shapes->data,
      self->shapes->len, .folder = self->folder, .path = self->absolute_path};
  g_autoptr(GBytes) bytes = tdl_read_open_file(self->fd, TDL_MAX_MODEL_BYTES, error);
  g_autoptr(TdlImported) imported = bytes != NULL ? tdl_import(bytes, &options, error) : NULL;
  if (imported == NULL || !read_same_files(self, imported, error) ||
      (options.n_shapes == 0 && tdl_take_one_picture(imported->graph, error) == 0))
    return NULL;
  return g_steal_pointer(&imported->graph);
}

TdlGraph *tdl_weight_files_take_graph(TdlWeightFiles *self, GError **error) {
  TdlGraph *loaded = g_atomic_pointer_get(&self->loaded);
  if (loaded != NULL && g_atomic_pointer_compare_and_exchange(&self->loaded, loaded, NULL))
    return loaded;
  g_autoptr(TdlGraph) graph = import_again(self, error);
  const char *changed = find_changed(self);
  if (changed == NULL)
    return g_steal_pointer(&graph);
  refuse_changed(changed, error);
  return NULL;
}
