/* Checks each kernel of the cpu back end against the graph's plain C evaluators, on seeded random
 * shapes. A case is one node, compiled with a table that holds only the set under test, and sized
 * so that it reaches one kernel. `-m thorough` runs many more, from the --seed. */
#include <math.h>
#include <string.h>

#include "backend/cpu/program.h"
#include "graph/build.h"
#include "kernels/sets.h"
#include "support/data.h"
#include "support/runner.h"

#define FIXED_SEED 20260101

static TdlKernels forced;
static TdlBackend watched;
static GString *kernels_run;
static GRand *rng;

static int between(int low, int high) {
  return g_rand_int_range(rng, low, high + 1);
}

static float uniform(double low, double high) {
  return (float)g_rand_double_range(rng, low, high);
}

static int repeats(int count) {
  return g_test_thorough() ? 100 * count : count;
}

static TdlProgram *compile_forced(TdlGraph *graph, const TdlCompileOptions *options,
                                  GError **error) {
  TdlProgram *program = tdl_cpu_compile(graph, &forced, options, error);
  if (program != NULL)
    program->backend = &watched;
  return program;
}

static void note_kernel(TdlJob *job, const TdlTraceEvent *event) {
  g_string_append_printf(kernels_run, " %s ", event->kernel);
}

/* The runner fills ports with 0xff, which is also a NaN for any kernel that reads too far. */
static void run_watched(TdlExecutable *executable, TdlJob *job) {
  const TdlPort *port = &executable->program->outputs[0];
  const guint8 *output = job->outputs[0].data;
  job->trace = note_kernel;
  tdl_cpu_backend.run(executable, job);
  for (gsize i = tdl_type_bytes(&port->type); i < port->bytes; i++)
    g_assert_cmphex(output[i], ==, 0xff);
}

static TdlType random_type(TdlDType dtype, TdlShape shape, float scale) {
  if (dtype == TDL_F32)
    return (TdlType){dtype, shape};
  return (TdlType){dtype, shape, {scale, between(0, 255) + (int)tdl_dtype_min(dtype)}};
}

/* Bytes are often extreme, since those saturate an inexact kernel. */
static TdlTensor *random_tensor(const TdlType *type, float range) {
  TdlTensor *tensor = test_tensor_new(type);
  const gboolean extreme = between(0, 3) == 0;
  for (gsize i = 0; i < tdl_shape_count(&type->shape); i++) {
    if (type->dtype == TDL_F32)
      ((float *)tensor->data)[i] = uniform(-range, range);
    else
      ((guint8 *)tensor->data)[i] =
          (guint8)((extreme ? 255 * between(0, 1) : between(0, 255)) + tdl_dtype_min(type->dtype));
  }
  return tensor;
}

static TdlValue *random_constant(TdlGraph *graph, TdlType type, float range) {
  g_autoptr(TdlTensor) tensor = random_tensor(&type, range);
  g_autoptr(GBytes) bytes = g_bytes_new(tensor->data, tdl_type_bytes(&type));
  return tdl_graph_add_constant(graph, "constant", &type, bytes);
}

/* Images go in and out channels-last, so that kernels touch the ports themselves. */
static TdlValue *add_image(TdlGraph *graph, TdlDType dtype, int channels, int height, int width) {
  const TdlType type = random_type(dtype, TDL_SHAPE(1, 1, height, width, channels), 1.0f / 64);
  TdlValue *x = tdl_graph_add_input(graph, "x", &type);
  x = tdl_add_reshape(graph, x, TDL_SHAPE(1, height, width, channels));
  return tdl_add_transpose(graph, x, (int[]){0, 3, 1, 2});
}

static TdlValue *channels_last(TdlGraph *graph, TdlValue *image) {
  return tdl_add_transpose(graph, image, (int[]){0, 2, 3, 1});
}

typedef struct {
  const char *kernel; /* Part of the name of one that must run. */
  float input_range;
  /* For floats, relative to the larger of 1 and the value; for bytes, in steps. */
  double tolerance;
  guint helpers; /* Cores that share the work, beyond the first. */
} Expectation;

static void check(TdlGraph *graph, TdlValue *result, Expectation expected) {
  g_autoptr(GError) error = NULL;
  tdl_graph_add_output(graph, "y", result);
  tdl_graph_check(graph, &error);
  g_assert_no_error(error);
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  for (guint i = 0; i < graph->inputs->len; i++)
    g_ptr_array_add(
        inputs, random_tensor(&((TdlValue *)graph->inputs->pdata[i])->type, expected.input_range));

  g_string_truncate(kernels_run, 0);
  TdlTensor **tensors = (TdlTensor **)inputs->pdata;
  g_autoptr(GPtrArray) got = test_run_graph(&watched, graph, tensors, 1 + expected.helpers, &error);
  g_assert_no_error(error);
  g_autoptr(GPtrArray) want = test_run_graph(&tdl_ref_backend, graph, tensors, 1, &error);
  g_assert_no_error(error);

  g_autofree char *dump = tdl_graph_dump(graph, FALSE);
  if (strstr(kernels_run->str, expected.kernel) == NULL)
    g_error("%s did not run, but only%s in\n%s", expected.kernel, kernels_run->str, dump);
  const double step = result->type.quant.scale;
  for (gsize i = 0; i < tdl_shape_count(&result->type.shape); i++) {
    const double a = test_tensor_real(got->pdata[0], i), b = test_tensor_real(want->pdata[0], i);
    const double bound = expected.tolerance * (step != 0 ? 1.001 * step : MAX(1, fabs(b)));
    if (!(a == b || fabs(a - b) <= bound || (isnan(a) && isnan(b))))
      g_error("element %zu is %.9g, not %.9g, with%s in\n%s", i, a, b, kernels_run->str, dump);
  }
}

static TdlUnary random_activation(gboolean only_clamps) {
  const TdlUnary choices[] = {{TDL_UNARY_NONE},
                              {TDL_UNARY_CLIP, 0, INFINITY},
                              {TDL_UNARY_CLIP, -0.5f, 1},
                              {TDL_UNARY_SIGMOID},
                              {TDL_UNARY_LEAKY_RELU, 0.1f},
                              {TDL_UNARY_HARD_SWISH, 1.0f / 6, 0.5f},
                              {TDL_UNARY_SILU},
                              {TDL_UNARY_GELU}};
  return choices[between(0, only_clamps ? 2 : G_N_ELEMENTS(choices) - 1)];
}

typedef struct {
  int inputs, outputs, size[2];
  TdlConvAttrs attrs;
  int least_output; /* Rows and columns. */
  int output[2];    /* Exactly these, unless 0. */
} ConvShape;

