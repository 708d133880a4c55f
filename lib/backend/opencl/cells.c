/* Shares a kernel's cells out among work-items, and loads and stores them through views. */
#include "backend/opencl/kernel.h"

#define GROUP_SIZE 128
/* The vector operations that make a work-group worth handing to a core. */
#define WORK_OF_A_GROUP 8192
#define LARGEST_HALF "65504.0f"

void tdl_cl_choose_width(TdlClKernel *kernel, int cells, int most_lanes) {
  int width = most_lanes;
  /* A narrower vector is better than computing a third as much again. */
  while (width > cells ||
         (width > 4 && (gint64)tdl_cl_parts(cells, width) * width * 3 >= (gint64)cells * 4))
    width /= 2;
  kernel->width = width;
  kernel->whole_vectors = cells % width == 0;
}

void tdl_cl_split(TdlClKernel *kernel, const TdlShape *shape, TdlOrder order, guint inner_axes,
                  int most_lanes) {
  kernel->order = tdl_order_with_inner(order, shape->rank, inner_axes);
  kernel->rank = shape->rank;
  kernel->n_outer = 0;
  kernel->outer_cells = kernel->inner_cells = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    const gboolean is_inner = (inner_axes >> axis & 1) != 0;
    kernel->n_outer += !is_inner;
    *(is_inner ? &kernel->inner_cells : &kernel->outer_cells) *= shape->dims[axis];
  }
  tdl_cl_choose_width(kernel, kernel->inner_cells, most_lanes);
}

void tdl_cl_for_items(TdlClKernel *kernel, gint64 count, gint64 work) {
  if (kernel->launch.group_size == 0)
    kernel->launch.group_size = kernel->style.tiled ? GROUP_SIZE : 1;
  const int each =
      kernel->style.tiled ? (int)kernel->launch.group_size : (int)MAX(WORK_OF_A_GROUP / work, 1);
  kernel->launch.groups = (gsize)((count + each - 1) / each);
  const char *end = tdl_cl_int(kernel, (gint32)count);
  if (kernel->style.tiled) {
    tdl_cl_line(kernel, "const int item = get_global_id(0);");
    tdl_cl_line(kernel, "if (item < %s) {", end);
    return;
  }
  tdl_cl_line(kernel, "const int first = get_global_id(0) * %d, end = min(first + %d, %s);", each,
              each, end);
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int item = first; item < end; item++) {");
}

const char *tdl_cl_vector_start(TdlClKernel *kernel, const char *vector, int cells) {
  if (cells % kernel->width == 0)
    return tdl_cl_text(kernel, "%s * %d", vector, kernel->width);
  return tdl_cl_text(kernel, "min(%s * %d, %d)", vector, kernel->width, cells - kernel->width);
}

void tdl_cl_for_vectors(TdlClKernel *kernel, gint64 work) {
  const int vectors = tdl_cl_parts(kernel->inner_cells, kernel->width);
  tdl_cl_for_items(kernel, (gint64)kernel->outer_cells * vectors, work);
  const char *vector =
      kernel->outer_cells > 1 ? tdl_cl_text(kernel, "(int)(item %% %du)", vectors) : "item";
  if (kernel->outer_cells > 1)
    tdl_cl_line(kernel, "const int p = item / %du;", vectors);
  else
    tdl_cl_line(kernel, "const int p = 0;");
  tdl_cl_line(kernel, "const int c = %s;",
              tdl_cl_vector_start(kernel, vector, kernel->inner_cells));
}

/* Digit of an index: `size` places of `unit` each. The outermost needs no remainder. */
static const char *digit(TdlClKernel *kernel, const char *index, int unit, int size,
                         gboolean outermost) {
  if (outermost && unit == 1)
    return index;
  const char *above = unit > 1 ? tdl_cl_text(kernel, "%s / %du", index, unit) : index;
  return outermost ? tdl_cl_text(kernel, "(int)(%s)", above)
                   : tdl_cl_text(kernel, "(int)(%s %% %du)", above, size);
}

static int cells_of(const TdlShape *shape, const int *axes, int count) {
  int cells = 1;
  for (int i = 0; i < count; i++)
    cells *= shape->dims[axes[i]];
  return cells;
}

