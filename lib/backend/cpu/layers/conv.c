/* Convolution as a matrix product. A kernel finds a pixel's inputs through tables of offsets, so
 * nothing is unfolded. Where the window needs padding, or the inputs widening, a band of rows is
 * first copied to scratch. */
#include <string.h>

#include "backend/cpu/layers/layer.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/processor.h"
#include "backend/cpu/weights.h"
#include "compile/convert.h"
#include "graph/elements.h"

/* Pixels go through all panels in chunks, which must be large enough to pay for fetching the
 * weights where those do not stay in the first-level cache. */
#define SMALL_WEIGHT_BYTES (16 << 10)
#define SMALL_CHUNK_BYTES (48 << 10)
#define LARGE_CHUNK_BYTES (192 << 10)
/* A multiple of every tile's rows. */
#define CHUNK_MULTIPLE 24
#define OUTPUTS_AT_ONCE 16
/* Weights of this size do not stay in the second-level cache, so each chunk fetches them again. A
 * chunk then has as many pixels as that cache takes, and float sums are taken in blocks of words.
 */
#define STREAMED_WEIGHT_BYTES (tdl_processor_cache_bytes() * 2 / 5)
#define STREAMED_CHUNK_BYTES (tdl_processor_cache_bytes() * 3 / 8)
#define MOST_BLOCK_WORDS 512
#define FAR_OUTPUT_BYTES (tdl_processor_cache_bytes() / 2)

typedef struct {
  void (*kernel)(const TdlGemmArgs *args);
  const guint8 *packed;
  int group, first_channel, channels, line_bytes;
} Panel;

typedef struct {
  TdlLayer layer;
  const TdlRowKernels *row_kernels;
  TdlWindow window;
  TdlEpilogue epilogue;
  const guint8 *table;
  int input_size[2], output_width, input_channels;
  int element_size, output_size; /* Of an element of the input, and of the output. */
  int operand_size;
  TdlQuant input_quant;
  TdlRealResults reals; /* Its arrays are NULL unless integers give floats. */
  int weight_offset;

  gboolean looks_ahead, staged, streams_weights, far_output;
  int staged_width;
  gsize pixel_bias_offset; /* In scratch, after the staged rows. */
  int band, chunk;         /* Output rows, and pixels. */

  const gint32 *pixel_offsets, *tap_offsets;
  int taps, tap_inputs, depth;
  int tap_blocks; /* The blocks in each tap, or 0 if a sum is taken at once. */
  gssize group_stride;
  int n_panels;
  const Panel *panels;
} Conv;

static TdlQuant input_quant(const Conv *conv, const TdlLayerJob *job) {
  return job->input_quant != NULL ? tdl_quant_of_pair(job->input_quant) : conv->input_quant;
}

static void fill_padding(const Conv *conv, guint8 *to, int pixels, int zero) {
  const gsize count = (gsize)pixels * conv->input_channels;
  if (conv->operand_size != 2) {
    memset(to, zero, count * conv->operand_size);
    return;
  }
  for (gsize i = 0; i < count; i++)
    ((gint16 *)to)[i] = (gint16)zero;
}

static void copy_pixels(const Conv *conv, guint8 *to, const guint8 *from, gssize stride,
                        int pixels) {
  const gssize bytes = (gssize)conv->input_channels * conv->element_size;
  const int runs = stride == bytes ? 1 : pixels, length = (int)bytes * (pixels / runs);
  if (conv->operand_size == 2) {
    conv->row_kernels->widen(&(TdlRowArgs){.a = from,
                                           .output = to,
                                           .a_stride = stride,
                                           .output_stride = 2 * bytes,
                                           .rows = runs,
                                           .columns = length});
    return;
  }
  if (runs == 1)
    memcpy(to, from, length);
  else
    tdl_copy_strided(&TDL_SHAPE(runs, length), 1, from, (gssize[]){stride, 1}, to,
                     (gssize[]){bytes, 1});
}

