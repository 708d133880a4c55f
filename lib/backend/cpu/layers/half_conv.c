/* Float convolution with its products in 16 bits. A block of output pixels has its inputs narrowed
 * into scratch, padding included, and then goes through each panel of weights. Where pixels have
 * few channels, the run of them under a row of the window is narrowed as one. */
#include <math.h>
#include <string.h>

#include "backend/cpu/half_kernels.h"
#include "backend/cpu/layers/layer.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/weights.h"
#include "compile/convert.h"
#include "compile/match.h"

/* Weights that stay in the first-level cache beside a block, and in the second. */
#define SMALL_WEIGHT_BYTES (16 << 10)
#define LARGE_WEIGHT_BYTES (384 << 10)
/* The narrowed inputs of a block for those two, and for weights that are fetched again for each. */
#define SMALL_BLOCK_BYTES (8 << 10)
#define MEDIUM_BLOCK_BYTES (64 << 10)
#define LARGE_BLOCK_BYTES (448 << 10)
/* A multiple of every tile's rows. */
#define BLOCK_MULTIPLE 24
#define MOST_RUN_INPUTS 256
#define EARLY_SIDE 100
#define EARLY_CHANNELS 64
#define OUTPUTS_AT_ONCE 16

typedef struct {
  void (*kernel)(const TdlGemmArgs *args);
  const guint8 *packed;
  int first_channel, channels, bytes;
} Panel;

typedef struct {
  TdlLayer layer;
  const TdlHalfKernels *set;
  TdlEpilogue epilogue;
  int input_size[2], output_width, channels, pad[2];
  int run, inputs; /* The input pixels in a narrowed one, and their channels. */
  /* From one narrowed pixel to the next, in input pixels; and from one output to the next, in
   * narrowed pixels. A window of one cell skips the pixels that it never reads. */
  int skip[2], stride[2], extent[2];
  int block[2]; /* Rows and columns of output. A block of several rows has all columns. */
  gssize pixel_bytes, row_bytes;
  gboolean fetches_weights, fetches_input;

  const gint32 *pixel_offsets, *tap_offsets;
  int taps, depth, n_panels;
  const Panel *panels;
} HalfConv;

/* Output pixels. */
typedef struct {
  int y, x, rows, columns;
} Block;

static int narrowed_count(const HalfConv *conv, int axis, int outputs) {
  return (outputs - 1) * conv->stride[axis] + conv->extent[axis];
}

/* The input row or column under the start of an output's window. */
static int window_start(const HalfConv *conv, int axis, int output) {
  return output * conv->stride[axis] * conv->skip[axis] - conv->pad[axis];
}

/* Narrows the run that starts at column `x` of a row, some or all of which is padding. */
static void narrow_edge(const HalfConv *conv, const guint8 *row, int x, guint8 *to) {
  const int first = CLAMP(-x, 0, conv->run), end = CLAMP(conv->input_size[1] - x, first, conv->run);
  if (first == end) {
    memset(to, 0, conv->pixel_bytes);
    return;
  }
  const gssize pixel = conv->channels * (gssize)sizeof(float);
  float run[MOST_RUN_INPUTS + TDL_OVERREAD / sizeof(float)] = {0};
  memcpy((guint8 *)run + first * pixel, row + (x + first) * pixel, (end - first) * pixel);
  conv->set->narrow_pixels(&(TdlNarrowArgs){(const guint8 *)run, to, .pixels = 1,
                                            .channels = conv->inputs,
                                            .depth = tdl_half_depth(conv->set, conv->inputs)});
}

static void narrow_block(const HalfConv *conv, const TdlLayerJob *job, Block block) {
  const int width = narrowed_count(conv, 1, block.columns), skip = conv->skip[1];
  const int left = window_start(conv, 1, block.x), starts = conv->input_size[1] - conv->run + 1;
  const int first = MIN(tdl_divide_up(MAX(-left, 0), skip), width);
  const int end = CLAMP(tdl_divide_up(MAX(starts - left, 0), skip), first, width);
  TdlNarrowArgs args = {.input_stride = skip * job->input.pixel_stride,
                        .output_stride = conv->pixel_bytes,
                        .pixels = end - first,
                        .channels = conv->inputs,
                        .depth = tdl_half_depth(conv->set, conv->inputs)};
  for (int i = 0; i < narrowed_count(conv, 0, block.rows); i++) {
    const int y = window_start(conv, 0, block.y) + i * conv->skip[0];
    guint8 *to = job->scratch + i * conv->row_bytes;
    if (y < 0 || y >= conv->input_size[0]) {
      memset(to, 0, width * conv->pixel_bytes);
      continue;
    }
    const guint8 *row = tdl_row(&job->input, y);
    for (int x = 0; x < first; x++)
      narrow_edge(conv, row, left + x * skip, to + x * conv->pixel_bytes);
    if (first < end) {
      args.input = row + (left + first * skip) * job->input.pixel_stride;
      args.output = to + first * conv->pixel_bytes;
      conv->set->narrow_pixels(&args);
    }
    for (int x = end; x < width; x++)
      narrow_edge(conv, row, left + x * skip, to + x * conv->pixel_bytes);
  }
}

