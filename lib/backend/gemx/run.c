/* Loads a program on a kernel and runs batches. Each context has device memory of its own, with the
 * weights in it, so one can move data while the other's launch runs. They share nothing that
 * changes. */
#include <string.h>

#include "backend/gemx/program.h"
#include "compile/convert.h"

typedef struct {
  TdlGemxChannel *channel;
  guint8 *scratch;
  double *row_scales;
  float *patch;
} Context;

typedef struct {
  TdlExecutable base;
  TdlGemxDialect dialect;
  Context contexts[TDL_GEMX_CONTEXTS];
} Executable;

/* One job under way. */
typedef struct {
  const TdlGemxProgram *program;
  TdlGemxDialect dialect;
  const Context *context;
  TdlJob *job;
} Run;

static void write_weights(const TdlGemxProgram *program, guint8 *memory) {
  for (guint s = 0; s < program->stages->len; s++) {
    const GPtrArray *layers = ((TdlGemxStage *)program->stages->pdata[s])->layers;
    for (guint i = 0; i < layers->len; i++) {
      const TdlGemxLayer *layer = layers->pdata[i];
      const TdlGemxWeights *weights = layer->weights;
      gint16 *b = tdl_gemx_at(memory, layer->product.b);
      for (gsize k = 0; k < weights->depth; k++)
        memcpy(b + k * layer->product.b.pitch, weights->b + k * weights->columns,
               weights->columns * sizeof *b);
    }
  }
  gint32 *half_steps = tdl_gemx_at(memory, program->half_steps);
  for (gsize i = 0; i < program->n_half_steps; i++)
    half_steps[i] = TDL_GEMX_HALF_STEP;
}

static gboolean open_context(Context *context, const TdlGemxProgram *program,
                             const TdlGemxKernel *kernel, GError **error) {
  if (!(context->scratch =
            tdl_aligned_alloc(program->scratch_bytes * program->base.max_batch, error)) ||
      !(context->row_scales = tdl_aligned_alloc(program->n_row_scales * sizeof(double), error)) ||
      !(context->patch = tdl_aligned_alloc(program->longest_row * sizeof(float), error)) ||
      !(context->channel = tdl_gemx_channel_new(kernel, program->pages, error)))
    return FALSE;
  write_weights(program, context->channel->memory);
  return tdl_gemx_channel_migrate(context->channel, error);
}

TdlExecutable *tdl_gemx_load(const TdlProgram *base, const TdlDevice *const *devices,
                             GError **error) {
  const TdlGemxProgram *program = (const TdlGemxProgram *)base;
  const TdlGemxKernel *kernel = devices[0]->handle;
  if (memcmp(&kernel->build, &program->build, sizeof program->build) != 0) {
    g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                        "the kernel is built unlike the one that the model was compiled for");
    return NULL;
  }
  Executable *executable = g_new(Executable, 1);
  *executable = (Executable){{base}, kernel->dialect};
  for (guint i = 0; i < TDL_GEMX_CONTEXTS; i++) {
    if (!open_context(&executable->contexts[i], program, kernel, error)) {
      tdl_gemx_unload(&executable->base);
      return NULL;
    }
  }
  return &executable->base;
}

void tdl_gemx_unload(TdlExecutable *executable) {
  for (guint i = 0; i < TDL_GEMX_CONTEXTS; i++) {
    Context *context = &((Executable *)executable)->contexts[i];
    g_clear_pointer(&context->channel, tdl_gemx_channel_free);
    tdl_aligned_free(context->scratch);
    tdl_aligned_free(context->row_scales);
    tdl_aligned_free(context->patch);
  }
  g_free(executable);
}

