/* Depthwise convolution, a row at a time. */
#include <string.h>

#include "backend/cpu/layers/layer.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/processor.h"
#include "backend/cpu/weights.h"

typedef struct {
  TdlLayer layer;
  void (*kernel)(const TdlDepthwiseArgs *args);
  const TdlRowKernels *row_kernels;
  TdlDepthwiseArgs args; /* What is the same for every row. */
  TdlEpilogue epilogue;
  const guint8 *table;
  int input_height, row_dilation;
  /* A dilated window on all columns is a plain one on each set of every so many. */
  int phases;
  gboolean looks_ahead;
} Depthwise;

static void run_depthwise(const TdlLayer *layer, const TdlLayerJob *job) {
  const Depthwise *depthwise = (const Depthwise *)layer;
  const TdlDepthwiseArgs *whole = &depthwise->args;
  const int phases = depthwise->phases;
  TdlDepthwiseArgs args = *whole;
  args.epilogue = &depthwise->epilogue;
  args.input_stride = job->input.pixel_stride * phases;
  args.output_stride = job->output.pixel_stride * phases;

  for (int y = job->first_row; y < job->end_row; y++) {
    guint8 *output = tdl_row(&job->output, y);
    if (depthwise->looks_ahead && job->input.ring == G_MAXINT)
      args.upcoming = (guintptr)job->input.data +
                      (y * layer->stride - layer->pad + layer->extent) * job->input.row_stride;
    for (int phase = 0; phase < MIN(phases, whole->pixels); phase++) {
      for (int tap = 0; tap < args.height; tap++) {
        const int row = y * layer->stride - layer->pad + tap * depthwise->row_dilation;
        args.rows[tap] = row >= 0 && row < depthwise->input_height
                             ? tdl_row(&job->input, row) + phase * job->input.pixel_stride
                             : args.padding_row;
      }
      if (phases > 1) {
        args.input_width = tdl_divide_up(whole->input_width - phase, phases);
        args.pixels = tdl_divide_up(whole->pixels - phase, phases);
      }
      args.output = output + phase * job->output.pixel_stride;
      depthwise->kernel(&args);
    }
    if (depthwise->table != NULL)
      tdl_layer_translate(depthwise->row_kernels, depthwise->table, output,
                          job->output.pixel_stride, whole->pixels, whole->channels);
  }
}

static gboolean takes_depthwise(const TdlNode *node) {
  return node->op == TDL_OP_CONV && tdl_is_depthwise(node) && tdl_node_input(node, 3) == NULL &&
         node->inputs[0]->type.dtype == node->outputs[0]->type.dtype &&
         node->inputs[1]->type.shape.dims[2] <= TDL_MAX_DEPTHWISE_SIZE && tdl_conv_has_kernel(node);
}

static TdlDepthwiseShape shape_of(const TdlNode *node) {
  const TdlWindow *window = &node->attrs.conv.window;
  const int *kernel = node->inputs[1]->type.shape.dims;
  const int size = kernel[3], stride = window->stride[1], dilation = window->dilation[1];
  if (kernel[2] != size || (size != 3 && size != 5) || stride > 2 ||
      MAX(window->pad_before[1], window->pad_after[1]) > size / 2 * dilation ||
      (dilation > 1 && (stride > 1 || window->pad_before[1] % dilation != 0)))
    return TDL_DEPTHWISE_ANY;
  return (size == 3 ? TDL_DEPTHWISE_3X3 : TDL_DEPTHWISE_5X5) + (stride == 2);
}

