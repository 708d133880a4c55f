/* Convolution and pooling. A 1-D one becomes a 2-D one of height 1. */
#include "import/onnx/operators.h"

typedef enum { PAD_EXPLICIT, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER } AutoPad;

static AutoPad read_auto_pad(TdlOnnxNode *node) {
  return tdl_onnx_choice(node, "auto_pad",
                         TDL_ONNX_CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
}

static gboolean check_rank(TdlOnnxNode *node, const TdlValue *x) {
  const int rank = tdl_onnx_shape(x).rank;
  if (rank < 3)
    tdl_onnx_invalid(node, "the input has only %d dimensions", rank);
  else if (rank > 4)
    tdl_onnx_refuse(node, "a window of %d dimensions", rank - 2);
  return !tdl_onnx_failed(node);
}

static TdlShape planar_shape(const TdlValue *x) {
  const TdlShape shape = tdl_onnx_shape(x);
  return shape.rank == 3 ? TDL_SHAPE(shape.dims[0], shape.dims[1], 1, shape.dims[2]) : shape;
}

static TdlValue *to_planar(TdlGraph *graph, TdlValue *x) {
  TdlValue *source = tdl_onnx_quantized_source(x);
  if (source != NULL && source->type.shape.rank == 3)
    return tdl_add_dequantize(graph, tdl_add_reshape(graph, source, planar_shape(source)));
  return tdl_add_reshape(graph, x, planar_shape(x));
}

static TdlValue *from_planar(TdlGraph *graph, TdlValue *y, int rank) {
  return rank == 3 ? tdl_add_squeeze(graph, y, 1u << 2) : y;
}

/* Reads the height and width from `list`, which has `groups` such pairs. */
static void read_pair(TdlOnnxNode *node, const char *name, int rank, int group, int groups,
                      int pair[2]) {
  const TdlOnnxInts list = tdl_onnx_ints(node, name, TDL_ONNX_NO_INPUT);
  const int count = rank - 2;
  if (list.length == (gsize)count * groups) {
    for (int i = 0; i < count; i++)
      pair[2 - count + i] = tdl_onnx_narrow(list.at[group * count + i]);
  } else if (list.length != 0) {
    tdl_onnx_invalid(node, "'%s' does not fit an input of %d dimensions", name, rank);
  }
}

static TdlWindow read_window(TdlOnnxNode *node, int rank) {
  TdlWindow window = {.stride = {1, 1}, .dilation = {1, 1}};
  read_pair(node, "strides", rank, 0, 1, window.stride);
  read_pair(node, "dilations", rank, 0, 1, window.dilation);
  read_pair(node, "pads", rank, 0, 2, window.pad_before);
  read_pair(node, "pads", rank, 1, 2, window.pad_after);
  return window;
}

static void share_padding(TdlWindow *window, int axis, gint64 total, gboolean more_after) {
  const gint64 half = total / 2;
  window->pad_before[axis] = tdl_onnx_narrow(more_after ? half : total - half);
  window->pad_after[axis] = tdl_onnx_narrow(more_after ? total - half : half);
}

static gint64 reach(const TdlWindow *window, int axis, int taps) {
  return ((gint64)taps - 1) * window->dilation[axis] + 1;
}

static TdlWindow read_padded_window(TdlOnnxNode *node, const TdlValue *x, const int taps[2]) {
  TdlWindow window = read_window(node, x->type.shape.rank);
  const AutoPad auto_pad = read_auto_pad(node);
  for (int axis = 0; auto_pad != PAD_EXPLICIT && axis < 2; axis++) {
    const gint64 size = planar_shape(x).dims[2 + axis], stride = MAX(window.stride[axis], 1);
    const gint64 total = (size - 1) / stride * stride + reach(&window, axis, taps[axis]) - size;
    share_padding(&window, axis, auto_pad == PAD_VALID ? 0 : MAX(total, 0),
                  auto_pad == PAD_SAME_UPPER);
  }
  return window;
}

TdlValue *tdl_onnx_conv(TdlOnnxNode *node, TdlValue *x, TdlValue *weights, TdlValue *bias,
                        const TdlType *result) {
  if (!check_rank(node, x) || !check_rank(node, weights))
    return NULL;
  TdlGraph *graph = node->graph;
  const TdlShape kernel = planar_shape(weights);
  const TdlConvAttrs conv = {read_padded_window(node, x, kernel.dims + 2),
                             tdl_onnx_narrow(tdl_onnx_int(node, "group", 1))};
  TdlValue *y = tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_CONV, .attrs.conv = conv, .result = result,
                            TDL_INPUTS(to_planar(graph, x), to_planar(graph, weights), bias)});
  return from_planar(graph, y, x->type.shape.rank);
}