static void stage_rows(const Conv *conv, const TdlLayerJob *job, int y, int rows) {
  const gssize pixel = (gssize)conv->input_channels * conv->operand_size;
  const int left = MIN(conv->window.pad_before[1], conv->staged_width);
  const int width = MIN(conv->input_size[1], conv->staged_width - left);
  const int first = y * conv->layer.stride - conv->layer.pad;
  const int zero = input_quant(conv, job).zero_point;
  guint8 *to = job->scratch;
  for (int row = first; row < first + (rows - 1) * conv->layer.stride + conv->layer.extent;
       row++, to += conv->staged_width * pixel) {
    if (row < 0 || row >= conv->input_size[0] || width == 0) {
      fill_padding(conv, to, conv->staged_width, zero);
      continue;
    }
    fill_padding(conv, to, left, zero);
    copy_pixels(conv, to + left * pixel, tdl_row(&job->input, row), job->input.pixel_stride, width);
    fill_padding(conv, to + (left + width) * pixel, conv->staged_width - left - width, zero);
  }
}

/* An integer kernel only scales its sums; the activation follows while they are in the cache. */
static void run_to_reals(const Conv *conv, const TdlLayerJob *job, const Panel *panel,
                         TdlGemmArgs args) {
  const TdlQuant quant = input_quant(conv, job);
  TdlRealResults reals = {conv->reals.weight_sums + panel->first_channel,
                          conv->reals.biases + panel->first_channel, quant.zero_point, quant.scale};
  if (conv->reals.weight_offsets != NULL) {
    reals.weight_offsets = conv->reals.weight_offsets + panel->first_channel;
    reals.pixel_sums = args.pixel_bias;
    args.pixel_bias = NULL;
  }
  const TdlRowArgs rows = {.a = args.output,
                           .b = args.residual,
                           .output = args.output,
                           .a_stride = args.output_stride,
                           .b_stride = args.residual != NULL ? args.residual_stride : 0,
                           .output_stride = args.output_stride,
                           .rows = args.pixels,
                           .columns = args.channels};
  const gboolean activates = conv->epilogue.activation.kind != TDL_UNARY_NONE;
  if (activates && !conv->epilogue.residual_first)
    args.residual = NULL;
  args.reals = &reals;
  panel->kernel(&args);
  if (activates)
    conv->row_kernels->unary(&rows, &conv->epilogue.activation);
  if (args.residual != rows.b)
    conv->row_kernels->binary(&rows, TDL_BINARY_ADD, &(TdlUnary){TDL_UNARY_NONE});
}

/* `args` has the pixels, with the output and residual at their first channel, and the words of
 * each sum from `word` on. */
static void run_panels(const Conv *conv, const TdlLayerJob *job, const TdlGemmArgs *args,
                       int word) {
  const int first = tdl_share_start(conv->n_panels, job->part, job->parts);
  const int end = tdl_share_start(conv->n_panels, job->part + 1, job->parts);
  gint32 *pixel_bias = (gint32 *)(job->scratch + conv->pixel_bias_offset);
  TdlGemmArgs call = *args;
  call.upcoming_bytes /= MAX(end - first, 1);
  for (int i = first; i < end; i++) {
    const Panel *panel = &conv->panels[i];
    const gssize offset = (gssize)panel->first_channel * conv->output_size;
    call.input = args->input + panel->group * conv->group_stride;
    if (conv->weight_offset != 0 && (i == first || panel->group != panel[-1].group)) {
      conv->row_kernels->sum_pixels(&call, conv->tap_inputs, conv->weight_offset, pixel_bias);
      call.pixel_bias = pixel_bias;
    }
    call.panel = panel->packed + (gsize)word * panel->line_bytes;
    if (args->ahead_bytes > 0) {
      const int words = args->taps * args->depth;
      const Panel *next = i + 1 < end ? panel + 1 : &conv->panels[first];
      const int next_word = i + 1 < end ? word : (word + words) % (conv->taps * conv->depth);
      call.ahead = (guintptr)next->packed + (gsize)next_word * next->line_bytes;
      call.ahead_bytes = (words + 1) * next->line_bytes;
    }
    call.channels = panel->channels;
    call.output = args->output + offset;
    call.residual = args->residual != NULL ? args->residual + offset : NULL;
    if (conv->reals.biases != NULL)
      run_to_reals(conv, job, panel, call);
    else
      panel->kernel(&call);
    call.upcoming += (gsize)call.upcoming_bytes * call.pixels;
  }
  if (conv->table != NULL && first < end) {
    const int start = conv->panels[first].first_channel;
    tdl_layer_translate(conv->row_kernels, conv->table, args->output + start, args->output_stride,
                        args->pixels, conv->panels[end - 1].first_channel + call.channels - start);
  }
}