static TdlValue *random_weights(TdlGraph *graph, const TdlConvKernels *set, TdlShape shape) {
  const float range = 1 / sqrtf((float)tdl_shape_count(&shape) / (float)shape.dims[0]);
  if (set->dot == 1)
    return random_constant(graph, (TdlType){TDL_F32, shape}, 2 * range);
  TdlType type = random_type(between(0, 1) ? TDL_U8 : TDL_I8, shape, range / 64);
  /* Weights from 0 to 255 above their zero point are the only ones that int8 cannot take. */
  const int lowest_zero = (int)tdl_dtype_min(type.dtype) + (set->dot == 4);
  type.quant.zero_point = between(0, 1) ? MAX(type.quant.zero_point, lowest_zero)
                                        : (int)tdl_dtype_min(type.dtype) + 128;
  return random_constant(graph, type, 0);
}

static void check_convolution(const TdlConvKernels *set, ConvShape shape, const char *kernel) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  const gboolean is_float = set->dot == 1;
  const TdlWindow *window = &shape.attrs.window;
  int in[2], out[2];
  for (int axis = 0; axis < 2; axis++) {
    const int span = (shape.size[axis] - 1) * window->dilation[axis] + 1 -
                     window->pad_before[axis] - window->pad_after[axis];
    in[axis] = MAX(span, 1) + shape.least_output + between(0, axis == 0 ? 4 : 24);
    if (shape.output[axis] > 0)
      in[axis] = span + (shape.output[axis] - 1) * window->stride[axis] +
                 between(0, window->stride[axis] - 1);
    out[axis] = (in[axis] - span) / window->stride[axis] + 1;
  }
  const TdlDType dtype = is_float ? TDL_F32 : TDL_U8;
  TdlValue *x = add_image(graph, dtype, shape.inputs, in[0], in[1]);
  TdlValue *weights = random_weights(
      graph, set,
      TDL_SHAPE(shape.outputs, shape.inputs / shape.attrs.groups, shape.size[0], shape.size[1]));
  g_autofree gint32 *sums = g_new(gint32, shape.outputs);
  for (int i = 0; i < shape.outputs; i++)
    sums[i] = between(-5000, 5000);
  TdlValue *bias = is_float ? random_constant(graph, (TdlType){dtype, TDL_SHAPE(shape.outputs)}, 1)
                            : tdl_add_array(graph, TDL_I32, TDL_SHAPE(shape.outputs), sums);
  TdlValue *residual = is_float && shape.attrs.groups == 1 && between(0, 1)
                           ? add_image(graph, dtype, shape.outputs, out[0], out[1])
                           : NULL;
  shape.attrs.residual_first = between(0, 1);
  const TdlType result = random_type(dtype, (TdlShape){0}, uniform(0.02, 0.1));
  TdlValue *y = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_CONV,
                                                         {.conv = shape.attrs},
                                                         random_activation(!is_float),
                                                         TDL_INPUTS(x, weights, bias, residual),
                                                         .result = &result});
  g_autofree char *name = g_strdup_printf("%s_%s_%s ", kernel, is_float ? "f32" : "u8", set->name);
  check(graph, channels_last(graph, y), (Expectation){name, 2, is_float ? 1e-5 : 0});
}

static TdlWindow random_window(void) {
  TdlWindow window;
  for (int axis = 0; axis < 2; axis++) {
    window.stride[axis] = between(1, 3);
    window.dilation[axis] = between(1, 2);
    window.pad_before[axis] = between(0, 2);
    window.pad_after[axis] = between(0, 2);
  }
  return window;
}

static const TdlWindow plain_window = {.stride = {1, 1}, .dilation = {1, 1}};

static void test_gemm(const TestKernelSet *tested) {
  const TdlConvKernels *set = tested->conv;
  /* Each tile alone, and then several panels. */
  for (int vectors = 1; vectors <= TDL_MAX_TILE_VECTORS + 3; vectors++) {
    for (int i = 0; i < repeats(12); i++) {
      const int groups = i % 6 == 5 ? 2 : 1, whole = vectors * set->lanes;
      ConvShape shape = {groups * between(groups, 70),
                         groups * (i % 3 == 0 ? whole : whole - between(0, set->lanes - 1)),
                         {1, 1},
                         {plain_window, groups}};
      if (i % 2 == 1)
        shape = (ConvShape){groups * between(groups, 9),
                            shape.outputs,
                            {between(1, 4), between(1, 4)},
                            {random_window(), groups}};
      /* A single pixel would go to the dense kernel. */
      shape.least_output = 3;
      g_autofree char *kernel = g_strdup_printf("conv%dx%d", shape.size[0], shape.size[1]);
      check_convolution(set, shape, kernel);
    }
  }
}

/* AMX takes only products of some depth. */
static void test_deep_gemm(const TestKernelSet *set) {
  for (int i = 0; i < repeats(20); i++) {
    const int groups = i % 5 == 4 ? 2 : 1;
    const ConvShape shape = {groups * between(20, 150),
                             groups * between(1, 80),
                             {between(1, 3), between(1, 3)},
                             {random_window(), groups},
                             8};
    g_autofree char *kernel = g_strdup_printf("conv%dx%d", shape.size[0], shape.size[1]);
    check_convolution(set->conv, shape, kernel);
  }
}

/* Weights that no cache holds, so that each sum is taken in several blocks. */
static void test_deep_sums(const TestKernelSet *set) {
  for (int i = 0; i < repeats(2); i++) {
    const int size = 1 + i % 2;
    ConvShape shape = {
        between(1030, 1100) / size, between(205, 220), {size, size}, {plain_window, 1}, 1};
    shape.attrs.window.stride[1] = 3;
    check_convolution(set->conv, shape, size == 1 ? "conv1x1" : "conv2x2");
  }
}

/* ONNX's DynamicQuantizeLinear, but for a blank input. Returns the bytes less their zero point. */
static TdlValue *quantize_dynamically(TdlGraph *graph, TdlValue *x, TdlValue **scale) {
  TdlValue *zero = tdl_add_scalar(graph, TDL_F32, 0);
  TdlValue *low = tdl_add_reduce(graph, TDL_REDUCE_MIN, x, 15);
  TdlValue *high = tdl_add_reduce(graph, TDL_REDUCE_MAX, x, 15);
  *scale = tdl_add_binary(graph, TDL_BINARY_DIV, tdl_add_binary(graph, TDL_BINARY_SUB, high, low),
                          tdl_add_scalar(graph, TDL_F32, 255));
  TdlValue *reals[] = {tdl_add_binary(graph, TDL_BINARY_SUB, zero, low), x}, *stored[2];
  for (int i = 0; i < 2; i++) {
    TdlValue *steps = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_ROUND},
                                    tdl_add_binary(graph, TDL_BINARY_DIV, reals[i], *scale));
    steps = tdl_add_binary(graph, TDL_BINARY_ADD, steps, i == 0 ? zero : stored[0]);
    stored[i] = tdl_add_cast(graph, tdl_add_cast(graph, steps, TDL_U8), TDL_F32);
  }
  return tdl_add_binary(graph, TDL_BINARY_SUB, stored[1], stored[0]);
}

