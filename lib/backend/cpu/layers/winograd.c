/* Float 3x3 convolution by Winograd's algorithms. Where the plain sum takes 36 matrix products for
 * 2x2 pixels, they take 16, or 25 at stride 2, or 9 within a tile of 4x4. The price is two
 * transforms and larger weights. */
#include <string.h>

#include "backend/cpu/half_kernels.h"
#include "backend/cpu/layers/layer.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/weights.h"
#include "compile/convert.h"
#include "compile/match.h"

/* What a chunk of tiles and the weights can count on in the second-level cache. */
#define CACHE_BYTES (900 << 10)
/* A model's weights may grow by this share, or by so many bytes if that is more. */
#define EXTRA_SHARE 0.3
#define EXTRA_BYTES (26 << 20)
/* Past this size a layer's weights come from main memory. */
#define LARGE_WEIGHT_BYTES (4 << 20)
#define MOST_FACTORS 6
#define MOST_LANES (TDL_OVERREAD / sizeof(float) * TDL_MAX_TILE_VECTORS)

#define A TDL_WINOGRAD_A
#define B TDL_WINOGRAD_B
/* One over the product of a point's distances from the other four. */
#define AT_0 (1 / ((double)A * A * B * B))
#define AT_A (0.5 / ((double)A * A * (A * A - B * B)))
#define AT_B (0.5 / ((double)B * B * (B * B - A * A)))

/* An algorithm along one axis. Each factor is a blend of the three weights. The first products have
 * one each, and the rest share the last. */
typedef struct {
  int tile, stride, factors;
  double blends[MOST_FACTORS][3];
} Form;

static const Form forms[TDL_N_WINOGRAD_FORMS] = {
    [TDL_WINOGRAD_2X2] = {2, 1, 4, {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}},
    [TDL_WINOGRAD_4X4] = {4,
                          1,
                          6,
                          {{AT_0, 0, 0},
                           {AT_A, (AT_A * A), (AT_A * A * A)},
                           {AT_A, (AT_A * -A), (AT_A * A * A)},
                           {AT_B, (AT_B * B), (AT_B * B * B)},
                           {AT_B, (AT_B * -B), (AT_B * B * B)},
                           {0, 0, 1}}},
    [TDL_WINOGRAD_2X2_STRIDE_2] = {2, 2, 4, {{1, 0, 0}, {1, 0, 1}, {0, 0, 1}, {0, 1, 0}}},
};

typedef struct {
  TdlLayer layer;
  const TdlConvKernels *transforms, *set; /* The second takes the products. */
  const TdlHalfKernels *half;             /* NULL, or the 16-bit set whose products those are. */
  TdlWinogradForm form;
  TdlEpilogue epilogue;
  int input_size[2], output_size[2], pad[2], inputs, outputs;
  int tiles_across, tiles, chunk, n_panels;
  gboolean shares_panels; /* Threads take panels rather than tiles. */
  gboolean streams_weights;
  /* Scratch is a row of slots, each a plane with a pixel for each tile. A product's sums go in the
   * slot of inputs that the one before has finished with. In 16 bits its inputs are narrowed into
   * the last slot, and its sums take their place. */
  gssize input_pixel, operand_pixel, sum_pixel, slot;
  const gint32 *pixel_offsets;
  const guint8 *zeros, *packed; /* For each pair of factors, its panels. */
  const float *biases;
} Winograd;

static int span_of(const Form *form) {
  return (form->tile - 1) * form->stride + 3;
}

typedef struct {
  const Form *form;           /* NULL for the plain sum. */
  const TdlHalfKernels *half; /* NULL for float32. */
  double cost;                /* The time in that of a multiply-add, and the price of the memory. */
  double extra_bytes;
} Choice;

/* The constants are fitted to the layers of ResNet, YOLO and RT-DETR. */
static Choice estimate(const TdlNode *node, const Form *form, const TdlHalfKernels *half,
                       double memory_price) {
  const int *kernel = node->inputs[1]->type.shape.dims, *out = node->outputs[0]->type.shape.dims;
  const double outputs = MAX(kernel[0], 16), filters = outputs * kernel[1];
  if (form == NULL)
    return (Choice){.cost = 9 * filters * (1.08 * out[2] * out[3] + 4)};
  const double tiles =
      (double)tdl_divide_up(out[2], form->tile) * tdl_divide_up(out[3], form->tile);
  const double transforms = 18 * (outputs + MAX(kernel[1], 16));
  const double products = half != NULL ? tdl_half_cost(half, 1, kernel[1], kernel[0], 1) : filters;
  const double words = filters * form->factors * form->factors / (half != NULL ? 2 : 1);
  const double time = tiles * span_of(form) * span_of(form) * (products + transforms) + 15 * words;
  const double extra_bytes = (words - 9 * filters) * sizeof(float);
  return (Choice){form, half, time + memory_price * MAX(extra_bytes, 0), extra_bytes};
}

