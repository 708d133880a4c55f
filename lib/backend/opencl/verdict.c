/* A cache entry is the fingerprint of the kernels that were loaded and, if they are wrong, why. Its
 * key is known before they are loaded, so that one can tell whether a load would be quick. */
#include "backend/opencl/verdict.h"

#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

#include "backend/opencl/agreement.h"
#include "backend/opencl/build.h"
#include "backend/opencl/cache.h"
#include "base/checksum.h"
#include "base/lock.h"

#define LONGEST_REASON 1000

struct _TdlClVerdicts {
  guint n_devices;
  GMutex lock;         /* Guards the rest, and the program's `graph` while verdicts are given. */
  GHashTable *entries; /* From a TdlClDevice to GBytes. */
  guint checks;        /* That are under way. */
  gboolean graph_is_needed, one_is_right;
};

TdlClVerdicts *tdl_cl_verdicts_new(guint n_devices) {
  TdlClVerdicts *self = g_new0(TdlClVerdicts, 1);
  self->n_devices = n_devices;
  g_mutex_init(&self->lock);
  self->entries = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
  return self;
}

void tdl_cl_verdicts_free(TdlClVerdicts *self) {
  g_hash_table_unref(self->entries);
  g_mutex_clear(&self->lock);
  g_free(self);
}

static gboolean is_there(const TdlGraph *graph, GError **error) {
  if (graph == NULL)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "it no longer takes the kernels that were checked; load the model again");
  return graph != NULL;
}

const TdlGraph *tdl_cl_keep_graph(const TdlClProgram *program, GError **error) {
  TDL_LOCK_SCOPE(&program->verdicts->lock);
  program->verdicts->graph_is_needed = TRUE;
  return is_there(program->graph, error) ? program->graph : NULL;
}

static guint64 add_text(guint64 sum, const char *text) {
  return tdl_checksum(text, strlen(text) + 1, sum);
}

/* Of everything that decides what the device computes. */
static char *fingerprint_of(const TdlClCode *code, guint max_batch) {
  guint64 sum = add_text(max_batch, code->source->str);
  sum = tdl_checksum(code->constants->data, code->constants->len, sum);
  if (code->numbers->len > 0)
    sum = tdl_checksum(code->numbers->data, code->numbers->len * sizeof(gint32), sum);
  for (guint i = 0; i < code->launches->len; i++) {
    const TdlClLaunch *launch = &g_array_index(code->launches, TdlClLaunch, i);
    const guint64 sizes[] = {launch->groups, launch->group_size};
    sum = tdl_checksum(sizes, sizeof sizes, add_text(sum, launch->kernel));
  }
  return g_strdup_printf("%016" G_GINT64_MODIFIER "x\n", sum);
}

/* NULL without a cache. */
static char *key_of(const TdlClProgram *program, const TdlClDevice *device) {
  if (program->cache_folder == NULL)
    return NULL;
  g_autofree char *fingerprint = fingerprint_of(program->code, program->base.max_batch);
  g_autofree char *subject = g_strconcat("verdict of " TDL_VERSION " on ", fingerprint, NULL);
  return tdl_cl_build_key(&(TdlClBuild){device, NULL, subject, program->cache_folder});
}

gboolean tdl_cl_needs_preparing(const TdlProgram *base, const TdlDevice *device) {
  const TdlClProgram *program = (const TdlClProgram *)base;
  g_autofree char *key = key_of(program, device->handle);
  g_autoptr(GBytes) entry = key != NULL ? tdl_cl_cache_read(program->cache_folder, key) : NULL;
  return key != NULL && entry == NULL && g_mkdir_with_parents(program->cache_folder, 0700) == 0 &&
         g_access(program->cache_folder, W_OK) == 0;
}