/* Layers on bytes that give floats, spelled as exporters do: with fixed scales, and computed. */
static void test_real_results(const TestKernelSet *tested) {
  const TdlConvKernels *set = tested->conv;
  for (int i = 0; i < repeats(24); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const gboolean dynamic = i % 2;
    const int inputs = between(2, 40), outputs = between(1, 6 * set->lanes), size = between(1, 3);
    const TdlConvAttrs conv = {size > 1 ? random_window() : plain_window, 1};
    TdlValue *x = add_image(graph, dynamic ? TDL_F32 : TDL_U8, inputs, 5, between(5, 12)), *scale;
    TdlValue *weights = random_weights(graph, set, TDL_SHAPE(outputs, inputs, size, size));
    const float weight_scale = weights->type.quant.scale;
    g_autofree float *scales = g_new(float, outputs);
    g_autofree gint32 *points = g_new(gint32, outputs);
    for (int channel = 0; channel < outputs; channel++) {
      scales[channel] = dynamic ? 1 : weight_scale;
      points[channel] = i % 4 < 2
                            ? weights->type.quant.zero_point
                            : random_type(weights->type.dtype, (TdlShape){0}, 1).quant.zero_point;
    }
    weights = tdl_graph_add_channel_constant(graph, "weights", &weights->type, weights->bytes,
                                             &(TdlChannelQuant){0, scales, points});
    x = dynamic ? quantize_dynamically(graph, x, &scale) : tdl_add_dequantize(graph, x);
    weights = tdl_add_dequantize(graph, weights);
    TdlValue *y =
        tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_CONV, {conv}, TDL_INPUTS(x, weights)});
    if (dynamic) {
      scale = tdl_add_binary(graph, TDL_BINARY_MUL, scale,
                             tdl_add_scalar(graph, TDL_F32, weight_scale));
      y = tdl_add_cast(graph, tdl_add_cast(graph, y, TDL_I32), TDL_F32);
      y = tdl_add_binary(graph, TDL_BINARY_MUL, y, scale);
    }
    y = tdl_add_binary(graph, TDL_BINARY_ADD, y,
                       random_constant(graph, (TdlType){TDL_F32, TDL_SHAPE(outputs, 1, 1)}, 1));
    const int *dims = y->type.shape.dims;
    for (int step = between(0, 2); step < 3; step += between(1, 2))
      y = step == 1 ? tdl_add_unary(graph, (TdlUnary){i % 3 ? TDL_UNARY_GELU : TDL_UNARY_SILU}, y)
                    : tdl_add_binary(graph, TDL_BINARY_ADD, y,
                                     add_image(graph, TDL_F32, outputs, dims[2], dims[3]));
    g_autofree char *name = g_strdup_printf("conv%dx%d_u8f32_%s ", size, size, set->name);
    check(graph, channels_last(graph, y), (Expectation){name, 2, 1e-5});
  }
}

static TdlValue *add_matrices(TdlGraph *graph, TdlDType dtype, TdlShape shape, gboolean turned) {
  const int last = shape.rank - 1, rows = shape.dims[last - 1], columns = shape.dims[last];
  shape.dims[last - turned] = columns;
  shape.dims[last - !turned] = rows;
  const TdlType type = random_type(dtype, shape, uniform(0.005, 0.02));
  TdlValue *x = tdl_graph_add_input(graph, "x", &type);
  return turned ? tdl_add_transpose(graph, x, last == 1 ? (int[]){1, 0} : (int[]){0, 2, 1}) : x;
}

/* Both operands are computed. */
static void test_integer_matmul(const TestKernelSet *tested) {
  const TdlConvKernels *set = tested->conv;
  for (int i = 0; i < repeats(36); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int rows = between(1, set->has_tiles ? 70 : 20), columns = between(1, 6 * set->lanes);
    const int depth = between(1, 90) + (set->has_tiles ? 40 : 0);
    const gboolean is_dense = i % 3 == 0, to_float = i % 3 == 1;
    const TdlDType dtype = between(0, 1) ? TDL_U8 : TDL_I8;
    TdlValue *a = add_matrices(graph, dtype, TDL_SHAPE(1 + i % 2, rows, depth), between(0, 3) == 0);
    TdlValue *b = add_matrices(graph, dtype,
                               is_dense ? TDL_SHAPE(columns, depth)
                                        : TDL_SHAPE(between(1, 2), depth, columns),
                               between(0, 1));
    const TdlType result = random_type(to_float ? TDL_F32 : TDL_U8, (TdlShape){0}, 0.1f);
    TdlNodeSpec spec = {TDL_OP_MATMUL, .inputs = (TdlValue *[]){a, b, NULL}, .n_inputs = 2,
                        &result};
    g_autofree gint32 *sums = g_new(gint32, columns);
    for (int column = 0; column < columns; column++)
      sums[column] = between(-50000, 50000);
    TdlValue *with_bias[] = {a, b, tdl_add_array(graph, TDL_I32, TDL_SHAPE(columns), sums)};
    if (is_dense)
      spec =
          (TdlNodeSpec){TDL_OP_DENSE, .activation = random_activation(TRUE), with_bias, 3, &result};
    g_autofree char *name = g_strdup_printf("matmul_%s_%s ", to_float ? "u8f32" : "u8", set->name);
    check(graph, tdl_graph_add_node(graph, &spec), (Expectation){name, 0, to_float ? 3e-7 : 0});
  }
}

static void test_winograd(const TestKernelSet *set) {
  /* Sizes at which each form is the quickest. */
  static const struct {
    const char *kernel;
    int least_channels, most_channels, stride, output[2][2];
  } forms[] = {{"winograd2x2s1", 64, 90, 1, {{2, 2}, {37, 50}}},
               {"winograd4x4s1", 30, 70, 1, {{11, 12}, {19, 30}}},
               {"winograd2x2s2", 125, 140, 2, {{8, 8}, {27, 30}}}};
  for (int i = 0; i < repeats(6); i++) {
    const int form = (int[]){0, 1, 2, 1, 0, 1}[i % 6];
    ConvShape shape = {between(forms[form].least_channels, forms[form].most_channels),
                       between(forms[form].least_channels, forms[form].most_channels),
                       {3, 3},
                       {random_window(), 1}};
    TdlWindow *window = &shape.attrs.window;
    const int turned = between(0, 1);
    for (int axis = 0; axis < 2; axis++) {
      const int *range = forms[form].output[axis ^ turned];
      shape.output[axis] = between(range[0], range[1]);
      window->stride[axis] = forms[form].stride;
      window->dilation[axis] = 1;
      window->pad_after[axis] =
          MIN(window->pad_after[axis], shape.output[axis] + 1 - window->pad_before[axis]);
    }
    check_convolution(set->conv, shape, forms[form].kernel);
  }
}

