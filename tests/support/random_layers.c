/* The layers of the random graphs. Each takes a value that is never NULL. */
#include "support/random_layers.h"

#include <math.h>

#define PICK(generator, choices) (choices)[test_pick(generator, 0, G_N_ELEMENTS(choices) - 1)]

typedef TdlValue *(*Layer)(TestGenerator *generator, TdlValue *x);

static TdlValue *then(TestGenerator *generator, TdlValue *x, Layer layer) {
  return x != NULL ? layer(generator, x) : NULL;
}

static int pick_divisor(TestGenerator *generator, int number) {
  int divisor = test_pick(generator, 1, number);
  while (number % divisor != 0)
    divisor--;
  return divisor;
}

static int pick_axis(TestGenerator *generator, const TdlValue *x) {
  const int rank = x->type.shape.rank;
  return rank > 1 && test_one_in(generator, 2) ? 1 : test_pick(generator, 0, rank - 1);
}

static int pick_channels(TestGenerator *generator) {
  static const int channels[] = {1, 2, 3, 6, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 64, 67, 100};
  return PICK(generator, channels);
}

static TdlUnary pick_unary(TestGenerator *generator) {
  static const TdlUnary unaries[] = {
      {TDL_UNARY_CLIP, 0, INFINITY},
      {TDL_UNARY_CLIP, -0.5f, 1},
      {TDL_UNARY_LEAKY_RELU, 0.1f},
      {TDL_UNARY_SIGMOID},
      {TDL_UNARY_SILU},
      {TDL_UNARY_HARD_SIGMOID, 0.2f, 0.5f},
      {TDL_UNARY_HARD_SWISH, 1.0f / 6, 0.5f},
      {TDL_UNARY_TANH},
      {TDL_UNARY_GELU},
      {TDL_UNARY_GELU_TANH},
      {TDL_UNARY_ELU, 1, 1},
      {TDL_UNARY_SOFTPLUS},
      {TDL_UNARY_MISH},
      {TDL_UNARY_ERF},
      {TDL_UNARY_NEG},
      {TDL_UNARY_ABS},
  };
  return PICK(generator, unaries);
}

/* Model formats fuse only clamps into integer operators. */
static TdlUnary pick_activation(TestGenerator *generator) {
  static const TdlUnary clamps[] = {
      {TDL_UNARY_NONE}, {TDL_UNARY_NONE}, {TDL_UNARY_CLIP, 0, INFINITY}, {TDL_UNARY_CLIP, 0, 1}};
  return generator->kind <= TEST_GRAPH_QDQ && test_one_in(generator, 3) ? pick_unary(generator)
                                                                        : PICK(generator, clamps);
}

static TdlValue *reshape(TestGenerator *generator, TdlValue *x, TdlShape shape) {
  return test_add_moved(generator, (TdlNodeSpec){TDL_OP_RESHAPE, {.shape = shape}, TDL_INPUTS(x)});
}

static TdlValue *binary(TestGenerator *generator, TdlBinaryKind kind, TdlValue *a, TdlValue *b) {
  const gboolean swap = kind != TDL_BINARY_PRELU && test_one_in(generator, 2);
  const TdlUnary activation = kind == TDL_BINARY_ADD ? pick_activation(generator) : (TdlUnary){0};
  return test_add_computed(generator, (TdlNodeSpec){TDL_OP_BINARY,
                                                    {.binary = kind},
                                                    activation,
                                                    TDL_INPUTS(swap ? b : a, swap ? a : b)});
}

static TdlValue *reshape_to_rank(TestGenerator *generator, TdlValue *x, int rank) {
  const TdlShape from = x->type.shape;
  TdlShape shape = {rank};
  int rest = (int)tdl_shape_count(&from);
  /* Models mostly keep the leading axes. */
  const int kept = test_pick(generator, 0, MIN(from.rank, 2));
  for (int axis = 0; axis < rank - 1; rest /= shape.dims[axis++])
    shape.dims[axis] = axis < kept ? from.dims[axis]
                       : axis == 0 ? 1
                                   : pick_divisor(generator, rest);
  shape.dims[rank - 1] = rest;
  return reshape(generator, x, shape);
}

static TdlValue *add_reshape(TestGenerator *generator, TdlValue *x) {
  return reshape_to_rank(generator, x, test_pick(generator, 2, 5));
}

