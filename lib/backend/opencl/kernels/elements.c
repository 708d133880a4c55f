/* Kernels that make each element from one element of each input. */
#include "backend/opencl/kernel.h"

#define WORK 8

static gboolean continues(const TdlView *views, guint count, int outer, int inner) {
  for (guint i = 0; i < count; i++)
    if (views[i].strides[outer] != (gint64)views[i].strides[inner] * views[i].shape.dims[inner])
      return FALSE;
  return TRUE;
}

/* Vectors run along the target's innermost axis, and the next ones that all views agree on. */
static void split_for_views(TdlClKernel *kernel, const TdlView *views, guint count) {
  const TdlShape *shape = &kernel->target.shape;
  const TdlOrder order = tdl_view_order(&kernel->target);
  guint inner_axes = 0;
  for (int i = shape->rank - 1, last = -1; i >= 0; i--) {
    const int axis = order.axes[i];
    if (shape->dims[axis] == 1)
      continue;
    if (last >= 0 && !continues(views, count, axis, last))
      break;
    inner_axes |= 1u << axis;
    last = axis;
  }
  tdl_cl_split(kernel, shape, order, inner_axes, kernel->style.lanes);
}

void tdl_cl_write_copy(TdlClKernel *kernel, const TdlView *from, TdlDType dtype) {
  split_for_views(kernel, (TdlView[]){kernel->target, *from}, 2);
  tdl_cl_for_vectors(kernel, WORK);
  const TdlClTensor tensor = tdl_cl_tensor(kernel, from, &(TdlType){dtype});
  if (dtype != TDL_I64) {
    tdl_cl_finish(kernel, tdl_cl_load(kernel, &tensor, NULL));
    return;
  }
  const char *low = tdl_cl_let(kernel, "int$", "%s", tdl_cl_load_word(kernel, &tensor, NULL, 0));
  tdl_cl_store_words(kernel, low,
                     tdl_cl_let(kernel, "int$", "%s", tdl_cl_load_word(kernel, &tensor, NULL, 1)));
}

void tdl_cl_write_element_wise(TdlClKernel *kernel) {
  TdlView views[2 + 2 * TDL_CL_MOST_FUSED] = {kernel->target};
  guint count = 1;
  for (guint n = 0; n < kernel->n_nodes; n++) {
    const TdlNode *node = kernel->nodes[n];
    for (guint i = 0; i < tdl_cl_count_operands(node); i++) {
      if (n > 0 && node->inputs[i] == kernel->nodes[n - 1]->outputs[0])
        continue;
      const TdlView view = tdl_cl_view(kernel->generator, node->inputs[i]);
      views[count++] = tdl_view_broadcast(&view, &kernel->target.shape);
    }
  }
  split_for_views(kernel, views, count);
  tdl_cl_for_vectors(kernel, (gint64)WORK * kernel->n_nodes);
  tdl_cl_finish(kernel, tdl_cl_apply(kernel, kernel->nodes[0], NULL, (TdlClValue){0}));
}

/* The input's cell that a padded axis repeats at `cell`, which may be outside the input. */
static const char *padded_cell(TdlClKernel *kernel, TdlPadMode mode, const char *cell, int size) {
  if (mode == TDL_PAD_CONSTANT || mode == TDL_PAD_EDGE || size == 1)
    return tdl_cl_let(kernel, "int", "clamp(%s, 0, %d)", cell, size - 1);
  const int period = mode == TDL_PAD_WRAP ? size : 2 * (size - (mode == TDL_PAD_REFLECT));
  cell = tdl_cl_let(kernel, "int", "%s %% %d", cell, period);
  cell = tdl_cl_let(kernel, "int", "%s < 0 ? %s + %d : %s", cell, cell, period, cell);
  return tdl_cl_let(kernel, "int", "%s < %d ? %s : %d - %s", cell, size, cell,
                    period - (mode == TDL_PAD_SYMMETRIC), cell);
}

/* The target's innermost axis, unless it is padded. */
static guint unpadded_inner_axis(const TdlView *target, const TdlPadAttrs *pad) {
  const TdlOrder order = tdl_view_order(target);
  for (int i = target->shape.rank - 1; i >= 0; i--) {
    const int axis = order.axes[i];
    if (target->shape.dims[axis] > 1)
      return pad->before[axis] + pad->after[axis] == 0 ? 1u << axis : 0;
  }
  return 0;
}

void tdl_cl_write_pad(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  const TdlPadAttrs *pad = &node->attrs.pad;
  const TdlShape *shape = &kernel->target.shape;
  tdl_cl_split(kernel, shape, tdl_view_order(&kernel->target),
               unpadded_inner_axis(&kernel->target, pad), kernel->style.lanes);
  tdl_cl_for_vectors(kernel, (gint64)WORK * shape->rank + 1);
  const TdlClTensor x = tdl_cl_tensor(kernel, &kernel->source, &node->inputs[0]->type);
  const char *offset = "0", *inside = "1";
  for (int i = 0; i < kernel->n_outer; i++) {
    const int axis = kernel->order.axes[i];
    const char *cell = tdl_cl_let(kernel, "int", "%s - %d",
                                  tdl_cl_coordinate(kernel, shape, axis, "p"), pad->before[axis]);
    const char *read = padded_cell(kernel, pad->mode, cell, x.view.shape.dims[axis]);
    offset = tdl_cl_text(kernel, "%s + %s * %d", offset, read, (int)x.view.strides[axis]);
    inside = tdl_cl_text(kernel, "%s && %s == %s", inside, cell, read);
  }
  TdlClValue value = tdl_cl_load(kernel, &x, offset);
  if (pad->mode == TDL_PAD_CONSTANT) {
    const TdlClValue filler = tdl_cl_from_real(
        kernel, node, tdl_cl_let(kernel, "float$", "%s", tdl_cl_float(kernel, (float)pad->value)));
    value.text = tdl_cl_let(kernel, tdl_cl_register_type(value.dtype), "%s ? %s : %s", inside,
                            value.text, filler.text);
  }
  tdl_cl_finish(kernel, value);
}
