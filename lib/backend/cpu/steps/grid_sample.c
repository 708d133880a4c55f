/* The step that samples a channels-last image at the places of a grid. It lists the pixels that
 * make up a result, with their weights, and has a kernel mix them. */
#include "backend/cpu/builder.h"
#include "graph/ops/grid_taps.h"
#include "simd/convert.h"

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

static Taps with_any_taps(const SampleStep *sample, float x, float y, float weight, Taps taps) {
  const TdlView *image = &sample->image;
  const TdlGridTaps rows = tdl_grid_taps(&sample->attrs, y, image->shape.dims[2]);
  const TdlGridTaps columns = tdl_grid_taps(&sample->attrs, x, image->shape.dims[3]);
  for (int i = 0; i < rows.count; i++) {
    for (int j = 0; j < columns.count; j++) {
      taps.index[taps.count] =
          (int)(rows.cell[i] * image->strides[2] + columns.cell[j] * image->strides[3]);
      taps.weight[taps.count++] = (float)(rows.weight[i] * columns.weight[j]) * weight;
    }
  }
  return taps;
}

/* The usual form, bilinear with zeros outside, takes a few points at a time. */
#define LANES 4
typedef float Floats __attribute__((vector_size(LANES * sizeof(float))));
typedef gint32 Integers __attribute__((vector_size(LANES * sizeof(gint32))));

/* The two cells of one axis. `inside` is -1 for a cell of the image, and otherwise 0. */
typedef struct {
  Integers first, inside[2];
  Floats weight[2];
} Cells;

static inline Cells find_cells(Floats coordinate, int size, gboolean align_corners) {
  Floats place = align_corners ? (coordinate + 1) / 2 * (float)(size - 1)
                               : ((coordinate + 1) * (float)size - 1) / 2;
  const Integers near = (place > -1) & (place < (float)size);
  place = (Floats)((Integers)place & near);
  const Integers first = TDL_CONVERT_LANES(place, Integers) + (place < 0);
  const Floats fraction = place - TDL_CONVERT_LANES(first, Floats);
  return (Cells){first, {near & (first >= 0), near & (first < size - 1)}, {1 - fraction, fraction}};
}

/* The lanes from `count` on are not listed. */
static inline Taps with_bilinear_taps(const SampleStep *sample, Floats x, Floats y, Floats weights,
                                      int count, Taps taps) {
  const int *size = sample->image.shape.dims;
  const int down = size[2] > 1 ? (int)sample->image.strides[2] : 0;
  const int across = size[3] > 1 ? (int)sample->image.strides[3] : 0;
  const Cells rows = find_cells(y, size[2], sample->attrs.align_corners);
  const Cells columns = find_cells(x, size[3], sample->attrs.align_corners);
  const Integers corners = rows.first * down + columns.first * across;
  const Integers listed = (Integers){0, 1, 2, 3} < count;
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    const Integers index = corners + (i / 2 * down + i % 2 * across);
    const Integers inside = rows.inside[i / 2] & columns.inside[i % 2] & listed;
    const Floats weight = rows.weight[i / 2] * weights * columns.weight[i % 2];
#pragma GCC unroll 4
    for (int lane = 0; lane < LANES; lane++) {
      taps.index[taps.count] = index[lane];
      taps.weight[taps.count] = weight[lane];
      taps.count -= inside[lane];
    }
  }
  return taps;
}

static inline Floats load_lanes(const float *from, gssize stride, int count) {
  return (Floats){from[0], from[MIN(1, count - 1) * stride], from[MIN(2, count - 1) * stride],
                  from[MIN(3, count - 1) * stride]};
}

/* Lists the taps of one result, and starts to fetch their pixels. */
static TdlMixArgs plan_result(const SampleStep *sample, const TdlShare *share, gssize n, gssize y,
                              gssize x, int *list) {
  const gssize *from = sample->image.strides, *to = sample->output.strides;
  const gssize *at = sample->grid.strides, *by = sample->weights.strides;
  const int *size = sample->image.shape.dims, points = sample->points;
  const float *image = (const float *)tdl_view_data(&sample->image, share->buffers) + n * from[0];
  const float *grid = (const float *)tdl_view_data(&sample->grid, share->buffers) + n * at[0] +
                      y * at[1] + x * at[2];
  const float *weights =
      (const float *)tdl_view_data(&sample->weights, share->buffers) + n * by[0] + y * by[2];
  const gboolean bilinear =
      sample->attrs.mode == TDL_RESIZE_LINEAR && sample->attrs.outside == TDL_PAD_CONSTANT;
  Taps taps = {0, list, (float *)(list + (gssize)points * MOST_TAPS_OF_POINT)};
  for (int point = 0; point < points; point += bilinear ? LANES : 1) {
    const float *place = grid + point * at[2];
    const float *weight = sample->has_weights ? weights + point * by[3] : &(const float){1};
    const int count = points - point;
    taps = bilinear ? with_bilinear_taps(sample, load_lanes(place, at[2], count),
                                         load_lanes(place + at[3], at[2], count),
                                         load_lanes(weight, by[3], count), count, taps)
                    : with_any_taps(sample, place[0], place[at[3]], *weight, taps);
  }
  for (int i = 0; i < taps.count; i++) {
    __builtin_prefetch(image + taps.index[i], 0, 2);
    __builtin_prefetch(image + taps.index[i] + size[1] - 1, 0, 2);
  }
  return (TdlMixArgs){.input = (const guint8 *)image,
                      .input_stride = sizeof(float),
                      .index = taps.index,
                      .weight = taps.weight,
                      .output = tdl_view_data(&sample->output, share->buffers) +
                                (n * to[0] + y * to[2] + x * to[3]) * (gssize)sizeof(float),
                      .pixels = 1,
                      .taps = taps.count,
                      .channels = size[1]};
}

/* Each result is mixed after the next is planned, by when its pixels have arrived. */
static void run_sample(const TdlStep *step, const TdlShare *share) {
  const SampleStep *sample = (const SampleStep *)step;
  const int *size = sample->output.shape.dims, rows = size[0] * size[2];
  const int end = tdl_share_start(rows, share->part + 1, share->parts);
  TdlMixArgs planned[2] = {0};
  int turn = 0;
  for (int row = tdl_share_start(rows, share->part, share->parts); row < end; row++) {
    for (int x = 0; x < size[3]; x++, turn ^= 1) {
      planned[turn] = plan_result(sample, share, row / size[2], row % size[2], x,
                                  (int *)(share->scratch + turn * (step->scratch_bytes / 2)));
      sample->kernels->mix_pixels(&planned[turn ^ 1]);
    }
  }
  sample->kernels->mix_pixels(&planned[turn ^ 1]);
}

void tdl_add_grid_sample_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  const TdlView image = tdl_builder_image(builder, node->inputs[0]);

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
      2 * (guint64)sample->points * MOST_TAPS_OF_POINT * (sizeof(int) + sizeof(float));
  if (tdl_builder_fits(builder, bytes))
    sample->step.scratch_bytes = (gsize)bytes;

  tdl_builder_add_stage(builder, "grid_sample_f32_%s", sample->kernels->name);
  tdl_builder_use(builder, &image);
  tdl_builder_use(builder, &sample->grid);
  if (sample->has_weights)
    tdl_builder_use(builder, &sample->weights);
  tdl_builder_use(builder, &sample->output);
}
