/* Walks views of one shape together, and hands a row kernel as much of them as it can take. */
#pragma once

#include "backend/cpu/program.h"

/* The axes of a tensor, and one that is added where none can serve as columns. */
#define TDL_LOOP_AXES (TDL_MAX_RANK + 1)

typedef struct {
  int buffer;
  gssize offset, strides[TDL_LOOP_AXES]; /* In bytes. */
} TdlLoopOperand;

/* Axes are merged where they can be, and go from the innermost: columns, rows, then the rest. */
typedef struct {
  int n_axes, sizes[TDL_LOOP_AXES];
  TdlLoopOperand operands[4]; /* a, b, output, c. */
  gboolean whole_rows;
} TdlRowLoop;

typedef void (*TdlRowFunc)(const TdlStep *step, const TdlRowArgs *args);

/* The axis along which a view is contiguous, or -1. */
int tdl_contiguous_axis(const TdlView *view);

/* Where cell `index` of a view lies, in row-major order, when the axes of a mask are left out. */
guint8 *tdl_view_cell(const TdlView *view, guint left_out, int index, guint8 *const *buffers);
/* Where matrix `index` of a view lies; its last two axes are a matrix's. */
guint8 *tdl_view_matrix(const TdlView *view, int index, guint8 *const *buffers);

/* For element-wise kernels. The inputs have the output's shape, and along the output's contiguous
 * axis their strides are 0 or 1. */
TdlRowLoop tdl_row_loop_element_wise(const TdlView *a, const TdlView *b, const TdlView *output);
TdlRowLoop tdl_row_loop_of_three(const TdlView *a, const TdlView *b, const TdlView *c,
                                 const TdlView *output);
/* For kernels that need whole rows: the axes of the mask, which make a run in the input. The
 * output has the same run, or size 1 there. */
TdlRowLoop tdl_row_loop_along(const TdlView *input, const TdlView *output, guint axes);

void tdl_row_loop_run(const TdlRowLoop *loop, const TdlShare *share, TdlRowFunc func,
                      const TdlStep *step);
