/* Resizing with any number of taps: cubic, or antialiased. Input rows are mixed into a line in
 * scratch, and its pixels into the output. */
#include "backend/cpu/layers/layer.h"
#include "compile/match.h"
#include "graph/ops/resize_taps.h"

typedef struct {
  TdlLayer layer;
  const TdlRowKernels *kernels;
  TdlResizeTaps taps[2]; /* Rows, columns. */
  int input_width, width, channels;
} Resample;

static void run_resample(const TdlLayer *layer, const TdlLayerJob *job) {
  const Resample *resample = (const Resample *)layer;
  const TdlResizeTaps *rows = &resample->taps[0], *columns = &resample->taps[1];
  const gssize pixel = resample->channels * (gssize)sizeof(float);
  const int runs = job->input.pixel_stride == pixel ? 1 : resample->input_width;
  for (gssize y = job->first_row; y < job->end_row; y++) {
    for (int run = 0; run < runs; run++)
      resample->kernels->mix_pixels(
          &(TdlMixArgs){.input = job->input.data + run * job->input.pixel_stride,
                        .input_stride = job->input.row_stride,
                        .index = rows->index + y * rows->taps,
                        .weight = rows->weight + y * rows->taps,
                        .output = job->scratch + run * pixel,
                        .pixels = 1,
                        .taps = rows->taps,
                        .channels = resample->channels * (resample->input_width / runs)});
    resample->kernels->mix_pixels(&(TdlMixArgs){.input = job->scratch,
                                                .input_stride = pixel,
                                                .index = columns->index,
                                                .weight = columns->weight,
                                                .output = tdl_row(&job->output, (int)y),
                                                .output_stride = job->output.pixel_stride,
                                                .pixels = resample->width,
                                                .taps = columns->taps,
                                                .channels = resample->channels});
  }
}

static gboolean takes_resample(const TdlNode *node) {
  return node->op == TDL_OP_RESIZE && tdl_all_values(node, tdl_is_float) &&
         node->attrs.resize.coordinates != TDL_COORDINATES_TF_CROP_AND_RESIZE;
}

static void clear_resample(TdlLayer *layer) {
  for (int axis = 0; axis < 2; axis++)
    tdl_resize_taps_clear(&((Resample *)layer)->taps[axis]);
}

static TdlLayer *build_resample(TdlBuilder *builder, const TdlLayerSpec *spec) {
  const int *in = spec->node->inputs[0]->type.shape.dims;
  const TdlResizeAttrs *attrs = &spec->node->attrs.resize;
  for (int axis = 0; axis < 2; axis++) {
    const guint64 taps = (guint64)tdl_resize_tap_count(attrs, axis, in[2 + axis]);
    if (!tdl_builder_reserve(builder, taps * attrs->size[axis] * (sizeof(int) + sizeof(float))))
      return NULL;
  }
  Resample *resample = g_new(Resample, 1);
  *resample = (Resample){.layer = {.run = run_resample,
                                   .clear = clear_resample,
                                   .scratch_bytes = sizeof(float) * in[1] * in[3] + TDL_OVERREAD,
                                   .band = TDL_ALL_ROWS},
                         .kernels = builder->program->kernels.rows,
                         .input_width = in[3],
                         .width = attrs->size[1],
                         .channels = in[1]};
  for (int axis = 0; axis < 2; axis++)
    if (!tdl_resize_taps_init(&resample->taps[axis], attrs, axis, in[2 + axis]))
      tdl_fail_for_scratch(spec->node->name, &builder->graph->error);
  resample->layer.kernel = g_strdup_printf("resample_f32_%s", resample->kernels->name);
  return &resample->layer;
}

const TdlLayerKind tdl_resample_layer = {takes_resample, build_resample};