static TdlWindow same_window(int size) {
  return (TdlWindow){{1, 1}, {1, 1}, {(size - 1) / 2, (size - 1) / 2}, {size / 2, size / 2}};
}

/* Half are the square windows that real networks have, and half are anything. */
static TdlWindow pick_window(TestGenerator *generator, int size[2]) {
  static const int sizes[] = {1, 1, 2, 3, 3, 3, 5, 7};
  size[0] = size[1] = PICK(generator, sizes);
  TdlWindow window = same_window(size[0]);
  window.stride[0] = window.stride[1] = test_one_in(generator, 3) ? 2 : 1;
  for (int axis = test_one_in(generator, 2) ? 0 : 2; axis < 2; axis++) {
    size[axis] = test_pick(generator, 1, 4);
    window.stride[axis] = test_pick(generator, 1, 3);
    window.dilation[axis] = test_one_in(generator, 3) ? test_pick(generator, 2, 3) : 1;
    window.pad_before[axis] = test_pick(generator, 0, size[axis] - 1);
    window.pad_after[axis] = test_pick(generator, 0, size[axis] - 1);
  }
  return window;
}

static TdlValue *convolve(TestGenerator *generator, TdlOp op, TdlValue *x, TdlConvAttrs conv,
                          int outputs, const int size[2]) {
  if (x == NULL)
    return NULL;
  const TdlShape shape = TDL_SHAPE(outputs, x->type.shape.dims[1] / conv.groups, size[0], size[1]);
  if (tdl_shape_count(&shape) * tdl_shape_count(&x->type.shape) / x->type.shape.dims[1] > 4000000)
    return NULL;
  TdlValue *bias, *weights = test_add_weights(generator, x, shape, &bias);
  return test_add_computed(
      generator,
      (TdlNodeSpec){op, {.conv = conv}, pick_activation(generator), TDL_INPUTS(x, weights, bias)});
}

static TdlValue *pointwise(TestGenerator *generator, TdlValue *x, int outputs) {
  return convolve(generator, TDL_OP_CONV, x, (TdlConvAttrs){same_window(1), 1}, outputs,
                  (int[]){1, 1});
}

static TdlValue *add_any_conv(TestGenerator *generator, TdlOp op, TdlValue *x) {
  const int channels = x->type.shape.dims[1];
  int size[2], outputs = pick_channels(generator);
  TdlConvAttrs conv = {pick_window(generator, size), 1};
  if (test_one_in(generator, 3)) {
    conv.groups = channels;
    outputs = channels * (test_one_in(generator, 6) ? 2 : 1);
  } else if (test_one_in(generator, 3)) {
    conv.groups = pick_divisor(generator, channels);
    outputs = conv.groups * MAX(outputs / conv.groups, 1);
  }
  if (op == TDL_OP_CONV_TRANSPOSE && test_one_in(generator, 3))
    conv.window.pad_after[test_pick(generator, 0, 1)] = -1;
  return convolve(generator, op, x, conv, outputs, size);
}

static TdlValue *add_conv(TestGenerator *generator, TdlValue *x) {
  return add_any_conv(generator, TDL_OP_CONV, x);
}

static TdlValue *add_conv_transpose(TestGenerator *generator, TdlValue *x) {
  return add_any_conv(generator, TDL_OP_CONV_TRANSPOSE, x);
}

static TdlValue *add_pointwise(TestGenerator *generator, TdlValue *x) {
  return pointwise(generator, x, pick_channels(generator));
}

/* Expand, depthwise and project, with a residual if the size stays. */
static TdlValue *add_bottleneck(TestGenerator *generator, TdlValue *x) {
  const int wide = pick_channels(generator), size = test_one_in(generator, 4) ? 5 : 3;
  TdlConvAttrs depthwise = {same_window(size), wide};
  depthwise.window.stride[0] = depthwise.window.stride[1] = test_one_in(generator, 4) ? 2 : 1;
  TdlValue *y = pointwise(generator, x, wide);
  y = convolve(generator, TDL_OP_CONV, y, depthwise, wide, (int[]){size, size});
  y = pointwise(generator, y, x->type.shape.dims[1]);
  return depthwise.window.stride[0] == 1 ? binary(generator, TDL_BINARY_ADD, x, y) : y;
}

