#include "compile/memory_plan.h"

/* Largest first packs best, but compares every pair. Past this many buffers they are placed in
 * running order instead, against only those that are still live. */
#define MOST_FOR_LARGEST_FIRST 2048

static int larger_first(gconstpointer a, gconstpointer b) {
  const TdlLifetime *x = *(TdlLifetime *const *)a, *y = *(TdlLifetime *const *)b;
  return x->bytes != y->bytes ? (x->bytes < y->bytes ? 1 : -1) : x->first_step - y->first_step;
}

static int earlier_first(gconstpointer a, gconstpointer b) {
  return (*(TdlLifetime *const *)a)->first_step - (*(TdlLifetime *const *)b)->first_step;
}

/* Takes the lowest gap that fits. `placed` is in order of offset, and stays so. */
static void place(GPtrArray *placed, TdlLifetime *buffer, gsize alignment) {
  guint64 offset = 0;
  for (guint i = 0; i < placed->len; i++) {
    const TdlLifetime *other = placed->pdata[i];
    if (other->last_step < buffer->first_step || other->first_step > buffer->last_step)
      continue;
    if (offset + buffer->bytes <= other->offset)
      break;
    offset = MAX(offset, (other->offset + other->bytes + alignment - 1) / alignment * alignment);
  }
  buffer->offset = offset;
  guint index = placed->len;
  while (index > 0 && ((TdlLifetime *)placed->pdata[index - 1])->offset > offset)
    index--;
  g_ptr_array_insert(placed, (int)index, buffer);
}

static void forget_ended(GPtrArray *placed, int step) {
  guint kept = 0;
  for (guint i = 0; i < placed->len; i++)
    if (((TdlLifetime *)placed->pdata[i])->last_step >= step)
      placed->pdata[kept++] = placed->pdata[i];
  g_ptr_array_set_size(placed, (int)kept);
}

guint64 tdl_plan_memory(TdlLifetime *const *buffers, guint count, gsize alignment) {
  const gboolean in_running_order = count > MOST_FOR_LARGEST_FIRST;
  g_autoptr(GPtrArray) waiting = g_ptr_array_sized_new(count);
  for (guint i = 0; i < count; i++)
    g_ptr_array_add(waiting, buffers[i]);
  g_ptr_array_sort(waiting, in_running_order ? earlier_first : larger_first);

  g_autoptr(GPtrArray) placed = g_ptr_array_new();
  guint64 size = 0;
  for (guint i = 0; i < count; i++) {
    TdlLifetime *buffer = waiting->pdata[i];
    if (in_running_order)
      forget_ended(placed, buffer->first_step);
    place(placed, buffer, alignment);
    size = MAX(size, buffer->offset + buffer->bytes);
  }
  return size;
}