static void *data_of(const Run *run, const TdlGemxTensor *tensor, gsize frame) {
  const TdlGemxProgram *program = run->program;
  switch (tensor->place) {
  case TDL_GEMX_INPUT:
    return run->job->inputs[frame * program->base.n_inputs + tensor->index].data;
  case TDL_GEMX_OUTPUT:
    return run->job->outputs[frame * program->base.n_outputs + tensor->index].data;
  case TDL_GEMX_CONSTANT:
    return tensor->constant;
  default:
    return run->context->scratch + frame * program->scratch_bytes + tensor->lifetime.offset;
  }
}

static gboolean run_step(const Run *run, const TdlGemxStep *step, gsize frame) {
  TdlGemxTensor *const *operands = (TdlGemxTensor *const *)step->tensors->pdata;
  if (step->node == NULL) {
    tdl_convert(&operands[0]->port, &(TdlBinding){data_of(run, operands[0], frame)},
                &operands[1]->port, &(TdlBinding){data_of(run, operands[1], frame)});
    return TRUE;
  }
  g_autofree TdlTensor *tensors = g_new0(TdlTensor, step->tensors->len);
  for (guint i = 0; i < step->tensors->len; i++)
    if (operands[i] != NULL)
      tensors[i] = (TdlTensor){operands[i]->port.type, data_of(run, operands[i], frame)};
  return tdl_node_evaluate(step->node, tensors, tensors + step->node->n_inputs);
}

static gsize rows_of(const Run *run, const TdlGemxLayer *layer) {
  return layer->rows * run->job->batch;
}

static double *row_scales_of(const Run *run, const TdlGemxLayer *layer) {
  return run->context->row_scales + layer->head->first_row_scale;
}

/* Zeroes the rows that fill the last block, since another launch may have left its own there. */
static gboolean send_rows(const Run *run, TdlGemxMatrix matrix, gsize element_size, gsize rows,
                          gsize padded_rows, GError **error) {
  TdlGemxChannel *channel = run->context->channel;
  const gsize row_bytes = matrix.pitch * element_size;
  memset((guint8 *)tdl_gemx_at(channel->memory, matrix) + rows * row_bytes, 0,
         (padded_rows - rows) * row_bytes);
  return tdl_gemx_channel_send(channel, matrix.page, padded_rows * row_bytes, error);
}

static gboolean send_input(const Run *run, const TdlGemxLayer *layer, const TdlGemxProduct *product,
                           GError **error) {
  gint16 *a = tdl_gemx_at(run->context->channel->memory, product->a);
  double *scale = row_scales_of(run, layer);
  for (gsize frame = 0; frame < run->job->batch; frame++) {
    const float *input = data_of(run, layer->input, frame);
    for (gsize row = 0; row < layer->rows; row++, a += product->a.pitch)
      *scale++ =
          tdl_gemx_scale_row(tdl_gemx_gather_row(layer->node, input, row, run->context->patch),
                             layer->weights->depth, layer->least_row_scale, a);
  }
  return send_rows(run, product->a, sizeof *a, rows_of(run, layer), product->m, error);
}

static gboolean send_biases(const Run *run, const TdlGemxLayer *layer,
                            const TdlGemxProduct *product, GError **error) {
  gint32 *x = tdl_gemx_at(run->context->channel->memory, product->x);
  for (gsize row = 0; row < rows_of(run, layer); row++, x += product->x.pitch) {
    memset(x, 0, product->x.pitch * sizeof *x);
    tdl_gemx_scale_biases(layer->weights, row_scales_of(run, layer)[row], x);
  }
  return send_rows(run, product->x, sizeof *x, rows_of(run, layer), product->m, error);
}

static gboolean fetch_output(const Run *run, const TdlGemxLayer *layer, GError **error) {
  const TdlGemxMatrix matrix = layer->product.c;
  const gint16 *c = tdl_gemx_at(run->context->channel->memory, matrix);
  const double *scale = row_scales_of(run, layer);
  if (!tdl_gemx_channel_fetch(run->context->channel, matrix.page,
                              rows_of(run, layer) * matrix.pitch * sizeof *c, error))
    return FALSE;
  for (gsize frame = 0; frame < run->job->batch; frame++) {
    float *output = data_of(run, layer->output, frame);
    for (gsize row = 0; row < layer->rows; row++, c += matrix.pitch)
      tdl_gemx_unscale_row(layer->weights, &layer->node->activation, *scale++, c,
                           output + row * layer->weights->columns);
  }
  return TRUE;
}

