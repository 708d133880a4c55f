/* Where a tensor's elements lie. Transposing, slicing, broadcasting and most reshaping only make
 * another view of the same memory. */
#pragma once

#include "graph/graph.h"

/* A tensor's axes from the outermost in memory to the innermost. */
typedef struct {
  int axes[TDL_MAX_RANK];
} TdlOrder;

typedef struct {
  int buffer;
  gssize offset; /* In bytes. */
  int element_size;
  TdlShape shape;
  gssize strides[TDL_MAX_RANK]; /* In elements. That of an axis of size 1 means nothing. */
} TdlView;

#define TDL_ORDER_ROW_MAJOR ((TdlOrder){{0, 1, 2, 3, 4, 5, 6, 7}})
#define TDL_ORDER_CHANNELS_LAST ((TdlOrder){{0, 2, 3, 1}})

/* The same order with the axes of a mask moved inside all others. */
TdlOrder tdl_order_with_inner(TdlOrder order, int rank, guint axes);
/* Larger keys go outside; equal ones stay in row-major order. */
TdlOrder tdl_order_by_keys(const gssize *keys, int rank);

TdlView tdl_view_dense(const TdlType *type, TdlOrder order, int buffer);
TdlOrder tdl_view_order(const TdlView *view);
gboolean tdl_view_equal(const TdlView *a, const TdlView *b);
/* Whether the axes of a mask, taken in `order`, make one run of adjacent elements. */
gboolean tdl_view_has_run(const TdlView *view, TdlOrder order, guint axes);
gboolean tdl_view_is_row_major(const TdlView *view);
/* Whether it is NCHW with adjacent channels, and rows and columns that go forwards. */
gboolean tdl_view_is_image(const TdlView *view);

TdlView tdl_view_transpose(const TdlView *view, const int *perm);
TdlView tdl_view_slice(const TdlView *view, const TdlSliceAttrs *slice);
/* `size` cells of one axis, from `start` on. */
TdlView tdl_view_part(const TdlView *view, int axis, int start, int size);
TdlView tdl_view_broadcast(const TdlView *view, const TdlShape *shape);
/* Returns FALSE if the elements would have to move. */
gboolean tdl_view_reshape(const TdlView *view, const TdlShape *shape, TdlView *result);

static inline guint8 *tdl_view_data(const TdlView *view, guint8 *const *buffers) {
  return buffers[view->buffer] + view->offset;
}

static inline gsize tdl_view_bytes(const TdlView *view) {
  return tdl_shape_count(&view->shape) * view->element_size;
}
