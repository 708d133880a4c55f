/* Attention with its two products in 16 bits. A head's keys and values are packed as the weights of
 * two dense layers, and a few queries at a time go through those and the softmax between them. */
#include "backend/cpu/steps/half_attention.h"

#include <string.h>

#include "backend/cpu/half_kernels.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/steps/row_loop.h"
#include "compile/convert.h"

/* The queries that are taken together: a multiple of every tile's rows, AMX's apart. */
#define QUERIES 24

/* A matrix of inputs by outputs, packed in scratch. */
typedef struct {
  TdlView view;
  int inputs, outputs, n_panels;
  gssize channel_bytes; /* Of a panel, for each of its outputs. */
  gsize offset;
  const gint32 *pixel_offsets;
} Factor;

typedef struct {
  TdlStep step;
  const TdlHalfKernels *set;
  const TdlRowKernels *kernels;
  TdlView queries, bias, output; /* These and the factors have the same leading axes. */
  Factor keys, values;
  gboolean has_bias, guarded;
  float scale;
  int heads, n_queries, block;
  gssize score_stride;
  /* Scratch starts with floats: a panel before it is narrowed, and then the scores. */
  gsize narrowed_offset;
} HalfAttention;

/* The rows of a matrix, from one on. The stride is in bytes. */
typedef struct {
  guint8 *data;
  gssize stride;
} Rows;

static Rows rows_of(const TdlView *view, int head, int first, const TdlShare *share) {
  const int row = view->shape.rank - 2;
  const gssize stride = view->strides[row] * (gssize)sizeof(float);
  return (Rows){tdl_view_matrix(view, head, share->buffers) + first * stride, stride};
}

static void pack(const HalfAttention *attention, const Factor *factor, float scale, int head,
                 const TdlShare *share) {
  const TdlHalfKernels *set = attention->set;
  const float *matrix = (const float *)rows_of(&factor->view, head, 0, share).data;
  const gssize *strides = &factor->view.strides[factor->view.shape.rank - 2];
  float *floats = (float *)share->scratch;
  for (int i = 0; i < factor->n_panels; i++) {
    const TdlPanel panel = tdl_panel(&set->products, factor->outputs, i);
    const int width = panel.vectors * set->products.lanes;
    memset(floats, 0, sizeof(float) * width * (panel.channels < width ? 1 + factor->inputs : 1));
    tdl_copy_strided(&TDL_SHAPE(factor->inputs, panel.channels), sizeof(float),
                     matrix + panel.first_channel * strides[1], strides, floats + width,
                     (gssize[]){width, 1});
    set->narrow_panel(&(TdlNarrowPanelArgs){
        floats, share->scratch + factor->offset + panel.first_channel * factor->channel_bytes,
        width, 1, factor->inputs, tdl_half_depth(set, factor->inputs), scale});
  }
}

/* The data of `addend` may be NULL. */
static void multiply(const HalfAttention *attention, const Factor *factor, Rows input, Rows addend,
                     Rows output, int count, guint8 *scratch) {
  const TdlHalfKernels *set = attention->set;
  TdlGemmArgs args = {.input = scratch + attention->narrowed_offset,
                      .pixel_offsets = factor->pixel_offsets,
                      .tap_offsets = &(gint32){0},
                      .pixels = count,
                      .taps = 1,
                      .depth = tdl_half_depth(set, factor->inputs),
                      .output_stride = output.stride,
                      .residual_stride = addend.stride,
                      .far_output = factor == &attention->values,
                      .epilogue = &(TdlEpilogue){.activation = {TDL_UNARY_NONE}}};
  set->narrow_pixels(&(TdlNarrowArgs){input.data, scratch + attention->narrowed_offset,
                                      input.stride, tdl_half_pixel_bytes(set, factor->inputs),
                                      count, factor->inputs, args.depth});
  for (int i = 0; i < factor->n_panels; i++) {
    const TdlPanel panel = tdl_panel(&set->products, factor->outputs, i);
    args.panel = scratch + factor->offset + panel.first_channel * factor->channel_bytes;
    args.channels = panel.channels;
    args.output = output.data + panel.first_channel * sizeof(float);
    args.residual = addend.data != NULL ? addend.data + panel.first_channel * sizeof(float) : NULL;
    set->products.gemm[panel.vectors - 1].run(&args);
  }
}