/* Where the input that the next block will be the first to read begins. */
static guintptr unread_input(const HalfConv *conv, const TdlLayerJob *job, Block block) {
  const int last_row = window_start(conv, 0, block.y + block.rows - 1) + conv->extent[0] - 1;
  return (guintptr)job->input.data + (guintptr)(last_row * job->input.row_stride) +
         (guintptr)((block.x + block.columns) * job->input.pixel_stride * conv->stride[1] *
                    conv->skip[1]);
}

static void multiply_block(const HalfConv *conv, const TdlLayerJob *job, Block block) {
  const int first = tdl_share_start(conv->n_panels, job->part, job->parts);
  const int end = tdl_share_start(conv->n_panels, job->part + 1, job->parts);
  TdlGemmArgs args = {.input = job->scratch,
                      .pixel_offsets = conv->pixel_offsets,
                      .tap_offsets = conv->tap_offsets,
                      .pixels = block.rows * block.columns,
                      .taps = conv->taps,
                      .depth = conv->depth,
                      .output_stride = job->output.pixel_stride,
                      .residual_stride = job->residual.pixel_stride,
                      .epilogue = &conv->epilogue,
                      .far_output = job->output.ring == G_MAXINT};
  if (conv->fetches_input && job->input.ring == G_MAXINT) {
    args.upcoming = unread_input(conv, job, block);
    args.upcoming_bytes = tdl_divide_up((int)job->input.pixel_stride * conv->stride[0] *
                                            conv->stride[1] * conv->skip[1],
                                        MAX(end - first, 1));
  }
  for (int i = first; i < end; i++) {
    const Panel *panel = &conv->panels[i], *next = &conv->panels[i + 1 < end ? i + 1 : first];
    const gssize channel = panel->first_channel * (gssize)sizeof(float);
    if (conv->fetches_weights) {
      args.ahead = (guintptr)next->packed;
      args.ahead_bytes = next->bytes;
    }
    args.panel = panel->packed;
    args.channels = panel->channels;
    args.output = tdl_row(&job->output, block.y) + block.x * args.output_stride + channel;
    if (job->residual.data != NULL)
      args.residual = tdl_row(&job->residual, block.y) + block.x * args.residual_stride + channel;
    panel->kernel(&args);
    args.upcoming += (gsize)args.upcoming_bytes * args.pixels;
  }
}

static void run_half_conv(const TdlLayer *layer, const TdlLayerJob *job) {
  const HalfConv *conv = (const HalfConv *)layer;
  for (Block block = {.y = job->first_row}; block.y < job->end_row; block.y += block.rows) {
    const int left = job->end_row - block.y;
    block.rows = MIN(tdl_divide_up(left, tdl_divide_up(left, conv->block[0])),
                     tdl_rows_before_wrap(&job->output, block.y));
    for (block.x = 0; block.x < conv->output_width; block.x += block.columns) {
      block.columns = MIN(conv->output_width - block.x, conv->block[1]);
      narrow_block(conv, job, block);
      multiply_block(conv, job, block);
    }
  }
}