static TdlValue *convert_conv(TdlOnnxNode *node) {
  return tdl_onnx_conv(node, node->inputs[0], node->inputs[1], tdl_onnx_input(node, 2), NULL);
}

/* From ONNX's [C, M/groups, KH, KW] to [M, C/groups, KH, KW]. */
static TdlValue *swap_channels(TdlGraph *graph, TdlValue *weights, int groups) {
  const TdlShape shape = planar_shape(weights);
  const int *dims = shape.dims;
  TdlValue *source = tdl_onnx_quantized_source(weights);
  /* Only a scale for each output channel is of use to a back end. */
  if (source != NULL && (source->channels == NULL || (groups == 1 && source->channels->axis == 1)))
    return tdl_add_dequantize(graph, swap_channels(graph, source, groups));
  if (source != NULL)
    weights = tdl_fold_to_constant(graph, weights);
  if (groups == 1)
    return tdl_add_transpose(graph, to_planar(graph, weights), (int[]){1, 0, 2, 3});
  return tdl_onnx_shuffle(
      graph, weights, TDL_SHAPE(groups, dims[0] / groups, dims[1], dims[2] * dims[3]),
      (int[]){0, 2, 1, 3}, TDL_SHAPE(groups * dims[1], dims[0] / groups, dims[2], dims[3]));
}

static TdlWindow read_transposed_window(TdlOnnxNode *node, const TdlValue *x, const int taps[2]) {
  const int rank = x->type.shape.rank;
  TdlWindow window = read_window(node, rank);
  const AutoPad auto_pad = read_auto_pad(node);
  int extra[2] = {0, 0}, wanted[2] = {0, 0};
  read_pair(node, "output_padding", rank, 0, 1, extra);
  read_pair(node, "output_shape", rank, 0, 1, wanted);
  for (int axis = 0; axis < 2; axis++) {
    const gint64 size = planar_shape(x).dims[2 + axis], stride = window.stride[axis];
    const gint64 full = (size - 1) * stride + reach(&window, axis, taps[axis]) + extra[axis];
    if (wanted[axis] > 0 || auto_pad >= PAD_SAME_UPPER) {
      const gint64 total = full - (wanted[axis] > 0 ? wanted[axis] : size * stride);
      share_padding(&window, axis, MAX(total, 0), auto_pad == PAD_SAME_UPPER);
      /* An output_shape larger than the convolution fills gets the rest at its end. */
      if (wanted[axis] > 0 && total < 0)
        window.pad_after[axis] = tdl_onnx_narrow(total);
    } else if (auto_pad == PAD_VALID) {
      share_padding(&window, axis, 0, FALSE);
    }
    window.pad_after[axis] = tdl_onnx_narrow((gint64)window.pad_after[axis] - extra[axis]);
  }
  return window;
}

static TdlValue *convert_conv_transpose(TdlOnnxNode *node) {
  TdlGraph *graph = node->graph;
  TdlValue *x = node->inputs[0], *weights = node->inputs[1];
  if (!check_rank(node, x) || !check_rank(node, weights))
    return NULL;
  const TdlShape kernel = planar_shape(weights);
  const int groups = tdl_onnx_narrow(tdl_onnx_int(node, "group", 1));
  if (groups < 1 || groups > kernel.dims[0] || kernel.dims[0] % groups != 0)
    return tdl_onnx_invalid(node, "%d groups do not divide %d channels", groups, kernel.dims[0]);
  const TdlConvAttrs conv = {read_transposed_window(node, x, kernel.dims + 2), groups};
  TdlValue *y = tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_CONV_TRANSPOSE, .attrs.conv = conv,
                            TDL_INPUTS(to_planar(graph, x), swap_channels(graph, weights, groups),
                                       tdl_onnx_input(node, 2))});
  return from_planar(graph, y, x->type.shape.rank);
}

