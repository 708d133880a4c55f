/* Constant folding, within a budget. */
#include "base/memory.h"
#include "graph/copy.h"
#include "graph/edit.h"
#include "graph/ops/table.h"

static guint64 cost_of(const TdlNode *node) {
  guint64 cost = tdl_node_work(node);
  for (guint i = 0; i < node->n_outputs; i++)
    cost += tdl_type_bytes(&node->outputs[i]->type);
  return cost;
}

/* Without the memory, the node is left for a back end, which will then say so. */
static gboolean evaluate(const TdlNode *node, GBytes **bytes) {
  g_autofree TdlTensor *inputs = g_new0(TdlTensor, node->n_inputs);
  for (guint i = 0; i < node->n_inputs; i++) {
    if (node->inputs[i] == NULL)
      continue;
    if (!tdl_value_align(node->inputs[i], NULL))
      return FALSE;
    inputs[i] = tdl_value_tensor(node->inputs[i]);
  }
  TdlTensor outputs[TDL_MAX_OUTPUTS];
  gboolean done = TRUE;
  for (guint i = 0; i < node->n_outputs; i++) {
    const TdlType *type = &node->outputs[i]->type;
    outputs[i] = (TdlTensor){*type, tdl_try_alloc(tdl_type_bytes(type), 1, NULL)};
    done = done && outputs[i].data != NULL;
  }
  done = done && tdl_node_evaluate(node, inputs, outputs);
  for (guint i = 0; i < node->n_outputs; i++) {
    if (done)
      bytes[i] = tdl_bytes_take(outputs[i].data, tdl_type_bytes(&outputs[i].type));
    else
      g_free(outputs[i].data);
  }
  return done;
}

/* Importers transpose most of a transformer's weights, which need not be aligned for this. */
static GBytes *transpose(const TdlValue *x, const int *perm, const TdlType *type) {
  void *data = tdl_aligned_alloc(tdl_type_bytes(type), NULL);
  if (data == NULL)
    return NULL;
  gssize strides[TDL_MAX_RANK], from[TDL_MAX_RANK], to[TDL_MAX_RANK];
  tdl_shape_strides(&x->type.shape, strides);
  tdl_shape_strides(&type->shape, to);
  for (int axis = 0; axis < type->shape.rank; axis++)
    from[axis] = strides[perm[axis]];
  tdl_copy_strided(&type->shape, tdl_dtype_size(type->dtype), g_bytes_get_data(x->bytes, NULL),
                   from, data, to);
  return tdl_bytes_take(data, tdl_type_bytes(type));
}

/* Stores the bytes of each output, or returns FALSE and stores none. */
static gboolean compute(TdlGraph *graph, const TdlNodeSpec *spec, const TdlType *types,
                        GBytes **bytes) {
  const TdlValue *x = spec->inputs[0];
  if (spec->op == TDL_OP_REINTERPRET ||
      (spec->op == TDL_OP_RESHAPE && x->channels == NULL && tdl_same_elements(&x->type, types))) {
    bytes[0] = g_bytes_ref(x->bytes);
    return TRUE;
  }

  TdlValue results[TDL_MAX_OUTPUTS] = {0};
  TdlNode node = {spec->op,
                  spec->attrs,
                  spec->activation,
                  graph->arithmetic,
                  spec->n_inputs,
                  tdl_op_info(spec->op)->n_outputs,
                  (TdlValue **)spec->inputs};
  for (guint i = 0; i < node.n_outputs; i++) {
    results[i].type = types[i];
    node.outputs[i] = &results[i];
  }
  if (!tdl_graph_spend(graph, cost_of(&node)))
    return FALSE;
  if (spec->op != TDL_OP_TRANSPOSE || x->channels != NULL || !tdl_same_elements(&x->type, types))
    return evaluate(&node, bytes);
  bytes[0] = transpose(x, spec->attrs.perm, types);
  return bytes[0] != NULL;
}

/* After a move, index i of `axis` holds the input's channel (first + i * step / repeat) % count. */
typedef struct {
  int axis, first, step, repeat;
} ChannelMap;