static Choice cheaper(Choice best, const TdlNode *node, const TdlHalfKernels *half,
                      double memory_price) {
  for (const Form *form = forms; form < forms + TDL_N_WINOGRAD_FORMS; form++) {
    const Choice choice = estimate(node, form, half, memory_price);
    if (form->stride == node->attrs.conv.window.stride[0] && choice.cost < best.cost)
      best = choice;
  }
  return best;
}

/* Without `kernels` it considers only float32. */
static Choice choose(const TdlNode *node, const TdlKernels *kernels, double memory_price) {
  Choice best = cheaper(estimate(node, NULL, NULL, 0), node, NULL, memory_price);
  for (int i = 0; kernels != NULL && tdl_conv_allows_half(node) && kernels->halves[i] != NULL; i++)
    if (kernels->halves[i]->is_precise)
      best = cheaper(best, node, kernels->halves[i], memory_price);
  return best;
}

double tdl_winograd_cost(const TdlKernels *kernels, const TdlLayerSpec *spec) {
  const Choice choice = choose(spec->node, kernels, spec->memory_price);
  return choice.form != NULL ? choice.cost : INFINITY;
}

static gboolean takes_winograd(const TdlNode *node) {
  if (node->op != TDL_OP_CONV || !tdl_is_float(node->inputs[0]))
    return FALSE;
  const TdlWindow *window = &node->attrs.conv.window;
  const int *kernel = node->inputs[1]->type.shape.dims;
  for (int axis = 0; axis < 2; axis++)
    if (kernel[2 + axis] != 3 || window->stride[axis] != window->stride[0] ||
        window->dilation[axis] != 1)
      return FALSE;
  return node->attrs.conv.groups == 1 &&
         tdl_type_bytes(&node->inputs[1]->type) < TDL_MAX_TENSOR_BYTES / 64 &&
         choose(node, NULL, 0).form != NULL && tdl_conv_has_kernel(node);
}

double tdl_winograd_memory_price(const TdlKernels *kernels, const TdlGraph *graph) {
  g_autoptr(GPtrArray) layers = g_ptr_array_new();
  double weight_bytes = 0;
  TDL_FOR_EACH_NODE (node, graph) {
    if (node->op == TDL_OP_CONV)
      weight_bytes += (double)tdl_type_bytes(&node->inputs[1]->type);
    if (takes_winograd(node))
      g_ptr_array_add(layers, node);
  }
  for (double price = 0;;) {
    double extra_bytes = 0;
    for (guint i = 0; i < layers->len; i++)
      extra_bytes += choose(layers->pdata[i], kernels, price).extra_bytes;
    if (extra_bytes <= MAX(weight_bytes * EXTRA_SHARE, EXTRA_BYTES))
      return price;
    price = price * 1.125 + 1;
  }
}

/* The tiles and panels that are being worked on. */
typedef struct {
  int first, end, first_panel, end_panel;
  gboolean far_weights;
} Chunk;

static guint8 *input_plane(const Winograd *conv, const TdlLayerJob *job, int plane) {
  return job->scratch + (plane + (conv->half == NULL)) * conv->slot;
}

static void transform_tiles(const Winograd *conv, const TdlLayerJob *job, const Chunk *chunk) {
  const Form *form = &forms[conv->form];
  TdlWinogradInputs args = {.pixel_stride = job->input.pixel_stride,
                            .width = conv->input_size[1],
                            .plane_stride = conv->slot,
                            .tile_stride = conv->input_pixel,
                            .channels = conv->inputs};
  for (int tile = chunk->first; tile < chunk->end; tile += args.tiles) {
    const int across = tile % conv->tiles_across, step = form->tile * form->stride;
    for (int i = 0, y = tile / conv->tiles_across * step - conv->pad[0]; i < span_of(form);
         i++, y++)
      args.rows[i] = (guint)y < (guint)conv->input_size[0] ? tdl_row(&job->input, y) : conv->zeros;
    args.left = across * step - conv->pad[1];
    args.tiles = MIN(chunk->end - tile, conv->tiles_across - across);
    args.planes = input_plane(conv, job, 0) + (tile - chunk->first) * conv->input_pixel;
    conv->transforms->to_winograd[conv->form](&args);
  }
}