static void run_blocks(const Conv *conv, const TdlLayerJob *job, const TdlGemmArgs *args) {
  static const TdlEpilogue unfinished = {.activation = {TDL_UNARY_NONE}};
  const int blocks = conv->taps * conv->tap_blocks;
  TdlGemmArgs block = *args;
  block.taps = 1;
  block.upcoming_bytes /= blocks;
  for (int i = 0, word = 0; i < blocks; i++, word += block.depth) {
    const int tap = i / conv->tap_blocks, start = word - tap * conv->depth;
    const int lines = tdl_divide_up(conv->depth, 16);
    const int end = 16 * tdl_share_start(lines, i % conv->tap_blocks + 1, conv->tap_blocks);
    block.depth = MIN(end, conv->depth) - start;
    block.input = args->input + start * sizeof(float);
    block.tap_offsets = conv->tap_offsets + tap;
    block.resumes = i > 0;
    block.epilogue = i + 1 < blocks ? &unfinished : args->epilogue;
    block.residual = i + 1 < blocks ? NULL : args->residual;
    run_panels(conv, job, &block, word);
    block.upcoming += (gsize)block.upcoming_bytes * block.pixels;
  }
}

/* Has the kernels fetch the input that follows theirs, which is rarely in a near cache. */
static void look_ahead(const Conv *conv, const TdlLayerJob *job, int next_row, int done,
                       TdlGemmArgs *args) {
  const TdlLayer *layer = &conv->layer;

  if (job->input.ring != G_MAXINT || !conv->looks_ahead)
    return;
  args->upcoming_bytes = (int)(job->input.row_stride * layer->stride / conv->output_width);
  if (conv->staged) {
    const gssize unread = (next_row - 1) * layer->stride - layer->pad + layer->extent;
    args->upcoming = (guintptr)job->input.data + unread * job->input.row_stride;
  } else {
    args->upcoming = (guintptr)args->input + (gsize)args->pixels * args->upcoming_bytes;
  }
  args->upcoming += (gsize)done * args->upcoming_bytes;
}

static void run_conv(const TdlLayer *layer, const TdlLayerJob *job) {
  const Conv *conv = (const Conv *)layer;
  TdlGemmArgs args = {.tap_offsets = conv->tap_offsets,
                      .taps = conv->taps,
                      .depth = conv->depth,
                      .output_stride = job->output.pixel_stride,
                      .residual_stride = job->residual.pixel_stride,
                      .epilogue = &conv->epilogue,
                      .far_output = conv->far_output && job->output.ring == G_MAXINT};
  for (int y = job->first_row, rows; y < job->end_row; y += rows) {
    rows = MIN(MIN(job->end_row - y, conv->band), tdl_rows_before_wrap(&job->output, y));
    if (conv->staged) {
      stage_rows(conv, job, y, rows);
      args.input = job->scratch;
    } else {
      const int input_row = y * layer->stride;
      rows = MIN(rows, (tdl_rows_before_wrap(&job->input, input_row) - 1) / layer->stride + 1);
      args.input = tdl_row(&job->input, input_row);
    }
    const int pixels = rows * conv->output_width;
    for (int done = 0; done < pixels; done += args.pixels) {
      args.pixels = pixels - done < conv->chunk + CHUNK_MULTIPLE ? pixels - done : conv->chunk;
      args.pixel_offsets = conv->pixel_offsets + done;
      args.output = tdl_row(&job->output, y) + done * args.output_stride;
      if (job->residual.data != NULL)
        args.residual = tdl_row(&job->residual, y) + done * args.residual_stride;
      look_ahead(conv, job, y + rows, done, &args);
      args.ahead_bytes = conv->streams_weights || (y == 0 && done == 0);
      if (conv->tap_blocks > 0)
        run_blocks(conv, job, &args);
      else
        run_panels(conv, job, &args, 0);
    }
  }
}

