/* Makes GLib's and GStreamer's synchronisation visible to ThreadSanitizer.
 *
 * Distributions build GLib without the sanitizer, and GMutex is a bare futex, so every lock would
 * look like no lock. A test program that has `tsan_dep` gets these wrappers in a build with
 * -Db_sanitize=thread. They stand in front of the real functions for every library that it loads.
 * Run it with G_SLICE=always-malloc, or GLib reuses memory behind the sanitizer's back. */
#include <dlfcn.h>
#include <glib-object.h>
#include <sanitizer/tsan_interface.h>

const char *__tsan_default_options(void);
const char *__tsan_default_suppressions(void);
void gst_mini_object_unref(gpointer object);
gpointer gst_mini_object_make_writable(gpointer object);

const char *__tsan_default_options(void) {
  return "halt_on_error=1";
}

/* These libraries call malloc() and memcpy() under locks of their own that cannot be wrapped. No
 * access by our code is hidden. The C library frees an ended thread's variables under one too. */
const char *__tsan_default_suppressions(void) {
  return "called_from_lib:libglib-2.0.so\n"
         "called_from_lib:libgobject-2.0.so\n"
         "called_from_lib:libgio-2.0.so\n"
         "called_from_lib:libgstreamer-1.0.so\n"
         "race:_dl_deallocate_tls\n";
}

static void *find_real(void **cache, const char *name) {
  void *function = __atomic_load_n(cache, __ATOMIC_RELAXED);
  if (function == NULL)
    __atomic_store_n(cache, function = dlsym(RTLD_NEXT, name), __ATOMIC_RELAXED);
  return function;
}

#define REAL(name)                                 \
  ({                                               \
    static void *cache;                            \
    (__typeof__(&(name)))find_real(&cache, #name); \
  })

/* NOLINTBEGIN(bugprone-macro-parentheses): `Type` is a type. */
#define WRAP_LOCK(Type, prefix)                        \
  void prefix##_lock(Type *lock) {                     \
    REAL(prefix##_lock)(lock);                         \
    __tsan_acquire(lock);                              \
  }                                                    \
  gboolean prefix##_trylock(Type *lock) {              \
    const gboolean got = REAL(prefix##_trylock)(lock); \
    if (got)                                           \
      __tsan_acquire(lock);                            \
    return got;                                        \
  }                                                    \
  void prefix##_unlock(Type *lock) {                   \
    __tsan_release(lock);                              \
    REAL(prefix##_unlock)(lock);                       \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_LOCK(GMutex, g_mutex)
WRAP_LOCK(GRecMutex, g_rec_mutex)
WRAP_LOCK(GRWLock, g_rw_lock_reader)
WRAP_LOCK(GRWLock, g_rw_lock_writer)

void g_cond_wait(GCond *cond, GMutex *mutex) {
  __tsan_release(mutex);
  REAL(g_cond_wait)(cond, mutex);
  __tsan_acquire(mutex);
}

gboolean g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time) {
  __tsan_release(mutex);
  const gboolean signalled = REAL(g_cond_wait_until)(cond, mutex, end_time);
  __tsan_acquire(mutex);
  return signalled;
}

gboolean(g_once_init_enter)(volatile void *location) {
  const gboolean first = REAL(g_once_init_enter)(location);
  __tsan_acquire((void *)location);
  return first;
}

void(g_once_init_leave)(volatile void *location, gsize result) {
  __tsan_release((void *)location);
  REAL(g_once_init_leave)(location, result);
}

typedef struct {
  GOnce *once;
  GThreadFunc function;
  gpointer argument;
} OnceCall;

/* g_once() itself reads the status with an acquire. */
static gpointer call_and_release(gpointer data) {
  const OnceCall *call = data;
  gpointer result = call->function(call->argument);
  __tsan_release((void *)&call->once->status);
  return result;
}

gpointer g_once_impl(GOnce *once, GThreadFunc func, gpointer arg) {
  gpointer result = REAL(g_once_impl)(once, call_and_release, &(OnceCall){once, func, arg});
  __tsan_acquire((void *)&once->status);
  return result;
}

void g_async_queue_push(GAsyncQueue *queue, gpointer data) {
  __tsan_release(queue);
  REAL(g_async_queue_push)(queue, data);
}

gpointer g_async_queue_pop(GAsyncQueue *queue) {
  gpointer data = REAL(g_async_queue_pop)(queue);
  __tsan_acquire(queue);
  return data;
}

gpointer g_async_queue_timeout_pop(GAsyncQueue *queue, guint64 timeout) {
  gpointer data = REAL(g_async_queue_timeout_pop)(queue, timeout);
  __tsan_acquire(queue);
  return data;
}

static _Thread_local GDestroyNotify clear_box;

static void acquire_and_clear_box(gpointer box) {
  __tsan_acquire(box);
  if (clear_box != NULL)
    clear_box(box);
}

void g_atomic_rc_box_release_full(gpointer box, GDestroyNotify clear) {
  __tsan_release(box);
  clear_box = clear;
  REAL(g_atomic_rc_box_release_full)(box, acquire_and_clear_box);
}

typedef struct {
  GBytes *bytes;
  GDestroyNotify free_func;
  gpointer user_data;
} BytesOwner;

static void acquire_and_free_bytes(gpointer data) {
  g_autofree BytesOwner *owner = data;
  __tsan_acquire(owner);
  __tsan_acquire(owner->bytes);
  if (owner->free_func != NULL)
    owner->free_func(owner->user_data);
}

GBytes *g_bytes_new_with_free_func(gconstpointer data, gsize size, GDestroyNotify free_func,
                                   gpointer user_data) {
  BytesOwner *owner = g_new(BytesOwner, 1);
  GBytes *bytes = REAL(g_bytes_new_with_free_func)(data, size, acquire_and_free_bytes, owner);
  *owner = (BytesOwner){bytes, free_func, user_data};
  __tsan_release(owner);
  return bytes;
}

void g_bytes_unref(GBytes *bytes) {
  if (bytes != NULL)
    __tsan_release(bytes);
  REAL(g_bytes_unref)(bytes);
}

/* Drops a reference that is not the last in a way that the sanitizer sees, so that the finaliser
 * comes after every other holder. A GstMiniObject has its count where a GObject has.
 *
 * The exchange is not instrumented, because the sanitizer records its order after making it. By
 * then a library may have freed the object, and the sanitizer crashes. */
__attribute__((no_sanitize_thread, noinline)) static gboolean
drop_shared_reference(gpointer object) {
  if (object == NULL)
    return FALSE;
  gint *count = (gint *)&((GObject *)object)->ref_count;
  __tsan_release(count);
  for (gint seen; (seen = g_atomic_int_get(count)) > 1;)
    if (g_atomic_int_compare_and_exchange(count, seen, seen - 1))
      return TRUE;
  __tsan_acquire(count);
  return FALSE;
}

void g_object_unref(gpointer object) {
  if (!drop_shared_reference(object))
    REAL(g_object_unref)(object);
}

void gst_mini_object_unref(gpointer object) {
  if (!drop_shared_reference(object))
    REAL(gst_mini_object_unref)(object);
}

/* Of a shared object it makes a copy, and drops the reference by a call that is not interposed. */
gpointer gst_mini_object_make_writable(gpointer object) {
  __tsan_release(&((GObject *)object)->ref_count);
  return REAL(gst_mini_object_make_writable)(object);
}
