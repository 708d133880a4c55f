/* Chooses where values lie, so that as few as possible are copied. A forward walk finds the order
 * of axes in which each value is naturally written. A backward walk then offers each value its
 * place in an output or a concatenation. */
#include "compile/layout.h"

/* Many parts of a concatenation may lead back through one long run of views. */
#define MOST_VIEWS_FOLLOWED 16

guint tdl_inner_axes(const TdlNode *node) {
  if (node->op == TDL_OP_ARG_REDUCE)
    return 1u << node->attrs.arg_reduce.axis;
  if (node->op == TDL_OP_NORMALIZE)
    return ~0u << node->attrs.normalize.axis;
  return node->op == TDL_OP_SOFTMAX ? 1u << node->attrs.softmax.axis : node->attrs.reduce.axes;
}

static TdlSlot *slot_of(const TdlLayout *layout, const TdlValue *value) {
  return &layout->slots[value->id];
}

static TdlMethod method_of(const TdlLayout *layout, const TdlNode *node) {
  return slot_of(layout, node->outputs[0])->method;
}

static TdlOrder input_order(const TdlLayout *layout, const TdlValue *input) {
  const int rank = input->type.shape.rank;
  TdlImageAxes axes;
  if (tdl_shape_image_axes(&input->type.shape, &axes) && axes.channel >= 0)
    return tdl_order_with_inner(TDL_ORDER_ROW_MAJOR, rank, 1u << axes.channel);
  for (guint i = 0; i < input->users->len; i++)
    if (method_of(layout, input->users->pdata[i]) == TDL_METHOD_LAYER)
      return TDL_ORDER_CHANNELS_LAST;
  return TDL_ORDER_ROW_MAJOR;
}

