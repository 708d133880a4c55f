/* The step that runs fused attention. A job is a panel of one head's queries. The head's keys and
 * values are first gathered in scratch, since in a model their rows lie a page or so apart. */
#include <string.h>

#include "backend/cpu/builder.h"
#include "backend/cpu/steps/half_attention.h"
#include "backend/cpu/steps/row_loop.h"
#include "compile/convert.h"

/* Of the weights of a block of keys: half of a small first-level cache. */
#define BLOCK_BYTES (16 << 10)

typedef struct {
  TdlStep step;
  const TdlRowKernels *kernels;
  TdlView queries, keys, values, bias, output; /* With the same leading axes. */
  gboolean has_bias;
  int heads, vectors, panels;
  TdlAttentionArgs args;                                               /* Without addresses. */
  gsize values_offset, queries_offset, results_offset, weights_offset; /* In scratch. */
} AttentionStep;

/* A matrix of a view, with its strides. */
typedef struct {
  float *data;
  const gssize *strides;
} Matrix;

static Matrix matrix_of(const TdlView *view, int head, const TdlShare *share) {
  const int row = view->shape.rank - 2;
  return (Matrix){(float *)tdl_view_matrix(view, head, share->buffers), &view->strides[row]};
}

static void run_panel(const AttentionStep *attention, const TdlShare *share, int head, int panel,
                      TdlAttentionArgs *args) {
  const int lanes = attention->kernels->lanes;
  const int n_queries = attention->output.shape.dims[attention->output.shape.rank - 2];
  const int first_vector = tdl_share_start(attention->vectors, panel, attention->panels);
  args->vectors = tdl_share_start(attention->vectors, panel + 1, attention->panels) - first_vector;
  const int first = first_vector * lanes, width = args->vectors * lanes;
  const int count = MIN(width, n_queries - first);
  const gssize turned[] = {1, width};

  const Matrix queries = matrix_of(&attention->queries, head, share);
  if (count < width)
    memset(args->queries, 0, sizeof(float) * width * args->depth);
  tdl_copy_strided(&TDL_SHAPE(count, args->depth), sizeof(float),
                   queries.data + first * queries.strides[0], queries.strides, args->queries,
                   turned);
  if (attention->has_bias) {
    const Matrix bias = matrix_of(&attention->bias, head, share);
    args->bias = bias.data + first * bias.strides[0];
    args->bias_stride = bias.strides[1];
    args->bias_repeats = bias.strides[0] != 1;
  }
  attention->kernels->attend(args);
  const Matrix output = matrix_of(&attention->output, head, share);
  tdl_copy_strided(&TDL_SHAPE(count, args->value_depth), sizeof(float), args->results, turned,
                   output.data + first * output.strides[0], output.strides);
}

static void run_attention(const TdlStep *step, const TdlShare *share) {
  const AttentionStep *attention = (const AttentionStep *)step;
  float *keys = (float *)share->scratch;
  float *values = (float *)(share->scratch + attention->values_offset);
  TdlAttentionArgs args = attention->args;
  args.keys = keys;
  args.values = values;
  args.queries = (float *)(share->scratch + attention->queries_offset);
  args.results = (float *)(share->scratch + attention->results_offset);
  args.weights = (float *)(share->scratch + attention->weights_offset);

  const int jobs = attention->heads * attention->panels;
  const int start = tdl_share_start(jobs, share->part, share->parts);
  for (int job = start; job < tdl_share_start(jobs, share->part + 1, share->parts); job++) {
    const int head = job / attention->panels, panel = job % attention->panels;
    if (job == start || panel == 0) {
      Matrix from = matrix_of(&attention->keys, head, share);
      tdl_copy_strided(&TDL_SHAPE(args.depth, args.n_keys), sizeof(float), from.data, from.strides,
                       keys, (gssize[]){1, args.depth});
      from = matrix_of(&attention->values, head, share);
      tdl_copy_strided(&TDL_SHAPE(args.n_keys, args.value_depth), sizeof(float), from.data,
                       from.strides, values, (gssize[]){args.value_depth, 1});
    }
    run_panel(attention, share, head, panel, &args);
  }
}

static TdlView with_heads_of(const TdlView *view, TdlShape shape, int rows, int columns) {
  shape.dims[shape.rank - 2] = rows;
  shape.dims[shape.rank - 1] = columns;
  return tdl_view_broadcast(view, &shape);
}