static void test_depthwise(const TestKernelSet *tested) {
  const TdlConvKernels *set = tested->conv;
  for (int kind = 0; kind < TDL_N_DEPTHWISE_SHAPES; kind++) {
    for (int i = 0; i < repeats(16); i++) {
      const int channels = between(2, 3 * set->lanes * set->dot);
      const int size = kind < TDL_DEPTHWISE_5X5 ? 3 : 5, stride = 1 + kind % 2;
      ConvShape shape = {channels, channels, {size, size}, {random_window(), channels}};
      TdlWindow *window = &shape.attrs.window;
      g_autofree char *kernel = g_strdup_printf("depthwise%dx%ds%d", size, size, stride);
      if (kind == TDL_DEPTHWISE_ANY) {
        shape.size[0] = between(1, 9);
        shape.size[1] = i % 2 ? 2 * between(1, 3) : between(7, 13);
        window->pad_before[1] = between(0, shape.size[1]);
        kernel[strlen("depthwise")] = '\0';
      } else {
        window->stride[1] = stride;
        window->dilation[1] = stride == 1 ? between(1, 3) : 1;
        window->pad_before[1] = between(0, size / 2) * window->dilation[1];
        window->pad_after[1] = between(0, size / 2 * window->dilation[1]);
      }
      check_convolution(set, shape, kernel);
    }
  }
}

/* YOLO splits a layer's channels, and joins the halves again beside others. In order, they are
 * written in their place. */
static void test_rejoined(const TestKernelSet *set) {
  for (int swapped = 0; swapped < 2; swapped++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    TdlValue *x = add_image(graph, TDL_F32, 5, 4, 7), *parts[3];
    const TdlAttrs attrs = {.conv = {plain_window, 1}};
    TdlValue *weights = random_weights(graph, set->conv, TDL_SHAPE(12, 5, 1, 1));
    x = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_CONV, attrs, {0}, TDL_INPUTS(x, weights)});
    parts[swapped] = tdl_add_slice(graph, x, 1, 0, 6);
    parts[!swapped] = tdl_add_slice(graph, x, 1, 6, 6);
    weights = random_weights(graph, set->conv, TDL_SHAPE(4, 6, 1, 1));
    parts[2] = tdl_graph_add_node(
        graph, &(TdlNodeSpec){TDL_OP_CONV, attrs, {0}, TDL_INPUTS(parts[1], weights)});
    check(graph, channels_last(graph, tdl_add_concat(graph, parts, 3, 1)),
          (Expectation){"conv1x1", 2, 1e-5});
    g_assert_cmpint(strstr(kernels_run->str, "copy") != NULL, ==, swapped);
  }
}

static TdlValue *add_layer(TdlGraph *graph, const TdlConvKernels *set, TdlValue *x, int size,
                           TdlValue *residual) {
  const int channels = x->type.shape.dims[1], pad = size / 2;
  const TdlConvAttrs conv = {
      {.stride = {1, 1}, .dilation = {1, 1}, .pad_before = {pad, pad}, .pad_after = {pad, pad}}, 1};
  TdlValue *weights = random_weights(graph, set, TDL_SHAPE(channels, channels, size, size));
  return tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_CONV,
                                                  {.conv = conv},
                                                  {TDL_UNARY_SIGMOID},
                                                  TDL_INPUTS(x, weights, NULL, residual)});
}

/* A sum takes its residual's memory, unless the layer itself or a later one needs that. */
static void test_in_place(const TestKernelSet *set) {
  enum { SPENT, IS_INPUT, NEEDED_LATER, N_USES };
  for (int i = 0; i < 2 * N_USES; i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int use = i / 2, size = i % 2 ? 3 : 2 * use + 1;
    TdlValue *first =
        add_layer(graph, set->conv, add_image(graph, TDL_F32, i % 2 ? 27 : 5, 12, 20), 1, NULL);
    TdlValue *x = use == IS_INPUT ? first : add_layer(graph, set->conv, first, 1, NULL);
    x = add_layer(graph, set->conv, x, size, first);
    x = add_layer(graph, set->conv, add_layer(graph, set->conv, x, 1, NULL), 1, x);
    x = add_layer(graph, set->conv, x, 1, use == NEEDED_LATER ? first : NULL);
    check(graph, channels_last(graph, x), (Expectation){i % 2 ? "winograd" : "conv", 2, 1e-5});
  }
}

static TdlValue *add_rows(TdlGraph *graph, TdlDType dtype, int rows, int columns) {
  const TdlType type = random_type(dtype, TDL_SHAPE(2, 1, rows, columns), uniform(0.01, 0.05));
  return tdl_graph_add_input(graph, "x", &type);
}

static void test_unary(const TestKernelSet *set) {
  for (int kind = TDL_UNARY_CLIP; kind < TDL_N_UNARIES; kind++) {
    for (int i = 0; i < repeats(6); i++) {
      g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
      TdlValue *x = add_rows(graph, TDL_F32, 1, between(1, 150));
      const float ranges[] = {0.3f, 6, kind == TDL_UNARY_EXP ? 20 : 300};
      g_autofree char *name = g_strdup_printf("%s_f32", tdl_unary_name(kind));
      check(graph, tdl_add_unary(graph, (TdlUnary){kind, uniform(0.1, 0.3), uniform(0.4, 2)}, x),
            (Expectation){name, ranges[i % 3], 2e-6});
    }
  }
}

static void check_binary(TdlDType dtype, TdlBinaryKind kind) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  const int rows = between(1, 4), columns = between(1, 150), repeating = between(0, 3);
  TdlValue *a = add_rows(graph, dtype, rows, repeating == 0 ? 1 : columns);
  TdlValue *b = add_rows(graph, dtype, between(0, 1) ? rows : 1, repeating == 1 ? 1 : columns);
  const TdlType result = random_type(dtype, (TdlShape){0}, uniform(0.02, 0.2));
  TdlValue *y = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_BINARY,
                                                         {.binary = kind},
                                                         random_activation(dtype != TDL_F32),
                                                         TDL_INPUTS(a, b),
                                                         .result = &result});
  g_autofree char *name =
      g_strdup_printf("%s_%s", tdl_binary_name(kind), dtype == TDL_F32 ? "f32" : "u8");
  /* Bytes differ where the real result is within a rounding error of a half. */
  check(graph, y, (Expectation){name, 3, dtype == TDL_F32 ? 2e-6 : 1});
}

static void test_binary(const TestKernelSet *set) {
  for (int kind = 0; tdl_binary_has_kernel(kind); kind++) {
    for (int i = 0; i < repeats(10); i++) {
      check_binary(TDL_F32, kind);
      if (kind <= TDL_BINARY_MUL)
        check_binary(TDL_U8, kind);
    }
  }
}