static void size_blocks(HalfConv *conv, const TdlLayerSpec *spec) {
  const int *out = spec->node->outputs[0]->type.shape.dims;
  const gsize weights = conv->layer.weight_bytes;
  const double budget = weights <= SMALL_WEIGHT_BYTES   ? SMALL_BLOCK_BYTES
                        : weights <= LARGE_WEIGHT_BYTES ? MEDIUM_BLOCK_BYTES
                                                        : LARGE_BLOCK_BYTES;
  const double pixel_bytes = (double)conv->pixel_bytes * conv->stride[0] * conv->stride[1];
  const int pixels = MAX((int)(budget / pixel_bytes / BLOCK_MULTIPLE), 2) * BLOCK_MULTIPLE;
  /* The rows that a block shares with the next are narrowed again, so it should have several. */
  const int least_rows = (int)MIN((gint64)4 * MAX(conv->extent[0] - conv->stride[0], 0), out[2]);
  conv->layer.band = least_rows / 2;
  conv->block[0] = MIN(MAX(tdl_divide_up(pixels, out[3]), least_rows), out[2]);
  if (!tdl_rows_are_adjacent(&spec->output, out[3]) ||
      !tdl_rows_are_adjacent(&spec->residual, out[3]))
    conv->block[0] = 1;
  conv->block[1] = out[3];
  if (conv->block[0] == 1 && conv->extent[0] == 1) {
    const int share = tdl_divide_up(out[3], tdl_divide_up(out[3], pixels + pixels / 4));
    conv->block[1] = MIN(tdl_divide_up(share, BLOCK_MULTIPLE) * BLOCK_MULTIPLE, out[3]);
  }
}

static gboolean make_offsets(TdlBuilder *builder, HalfConv *conv, const TdlNode *node) {
  const int *kernel = node->inputs[1]->type.shape.dims;
  const int *dilation = node->attrs.conv.window.dilation;
  const guint64 row_bytes = (guint64)narrowed_count(conv, 1, conv->block[1]) * conv->pixel_bytes;
  if (!tdl_builder_fits(builder, row_bytes) ||
      !tdl_builder_fits(builder, row_bytes * narrowed_count(conv, 0, conv->block[0])))
    return FALSE;
  const gint64 row = conv->row_bytes = (gssize)row_bytes, pixel = conv->pixel_bytes;
  conv->layer.scratch_bytes = (gsize)row * narrowed_count(conv, 0, conv->block[0]) + TDL_OVERREAD;

  /* Without scales, a row of the window is one tap. */
  const int across = kernel[3] / conv->run;
  const int merged = !conv->set->has_scales && dilation[1] == 1 ? across : 1;
  conv->taps = kernel[2] * across / merged;
  conv->depth = merged * tdl_half_depth(conv->set, conv->inputs);
  gint32 *offsets = tdl_builder_allocate(
      builder, ((guint64)conv->block[0] * conv->block[1] + conv->taps) * sizeof(gint32));
  if (offsets == NULL)
    return FALSE;
  conv->pixel_offsets = offsets;
  for (int y = 0; y < conv->block[0]; y++)
    for (int x = 0; x < conv->block[1]; x++)
      *offsets++ = (gint32)(row * y * conv->stride[0] + pixel * x * conv->stride[1]);
  conv->tap_offsets = offsets;
  for (int y = 0; y < kernel[2]; y++)
    for (int x = 0; x < across; x += merged)
      *offsets++ = (gint32)(row * y * dilation[0] + pixel * x * dilation[1]);
  return TRUE;
}

/* Fills the float panel that narrow_panel() reads. `rows` is room for a few outputs' weights. */
static void gather_panel(const HalfConv *conv, const TdlWeights *weights, TdlPanel panel,
                         float *rows, float *floats) {
  const gssize width = (gssize)panel.vectors * conv->set->products.lanes, depth = weights->depth;
  const int cells = weights->depth / conv->channels;
  if (panel.channels < width)
    memset(floats, 0, (depth + 1) * width * sizeof(float));
  memcpy(floats, weights->biases + panel.first_channel, panel.channels * sizeof(float));
  for (int first = 0; first < panel.channels; first += OUTPUTS_AT_ONCE) {
    const int count = MIN(OUTPUTS_AT_ONCE, panel.channels - first);
    for (int i = 0; i < count; i++)
      tdl_weights_pack_in_order(weights, panel.first_channel + first + i, 1,
                                (guint8 *)(rows + i * depth));
    tdl_copy_strided(&TDL_SHAPE(count, conv->channels, cells), sizeof(float), rows,
                     (gssize[]){depth, cells, 1}, floats + width + first,
                     (gssize[]){1, width, conv->channels * width});
  }
}

