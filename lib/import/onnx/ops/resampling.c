#include <math.h>

#include "import/onnx/operators.h"

/* What happens to one axis. */
typedef struct {
  int size;
  float scale; /* 0 if the model gave the size. */
  float roi_start, roi_end;
} Axis;

/* Upsample and the Resize of opset 10 have only scales, and no choice of coordinates. */
static gboolean is_old(const TdlOnnxNode *node) {
  return node->variant || node->opset < 11;
}

static TdlResizeAttrs read_method(TdlOnnxNode *node) {
  static const TdlResizeMode modes[] = {TDL_RESIZE_NEAREST, TDL_RESIZE_LINEAR, TDL_RESIZE_LINEAR,
                                        TDL_RESIZE_CUBIC};
  const TdlResizeMode mode = modes[tdl_onnx_choice(
      node, "mode", TDL_ONNX_CHOICES("nearest", "linear", "bilinear", "cubic"))];
  if (is_old(node))
    return (TdlResizeAttrs){
        .mode = mode, .coordinates = TDL_COORDINATES_ASYMMETRIC, .nearest = TDL_NEAREST_FLOOR};
  return (TdlResizeAttrs){
      .mode = mode,
      .coordinates =
          tdl_onnx_choice(node, "coordinate_transformation_mode",
                          TDL_ONNX_CHOICES("half_pixel", "half_pixel_symmetric",
                                           "pytorch_half_pixel", "align_corners", "asymmetric",
                                           "tf_half_pixel_for_nn", "tf_crop_and_resize")),
      .nearest = tdl_onnx_choice(
          node, "nearest_mode",
          TDL_ONNX_CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
      .cubic_a = tdl_onnx_float(node, "cubic_coeff_a", -0.75f),
      .exclude_outside = tdl_onnx_int(node, "exclude_outside", 0) != 0,
      .antialias = tdl_onnx_int(node, "antialias", 0) != 0,
      .extrapolation = tdl_onnx_float(node, "extrapolation_value", 0)};
}

static void scale_axis(TdlOnnxNode *node, Axis *axis, float scale, float (*to_whole)(float)) {
  if (!(scale > 0 && isfinite(scale)))
    tdl_onnx_invalid(node, "a scale is not a positive number");
  else
    axis->size = (int)MIN(to_whole(axis->size * scale), 1.5f * TDL_MAX_TENSOR_BYTES);
  axis->scale = scale;
}

static void apply_sizes(TdlOnnxNode *node, Axis *const *chosen, TdlOnnxInts sizes) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  const int policy = tdl_onnx_choice(node, "keep_aspect_ratio_policy",
                                     TDL_ONNX_CHOICES("stretch", "not_larger", "not_smaller"));
  float scale = NAN;
  for (gsize i = 0; i < sizes.length; i++)
    scale = (policy == NOT_LARGER ? fminf : fmaxf)(scale, (float)sizes.at[i] / chosen[i]->size);
  for (gsize i = 0; i < sizes.length; i++) {
    if (policy == STRETCH)
      chosen[i]->size = tdl_onnx_narrow(sizes.at[i]);
    else
      scale_axis(node, chosen[i], scale, roundf);
  }
}

static void read_axes(TdlOnnxNode *node, gboolean crops, Axis *axes) {
  const TdlShape shape = node->inputs[0]->type.shape;
  const TdlOnnxInts listed = tdl_onnx_ints(node, "axes", TDL_ONNX_NO_INPUT);
  const TdlOnnxFloats scales = tdl_onnx_floats(node, "scales", is_old(node) ? 1 : 2);
  const TdlOnnxInts sizes = tdl_onnx_ints(node, "sizes", 3);
  const TdlOnnxFloats roi = crops ? tdl_onnx_floats(node, "roi", 1) : (TdlOnnxFloats){0};
  const gsize count = listed.length > 0 ? listed.length : (gsize)shape.rank;
  for (int axis = 0; axis < shape.rank; axis++)
    axes[axis] = (Axis){.size = shape.dims[axis], .roi_end = 1};
  if (count > (gsize)shape.rank || (sizes.length > 0 ? sizes.length : scales.length) != count ||
      (roi.length != 0 && roi.length != 2 * count)) {
    tdl_onnx_invalid(node, "its scales, sizes or roi do not fit the input");
    return;
  }
  Axis *chosen[TDL_MAX_RANK];
  for (gsize i = 0; i < count; i++) {
    chosen[i] = &axes[listed.length > 0 ? tdl_onnx_axis(node, listed.at[i], shape.rank) : (int)i];
    if (roi.length > 0) {
      chosen[i]->roi_start = roi.at[i];
      chosen[i]->roi_end = roi.at[count + i];
    }
    if (sizes.length == 0)
      scale_axis(node, chosen[i], scales.at[i], floorf);
  }
  apply_sizes(node, chosen, (TdlOnnxInts){MIN(sizes.length, count), sizes.at});
}

