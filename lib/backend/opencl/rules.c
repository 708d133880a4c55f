#include "backend/opencl/rules.h"

#include "backend/opencl/generator.h"
#include "compile/match.h"
#include "compile/passes/passes.h"

#define MOST_VIEWS 6
#define MOST_JOINED 16
/* A larger result keeps a GPU busy as it is, and joined ones stay in memory together. */
#define LARGEST_JOINED_BYTES (8 << 20)

static gboolean rearranges(const TdlNode *node) {
  return node != NULL && (node->op == TDL_OP_RESHAPE || node->op == TDL_OP_TRANSPOSE);
}

/* Lists the views from `value` back to a result that nothing else needs, and that a kernel can
 * take further. Returns how many, or -1. */
static int views_from_kernel(const TdlValue *value, const TdlNode **views) {
  for (int count = 0; tdl_value_only_user(value) != NULL && value->producer != NULL; count++) {
    if (!rearranges(value->producer) || count == MOST_VIEWS)
      return tdl_cl_takes_followers(value->producer) ? count : -1;
    views[count] = value->producer;
    value = value->producer->inputs[0];
  }
  return -1;
}

/* Returns what broadcasts to a view's input as `x` does to its output, or NULL. */
static TdlValue *undo_view(TdlGraph *graph, const TdlNode *view, TdlValue *x) {
  const TdlView dense = tdl_view_dense(&x->type, TDL_ORDER_ROW_MAJOR, 0);
  TdlView seen = tdl_view_broadcast(&dense, &view->outputs[0]->type.shape);
  if (view->op == TDL_OP_RESHAPE && !tdl_view_reshape(&seen, &view->inputs[0]->type.shape, &seen))
    return NULL;
  int inverse[TDL_MAX_RANK];
  for (int axis = 0; axis < seen.shape.rank; axis++) {
    if (seen.strides[axis] == 0)
      seen.shape.dims[axis] = 1;
    if (view->op == TDL_OP_TRANSPOSE)
      inverse[view->attrs.perm[axis]] = axis;
  }
  x = tdl_add_reshape(graph, x, seen.shape);
  return view->op == TDL_OP_TRANSPOSE ? tdl_add_transpose(graph, x, inverse) : x;
}

static TdlValue *move_before(TdlGraph *graph, const TdlNode *node, guint side,
                             const TdlNode *const *views, int count) {
  g_autofree TdlValue **inputs = tdl_copy_inputs(node);
  inputs[side] = views[count - 1]->inputs[0];
  for (guint i = 0; i < tdl_cl_count_operands(node); i++)
    for (int n = 0; n < count && i != side; n++)
      if ((inputs[i] = undo_view(graph, views[n], inputs[i])) == NULL)
        return NULL;
  TdlValue *y = tdl_add_again(graph, node, inputs, &node->outputs[0]->type);
  for (int n = count - 1; n >= 0; n--)
    y = tdl_add_again(graph, views[n], &y, NULL);
  return y;
}

TdlValue *tdl_cl_rule_before_views(TdlGraph *graph, TdlNode *node) {
  const TdlNode *views[3][MOST_VIEWS];
  int counts[3] = {0};
  for (guint i = 0; tdl_cl_is_element_wise(node) && i < tdl_cl_count_operands(node); i++) {
    if (!tdl_shape_equal(&node->inputs[i]->type.shape, &node->outputs[0]->type.shape))
      continue;
    counts[i] = views_from_kernel(node->inputs[i], views[i]);
    if (counts[i] == 0)
      return NULL;
  }
  TdlValue *moved = NULL;
  for (guint i = 0; i < G_N_ELEMENTS(counts) && moved == NULL; i++) {
    moved = counts[i] > 0 ? move_before(graph, node, i, views[i], counts[i]) : NULL;
    /* The added nodes may be past a limit that the model keeps to. */
    g_clear_error(&graph->error);
  }
  return moved;
}

TdlValue *tdl_cl_rule_part_of_concat(TdlGraph *graph, TdlNode *node) {
  const TdlNode *concat =
      node->op == TDL_OP_SLICE ? tdl_made_by(node->inputs[0], TDL_OP_CONCAT) : NULL;
  if (concat == NULL || !tdl_same_elements(&node->inputs[0]->type, &node->outputs[0]->type))
    return NULL;
  const TdlType *result = &node->outputs[0]->type;
  const TdlSliceAttrs *slice = &node->attrs.slice;
  for (int axis = 0; axis < node->inputs[0]->type.shape.rank; axis++)
    if (slice->step[axis] != 1)
      return NULL;
  for (int i = 0, start = 0, axis = concat->attrs.axis; i < (int)concat->n_inputs; i++) {
    TdlValue *part = concat->inputs[i];
    if (start == slice->start[axis] && part->producer != NULL &&
        tdl_same_elements(&part->type, result) &&
        tdl_shape_equal(&part->type.shape, &result->shape))
      return part;
    start += part->type.shape.dims[axis];
  }
  return NULL;
}

