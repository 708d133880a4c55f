#include "backend/cpu/steps/row_loop.h"

enum { N_OPERANDS = 4, COLUMNS = 0, ROWS = 1 };

int tdl_contiguous_axis(const TdlView *view) {
  for (int axis = 0; axis < view->shape.rank; axis++)
    if (view->shape.dims[axis] > 1 && view->strides[axis] == 1)
      return axis;
  return -1;
}

guint8 *tdl_view_cell(const TdlView *view, guint left_out, int index, guint8 *const *buffers) {
  gssize offset = 0;
  for (int axis = view->shape.rank - 1; index > 0; axis--) {
    if (left_out >> axis & 1)
      continue;
    offset += index % view->shape.dims[axis] * view->strides[axis];
    index /= view->shape.dims[axis];
  }
  return tdl_view_data(view, buffers) + offset * view->element_size;
}

guint8 *tdl_view_matrix(const TdlView *view, int index, guint8 *const *buffers) {
  return tdl_view_cell(view, 3u << (view->shape.rank - 2), index, buffers);
}

/* Starts with `columns` adjacent elements, or repeats of one where `axis` has stride 0. */
static TdlRowLoop start_loop(const TdlView *const *views, int columns, int axis) {
  TdlRowLoop loop = {1, {columns, 1}};
  for (int i = 0; i < N_OPERANDS; i++) {
    const gssize stride = axis >= 0 ? views[i]->strides[axis] : 1;
    loop.operands[i] =
        (TdlLoopOperand){views[i]->buffer, views[i]->offset, {stride * views[i]->element_size}};
  }
  return loop;
}

static void add_axis(TdlRowLoop *loop, const TdlView *const *views, int axis) {
  const int size = views[0]->shape.dims[axis], last = loop->n_axes - 1;
  gboolean merges = last > COLUMNS || !loop->whole_rows;
  for (int i = 0; i < N_OPERANDS; i++) {
    gssize *strides = loop->operands[i].strides;
    strides[last + 1] = views[i]->strides[axis] * views[i]->element_size;
    merges = merges && strides[last + 1] == strides[last] * loop->sizes[last];
  }
  if (merges)
    loop->sizes[last] *= size;
  else
    loop->sizes[loop->n_axes++] = size;
}

static void add_outer_axes(TdlRowLoop *loop, const TdlView *const *views, TdlOrder order,
                           guint inner_axes) {
  const TdlShape *shape = &views[0]->shape;
  for (int i = shape->rank - 1; i >= 0; i--)
    if ((inner_axes >> order.axes[i] & 1) == 0 && shape->dims[order.axes[i]] > 1)
      add_axis(loop, views, order.axes[i]);
  loop->n_axes = MAX(loop->n_axes, ROWS + 1);
}

TdlRowLoop tdl_row_loop_element_wise(const TdlView *a, const TdlView *b, const TdlView *output) {
  return tdl_row_loop_of_three(a, b, a, output);
}

TdlRowLoop tdl_row_loop_of_three(const TdlView *a, const TdlView *b, const TdlView *c,
                                 const TdlView *output) {
  const TdlView *const views[] = {a, b, output, c};
  const int axis = tdl_contiguous_axis(output);
  TdlRowLoop loop = start_loop(views, axis >= 0 ? output->shape.dims[axis] : 1, axis);
  add_outer_axes(&loop, views, tdl_view_order(output), axis >= 0 ? 1u << axis : 0);
  return loop;
}

TdlRowLoop tdl_row_loop_along(const TdlView *input, const TdlView *output, guint axes) {
  const TdlView *const views[] = {input, input, output, input};
  int columns = 1;
  for (int axis = 0; axis < input->shape.rank; axis++)
    columns *= axes >> axis & 1 ? input->shape.dims[axis] : 1;
  TdlRowLoop loop = start_loop(views, columns, -1);
  loop.whole_rows = TRUE;
  add_outer_axes(&loop, views, tdl_view_order(input), axes);
  return loop;
}

void tdl_row_loop_run(const TdlRowLoop *loop, const TdlShare *share, TdlRowFunc func,
                      const TdlStep *step) {
  int all_rows = 1;
  for (int axis = ROWS; axis < loop->n_axes; axis++)
    all_rows *= loop->sizes[axis];
  const gboolean by_columns = all_rows < share->parts && !loop->whole_rows;
  const int count = by_columns ? loop->sizes[COLUMNS] : all_rows;
  const int start = tdl_share_start(count, share->part, share->parts);
  const int end = tdl_share_start(count, share->part + 1, share->parts);
  const TdlLoopOperand *operands = loop->operands;

  for (int row = by_columns ? 0 : start, stop = by_columns ? all_rows : end; row < stop;) {
    guint8 *data[N_OPERANDS];
    for (int i = 0; i < N_OPERANDS; i++) {
      gssize offset = operands[i].offset + (by_columns ? start * operands[i].strides[COLUMNS] : 0);
      for (int axis = ROWS, rest = row; rest > 0; rest /= loop->sizes[axis++])
        offset += rest % loop->sizes[axis] * operands[i].strides[axis];
      data[i] = share->buffers[operands[i].buffer] + offset;
    }
    const TdlRowArgs args = {
        .a = data[0],
        .b = data[1],
        .output = data[2],
        .a_stride = operands[0].strides[ROWS],
        .b_stride = operands[1].strides[ROWS],
        .output_stride = operands[2].strides[ROWS],
        .a_repeats = operands[0].strides[COLUMNS] == 0,
        .b_repeats = operands[1].strides[COLUMNS] == 0,
        .rows = MIN(stop - row, loop->sizes[ROWS] - row % loop->sizes[ROWS]),
        .columns = by_columns ? end - start : loop->sizes[COLUMNS],
        .c = data[3],
        .c_stride = operands[3].strides[ROWS],
        .c_repeats = operands[3].strides[COLUMNS] == 0,
    };
    func(step, &args);
    row += args.rows;
  }
}
