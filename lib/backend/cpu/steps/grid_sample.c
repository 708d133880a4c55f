/* The step that samples a channels-last image at the places of a grid. It lists the pixels that
 * make up a result, with their weights, and has a kernel mix them. */
#include "backend/cpu/builder.h"
#include "graph/ops/grid_taps.h"

#define MOST_TAPS_OF_POINT 16

typedef struct {
  TdlStep step;
  const TdlRowKernels *kernels;
  TdlGridSampleAttrs attrs;
  TdlView image, grid, weights, output;
  gboolean has_weights;
  int points; /* That add up to one result. */
} SampleStep;

typedef struct {
  int count, *index; /* In floats from the image's start. */
  float *weight;
} Taps;

static void add_any_taps(const SampleStep *sample, float x, float y, float weight, Taps *taps) {
  const TdlView *image = &sample->image;
  const TdlGridTaps rows = tdl_grid_taps(&sample->attrs, y, image->shape.dims[2]);
  const TdlGridTaps columns = tdl_grid_taps(&sample->attrs, x, image->shape.dims[3]);
  for (int i = 0; i < rows.count; i++) {
    for (int j = 0; j < columns.count; j++) {
      taps->index[taps->count] =
          (int)(rows.cell[i] * image->strides[2] + columns.cell[j] * image->strides[3]);
      taps->weight[taps->count++] = (float)(rows.weight[i] * columns.weight[j]) * weight;
    }
  }
}

/* The usual form: bilinear, with zeros outside. */
static inline void add_bilinear_taps(const SampleStep *sample, float x, float y, float weight,
                                     Taps *taps) {
  const TdlView *image = &sample->image;
  const int height = image->shape.dims[2], width = image->shape.dims[3];
  x = tdl_grid_place(&sample->attrs, x, width);
  y = tdl_grid_place(&sample->attrs, y, height);
  if (!(x > -1 && x < (float)width && y > -1 && y < (float)height))
    return;
  const int left = (int)x - (x < 0), top = (int)y - (y < 0);
  const float right = x - (float)left, lower = (y - (float)top) * weight;
  const float across[] = {1 - right, right}, down[] = {weight - lower, lower};
  int count = taps->count;
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    const int row = top + i / 2, column = left + i % 2;
    taps->index[count] = (int)(row * image->strides[2] + column * image->strides[3]);
    taps->weight[count] = down[i / 2] * across[i % 2];
    count += ((guint)row < (guint)height) & ((guint)column < (guint)width);
  }
  taps->count = count;
}

/* Makes row `y` of the output of image `n`. */
static void sample_row(const SampleStep *sample, const TdlShare *share, int n, int y) {
  const gssize *to = sample->output.strides, *at = sample->grid.strides;
  const gssize *by = sample->weights.strides;
  const float *grid =
      (const float *)tdl_view_data(&sample->grid, share->buffers) + n * at[0] + y * at[1];
  const float *weights =
      (const float *)tdl_view_data(&sample->weights, share->buffers) + n * by[0] + y * by[2];
  const gboolean bilinear =
      sample->attrs.mode == TDL_RESIZE_LINEAR && sample->attrs.outside == TDL_PAD_CONSTANT;
  int *index = (int *)share->scratch;
  Taps taps = {0, index, (float *)(index + (gssize)sample->points * MOST_TAPS_OF_POINT)};
  TdlMixArgs args = {
      .input = tdl_view_data(&sample->image, share->buffers) +
               n * sample->image.strides[0] * (gssize)sizeof(float),
      .input_stride = sizeof(float),
      .index = taps.index,
      .weight = taps.weight,
      .pixels = 1,
      .channels = sample->image.shape.dims[1],
  };
  for (gssize x = 0, point = 0; x < sample->output.shape.dims[3]; x++) {
    for (taps.count = 0; point < (x + 1) * sample->points; point++) {
      const float *place = grid + point * at[2];
      const float weight = sample->has_weights ? weights[point * by[3]] : 1;
      if (bilinear)
        add_bilinear_taps(sample, place[0], place[at[3]], weight, &taps);
      else
        add_any_taps(sample, place[0], place[at[3]], weight, &taps);
    }
    args.taps = taps.count;
    args.output = tdl_view_data(&sample->output, share->buffers) +
                  (n * to[0] + y * to[2] + x * to[3]) * (gssize)sizeof(float);
    sample->kernels->mix_pixels(&args);
  }
}

static void run_sample(const TdlStep *step, const TdlShare *share) {
  const SampleStep *sample = (const SampleStep *)step;
  const int height = sample->output.shape.dims[2], rows = sample->output.shape.dims[0] * height;
  const int end = tdl_share_start(rows, share->part + 1, share->parts);
  for (int row = tdl_share_start(rows, share->part, share->parts); row < end; row++)
    sample_row(sample, share, row / height, row % height);
}

void tdl_add_grid_sample_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  TdlView image = tdl_builder_view(builder, node->inputs[0]);
  if (!tdl_view_is_image(&image))
    image = tdl_builder_rearrange(builder, &image, TDL_ORDER_CHANNELS_LAST);

  SampleStep *sample = tdl_builder_add_step(builder, sizeof *sample, run_sample);
  sample->kernels = builder->program->kernels.rows;
  sample->attrs = node->attrs.grid_sample;
  sample->image = image;
  sample->grid = tdl_builder_view(builder, node->inputs[1]);
  sample->has_weights = tdl_node_input(node, 2) != NULL;
  sample->weights = sample->has_weights ? tdl_builder_view(builder, node->inputs[2])
                                        : (TdlView){sample->grid.buffer};
  sample->output = tdl_builder_view(builder, node->outputs[0]);
  sample->points = sample->has_weights ? sample->grid.shape.dims[2] : 1;
  const guint64 bytes =
      (guint64)sample->points * MOST_TAPS_OF_POINT * (sizeof(int) + sizeof(float));
  if (tdl_builder_fits(builder, bytes))
    sample->step.scratch_bytes = (gsize)bytes;

  tdl_builder_add_stage(builder, "grid_sample_f32_%s", sample->kernels->name);
  tdl_builder_use(builder, &image);
  tdl_builder_use(builder, &sample->grid);
  if (sample->has_weights)
    tdl_builder_use(builder, &sample->weights);
  tdl_builder_use(builder, &sample->output);
}