TdlVerdict tdl_cl_verdict_parse(GBytes *entry, const char *fingerprint, GError **error) {
  gsize size = 0;
  const char *text = entry != NULL ? g_bytes_get_data(entry, &size) : NULL;
  const gsize length = strlen(fingerprint);
  if (text == NULL || size < length || memcmp(text, fingerprint, length) != 0)
    return TDL_VERDICT_NONE;
  if (size == length)
    return TDL_VERDICT_RIGHT;
  g_autofree char *reason =
      g_utf8_make_valid(text + length, (gssize)MIN(size - length, LONGEST_REASON));
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
              "it does not compute this model as cpu does: %s; try another version of its driver, "
              "which will be checked afresh",
              reason);
  return TDL_VERDICT_WRONG;
}

static GBytes *check(TdlClExecutable *self, const TdlGraph *graph, const char *fingerprint,
                     const gint *cancelled, GError **error) {
  if (!is_there(graph, error))
    return NULL;
  g_autoptr(GError) reason = NULL;
  if (tdl_cl_check_agreement(self, graph, cancelled, &reason) == TDL_VERDICT_NONE) {
    g_propagate_prefixed_error(error, g_steal_pointer(&reason), "cannot compare it with cpu: ");
    return NULL;
  }
  char *text = g_strconcat(fingerprint, reason != NULL ? reason->message : "", NULL);
  return g_bytes_new_take(text, strlen(text));
}

/* Returns the device's last entry, if any. */
static GBytes *begin(TdlClProgram *program, const TdlClExecutable *self, const TdlGraph **graph) {
  TdlClVerdicts *verdicts = program->verdicts;
  TDL_LOCK_SCOPE(&verdicts->lock);
  verdicts->checks++;
  *graph = program->graph;
  GBytes *entry = g_hash_table_lookup(verdicts->entries, self->device);
  return entry != NULL ? g_bytes_ref(entry) : NULL;
}

/* The graph holds the weights a second time. A device that is wrong is not loaded again, so if all
 * are, the constants go too. */
static void end(TdlClProgram *program, const TdlClExecutable *self, GBytes *entry,
                TdlVerdict verdict) {
  TdlClVerdicts *verdicts = program->verdicts;
  TDL_LOCK_SCOPE(&verdicts->lock);
  if (entry != NULL)
    g_hash_table_insert(verdicts->entries, (gpointer)self->device, g_bytes_ref(entry));
  verdicts->one_is_right |= verdict == TDL_VERDICT_RIGHT;
  if (--verdicts->checks > 0 || verdicts->n_devices == 0 ||
      g_hash_table_size(verdicts->entries) < verdicts->n_devices)
    return;
  if (!verdicts->graph_is_needed || !verdicts->one_is_right)
    g_clear_pointer(&program->graph, tdl_graph_free);
  if (!verdicts->one_is_right)
    g_byte_array_free(g_byte_array_ref(program->code->constants), TRUE);
}

static void drop_unless_of(GBytes **entry, const char *fingerprint) {
  if (tdl_cl_verdict_parse(*entry, fingerprint, NULL) == TDL_VERDICT_NONE)
    g_clear_pointer(entry, g_bytes_unref);
}

TdlVerdict tdl_cl_verify(TdlExecutable *executable, const gint *cancelled, GError **error) {
  TdlClExecutable *self = (TdlClExecutable *)executable;
  TdlClProgram *program = (TdlClProgram *)executable->program;
  g_autofree char *fingerprint = fingerprint_of(self->code, program->base.max_batch);
  const TdlGraph *graph;
  g_autoptr(GBytes) entry = begin(program, self, &graph);
  drop_unless_of(&entry, fingerprint);
  g_autofree char *key = entry == NULL ? key_of(program, self->device) : NULL;
  if (key != NULL) {
    entry = tdl_cl_cache_read(program->cache_folder, key);
    drop_unless_of(&entry, fingerprint);
  }
  if (entry == NULL && (entry = check(self, graph, fingerprint, cancelled, error)) != NULL &&
      key != NULL)
    tdl_cl_cache_write(program->cache_folder, key, entry, TDL_CL_CACHE_BYTES);
  const TdlVerdict verdict = tdl_cl_verdict_parse(entry, fingerprint, error);
  end(program, self, entry, verdict);
  return verdict;
}
