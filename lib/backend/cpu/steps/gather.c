/* The step that runs GATHER, GATHER_ELEMENTS and GATHER_ND. All three walk the output together with
 * a view of the indices, and one of the input that stands still along the indexed axes. */
#include <string.h>

#include "backend/cpu/builder.h"
#include "backend/cpu/steps/row_loop.h"
#include "compile/match.h"
#include "simd/unroll.h"

typedef struct {
  TdlStep step;
  TdlRowLoop loop;
  int element_size;
  gboolean wide_indices;
  /* The indexed axes, and the distance from one's index to the next one's. Strides are in bytes. */
  int n_axes, sizes[TDL_MAX_RANK];
  gssize strides[TDL_MAX_RANK], index_stride;
} GatherStep;

static inline gssize find_cell(const GatherStep *gather, const guint8 *indices) {
  gssize offset = 0;
  for (int i = 0; i < gather->n_axes; i++) {
    const void *at = indices + i * gather->index_stride;
    const gint64 index = gather->wide_indices ? *(const gint64 *)at : *(const gint32 *)at;
    const int size = gather->sizes[i];
    offset +=
        (gssize)(index < 0 ? MAX(index + size, 0) : MIN(index, size - 1)) * gather->strides[i];
  }
  return offset;
}

TDL_INLINE void gather_rows_of(const GatherStep *gather, const TdlRowArgs at, const gssize size) {
  const gssize step = gather->loop.operands[0].strides[0];
  const gssize index_step = gather->loop.operands[1].strides[0];
  for (int row = 0; row < at.rows; row++) {
    const guint8 *from = at.a + row * at.a_stride, *indices = at.b + row * at.b_stride;
    guint8 *to = at.output + row * at.output_stride;
    const gssize first = find_cell(gather, indices);
    if (at.b_repeats && step == size) {
      memcpy(to, from + first, at.columns * size);
    } else if (at.b_repeats) {
      for (int i = 0; i < at.columns; i++)
        memcpy(to + i * size, from + first + i * step, size);
    } else {
      for (int i = 0; i < at.columns; i++)
        memcpy(to + i * size, from + find_cell(gather, indices + i * index_step) + i * step, size);
    }
  }
}

static void gather_rows(const TdlStep *step, const TdlRowArgs *args) {
  const GatherStep *gather = (const GatherStep *)step;
  if (gather->element_size == 1)
    gather_rows_of(gather, *args, 1);
  else if (gather->element_size == 4)
    gather_rows_of(gather, *args, 4);
  else
    gather_rows_of(gather, *args, gather->element_size);
}

static void run_gather(const TdlStep *step, const TdlShare *share) {
  tdl_row_loop_run(&((const GatherStep *)step)->loop, share, gather_rows, step);
}

gboolean tdl_gather_has_kernel(const TdlNode *node) {
  if (node->op != TDL_OP_GATHER && node->op != TDL_OP_GATHER_ELEMENTS &&
      node->op != TDL_OP_GATHER_ND)
    return FALSE;
  const TdlDType index = node->inputs[1]->type.dtype;
  return (index == TDL_I64 || index == TDL_I32) && node->inputs[0]->channels == NULL &&
         tdl_same_elements(&node->inputs[0]->type, &node->outputs[0]->type);
}

static void copy_strides(TdlView *to, int at, const TdlView *from, int first, int end) {
  for (int axis = first; axis < end; axis++)
    to->strides[at++] = from->strides[axis];
}

void tdl_add_gather_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  const TdlView x = tdl_builder_view(builder, node->inputs[0]);
  const TdlView indices = tdl_builder_view(builder, node->inputs[1]);
  const TdlView output = tdl_builder_view(builder, node->outputs[0]);
  GatherStep *gather = tdl_builder_add_step(builder, sizeof *gather, run_gather);
  TdlView cells = {x.buffer, x.offset, x.element_size, output.shape};
  TdlView picks = {indices.buffer, indices.offset, indices.element_size, output.shape};

  const int rank = indices.shape.rank, batch = node->attrs.gather.batch_dims;
  int first = node->op == TDL_OP_GATHER_ELEMENTS ? node->attrs.axis : node->attrs.gather.axis;
  gather->n_axes = 1;
  if (node->op == TDL_OP_GATHER_ND) {
    first = batch;
    gather->n_axes = indices.shape.dims[rank - 1];
    gather->index_stride = indices.strides[rank - 1] * indices.element_size;
    copy_strides(&picks, 0, &indices, 0, rank - 1);
  } else if (node->op == TDL_OP_GATHER) {
    copy_strides(&picks, 0, &indices, 0, batch);
    copy_strides(&picks, first, &indices, batch, rank);
  } else {
    copy_strides(&picks, 0, &indices, 0, rank);
  }
  const int end = first + gather->n_axes;
  copy_strides(&cells, 0, &x, 0, first);
  copy_strides(&cells, output.shape.rank - (x.shape.rank - end), &x, end, x.shape.rank);
  for (int i = 0; i < gather->n_axes; i++) {
    gather->sizes[i] = x.shape.dims[first + i];
    gather->strides[i] = x.strides[first + i] * x.element_size;
  }
  gather->element_size = x.element_size;
  gather->wide_indices = indices.element_size == sizeof(gint64);
  gather->loop = tdl_row_loop_element_wise(&cells, &picks, &output);

  tdl_builder_add_stage(builder, "%s_copy", tdl_op_name(node->op));
  tdl_builder_use(builder, &x);
  tdl_builder_use(builder, &indices);
  tdl_builder_use(builder, &output);
}