static TdlValue *add_residual(TestGenerator *generator, TdlValue *x) {
  const int size = test_pick(generator, 1, 3), channels = x->type.shape.dims[1];
  const TdlConvAttrs conv = {same_window(size), test_one_in(generator, 3) ? channels : 1};
  return binary(generator, TDL_BINARY_ADD, x,
                convolve(generator, TDL_OP_CONV, x, conv, channels, (int[]){size, size}));
}

static TdlValue *pool(TestGenerator *generator, TdlValue *x, TdlPoolAttrs attrs) {
  const TdlNodeSpec spec = {TDL_OP_POOL, {.pool = attrs}, TDL_INPUTS(x)};
  return (attrs.average ? test_add_computed : test_add_moved)(generator, spec);
}

static TdlValue *add_pool(TestGenerator *generator, TdlValue *x) {
  TdlPoolAttrs attrs = {.average = test_one_in(generator, 2)};
  attrs.count_padding = test_one_in(generator, 2);
  attrs.ceil_mode = test_one_in(generator, 3);
  attrs.window = pick_window(generator, attrs.size);
  /* A dilated window could miss the image altogether. */
  for (int axis = 0; axis < 2; axis++)
    if (attrs.window.dilation[axis] > x->type.shape.dims[2 + axis])
      attrs.window.dilation[axis] = 1;
  return pool(generator, x, attrs);
}

static TdlValue *add_squeeze_excite(TestGenerator *generator, TdlValue *x) {
  const int *dims = x->type.shape.dims;
  const TdlPoolAttrs global = {same_window(1), {dims[2], dims[3]}, !test_one_in(generator, 5)};
  return binary(generator, TDL_BINARY_MUL, x,
                pointwise(generator, pool(generator, x, global), dims[1]));
}

static TdlValue *add_resize(TestGenerator *generator, TdlValue *x) {
  TdlResizeAttrs resize = {.mode = test_pick(generator, 0, 4) / 2, .cubic_a = -0.75f};
  resize.coordinates = test_pick(generator, 0, TDL_COORDINATES_TF_HALF_PIXEL_FOR_NN);
  resize.nearest = test_pick(generator, 0, TDL_NEAREST_CEIL);
  resize.antialias = resize.mode != TDL_RESIZE_NEAREST && test_one_in(generator, 6);
  const gboolean doubles = test_one_in(generator, 2);
  for (int axis = 0; axis < 2; axis++) {
    const int twice = 2 * x->type.shape.dims[2 + axis];
    resize.size[axis] = doubles ? twice : test_pick(generator, 1, twice + 1);
  }
  const TdlNodeSpec spec = {TDL_OP_RESIZE, {.resize = resize}, TDL_INPUTS(x)};
  return (resize.mode == TDL_RESIZE_NEAREST ? test_add_moved : test_add_computed)(generator, spec);
}

static TdlValue *add_shuffle(TestGenerator *generator, TdlValue *x) {
  const TdlShape shape = x->type.shape;
  const int *dims = shape.dims, groups = dims[1] % 2 == 0 ? 2 : pick_divisor(generator, dims[1]);
  x = reshape(generator, x, TDL_SHAPE(dims[0], groups, dims[1] / groups, dims[2], dims[3]));
  x = test_add_moved(generator,
                     (TdlNodeSpec){TDL_OP_TRANSPOSE, {.perm = {0, 2, 1, 3, 4}}, TDL_INPUTS(x)});
  return reshape(generator, x, shape);
}

static TdlValue *add_unary(TestGenerator *generator, TdlValue *x) {
  return test_add_computed(
      generator, (TdlNodeSpec){TDL_OP_UNARY, {.unary = pick_unary(generator)}, TDL_INPUTS(x)});
}

/* SiLU and hard-swish as exporters spell them. */
static TdlValue *add_gate(TestGenerator *generator, TdlValue *x) {
  const TdlUnary gate = {test_one_in(generator, 3) ? TDL_UNARY_HARD_SIGMOID : TDL_UNARY_SIGMOID,
                         1.0f / 6, 0.5f};
  return binary(
      generator, TDL_BINARY_MUL, x,
      test_add_computed(generator, (TdlNodeSpec){TDL_OP_UNARY, {.unary = gate}, TDL_INPUTS(x)}));
}