/* The order of the largest input that is computed and has the output's rank. */
static TdlOrder order_of_largest(const TdlLayout *layout, const TdlNode *node) {
  TdlOrder order = TDL_ORDER_ROW_MAJOR;
  gsize largest = 0;
  for (guint i = 0; i < node->n_inputs; i++) {
    const TdlValue *input = node->inputs[i];
    const gsize count = tdl_shape_count(&input->type.shape);
    if (!tdl_value_is_constant(input) && count > largest &&
        input->type.shape.rank == node->outputs[0]->type.shape.rank) {
      order = slot_of(layout, input)->order;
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

static TdlOrder view_order(const TdlLayout *layout, const TdlNode *node) {
  TdlOrder order = slot_of(layout, node->inputs[0])->order;
  if (node->op == TDL_OP_RESHAPE)
    return reshaped_order(node->inputs[0], order, &node->outputs[0]->type);
  if (node->op != TDL_OP_TRANSPOSE)
    return order_of_largest(layout, node);
  const int rank = node->inputs[0]->type.shape.rank;
  int new_axis[TDL_MAX_RANK];
  for (int axis = 0; axis < rank; axis++)
    new_axis[node->attrs.perm[axis]] = axis;
  for (int i = 0; i < rank; i++)
    order.axes[i] = new_axis[order.axes[i]];
  return order;
}

static TdlOrder natural_order(const TdlLayout *layout, const TdlNode *node) {
  switch (method_of(layout, node)) {
  case TDL_METHOD_VIEW:
    return view_order(layout, node);
  case TDL_METHOD_LAYER:
    return TDL_ORDER_CHANNELS_LAST;
  case TDL_METHOD_CONCAT:
  case TDL_METHOD_ELEMENT_WISE:
    return order_of_largest(layout, node);
  case TDL_METHOD_ALONG_AXES:
    return tdl_order_with_inner(order_of_largest(layout, node), node->inputs[0]->type.shape.rank,
                                tdl_inner_axes(node));
  case TDL_METHOD_ATTENTION: {
    /* Heads end up side by side if the queries have them so. */
    const int rank = node->inputs[0]->type.shape.rank;
    return tdl_order_with_inner(slot_of(layout, node->inputs[0])->order, rank, 1u << (rank - 1));
  }
  case TDL_METHOD_GRID_SAMPLE:
    /* The images of a weighted sum are heads too. */
    return tdl_node_input(node, 2) != NULL ? (TdlOrder){{2, 3, 0, 1}} : TDL_ORDER_CHANNELS_LAST;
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

static gboolean can_write(const TdlLayout *layout, const TdlValue *value, const TdlView *view) {
  const TdlNode *node = value->producer;
  const TdlOrder order = slot_of(layout, value)->order;
  const int rank = view->shape.rank;
  switch (method_of(layout, node)) {
  case TDL_METHOD_LAYER:
  case TDL_METHOD_GRID_SAMPLE:
    return tdl_view_is_image(view);
  case TDL_METHOD_ATTENTION:
  case TDL_METHOD_TOP_K:
    return runs_along(view, order);
  case TDL_METHOD_CONCAT:
    return runs_along(view, order) || value->users->len + value->output_uses == 1;
  case TDL_METHOD_ELEMENT_WISE:
    return runs_along(view, order);
  case TDL_METHOD_ALONG_AXES:
    return tdl_view_has_run(view, order, tdl_inner_axes(node));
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

static gboolean reshape_must_copy(const TdlLayout *layout, const TdlNode *node) {
  const TdlValue *input = node->inputs[0];
  TdlView view = tdl_view_dense(&input->type, slot_of(layout, input)->order, 0);
  return node->op == TDL_OP_RESHAPE &&
         !tdl_view_reshape(&view, &node->outputs[0]->type.shape, &view);
}

/* Follows views back to the node that writes the elements, and has it write them at `view`. */
static void offer(const TdlLayout *layout, const TdlValue *value, TdlView view) {
  for (int i = 0;
       i < MOST_VIEWS_FOLLOWED && value->producer != NULL && !slot_of(layout, value)->has_view;
       i++) {
    const TdlNode *node = value->producer;
    TdlView before = view;
    const gboolean is_view = method_of(layout, node) == TDL_METHOD_VIEW;
    if (is_view && !view_before(node, &before))
      return;
    if (is_view ? reshape_must_copy(layout, node) : can_write(layout, value, &view)) {
      slot_of(layout, value)->has_view = TRUE;
      slot_of(layout, value)->view = view;
    }
    if (!is_view || slot_of(layout, value)->has_view)
      return;
    value = node->inputs[0];
    view = before;
  }
}

/* The value that the parts of a concatenation from `first` on were cut from, if they put all of it
 * together again. */
static const TdlValue *rejoined(const TdlLayout *layout, const TdlNode *concat, guint first) {
  const int axis = concat->attrs.axis;
  const TdlValue *whole = NULL;
  int cells = 0;
  for (guint i = first; i < concat->n_inputs; i++) {
    const TdlNode *slice = concat->inputs[i]->producer;
    if (slice == NULL || slice->op != TDL_OP_SLICE || method_of(layout, slice) != TDL_METHOD_VIEW ||
        (whole != NULL && slice->inputs[0] != whole))
      return NULL;
    whole = slice->inputs[0];
    const int *dims = concat->inputs[i]->type.shape.dims;
    for (int other = 0; other < whole->type.shape.rank; other++)
      if (slice->attrs.slice.step[other] != 1 ||
          slice->attrs.slice.start[other] != (other == axis ? cells : 0) ||
          (other != axis && dims[other] != whole->type.shape.dims[other]))
        return NULL;
    cells += dims[axis];
    if (cells == whole->type.shape.dims[axis])
      return whole;
  }
  return NULL;
}

void tdl_lay_out(const TdlLayout *layout) {
  const TdlGraph *graph = layout->graph;
  for (guint i = 0; i < graph->values->len; i++)
    layout->slots[i].order = TDL_ORDER_ROW_MAJOR;
  /* Asked once, since the answer may take as long as a node has inputs. */
  TDL_FOR_EACH_NODE (node, graph) {
    slot_of(layout, node->outputs[0])->method = layout->method(node);
  }
  for (guint i = 0; i < graph->inputs->len; i++) {
    const TdlValue *input = graph->inputs->pdata[i];
    const TdlOrder order = input_order(layout, input);
    *slot_of(layout, input) = (TdlSlot){order, TRUE, tdl_view_dense(&input->type, order, (int)i)};
  }
  TDL_FOR_EACH_NODE (node, graph) {
    slot_of(layout, node->outputs[0])->order = natural_order(layout, node);
  }

  for (guint i = 0; i < graph->outputs->len; i++) {
    const TdlValue *output = g_array_index(graph->outputs, TdlOutput, i).value;
    offer(layout, output,
          tdl_view_dense(&output->type, TDL_ORDER_ROW_MAJOR, (int)(graph->inputs->len + i)));
  }
  for (const TdlNode *node = graph->last; node != NULL; node = node->previous) {
    if (method_of(layout, node) != TDL_METHOD_CONCAT)
      continue;
    const TdlView whole = layout->place(layout->user_data, node->outputs[0]);
    for (int i = 0, start = 0; i < (int)node->n_inputs; i++) {
      const int size = node->inputs[i]->type.shape.dims[node->attrs.axis];
      const TdlValue *uncut = rejoined(layout, node, i);
      if (uncut != NULL)
        offer(layout, uncut,
              tdl_view_part(&whole, node->attrs.axis, start,
                            uncut->type.shape.dims[node->attrs.axis]));
      offer(layout, node->inputs[i], tdl_view_part(&whole, node->attrs.axis, start, size));
      start += size;
    }
  }
}

static TdlView reshaped_view(const TdlLayout *layout, const TdlNode *node, const TdlView *input) {
  const TdlValue *output = node->outputs[0];
  TdlView view;
  if (!layout->slots[output->id].has_view && tdl_view_reshape(input, &output->type.shape, &view))
    return view;
  /* The layout gave it an order, or a place, that can be seen in the input's shape. */
  view = layout->place(layout->user_data, output);
  TdlView target;
  if (tdl_view_reshape(&view, &input->shape, &target)) {
    layout->copy(layout->user_data, input, &target);
    return view;
  }
  target = layout->rearrange(layout->user_data, input, TDL_ORDER_ROW_MAJOR);
  tdl_view_reshape(&target, &output->type.shape, &view);
  return view;
}

void tdl_layout_make_view(const TdlLayout *layout, const TdlNode *node) {
  TdlView view = layout->place(layout->user_data, node->inputs[0]);
  if (node->op == TDL_OP_RESHAPE)
    view = reshaped_view(layout, node, &view);
  else if (node->op == TDL_OP_TRANSPOSE)
    view = tdl_view_transpose(&view, node->attrs.perm);
  else if (node->op == TDL_OP_SLICE)
    view = tdl_view_slice(&view, &node->attrs.slice);
  else if (node->op == TDL_OP_EXPAND)
    view = tdl_view_broadcast(&view, &node->outputs[0]->type.shape);
  TdlSlot *slot = &layout->slots[node->outputs[0]->id];
  slot->has_view = TRUE;
  slot->view = view;
}

void tdl_layout_copy_into(const TdlLayout *layout, const TdlValue *value, const TdlView *place) {
  const TdlView view = layout->place(layout->user_data, value);
  if (!tdl_view_equal(&view, place))
    layout->copy(layout->user_data, &view, place);
}

void tdl_layout_fill_concat(const TdlLayout *layout, const TdlNode *node) {
  const TdlView whole = layout->place(layout->user_data, node->outputs[0]);
  for (int i = 0, start = 0; i < (int)node->n_inputs; i++) {
    const int size = node->inputs[i]->type.shape.dims[node->attrs.axis];
    const TdlView place = tdl_view_part(&whole, node->attrs.axis, start, size);
    tdl_layout_copy_into(layout, node->inputs[i], &place);
    start += size;
  }
}