static void run_half_attention(const TdlStep *step, const TdlShare *share) {
  const HalfAttention *attention = (const HalfAttention *)step;
  const int blocks = tdl_divide_up(attention->n_queries, attention->block);
  const int start = tdl_share_start(attention->heads * blocks, share->part, share->parts);
  const int end = tdl_share_start(attention->heads * blocks, share->part + 1, share->parts);
  const Rows scores = {share->scratch, attention->score_stride}, none = {NULL};
  for (int job = start; job < end; job++) {
    const int head = job / blocks, first = job % blocks * attention->block;
    const int count = MIN(attention->block, attention->n_queries - first);
    if (job == start || first == 0) {
      pack(attention, &attention->keys, attention->scale, head, share);
      pack(attention, &attention->values, 1, head, share);
    }
    multiply(attention, &attention->keys, rows_of(&attention->queries, head, first, share),
             attention->has_bias ? rows_of(&attention->bias, head, first, share) : none, scores,
             count, share->scratch);
    attention->kernels->softmax(&(TdlRowArgs){.a = scores.data,
                                              .output = scores.data,
                                              .a_stride = scores.stride,
                                              .output_stride = scores.stride,
                                              .rows = count,
                                              .columns = attention->keys.outputs},
                                attention->guarded);
    multiply(attention, &attention->values, scores, none,
             rows_of(&attention->output, head, first, share), count, share->scratch);
  }
}

/* For a query, in float32 multiply-adds. Packing a head and a softmax along rows come on top. */
static double cost_of(const TdlHalfKernels *set, int n_queries, int depth, int n_keys, int width) {
  const double packing = 40.0 * (depth + width) * n_keys / n_queries;
  return tdl_half_cost(set, 1, depth, n_keys, 1) + tdl_half_cost(set, 1, n_keys, width, 1) +
         packing + 4.0 * n_keys + 100.0 * set->products.lanes;
}

static gboolean has_dense_rows(TdlBuilder *builder, const TdlValue *value, int columns) {
  const TdlView view = tdl_builder_view(builder, value);
  return view.strides[view.shape.rank - 1] == 1 && view.shape.dims[view.shape.rank - 1] == columns;
}

/* NULL if float32 is as quick. */
static const TdlHalfKernels *choose(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  const int row = node->outputs[0]->type.shape.rank - 2;
  const int *queries = node->inputs[0]->type.shape.dims + row;
  const int *values = node->inputs[2]->type.shape.dims + row;
  if (!node->allows_half || MAX(queries[1], values[0]) > TDL_MAX_HALF_INPUTS ||
      !has_dense_rows(builder, node->inputs[0], queries[1]) ||
      !has_dense_rows(builder, node->outputs[0], values[1]) ||
      (tdl_node_input(node, 3) != NULL && !has_dense_rows(builder, node->inputs[3], values[0])))
    return NULL;
  const TdlHalfKernels *best = NULL;
  const double float_cost = (double)(queries[1] + values[1]) * values[0];
  double lowest = G_MAXDOUBLE;
  for (const TdlHalfKernels *const *set = builder->program->kernels.halves; *set != NULL; set++) {
    const double cost = cost_of(*set, queries[0], queries[1], values[0], values[1]);
    if (cost < float_cost && tdl_half_rank(*set, cost) < lowest) {
      best = *set;
      lowest = tdl_half_rank(*set, cost);
    }
  }
  return best;
}