static void test_along_axes(const TestKernelSet *set) {
  const TdlNodeSpec nodes[] = {
      {TDL_OP_SOFTMAX, {.softmax = {3}}},
      {TDL_OP_SOFTMAX, {.softmax = {3, .log = TRUE}}},
      {TDL_OP_NORMALIZE, {.normalize = {3, 1e-2f}}},
      {TDL_OP_REDUCE, {.reduce = {TDL_REDUCE_SUM, 1 << 3}}},
      {TDL_OP_REDUCE, {.reduce = {TDL_REDUCE_MEAN, 1 << 3}}},
      {TDL_OP_REDUCE, {.reduce = {TDL_REDUCE_MAX, 1 << 3}}},
      {TDL_OP_REDUCE, {.reduce = {TDL_REDUCE_MIN, 1 << 3}}},
  };
  for (int i = 0; i < repeats(12) * (int)G_N_ELEMENTS(nodes); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    TdlNodeSpec spec = nodes[i % G_N_ELEMENTS(nodes)];
    TdlValue *x = add_rows(graph, TDL_F32, between(1, 40), between(2, i % 5 == 0 ? 1500 : 40));
    spec.inputs = &x;
    spec.n_inputs = 1;
    g_autofree char *name = g_strdup_printf("%s_f32", tdl_op_name(spec.op));
    check(graph, tdl_graph_add_node(graph, &spec),
          (Expectation){name, spec.op == TDL_OP_SOFTMAX ? 50 : 1, 1e-5});
  }
}

/* With bytes on one side or both. Results differ where they are within a rounding error of a half.
 */
static void test_bytes_along_axes(const TestKernelSet *set) {
  const TdlNodeSpec nodes[] = {
      {TDL_OP_SOFTMAX, {.softmax = {3}}},
      {TDL_OP_NORMALIZE, {.normalize = {3, 1e-2f}}},
      {TDL_OP_REDUCE, {.reduce = {TDL_REDUCE_MEAN, 1 << 3}}},
      {TDL_OP_REDUCE, {.reduce = {TDL_REDUCE_MAX, 1 << 3}}},
  };
  for (int i = 0; i < repeats(36); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    TdlNodeSpec spec = nodes[i % G_N_ELEMENTS(nodes)];
    const int columns = between(2, i % 5 == 0 ? 3000 : 40);
    TdlValue *x =
        add_rows(graph, i % 3 == 0 ? TDL_F32 : TDL_U8, between(1, 6000 / columns), columns);
    x = tdl_add_slice(graph, x, 3, 0, columns - between(0, 1));
    const TdlType result = random_type(i % 3 == 1 ? TDL_F32 : TDL_U8, (TdlShape){0},
                                       spec.op == TDL_OP_SOFTMAX ? 0.05f / (float)columns : 0.02f);
    spec = (TdlNodeSpec){spec.op, spec.attrs, .inputs = &x, .n_inputs = 1, &result};
    g_autofree char *name = g_strdup_printf("%s_u8", tdl_op_name(spec.op));
    check(graph, tdl_graph_add_node(graph, &spec), (Expectation){name, 3, i % 3 == 1 ? 1e-5 : 1});
  }
}

static void test_byte_shuffles(const TestKernelSet *set) {
  for (int i = 0; i < repeats(40); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int rows = between(1, 5), half = between(2, 140);
    TdlValue *x = add_rows(graph, TDL_U8, rows, 2 * half);
    x = tdl_add_reshape(graph, x,
                        i % 2 ? TDL_SHAPE(2, rows, 2, half) : TDL_SHAPE(2, rows, half, 2));
    check(graph, tdl_add_transpose(graph, x, i % 4 < 2 ? (int[]){0, 1, 3, 2} : (int[]){1, 0, 3, 2}),
          (Expectation){"copy"});
  }
}

/* There and back, with a change of scale between. Some values saturate, and roots give NaN. */
static void test_word_conversions(const TestKernelSet *set) {
  for (int i = 0; i < repeats(24); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    TdlValue *x = add_rows(graph, TDL_F32, between(1, 3), between(1, 100));
    x = tdl_add_unary(graph, (TdlUnary){i % 3 == 0 ? TDL_UNARY_SQRT : TDL_UNARY_NEG}, x);
    for (int times = 0; times <= i % 2; times++) {
      const TdlDType dtype = between(0, 1) ? TDL_U16 : TDL_I16;
      const int zero = between(0, G_MAXUINT16) + (int)tdl_dtype_min(dtype);
      x = tdl_add_quantize(graph, x, dtype, (TdlQuant){uniform(1e-4, 4e-4), zero});
    }
    x = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_NEG}, tdl_add_dequantize(graph, x));
    check(graph, x, (Expectation){" quantize_", 9});
    g_assert_null(strstr(kernels_run->str, "_reference"));
  }
}

static void test_conversions(const TestKernelSet *set) {
  for (int i = 0; i < repeats(40); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    TdlValue *x = add_rows(graph, i % 4 == 0 ? TDL_U8 : TDL_F32, between(1, 3), between(1, 300));
    if (i % 4 == 1) {
      TdlValue *low = tdl_add_reduce(graph, TDL_REDUCE_MIN, x, 15);
      TdlValue *ends[] = {low, tdl_add_reduce(graph, TDL_REDUCE_MAX, x, 15)};
      check(graph, tdl_add_concat(graph, ends, 2, 0), (Expectation){"range_f32", 5});
      continue;
    }
    /* The operators around them keep the conversions from moving to the ports. Roots give NaN. */
    if (i % 4 == 0) {
      x = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_NEG}, tdl_add_dequantize(graph, x));
      check(graph, x, (Expectation){" dequantize_"});
      continue;
    }
    x = tdl_add_unary(graph, (TdlUnary){i % 4 == 2 ? TDL_UNARY_NEG : TDL_UNARY_SQRT}, x);
    const TdlQuant quant = {i % 8 == 2 ? 1e-30f : uniform(0.01, 0.1), between(0, 255)};
    check(graph, tdl_add_quantize(graph, x, TDL_U8, quant), (Expectation){" quantize_", 9});
    g_assert_null(strstr(kernels_run->str, "_reference"));
  }
}

static void test_dense(const TestKernelSet *set) {
  for (int i = 0; i < repeats(20); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int inputs = between(16, 200), outputs = between(1, 50);
    TdlValue *x = tdl_graph_add_input(graph, "x", &(TdlType){TDL_F32, TDL_SHAPE(1, inputs)});
    const TdlType matrix = {TDL_F32, TDL_SHAPE(outputs, inputs)};
    const gboolean computed = i % 4 == 3;
    TdlValue *weights = computed ? tdl_graph_add_input(graph, "weights", &matrix)
                                 : random_constant(graph, matrix, 0.2f);
    TdlValue *bias = random_constant(graph, (TdlType){TDL_F32, TDL_SHAPE(outputs)}, 1);
    check(graph,
          tdl_graph_add_node(graph,
                             &(TdlNodeSpec){TDL_OP_DENSE, .activation = random_activation(FALSE),
                                            TDL_INPUTS(x, weights, bias)}),
          (Expectation){computed ? "matmul_f32" : "dense_f32", 1, 1e-5});
  }
}

static TdlValue *add_arg_max(TdlGraph *graph, TdlValue *x, int axis) {
  return tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_ARG_REDUCE, {.arg_reduce = {axis}}, TDL_INPUTS(x)});
}

