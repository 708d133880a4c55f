/* Adds inputs, constants and nodes, after checking them. */
#include "base/memory.h"
#include "graph/edit.h"
#include "graph/ops/table.h"

static TdlValue *fail_with(TdlGraph *graph, const GError *error) {
  return tdl_graph_fail(graph, (TidlInferError)error->code, "%s", error->message);
}

static gboolean has_room(TdlGraph *graph) {
  if (graph->n_nodes >= TDL_MAX_NODES)
    tdl_graph_fail(graph, TIDLINFER_ERROR_LIMIT, "the model is past the limit of %d nodes",
                   TDL_MAX_NODES);
  else if (graph->values->len >= TDL_MAX_TENSORS)
    tdl_graph_fail(graph, TIDLINFER_ERROR_LIMIT, "the model is past the limit of %d tensors",
                   TDL_MAX_TENSORS);
  return graph->error == NULL;
}

static gboolean accept_type(TdlGraph *graph, const TdlType *type) {
  g_autoptr(GError) error = NULL;
  if (graph->error == NULL && !tdl_type_check(type, &error))
    fail_with(graph, error);
  return graph->error == NULL;
}

TdlValue *tdl_graph_add_input(TdlGraph *graph, const char *name, const TdlType *type) {
  if (!has_room(graph) || !accept_type(graph, type))
    return NULL;
  TdlValue *value = tdl_graph_new_value(graph, name, type);
  g_ptr_array_add(graph->inputs, value);
  return value;
}

static TdlValue *add_constant(TdlGraph *graph, const char *name, const TdlType *type, GBytes *bytes,
                              const TdlChannelQuant *channels) {
  if (!has_room(graph) || !accept_type(graph, type))
    return NULL;
  const gsize size = g_bytes_get_size(bytes);
  if (size != tdl_type_bytes(type)) {
    g_autofree char *text = tdl_type_to_string(type);
    return tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL,
                          "a constant of %s has %" G_GSIZE_FORMAT " bytes, not %" G_GSIZE_FORMAT,
                          text, size, tdl_type_bytes(type));
  }
  /* A file can name the same bytes many times, so the folding budget counts the file only once. */
  if (graph->source == NULL || !tdl_bytes_lie_within(bytes, graph->source))
    graph->constant_bytes += size;
  return tdl_graph_new_constant(graph, name, type, bytes, channels);
}

TdlValue *tdl_graph_add_constant(TdlGraph *graph, const char *name, const TdlType *type,
                                 GBytes *bytes) {
  return add_constant(graph, name, type, bytes, NULL);
}

TdlValue *tdl_graph_add_channel_constant(TdlGraph *graph, const char *name, const TdlType *type,
                                         GBytes *bytes, const TdlChannelQuant *channels) {
  TdlType checked = {type->dtype, type->shape};
  if (!accept_type(graph, &checked))
    return NULL;
  const int axis = channels->axis;
  if (axis < 0 || axis >= type->shape.rank || type->shape.dims[axis] == 0)
    return tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL,
                          "a constant is quantised along axis %d, which it lacks", axis);
  if (!tdl_graph_charge(graph, (guint64)type->shape.dims[axis] * sizeof(TdlQuant)))
    return NULL;
  for (int i = 0; i < type->shape.dims[axis]; i++) {
    checked.quant = (TdlQuant){channels->scales[i], channels->zero_points[i]};
    if (checked.quant.scale == 0)
      return tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL, "a channel has a scale of 0");
    if (!accept_type(graph, &checked))
      return NULL;
  }
  return add_constant(graph, name, &checked, bytes, channels);
}

static gboolean changes_nothing(const TdlNodeSpec *spec, const TdlType *result) {
  const TdlValue *x = spec->inputs[0];
  if (!tdl_type_equal(&x->type, result) || x->channels != NULL)
    return FALSE;
  switch (spec->op) {
  case TDL_OP_RESHAPE:
  case TDL_OP_EXPAND:
  case TDL_OP_PAD:
  case TDL_OP_CAST:
  case TDL_OP_REINTERPRET:
    return TRUE;
  case TDL_OP_TRANSPOSE:
    for (int axis = 0; axis < result->shape.rank; axis++)
      if (spec->attrs.perm[axis] != axis)
        return FALSE;
    return TRUE;
  case TDL_OP_SLICE:
    for (int axis = 0; axis < result->shape.rank; axis++)
      if (result->shape.dims[axis] > 1 && spec->attrs.slice.step[axis] != 1)
        return FALSE;
    return TRUE;
  default:
    return FALSE;
  }
}

static gboolean is_foldable(const TdlNodeSpec *spec) {
  for (guint i = 0; i < spec->n_inputs; i++)
    if (spec->inputs[i] != NULL && !tdl_value_is_constant(spec->inputs[i]))
      return FALSE;
  return spec->op != TDL_OP_DEQUANTIZE;
}

guint tdl_graph_add_node_outputs(TdlGraph *graph, const TdlNodeSpec *spec,
                                 TdlValue *outputs[TDL_MAX_OUTPUTS]) {
  for (guint i = 0; i < TDL_MAX_OUTPUTS; i++)
    outputs[i] = NULL;
  if (!has_room(graph))
    return 0;
  TdlType types[TDL_MAX_OUTPUTS];
  g_autoptr(GError) error = NULL;
  if (!tdl_op_infer(spec, types, &error)) {
    fail_with(graph, error);
    return 0;
  }
  if (changes_nothing(spec, &types[0])) {
    outputs[0] = spec->inputs[0];
  } else if (!is_foldable(spec) || !tdl_graph_fold(graph, spec, types, outputs)) {
    const TdlNode *node = tdl_graph_new_node(graph, spec, types, tdl_op_info(spec->op)->n_outputs);
    for (guint i = 0; i < node->n_outputs; i++)
      outputs[i] = node->outputs[i];
  }
  return tdl_op_info(spec->op)->n_outputs;
}

TdlValue *tdl_graph_add_node(TdlGraph *graph, const TdlNodeSpec *spec) {
  TdlValue *outputs[TDL_MAX_OUTPUTS];
  tdl_graph_add_node_outputs(graph, spec, outputs);
  return outputs[0];
}
