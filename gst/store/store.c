#include "store.h"

#include "base/lock.h"

#include <string.h>

/* Past this, the oldest events are counted in the totals only. */
#define MAX_WAITING 100000
#define RETRY_PAUSE G_TIME_SPAN_SECOND
#define COMMIT_TIMEOUT (250 * G_TIME_SPAN_MILLISECOND)
#define STUCK_TIMEOUT (5 * G_TIME_SPAN_SECOND)

typedef struct {
  TdlTotal total;
  guint64 unwritten; /* The part of the count that the file lacks. */
} Counter;

struct TdlStore {
  char *path;
  GThread *thread;
  TdlDatabase *database; /* The thread's; NULL until it can be opened. */

  /* Held while posting, so that the element outlives that; taken before `lock`. */
  GMutex post_lock;
  GPtrArray *elements;
  char *told_cause;

  GMutex lock; /* For all below. It is not held while writing. */
  GCond changed;
  GHashTable *counters; /* Of Counter. None is ever removed, so events point to them. */
  GQueue waiting;       /* Of TdlStoredEvent, oldest first. */
  guint n_writing;      /* Those that the thread has taken. */
  guint64 n_dropped, n_attempts;
  gint64 attempt_start;
  gint64 next_attempt; /* 0 unless the last one failed. */
  gboolean must_end, has_ended;
};

static GMutex stores_lock;
static GHashTable *stores; /* Under stores_lock; by path. */

static guint hash_kind(gconstpointer key) {
  const TdlTotal *kind = key;
  return ((g_str_hash(kind->source) * 31 + g_str_hash(kind->name)) * 31 + g_str_hash(kind->type)) *
             31 +
         g_str_hash(kind->label);
}

static gboolean is_same_kind(gconstpointer one, gconstpointer other) {
  const TdlTotal *a = one, *b = other;
  return strcmp(a->source, b->source) == 0 && strcmp(a->name, b->name) == 0 &&
         strcmp(a->type, b->type) == 0 && strcmp(a->label, b->label) == 0;
}

static void counter_free(gpointer data) {
  TdlTotal *total = data;
  g_free(total->source);
  g_free(total->name);
  g_free(total->type);
  g_free(total->label);
  g_free(data);
}

/* Needs the lock. */
static Counter *get_counter(TdlStore *store, const TdlTotal *kind) {
  Counter *counter = g_hash_table_lookup(store->counters, kind);
  if (counter)
    return counter;
  counter = g_new(Counter, 1);
  *counter = (Counter){
      {g_strdup(kind->source), g_strdup(kind->name), g_strdup(kind->type), g_strdup(kind->label)}};
  g_hash_table_add(store->counters, counter);
  return counter;
}

/* Needs the lock. */
static void drop_oldest(TdlStore *store) {
  for (; store->waiting.length > MAX_WAITING; store->n_dropped++)
    g_free(g_queue_pop_head(&store->waiting));
}

static void clear(TdlStore *store) {
  g_list_free_full(store->waiting.head, g_free);
  g_hash_table_unref(store->counters);
  g_ptr_array_unref(store->elements);
  g_free(store->told_cause);
  g_free(store->path);
  g_mutex_clear(&store->post_lock);
  g_mutex_clear(&store->lock);
  g_cond_clear(&store->changed);
}

static void unref(TdlStore *store) {
  g_atomic_rc_box_release_full(store, (GDestroyNotify)clear);
}

/* The thread */

/* The oldest element speaks for all, once for each cause. `error` is NULL after a success. */
static void tell(TdlStore *store, const GError *error) {
  TDL_LOCK_SCOPE(&store->post_lock);
  if (g_strcmp0(store->told_cause, error ? error->message : NULL) == 0 || store->elements->len == 0)
    return;
  g_free(store->told_cause);
  store->told_cause = error ? g_strdup(error->message) : NULL;
  g_autofree char *path = g_filename_display_name(store->path);
  char *text = error ? g_strdup_printf("Cannot write to the database %s: %s; trying again", path,
                                       error->message)
                     : g_strdup_printf("Writing to the database %s again", path);
  gst_element_message_full(store->elements->pdata[0],
                           error ? GST_MESSAGE_WARNING : GST_MESSAGE_INFO, GST_RESOURCE_ERROR,
                           GST_RESOURCE_ERROR_WRITE, text, NULL, __FILE__, GST_FUNCTION, __LINE__);
}

