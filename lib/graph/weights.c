#include "graph/weights.h"

#include "base/memory.h"

/* Decoders read smaller ones, such as the matrix that turns centres into corners. */
#define LEAST_WEIGHT_BYTES 1024
/* No grid of anchors is this large; a table of embeddings is. So may be the indices of a scatter,
 * which decoders read. */
#define MOST_OTHER_BYTES (4 << 20)

static gboolean is_weights(const TdlValue *value) {
  const gsize size = tdl_value_is_constant(value) ? g_bytes_get_size(value->bytes) : 0;
  if (size < LEAST_WEIGHT_BYTES)
    return FALSE;
  if (size > MOST_OTHER_BYTES && value->type.dtype != TDL_I32 && value->type.dtype != TDL_I64)
    return TRUE;
  const TdlNode *only = tdl_value_only_user(value);
  if (only != NULL && (only->op == TDL_OP_DEQUANTIZE || only->op == TDL_OP_CAST))
    value = only->outputs[0];
  for (guint i = 0; i < value->users->len; i++) {
    const TdlNode *user = value->users->pdata[i];
    if (tdl_node_macs(user) == 0 || user->inputs[1] != value)
      return FALSE;
  }
  return value->output_uses == 0;
}

guint64 tdl_graph_weight_bytes(const TdlGraph *graph) {
  guint64 bytes = 0;
  for (guint i = 0; i < graph->values->len; i++) {
    const TdlValue *value = graph->values->pdata[i];
    bytes += is_weights(value) ? g_bytes_get_size(value->bytes) : 0;
  }
  return bytes;
}

static void set_bytes(TdlValue *value, GBytes *bytes) {
  g_bytes_unref(value->bytes);
  value->bytes = bytes;
}

static gboolean lies_in_source(const TdlGraph *graph, const TdlValue *value) {
  return tdl_value_is_constant(value) && graph->source != NULL &&
         tdl_bytes_lie_within(value->bytes, graph->source);
}

TdlGraph *tdl_graph_outline(const TdlGraph *graph) {
  g_autoptr(TdlGraph) outline = tdl_graph_copy(graph);
  /* A file can name the same bytes many times. */
  gsize left = graph->source != NULL ? g_bytes_get_size(graph->source) : 0;
  for (guint i = 0; i < outline->values->len; i++) {
    TdlValue *value = outline->values->pdata[i];
    if (is_weights(value)) {
      set_bytes(value, g_bytes_new(NULL, 0));
    } else if (lies_in_source(outline, value)) {
      gsize size;
      const void *data = g_bytes_get_data(value->bytes, &size);
      if (size > left || !tdl_has_memory(size, NULL))
        return NULL;
      left -= size;
      set_bytes(value, g_bytes_new(data, size));
    }
  }
  g_clear_pointer(&outline->source, g_bytes_unref);
  return g_steal_pointer(&outline);
}

/* A run of the file that holds one constant, or several that overlap. */
typedef struct {
  GBytes *file;
  const guint8 *start, *end;
} Extent;

static void free_extent(gpointer data) {
  Extent *extent = data;
  tdl_discard_pages((void *)extent->start, extent->end - extent->start);
  g_bytes_unref(extent->file);
  g_free(extent);
}

static const guint8 *start_of(const TdlValue *value) {
  return g_bytes_get_data(value->bytes, NULL);
}

static int compare_starts(gconstpointer a, gconstpointer b) {
  const guint8 *first = start_of(*(TdlValue *const *)a), *second = start_of(*(TdlValue *const *)b);
  return (first > second) - (first < second);
}

/* Gives the first of the sorted values, and those that overlap it, an extent. Returns how many. */
static guint add_extent(GBytes *file, TdlValue **values, guint count, const guint8 **end) {
  Extent *extent = g_new(Extent, 1);
  *extent = (Extent){g_bytes_ref(file), start_of(values[0]), start_of(values[0])};
  guint taken = 0;
  do
    extent->end =
        MAX(extent->end, start_of(values[taken]) + g_bytes_get_size(values[taken]->bytes));
  while (++taken < count && start_of(values[taken]) < extent->end);
  *end = extent->end;
  g_autoptr(GBytes) bytes =
      g_bytes_new_with_free_func(extent->start, extent->end - extent->start, free_extent, extent);
  for (guint i = 0; i < taken; i++)
    set_bytes(values[i], g_bytes_new_from_bytes(bytes, start_of(values[i]) - extent->start,
                                                g_bytes_get_size(values[i]->bytes)));
  return taken;
}

void tdl_graph_split_source(TdlGraph *graph) {
  g_autoptr(GPtrArray) values = g_ptr_array_new();
  for (guint i = 0; i < graph->values->len; i++)
    if (lies_in_source(graph, graph->values->pdata[i]))
      g_ptr_array_add(values, graph->values->pdata[i]);
  g_ptr_array_sort(values, compare_starts);

  g_autoptr(GBytes) file = g_steal_pointer(&graph->source);
  gsize size;
  const guint8 *start = g_bytes_get_data(file, &size), *end = start;
  for (guint i = 0; i < values->len;) {
    TdlValue **rest = (TdlValue **)values->pdata + i;
    tdl_discard_pages((void *)end, start_of(*rest) - end);
    i += add_extent(file, rest, values->len - i, &end);
  }
  tdl_discard_pages((void *)end, start + size - end);
  graph->constant_bytes += size; /* The budget for folding stays about what it was. */
}