/* Axes that continue each other in memory make one term. */
static const char *offset_along(TdlClKernel *kernel, const TdlView *view, const int *axes,
                                int count, const char *index) {
  const int *dims = view->shape.dims, cells = cells_of(&view->shape, axes, count);
  const char *sum = NULL;
  for (int i = count - 1, unit = 1; unit < cells;) {
    while (dims[axes[i]] == 1)
      i--;
    const gint64 stride = view->strides[axes[i]];
    int size = 1;
    for (; i >= 0 && (dims[axes[i]] == 1 || view->strides[axes[i]] == stride * size); i--)
      size *= dims[axes[i]];
    const char *term = digit(kernel, index, unit, size, unit * size == cells);
    term = stride != 1 ? tdl_cl_text(kernel, "%s * %d", term, (int)stride) : term;
    if (stride != 0)
      sum = sum != NULL ? tdl_cl_text(kernel, "%s + %s", term, sum) : term;
    unit *= size;
  }
  return sum != NULL ? sum : "0";
}

const char *tdl_cl_outer_offset(TdlClKernel *kernel, const TdlView *view, const char *index) {
  return offset_along(kernel, view, kernel->order.axes, kernel->n_outer, index);
}

const char *tdl_cl_inner_offset(TdlClKernel *kernel, const TdlView *view, const char *index) {
  return offset_along(kernel, view, kernel->order.axes + kernel->n_outer,
                      kernel->rank - kernel->n_outer, index);
}

const char *tdl_cl_coordinate(TdlClKernel *kernel, const TdlShape *shape, int axis,
                              const char *index) {
  int unit = 1;
  for (int i = kernel->n_outer - 1; kernel->order.axes[i] != axis; i--)
    unit *= shape->dims[kernel->order.axes[i]];
  const int size = shape->dims[axis];
  return size == 1 ? "0" : digit(kernel, index, unit, size, unit * size == kernel->outer_cells);
}

static int lane_stride(const TdlClKernel *kernel, const TdlView *view) {
  for (int i = kernel->rank - 1; i >= kernel->n_outer; i--)
    if (view->shape.dims[kernel->order.axes[i]] > 1)
      return (int)view->strides[kernel->order.axes[i]];
  return 0;
}

/* GPUs move a vector in one instruction only if they know that it is aligned. */
static gboolean is_aligned(const TdlClKernel *kernel, const TdlView *view) {
  gboolean aligned =
      kernel->whole_vectors && view->offset / view->element_size % kernel->width == 0;
  for (int i = 0; i < kernel->n_outer; i++) {
    const int axis = kernel->order.axes[i];
    aligned = aligned && (view->shape.dims[axis] == 1 || view->strides[axis] % kernel->width == 0);
  }
  return aligned;
}

static const char *address(TdlClKernel *kernel, const TdlClTensor *tensor, const char *outer) {
  return tdl_cl_text(kernel, "%s + (%s + %s)", tensor->pointer,
                     outer != NULL ? outer : tdl_cl_outer_offset(kernel, &tensor->view, "p"),
                     tdl_cl_inner_offset(kernel, &tensor->view, "c"));
}

static const char *read_vector(TdlClKernel *kernel, TdlDType dtype, const char *at, int stride,
                               gboolean aligned) {
  const char *type = tdl_cl_element_type(dtype), *text;
  if (kernel->width == 1 || stride == 0)
    return tdl_cl_text(kernel, "(%s)(*(%s))", tdl_cl_register_type(dtype), at);
  if (stride == 1) {
    text = aligned ? tdl_cl_text(kernel, "*(global const %s$ *)(%s)", type, at)
                   : tdl_cl_text(kernel, "vload$(0, %s)", at);
  } else {
    const char *first = tdl_cl_text(kernel, "v%d", kernel->n_variables++);
    tdl_cl_line(kernel, "global const %s *%s = %s;", type, first, at);
    text = tdl_cl_text(kernel, "(%s$)(%s[0]", type, first);
    for (int lane = 1; lane < kernel->width; lane++)
      text = tdl_cl_text(kernel, "%s, %s[%d]", text, first, lane * stride);
    text = tdl_cl_text(kernel, "%s)", text);
  }
  return tdl_dtype_size(dtype) < 4 ? tdl_cl_text(kernel, "convert_int$(%s)", text) : text;
}

