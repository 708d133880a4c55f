/* The four functions of TI's subgraph ABI. None can return an error. */
#include <tidlinfer/common.h>

#include "compat/board.h"
#include "compat/subgraph.h"

TIDLINFER_API int TidlGetPreferredBatchSize(int total_subgraphs);
TIDLINFER_API void TidlInitSubgraph(int total_subgraphs, int subgraph_id);
TIDLINFER_API void TidlFreeSubgraph(int total_subgraphs, int subgraph_id);
TIDLINFER_API void TidlRunSubgraph(int total_subgraphs, int subgraph_id, int batch_size,
                                   int num_inputs_per_inference, int num_outputs_per_inference,
                                   float **input_tensors, float **output_tensors);

/* The place of one subgraph. It lives as long as the process. Loading and freeing hold its lock,
 * and take the board's inside it; running holds none. */
typedef struct {
  int id, subgraphs;
  GMutex lock; /* Guards what follows. */
  GCond changed;
  TdlSubgraph *subgraph; /* NULL unless it is loaded. */
  guint runs, frees;     /* Calls in progress. New runs wait for a free, or it might never come. */
} Slot;

static GMutex table_lock; /* Guards these two. Nothing else is locked while it is held. */
static int first_total;
static GHashTable *slots; /* From id to Slot. */

/* The first sound total stays in force. Returns 0 while there is none. */
static int settle_total(int given) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table_lock);
  if (first_total == 0 && given > 0) {
    first_total = given;
    slots = g_hash_table_new(NULL, NULL);
  }
  return first_total;
}

static Slot *find_slot(int given_total, int id) {
  const int total = settle_total(given_total);
  if (id < 0 || id >= total) {
    g_warning("there is no subgraph %d: ids start at 0, and total_subgraphs is %d", id,
              total > 0 ? total : given_total);
    return NULL;
  }
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table_lock);
  Slot *slot = g_hash_table_lookup(slots, GINT_TO_POINTER(id));
  if (slot == NULL) {
    slot = g_new(Slot, 1);
    *slot = (Slot){id, total};
    g_mutex_init(&slot->lock);
    g_cond_init(&slot->changed);
    g_hash_table_insert(slots, GINT_TO_POINTER(id), slot);
  }
  return slot;
}

/* A subgraph that fails to load is the caller's alone, so the next call tries again. */
static TdlSubgraph *acquire(Slot *slot) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&slot->lock);
  while (slot->frees > 0)
    g_cond_wait(&slot->changed, &slot->lock);
  TdlSubgraph *subgraph =
      slot->subgraph != NULL ? slot->subgraph : tdl_subgraph_load(slot->subgraphs, slot->id);
  if (tdl_subgraph_is_loaded(subgraph)) {
    slot->subgraph = subgraph;
    slot->runs++;
  }
  return subgraph;
}

static void release(Slot *slot, TdlSubgraph *subgraph) {
  if (!tdl_subgraph_is_loaded(subgraph)) {
    tdl_subgraph_free(subgraph);
    return;
  }
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&slot->lock);
  slot->runs--;
  g_cond_broadcast(&slot->changed);
}

int TidlGetPreferredBatchSize(int total_subgraphs) {
  const int total = settle_total(total_subgraphs);
  if (total == 0)
    g_warning("total_subgraphs is %d, but must be at least 1", total_subgraphs);
  return total > 0 ? tdl_board_preferred_batch(total) : 1;
}

void TidlInitSubgraph(int total_subgraphs, int subgraph_id) {
  Slot *slot = find_slot(total_subgraphs, subgraph_id);
  if (slot != NULL)
    release(slot, acquire(slot));
}

void TidlFreeSubgraph(int total_subgraphs, int subgraph_id) {
  Slot *slot = find_slot(total_subgraphs, subgraph_id);
  if (slot == NULL)
    return;
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&slot->lock);
  slot->frees++;
  while (slot->runs > 0)
    g_cond_wait(&slot->changed, &slot->lock);
  g_clear_pointer(&slot->subgraph, tdl_subgraph_free);
  slot->frees--;
  g_cond_broadcast(&slot->changed);
}

void TidlRunSubgraph(int total_subgraphs, int subgraph_id, int batch_size,
                     int num_inputs_per_inference, int num_outputs_per_inference,
                     float **input_tensors, float **output_tensors) {
  Slot *slot = find_slot(total_subgraphs, subgraph_id);
  if (slot != NULL && batch_size < 0)
    g_warning("subgraph %d: batch_size is %d", subgraph_id, batch_size);
  if (slot == NULL || batch_size <= 0)
    return;
  TdlSubgraph *subgraph = acquire(slot);
  tdl_subgraph_run(subgraph, &(TdlBatch){batch_size, num_inputs_per_inference,
                                         num_outputs_per_inference, input_tensors, output_tensors});
  release(slot, subgraph);
}