/* An earlier value whose shape is that of x on all axes but one, or x itself. */
static TdlValue *pick_partner(TestGenerator *generator, TdlValue *x, int free_axis) {
  TdlValue *partner = x;
  for (guint i = 0; i < generator->readable->len; i++) {
    TdlValue *other = generator->readable->pdata[i];
    TdlShape shape = other->type.shape;
    if (free_axis >= 0)
      shape.dims[free_axis] = x->type.shape.dims[free_axis];
    if (tdl_shape_equal(&shape, &x->type.shape) && (partner == x || test_one_in(generator, 2)))
      partner = other;
  }
  return partner;
}

static TdlValue *add_binary(TestGenerator *generator, TdlValue *x) {
  static const TdlBinaryKind kinds[] = {TDL_BINARY_ADD, TDL_BINARY_ADD,  TDL_BINARY_SUB,
                                        TDL_BINARY_MUL, TDL_BINARY_MUL,  TDL_BINARY_MIN,
                                        TDL_BINARY_MAX, TDL_BINARY_PRELU};
  const TdlBinaryKind kind = PICK(generator, kinds);
  if (test_one_in(generator, 2))
    return binary(generator, kind, x, pick_partner(generator, x, -1));
  const guint kept = test_one_in(generator, 2) ? 1 << 1 : test_pick(generator, 0, 31);
  TdlShape shape = {0};
  for (int axis = 0; axis < x->type.shape.rank; axis++)
    if (shape.rank > 0 || kept >> axis & 1)
      shape.dims[shape.rank++] = kept >> axis & 1 ? x->type.shape.dims[axis] : 1;
  return binary(generator, kind, x, test_add_operand(generator, shape));
}

static TdlValue *add_concat(TestGenerator *generator, TdlValue *x) {
  const int axis = pick_axis(generator, x), count = test_pick(generator, 2, 4);
  TdlValue *parts[4];
  for (int i = 0; i < count; i++)
    parts[i] = pick_partner(generator, x, axis);
  parts[test_pick(generator, 0, count - 1)] = x;
  if (axis == 1 && x->type.shape.rank == 4 && test_one_in(generator, 2))
    parts[0] = add_pointwise(generator, x);
  return test_add_moved(
      generator, (TdlNodeSpec){TDL_OP_CONCAT, {.axis = axis}, .inputs = parts, .n_inputs = count});
}

static TdlValue *add_slice(TestGenerator *generator, TdlValue *x) {
  static const int steps[] = {1, 1, 1, 1, 2, 2, 3, -1, -2};
  const int chosen = pick_axis(generator, x);
  TdlSliceAttrs slice = {0};
  for (int axis = 0; axis < x->type.shape.rank; axis++) {
    const int size = x->type.shape.dims[axis];
    const gboolean cut = axis == chosen || test_one_in(generator, 5);
    const int step = cut ? PICK(generator, steps) : 1;
    const int skipped = cut ? test_pick(generator, 0, size / 2) : 0;
    const int most = (size - skipped - 1) / ABS(step) + 1;
    slice.start[axis] = step > 0 ? skipped : size - 1 - skipped;
    slice.step[axis] = step;
    slice.size[axis] = cut ? test_pick(generator, (most + 1) / 2, most) : most;
  }
  return test_add_moved(generator, (TdlNodeSpec){TDL_OP_SLICE, {.slice = slice}, TDL_INPUTS(x)});
}

static TdlValue *add_pad(TestGenerator *generator, TdlValue *x) {
  TdlPadAttrs pad = {.mode = test_one_in(generator, 3) ? test_pick(generator, 0, TDL_PAD_WRAP) : 0};
  if (generator->kind == TEST_GRAPH_FLOAT && test_one_in(generator, 3))
    pad.value = 0.75;
  for (int axis = test_one_in(generator, 4) ? 1 : 2; axis < x->type.shape.rank; axis++) {
    pad.before[axis] = test_pick(generator, 0, 2);
    pad.after[axis] = test_pick(generator, 0, 2);
  }
  return test_add_moved(generator, (TdlNodeSpec){TDL_OP_PAD, {.pad = pad}, TDL_INPUTS(x)});
}

static TdlValue *add_padded_window(TestGenerator *generator, TdlValue *x) {
  x = add_pad(generator, x);
  return then(generator, x, test_one_in(generator, 3) ? add_pool : add_conv);
}

