/* Compiles a layer group: passes, then the schedule, then every matrix's place in device memory. */
#include "backend/gemx/program.h"

#include "compile/passes/passes.h"

#define USUAL_BATCH 4
#define LARGEST_BATCH 1024
/* Of one context. A batch is cut down to stay within the first, and one frame must fit the second.
 */
#define USUAL_BYTES ((guint64)256 << 20)
#define MOST_BYTES ((guint64)1 << 30)

/* The published images. */
static const TdlGemxBuild usual_build = {TDL_GEMX_USUAL_BLOCK, TDL_GEMX_USUAL_BLOCK,
                                         TDL_GEMX_USUAL_BLOCK, .fcn = TRUE, .repeats_rows = TRUE};

static TdlValue *fuse_activation(TdlGraph *graph, TdlNode *node) {
  const TdlValue *x = node->op == TDL_OP_UNARY ? node->inputs[0] : NULL;
  const TdlNode *layer = x != NULL && tdl_value_only_user(x) != NULL ? x->producer : NULL;
  if (layer == NULL || !tdl_gemx_is_layer(layer) || tdl_gemx_refuses(graph, node) != NULL)
    return NULL;
  TdlNodeSpec spec = tdl_node_spec(layer);
  spec.activation = node->attrs.unary;
  tdl_graph_set_origin_node(graph, layer);
  return tdl_graph_add_node(graph, &spec);
}

static void place_weights(TdlGemxProgram *program, TdlGemxLayer *layer, guint64 *next_page) {
  const TdlGemxBuild *build = &program->build;
  const TdlGemxWeights *weights = layer->weights;
  TdlGemxProduct *product = &layer->product;
  *product = (TdlGemxProduct){.fcn = build->fcn,
                              .m = (guint32)tdl_gemx_round_up(
                                  (guint64)layer->rows * program->base.max_batch, build->block_m),
                              .k = (guint32)tdl_gemx_round_up(weights->depth, build->block_k),
                              .n = (guint32)tdl_gemx_round_up(weights->columns, build->block_n),
                              .scale = weights->scale,
                              .slope = weights->slope};
  product->b = tdl_gemx_place(next_page, product->k, product->n, sizeof(gint16));
  const guint64 half_steps = (guint64)product->n * (build->repeats_rows ? 1 : product->m);
  if (!weights->inner)
    program->n_half_steps = (gsize)CLAMP(half_steps, program->n_half_steps, MOST_BYTES);
  program->longest_row = MAX(program->longest_row, weights->depth);
}

/* Whatever lies in the padding of A meets zeros in B. */
static void place_operands(TdlGemxProgram *program, TdlGemxLayer *layer, guint64 *next_page) {
  TdlGemxProduct *product = &layer->product;
  product->a = layer->source != NULL
                   ? layer->source->product.c
                   : tdl_gemx_place(next_page, product->m, product->k, sizeof(gint16));
  guint32 pitch = product->n;
  if (layer->weights->inner) {
    pitch = MAX(pitch, tdl_gemx_round_up(layer->weights->columns, program->build.block_k));
    product->x = tdl_gemx_place(next_page, product->m, product->n, sizeof(gint32));
  } else {
    product->x =
        (TdlGemxMatrix){program->half_steps.page, program->build.repeats_rows ? 0 : product->n};
  }
  product->c = tdl_gemx_place(next_page, product->m, pitch, sizeof(gint16));
}

/* Lays device memory out for the program's largest batch, and returns its bytes. */
static guint64 lay_out(TdlGemxProgram *program) {
  const GPtrArray *stages = program->stages;
  guint64 resident = TDL_GEMX_FIRST_DATA_PAGE;
  program->n_half_steps = program->n_row_scales = 0;
  for (guint s = 0; s < stages->len; s++) {
    const GPtrArray *layers = ((TdlGemxStage *)stages->pdata[s])->layers;
    for (guint i = 0; i < layers->len; i++)
      place_weights(program, layers->pdata[i], &resident);
  }
  program->base.weight_bytes = (gsize)((resident - TDL_GEMX_FIRST_DATA_PAGE) * TDL_GEMX_PAGE);
  program->half_steps = tdl_gemx_place(&resident, program->n_half_steps, 1, sizeof(gint32));

  guint64 pages = resident;
  for (guint s = 0; s < stages->len; s++) {
    const GPtrArray *layers = ((TdlGemxStage *)stages->pdata[s])->layers;
    guint64 next_page = resident;
    gsize row_scales = 0;
    for (guint i = 0; i < layers->len; i++) {
      TdlGemxLayer *layer = layers->pdata[i];
      place_operands(program, layer, &next_page);
      layer->first_row_scale = row_scales;
      row_scales += layer->source == NULL ? layer->product.m : 0;
    }
    pages = MAX(pages, next_page);
    program->n_row_scales = MAX(program->n_row_scales, row_scales);
  }
  program->pages = (gsize)pages;
  return pages * TDL_GEMX_PAGE;
}