const char *tdl_cl_read_halves(TdlClKernel *kernel, const char *type, int count, const char *at,
                               gboolean aligned) {
  const char *n = count > 1 ? tdl_cl_text(kernel, "%d", count) : "";
  aligned &= count != 3;
  if (!kernel->style.halves)
    return tdl_cl_text(kernel, "vload%s_half%s(0, %s)", aligned && count > 1 ? "a" : "", n, at);
  if (aligned || count == 1)
    return tdl_cl_text(kernel, "convert_%s%s(*(global const half%s *)(%s))", type, n, n, at);
  return tdl_cl_text(kernel, "convert_%s%s(vload%s(0, %s))", type, n, n, at);
}

static const char *read_half_vector(TdlClKernel *kernel, const char *at, int stride,
                                    gboolean aligned) {
  if (stride == 1)
    return tdl_cl_read_halves(kernel, "float", kernel->width, at, aligned);
  const char *lanes = tdl_cl_read_halves(kernel, "float", 1, at, FALSE);
  for (int lane = 1; stride != 0 && lane < kernel->width; lane++)
    lanes =
        tdl_cl_text(kernel, "%s, %s", lanes,
                    tdl_cl_read_halves(kernel, "float", 1,
                                       tdl_cl_text(kernel, "%s + %d", at, lane * stride), FALSE));
  return tdl_cl_text(kernel, "(float$)(%s)", lanes);
}

const char *tdl_cl_load_word(TdlClKernel *kernel, const TdlClTensor *tensor, const char *outer,
                             int word) {
  const char *at =
      tdl_cl_text(kernel, "(global const int *)(%s) + %d", address(kernel, tensor, outer), word);
  return read_vector(kernel, TDL_I32, at, 2 * lane_stride(kernel, &tensor->view), FALSE);
}

const char *tdl_cl_load_text(TdlClKernel *kernel, const TdlClTensor *tensor, const char *outer) {
  if (tensor->dtype == TDL_I64) {
    const char *low = tdl_cl_load_word(kernel, tensor, outer, 0);
    const char *high = tdl_cl_load_word(kernel, tensor, outer, 1);
    return tdl_cl_text(kernel, "(%s >> 31 == %s ? %s : (%s >> 31) ^ INT_MAX)", low, high, low,
                       high);
  }
  const char *at = address(kernel, tensor, outer);
  const int stride = lane_stride(kernel, &tensor->view);
  const gboolean aligned = is_aligned(kernel, &tensor->view);
  return tdl_cl_holds_halves(tensor) ? read_half_vector(kernel, at, stride, aligned)
                                     : read_vector(kernel, tensor->dtype, at, stride, aligned);
}

TdlClValue tdl_cl_load(TdlClKernel *kernel, const TdlClTensor *tensor, const char *outer_offset) {
  return (TdlClValue){tdl_cl_let(kernel, tdl_cl_register_type(tensor->dtype), "%s",
                                 tdl_cl_load_text(kernel, tensor, outer_offset)),
                      tensor->dtype, tensor->quant};
}

const char *tdl_cl_element_text(TdlClKernel *kernel, const TdlClTensor *tensor,
                                const char *offset) {
  TdlClTensor one = *tensor;
  one.view = (TdlView){.element_size = tensor->view.element_size, .shape = kernel->target.shape};
  const int width = kernel->width;
  kernel->width = 1;
  const char *text = tdl_cl_load_text(kernel, &one, offset);
  kernel->width = width;
  return text;
}

const char *tdl_cl_load_array(TdlClKernel *kernel, TdlDType dtype, const void *data) {
  const TdlClTensor array = tdl_cl_array(kernel, dtype, (gsize)kernel->inner_cells, data);
  const char *at = tdl_cl_text(kernel, "%s + c", array.pointer);
  return tdl_cl_let(kernel, tdl_cl_register_type(dtype), "%s",
                    read_vector(kernel, dtype, at, 1, kernel->whole_vectors));
}