/* Needs the lock, and lets go of it meanwhile. */
static void write_waiting(TdlStore *store) {
  GQueue taken = store->waiting;
  g_queue_init(&store->waiting);
  store->n_writing = taken.length;
  store->attempt_start = g_get_monotonic_time();
  g_autoptr(GArray) totals = g_array_new(FALSE, FALSE, sizeof(TdlIncrease));
  GHashTableIter all;
  g_hash_table_iter_init(&all, store->counters);
  for (Counter *counter; g_hash_table_iter_next(&all, (gpointer *)&counter, NULL);) {
    const TdlIncrease increase = {counter->total, counter->unwritten};
    g_array_append_val(totals, increase);
  }
  g_mutex_unlock(&store->lock);

  g_autoptr(GArray) events = g_array_sized_new(FALSE, FALSE, sizeof(TdlStoredEvent), taken.length);
  for (GList *link = taken.head; link; link = link->next)
    g_array_append_vals(events, link->data, 1);
  g_autoptr(GError) error = NULL;
  if (store->database && tdl_database_has_moved(store->database))
    g_clear_pointer(&store->database, tdl_database_close);
  if (!store->database)
    store->database = tdl_database_open(store->path, &error);
  if (store->database)
    tdl_database_add(store->database, events, totals, &error);
  GST_DEBUG("%u events for %s: %s", events->len, store->path, error ? error->message : "committed");
  tell(store, error);

  g_mutex_lock(&store->lock);
  for (guint i = 0; !error && i < totals->len; i++) {
    const TdlIncrease *increase = &g_array_index(totals, TdlIncrease, i);
    get_counter(store, &increase->total)->unwritten -= increase->amount;
  }
  for (gpointer event; (event = g_queue_pop_tail(&taken));) {
    if (error)
      g_queue_push_head(&store->waiting, event);
    else
      g_free(event);
  }
  drop_oldest(store);
  store->n_writing = 0;
  store->n_attempts++;
  store->next_attempt = error ? g_get_monotonic_time() + RETRY_PAUSE : 0;
  g_cond_broadcast(&store->changed);
}

static gpointer run(gpointer data) {
  TdlStore *store = data;
  g_mutex_lock(&store->lock);
  while (!store->must_end) {
    if (store->waiting.length == 0)
      g_cond_wait(&store->changed, &store->lock);
    else if (g_get_monotonic_time() < store->next_attempt)
      g_cond_wait_until(&store->changed, &store->lock, store->next_attempt);
    else
      write_waiting(store);
  }
  g_mutex_unlock(&store->lock);
  g_clear_pointer(&store->database, tdl_database_close);
  g_mutex_lock(&store->lock);
  store->has_ended = TRUE;
  g_cond_broadcast(&store->changed);
  g_mutex_unlock(&store->lock);
  unref(store);
  return NULL;
}

/* The elements' side */

static void on_total(const TdlTotal *total, gpointer store) {
  get_counter(store, total)->total.count = total->count;
}

static TdlStore *store_new(const char *path, GError **error) {
  TdlStore *store = g_atomic_rc_box_new0(TdlStore);
  store->path = g_strdup(path);
  store->elements = g_ptr_array_new();
  store->counters = g_hash_table_new_full(hash_kind, is_same_kind, counter_free, NULL);
  g_mutex_init(&store->post_lock);
  g_mutex_init(&store->lock);
  g_cond_init(&store->changed);

  g_autoptr(GError) cause = NULL;
  store->database = tdl_database_open(path, &cause);
  if (cause && cause->code != GST_RESOURCE_ERROR_WRITE)
    g_propagate_error(error, g_steal_pointer(&cause));
  else if (tdl_database_read_totals(path, on_total, store, error))
    store->thread = g_thread_new("tidlsqlitesink", run, g_atomic_rc_box_acquire(store));
  if (store->thread)
    return store;
  g_clear_pointer(&store->database, tdl_database_close);
  unref(store);
  return NULL;
}

TdlStore *tdl_store_acquire(const char *path, GstElement *element, GError **error) {
  /* It also keeps SQLite from reading ":memory:" or "file:" in the name. */
  g_autofree char *absolute = g_canonicalize_filename(path, NULL);
  TDL_LOCK_SCOPE(&stores_lock);
  if (!stores)
    stores = g_hash_table_new(g_str_hash, g_str_equal);
  TdlStore *store = g_hash_table_lookup(stores, absolute);
  if (!store)
    store = store_new(absolute, error);
  if (!store)
    return NULL;
  g_hash_table_insert(stores, store->path, store);
  g_mutex_lock(&store->post_lock);
  g_ptr_array_add(store->elements, element);
  g_mutex_unlock(&store->post_lock);
  return store;
}