static guint64 plan_scratch(const TdlGemxProgram *program) {
  g_autoptr(GPtrArray) lifetimes = g_ptr_array_new();
  for (guint i = 0; i < program->tensors->len; i++) {
    TdlGemxTensor *tensor = program->tensors->pdata[i];
    if (tensor->place == TDL_GEMX_SCRATCH)
      g_ptr_array_add(lifetimes, &tensor->lifetime);
  }
  return tdl_gemx_round_up(
      tdl_plan_memory((TdlLifetime **)lifetimes->pdata, lifetimes->len, TDL_ALIGNMENT),
      TDL_ALIGNMENT);
}

static gboolean fit_batch(TdlGemxProgram *program, guint wanted, GError **error) {
  TdlProgram *base = &program->base;
  const guint64 scratch = plan_scratch(program);
  base->max_batch = 1;
  const guint64 one_frame = lay_out(program) + scratch;
  if (one_frame > MOST_BYTES) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                "a group of layers needs %" G_GUINT64_FORMAT " MiB on the FPGA, and the limit is "
                "%d MiB; give some to the CPU with layer-map",
                one_frame >> 20, (int)(MOST_BYTES >> 20));
    return FALSE;
  }
  /* It grows in steps, so that no size on the way can overflow. */
  guint fitting = 1;
  while (fitting < wanted) {
    base->max_batch = MIN(2 * fitting, wanted);
    if (lay_out(program) + scratch * base->max_batch > base->weight_bytes + USUAL_BYTES)
      break;
    fitting = base->max_batch;
  }
  base->max_batch = fitting;
  program->scratch_bytes = (gsize)scratch;
  base->working_bytes = (gsize)(TDL_GEMX_CONTEXTS * (lay_out(program) + scratch * fitting));
  return TRUE;
}

static void dump_product(GString *text, const TdlGemxLayer *layer) {
  const TdlGemxProduct *p = &layer->product;
  g_string_append_printf(text, "  %s %ux%ux%u, pages A %u B %u X %u C %u, times %d >> %d",
                         p->fcn ? "fcn" : "gemm", p->m, p->k, p->n, p->a.page, p->b.page, p->x.page,
                         p->c.page, p->scale.factor, p->scale.shift);
  if (p->fcn)
    g_string_append_printf(text, ", slope %d >> %d", p->slope.factor, p->slope.shift);
  g_string_append_printf(text, ": %s\n", layer->node->name);
}

static void dump_instructions(const TdlGemxProgram *program, const TdlCompileOptions *options) {
  g_autoptr(GString) text = g_string_new("");
  for (guint s = 0; s < program->stages->len; s++) {
    const GPtrArray *layers = ((TdlGemxStage *)program->stages->pdata[s])->layers;
    if (layers->len > 0)
      g_string_append_printf(text, "launch %u, for %u frames\n", s, program->base.max_batch);
    for (guint i = 0; i < layers->len; i++)
      dump_product(text, layers->pdata[i]);
  }
  options->dump_text("instructions", text->str, options->user_data);
}

static guint64 weight_bytes_of(const TdlGraph *graph) {
  guint64 bytes = 0;
  TDL_FOR_EACH_NODE (node, graph) {
    const TdlGemxSizes sizes = tdl_gemx_is_layer(node) ? tdl_gemx_sizes(node) : (TdlGemxSizes){0};
    bytes += (guint64)sizes.columns * (sizes.depth * sizeof(gint16) + 2 * sizeof(double));
  }
  return bytes;
}

TdlProgram *tdl_gemx_compile(const TdlBackend *backend, TdlGraph *graph,
                             const TdlCompileOptions *options, GError **error) {
  static const TdlPass passes[] = {
      {"fold-affine", tdl_rule_fold_affine},
      {"fuse-activations", fuse_activation},
  };
  if (!tdl_run_passes(graph, passes, G_N_ELEMENTS(passes), options, error) ||
      !tdl_has_memory(weight_bytes_of(graph), error)) {
    tdl_graph_free(graph);
    return NULL;
  }
  const TdlGemxKernel *kernel = options->device != NULL ? options->device->handle : NULL;
  TdlGemxProgram *program = g_new(TdlGemxProgram, 1);
  *program = (TdlGemxProgram){{backend}, graph, kernel ? kernel->build : usual_build};
  tdl_gemx_schedule(program);
  if (!fit_batch(program, options->batch > 0 ? MIN(options->batch, LARGEST_BATCH) : USUAL_BATCH,
                 error)) {
    tdl_gemx_program_free(&program->base);
    return NULL;
  }
  if (options->dump_text != NULL)
    dump_instructions(program, options);
  return &program->base;
}

void tdl_gemx_program_free(TdlProgram *base) {
  TdlGemxProgram *program = (TdlGemxProgram *)base;
  g_ptr_array_unref(program->stages);
  g_ptr_array_unref(program->tensors);
  tdl_graph_free(program->graph);
  g_free(base->inputs);
  g_free(base->outputs);
  g_free(program);
}
