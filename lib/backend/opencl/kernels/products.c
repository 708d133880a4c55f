/* Matrix products, and the choice among convolutions. */
#include "backend/opencl/kernels/product.h"

/* The most products of two bytes whose sum is exact in float32. */
#define DEEPEST_IN_FLOAT 256

static gboolean is_pointwise(const TdlNode *node) {
  const TdlWindow *window = &node->attrs.conv.window;
  for (int axis = 0; axis < 2; axis++)
    if (node->inputs[1]->type.shape.dims[2 + axis] != 1 || window->stride[axis] != 1 ||
        window->pad_before[axis] != 0 || window->pad_after[axis] != 0)
      return FALSE;
  return TRUE;
}

void tdl_cl_write_convolution(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  const int *dims = node->inputs[1]->type.shape.dims, groups = node->attrs.conv.groups;
  TdlClProduct product = {kernel,
                          node,
                          tdl_cl_tensor(kernel, &kernel->source, &node->inputs[0]->type),
                          groups,
                          .inputs = dims[1],
                          .outputs = dims[0] / groups,
                          .taps = {dims[2], dims[3]},
                          .depth = dims[1] * dims[2] * dims[3],
                          .pointwise = is_pointwise(node),
                          .in_steps = tdl_cl_sums_steps(node),
                          .sum = "float",
                          .weight_type = TDL_F32};
  const TdlValue *pair = tdl_cl_computed_quant(node);
  if (pair != NULL)
    product.x.quant = (TdlQuant){1, 0};
  if (product.in_steps) {
    tdl_cl_measure_steps(&product);
    tdl_cl_line(kernel, "const int zero = %s;",
                pair != NULL ? tdl_cl_computed_zero_point(kernel, pair)
                             : tdl_cl_int(kernel, product.x.quant.zero_point));
  }
  product.word = product.sum;
  tdl_cl_split_image(kernel);
  const gboolean depthwise = product.inputs == 1 && product.outputs == 1;
  kernel->kind = tdl_cl_text(kernel, "%s%dx%d", depthwise ? "depthwise" : "conv", dims[2], dims[3]);
  if (depthwise) {
    tdl_cl_write_depthwise(&product);
    return;
  }
  tdl_cl_try_halves(&product);
  tdl_cl_try_dots(&product);
  tdl_cl_choose_width(kernel, product.outputs, kernel->style.lanes);
  if (kernel->style.tiled)
    tdl_cl_write_tiled_product(&product);
  else
    tdl_cl_write_blocked_convolution(&product);
}

/* An operand of a matrix product, seen in the result's shape with one axis left to the sum. */
static TdlClTensor matrix(TdlClKernel *kernel, const TdlValue *value, int from_end, int *step) {
  const TdlView view = tdl_cl_view(kernel->generator, value);
  TdlClTensor tensor = tdl_cl_tensor(kernel, &view, &value->type);
  const int axis = view.shape.rank - from_end;
  const TdlView first = tdl_view_part(&view, axis, 0, 1);
  tensor.view = tdl_view_broadcast(&first, &kernel->target.shape);
  *step = (int)view.strides[axis];
  return tensor;
}

static void write_tiled_matmul(TdlClKernel *kernel, int depth) {
  const TdlNode *node = kernel->nodes[0];
  const TdlShape *shape = &kernel->target.shape;
  TdlClProduct product = {kernel,
                          node,
                          .groups = kernel->outer_cells / shape->dims[shape->rank - 2],
                          .inputs = depth,
                          .outputs = kernel->inner_cells,
                          .depth = depth,
                          .in_steps = tdl_cl_sums_steps(node),
                          .is_matmul = TRUE};
  product.x = matrix(kernel, node->inputs[0], 1, &product.x_step);
  product.w = matrix(kernel, node->inputs[1], 2, &product.w_step);
  product.word = product.sum = product.in_steps && depth > DEEPEST_IN_FLOAT ? "int" : "float";
  if (product.in_steps) {
    tdl_cl_line(kernel, "const int zero = %s;", tdl_cl_int(kernel, product.x.quant.zero_point));
    tdl_cl_line(kernel, "const int weights_zero = %s;",
                tdl_cl_int(kernel, product.w.quant.zero_point));
  }
  tdl_cl_write_tiled_product(&product);
}

void tdl_cl_write_matmul(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  const TdlShape *shape = &kernel->target.shape;
  const int depth = kernel->source.shape.dims[kernel->source.shape.rank - 1];
  const gboolean in_steps = tdl_cl_sums_steps(node);
  tdl_cl_split(kernel, shape, TDL_ORDER_ROW_MAJOR, 1u << (shape->rank - 1), kernel->style.lanes);
  if (kernel->style.tiled) {
    write_tiled_matmul(kernel, depth);
    return;
  }
  tdl_cl_for_vectors(kernel, 2 * (gint64)depth + 8);
  tdl_cl_line(kernel, "%s sum = 0;", in_steps ? "int$" : "float$");
  tdl_cl_line(kernel, "for (int k = 0; k < %d; k++) {", depth);
  const char *factors[2];
  for (int i = 0; i < 2; i++) {
    int step;
    const TdlClTensor operand = matrix(kernel, node->inputs[i], 1 + i, &step);
    kernel->whole_vectors &= i == 0 || step % kernel->width == 0;
    const TdlClValue value = tdl_cl_load(
        kernel, &operand,
        tdl_cl_text(kernel, "%s + k * %d", tdl_cl_outer_offset(kernel, &operand.view, "p"), step));
    factors[i] = in_steps ? tdl_cl_steps(kernel, value) : value.text;
  }
  tdl_cl_line(kernel, "sum += %s * %s;", factors[0], factors[1]);
  tdl_cl_line(kernel, "}");
  tdl_cl_finish_product(kernel, "sum");
}
