/* The graph's storage and its edits. */
#include "graph/edit.h"

#include <string.h>

#include "base/memory.h"
#include "graph/elements.h"

/* Every node and value of a layer repeats its name, so a file must not make that long. */
#define MAX_ORIGIN_BYTES 256
#define MAX_NAME_BYTES 1024

void tdl_value_drop_data(TdlValue *value) {
  g_clear_pointer(&value->bytes, g_bytes_unref);
  g_clear_pointer(&value->aligned, g_free);
  if (value->channels != NULL) {
    g_free(value->channels->scales);
    g_free(value->channels->zero_points);
    g_clear_pointer(&value->channels, g_free);
  }
}

static void free_value(gpointer data) {
  TdlValue *value = data;
  tdl_value_drop_data(value);
  g_ptr_array_unref(value->users);
  g_array_unref(value->user_inputs);
  g_free(value->name);
  g_free(value);
}

static void free_node(TdlNode *node) {
  g_free(node->inputs);
  g_free(node->user_slots);
  g_free(node->name);
  g_free(node);
}

static void clear_output(gpointer data) {
  g_free(((TdlOutput *)data)->name);
}

TdlGraph *tdl_graph_new(TdlArithmetic arithmetic) {
  TdlGraph *graph = g_new0(TdlGraph, 1);
  graph->values = g_ptr_array_new_with_free_func(free_value);
  graph->inputs = g_ptr_array_new();
  graph->outputs = g_array_new(FALSE, FALSE, sizeof(TdlOutput));
  g_array_set_clear_func(graph->outputs, clear_output);
  graph->arithmetic = arithmetic;
  tdl_graph_set_origin(graph, NULL, -1);
  return graph;
}

void tdl_graph_free(TdlGraph *graph) {
  if (graph == NULL)
    return;
  for (TdlNode *node = graph->first, *next; node != NULL; node = next) {
    next = node->next;
    free_node(node);
  }
  g_ptr_array_unref(graph->values);
  g_ptr_array_unref(graph->inputs);
  g_array_unref(graph->outputs);
  g_clear_pointer(&graph->source, g_bytes_unref);
  g_clear_pointer(&graph->source_details, g_variant_unref);
  g_clear_error(&graph->error);
  g_free(graph->origin_name);
  g_free(graph);
}

TdlValue *tdl_graph_fail(TdlGraph *graph, TidlInferError code, const char *format, ...) {
  if (graph->error != NULL)
    return NULL;
  va_list arguments;
  va_start(arguments, format);
  graph->error = g_error_new_valist(TIDLINFER_ERROR, (int)code, format, arguments);
  va_end(arguments);
  if (graph->origin_name[0] != '\0')
    g_prefix_error(&graph->error, "%s: ", graph->origin_name);
  return NULL;
}

gboolean tdl_graph_check(TdlGraph *graph, GError **error) {
  if (graph->error == NULL)
    return TRUE;
  g_propagate_error(error, g_steal_pointer(&graph->error));
  return FALSE;
}

static char *copy_name(const char *name, gsize most) {
  return name != NULL ? g_utf8_make_valid(name, (gssize)strnlen(name, most)) : g_strdup("");
}

void tdl_graph_set_origin(TdlGraph *graph, const char *name, int source_layer) {
  char *copy = copy_name(name, MAX_ORIGIN_BYTES);
  g_free(graph->origin_name);
  graph->origin_name = copy;
  graph->origin_layer = source_layer;
  graph->origin_allows_half = FALSE;
}

void tdl_graph_set_origin_node(TdlGraph *graph, const TdlNode *node) {
  tdl_graph_set_origin(graph, node->name, node->source_layer);
  graph->origin_allows_half = node->allows_half;
}

void tdl_graph_insert_before(TdlGraph *graph, TdlNode *node) {
  graph->insert_before = node;
  if (node != NULL)
    tdl_graph_set_origin_node(graph, node);
}