/* Bytes tie often. Enlarging twice blends them exactly, so no rounding can change the winner. */
static void test_arg_max(const TestKernelSet *set) {
  for (int i = 0; i < repeats(40); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const TdlDType dtype = i % 2 ? TDL_U8 : TDL_F32;
    if (i % 4 < 2) {
      check(graph, add_arg_max(graph, add_rows(graph, dtype, between(1, 9), between(2, 600)), 3),
            (Expectation){"arg_reduce_f32", 1});
      continue;
    }
    const int height = between(1, 5), width = between(1, 40);
    TdlValue *x = add_image(graph, dtype, between(2, 30), height, width);

    const TdlResizeAttrs resize = {.size = {2 * height, 2 * width}, .mode = TDL_RESIZE_LINEAR};
    x = tdl_graph_add_node(
        graph,
        &(TdlNodeSpec){TDL_OP_RESIZE, {.resize = resize}, TDL_INPUTS(x), .result = &x->type});
    check(graph, add_arg_max(graph, x, 1), (Expectation){"bilinear_arg_max", 1});
  }
}

static void test_look_up(const TestKernelSet *set) {
  for (int i = 0; i < repeats(20); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int columns = between(1, i % 2 ? 40 : 600);
    TdlValue *x =
        tdl_add_slice(graph, add_rows(graph, TDL_U8, between(1, 9), columns + 1), 3, 0, columns);
    TdlValue *table = random_constant(graph, random_type(TDL_U8, TDL_SHAPE(256), 1), 0);
    check(graph, tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_LOOKUP, TDL_INPUTS(x, table)}),
          (Expectation){"lookup_u8"});
  }
}

static void test_bilinear(const TestKernelSet *set) {
  for (int i = 0; i < repeats(40); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    TdlValue *x =
        add_image(graph, i % 2 ? TDL_U8 : TDL_F32, between(1, 40), between(1, 6), between(1, 9));
    const TdlResizeAttrs resize = {.size = {between(7, 12), between(1, 20)},
                                   .mode = TDL_RESIZE_LINEAR,
                                   .coordinates = between(0, TDL_COORDINATES_ASYMMETRIC)};
    TdlValue *y = tdl_graph_add_node(
        graph,
        &(TdlNodeSpec){TDL_OP_RESIZE, {.resize = resize}, TDL_INPUTS(x), .result = &x->type});
    check(graph, channels_last(graph, y), (Expectation){"bilinear", 3, i % 2 ? 1 : 2e-6});
  }
}

static TdlValue *add_floats(TdlGraph *graph, TdlShape shape) {
  return tdl_graph_add_input(graph, "x", &(TdlType){TDL_F32, shape});
}

/* A view of an input whose axes lie in any order. */
static TdlValue *add_shuffled(TdlGraph *graph, TdlShape shape) {
  int perm[TDL_MAX_RANK] = {0};
  for (int axis = 0; axis < shape.rank; axis++) {
    const int other = between(0, axis);
    perm[axis] = perm[other];
    perm[other] = axis;
  }
  TdlShape stored = shape;
  for (int axis = 0; axis < shape.rank; axis++)
    stored.dims[perm[axis]] = shape.dims[axis];
  return tdl_add_transpose(graph, add_floats(graph, stored), perm);
}

static TdlValue *with_scalar(TdlGraph *graph, TdlBinaryKind kind, TdlValue *x, double scalar) {
  return tdl_add_binary(graph, kind, x, tdl_add_scalar(graph, TDL_F32, scalar));
}

static TdlValue *add_where(TdlGraph *graph, TdlValue *condition, TdlValue *yes, TdlValue *no) {
  return tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_WHERE, TDL_INPUTS(condition, yes, no)});
}

static TdlValue *add_matmul(TdlGraph *graph, TdlValue *a, TdlValue *b) {
  return tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(a, b)});
}

static TdlValue *turned(TdlGraph *graph, TdlValue *x) {
  return tdl_add_transpose(graph, x, (int[]){0, 1, 3, 2});
}

static int one_or(int size) {
  return between(0, 2) == 0 ? 1 : size;
}

/* Hides some keys, or all, behind minus infinity or the lowest float. */
static TdlValue *add_mask(TdlGraph *graph, TdlShape scores) {
  for (int axis = 0; axis < scores.rank; axis++)
    scores.dims[axis] = one_or(scores.dims[axis]);
  TdlValue *bias = between(0, 1) ? add_shuffled(graph, scores)
                                 : random_constant(graph, (TdlType){TDL_F32, scores}, 1);
  TdlValue *hidden = with_scalar(graph, TDL_BINARY_LESS, bias, between(0, 1) ? 0 : 0.98);
  return add_where(graph, hidden,
                   tdl_add_scalar(graph, TDL_F32, between(0, 2) ? -INFINITY : -G_MAXFLOAT), bias);
}

static void test_attention(const TestKernelSet *set) {
  for (int i = 0; i < repeats(set->emulated ? 12 : 36); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int batch = between(1, 2), heads = between(1, 2), depth = between(1, 20);
    const int queries = between(1, i % 4 == 0 ? 7 * set->rows->lanes : 20);
    const int keys = between(1, i % 4 == 1 ? 3000 / set->rows->lanes : 20);
    TdlValue *q = add_shuffled(graph, TDL_SHAPE(batch, heads, queries, depth));
    TdlValue *k = add_shuffled(graph, TDL_SHAPE(batch, one_or(heads), depth, keys));
    TdlValue *v = add_shuffled(graph, TDL_SHAPE(one_or(batch), heads, keys, between(1, 20)));
    q = between(0, 1) ? with_scalar(graph, TDL_BINARY_MUL, q, 3) : q;
    k = between(0, 1) ? with_scalar(graph, TDL_BINARY_DIV, k, -0.7) : k;
    TdlValue *x = between(0, 1)
                      ? add_matmul(graph, q, k)
                      : turned(graph, add_matmul(graph, turned(graph, k), turned(graph, q)));
    const TdlShape scores = x->type.shape;
    if (between(0, 2) == 0)
      x = tdl_add_binary(graph, TDL_BINARY_ADD, add_floats(graph, TDL_SHAPE(keys)), x);
    x = between(0, 1) ? with_scalar(graph, TDL_BINARY_MUL, x, 0.5) : x;
    if (between(0, 2) == 0)
      x = tdl_add_reshape(graph, x, TDL_SHAPE(batch * heads, queries, keys));
    if (i % 3 > 0)
      x = tdl_add_binary(graph, TDL_BINARY_ADD, x, add_mask(graph, x->type.shape));
    x = tdl_graph_add_node(
        graph,
        &(TdlNodeSpec){TDL_OP_SOFTMAX, {.softmax = {x->type.shape.rank - 1}}, TDL_INPUTS(x)});
    if (between(0, 1))
      x = add_where(graph, tdl_add_binary(graph, TDL_BINARY_NOT_EQUAL, x, x),
                    tdl_add_scalar(graph, TDL_F32, 0), x);
    x = tdl_add_reshape(graph, x, scores);
    x = between(0, 1) ? add_matmul(graph, x, v)
                      : add_matmul(graph, turned(graph, v), turned(graph, x));
    check(graph, x, (Expectation){"attention_f32", 1, 1e-5, i % 5 == 0 ? 2 : 0});
  }
}

