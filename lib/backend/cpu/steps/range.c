/* The steps that find the least and the largest of all of a tensor in one pass, as dynamic
 * quantisation needs them. Each thread searches a part, and a second step joins what they found. */
#include "backend/cpu/builder.h"
#include "compile/match.h"

typedef struct {
  TdlStep step;
  const TdlRowKernels *kernels;
  TdlView input, ranges, ends[2];
} RangeStep;

static void search_part(const TdlStep *step, const TdlShare *share) {
  const RangeStep *range = (const RangeStep *)step;
  const int count = (int)tdl_shape_count(&range->input.shape), parts = range->ranges.shape.dims[0];
  const float *input = (const float *)tdl_view_data(&range->input, share->buffers);
  float(*ranges)[2] = (float(*)[2])tdl_view_data(&range->ranges, share->buffers);
  for (int part = share->part; part < parts; part += share->parts) {
    const int start = tdl_share_start(count, part, parts);
    ranges[part][0] = INFINITY;
    ranges[part][1] = -INFINITY;
    range->kernels->find_range(
        &(TdlRowArgs){.a = (const guint8 *)(input + start),
                      .rows = 1,
                      .columns = tdl_share_start(count, part + 1, parts) - start},
        ranges[part]);
  }
}

static void join_parts(const TdlStep *step, const TdlShare *share) {
  const RangeStep *range = (const RangeStep *)step;
  if (share->part > 0)
    return;
  const float *ranges = (const float *)tdl_view_data(&range->ranges, share->buffers);
  float least = INFINITY, largest = -INFINITY;
  for (int part = 0; part < range->ranges.shape.dims[0]; part++, ranges += 2) {
    least = MIN(least, ranges[0]);
    largest = MAX(largest, ranges[1]);
  }
  *(float *)tdl_view_data(&range->ends[0], share->buffers) = least;
  *(float *)tdl_view_data(&range->ends[1], share->buffers) = largest;
}

static gboolean finds_end(const TdlBuilder *builder, const TdlNode *node, TdlReduceKind kind) {
  return node->op == TDL_OP_REDUCE && node->attrs.reduce.kind == kind &&
         tdl_all_values(node, tdl_is_float) &&
         tdl_shape_count(&node->outputs[0]->type.shape) == 1 &&
         !builder->slots[node->outputs[0]->id].written;
}

static void add_step(TdlBuilder *builder, RangeStep range,
                     void (*run)(const TdlStep *, const TdlShare *)) {
  RangeStep *added = tdl_builder_add_step(builder, sizeof range, run);
  range.step = added->step;
  *added = range;
  tdl_builder_add_stage(builder, "range_f32_%s", range.kernels->name);
  tdl_builder_use(builder, &range.ranges);
}

gboolean tdl_add_range_steps(TdlBuilder *builder) {
  /* Exporters put the two side by side, but for a reshape. */
  enum { MOST_NODES_BETWEEN = 3 };
  const TdlNode *least = builder->node, *largest = least->next;
  if (!finds_end(builder, least, TDL_REDUCE_MIN))
    return FALSE;
  for (int i = 0; i < MOST_NODES_BETWEEN && largest != NULL && largest->op != TDL_OP_REDUCE; i++)
    largest = largest->next;
  if (largest == NULL || !finds_end(builder, largest, TDL_REDUCE_MAX) ||
      largest->inputs[0] != least->inputs[0])
    return FALSE;

  TdlView input = tdl_builder_view(builder, least->inputs[0]);
  const TdlOrder order = tdl_view_order(&input);
  if (!tdl_view_has_run(&input, order, (1u << input.shape.rank) - 1))
    input = tdl_builder_rearrange(builder, &input, order);
  const TdlType ranges = {TDL_F32, TDL_SHAPE(builder->program->gang, 2)};
  const RangeStep range = {.kernels = builder->program->kernels.rows,
                           .input = input,
                           .ranges = tdl_builder_new_view(builder, &ranges, TDL_ORDER_ROW_MAJOR),
                           .ends = {tdl_builder_view(builder, least->outputs[0]),
                                    tdl_builder_view(builder, largest->outputs[0])}};
  add_step(builder, range, search_part);
  tdl_builder_use(builder, &input);
  add_step(builder, range, join_parts);
  tdl_builder_use(builder, &range.ends[0]);
  tdl_builder_use(builder, &range.ends[1]);
  builder->slots[largest->outputs[0]->id].written = TRUE;
  return TRUE;
}
