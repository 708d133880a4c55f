/* Chooses where values lie, so that as few as possible are copied. A forward walk finds the order
 * of axes in which each value is naturally written. A backward walk then offers each value its
 * place in an output or a concatenation. */
#include "backend/cpu/builder.h"

static TdlSlot *slot_of(const TdlBuilder *builder, const TdlValue *value) {
  return &builder->slots[value->id];
}

static TdlOrder input_order(const TdlValue *input) {
  const int rank = input->type.shape.rank;
  TdlImageAxes axes;
  if (tdl_shape_image_axes(&input->type.shape, &axes) && axes.channel >= 0)
    return tdl_order_with_inner(TDL_ORDER_ROW_MAJOR, rank, 1u << axes.channel);
  for (guint i = 0; i < input->users->len; i++)
    if (tdl_cpu_method(input->users->pdata[i]) == TDL_METHOD_LAYER)
      return TDL_ORDER_CHANNELS_LAST;
  return TDL_ORDER_ROW_MAJOR;
}

/* The order of the largest input that is computed and has the output's rank. */
static TdlOrder order_of_largest(const TdlBuilder *builder, const TdlNode *node) {
  TdlOrder order = TDL_ORDER_ROW_MAJOR;
  gsize largest = 0;
  for (guint i = 0; i < node->n_inputs; i++) {
    const TdlValue *input = node->inputs[i];
    const gsize count = tdl_shape_count(&input->type.shape);
    if (!tdl_value_is_constant(input) && count > largest &&
        input->type.shape.rank == node->outputs[0]->type.shape.rank) {
      order = slot_of(builder, input)->order;
      largest = count;
    }
  }
  return order;
}

/* Gives each new axis the place of the innermost old axis that it overlaps. That is the order of
 * the view if there is one, and otherwise keeps a shuffled image channels-last. */
static TdlOrder reshaped_order(const TdlValue *input, TdlOrder order, const TdlType *output) {
  const TdlView from = tdl_view_dense(&input->type, order, 0);
  TdlView to;
  if (tdl_view_reshape(&from, &output->shape, &to))
    return tdl_view_order(&to);

  gssize old_spans[TDL_MAX_RANK], new_spans[TDL_MAX_RANK], keys[TDL_MAX_RANK];
  tdl_shape_strides(&from.shape, old_spans);
  tdl_shape_strides(&output->shape, new_spans);
  for (int axis = 0; axis < output->shape.rank; axis++) {
    keys[axis] = G_MAXSSIZE;
    for (int old = 0; old < from.shape.rank; old++)
      if (MAX(old_spans[old], new_spans[axis]) <
          MIN(old_spans[old] * from.shape.dims[old], new_spans[axis] * output->shape.dims[axis]))
        keys[axis] = MIN(keys[axis], from.strides[old]);
  }
  order = tdl_order_by_keys(keys, output->shape.rank);
  to = tdl_view_dense(output, order, 0);
  return tdl_view_reshape(&to, &from.shape, &to) ? order : TDL_ORDER_ROW_MAJOR;
}

static TdlOrder view_order(const TdlBuilder *builder, const TdlNode *node) {
  TdlOrder order = slot_of(builder, node->inputs[0])->order;
  if (node->op == TDL_OP_RESHAPE)
    return reshaped_order(node->inputs[0], order, &node->outputs[0]->type);
  if (node->op != TDL_OP_TRANSPOSE)
    return order_of_largest(builder, node);
  const int rank = node->inputs[0]->type.shape.rank;
  int new_axis[TDL_MAX_RANK];
  for (int axis = 0; axis < rank; axis++)
    new_axis[node->attrs.perm[axis]] = axis;
  for (int i = 0; i < rank; i++)
    order.axes[i] = new_axis[order.axes[i]];
  return order;
}

static TdlOrder natural_order(const TdlBuilder *builder, const TdlNode *node) {
  switch (tdl_cpu_method(node)) {
  case TDL_METHOD_VIEW:
    return view_order(builder, node);
  case TDL_METHOD_LAYER:
    return TDL_ORDER_CHANNELS_LAST;
  case TDL_METHOD_CONCAT:
  case TDL_METHOD_ELEMENT_WISE:
    return order_of_largest(builder, node);
  case TDL_METHOD_ALONG_AXES:
    return tdl_order_with_inner(order_of_largest(builder, node), node->inputs[0]->type.shape.rank,
                                tdl_cpu_inner_axes(node));
  default:
    return TDL_ORDER_ROW_MAJOR;
  }
}