static TdlValue *resize_planes(TdlOnnxNode *node, TdlValue *x, TdlResizeAttrs resize,
                               const Axis axes[2]) {
  for (int i = 0; i < 2; i++) {
    resize.size[i] = axes[i].size;
    resize.scale[i] = axes[i].scale;
    resize.roi_start[i] = axes[i].roi_start;
    resize.roi_end[i] = axes[i].roi_end;
    /* Runtimes round up when the old operators shrink. */
    if (is_old(node) && axes[i].scale > 0 && axes[i].scale < 1)
      resize.nearest = TDL_NEAREST_CEIL;
    if (is_old(node) && resize.mode == TDL_RESIZE_NEAREST && axes[i].scale > 1 &&
        axes[1 - i].scale > 0 && axes[1 - i].scale < 1)
      return tdl_onnx_refuse(node, "growing one axis while shrinking another before opset 11");
  }
  return tdl_graph_add_node(node->graph,
                            &(TdlNodeSpec){TDL_OP_RESIZE, .attrs.resize = resize, TDL_INPUTS(x),
                                           .result = x != NULL ? &x->type : NULL});
}

static TdlValue *resize_one_axis(TdlOnnxNode *node, TdlValue *x, TdlResizeAttrs resize,
                                 const Axis *axes, int axis) {
  TdlShape shape = tdl_onnx_shape(x);
  const int inner = tdl_onnx_volume(&shape, axis + 1, shape.rank);
  x = tdl_add_reshape(node->graph, x,
                      TDL_SHAPE(1, tdl_onnx_volume(&shape, 0, axis), shape.dims[axis], inner));
  x = resize_planes(node, x, resize, (Axis[]){axes[axis], {.size = inner, .roi_end = 1}});
  shape.dims[axis] = axes[axis].size;
  return tdl_add_reshape(node->graph, x, shape);
}

static TdlValue *convert_resize(TdlOnnxNode *node) {
  TdlValue *x = node->inputs[0];
  const TdlShape shape = x->type.shape;
  const TdlResizeAttrs resize = read_method(node);
  Axis axes[TDL_MAX_RANK] = {0};
  read_axes(node, resize.coordinates == TDL_COORDINATES_TF_CROP_AND_RESIZE, axes);
  guint changed = 0;
  for (int axis = 0; axis < shape.rank; axis++)
    if (axes[axis].size != shape.dims[axis] || (axes[axis].scale != 0 && axes[axis].scale != 1) ||
        axes[axis].roi_start != 0 || axes[axis].roi_end != 1)
      changed |= 1u << axis;

  /* Interpolating stored integers is interpolating what they stand for, but a fill is not. */
  if (resize.coordinates == TDL_COORDINATES_TF_CROP_AND_RESIZE ||
      (x->type.dtype == TDL_F16 && resize.mode != TDL_RESIZE_NEAREST))
    x = tdl_onnx_plain(node->graph, x);
  if (shape.rank == 4 && changed != 0 && (changed & 0x3) == 0)
    return resize_planes(node, x, resize, axes + 2);
  if (shape.rank == 4 && changed == 0x6) {
    x = tdl_add_transpose(node->graph, x, (int[]){0, 3, 1, 2});
    return tdl_add_transpose(node->graph, resize_planes(node, x, resize, axes + 1),
                             (int[]){0, 2, 3, 1});
  }
  for (int axis = 0; axis < shape.rank; axis++)
    if (changed & (1u << axis))
      x = resize_one_axis(node, x, resize, axes, axis);
  return x;
}

static TdlValue *convert_grid_sample(TdlOnnxNode *node) {
  static const TdlResizeMode modes[] = {TDL_RESIZE_LINEAR, TDL_RESIZE_LINEAR, TDL_RESIZE_NEAREST,
                                        TDL_RESIZE_CUBIC, TDL_RESIZE_CUBIC};
  static const TdlPadMode outsides[] = {TDL_PAD_CONSTANT, TDL_PAD_EDGE, TDL_PAD_REFLECT};
  if (node->inputs[0]->type.shape.rank != 4)
    return tdl_onnx_refuse(node, "an input that is not an image");
  const int mode = tdl_onnx_choice(
      node, "mode", TDL_ONNX_CHOICES("linear", "bilinear", "nearest", "cubic", "bicubic"));
  const int outside =
      tdl_onnx_choice(node, "padding_mode", TDL_ONNX_CHOICES("zeros", "border", "reflection"));
  const TdlAttrs attrs = {
      .grid_sample = {modes[mode], outsides[outside], tdl_onnx_int(node, "align_corners", 0) != 0}};
  return tdl_graph_add_node(
      node->graph,
      &(TdlNodeSpec){TDL_OP_GRID_SAMPLE, attrs, TDL_INPUTS(node->inputs[0], node->inputs[1])});
}

static const TdlOnnxOperator operators[] = {
    {"GridSample", convert_grid_sample, 2, .limits = "Other than 2 spatial dimensions"},
    {"Resize", convert_resize, 1, TDL_ONNX_KEEPS_FIRST, FALSE},
    {"Upsample", convert_resize, 1, TDL_ONNX_KEEPS_FIRST, TRUE},
    {NULL},
};

const TdlOnnxFamily tdl_onnx_resampling = {"Resampling", operators};