/* Rows with all keys hidden, and with a NaN or an infinity among them, give zeros. */
static void test_guard(const TestKernelSet *set) {
  for (int i = 0; i < repeats(10); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    TdlValue *x = add_floats(graph, TDL_SHAPE(40, between(1, 40)));
    x = add_where(graph, with_scalar(graph, TDL_BINARY_LESS, x, i % 3 == 0 ? 0.9 : -0.95),
                  tdl_add_scalar(graph, TDL_F32, (double[]){-INFINITY, INFINITY, NAN}[i % 3]), x);
    x = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_SOFTMAX, {.softmax = {1}}, TDL_INPUTS(x)});
    x = add_where(graph, tdl_add_binary(graph, TDL_BINARY_NOT_EQUAL, x, x),
                  tdl_add_scalar(graph, TDL_F32, 0), x);
    check(graph, x, (Expectation){"softmax_f32", 1, 1e-6});
    g_assert_null(strstr(kernels_run->str, "not_equal"));
  }
}

static void test_layer_norm(const TestKernelSet *set) {
  for (int i = 0; i < repeats(8); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const TdlType vector = {TDL_F32, TDL_SHAPE(between(2, i % 4 == 0 ? 9000 : 200))};
    TdlValue *x = add_shuffled(graph, TDL_SHAPE(2, between(1, 3), vector.shape.dims[0]));
    x = tdl_graph_add_node(
        graph, &(TdlNodeSpec){TDL_OP_NORMALIZE, {.normalize = {2, 1e-3f}}, TDL_INPUTS(x)});
    x = tdl_add_binary(graph, TDL_BINARY_MUL, random_constant(graph, vector, 2), x);
    if (i % 3 > 0)
      x = tdl_add_binary(graph, TDL_BINARY_ADD, x, random_constant(graph, vector, 2));
    check(graph, x, (Expectation){"normalize_f32", 1, 1e-5});
    g_assert_null(strstr(kernels_run->str, "mul"));
    g_assert_null(strstr(kernels_run->str, "add"));
  }
}

static void test_grid_sample(const TestKernelSet *set) {
  static const TdlPadMode outsides[] = {TDL_PAD_CONSTANT, TDL_PAD_EDGE, TDL_PAD_REFLECT};
  for (int i = 0; i < repeats(24); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int heads = between(1, 3), channels = between(1, 50), rows = between(1, 6);
    const TdlGridSampleAttrs attrs = {i % 4 < 2 ? TDL_RESIZE_LINEAR : between(0, TDL_RESIZE_CUBIC),
                                      outsides[i % 4 < 2 ? 0 : between(0, 2)], between(0, 1)};
    const int levels = i % 2 ? between(1, 3) : 1;
    g_assert(levels > 0);
    TdlValue *parts[3] = {0};
    for (int level = 0; level < levels; level++) {
      TdlValue *x = add_shuffled(graph, TDL_SHAPE(heads, channels, between(1, 6), between(1, 6)));
      TdlValue *grid = add_shuffled(graph, TDL_SHAPE(heads, rows, between(2, 5), 2));
      parts[level] = tdl_graph_add_node(
          graph, &(TdlNodeSpec){TDL_OP_GRID_SAMPLE, {.grid_sample = attrs}, TDL_INPUTS(x, grid)});
    }
    TdlValue *y = levels > 1 ? tdl_add_concat(graph, parts, levels, 3) : parts[0];
    if (i % 2) {
      TdlValue *weights = add_shuffled(graph, TDL_SHAPE(heads, 1, rows, y->type.shape.dims[3]));
      y = tdl_add_reduce(graph, TDL_REDUCE_SUM, tdl_add_binary(graph, TDL_BINARY_MUL, y, weights),
                         1u << 3);
    }
    check(graph, y, (Expectation){"grid_sample_f32", 1.5f, 1e-5, i % 5 == 0});
    g_assert_null(strstr(kernels_run->str, "reduce"));
  }
}

static void test_resample(const TestKernelSet *set) {
  for (int i = 0; i < repeats(12); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int channels = between(1, 40);
    TdlValue *x = add_image(graph, TDL_F32, channels + i % 2, between(1, 12), between(1, 12));
    const TdlResizeAttrs resize = {.size = {between(1, 12), between(1, 20)},
                                   .mode = i % 3 ? TDL_RESIZE_CUBIC : TDL_RESIZE_LINEAR,
                                   .coordinates = between(0, TDL_COORDINATES_ASYMMETRIC),
                                   .cubic_a = -0.75f,
                                   .antialias = i % 3 < 2};
    x = tdl_add_slice(graph, x, 1, 0, channels);
    x = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_RESIZE, {.resize = resize}, TDL_INPUTS(x)});
    check(graph, channels_last(graph, x), (Expectation){"resample_f32", 1, 1e-5});
  }
}

static TdlDType random_plain_type(void) {
  static const TdlDType types[] = {TDL_F32, TDL_U8,  TDL_I8,  TDL_U16,
                                   TDL_I16, TDL_I32, TDL_I64, TDL_BOOL};
  return types[between(0, G_N_ELEMENTS(types) - 1)];
}

/* Whole numbers, so that some are equal and some zero, unless they are to be floats. */
static TdlValue *add_typed(TdlGraph *graph, TdlDType dtype, TdlShape shape) {
  TdlValue *x = add_shuffled(graph, shape);
  if (dtype == TDL_BOOL || between(0, 1))
    x = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_ROUND}, x);
  return tdl_add_cast(graph, x, dtype);
}

/* But for denormals, which the back end takes as zero. */
static void check_exactly(TdlGraph *graph, TdlValue *result, const char *kernel, float range) {
  check(graph, result, (Expectation){kernel, range, G_MINFLOAT, between(0, 3) == 0});
  g_assert_null(strstr(kernels_run->str, "reference"));
}