static TdlValue *add_transpose(TestGenerator *generator, TdlValue *x) {
  TdlNodeSpec spec = {TDL_OP_TRANSPOSE, .attrs.perm = {0}, TDL_INPUTS(x)};
  const int first = test_one_in(generator, 4) ? 0 : 1;
  for (int axis = first; axis < x->type.shape.rank; axis++) {
    const int place = test_pick(generator, first, axis);
    spec.attrs.perm[axis] = spec.attrs.perm[place];
    spec.attrs.perm[place] = axis;
  }
  return test_add_moved(generator, spec);
}

static TdlValue *add_dense(TestGenerator *generator, TdlValue *x) {
  const TdlShape shape =
      TDL_SHAPE(pick_channels(generator), x->type.shape.dims[x->type.shape.rank - 1]);
  TdlValue *bias, *weights = test_add_weights(generator, x, shape, &bias);
  return test_add_computed(generator,
                           (TdlNodeSpec){TDL_OP_DENSE, .activation = pick_activation(generator),
                                         TDL_INPUTS(x, weights, bias)});
}

static TdlValue *add_matmul(TestGenerator *generator, TdlValue *x) {
  const int last = x->type.shape.rank - 1;
  TdlNodeSpec swap = {TDL_OP_TRANSPOSE, .attrs.perm = {0}, TDL_INPUTS(x)};
  for (int axis = 0; axis <= last; axis++)
    swap.attrs.perm[axis] = axis < last - 1 ? axis : 2 * last - 1 - axis;
  const TdlShape matrix = TDL_SHAPE(x->type.shape.dims[last], test_pick(generator, 1, 20));
  TdlValue *b = test_one_in(generator, 3) ? test_add_operand(generator, matrix)
                                          : test_add_moved(generator, swap);
  return test_add_computed(generator, (TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(x, b)});
}

static TdlValue *add_softmax(TestGenerator *generator, TdlValue *x) {
  TdlNodeSpec spec = {TDL_OP_SOFTMAX, {.softmax = {pick_axis(generator, x)}}, TDL_INPUTS(x)};
  spec.attrs.softmax.log = test_one_in(generator, 5);
  return test_add_computed(generator, spec);
}

/* A large epsilon keeps a nearly flat input from magnifying rounding errors. */
static TdlValue *add_normalize(TestGenerator *generator, TdlValue *x) {
  const TdlAttrs attrs = {.normalize = {test_pick(generator, 1, x->type.shape.rank - 1), 0.1f}};
  return test_add_computed(generator, (TdlNodeSpec){TDL_OP_NORMALIZE, attrs, TDL_INPUTS(x)});
}

static TdlValue *add_reduce(TestGenerator *generator, TdlValue *x) {
  TdlAttrs attrs = {.reduce = {test_pick(generator, TDL_REDUCE_SUM, TDL_REDUCE_MIN)}};
  attrs.reduce.axes = x->type.shape.rank == 4 && test_one_in(generator, 2)
                          ? 0xc
                          : test_pick(generator, 1, (1 << x->type.shape.rank) - 1);
  return test_add_computed(generator, (TdlNodeSpec){TDL_OP_REDUCE, attrs, TDL_INPUTS(x)});
}

TdlValue *test_add_random_layer(TestGenerator *generator, TdlValue *x) {
  static const Layer on_images[] = {
      add_conv,      add_conv,      add_conv,           add_conv,
      add_pointwise, add_pointwise, add_bottleneck,     add_residual,
      add_pool,      add_pool,      add_conv_transpose, add_squeeze_excite,
      add_resize,    add_resize,    add_shuffle,        add_padded_window};
  static const Layer on_anything[] = {
      add_unary,   add_unary, add_gate,   add_binary,  add_binary,    add_concat,
      add_concat,  add_slice, add_slice,  add_pad,     add_transpose, add_transpose,
      add_reshape, add_dense, add_matmul, add_softmax, add_normalize, add_reduce};
  if (test_one_in(generator, 2))
    return PICK(generator, on_anything)(generator, x);
  if (x->type.shape.rank != 4)
    x = reshape_to_rank(generator, x, 4);
  return then(generator, x, PICK(generator, on_images));
}