static void size_bands(Conv *conv, const TdlLayerSpec *spec, gsize weight_bytes) {
  const int *out = spec->node->outputs[0]->type.shape.dims, *stride = conv->window.stride;
  const double pixel_bytes =
      (double)conv->input_channels * conv->operand_size * stride[0] * stride[1] +
      (double)out[1] * conv->output_size;
  const int budget = weight_bytes <= SMALL_WEIGHT_BYTES ? SMALL_CHUNK_BYTES : LARGE_CHUNK_BYTES;
  conv->chunk = MAX((int)(budget / pixel_bytes / CHUNK_MULTIPLE), 2) * CHUNK_MULTIPLE;
  conv->streams_weights = weight_bytes >= STREAMED_WEIGHT_BYTES;
  if (conv->streams_weights) {
    const int *kernel = spec->node->inputs[1]->type.shape.dims;
    const int blocks = conv->operand_size == 4 ? tdl_divide_up(kernel[1], MOST_BLOCK_WORDS) : 1;
    const gsize held = (gsize)conv->input_channels * conv->operand_size / blocks *
                       MIN(stride[0], kernel[2]) * MIN(stride[1], kernel[3]);
    conv->chunk =
        CLAMP((int)(STREAMED_CHUNK_BYTES / held / CHUNK_MULTIPLE), 2, 20) * CHUNK_MULTIPLE;
    conv->looks_ahead = FALSE;
  }
  /* A staged band copies the rows that it shares with the next again, so it should have several. */
  const int least = conv->staged ? 2 * (conv->layer.extent - 1) / stride[0] : 1;
  const int pixels = conv->staged ? conv->chunk : 8 * conv->chunk;
  const int bands = tdl_divide_up(out[2], MAX(tdl_divide_up(pixels, out[3]), least));
  conv->band = tdl_divide_up(out[2], bands);
  if (!tdl_rows_are_adjacent(&spec->output, out[3]) ||
      !tdl_rows_are_adjacent(&spec->residual, out[3]))
    conv->band = 1;
}

/* A row of the window is one tap where its pixels are adjacent; otherwise each pixel is. */
static gboolean make_offsets(TdlBuilder *builder, Conv *conv, const TdlLayerSpec *spec, int dot) {
  const TdlWindow *window = &conv->window;
  const int *kernel = spec->node->inputs[1]->type.shape.dims;
  const gssize dense = (gssize)conv->input_channels * conv->operand_size;
  const guint64 staged_bytes =
      ((guint64)(conv->band - 1) * window->stride[0] + conv->layer.extent) * conv->staged_width *
      dense * conv->staged;
  if (!tdl_builder_fits(builder, staged_bytes))
    return FALSE;
  conv->pixel_bias_offset = tdl_align_up((gsize)staged_bytes + TDL_OVERREAD);
  conv->layer.scratch_bytes =
      conv->pixel_bias_offset + (conv->chunk + CHUNK_MULTIPLE) * sizeof(gint32);

  const gint64 pixel = conv->staged ? dense : spec->input.pixel_stride;
  const gint64 row = conv->staged ? conv->staged_width * dense : spec->input.row_stride;
  conv->group_stride = (gssize)kernel[1] * conv->operand_size;
  const int merged = pixel * window->dilation[1] == conv->group_stride ? kernel[3] : 1;
  conv->taps = kernel[2] * kernel[3] / merged;
  conv->tap_inputs = merged * kernel[1];
  conv->depth = tdl_divide_up(conv->tap_inputs, dot);
  if (dot == 1 && conv->streams_weights && conv->taps * conv->depth > MOST_BLOCK_WORDS &&
      conv->depth >= MOST_BLOCK_WORDS / 4)
    conv->tap_blocks = tdl_divide_up(conv->depth, MOST_BLOCK_WORDS);

  const int pixels = conv->band * conv->output_width;
  gint32 *offsets = tdl_builder_allocate(builder, ((guint64)pixels + conv->taps) * sizeof(gint32));
  if (offsets == NULL)
    return FALSE;
  conv->pixel_offsets = offsets;
  for (int y = 0; y < conv->band; y++)
    for (int x = 0; x < conv->output_width; x++)
      *offsets++ = (gint32)(row * y * window->stride[0] + pixel * x * window->stride[1]);
  conv->tap_offsets = offsets;
  for (int y = 0; y < kernel[2]; y++)
    for (int x = 0; x < kernel[3]; x += merged)
      *offsets++ = (gint32)(row * y * window->dilation[0] + pixel * x * window->dilation[1]);
  return TRUE;
}