/* Whether the view is contiguous along the innermost axis of the order. */
static gboolean runs_along(const TdlView *view, TdlOrder order) {
  for (int i = view->shape.rank - 1; i >= 0; i--)
    if (view->shape.dims[order.axes[i]] > 1)
      return view->strides[order.axes[i]] == 1;
  return TRUE;
}

static gboolean can_write(const TdlBuilder *builder, const TdlValue *value, const TdlView *view) {
  const TdlNode *node = value->producer;
  const TdlOrder order = slot_of(builder, value)->order;
  const int rank = view->shape.rank;
  switch (tdl_cpu_method(node)) {
  case TDL_METHOD_LAYER:
    return tdl_view_is_image(view);
  case TDL_METHOD_CONCAT:
    return runs_along(view, order) || value->users->len + value->output_uses == 1;
  case TDL_METHOD_ELEMENT_WISE:
    return runs_along(view, order);
  case TDL_METHOD_ALONG_AXES:
    return tdl_view_has_run(view, order, tdl_cpu_inner_axes(node));
  case TDL_METHOD_MATMUL:
    return tdl_view_has_run(view, order, 1u << (rank - 1));
  case TDL_METHOD_REFERENCE:
    return tdl_view_is_row_major(view);
  default:
    return FALSE;
  }
}

/* The view that a node's input must have for its output to have `view`, if there is one. */
static gboolean view_before(const TdlNode *node, TdlView *view) {
  if (node->op == TDL_OP_RESHAPE)
    return tdl_view_reshape(view, &node->inputs[0]->type.shape, view);
  if (node->op == TDL_OP_TRANSPOSE) {
    int inverse[TDL_MAX_RANK];
    for (int axis = 0; axis < view->shape.rank; axis++)
      inverse[node->attrs.perm[axis]] = axis;
    *view = tdl_view_transpose(view, inverse);
  }
  return node->op == TDL_OP_TRANSPOSE || node->op == TDL_OP_REINTERPRET;
}

static gboolean reshape_must_copy(const TdlBuilder *builder, const TdlNode *node) {
  const TdlValue *input = node->inputs[0];
  TdlView view = tdl_view_dense(&input->type, slot_of(builder, input)->order, 0);
  return node->op == TDL_OP_RESHAPE &&
         !tdl_view_reshape(&view, &node->outputs[0]->type.shape, &view);
}

/* Follows views back to the node that writes the elements, and has it write them at `view`. */
static void offer(TdlBuilder *builder, const TdlValue *value, TdlView view) {
  while (value->producer != NULL && !slot_of(builder, value)->has_view) {
    const TdlNode *node = value->producer;
    TdlView before = view;
    const gboolean is_view = tdl_cpu_method(node) == TDL_METHOD_VIEW;
    if (is_view && !view_before(node, &before))
      return;
    if (is_view ? reshape_must_copy(builder, node) : can_write(builder, value, &view)) {
      slot_of(builder, value)->has_view = TRUE;
      slot_of(builder, value)->view = view;
    }
    if (!is_view || slot_of(builder, value)->has_view)
      return;
    value = node->inputs[0];
    view = before;
  }
}

void tdl_cpu_lay_out(TdlBuilder *builder) {
  const TdlGraph *graph = builder->graph;
  for (guint i = 0; i < graph->values->len; i++)
    builder->slots[i].order = TDL_ORDER_ROW_MAJOR;
  for (guint i = 0; i < graph->inputs->len; i++) {
    const TdlValue *input = graph->inputs->pdata[i];
    const TdlOrder order = input_order(input);
    *slot_of(builder, input) = (TdlSlot){order, TRUE, tdl_view_dense(&input->type, order, (int)i)};
  }
  TDL_FOR_EACH_NODE (node, graph) {
    slot_of(builder, node->outputs[0])->order = natural_order(builder, node);
  }

  for (guint i = 0; i < graph->outputs->len; i++) {
    const TdlValue *output = g_array_index(graph->outputs, TdlOutput, i).value;
    offer(builder, output,
          tdl_view_dense(&output->type, TDL_ORDER_ROW_MAJOR, (int)(graph->inputs->len + i)));
  }
  for (const TdlNode *node = graph->last; node != NULL; node = node->previous) {
    if (tdl_cpu_method(node) != TDL_METHOD_CONCAT)
      continue;
    const TdlView whole = tdl_builder_view(builder, node->outputs[0]);
    for (int i = 0, start = 0; i < (int)node->n_inputs; i++) {
      const int size = node->inputs[i]->type.shape.dims[node->attrs.axis];
      offer(builder, node->inputs[i], tdl_view_part(&whole, node->attrs.axis, start, size));
      start += size;
    }
  }
}