static gssize panel_bytes(const Winograd *conv, int channels) {
  const gssize rows = conv->half != NULL ? (gssize)tdl_half_panel_rows(conv->half, 1, conv->inputs)
                                         : 1 + conv->inputs;
  return rows * channels * (gssize)sizeof(float);
}

static gssize plane_weight_bytes(const Winograd *conv) {
  return panel_bytes(conv, tdl_divide_up(conv->outputs, conv->set->lanes) * conv->set->lanes);
}

static const guint8 *weights_of(const Winograd *conv, int plane) {
  const Form *form = &forms[conv->form];
  const int span = span_of(form), last = form->factors - 1;
  const int pair = MIN(plane / span % span, last) * form->factors + MIN(plane % span, last);
  return conv->packed + pair * plane_weight_bytes(conv);
}

static void multiply_planes(const Winograd *conv, const TdlLayerJob *job, const Chunk *chunk) {
  const int planes = span_of(&forms[conv->form]) * span_of(&forms[conv->form]);
  const int start = tdl_panel(conv->set, conv->outputs, chunk->first_panel).first_channel;
  TdlGemmArgs args = {.pixel_offsets = conv->pixel_offsets,
                      .tap_offsets = &(gint32){0},
                      .pixels = chunk->end - chunk->first,
                      .taps = 1,
                      .depth = conv->half != NULL ? tdl_half_depth(conv->half, conv->inputs)
                                                  : conv->inputs,
                      .output_stride = conv->sum_pixel,
                      .epilogue = &(TdlEpilogue){.activation = {TDL_UNARY_NONE}}};
  if (conv->slot * planes > CACHE_BYTES)
    args.upcoming_bytes = (int)conv->input_pixel / (chunk->end_panel - chunk->first_panel);
  for (int plane = 0; plane < planes; plane++) {
    guint8 *sums = job->scratch + plane * conv->slot;
    const guint8 *weights = weights_of(conv, plane);
    args.input = input_plane(conv, job, plane);
    args.upcoming = (guintptr)args.input + conv->slot;
    if (conv->half != NULL) {
      guint8 *narrowed = job->scratch + planes * conv->slot;
      conv->half->narrow_pixels(&(TdlNarrowArgs){args.input, narrowed, conv->input_pixel,
                                                 conv->operand_pixel, args.pixels, conv->inputs,
                                                 args.depth});
      args.input = narrowed;
    }
    for (int i = chunk->first_panel; i < chunk->end_panel; i++) {
      const TdlPanel panel = tdl_panel(conv->set, conv->outputs, i);
      args.channels = panel.vectors * conv->set->lanes;
      args.panel = weights + panel_bytes(conv, panel.first_channel);
      args.output = sums + panel.first_channel * sizeof(float);
      if (chunk->far_weights) {
        args.ahead_bytes = (int)panel_bytes(conv, args.channels);
        args.ahead = i + 1 < chunk->end_panel
                         ? (guintptr)args.panel + args.ahead_bytes
                         : (guintptr)weights_of(conv, plane + 1) + panel_bytes(conv, start);
      }
      conv->set->gemm[panel.vectors - 1].run(&args);
      args.upcoming += (gsize)args.upcoming_bytes * args.pixels;
    }
  }
}

static void finish_tiles(const Winograd *conv, const TdlLayerJob *job, const Chunk *chunk) {
  const int size = forms[conv->form].tile;
  const int channel = tdl_panel(conv->set, conv->outputs, chunk->first_panel).first_channel;
  const TdlPanel last = tdl_panel(conv->set, conv->outputs, chunk->end_panel - 1);
  const gssize at = channel * (gssize)sizeof(float);
  TdlWinogradOutputs args = {.plane_stride = conv->slot,
                             .tile_stride = conv->sum_pixel,
                             .biases = conv->biases + channel,
                             .output_stride = job->output.pixel_stride,
                             .residual_stride = job->residual.pixel_stride,
                             .channels = last.first_channel + last.channels - channel,
                             .epilogue = &conv->epilogue};
  for (int tile = chunk->first, count; tile < chunk->end; tile += count) {
    const int top = tile / conv->tiles_across * size, across = tile % conv->tiles_across;
    const int left = across * size;
    count = MIN(chunk->end - tile, conv->tiles_across - across);
    args.planes = job->scratch + (tile - chunk->first) * conv->sum_pixel + at;
    args.rows = MIN(size, conv->output_size[0] - top);
    args.pixels = MIN(count * size, conv->output_size[1] - left);
    for (int i = 0; i < args.rows; i++) {
      args.outputs[i] = tdl_row(&job->output, top + i) + left * args.output_stride + at;
      if (job->residual.data != NULL)
        args.residuals[i] = tdl_row(&job->residual, top + i) + left * args.residual_stride + at;
    }
    conv->transforms->from_winograd[conv->form](&args);
  }
}