/* The kernel reads a bias along the queries. */
static TdlView bias_view(TdlBuilder *builder, const TdlValue *bias) {
  const TdlView view = tdl_builder_view(builder, bias);
  const int row = view.shape.rank - 2;
  if (view.shape.dims[row] == 1 || view.strides[row] == 0 || view.strides[row] == 1)
    return view;
  return tdl_builder_rearrange(
      builder, &view, tdl_order_with_inner(TDL_ORDER_ROW_MAJOR, view.shape.rank, 1u << row));
}

static void lay_out_scratch(TdlBuilder *builder, AttentionStep *attention) {
  TdlAttentionArgs *args = &attention->args;
  const int line = TDL_ATTENTION_VECTORS * attention->kernels->lanes * (int)sizeof(float);
  const int tiles = tdl_divide_up(args->n_keys, TDL_ATTENTION_ROWS);
  const int blocks = tdl_divide_up(tiles, BLOCK_BYTES / line / TDL_ATTENTION_ROWS);
  args->block = tdl_divide_up(tiles, blocks) * TDL_ATTENTION_ROWS;

  const guint64 key_bytes = ((guint64)args->n_keys + TDL_ATTENTION_ROWS) * sizeof(float);
  const guint64 sizes[] = {
      key_bytes * args->depth, key_bytes * args->value_depth, (guint64)line * args->depth,
      line * ((guint64)args->value_depth + TDL_ATTENTION_ROWS), (guint64)line * args->block};
  gsize *const ends[] = {&attention->values_offset, &attention->queries_offset,
                         &attention->results_offset, &attention->weights_offset,
                         &attention->step.scratch_bytes};
  for (gsize i = 0, end = 0; i < G_N_ELEMENTS(sizes) && tdl_builder_fits(builder, end + sizes[i]);
       i++)
    *ends[i] = end = tdl_align_up(end + (gsize)sizes[i]);
}

void tdl_add_attention_steps(TdlBuilder *builder) {
  if (tdl_add_half_attention_steps(builder))
    return;
  const TdlNode *node = builder->node;
  const TdlView output = tdl_builder_view(builder, node->outputs[0]);
  const TdlView keys = tdl_builder_view(builder, node->inputs[1]);
  const TdlView values = tdl_builder_view(builder, node->inputs[2]);
  const gboolean has_bias = tdl_node_input(node, 3) != NULL;
  const TdlView bias = has_bias ? bias_view(builder, node->inputs[3]) : keys;
  const int row = output.shape.rank - 2, n_queries = output.shape.dims[row];

  AttentionStep *attention = tdl_builder_add_step(builder, sizeof *attention, run_attention);
  const TdlAttentionArgs args = {.n_keys = keys.shape.dims[row + 1],
                                 .depth = keys.shape.dims[row],
                                 .value_depth = output.shape.dims[row + 1],
                                 .scale = node->attrs.attention.scale,
                                 .guarded = node->attrs.attention.guarded};
  attention->args = args;
  attention->kernels = builder->program->kernels.rows;
  attention->queries = tdl_builder_view(builder, node->inputs[0]);
  attention->keys = with_heads_of(&keys, output.shape, args.depth, args.n_keys);
  attention->values = with_heads_of(&values, output.shape, args.n_keys, args.value_depth);
  attention->bias = with_heads_of(&bias, output.shape, n_queries, args.n_keys);
  attention->has_bias = has_bias;
  attention->output = output;
  attention->heads = (int)(tdl_shape_count(&output.shape) / n_queries / args.value_depth);
  attention->vectors = tdl_divide_up(n_queries, attention->kernels->lanes);
  attention->panels = tdl_divide_up(attention->vectors, TDL_ATTENTION_VECTORS);
  lay_out_scratch(builder, attention);

  TdlStage *stage = tdl_builder_add_stage(builder, "attention_f32_%s", attention->kernels->name);
  stage->arithmetic = "float32";
  stage->macs = tdl_node_macs(node);
  tdl_builder_use(builder, &attention->queries);
  tdl_builder_use(builder, &keys);
  tdl_builder_use(builder, &values);
  if (has_bias)
    tdl_builder_use(builder, &bias);
  tdl_builder_use(builder, &output);
}