static TdlView with_heads(TdlBuilder *builder, const TdlValue *value, int rows) {
  const TdlView view = tdl_builder_view(builder, value);
  TdlShape shape = builder->node->outputs[0]->type.shape;
  shape.dims[shape.rank - 2] = rows;
  shape.dims[shape.rank - 1] = view.shape.dims[shape.rank - 1];
  tdl_builder_use(builder, &view);
  return tdl_view_broadcast(&view, &shape);
}

/* Returns where the next `bytes` of scratch start. */
static gsize take_scratch(TdlBuilder *builder, TdlStep *step, guint64 bytes) {
  const gsize start = step->scratch_bytes;
  if (tdl_builder_fits(builder, start + bytes))
    step->scratch_bytes = tdl_align_up(start + (gsize)bytes + TDL_OVERREAD);
  return start;
}

static Factor make_factor(TdlBuilder *builder, HalfAttention *attention, const TdlValue *value) {
  const TdlHalfKernels *set = attention->set;
  const int *dims = value->type.shape.dims + value->type.shape.rank - 2;
  gint32 *offsets = tdl_builder_allocate(builder, attention->block * sizeof(gint32));
  for (int i = 0; offsets != NULL && i < attention->block; i++)
    offsets[i] = (gint32)(i * tdl_half_pixel_bytes(set, dims[0]));
  const guint64 bytes = 4 * tdl_half_panel_rows(set, 1, dims[0]);
  return (Factor){with_heads(builder, value, dims[0]),
                  dims[0],
                  dims[1],
                  tdl_count_panels(&set->products, dims[1]),
                  (gssize)bytes,
                  take_scratch(builder, &attention->step, bytes * (dims[1] + set->products.lanes)),
                  offsets};
}

gboolean tdl_add_half_attention_steps(TdlBuilder *builder) {
  const TdlHalfKernels *set = choose(builder);
  if (set == NULL)
    return FALSE;
  const TdlNode *node = builder->node;
  const TdlShape *shape = &node->outputs[0]->type.shape;
  const int row = shape->rank - 2, *keys = node->inputs[1]->type.shape.dims + row;
  HalfAttention *attention = tdl_builder_add_step(builder, sizeof *attention, run_half_attention);
  TdlStage *stage =
      tdl_builder_add_stage(builder, "attention_%s_%s", set->type, set->products.name);
  stage->arithmetic = set->arithmetic;
  stage->macs = tdl_node_macs(node);
  attention->set = set;
  attention->kernels = builder->program->kernels.rows;
  attention->guarded = node->attrs.attention.guarded;
  attention->scale = node->attrs.attention.scale;
  attention->n_queries = shape->dims[row];
  attention->heads = (int)(tdl_shape_count(shape) / shape->dims[row] / shape->dims[row + 1]);
  attention->block = MAX(QUERIES, set->products.gemm[0].rows);
  attention->score_stride = (gssize)tdl_align_up(keys[1] * sizeof(float));

  const int longest = MAX(keys[0], keys[1]);
  const guint64 panel_bytes =
      ((guint64)longest + 1) * TDL_MAX_TILE_VECTORS * set->products.lanes * sizeof(float);
  take_scratch(builder, &attention->step,
               MAX(panel_bytes, (guint64)attention->block * attention->score_stride));
  attention->narrowed_offset = take_scratch(
      builder, &attention->step, (guint64)attention->block * tdl_half_pixel_bytes(set, longest));
  attention->keys = make_factor(builder, attention, node->inputs[1]);
  attention->values = make_factor(builder, attention, node->inputs[2]);
  attention->queries = with_heads(builder, node->inputs[0], attention->n_queries);
  attention->output = with_heads(builder, node->outputs[0], attention->n_queries);
  attention->has_bias = tdl_node_input(node, 3) != NULL;
  if (attention->has_bias)
    attention->bias = with_heads(builder, node->inputs[3], attention->n_queries);
  return TRUE;
}