/* For each weight of an output, which of a pixel's inputs it multiplies. */
static int *place_weights(const Conv *conv, const int *kernel, int dot, GError **error) {
  const int cells = kernel[2] * kernel[3], merged = cells / conv->taps;
  int *places = tdl_try_alloc(kernel[1], cells * sizeof(int), error);
  for (int channel = 0, i = 0; places != NULL && channel < kernel[1]; channel++)
    for (int cell = 0; cell < cells; cell++)
      places[i++] = cell / merged * conv->depth * dot + cell % merged * kernel[1] + channel;
  return places;
}

/* Puts the words of a few outputs in order and then turns them, which writes whole cache lines. */
static void pack_lines(const Conv *conv, const TdlWeights *weights, int dot, const int *places,
                       const Panel *panel, guint32 *rows, guint8 *lines, gsize line_bytes) {
  const int words = conv->taps * conv->depth, at_once = MIN(panel->channels, OUTPUTS_AT_ONCE);
  for (int first = 0; first < panel->channels; first += at_once) {
    const int count = MIN(at_once, panel->channels - first);
    for (int i = 0; i < count; i++) {
      guint8 *row = (guint8 *)(rows + (gsize)i * words);
      if (places != NULL)
        tdl_weights_pack(weights, panel->first_channel + first + i, places, dot, row, sizeof *rows);
      else
        tdl_weights_pack_in_order(weights, panel->first_channel + first + i, dot, row);
    }
    tdl_copy_strided(&TDL_SHAPE(count, words), sizeof *rows, rows, (gssize[]){words, 1},
                     lines + first * sizeof *rows,
                     (gssize[]){1, (gssize)(line_bytes / sizeof *rows)});
  }
}

static gboolean pack_panels(TdlBuilder *builder, Conv *conv, const TdlNode *node,
                            const TdlWeights *weights, const TdlConvKernels *set) {
  const int groups = node->attrs.conv.groups, group_outputs = weights->outputs / groups;
  const int per_group = tdl_count_panels(set, group_outputs), header = weights->is_float ? 1 : 2;
  const guint64 lines = header + (guint64)conv->taps * conv->depth;
  const guint64 bytes = lines * groups * tdl_divide_up(group_outputs, set->lanes) * set->lanes * 4;
  conv->n_panels = groups * per_group;
  Panel *panels = tdl_builder_allocate(builder, (guint64)conv->n_panels * sizeof(Panel));
  guint8 *packed = tdl_builder_allocate(builder, bytes);
  if (packed == NULL)
    return FALSE;
  conv->panels = panels;
  conv->layer.weight_bytes = (gsize)bytes;

  GError **error = &builder->graph->error;
  g_autofree int *places = place_weights(conv, node->inputs[1]->type.shape.dims, set->dot, error);
  g_autofree guint32 *rows =
      tdl_try_alloc(lines * MIN(group_outputs, OUTPUTS_AT_ONCE), sizeof *rows, error);
  if (*error != NULL)
    return FALSE;
  const gboolean in_order = weights->depth == node->inputs[1]->type.shape.dims[1];
  for (int i = 0; i < conv->n_panels; i++) {
    const TdlPanel panel = tdl_panel(set, group_outputs, i % per_group);
    const int first = i / per_group * group_outputs + panel.first_channel;
    const gsize line = (gsize)panel.vectors * set->lanes * 4;
    panels[i] = (Panel){
        set->gemm[panel.vectors - 1].run, packed, i / per_group, first, panel.channels, (int)line};
    memcpy(packed, weights->biases + first, panel.channels * sizeof(guint32));
    if (!weights->is_float)
      memcpy(packed + line, weights->scales + first, panel.channels * sizeof(float));
    pack_lines(conv, weights, set->dot, in_order ? NULL : places, &panels[i], rows,
               packed + header * line, line);
    tdl_weights_arrange_panel(set, packed + header * line, line, conv->taps, conv->depth);
    packed += lines * line;
  }
  return TRUE;
}

