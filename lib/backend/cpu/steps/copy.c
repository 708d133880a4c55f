/* The step that moves elements from one view to another. */
#include "backend/cpu/builder.h"
#include "compile/convert.h"
#include "graph/axes.h"

typedef struct {
  TdlStep step;
  TdlView from, to;
  int split_axis;
  const TdlRowKernels *kernels;
} CopyStep;

/* Takes the longest axis out of a walk, which may have none. */
static TdlAxis take_longest(TdlAxes *walk) {
  if (walk->rank == 0)
    return (TdlAxis){.count = 1};
  int longest = 0;
  for (int i = 1; i < walk->rank; i++)
    longest = walk->axes[i].count > walk->axes[longest].count ? i : longest;
  const TdlAxis axis = walk->axes[longest];
  walk->axes[longest] = walk->axes[--walk->rank];
  return axis;
}

/* Copies bytes that are to be interleaved in pairs or taken apart; returns FALSE for any others. */
static gboolean shuffle_bytes(const TdlRowKernels *kernels, const TdlView *from, const TdlView *to,
                              guint8 *const *buffers) {
  if (to->element_size != 1 || tdl_view_bytes(to) == 0)
    return FALSE;
  TdlAxes walk = tdl_axes_collapse(&to->shape, 1, from->strides, 1, to->strides);
  if (walk.rank == 0 || walk.axes[walk.rank - 1].target != 1)
    return FALSE;
  const TdlAxis inner = walk.axes[--walk.rank];
  const gboolean zips = inner.count == 2 && walk.rank > 0 && walk.axes[walk.rank - 1].source == 1 &&
                        walk.axes[walk.rank - 1].target == 2;
  if (!zips && inner.source != 2)
    return FALSE;
  const TdlAxis columns = zips ? walk.axes[--walk.rank] : inner, rows = take_longest(&walk);
  TdlCursor cursor = {0};
  do {
    const guint8 *source = tdl_view_data(from, buffers) + cursor.source;
    (zips ? kernels->zip
          : kernels->unzip)(&(TdlRowArgs){.a = source,
                                          .b = source + inner.source * zips,
                                          .output = tdl_view_data(to, buffers) + cursor.target,
                                          .a_stride = rows.source,
                                          .b_stride = rows.source,
                                          .output_stride = rows.target,
                                          .rows = (int)rows.count,
                                          .columns = (int)columns.count});
  } while (tdl_cursor_next(&cursor, &walk));
  return TRUE;
}

static void run_copy(const TdlStep *step, const TdlShare *share) {
  const CopyStep *copy = (const CopyStep *)step;
  TdlView from = copy->from, to = copy->to;
  if (copy->split_axis >= 0) {
    const int size = to.shape.dims[copy->split_axis];
    const int start = tdl_share_start(size, share->part, share->parts);
    const int end = tdl_share_start(size, share->part + 1, share->parts);
    from = tdl_view_part(&from, copy->split_axis, start, end - start);
    to = tdl_view_part(&to, copy->split_axis, start, end - start);
  } else if (share->part > 0) {
    return;
  }
  if (!shuffle_bytes(copy->kernels, &from, &to, share->buffers))
    tdl_copy_strided(&to.shape, to.element_size, tdl_view_data(&from, share->buffers), from.strides,
                     tdl_view_data(&to, share->buffers), to.strides);
}

void tdl_builder_copy(TdlBuilder *builder, const TdlView *from, const TdlView *to) {
  if (tdl_view_bytes(to) == 0)
    return;
  CopyStep *copy = tdl_builder_add_step(builder, sizeof *copy, run_copy);
  copy->from = *from;
  copy->to = *to;
  copy->split_axis = -1;
  copy->kernels = builder->program->kernels.rows;
  const TdlOrder order = tdl_view_order(to);
  for (int i = to->shape.rank - 1; i >= 0 && builder->program->gang > 1; i--)
    if (to->shape.dims[order.axes[i]] >= builder->program->gang)
      copy->split_axis = order.axes[i];
  tdl_builder_add_stage(builder, "copy");
  tdl_builder_use(builder, from);
  tdl_builder_use(builder, to);
}
