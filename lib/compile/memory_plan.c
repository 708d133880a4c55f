#include "compile/memory_plan.h"

/* Largest first packs best, but compares every pair. Past this many buffers they are placed in
 * running order instead, in the gaps that those before them have left. */
#define MOST_FOR_LARGEST_FIRST 2048

static guint64 round_up(guint64 bytes, gsize alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

static int larger_first(gconstpointer a, gconstpointer b) {
  const TdlLifetime *x = *(TdlLifetime *const *)a, *y = *(TdlLifetime *const *)b;
  return x->bytes != y->bytes ? (x->bytes < y->bytes ? 1 : -1) : x->first_step - y->first_step;
}

static int starts_earlier(gconstpointer a, gconstpointer b) {
  return (*(TdlLifetime *const *)a)->first_step - (*(TdlLifetime *const *)b)->first_step;
}

static int ends_earlier(gconstpointer a, gconstpointer b) {
  return (*(TdlLifetime *const *)a)->last_step - (*(TdlLifetime *const *)b)->last_step;
}

static GPtrArray *sorted(TdlLifetime *const *buffers, guint count, GCompareFunc compare) {
  GPtrArray *array = g_ptr_array_sized_new(count);
  for (guint i = 0; i < count; i++)
    g_ptr_array_add(array, buffers[i]);
  g_ptr_array_sort(array, compare);
  return array;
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
    offset = MAX(offset, round_up(other->offset + other->bytes, alignment));
  }
  buffer->offset = offset;
  guint index = placed->len;
  while (index > 0 && ((TdlLifetime *)placed->pdata[index - 1])->offset > offset)
    index--;
  g_ptr_array_insert(placed, (int)index, buffer);
}

static void place_largest_first(TdlLifetime *const *buffers, guint count, gsize alignment) {
  g_autoptr(GPtrArray) waiting = sorted(buffers, count, larger_first), placed = g_ptr_array_new();
  for (guint i = 0; i < count; i++)
    place(placed, waiting->pdata[i], alignment);
}

typedef struct {
  guint64 start, end;
  GSequenceIter *by_place, *by_size;
} Gap;

/* The free parts of the arena, each in both lists. The last has no end. */
typedef struct {
  GSequence *by_place, *by_size;
} Gaps;

static int lies_lower(gconstpointer a, gconstpointer b, gpointer unused) {
  const Gap *x = a, *y = b;
  return (x->start > y->start) - (x->start < y->start);
}

static int is_smaller(gconstpointer a, gconstpointer b, gpointer unused) {
  const Gap *x = a, *y = b;
  const guint64 x_bytes = x->end - x->start, y_bytes = y->end - y->start;
  return x_bytes != y_bytes ? (x_bytes > y_bytes ? 1 : -1) : lies_lower(a, b, NULL);
}

static void add_gap(Gaps *gaps, guint64 start, guint64 end) {
  Gap *gap = g_new(Gap, 1);
  *gap = (Gap){start, end};
  gap->by_place = g_sequence_insert_sorted(gaps->by_place, gap, lies_lower, NULL);
  gap->by_size = g_sequence_insert_sorted(gaps->by_size, gap, is_smaller, NULL);
}

static Gap remove_gap(GSequenceIter *place) {
  const Gap gap = *(Gap *)g_sequence_get(place);
  g_sequence_remove(gap.by_size);
  g_sequence_remove(gap.by_place);
  return gap;
}

/* From the smallest gap that is large enough. */
static guint64 take(Gaps *gaps, guint64 bytes) {
  Gap too_small = {G_MAXUINT64 - (bytes - 1), G_MAXUINT64};
  const Gap gap = remove_gap(g_sequence_search(gaps->by_size, &too_small, is_smaller, NULL));
  if (gap.start + bytes < gap.end)
    add_gap(gaps, gap.start + bytes, gap.end);
  return gap.start;
}

static void give_back(Gaps *gaps, guint64 start, guint64 end) {
  GSequenceIter *next = g_sequence_search(gaps->by_place, &(Gap){start}, lies_lower, NULL);
  GSequenceIter *previous = g_sequence_iter_prev(next);
  if (((Gap *)g_sequence_get(previous))->end == start)
    start = remove_gap(previous).start;
  if (((Gap *)g_sequence_get(next))->start == end)
    end = remove_gap(next).end;
  add_gap(gaps, start, end);
}

static void place_in_running_order(TdlLifetime *const *buffers, guint count, gsize alignment) {
  g_autoptr(GPtrArray) starting = sorted(buffers, count, starts_earlier);
  g_autoptr(GPtrArray) ending = sorted(buffers, count, ends_earlier);
  g_autoptr(GSequence) by_place = g_sequence_new(g_free), by_size = g_sequence_new(NULL);
  Gaps gaps = {by_place, by_size};
  add_gap(&gaps, 0, G_MAXUINT64);
  TdlLifetime **ended = (TdlLifetime **)ending->pdata;
  for (guint i = 0; i < count; i++) {
    TdlLifetime *buffer = starting->pdata[i];
    for (; (*ended)->last_step < buffer->first_step; ended++)
      give_back(&gaps, (*ended)->offset,
                (*ended)->offset + round_up(MAX((*ended)->bytes, 1), alignment));
    buffer->offset = take(&gaps, round_up(MAX(buffer->bytes, 1), alignment));
  }
}

guint64 tdl_plan_memory(TdlLifetime *const *buffers, guint count, gsize alignment) {
  (count > MOST_FOR_LARGEST_FIRST ? place_in_running_order : place_largest_first)(buffers, count,
                                                                                  alignment);
  guint64 size = 0;
  for (guint i = 0; i < count; i++)
    size = MAX(size, buffers[i]->offset + buffers[i]->bytes);
  return size;
}