static gboolean keep_real_results(TdlBuilder *builder, Conv *conv, const TdlWeights *weights) {
  const gsize bytes = weights->outputs * sizeof(float);
  guint32 *sums = tdl_builder_allocate(builder, bytes);
  float *biases = tdl_builder_allocate(builder, bytes);
  const gboolean has_offsets = weights->offsets != NULL && conv->operand_size == 1;
  gint32 *offsets = has_offsets ? tdl_builder_allocate(builder, bytes) : NULL;
  if (builder->graph->error != NULL)
    return FALSE;
  conv->reals = (TdlRealResults){memcpy(sums, weights->sums, bytes),
                                 memcpy(biases, weights->real_biases, bytes)};
  if (has_offsets) {
    conv->reals.weight_offsets = memcpy(offsets, weights->offsets, bytes);
    /* The pixels' biases are then their plain sums. */
    conv->weight_offset = 1;
  }
  return TRUE;
}

static TdlLayer *build_conv(TdlBuilder *builder, const TdlLayerSpec *spec) {
  const TdlNode *node = spec->node;
  const TdlKernels *kernels = &builder->program->kernels;
  const TdlWindow *window = &node->attrs.conv.window;
  const int *in = node->inputs[0]->type.shape.dims, *out = node->outputs[0]->type.shape.dims;
  const int *kernel = node->inputs[1]->type.shape.dims;
  g_auto(TdlWeights) weights;
  if (!tdl_weights_read(&weights, node, &builder->graph->error))
    return NULL;
  const TdlConvKernels *set =
      tdl_choose_kernels(kernels, weights.is_float ? kernels->floats : kernels->integers,
                         out[1] / node->attrs.conv.groups, FALSE, weights.fit_bytes);
  tdl_weights_shift_inputs(&weights, set, weights.offset);

  g_autofree Conv *conv = g_new(Conv, 1);
  *conv = (Conv){
      .layer = tdl_convolving_layer(node, run_conv),
      .row_kernels = kernels->rows,
      .window = *window,
      .epilogue = tdl_conv_epilogue(node),
      .table = tdl_layer_table(builder, spec),
      .input_size = {in[2], in[3]},
      .output_width = out[3],
      .input_channels = in[1],
      .element_size = weights.is_float ? 4 : 1,
      .output_size = (int)tdl_dtype_size(node->outputs[0]->type.dtype),
      .operand_size = 4 / set->dot,
      .input_quant = node->inputs[0]->type.quant,
      .weight_offset = set->dot == 4 ? weights.offset : 0,
      .staged_width = (out[3] - 1) * window->stride[1] + (kernel[3] - 1) * window->dilation[1] + 1,
  };
  conv->staged = set->dot == 2 || kernel[2] > 1 || window->pad_before[0] > 0 ||
                 window->pad_after[0] > 0 || window->pad_before[1] > 0 || window->pad_after[1] > 0;
  conv->looks_ahead = spec->input.pixel_stride == (gssize)in[1] * conv->element_size &&
                      tdl_rows_are_adjacent(&spec->input, in[3]) &&
                      conv->layer.extent >= conv->layer.stride &&
                      tdl_type_bytes(&node->inputs[0]->type) > LARGE_CHUNK_BYTES;
  conv->far_output = tdl_type_bytes(&node->outputs[0]->type) > FAR_OUTPUT_BYTES;
  size_bands(conv, spec, tdl_type_bytes(&node->inputs[1]->type));
  if (set->has_tiles)
    conv->chunk = tdl_divide_up(conv->chunk, set->gemm[0].rows) * set->gemm[0].rows;
  if (!make_offsets(builder, conv, spec, set->dot) ||
      !pack_panels(builder, conv, node, &weights, set) ||
      (weights.sums != NULL && !keep_real_results(builder, conv, &weights)))
    return NULL;

  /* By rows each thread reads all the weights, and by panels all the input. */
  const int gang = builder->program->gang;
  conv->layer.splits_within_rows =
      out[2] < gang || (conv->n_panels >= 2 * gang &&
                        conv->layer.weight_bytes > 2 * tdl_type_bytes(&node->inputs[0]->type));
  conv->layer.adds_in_place = weights.is_float && conv->tap_blocks == 0;
  conv->layer.kernel = g_strdup_printf("conv%dx%d_%s_%s", kernel[2], kernel[3],
                                       weights.is_float       ? "f32"
                                       : weights.sums != NULL ? "u8f32"
                                                              : "u8",
                                       set->name);
  return &((Conv *)g_steal_pointer(&conv))->layer;
}

const TdlLayerKind tdl_conv_layer = {tdl_conv_has_kernel, build_conv, tdl_layer_takes_table};
