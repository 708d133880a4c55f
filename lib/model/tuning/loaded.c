#include "model/tuning/loaded.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "model/tuning/apply.h"
#include "model/tuning/binding.h"

struct _TdlLoadedTuning {
  char *path;
  int fd; /* Tuning again replaces the file, and leaves this one as it was. */
  guint64 checksum;
  TdlTuning *unused; /* Until the first pool takes it. */
  GHashTable *feeding;
  GVariant *report;
};

static GVariant *make_report(const char *path, const TdlTuning *tuning, const TdlGraph *graph) {
  g_auto(GVariantDict) report = G_VARIANT_DICT_INIT(NULL);
  g_variant_dict_insert_value(&report, "path",
                              g_variant_new_take_string(g_filename_display_name(path)));
  g_variant_dict_insert(&report, "agreement", "d", tuning->agreement);
  tdl_tuning_report_layers(tuning, graph, &report);
  return g_variant_ref_sink(g_variant_dict_end(&report));
}

TdlLoadedTuning *tdl_loaded_tuning_open(const char *path, guint64 checksum, const TdlGraph *graph,
                                        GError **error) {
  const int fd = tdl_open_file(path);
  if (fd < 0)
    g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE, g_strerror(errno));
  TdlTuning *tuning = fd >= 0 ? tdl_tuning_read(fd, checksum, graph, error) : NULL;
  if (tuning == NULL) {
    if (fd >= 0)
      close(fd);
    tdl_tuning_blame(path, error);
    return NULL;
  }
  TdlLoadedTuning *self = g_new(TdlLoadedTuning, 1);
  *self = (TdlLoadedTuning){g_strdup(path),
                            fd,
                            checksum,
                            tuning,
                            g_hash_table_ref(tuning->feeding),
                            make_report(path, tuning, graph)};
  return self;
}

void tdl_loaded_tuning_free(TdlLoadedTuning *self) {
  close(self->fd);
  g_clear_pointer(&self->unused, tdl_tuning_free);
  g_hash_table_unref(self->feeding);
  g_variant_unref(self->report);
  g_free(self->path);
  g_free(self);
}

gboolean tdl_loaded_tuning_apply(TdlLoadedTuning *self, TdlGraph *graph, GError **error) {
  TdlTuning *unused = g_atomic_pointer_get(&self->unused);
  g_autoptr(TdlTuning) tuning =
      unused != NULL && g_atomic_pointer_compare_and_exchange(&self->unused, unused, NULL)
          ? unused
          : tdl_tuning_read(self->fd, self->checksum, graph, error);
  return (tuning != NULL && tdl_tuning_apply(tuning, graph, error)) ||
         tdl_tuning_blame(self->path, error);
}

gboolean tdl_loaded_tuning_check_feeding(const TdlLoadedTuning *self, const TdlFeed *feed,
                                         GError **error) {
  return tdl_tuning_check_feeding(self->feeding, feed, error) ||
         tdl_tuning_blame(self->path, error);
}

GVariant *tdl_loaded_tuning_report(const TdlLoadedTuning *self) {
  return self->report;
}