/* Needs the lock. While writing fails, only the last chance is worth waiting for. */
static void await_attempt(TdlStore *store, gint64 deadline, gboolean is_last_chance) {
  /* An attempt that is under way may lack the newest events. */
  const guint64 enough = store->n_attempts + (store->n_writing > 0 ? 2 : 1);
  while (store->waiting.length + store->n_writing > 0 && store->n_attempts < enough &&
         (is_last_chance || store->next_attempt == 0) &&
         g_cond_wait_until(&store->changed, &store->lock, deadline))
    continue;
}

void tdl_store_await_commit(TdlStore *store) {
  TDL_LOCK_SCOPE(&store->lock);
  /* A write that is stuck holds up one line, and not each. */
  const gint64 start = store->n_writing > 0 ? store->attempt_start : g_get_monotonic_time();
  await_attempt(store, start + COMMIT_TIMEOUT, FALSE);
}

void tdl_store_flush(TdlStore *store) {
  TDL_LOCK_SCOPE(&store->lock);
  await_attempt(store, g_get_monotonic_time() + STUCK_TIMEOUT, FALSE);
}

/* Returns how many events are lost. A thread that is stuck on its disk is left to end by itself. */
static guint64 end(TdlStore *store) {
  g_mutex_lock(&store->lock);
  await_attempt(store, g_get_monotonic_time() + STUCK_TIMEOUT, TRUE);
  store->must_end = TRUE;
  g_cond_broadcast(&store->changed);
  const gint64 deadline = g_get_monotonic_time() + STUCK_TIMEOUT;
  while (!store->has_ended && g_cond_wait_until(&store->changed, &store->lock, deadline))
    continue;
  const guint64 lost = store->n_dropped + store->waiting.length + store->n_writing;
  const gboolean has_ended = store->has_ended;
  g_mutex_unlock(&store->lock);
  if (has_ended)
    g_thread_join(store->thread);
  else
    g_thread_unref(store->thread);
  unref(store);
  return lost;
}

guint64 tdl_store_release(TdlStore *store, GstElement *element) {
  TDL_LOCK_SCOPE(&stores_lock);
  g_mutex_lock(&store->post_lock);
  g_ptr_array_remove(store->elements, element);
  const gboolean is_last = store->elements->len == 0;
  g_mutex_unlock(&store->post_lock);
  if (!is_last)
    return 0;
  g_hash_table_remove(stores, store->path);
  return end(store);
}

/* One block with its texts, for g_free(). */
static TdlStoredEvent *copy_event(const TdlStoredEvent *event) {
  const char *texts[] = {event->snapshot, event->clip, event->deleted};
  gsize size = sizeof *event;
  for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
    size += texts[i] ? strlen(texts[i]) + 1 : 0;
  TdlStoredEvent *copy = g_malloc(size);
  *copy = *event;
  const char **copies[] = {&copy->snapshot, &copy->clip, &copy->deleted};
  char *next = (char *)(copy + 1);
  for (gsize i = 0; i < G_N_ELEMENTS(texts); i++) {
    *copies[i] = texts[i] ? next : NULL;
    next = texts[i] ? g_stpcpy(next, texts[i]) + 1 : next;
  }
  return copy;
}

void tdl_store_add(TdlStore *store, const TdlStoredEvent *event) {
  TdlStoredEvent *copy = copy_event(event);
  TDL_LOCK_SCOPE(&store->lock);
  Counter *counter = event->deleted ? NULL : get_counter(store, event->kind);
  if (counter && !event->snapshot) {
    counter->total.count++;
    counter->unwritten++;
  }
  copy->kind = counter ? &counter->total : NULL;
  g_queue_push_tail(&store->waiting, copy);
  drop_oldest(store);
  g_cond_broadcast(&store->changed);
}

GVariant *tdl_store_get_totals(TdlStore *store, const char *source) {
  GVariantBuilder totals;
  g_variant_builder_init(&totals, G_VARIANT_TYPE("a(ssst)"));
  TDL_LOCK_SCOPE(&store->lock);
  GHashTableIter all;
  g_hash_table_iter_init(&all, store->counters);
  for (const TdlTotal *total; g_hash_table_iter_next(&all, (gpointer *)&total, NULL);) {
    if (strcmp(total->source, source) == 0 && total->count > 0)
      g_variant_builder_add(&totals, "(ssst)", total->name, total->type, total->label,
                            total->count);
  }
  return g_variant_builder_end(&totals);
}
