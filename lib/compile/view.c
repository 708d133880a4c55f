#include "compile/view.h"

TdlOrder tdl_order_with_inner(TdlOrder order, int rank, guint axes) {
  TdlOrder result = {0};
  int count = 0;
  for (guint inner = 0; inner < 2; inner++)
    for (int i = 0; i < rank; i++)
      if ((axes >> order.axes[i] & 1) == inner)
        result.axes[count++] = order.axes[i];
  return result;
}

TdlOrder tdl_order_by_keys(const gssize *keys, int rank) {
  TdlOrder order = {0};
  for (int axis = 0; axis < rank; axis++) {
    int place = axis;
    for (; place > 0 && keys[order.axes[place - 1]] < keys[axis]; place--)
      order.axes[place] = order.axes[place - 1];
    order.axes[place] = axis;
  }
  return order;
}

TdlView tdl_view_dense(const TdlType *type, TdlOrder order, int buffer) {
  TdlView view = {buffer, 0, (int)tdl_dtype_size(type->dtype), type->shape};
  gssize stride = 1;
  for (int i = type->shape.rank - 1; i >= 0; i--) {
    view.strides[order.axes[i]] = stride;
    stride *= MAX(type->shape.dims[order.axes[i]], 1);
  }
  return view;
}

TdlOrder tdl_view_order(const TdlView *view) {
  gssize keys[TDL_MAX_RANK];
  for (int axis = 0; axis < view->shape.rank; axis++)
    keys[axis] = view->strides[axis] != 0 ? ABS(view->strides[axis]) : G_MAXSSIZE;
  return tdl_order_by_keys(keys, view->shape.rank);
}

gboolean tdl_view_equal(const TdlView *a, const TdlView *b) {
  if (a->buffer != b->buffer || a->offset != b->offset || !tdl_shape_equal(&a->shape, &b->shape))
    return FALSE;
  for (int axis = 0; axis < a->shape.rank; axis++)
    if (a->shape.dims[axis] > 1 && a->strides[axis] != b->strides[axis])
      return FALSE;
  return TRUE;
}

gboolean tdl_view_has_run(const TdlView *view, TdlOrder order, guint axes) {
  gssize length = 1;
  for (int i = view->shape.rank - 1; i >= 0; i--) {
    const int axis = order.axes[i];
    if ((axes >> axis & 1) == 0 || view->shape.dims[axis] <= 1)
      continue;
    if (view->strides[axis] != length)
      return FALSE;
    length *= view->shape.dims[axis];
  }
  return TRUE;
}

gboolean tdl_view_is_row_major(const TdlView *view) {
  return tdl_view_has_run(view, TDL_ORDER_ROW_MAJOR, ~0u);
}

gboolean tdl_view_is_image(const TdlView *view) {
  const int *dims = view->shape.dims;
  return view->shape.rank == 4 && (dims[1] == 1 || view->strides[1] == 1) &&
         (dims[2] == 1 || view->strides[2] > 0) && (dims[3] == 1 || view->strides[3] > 0);
}

TdlView tdl_view_transpose(const TdlView *view, const int *perm) {
  TdlView result = *view;
  for (int axis = 0; axis < view->shape.rank; axis++) {
    result.shape.dims[axis] = view->shape.dims[perm[axis]];
    result.strides[axis] = view->strides[perm[axis]];
  }
  return result;
}

TdlView tdl_view_slice(const TdlView *view, const TdlSliceAttrs *slice) {
  TdlView result = *view;
  for (int axis = 0; axis < view->shape.rank; axis++) {
    result = tdl_view_part(&result, axis, slice->start[axis], slice->size[axis]);
    if (slice->size[axis] > 1)
      result.strides[axis] *= slice->step[axis];
  }
  return result;
}

TdlView tdl_view_part(const TdlView *view, int axis, int start, int size) {
  TdlView result = *view;
  result.offset += start * view->strides[axis] * view->element_size;
  result.shape.dims[axis] = size;
  return result;
}

TdlView tdl_view_broadcast(const TdlView *view, const TdlShape *shape) {
  TdlView result = {view->buffer, view->offset, view->element_size, *shape};
  const int added = shape->rank - view->shape.rank;
  for (int axis = added; axis < shape->rank; axis++)
    if (view->shape.dims[axis - added] == shape->dims[axis])
      result.strides[axis] = view->strides[axis - added];
  return result;
}

gboolean tdl_view_reshape(const TdlView *view, const TdlShape *shape, TdlView *result) {
  TdlView reshaped = {view->buffer, view->offset, view->element_size, *shape};
  /* From the inside out, `left` evenly spaced cells of the old axes are not yet given out. */
  int old = view->shape.rank;
  gssize left = 1, stride = 1;
  for (int axis = shape->rank - 1; axis >= 0 && tdl_shape_count(shape) > 0; axis--) {
    const int size = shape->dims[axis];
    while (left % size != 0) {
      old--;
      if (view->shape.dims[old] == 1)
        continue;
      if (left == 1)
        stride = view->strides[old];
      else if (view->strides[old] != stride * left)
        return FALSE;
      left *= view->shape.dims[old];
    }
    reshaped.strides[axis] = stride;
    left /= size;
    stride *= size;
  }
  *result = reshaped;
  return TRUE;
}
