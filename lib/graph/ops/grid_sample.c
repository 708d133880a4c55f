/* Samples an image at places that another tensor gives, as deformable attention does. */
#include "graph/ops/grid_taps.h"
#include "graph/ops/op.h"

static const char *infer_grid_sample(const TdlNodeSpec *spec, TdlType *result) {
  const TdlType *x = &spec->inputs[0]->type, *grid = &spec->inputs[1]->type;
  if (!tdl_type_is_real(x) || !tdl_type_is_real(grid))
    return "the input and the grid must be real";
  if (x->shape.rank != 4 || grid->shape.rank != 4 || grid->shape.dims[0] != x->shape.dims[0] ||
      grid->shape.dims[3] != 2 || x->shape.dims[2] == 0 || x->shape.dims[3] == 0)
    return "it needs an image [N, C, H, W] and a grid [N, height, width, 2]";
  *result = tdl_computed_type(spec->inputs[0]);
  result->shape.dims[2] = grid->shape.dims[1];
  result->shape.dims[3] = grid->shape.dims[2];
  if (tdl_spec_input(spec, 2) == NULL)
    return NULL;
  TdlType weights = {TDL_F32, result->shape};
  weights.shape.dims[1] = 1;
  result->shape.dims[3] = 1;
  return tdl_type_equal(&spec->inputs[2]->type, &weights) ? NULL
                                                          : "the weights do not fit the grid";
}

/* Brings a place inside the image, unless what lies outside is zero. */
static double bring_inside(const TdlGridSampleAttrs *attrs, double place, int size) {
  if (attrs->outside == TDL_PAD_CONSTANT)
    return place;
  const double low = attrs->align_corners ? 0 : -0.5, span = attrs->align_corners ? size - 1 : size;
  if (attrs->outside == TDL_PAD_REFLECT && span > 0)
    place = low + fabs(remainder(place - low, 2 * span));
  return CLAMP(place, 0, size - 1);
}

static double cubic_weight(double distance) {
  const double a = -0.75;
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : a * (((distance - 5) * distance + 8) * distance - 4);
}

TdlGridTaps tdl_grid_taps(const TdlGridSampleAttrs *attrs, float coordinate, int size) {
  const double place = attrs->align_corners ? (coordinate + 1) / 2 * (float)(size - 1)
                                            : ((coordinate + 1) * (float)size - 1) / 2;
  const int reach = attrs->mode == TDL_RESIZE_CUBIC ? 4 : attrs->mode == TDL_RESIZE_LINEAR ? 2 : 1;
  const double first = reach == 1 ? nearbyint(place) : floor(place) - (reach == 4);
  TdlGridTaps taps = {0};
  for (int i = 0; i < reach; i++) {
    const double cell = bring_inside(attrs, first + i, size), distance = fabs(first + i - place);
    /* This leaves out NaN too. */
    if (cell >= 0 && cell < size) {
      taps.cell[taps.count] = (int)cell;
      taps.weight[taps.count++] = reach == 1   ? 1
                                  : reach == 2 ? 1 - distance
                                               : cubic_weight(distance);
    }
  }
  return taps;
}

static double sample(const TdlElements *x, gsize plane, gsize width, const TdlGridTaps *rows,
                     const TdlGridTaps *columns) {
  double sum = 0;
  for (int i = 0; i < rows->count; i++)
    for (int j = 0; j < columns->count; j++)
      sum += rows->weight[i] * columns->weight[j] *
             tdl_get_real(x, plane + rows->cell[i] * width + columns->cell[j]);
  return sum;
}

static void sum_samples(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  const TdlGridSampleAttrs *attrs = &node->attrs.grid_sample;
  const TdlElements x = tdl_input_elements(node, inputs, 0);
  const TdlElements grid = tdl_input_elements(node, inputs, 1);
  const TdlElements y = tdl_output_elements(node, output);
  const int *in = inputs[0].type.shape.dims;
  const gsize height = inputs[1].type.shape.dims[1], points = inputs[1].type.shape.dims[2];
  for (gsize index = 0; index < tdl_shape_count(&output->type.shape); index++) {
    const gsize plane = index / height, row = plane / in[1] * height + index % height;
    double sum = 0;
    for (gsize i = row * points; i < (row + 1) * points; i++) {
      const TdlGridTaps columns = tdl_grid_taps(attrs, (float)tdl_get_real(&grid, 2 * i), in[3]);
      const TdlGridTaps rows = tdl_grid_taps(attrs, (float)tdl_get_real(&grid, 2 * i + 1), in[2]);
      sum += ((const float *)inputs[2].data)[i] *
             sample(&x, plane * in[2] * in[3], in[3], &rows, &columns);
    }
    tdl_set_real(&y, index, sum);
  }
}

static void evaluate_grid_sample(const TdlNode *node, const TdlTensor *inputs,
                                 const TdlTensor *output) {
  if (tdl_node_input(node, 2) != NULL) {
    sum_samples(node, inputs, output);
    return;
  }
  const TdlGridSampleAttrs *attrs = &node->attrs.grid_sample;
  const TdlElements x = tdl_input_elements(node, inputs, 0);
  const TdlElements grid = tdl_input_elements(node, inputs, 1);
  const TdlElements y = tdl_output_elements(node, output);
  const int *in = inputs[0].type.shape.dims;
  const gsize points = tdl_shape_span(&output->type.shape, 2, 4), channels = in[1];
  for (gsize i = 0; i < in[0] * points; i++) {
    const TdlGridTaps columns = tdl_grid_taps(attrs, (float)tdl_get_real(&grid, 2 * i), in[3]);
    const TdlGridTaps rows = tdl_grid_taps(attrs, (float)tdl_get_real(&grid, 2 * i + 1), in[2]);
    const gsize first_plane = i / points * channels, point = i % points;
    for (gsize plane = first_plane; plane < first_plane + channels; plane++)
      tdl_set_real(&y, plane * points + point,
                   sample(&x, plane * in[2] * in[3], in[3], &rows, &columns));
  }
}

const TdlOpInfo tdl_op_grid_sample = {
    .name = "grid_sample",
    .min_inputs = 2,
    .max_inputs = 3,
    .n_outputs = 1,
    .infer = infer_grid_sample,
    .evaluate = evaluate_grid_sample,
};
