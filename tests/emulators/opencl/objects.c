/* Which objects the host holds, and the answers of the clGet...Info functions. */
#include "emulators/opencl/internal.h"

/* So many dead objects keep their address from new ones, so that a stale handle shows. */
#define QUARANTINE 1024

static GMutex lock; /* Guards these two. */
static GHashTable *held;
static GQueue dead;

gpointer emu_object_new(const EmuType *type, gsize size) {
  EmuObject *object = g_malloc0(size);
  *object = (EmuObject){type, 1};
  emu_add(1, "live:%s", type->name);
  TDL_LOCK_SCOPE(&lock);
  if (held == NULL)
    held = g_hash_table_new(NULL, NULL);
  g_hash_table_add(held, object);
  return object;
}

gpointer emu_ref(gpointer object) {
  g_atomic_int_inc(&((EmuObject *)object)->references);
  return object;
}

void emu_unref(gpointer data) {
  EmuObject *object = data;
  if (object == NULL || !g_atomic_int_dec_and_test(&object->references))
    return;
  object->type->clear(object);
  TDL_LOCK_SCOPE(&lock);
  g_queue_push_tail(&dead, object);
  if (dead.length > QUARANTINE)
    g_free(g_queue_pop_head(&dead));
}

gboolean emu_is(gconstpointer object, const EmuType *type) {
  TDL_LOCK_SCOPE(&lock);
  return held != NULL && g_hash_table_contains(held, object) &&
         ((const EmuObject *)object)->type == type;
}

gboolean emu_check(gconstpointer object, const EmuType *type, const char *call) {
  if (emu_is(object, type))
    return TRUE;
  emu_broken_rule("%s got a %s that is null, released or of another type", call, type->name);
  return FALSE;
}

cl_int emu_release(gpointer object, const EmuType *type, const char *call) {
  if (!emu_check(object, type, call))
    return type->invalid;
  g_mutex_lock(&lock);
  g_hash_table_remove(held, object);
  g_mutex_unlock(&lock);
  emu_unref(object);
  emu_add(-1, "live:%s", type->name);
  return CL_SUCCESS;
}

gpointer emu_created(gpointer object, cl_int result, cl_int *status) {
  if (status != NULL)
    *status = result;
  return object;
}

cl_int emu_answer(EmuQuestion question, const void *value, gsize size) {
  if (question.value != NULL && question.room < size)
    return CL_INVALID_VALUE;
  if (question.value != NULL)
    memcpy(question.value, value, size);
  if (question.size != NULL)
    *question.size = size;
  return CL_SUCCESS;
}

cl_int emu_answer_text(EmuQuestion question, const char *text) {
  return emu_answer(question, text, strlen(text) + 1);
}