TdlClTensor tdl_cl_operand_tensor(TdlClKernel *kernel, const TdlValue *value) {
  const TdlView own = tdl_cl_view(kernel->generator, value);
  TdlClTensor tensor = tdl_cl_tensor(kernel, &own, &value->type);
  tensor.view = tdl_view_broadcast(&own, &kernel->target.shape);
  return tensor;
}

TdlClValue tdl_cl_load_operand(TdlClKernel *kernel, const TdlValue *value) {
  const TdlClTensor tensor = tdl_cl_operand_tensor(kernel, value);
  return tdl_cl_load(kernel, &tensor, NULL);
}

static const char *lane_of(TdlClKernel *kernel, const char *vector, int lane) {
  return kernel->width > 1 ? tdl_cl_text(kernel, "(%s).s%x", vector, (guint)lane) : vector;
}

void tdl_cl_store_words(TdlClKernel *kernel, const char *low, const char *high) {
  const TdlClTensor target = tdl_cl_tensor(kernel, &kernel->target, &(TdlType){TDL_I64});
  const char *at = address(kernel, &target, NULL);
  for (int lane = 0; lane < kernel->width; lane++)
    tdl_cl_line(kernel, "(%s)[%d] = (int2)(%s, %s);", at, lane * lane_stride(kernel, &target.view),
                lane_of(kernel, low, lane), lane_of(kernel, high, lane));
}

static void store_halves(TdlClKernel *kernel, const TdlClTensor *target, const char *floats) {
  const char *at = address(kernel, target, NULL);
  const int stride = lane_stride(kernel, &target->view);
  const gboolean aligned = stride == 1 && is_aligned(kernel, &target->view);
  floats = tdl_cl_let(kernel, "float$", "%s", floats);
  tdl_cl_overflows_if(kernel, tdl_cl_text(kernel, "fabs(%s) > " LARGEST_HALF, floats));
  if (kernel->style.halves && aligned) {
    tdl_cl_line(kernel, "*(global half$ *)(%s) = convert_half$(%s);", at, floats);
  } else if (stride == 1 && kernel->width > 1) {
    tdl_cl_line(kernel, "vstore%s_half$(%s, 0, %s);", aligned ? "a" : "", floats, at);
  } else {
    for (int lane = 0; lane < kernel->width; lane++)
      tdl_cl_line(kernel, "vstore_half(%s, 0, %s + %d);", lane_of(kernel, floats, lane), at,
                  lane * stride);
  }
}

void tdl_cl_store(TdlClKernel *kernel, TdlClValue value) {
  if (value.dtype == TDL_I64) {
    const char *low = tdl_cl_let(kernel, "int$", "%s", value.text);
    tdl_cl_store_words(kernel, low, tdl_cl_let(kernel, "int$", "%s >> 31", low));
    return;
  }
  const TdlClTensor target = tdl_cl_tensor(kernel, &kernel->target, &(TdlType){value.dtype});
  if (tdl_cl_holds_halves(&target)) {
    store_halves(kernel, &target, value.text);
    return;
  }
  const char *type = tdl_cl_element_type(value.dtype), *at = address(kernel, &target, NULL);
  const char *stored = tdl_dtype_size(value.dtype) < 4
                           ? tdl_cl_let(kernel, tdl_cl_text(kernel, "%s$", type), "convert_%s$(%s)",
                                        type, value.text)
                           : value.text;
  const int stride = lane_stride(kernel, &target.view);
  if (kernel->width == 1 || (stride == 1 && is_aligned(kernel, &target.view))) {
    tdl_cl_line(kernel, "*(global %s$ *)(%s) = %s;", type, at, stored);
  } else if (stride == 1) {
    tdl_cl_line(kernel, "vstore$(%s, 0, %s);", stored, at);
  } else {
    tdl_cl_line(kernel, "global %s *lanes = %s;", type, at);
    for (int lane = 0; lane < kernel->width; lane++)
      tdl_cl_line(kernel, "lanes[%d] = (%s).s%x;", lane * stride, stored, (guint)lane);
  }
}