static TdlValue *add_pool(TdlOnnxNode *node, TdlValue *x, TdlPoolAttrs pool,
                          const TdlType *result) {
  pool.average = (node->variant & TDL_ONNX_POOL_AVERAGE) != 0;
  return tdl_graph_add_node(node->graph, &(TdlNodeSpec){TDL_OP_POOL, .attrs.pool = pool,
                                                        TDL_INPUTS(x), .result = result});
}

static TdlValue *pool_globally(TdlOnnxNode *node, TdlValue *x, const TdlType *result) {
  TdlShape shape = tdl_onnx_shape(x);
  if (shape.rank < 3)
    return tdl_onnx_invalid(node, "the input has only %d dimensions", shape.rank);
  const TdlPoolAttrs pool = {
      .window = {.stride = {1, 1}, .dilation = {1, 1}},
      .size = {tdl_onnx_volume(&shape, 2, shape.rank - 1), shape.dims[shape.rank - 1]}};
  x = tdl_add_reshape(node->graph, x,
                      TDL_SHAPE(shape.dims[0], shape.dims[1], pool.size[0], pool.size[1]));
  for (int axis = 2; axis < shape.rank; axis++)
    shape.dims[axis] = 1;
  return tdl_add_reshape(node->graph, add_pool(node, x, pool, result), shape);
}

TdlValue *tdl_onnx_pool(TdlOnnxNode *node, TdlValue *x, const TdlType *result) {
  if (node->variant & TDL_ONNX_POOL_GLOBAL)
    return pool_globally(node, x, result);
  if (!check_rank(node, x))
    return NULL;
  const int rank = x->type.shape.rank;
  TdlPoolAttrs pool = {.size = {1, 0},
                       .count_padding = tdl_onnx_int(node, "count_include_pad", 0) != 0,
                       .ceil_mode = tdl_onnx_int(node, "ceil_mode", 0) != 0};
  read_pair(node, "kernel_shape", rank, 0, 1, pool.size);
  pool.window = read_padded_window(node, x, pool.size);
  return from_planar(node->graph, add_pool(node, to_planar(node->graph, x), pool, result), rank);
}

static TdlValue *convert_pool(TdlOnnxNode *node) {
  if ((node->variant & TDL_ONNX_POOL_AVERAGE) && !tdl_dtype_is_float(node->inputs[0]->type.dtype))
    return tdl_onnx_invalid(node, "the input must be float");
  return tdl_onnx_pool(node, node->inputs[0], NULL);
}

#define PLANAR "Windows of 3 or more dimensions"

static const TdlOnnxOperator operators[] = {
    {"AveragePool", convert_pool, 1, TDL_ONNX_KEEPS_FIRST, TDL_ONNX_POOL_AVERAGE, PLANAR},
    {"Conv", convert_conv, 2, .limits = PLANAR},
    {"ConvTranspose", convert_conv_transpose, 2, .limits = PLANAR},
    {"GlobalAveragePool", convert_pool, 1, TDL_ONNX_KEEPS_FIRST,
     TDL_ONNX_POOL_AVERAGE | TDL_ONNX_POOL_GLOBAL},
    {"GlobalMaxPool", convert_pool, 1, TDL_ONNX_KEEPS_FIRST, TDL_ONNX_POOL_GLOBAL},
    {"MaxPool", convert_pool, 1, TDL_ONNX_KEEPS_FIRST, .limits = PLANAR "; the indices output"},
    {NULL},
};

const TdlOnnxFamily tdl_onnx_windows = {"Convolution and pooling", operators};