static gboolean pack_panels(TdlBuilder *builder, HalfConv *conv, const TdlNode *node) {
  const TdlConvKernels *products = &conv->set->products;
  GError **error = &builder->graph->error;
  g_auto(TdlWeights) weights;
  if (!tdl_weights_read(&weights, node, error))
    return FALSE;
  const int cells = weights.depth / conv->inputs;
  const guint64 lines = tdl_half_panel_rows(conv->set, cells, conv->inputs);
  const int vectors = tdl_divide_up(weights.outputs, products->lanes);
  const guint64 bytes = lines * vectors * products->lanes * 4;
  conv->n_panels = tdl_count_panels(products, weights.outputs);
  Panel *panels = tdl_builder_allocate(builder, (guint64)conv->n_panels * sizeof(Panel));
  guint8 *packed = tdl_builder_allocate(builder, bytes);
  if (packed == NULL)
    return FALSE;
  conv->panels = panels;
  conv->layer.weight_bytes = (gsize)bytes;

  const gsize widest = (gsize)MIN(vectors, TDL_MAX_TILE_VECTORS) * products->lanes;
  g_autofree float *floats = tdl_try_alloc(weights.depth + 1, widest * sizeof(float), error);
  g_autofree float *rows =
      floats != NULL ? tdl_try_alloc(weights.depth, OUTPUTS_AT_ONCE * sizeof(float), error) : NULL;
  for (int i = 0; rows != NULL && i < conv->n_panels; i++) {
    const TdlPanel panel = tdl_panel(products, weights.outputs, i);
    const int width = panel.vectors * products->lanes;
    panels[i] = (Panel){products->gemm[panel.vectors - 1].run, packed, panel.first_channel,
                        panel.channels, (int)lines * width * 4};
    gather_panel(conv, &weights, panel, rows, floats);
    conv->set->narrow_panel(&(TdlNarrowPanelArgs){floats, packed, width, cells, conv->inputs,
                                                  tdl_half_depth(conv->set, conv->inputs), 1});
    packed += panels[i].bytes;
  }
  return rows != NULL;
}

typedef struct {
  const TdlHalfKernels *set;
  int run;
  double cost; /* For each output pixel. */
} Choice;

static Choice cheaper(Choice best, const TdlNode *node, const TdlHalfKernels *set, int run) {
  const int *kernel = node->inputs[1]->type.shape.dims, cells[] = {kernel[2], kernel[3] / run};
  const TdlWindow *window = &node->attrs.conv.window;
  double narrowed = 1;
  for (int axis = 0; axis < 2; axis++) {
    const double outputs = node->outputs[0]->type.shape.dims[2 + axis];
    const double reach = (double)(cells[axis] - 1) * window->dilation[axis];
    const double shared = MAX(reach + 1 - window->stride[axis], 0);
    if (cells[axis] > 1)
      narrowed *=
          window->stride[axis] + shared / (axis == 0 ? CLAMP(4 * shared, 1, outputs) : outputs);
  }
  double cost = tdl_half_cost(set, cells[0] * cells[1], run * kernel[1], kernel[0], narrowed);
  /* A run that reaches into the padding takes about 100 instructions more. */
  if (run > 1)
    cost += 100.0 * set->products.lanes * narrowed *
            (window->pad_before[1] + window->pad_after[1]) / window->stride[1] /
            node->outputs[0]->type.shape.dims[3];
  return best.set == NULL || tdl_half_rank(set, cost) < tdl_half_rank(best.set, best.cost)
             ? (Choice){set, run, cost}
             : best;
}

/* A network's first layers take small differences of a smooth picture. In bfloat16 those of DETR
 * cause five sixths of its squared error, and since they wait for memory they gain the least. */
static gboolean is_early(const TdlNode *node) {
  const int *kernel = node->inputs[1]->type.shape.dims, *out = node->outputs[0]->type.shape.dims;
  return MIN(out[2], out[3]) >= EARLY_SIDE && MIN(kernel[0], kernel[1]) <= EARLY_CHANNELS;
}

static Choice choose(const TdlKernels *kernels, const TdlLayerSpec *spec) {
  const TdlNode *node = spec->node;
  const int *kernel = node->inputs[1]->type.shape.dims;
  const gboolean has_runs = node->attrs.conv.window.dilation[1] == 1 &&
                            spec->input.pixel_stride == kernel[1] * (gssize)sizeof(float) &&
                            kernel[3] <= MOST_RUN_INPUTS / kernel[1];
  Choice best = {.cost = INFINITY};
  for (const TdlHalfKernels *const *set = kernels->halves; *set != NULL; set++) {
    if (!(*set)->is_precise && is_early(node))
      continue;
    best = cheaper(best, node, *set, 1);
    if (has_runs)
      best = cheaper(best, node, *set, kernel[3]);
  }
  return best;
}