static void test_typed(const TestKernelSet *set) {
  for (int i = 0; i < repeats(400); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int rows = between(1, 4), columns = between(1, i % 7 == 0 ? 600 : 20);
    const TdlDType dtype = random_plain_type();
    TdlValue *a = add_typed(graph, dtype, TDL_SHAPE(one_or(rows), one_or(columns)));
    TdlValue *b = add_typed(graph, dtype, TDL_SHAPE(one_or(rows), one_or(columns)));
    const TdlUnaryKind unaries[] = {TDL_UNARY_NOT, TDL_UNARY_NEG, TDL_UNARY_ABS, TDL_UNARY_CLIP};
    if (i % 8 == 0)
      a = add_where(graph, add_typed(graph, TDL_BOOL, TDL_SHAPE(rows, one_or(columns))), a, b);
    else if (i % 8 == 1)
      a = tdl_add_cast(graph,
                       with_scalar(graph, TDL_BINARY_DIV, tdl_add_cast(graph, a, TDL_F32), i % 3),
                       random_plain_type());
    else if (i % 8 == 2)
      a = tdl_add_cast(graph, a, random_plain_type());
    else if (i % 8 == 3)
      a = tdl_add_unary(graph, (TdlUnary){unaries[between(0, 3)], -1, 2}, a);
    else
      a = tdl_add_binary(graph, between(0, TDL_N_BINARIES - 1), a, b);
    check_exactly(graph, a, "", (float[]){2, 300, 1e5f}[between(0, 2)]);
  }
}

static void test_gathers(const TestKernelSet *set) {
  for (int i = 0; i < repeats(150); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const TdlShape shape = TDL_SHAPE(between(1, 4), between(1, 5), between(1, 9));
    const TdlOp op = (TdlOp[]){TDL_OP_GATHER, TDL_OP_GATHER_ELEMENTS, TDL_OP_GATHER_ND}[i % 3];
    const int axis = between(0, 2), batch = between(0, axis);
    TdlShape picks = shape;
    if (op == TDL_OP_GATHER_ELEMENTS) {
      for (int j = 0; j < 3; j++)
        picks.dims[j] = between(1, j == axis ? 12 : shape.dims[j]);
    } else {
      for (picks.rank = batch; picks.rank < batch + i % 2;)
        picks.dims[picks.rank++] = between(1, 6);
      if (op == TDL_OP_GATHER_ND)
        picks.dims[picks.rank++] = between(1, 3 - batch);
    }
    TdlShape stored = picks;
    for (int j = 0; j < picks.rank; j++)
      stored.dims[j] = one_or(picks.dims[j]);
    TdlValue *x = add_typed(graph, random_plain_type(), shape);
    TdlValue *indices =
        tdl_add_expand(graph, add_typed(graph, between(0, 1) ? TDL_I32 : TDL_I64, stored), picks);
    check_exactly(graph,
                  tdl_graph_add_node(
                      graph, &(TdlNodeSpec){op, {.gather = {axis, batch}}, TDL_INPUTS(x, indices)}),
                  "gather", 8);
  }
}

static void test_top_k(const TestKernelSet *set) {
  for (int i = 0; i < repeats(80); i++) {
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    const int axis = between(0, 2);
    TdlShape shape = TDL_SHAPE(between(1, 3), between(1, 3), between(1, 3));
    shape.dims[axis] = between(1, 200);
    TdlValue *x =
        add_typed(graph, (TdlDType[]){TDL_F32, TDL_F32, TDL_U8, TDL_I8, TDL_I32}[i % 5], shape);
    /* NaN and infinities. */
    if (i % 5 == 0)
      x = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_RSQRT},
                        tdl_add_unary(graph, (TdlUnary){TDL_UNARY_SIGN}, x));
    const TdlAttrs attrs = {.top_k = {axis, between(1, shape.dims[axis]), between(0, 1)}};
    TdlValue *outputs[TDL_MAX_OUTPUTS];
    tdl_graph_add_node_outputs(graph, &(TdlNodeSpec){TDL_OP_TOP_K, attrs, TDL_INPUTS(x)}, outputs);
    check_exactly(graph, outputs[i % 2], "top_k", 20);
  }
}

typedef struct {
  void (*func)(const TestKernelSet *set);
  TestKernelSet set;
} Case;

static void run_case(gconstpointer data) {
  const Case *test = data;
  g_rand_set_seed(rng, g_test_thorough() ? (guint32)g_test_rand_int() : FIXED_SEED);
  forced = tdl_kernels(TDL_ISA_C);
  forced.rows = test->set.rows;
  if (test->set.conv != NULL)
    forced.floats[0] = forced.integers[0] = test->set.conv;
  test->func(&test->set);
}

static void add_case(const char *family, Case test) {
  const TestKernelSet *set = &test.set;
  g_autofree char *path =
      g_strdup_printf("/cpu/%s/%s%s", family, set->conv != NULL ? set->conv->name : set->rows->name,
                      set->emulated ? "-emulated" : "");
  Case *kept = g_new(Case, 1);
  *kept = test;
  g_test_add_data_func_full(path, kept, run_case, g_free);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  watched = tdl_cpu_backend;
  watched.compile = compile_forced;
  watched.run = run_watched;
  kernels_run = g_string_new(NULL);
  rng = g_rand_new();
  g_autoptr(GArray) sets = test_kernel_sets();
  for (guint i = 0; i < sets->len; i++) {
    const TestKernelSet set = g_array_index(sets, TestKernelSet, i);
    if (set.conv != NULL) {
      add_case(set.conv->dot == 1 ? "gemm-f32" : "gemm-u8", (Case){test_gemm, set});
      if (set.conv->dot > 1) {
        add_case("real-results", (Case){test_real_results, set});
        add_case("matmul-u8", (Case){test_integer_matmul, set});
      }
      if (set.conv->has_tiles) {
        add_case("deep-gemm-u8", (Case){test_deep_gemm, set});
        continue;
      }
      add_case(set.conv->dot == 1 ? "depthwise-f32" : "depthwise-u8", (Case){test_depthwise, set});
      if (set.conv->dot == 1) {
        add_case("rejoined", (Case){test_rejoined, set});
        add_case("in-place", (Case){test_in_place, set});
        add_case("deep-sums", (Case){test_deep_sums, set});
        add_case("winograd", (Case){test_winograd, set});
      }
      continue;
    }
    add_case("unary", (Case){test_unary, set});
    add_case("binary", (Case){test_binary, set});
    add_case("along-axes", (Case){test_along_axes, set});
    add_case("bytes-along-axes", (Case){test_bytes_along_axes, set});
    add_case("byte-shuffles", (Case){test_byte_shuffles, set});
    add_case("word-conversions", (Case){test_word_conversions, set});
    add_case("conversions", (Case){test_conversions, set});
    add_case("dense", (Case){test_dense, set});
    add_case("arg-max", (Case){test_arg_max, set});
    add_case("look-up", (Case){test_look_up, set});
    add_case("bilinear", (Case){test_bilinear, set});
    add_case("resample", (Case){test_resample, set});
    add_case("attention", (Case){test_attention, set});
    add_case("guard", (Case){test_guard, set});
    add_case("layer-norm", (Case){test_layer_norm, set});
    add_case("grid-sample", (Case){test_grid_sample, set});
    /* These are the same in every set. */
    if (set.rows == tdl_kernels(TDL_ISA_C).rows) {
      add_case("typed", (Case){test_typed, set});
      add_case("gathers", (Case){test_gathers, set});
      add_case("top-k", (Case){test_top_k, set});
    }
  }
  return g_test_run();
}