static void run_winograd(const TdlLayer *layer, const TdlLayerJob *job) {
  const Winograd *conv = (const Winograd *)layer;
  int tiles[2] = {0, conv->tiles}, panels[2] = {0, conv->n_panels};
  int *shared = conv->shares_panels ? panels : tiles;
  shared[0] = tdl_share_start(shared[1], job->part, job->parts);
  shared[1] = tdl_share_start(shared[1], job->part + 1, job->parts);

  for (Chunk chunk = {0, tiles[0], panels[0], panels[1]}; chunk.end < tiles[1];) {
    chunk.first = chunk.end;
    chunk.end = tiles[1] - chunk.first <= conv->chunk * 3 / 2 ? tiles[1] : chunk.end + conv->chunk;
    chunk.far_weights = conv->streams_weights || chunk.first == tiles[0];
    transform_tiles(conv, job, &chunk);
    multiply_planes(conv, job, &chunk);
    finish_tiles(conv, job, &chunk);
  }
}

static void blend(float *restrict to, const float *restrict from, gsize step, const double *by,
                  int count) {
  const float a = (float)by[0], b = (float)by[1], c = (float)by[2];
  for (int i = 0; i < count; i++)
    to[i] = a * from[i] + b * from[step + i] + c * from[2 * step + i];
}

/* Makes a panel of floats for each pair of factors, `plane` floats apart. */
static void transform_weights(const Winograd *conv, const TdlWeights *weights, TdlPanel panel,
                              float *line, gssize plane) {
  const Form *form = &forms[conv->form];
  const int width = panel.vectors * conv->set->lanes;
  float filters[9 * MOST_LANES] = {0}, row[3 * MOST_LANES];
  for (gsize input = 0; input < (gsize)conv->inputs; input++) {
    line += width; /* The first line is the kernel's biases, which stay zero. */
    const gsize first = (gsize)panel.first_channel * weights->depth + 9 * input;
    tdl_copy_strided(&TDL_SHAPE(panel.channels, 9), sizeof(float),
                     weights->floats + first * sizeof(float), (gssize[]){weights->depth, 1},
                     filters, (gssize[]){1, width});
    for (int y = 0; y < form->factors; y++) {
      blend(row, filters, (gsize)3 * width, form->blends[y], 3 * width);
      for (int x = 0; x < form->factors; x++)
        blend(line + (y * form->factors + x) * plane, row, width, form->blends[x], width);
    }
  }
}

static gboolean pack_panel(const Winograd *conv, const TdlWeights *weights, TdlPanel panel,
                           guint8 *packed, GError **error) {
  packed += panel_bytes(conv, panel.first_channel);
  if (conv->half == NULL) {
    transform_weights(conv, weights, panel, (float *)packed,
                      plane_weight_bytes(conv) / (gssize)sizeof(float));
    return TRUE;
  }
  const int pairs = forms[conv->form].factors * forms[conv->form].factors;
  const int width = panel.vectors * conv->set->lanes;
  const gssize plane = (gssize)(1 + conv->inputs) * width;
  g_autofree float *floats = tdl_try_alloc(plane, pairs * sizeof(float), error);
  if (floats == NULL)
    return FALSE;
  transform_weights(conv, weights, panel, floats, plane);
  for (int i = 0; i < pairs; i++)
    conv->half->narrow_panel(
        &(TdlNarrowPanelArgs){floats + i * plane, packed + i * plane_weight_bytes(conv), width, 1,
                              conv->inputs, tdl_half_depth(conv->half, conv->inputs), 1});
  return TRUE;
}

/* Weights that do not stay in the cache are fetched for each chunk, so chunks must then be large.
 */