static double cycles_of(const TdlGemxProduct *product) {
  return (double)product->m * product->k * product->n;
}

/* The layers share the launch's time, with its transfers, by their padded sizes. */
static void trace_launch(const Run *run, const GPtrArray *layers, const TdlGemxProduct *products,
                         gint64 start) {
  const double ns = (double)(tdl_now_ns() - start);
  double cycles = 0;
  for (guint i = 0; i < layers->len; i++)
    cycles += cycles_of(&products[i]);
  for (guint i = 0; i < layers->len; i++) {
    const TdlGemxProduct *product = &products[i];
    const TdlNode *node = ((const TdlGemxLayer *)layers->pdata[i])->node;
    const gint64 end = start + (gint64)(ns * cycles_of(product) / cycles);
    run->job->trace(run->job, &(TdlTraceEvent){node->name, product->fcn ? "fcn" : "gemm", "int16",
                                               start, end, tdl_node_macs(node),
                                               (guint64)product->m * (product->k + product->n) *
                                                   sizeof(gint16)});
    start = end;
  }
}

static gboolean run_launch(const Run *run, const GPtrArray *layers, GError **error) {
  const gint64 start = tdl_now_ns();
  TdlGemxProduct products[TDL_GEMX_SLOTS];
  for (guint i = 0; i < layers->len; i++) {
    const TdlGemxLayer *layer = layers->pdata[i];
    products[i] = layer->product;
    products[i].m = (guint32)tdl_gemx_round_up(rows_of(run, layer), run->program->build.block_m);
    if ((layer->input != NULL && !send_input(run, layer, &products[i], error)) ||
        (layer->weights->inner && !send_biases(run, layer, &products[i], error)))
      return FALSE;
  }
  TdlGemxDialect dialect = run->dialect;
  if (!tdl_gemx_channel_launch(run->context->channel, products, layers->len, &dialect, error))
    return FALSE;
  for (guint i = 0; i < layers->len; i++) {
    const TdlGemxLayer *layer = layers->pdata[i];
    if (layer->output != NULL && !fetch_output(run, layer, error))
      return FALSE;
  }
  if (run->job->trace != NULL)
    trace_launch(run, layers, products, start);
  return TRUE;
}

static gboolean run_steps(const Run *run, const GArray *steps, GError **error) {
  for (guint i = 0; i < steps->len; i++) {
    const TdlGemxStep *step = &g_array_index(steps, TdlGemxStep, i);
    const gint64 start = tdl_now_ns();
    for (gsize frame = 0; frame < run->job->batch; frame++)
      if (!run_step(run, step, frame))
        return tdl_fail_for_scratch(step->node->name, error);
    if (run->job->trace != NULL)
      run->job->trace(run->job, &(TdlTraceEvent){step->node ? step->node->name : "conversion",
                                                 "host", NULL, start, tdl_now_ns()});
  }
  return TRUE;
}

void tdl_gemx_run(TdlExecutable *base, TdlJob *job) {
  const Executable *executable = (const Executable *)base;
  const Run run = {(const TdlGemxProgram *)base->program, executable->dialect,
                   &executable->contexts[job->context], job};
  GError *error = NULL;
  for (guint i = 0; i < run.program->stages->len; i++) {
    const TdlGemxStage *stage = run.program->stages->pdata[i];
    if (job->cancelled != NULL && g_atomic_int_get(job->cancelled))
      break;
    if (!run_steps(&run, stage->steps, &error) ||
        (stage->layers->len > 0 && !run_launch(&run, stage->layers, &error)))
      break;
  }
  job->done(job, error);
}