TdlValue *tdl_graph_new_value(TdlGraph *graph, const char *name, const TdlType *type) {
  TdlValue *value = g_new0(TdlValue, 1);
  value->id = graph->values->len;
  value->name = copy_name(name, MAX_NAME_BYTES);
  value->type = *type;
  value->users = g_ptr_array_new();
  value->user_inputs = g_array_new(FALSE, FALSE, sizeof(guint));
  g_ptr_array_add(graph->values, value);
  return value;
}

TdlValue *tdl_graph_new_constant(TdlGraph *graph, const char *name, const TdlType *type,
                                 GBytes *bytes, const TdlChannelQuant *channels) {
  TdlValue *value = tdl_graph_new_value(graph, name, type);
  value->bytes = g_bytes_ref(bytes);
  if (channels != NULL) {
    const gsize count = (gsize)type->shape.dims[channels->axis];
    value->channels = g_new(TdlChannelQuant, 1);
    value->channels->axis = channels->axis;
    value->channels->scales = g_new(float, count);
    value->channels->zero_points = g_new(gint32, count);
    memcpy(value->channels->scales, channels->scales, count * sizeof(float));
    memcpy(value->channels->zero_points, channels->zero_points, count * sizeof(gint32));
    value->type.quant = (TdlQuant){channels->scales[0], channels->zero_points[0]};
  }
  return value;
}

void tdl_graph_add_output(TdlGraph *graph, const char *name, TdlValue *value) {
  if (value == NULL)
    tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL, "nothing computes an output");
  if (value == NULL || graph->error != NULL)
    return;
  const TdlOutput output = {copy_name(name, MAX_NAME_BYTES), value};
  g_array_append_val(graph->outputs, output);
  value->output_uses++;
}

/* Takes constant time however many users the value has: the last one fills the gap. */
static void forget_use(const TdlNode *node, guint index) {
  TdlValue *value = node->inputs[index];
  const guint slot = node->user_slots[index], last = value->users->len - 1;
  TdlNode *moved = value->users->pdata[last];
  moved->user_slots[g_array_index(value->user_inputs, guint, last)] = slot;
  g_ptr_array_remove_index_fast(value->users, slot);
  g_array_remove_index_fast(value->user_inputs, slot);
}

static void grow_inputs(TdlNode *node, guint count) {
  node->inputs = g_renew(TdlValue *, node->inputs, count);
  node->user_slots = g_renew(guint, node->user_slots, count);
  while (node->n_inputs < count)
    node->inputs[node->n_inputs++] = NULL;
}

void tdl_node_set_input(TdlNode *node, guint index, TdlValue *value) {
  if (index >= node->n_inputs)
    grow_inputs(node, index + 1);
  if (node->inputs[index] != NULL)
    forget_use(node, index);
  node->inputs[index] = value;
  if (value != NULL) {
    node->user_slots[index] = value->users->len;
    g_ptr_array_add(value->users, node);
    g_array_append_val(value->user_inputs, index);
  }
}

static void link_node(TdlGraph *graph, TdlNode *node) {
  node->next = graph->insert_before;
  node->previous = node->next != NULL ? node->next->previous : graph->last;
  *(node->previous != NULL ? &node->previous->next : &graph->first) = node;
  *(node->next != NULL ? &node->next->previous : &graph->last) = node;
  graph->n_nodes++;
}

TdlNode *tdl_graph_new_node(TdlGraph *graph, const TdlNodeSpec *spec, const TdlType *types,
                            guint n_outputs) {
  TdlNode *node = g_new0(TdlNode, 1);
  node->op = spec->op;
  node->attrs = spec->attrs;
  node->activation = spec->activation;
  node->arithmetic = graph->arithmetic;
  node->name = g_strdup(graph->origin_name);
  node->source_layer = graph->origin_layer;
  node->allows_half = graph->origin_allows_half;
  grow_inputs(node, spec->n_inputs);
  for (guint i = 0; i < spec->n_inputs; i++)
    tdl_node_set_input(node, i, spec->inputs[i]);
  node->n_outputs = n_outputs;
  for (guint i = 0; i < node->n_outputs; i++) {
    node->outputs[i] = tdl_graph_new_value(graph, node->name, &types[i]);
    node->outputs[i]->producer = node;
  }
  link_node(graph, node);
  return node;
}