static gboolean map_reshaped_channels(const TdlValue *x, const TdlShape *shape, ChannelMap *map) {
  gssize old_strides[TDL_MAX_RANK], strides[TDL_MAX_RANK];
  tdl_shape_strides(&x->type.shape, old_strides);
  tdl_shape_strides(shape, strides);
  const gssize stride = old_strides[x->channels->axis];
  const gssize period = stride * x->type.shape.dims[x->channels->axis];
  for (int axis = 0; axis < shape->rank; axis++) {
    if (stride % strides[axis] == 0 && strides[axis] * shape->dims[axis] % period == 0) {
      map->axis = axis;
      map->repeat = (int)(stride / strides[axis]);
      return TRUE;
    }
  }
  return FALSE;
}

/* Returns FALSE unless the operator moves the channels of its input onto one axis. */
static gboolean map_channels(const TdlNodeSpec *spec, const TdlShape *shape, ChannelMap *map) {
  const TdlValue *x = spec->inputs[0];
  if (x->channels == NULL || tdl_shape_count(shape) == 0 ||
      (spec->result != NULL && !tdl_same_elements(spec->result, &x->type)))
    return FALSE;
  const int axis = x->channels->axis;
  *map = (ChannelMap){.axis = axis, .step = 1, .repeat = 1};
  switch (spec->op) {
  case TDL_OP_RESHAPE:
    return map_reshaped_channels(x, shape, map);
  case TDL_OP_TRANSPOSE:
    for (map->axis = 0; spec->attrs.perm[map->axis] != axis;)
      map->axis++;
    return TRUE;
  case TDL_OP_SLICE:
    map->first = spec->attrs.slice.start[axis];
    map->step = spec->attrs.slice.step[axis];
    return TRUE;
  case TDL_OP_EXPAND:
    map->axis += shape->rank - x->type.shape.rank;
    return TRUE;
  case TDL_OP_PAD:
    /* One stored value must be real zero in every channel. */
    for (int i = 0; i < x->type.shape.dims[axis]; i++)
      if (x->channels->zero_points[i] != x->type.quant.zero_point)
        return FALSE;
    return spec->attrs.pad.value == 0 && shape->dims[axis] == x->type.shape.dims[axis];
  default:
    return FALSE;
  }
}

/* Moves the stored values as if they had one scale, and then gives each channel its own. */
static TdlValue *fold_channel_move(TdlGraph *graph, const TdlNodeSpec *spec, const TdlShape *shape,
                                   const ChannelMap *map) {
  const TdlValue *x = spec->inputs[0];
  const TdlType type = {x->type.dtype, *shape, x->type.quant};
  TdlValue stored = {.type = x->type, .bytes = x->bytes};
  TdlNodeSpec move = *spec;
  move.inputs = (TdlValue *const[]){&stored};
  const int count = shape->dims[map->axis];
  GBytes *bytes[TDL_MAX_OUTPUTS];
  const gboolean moved = tdl_graph_spend(graph, (guint64)count * sizeof(TdlQuant)) &&
                         compute(graph, &move, &type, bytes);
  g_free(stored.aligned);
  if (!moved)
    return NULL;

  g_autofree float *scales = g_new(float, count);
  g_autofree gint32 *zero_points = g_new(gint32, count);
  for (int i = 0; i < count; i++) {
    const int from =
        (map->first + i * map->step / map->repeat) % x->type.shape.dims[x->channels->axis];
    scales[i] = x->channels->scales[from];
    zero_points[i] = x->channels->zero_points[from];
  }
  TdlValue *value = tdl_graph_new_constant(graph, graph->origin_name, &type, bytes[0],
                                           &(TdlChannelQuant){map->axis, scales, zero_points});
  g_bytes_unref(bytes[0]);
  return value;
}

gboolean tdl_graph_fold(TdlGraph *graph, const TdlNodeSpec *spec, const TdlType *types,
                        TdlValue **outputs) {
  ChannelMap map;
  if (map_channels(spec, &types[0].shape, &map)) {
    outputs[0] = fold_channel_move(graph, spec, &types[0].shape, &map);
    return outputs[0] != NULL;
  }
  GBytes *bytes[TDL_MAX_OUTPUTS] = {NULL};
  if (!compute(graph, spec, types, bytes))
    return FALSE;
  for (guint i = 0; i < TDL_MAX_OUTPUTS && bytes[i] != NULL; i++) {
    outputs[i] = tdl_graph_new_constant(graph, graph->origin_name, &types[i], bytes[i], NULL);
    g_bytes_unref(bytes[i]);
  }
  return TRUE;
}