static TdlLayer *build_half_conv(TdlBuilder *builder, const TdlLayerSpec *spec) {
  const TdlNode *node = spec->node;
  const TdlWindow *window = &node->attrs.conv.window;
  const int *in = node->inputs[0]->type.shape.dims, *out = node->outputs[0]->type.shape.dims;
  const int *kernel = node->inputs[1]->type.shape.dims;
  const Choice choice = choose(&builder->program->kernels, spec);
  const TdlHalfKernels *set = choice.set;
  const int cells[] = {kernel[2], kernel[3] / choice.run};
  g_autofree HalfConv *conv = g_new(HalfConv, 1);
  *conv = (HalfConv){
      .layer = tdl_convolving_layer(node, run_half_conv),
      .set = set,
      .epilogue = tdl_conv_epilogue(node),
      .input_size = {in[2], in[3]},
      .output_width = out[3],
      .channels = in[1],
      .run = choice.run,
      .inputs = choice.run * in[1],
      .pixel_bytes = tdl_half_pixel_bytes(set, choice.run * in[1]),
  };
  for (int axis = 0; axis < 2; axis++) {
    conv->pad[axis] = window->pad_before[axis];
    conv->skip[axis] = cells[axis] == 1 ? window->stride[axis] : 1;
    conv->stride[axis] = window->stride[axis] / conv->skip[axis];
    conv->extent[axis] = (cells[axis] - 1) * window->dilation[axis] + 1;
  }
  if (!pack_panels(builder, conv, node))
    return NULL;
  size_blocks(conv, spec);
  if (!make_offsets(builder, conv, node))
    return NULL;

  const gsize input_bytes = tdl_type_bytes(&node->inputs[0]->type);
  conv->fetches_weights =
      conv->n_panels > 1 && (conv->layer.weight_bytes > LARGE_WEIGHT_BYTES ||
                             (conv->block[0] == out[2] && conv->block[1] == out[3]));
  conv->fetches_input = !conv->fetches_weights && window->stride[0] <= MIN(kernel[2], 4) &&
                        window->stride[1] <= MIN(kernel[3], 4) &&
                        spec->input.pixel_stride == in[1] * (gssize)sizeof(float) &&
                        tdl_rows_are_adjacent(&spec->input, in[3]);
  /* By rows each thread reads all the weights, and by panels it narrows all the input. */
  const int gang = builder->program->gang;
  conv->layer.splits_within_rows =
      out[2] < gang || (conv->n_panels >= 2 * gang && conv->layer.weight_bytes > 2 * input_bytes);
  conv->layer.arithmetic = set->arithmetic;
  conv->layer.kernel =
      g_strdup_printf("conv%dx%d_%s_%s", kernel[2], kernel[3], set->type, set->products.name);
  return &((HalfConv *)g_steal_pointer(&conv))->layer;
}

/* The cost for a pixel that 16 bits must stay under. Float32 wastes lanes too, and copies the input
 * of a window. With a single vector of outputs, loads rather than products bound both. */
static double cost_to_beat(const TdlKernels *kernels, const TdlNode *node) {
  const int *kernel = node->inputs[1]->type.shape.dims, *stride = node->attrs.conv.window.stride;
  const int lanes = tdl_choose_kernels(kernels, kernels->floats, kernel[0], FALSE, TRUE)->lanes;
  const int vectors = tdl_divide_up(kernel[0], lanes);
  const double copying =
      kernel[2] > 1 ? 4.0 * kernel[1] * MIN(stride[0], 2) * MIN(stride[1], 2) : 0;
  return ((double)kernel[1] * kernel[2] * kernel[3] * vectors * lanes + copying) *
         (vectors > 1 ? 0.95 : 0.8);
}

const TdlLayerKind *tdl_quickest_layer_kind(const TdlKernels *kernels, const TdlLayerSpec *spec) {
  const TdlNode *node = spec->node;
  static const TdlLayerKind half_conv_layer = {.build = build_half_conv};
  const TdlLayerKind *kind = tdl_layer_kind(node);
  if (kind == &tdl_winograd_layer && isinf(tdl_winograd_cost(kernels, spec)))
    kind = &tdl_conv_layer;
  if (kind == NULL || kernels->halves[0] == NULL || !tdl_conv_allows_half(node))
    return kind;
  const double cost = choose(kernels, spec).cost;
  if (kind != &tdl_winograd_layer)
    return cost < cost_to_beat(kernels, node) ? &half_conv_layer : kind;
  /* In the terms of Winograd's estimate, which counts the fetching of weights. */
  const int *out = node->outputs[0]->type.shape.dims;
  return cost * (1.08 * out[2] * out[3] + 8) < tdl_winograd_cost(kernels, spec) ? &half_conv_layer
                                                                                : kind;
}