TdlNodeSpec tdl_node_spec(const TdlNode *node) {
  return (TdlNodeSpec){node->op,     node->attrs,    node->activation,
                       node->inputs, node->n_inputs, &node->outputs[0]->type};
}

void tdl_graph_replace_uses(TdlGraph *graph, TdlValue *value, TdlValue *replacement) {
  if (replacement == NULL || replacement == value)
    return;
  for (guint slot = value->users->len; slot-- > 0;) {
    TdlNode *user = value->users->pdata[slot];
    if (user != replacement->producer)
      tdl_node_set_input(user, g_array_index(value->user_inputs, guint, slot), replacement);
  }
  for (guint i = 0; value->output_uses > 0; i++) {
    TdlOutput *output = &g_array_index(graph->outputs, TdlOutput, i);
    if (output->value == value) {
      output->value = replacement;
      value->output_uses--;
      replacement->output_uses++;
    }
  }
}

static gboolean is_used(const TdlValue *value) {
  return value->users->len > 0 || value->output_uses > 0;
}

static gboolean has_used_output(const TdlNode *node) {
  for (guint i = 0; i < node->n_outputs; i++)
    if (is_used(node->outputs[i]))
      return TRUE;
  return FALSE;
}

void tdl_graph_remove_node(TdlGraph *graph, TdlNode *node) {
  /* After a failure the replacement is missing, and the node has kept its users. */
  if (graph->error != NULL && has_used_output(node))
    return;
  g_return_if_fail(!has_used_output(node));
  for (guint i = 0; i < node->n_inputs; i++)
    tdl_node_set_input(node, i, NULL);
  for (guint i = 0; i < node->n_outputs; i++)
    node->outputs[i]->producer = NULL;
  if (graph->insert_before == node)
    graph->insert_before = node->next;
  *(node->previous != NULL ? &node->previous->next : &graph->first) = node->next;
  *(node->next != NULL ? &node->next->previous : &graph->last) = node->previous;
  graph->n_nodes--;
  free_node(node);
}

void tdl_graph_prune(TdlGraph *graph) {
  for (TdlNode *node = graph->last, *previous; node != NULL; node = previous) {
    previous = node->previous;
    if (!has_used_output(node))
      tdl_graph_remove_node(graph, node);
  }
  for (guint i = 0; i < graph->values->len; i++)
    if (!is_used(graph->values->pdata[i]))
      tdl_value_drop_data(graph->values->pdata[i]);
}

static gboolean lies_aligned(const TdlValue *value) {
  return (guintptr)g_bytes_get_data(value->bytes, NULL) % tdl_dtype_size(value->type.dtype) == 0;
}

gboolean tdl_value_align(const TdlValue *value, GError **error) {
  /* Readers on several threads may race to make the copy; one of them wins. */
  void **aligned = (void **)&value->aligned;
  if (lies_aligned(value) || g_atomic_pointer_get(aligned) != NULL)
    return TRUE;
  gsize size;
  const void *data = g_bytes_get_data(value->bytes, &size);
  void *copy = tdl_try_alloc(size, 1, error);
  if (copy == NULL)
    return FALSE;
  if (!g_atomic_pointer_compare_and_exchange(aligned, NULL, memcpy(copy, data, size)))
    g_free(copy);
  return TRUE;
}

TdlTensor tdl_value_tensor(const TdlValue *value) {
  static const gint64 nothing;
  if (g_bytes_get_size(value->bytes) == 0)
    return (TdlTensor){value->type, (void *)&nothing};
  if (lies_aligned(value))
    return (TdlTensor){value->type, (void *)g_bytes_get_data(value->bytes, NULL)};
  if (!tdl_value_align(value, NULL))
    g_error("there is no memory for a copy of the constant \"%s\"", value->name);
  return (TdlTensor){value->type, g_atomic_pointer_get((void **)&value->aligned)};
}