static const void *pack(TdlBuilder *builder, const TdlWeights *weights, const TdlConvKernels *set,
                        int height, int width, gsize *size) {
  const int dot = set->dot, block_channels = set->lanes * dot, header = weights->is_float ? 1 : 2;
  const int row_groups = tdl_divide_up(height, dot);
  const gsize line = (gsize)block_channels * 4;
  const guint64 block_bytes = (header + (guint64)row_groups * width) * line;
  const guint64 bytes = block_bytes * tdl_divide_up(weights->outputs, block_channels);
  guint8 *packed = tdl_builder_allocate(builder, bytes);
  if (packed == NULL)
    return NULL;
  *size = (gsize)bytes;

  g_autofree int *places = tdl_try_alloc(weights->depth, sizeof(int), &builder->graph->error);
  if (places == NULL)
    return NULL;
  for (int i = 0; i < weights->depth; i++)
    places[i] = weights->is_float ? i : i % width * row_groups * dot + i / width;
  for (int channel = 0; channel < weights->outputs; channel++) {
    /* The order of vi_interleave(). */
    const int c = channel % block_channels;
    const int word = c / 4 % dot * set->lanes + c / (4 * dot) * 4 + c % 4;
    guint8 *lane = packed + channel / block_channels * block_bytes + word * sizeof(guint32);
    memcpy(lane, &weights->biases[channel], sizeof(guint32));
    if (!weights->is_float)
      memcpy(lane + line, &weights->scales[channel], sizeof(float));
    tdl_weights_pack(weights, channel, places, dot, lane + header * line, line);
  }
  for (guint8 *block = packed; block < packed + bytes; block += block_bytes)
    tdl_weights_split_words(set, block + header * line, (gsize)block_bytes - header * line);
  return packed;
}

static TdlLayer *build_depthwise(TdlBuilder *builder, const TdlLayerSpec *spec) {
  const TdlNode *node = spec->node;
  const TdlKernels *kernels = &builder->program->kernels;
  const TdlWindow *window = &node->attrs.conv.window;
  const int *in = node->inputs[0]->type.shape.dims, *kernel = node->inputs[1]->type.shape.dims;
  g_auto(TdlWeights) weights;
  if (!tdl_weights_read(&weights, node, &builder->graph->error))
    return NULL;
  const TdlConvKernels *set =
      tdl_choose_kernels(kernels, weights.is_float ? kernels->floats : kernels->integers, in[1],
                         TRUE, weights.fit_bytes);
  tdl_weights_shift_inputs(&weights, set, 0);
  const TdlDepthwiseShape shape = shape_of(node);
  const int phases = shape != TDL_DEPTHWISE_ANY ? window->dilation[1] : 1;
  const guint8 zero = (guint8)node->inputs[0]->type.quant.zero_point;

  TdlLayer layer = tdl_convolving_layer(node, run_depthwise);
  const void *packed = pack(builder, &weights, set, kernel[2], kernel[3], &layer.weight_bytes);
  const guint64 row_bytes = (guint64)in[3] * spec->input.pixel_stride + in[1] * sizeof(float);
  guint8 *padding_row = tdl_builder_allocate(builder, row_bytes);
  if (builder->graph->error != NULL)
    return NULL;
  memset(padding_row, zero, (gsize)row_bytes);
  g_autofree char *name =
      shape == TDL_DEPTHWISE_ANY
          ? g_strdup("")
          : g_strdup_printf("%dx%ds%d", kernel[2], kernel[3], window->stride[1]);
  layer.kernel =
      g_strdup_printf("depthwise%s_%s_%s", name, weights.is_float ? "f32" : "u8", set->name);

  Depthwise *depthwise = g_new(Depthwise, 1);
  *depthwise = (Depthwise){
      .layer = layer,
      .kernel = set->depthwise[shape],
      .row_kernels = kernels->rows,
      .args = {.padding_row = padding_row,
               .input_width = in[3],
               .pad_left = window->pad_before[1] / phases,
               .height = kernel[2],
               .width = kernel[3],
               .stride = window->stride[1],
               .dilation = window->dilation[1],
               .weights = packed,
               .pixels = node->outputs[0]->type.shape.dims[3],
               .channels = in[1],
               .input_zero = zero,
               .weight_offset = (gint8)(set->dot == 4 ? weights.offset : 0)},
      .epilogue = tdl_conv_epilogue(node),
      .table = tdl_layer_table(builder, spec),

      .input_height = in[2],
      .row_dilation = window->dilation[0],
      .phases = phases,
      .looks_ahead = phases == 1 && spec->input.pixel_stride == in[1] * (gssize)sizeof(float) &&
                     tdl_type_bytes(&node->inputs[0]->type) > tdl_processor_cache_bytes() / 2,
  };
  return &depthwise->layer;
}

const TdlLayerKind tdl_depthwise_layer = {takes_depthwise, build_depthwise, tdl_layer_takes_table};
