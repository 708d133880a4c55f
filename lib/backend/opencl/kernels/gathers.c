/* The three gathers. Every index is clamped, so nothing outside the input is read. */
#include "backend/opencl/kernel.h"

/* Both views have the result's shape. The indices add a cell of some axes of the input. */
typedef struct {
  TdlView data, indices;
  int first_axis, n_axes;
  int index_step; /* From one of those axes' index to the next one's. */
} Gather;

static Gather describe(const TdlNode *node, const TdlView *x, const TdlView *indices) {
  const TdlShape *shape = &node->outputs[0]->type.shape;
  Gather self = {{x->buffer, x->offset, x->element_size, *shape},
                 {indices->buffer, indices->offset, indices->element_size, *shape},
                 .n_axes = 1};
  if (node->op == TDL_OP_GATHER_ELEMENTS) {
    self.first_axis = node->attrs.axis;
    self.indices = *indices;
    for (int axis = 0; axis < shape->rank; axis++)
      self.data.strides[axis] = axis != self.first_axis ? x->strides[axis] : 0;
    return self;
  }
  const int batch_dims = node->attrs.gather.batch_dims;
  int index_rank = indices->shape.rank;
  self.first_axis = node->op == TDL_OP_GATHER ? node->attrs.gather.axis : batch_dims;
  if (node->op == TDL_OP_GATHER_ND) {
    self.n_axes = indices->shape.dims[--index_rank];
    self.index_step = (int)indices->strides[index_rank];
  }
  int axis = 0;
  for (; axis < self.first_axis; axis++) {
    self.data.strides[axis] = x->strides[axis];
    self.indices.strides[axis] = axis < batch_dims ? indices->strides[axis] : 0;
  }
  for (int i = batch_dims; i < index_rank; i++)
    self.indices.strides[axis++] = indices->strides[i];
  for (int i = self.first_axis + self.n_axes; i < x->shape.rank; i++)
    self.data.strides[axis++] = x->strides[i];
  return self;
}

/* The target's innermost axis, if one index serves all of it. */
static guint unindexed_inner_axis(const TdlView *target, const TdlView *indices) {
  const TdlOrder order = tdl_view_order(target);
  for (int i = target->shape.rank - 1; i >= 0; i--) {
    const int axis = order.axes[i];
    if (target->shape.dims[axis] > 1)
      return indices->strides[axis] == 0 ? 1u << axis : 0;
  }
  return 0;
}

void tdl_cl_write_gather(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  const TdlView *source = &kernel->source, given = tdl_cl_view(kernel->generator, node->inputs[1]);
  const Gather self = describe(node, source, &given);
  TdlClTensor x = tdl_cl_tensor(kernel, source, &node->inputs[0]->type);
  const TdlClTensor indices = tdl_cl_tensor(kernel, &given, &node->inputs[1]->type);
  x.view = self.data;
  tdl_cl_split(kernel, &kernel->target.shape, tdl_view_order(&kernel->target),
               unindexed_inner_axis(&kernel->target, &self.indices), kernel->style.lanes);
  tdl_cl_for_vectors(kernel, 8 * (gint64)(self.n_axes + 1));
  const char *row =
      tdl_cl_let(kernel, "int", "%s", tdl_cl_outer_offset(kernel, &self.indices, "p"));
  const char *offset = tdl_cl_outer_offset(kernel, &self.data, "p");
  for (int i = 0; i < self.n_axes; i++) {
    const int size = source->shape.dims[self.first_axis + i];
    const int stride = (int)source->strides[self.first_axis + i];
    const char *at = tdl_cl_text(kernel, "%s + %d", row, i * self.index_step);
    const char *index = tdl_cl_let(kernel, "int", "%s", tdl_cl_element_text(kernel, &indices, at));
    offset = tdl_cl_let(kernel, "int", "%s + clamp(%s < 0 ? %s + %d : %s, 0, %d) * %d", offset,
                        index, index, size, index, size - 1, stride);
    kernel->whole_vectors &= stride % kernel->width == 0;
  }
  if (x.dtype != TDL_I64) {
    tdl_cl_finish(kernel, tdl_cl_load(kernel, &x, offset));
    return;
  }
  const char *low = tdl_cl_let(kernel, "int$", "%s", tdl_cl_load_word(kernel, &x, offset, 0));
  tdl_cl_store_words(kernel, low,
                     tdl_cl_let(kernel, "int$", "%s", tdl_cl_load_word(kernel, &x, offset, 1)));
}