static void size_chunks(Winograd *conv, int gang) {
  const int span = span_of(&forms[conv->form]);
  const int rows = conv->set->gemm[tdl_panel(conv->set, conv->outputs, 0).vectors - 1].rows;
  const gssize pixel = MAX(conv->input_pixel, conv->sum_pixel), tile = pixel * span * span;
  const gssize room = CACHE_BYTES - (gssize)conv->layer.weight_bytes;
  conv->streams_weights = room < tile * rows;
  if (conv->streams_weights)
    conv->chunk = conv->layer.weight_bytes > LARGE_WEIGHT_BYTES ? 48 : 24;
  else
    conv->chunk = (int)CLAMP(room / 2 / tile, rows, 48) / rows * rows;
  conv->shares_panels =
      conv->streams_weights && conv->n_panels % gang == 0 && conv->tiles < conv->chunk * gang;
  /* An odd number of lines, so that the planes do not all fall in one set of the cache. */
  conv->slot = MIN(conv->chunk * 3 / 2, conv->tiles) * pixel | TDL_PORT_ALIGNMENT;
}

static TdlLayer *build_winograd(TdlBuilder *builder, const TdlLayerSpec *spec) {
  const TdlNode *node = spec->node;
  const TdlKernels *kernels = &builder->program->kernels;
  const int *in = node->inputs[0]->type.shape.dims, *out = node->outputs[0]->type.shape.dims;
  const int *pad = node->attrs.conv.window.pad_before;
  const Choice choice = choose(node, kernels, spec->memory_price);
  const Form *form = choice.form;
  g_autofree Winograd *conv = g_new(Winograd, 1);
  *conv = (Winograd){
      .layer = {.run = run_winograd,
                .arithmetic = choice.half != NULL ? choice.half->arithmetic : "float32",
                .band = TDL_ALL_ROWS,
                .splits_within_rows = TRUE,
                .adds_in_place = TRUE},
      .transforms = tdl_choose_kernels(kernels, kernels->floats, out[1], FALSE, TRUE),
      .half = choice.half,
      .form = (TdlWinogradForm)(form - forms),
      .epilogue = tdl_conv_epilogue(node),
      .input_size = {in[2], in[3]},
      .output_size = {out[2], out[3]},
      .pad = {pad[0], pad[1]},
      .inputs = in[1],
      .outputs = out[1],
      .tiles_across = tdl_divide_up(out[3], form->tile),
      .tiles = tdl_divide_up(out[2], form->tile) * tdl_divide_up(out[3], form->tile),
      .input_pixel = (gssize)tdl_align_up(in[1] * sizeof(float)),
      .sum_pixel = (gssize)tdl_align_up(out[1] * sizeof(float)),
  };
  conv->set = choice.half != NULL ? &choice.half->products : conv->transforms;
  conv->operand_pixel =
      choice.half != NULL ? tdl_half_pixel_bytes(choice.half, in[1]) : conv->input_pixel;
  conv->n_panels = tdl_count_panels(conv->set, out[1]);
  conv->layer.weight_bytes = (gsize)plane_weight_bytes(conv) * form->factors * form->factors;
  size_chunks(conv, builder->program->gang);
  const guint64 scratch_bytes = (guint64)conv->slot * (span_of(form) * span_of(form) + 1);
  conv->layer.scratch_bytes = (gsize)scratch_bytes;

  const int most_tiles = conv->chunk * 3 / 2;
  guint8 *packed = tdl_builder_allocate(builder, conv->layer.weight_bytes);
  float *biases = tdl_builder_allocate(builder, out[1] * sizeof(float));
  gint32 *offsets = tdl_builder_allocate(builder, most_tiles * sizeof(gint32));
  conv->zeros = tdl_builder_allocate(builder, (guint64)(in[3] - 1) * spec->input.pixel_stride +
                                                  conv->input_pixel);
  if (!tdl_builder_fits(builder, scratch_bytes))
    return NULL;
  g_auto(TdlWeights) weights;
  if (!tdl_weights_read(&weights, node, &builder->graph->error))
    return NULL;
  for (int i = 0; i < conv->n_panels; i++)
    if (!pack_panel(conv, &weights, tdl_panel(conv->set, out[1], i), packed,
                    &builder->graph->error))
      return NULL;
  for (int i = 0; i < most_tiles; i++)
    offsets[i] = (gint32)(i * conv->operand_pixel);
  conv->packed = packed;
  conv->biases = memcpy(biases, weights.biases, out[1] * sizeof(float));
  conv->pixel_offsets = offsets;
  conv->layer.kernel =
      g_strdup_printf("winograd%dx%ds%d_%s_%s", form->tile, form->tile, form->stride,
                      choice.half != NULL ? choice.half->type : "f32", conv->set->name);
  return &((Winograd *)g_steal_pointer(&conv))->layer;
}

const TdlLayerKind tdl_winograd_layer = {takes_winograd, build_winograd};