/* Not one whose kernel would take over the node after it. */
static gboolean may_join(const TdlNode *node) {
  if (node->op != TDL_OP_DENSE || node->n_inputs > 3 || !tdl_all_values(node, tdl_is_float) ||
      node->activation.kind != TDL_UNARY_NONE || !tdl_value_is_constant(node->inputs[1]) ||
      tdl_value_is_constant(node->inputs[0]) ||
      (tdl_node_input(node, 2) != NULL && !tdl_value_is_constant(node->inputs[2])))
    return FALSE;
  const TdlNode *user = tdl_value_only_user(node->outputs[0]);
  for (int i = 0; i < MOST_VIEWS && rearranges(user); i++)
    user = tdl_value_only_user(user->outputs[0]);
  return user != NULL && !tdl_cl_is_element_wise(user) && user->op != TDL_OP_CONCAT;
}

static int outputs_of(const TdlNode *dense) {
  return dense->inputs[1]->type.shape.dims[0];
}

/* The layers go where the first is. */
static void join(TdlGraph *graph, TdlNode *const *layers, guint count) {
  TdlValue *weights[MOST_JOINED], *biases[MOST_JOINED], *parts[MOST_JOINED];
  tdl_graph_insert_before(graph, layers[0]);
  for (guint i = 0; i < count; i++) {
    weights[i] = layers[i]->inputs[1];
    biases[i] = tdl_node_input(layers[i], 2) != NULL
                    ? layers[i]->inputs[2]
                    : tdl_add_expand(graph, tdl_add_scalar(graph, TDL_F32, 0),
                                     TDL_SHAPE(outputs_of(layers[i])));
  }
  TdlValue *inputs[] = {layers[0]->inputs[0], tdl_add_concat(graph, weights, count, 0),
                        tdl_add_concat(graph, biases, count, 0)};
  TdlValue *all = tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_DENSE, layers[0]->attrs, .inputs = inputs, .n_inputs = 3});
  for (int i = 0, start = 0; i < (int)count; start += outputs_of(layers[i++]))
    parts[i] =
        tdl_add_slice(graph, all, inputs[0]->type.shape.rank - 1, start, outputs_of(layers[i]));
  const gboolean worked =
      graph->error == NULL && tdl_value_is_constant(inputs[1]) && tdl_value_is_constant(inputs[2]);
  g_clear_error(&graph->error);
  for (guint i = 0; i < count && worked; i++)
    tdl_replace_node(graph, layers[i], parts[i]);
}

/* `seen` has the results of `first` and of the layers that run before it. */
static void join_with_later(TdlGraph *graph, TdlNode *first, GHashTable *seen) {
  const GPtrArray *users = first->inputs[0]->users;
  TdlNode *layers[MOST_JOINED] = {first};
  guint count = 1;
  guint64 results = tdl_type_bytes(&first->outputs[0]->type);
  guint64 weights = tdl_type_bytes(&first->inputs[1]->type);
  for (guint i = 0; i < MIN(users->len, MOST_JOINED); i++) {
    TdlNode *other = users->pdata[i];
    if (count == MOST_JOINED || g_hash_table_contains(seen, other->outputs[0]) ||
        !may_join(other) || other->allows_half != first->allows_half ||
        results + tdl_type_bytes(&other->outputs[0]->type) > LARGEST_JOINED_BYTES)
      continue;
    results += tdl_type_bytes(&other->outputs[0]->type);
    weights += tdl_type_bytes(&other->inputs[1]->type);
    layers[count++] = other;
  }
  /* Later passes need some of the budget for these weights too. */
  if (count > 1 && tdl_graph_can_afford(graph, 8 * weights))
    join(graph, layers, count);
}

void tdl_cl_pass_join_dense(TdlGraph *graph) {
  g_autoptr(GPtrArray) results = g_ptr_array_new();
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  TDL_FOR_EACH_NODE (node, graph)
    if (may_join(node))
      g_ptr_array_add(results, node->outputs[0]);
  for (guint i = 0; i < results->len; i++) {
    TdlValue *result = results->pdata[i];
    g_hash_table_add(seen, result);
    if (result->producer != NULL)
      join_with_later(graph, result->producer, seen);
  }
}
