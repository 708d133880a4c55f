/* Checks the 16-bit kernels against the float32 evaluators: each set that this processor runs, and
 * bfloat16 and float16 in plain C. `-m thorough` runs many more cases, from the --seed. */
#include <math.h>
#include <string.h>

#include "backend/cpu/half_kernels.h"
#include "backend/cpu/program.h"
#include "compile/half.h"
#include "graph/build.h"
#include "graph/elements.h"
#include "support/data.h"
#include "support/runner.h"

#define FIXED_SEED 20270101

extern const TdlHalfKernels test_half_bfloat16, test_half_float16;

static TdlHalfKernels set;
static TdlKernels forced;
static TdlBackend watched;
static GString *kernels_run;
static GRand *rng;

static int between(int low, int high) {
  return g_rand_int_range(rng, low, high + 1);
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

static void run_watched(TdlExecutable *executable, TdlJob *job) {
  const TdlPort *port = &executable->program->outputs[0];
  job->trace = note_kernel;
  tdl_cpu_backend.run(executable, job);
  for (gsize i = tdl_type_bytes(&port->type); i < port->bytes; i++)
    g_assert_cmphex(((const guint8 *)job->outputs[0].data)[i], ==, 0xff);
}

static TdlTensor *random_tensor(TdlShape shape, double range) {
  TdlTensor *tensor = test_tensor_new(&(TdlType){TDL_F32, shape});
  for (gsize i = 0; i < tdl_shape_count(&shape); i++)
    ((float *)tensor->data)[i] = (float)g_rand_double_range(rng, -range, range);
  return tensor;
}

static TdlValue *add_constant(TdlGraph *graph, const TdlTensor *tensor) {
  g_autoptr(GBytes) bytes = g_bytes_new(tensor->data, tdl_type_bytes(&tensor->type));
  return tdl_graph_add_constant(graph, "constant", &tensor->type, bytes);
}

/* Images go in and out channels-last, so that kernels touch the ports themselves. */
static TdlValue *add_image(TdlGraph *graph, const TdlTensor *pixels) {
  return tdl_add_transpose(graph, tdl_graph_add_input(graph, "x", &pixels->type),
                           (int[]){0, 3, 1, 2});
}

static TdlValue *to_pixels(TdlGraph *graph, TdlValue *image) {
  return tdl_add_transpose(graph, image, (int[]){0, 2, 3, 1});
}

typedef struct {
  GPtrArray *got, *want;
  gsize count;
} Results;

static void results_clear(Results *results) {
  g_ptr_array_unref(results->got);
  g_ptr_array_unref(results->want);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Results, results_clear)

static Results run(TdlGraph *graph, TdlValue *y, TdlTensor *const *inputs, const char *layer) {
  g_autoptr(GError) error = NULL;
  tdl_graph_add_output(graph, "y", y);
  tdl_graph_check(graph, &error);
  g_assert_no_error(error);
  TDL_FOR_EACH_NODE (node, graph)
    node->allows_half = TRUE;
  g_string_truncate(kernels_run, 0);
  Results results = {.count = tdl_shape_count(&y->type.shape)};
  results.got = test_run_graph(&watched, graph, inputs, between(0, 3) == 0 ? 2 : 1, &error);
  g_assert_no_error(error);
  results.want = test_run_graph(&tdl_ref_backend, graph, inputs, 1, &error);
  g_assert_no_error(error);
  g_autofree char *name = g_strdup_printf("_%s_%s ", set.type, set.products.name);
  if (strstr(kernels_run->str, name) == NULL || strstr(kernels_run->str, layer) == NULL)
    g_error("%s%s did not run, but only%s in\n%s", layer, name, kernels_run->str,
            tdl_graph_dump(graph, FALSE));
  return results;
}

/* The deviation that rounding gives a sum of independent products, over the sum's own. A rounded
 * value is off by 0.29 of a step, and an int16 pixel has 32000 steps in its length. */
static double rounding_noise(int inputs) {
  if (strcmp(set.arithmetic, "int16") == 0)
    return sqrt(2.0 * inputs) * 0.29 / 32000;
  if (strcmp(set.arithmetic, "bfloat16") == 0)
    return sqrt(2) * 0.29 / 128;
  return sqrt(2 + MIN(inputs, 64) / 2.0) * 0.29 / 1024;
}

static void assert_near(const Results *results, gsize first, gsize end, double bound) {
  for (gsize i = first; i < end; i++) {
    const double a = test_tensor_real(results->got->pdata[0], i);
    const double b = test_tensor_real(results->want->pdata[0], i);
    if (!(fabs(a - b) <= bound))
      g_error("element %zu is %.9g, not within %g of %.9g, with%s", i, a, bound, b,
              kernels_run->str);
  }
}

/* Inputs and weights are sized so that a sum deviates by 1/3. */
static void check_conv(TdlShape image, TdlShape kernel, TdlWindow window, const char *layer,
                       double amplification) {
  static const TdlUnary activations[] = {
      {TDL_UNARY_NONE}, {TDL_UNARY_CLIP, 0, INFINITY}, {TDL_UNARY_SILU}, {TDL_UNARY_SIGMOID}};
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  g_autoptr(TdlTensor) x = random_tensor(image, 1);
  g_autoptr(TdlTensor) weights =
      random_tensor(kernel, 1 / sqrt((double)tdl_shape_span(&kernel, 1, 4)));
  g_autoptr(TdlTensor) biases = random_tensor(TDL_SHAPE(kernel.dims[0]), 1);
  TdlShape shape = TDL_SHAPE(image.dims[0], 0, 0, kernel.dims[0]);
  for (int axis = 0; axis < 2; axis++)
    shape.dims[1 + axis] =
        (image.dims[1 + axis] + window.pad_before[axis] + window.pad_after[axis] -
         (kernel.dims[2 + axis] - 1) * window.dilation[axis] - 1) /
            window.stride[axis] +
        1;
  g_autoptr(TdlTensor) residual = between(0, 2) == 0 ? random_tensor(shape, 1) : NULL;
  TdlValue *input = add_image(graph, x);
  TdlValue *y = tdl_graph_add_node(
      graph,
      &(TdlNodeSpec){TDL_OP_CONV,
                     {.conv = {window, 1, between(0, 1)}},
                     activations[between(0, G_N_ELEMENTS(activations) - 1)],
                     TDL_INPUTS(input, add_constant(graph, weights), add_constant(graph, biases),
                                residual != NULL ? add_image(graph, residual) : NULL)});
  g_auto(Results) results = run(graph, to_pixels(graph, y), (TdlTensor *[]){x, residual}, layer);
  assert_near(&results, 0, results.count,
              2e-6 + 7 * amplification * rounding_noise(kernel.dims[1]) / 3);
}

static gboolean is_slow(void) {
  return set.narrow_pixels == test_half_float16.narrow_pixels;
}

static int repeats(int count) {
  return g_test_thorough() ? 100 * count : is_slow() ? count / 4 : count;
}

static const TdlWindow plain = {.stride = {1, 1}, .dilation = {1, 1}};

/* Every tile, with each number of pixels and channels left over. */
static void test_pointwise(void) {
  const int lanes = set.products.lanes;
  for (int i = 0; i < repeats(80); i++) {
    const int inputs = between(1, 4 * lanes + 70), outputs = between(1, 5 * lanes);
    check_conv(TDL_SHAPE(between(1, 2), 1, between(1, 23), inputs),
               TDL_SHAPE(outputs, inputs, 1, 1), plain, "conv1x1", 1);
  }
}

static void test_windows(void) {
  for (int i = 0; i < repeats(80); i++) {
    const int inputs = between(1, 40);
    TdlShape image = TDL_SHAPE(1, 0, 0, inputs), kernel = TDL_SHAPE(between(1, 35), inputs, 0, 0);
    TdlWindow window;
    for (int axis = 0; axis < 2; axis++) {
      kernel.dims[2 + axis] = between(1, 4);
      window.stride[axis] = between(1, 3);
      window.dilation[axis] = between(1, 2);
      window.pad_before[axis] = between(0, 3);
      window.pad_after[axis] = between(0, 3);
      const int least = (kernel.dims[2 + axis] - 1) * window.dilation[axis] + 1 -
                        window.pad_before[axis] - window.pad_after[axis];
      image.dims[1 + axis] = MAX(least, 1) + between(0, 7);
    }
    check_conv(image, kernel, window, " conv", 1);
  }
}

/* Several blocks of rows, of columns, and of weights that are fetched ahead. */
static void test_blocks(void) {
  const TdlWindow halving = {{2, 2}, {1, 1}, {1, 1}, {1, 1}};
  check_conv(TDL_SHAPE(1, 41, 37, 16), TDL_SHAPE(5, 16, 3, 3), halving, "conv3x3", 1);
  check_conv(TDL_SHAPE(1, 1, 701, 33), TDL_SHAPE(7, 33, 1, 1), plain, "conv1x1", 1);
  check_conv(TDL_SHAPE(1, 1, 2, 2000), TDL_SHAPE(140, 2000, 1, 1), plain, "conv1x1", 1);
}

/* AMX takes only products of more than 16 pixels and of some depth. */
static void test_tiles(void) {
  for (int i = 0; i < repeats(20); i++) {
    const int inputs = between(12, 90), size = 1 + i % 2 * 2, stride = between(1, 2);
    const TdlWindow window = {{stride, stride}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
    check_conv(TDL_SHAPE(1, between(9, 14), between(9, 20), inputs),
               TDL_SHAPE(between(1, 80), inputs, size, size), window, " conv", 1);
  }
}

/* The sizes are those at which each form is the quickest. The sums of a tile of four are blended
 * with factors of up to 3.6 along each axis. */
static void test_winograd(void) {
  const TdlWindow same = {{1, 1}, {1, 1}, {1, 1}, {1, 1}},
                  halving = {{2, 2}, {1, 1}, {1, 1}, {1, 1}};
  set.gain = 2;
  check_conv(TDL_SHAPE(1, 23, 22, 77), TDL_SHAPE(75, 77, 3, 3), same, "winograd4x4s1", 8);
  check_conv(TDL_SHAPE(1, 6, 10, 131), TDL_SHAPE(125, 131, 3, 3), same, "winograd2x2s1", 2);
  check_conv(TDL_SHAPE(1, 23, 24, 255), TDL_SHAPE(252, 255, 3, 3), halving, "winograd2x2s2", 2);
}

/* The scores deviate by 1, and each result is a blend of values within 1. Some keys are masked, and
 * so is all of the first query's row. */
static void test_attention(void) {
  for (int i = 0; i < repeats(12); i++) {
    /* Fewer heads would be laid out as the colours of a picture. */
    const int heads = 5, queries = between(2, 60), keys = between(2, 90);
    const int depth = between(2, 70), width = between(2, 70);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
    g_ptr_array_add(inputs, random_tensor(TDL_SHAPE(heads, queries, depth), 1));
    g_ptr_array_add(inputs, random_tensor(TDL_SHAPE(heads, depth, keys), 1));
    g_ptr_array_add(inputs, random_tensor(TDL_SHAPE(i % 3 ? heads : 1, keys, width), 1));
    if (i % 2 == 1) {
      TdlTensor *bias = random_tensor(TDL_SHAPE(1, i % 4 == 1 ? queries : 1, keys), 1);
      for (int key = 0; key < keys; key += i % 4 == 1 ? 1 : 2)
        ((float *)bias->data)[key] = -INFINITY;
      g_ptr_array_add(inputs, bias);
    }
    g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    TdlValue *values[4];
    for (guint j = 0; j < inputs->len; j++)
      values[j] = tdl_graph_add_input(graph, "x", &((TdlTensor *)inputs->pdata[j])->type);
    TdlValue *y =
        tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_ATTENTION,
                                                 {.attention = {3 / sqrtf((float)depth), TRUE}},
                                                 .inputs = values,
                                                 .n_inputs = inputs->len});
    g_auto(Results) results = run(graph, y, (TdlTensor **)inputs->pdata, "attention");
    assert_near(&results, 0, results.count, 2e-6 + 7 * rounding_noise(MAX(depth, keys)));
  }
}

/* Images this large go from layer to layer through rings of a few rows. The bound is that of the
 * last layer, and as much again for each of the others. */
static void test_chain(void) {
  static const int sizes[] = {1, 3, 1, 2}, strides[] = {1, 1, 1, 2};
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  g_autoptr(TdlTensor) x = random_tensor(TDL_SHAPE(1, 131, 127, 4), 1);
  set.is_precise = TRUE; /* Or it would be kept from layers of this size. */
  TdlValue *y = add_image(graph, x);
  for (gsize i = 0; i < G_N_ELEMENTS(sizes); i++) {
    const int size = sizes[i], pad = size / 2;
    g_autoptr(TdlTensor) weights = random_tensor(TDL_SHAPE(4, 4, size, size), 0.5 / size);
    const TdlWindow window = {{strides[i], strides[i]}, {1, 1}, {pad, pad}, {pad, pad}};
    y = tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_CONV,
                                                 {.conv = {window, 1}},
                                                 TDL_INPUTS(y, add_constant(graph, weights))});
  }
  g_auto(Results) results = run(graph, to_pixels(graph, y), &x, "conv3x3");
  assert_near(&results, 0, results.count, 4 * 7 * rounding_noise(12) / 9);
}

/* Each pixel is a trial, and none may disturb another. Every weight of an output is the same, so
 * with a pixel of equal values the sum is the largest that any can be. */
static void check_extremes(int inputs) {
  enum {
    EQUAL,
    ZERO,
    NOT_A_NUMBER,
    NEGATIVE,
    INFINITE,
    LARGE,
    VAST,
    SMALL,
    ONE_HOT,
    OUTLIER,
    PIXELS
  };
  static const float fills[PIXELS] = {3, 0, 1, -7, 1, 1e6f, 1e30f, 1e-12f, 0, 1};
  static const float weights_of[] = {1, -0.37f, 0, 1e-9f, 1000};
  enum { OUTPUTS = G_N_ELEMENTS(weights_of) };
  g_autoptr(TdlTensor) x = random_tensor(TDL_SHAPE(1, 1, PIXELS, inputs), 1);
  g_autoptr(TdlTensor) weights = random_tensor(TDL_SHAPE(OUTPUTS, inputs, 1, 1), 1);
  float *pixels = x->data;
  for (int i = 0; i < PIXELS * inputs; i++)
    pixels[i] = fills[i / inputs];
  for (int i = 0; i < OUTPUTS * inputs; i++)
    ((float *)weights->data)[i] = weights_of[i / inputs];
  pixels[(NOT_A_NUMBER + 1) * inputs - 1] = NAN;
  pixels[(gsize)INFINITE * inputs] = INFINITY;
  pixels[(gsize)ONE_HOT * inputs] = -5;
  pixels[(gsize)OUTLIER * inputs] = 300;

  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *y = tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_CONV,
                            {.conv = {plain, 1}},
                            TDL_INPUTS(add_image(graph, x), add_constant(graph, weights))});
  g_auto(Results) results = run(graph, to_pixels(graph, y), &x, "conv1x1");
  /* Equal values all round the same way: in float16 by up to 2^-11 at each of a run's 64 steps, and
   * otherwise by up to 2^-8 for each factor. */
  const double share = strcmp(set.arithmetic, "float16") == 0 ? 0x1p-5 : 0x1p-7;
  for (gsize i = 0; i < results.count; i++) {
    const double got = test_tensor_real(results.got->pdata[0], i);
    if (i / OUTPUTS == NOT_A_NUMBER)
      g_assert_true(isnan(got));
    else if (i / OUTPUTS == INFINITE)
      g_assert_false(isfinite(got));
    else
      assert_near(&results, i, i + 1, share * fabs(test_tensor_real(results.want->pdata[0], i)));
  }
}

static void test_extremes(void) {
  static const int sizes[] = {1, 2, 3, 64, 777, TDL_MAX_HALF_INPUTS};
  for (gsize i = 0; i < G_N_ELEMENTS(sizes); i++)
    check_extremes(sizes[i]);
}

typedef struct {
  void (*func)(void);
  const TdlHalfKernels *set;
} Case;

static void run_case(gconstpointer data) {
  const Case *test = data;
  g_rand_set_seed(rng, g_test_thorough() ? (guint32)g_test_rand_int() : FIXED_SEED);
  set = *test->set;
  /* Its products then cost less than nothing, so even the smallest layer takes them. */
  set.gain = -1e-6;
  forced = tdl_kernels(tdl_isa_best());
  forced.halves[0] = &set;
  forced.halves[1] = NULL;
  test->func();
}

static void add_case(const char *family, Case test) {
  g_autofree char *path =
      g_strdup_printf("/half/%s/%s-%s", family, test.set->arithmetic, test.set->products.name);
  Case *kept = g_new(Case, 1);
  *kept = test;
  g_test_add_data_func_full(path, kept, run_case, g_free);
}

static void add_set(const TdlHalfKernels *kernels) {
  add_case("pointwise", (Case){test_pointwise, kernels});
  add_case("windows", (Case){test_windows, kernels});
  add_case("blocks", (Case){test_blocks, kernels});
  if (kernels->products.has_tiles)
    add_case("tiles", (Case){test_tiles, kernels});
  if (kernels->is_precise)
    add_case("winograd", (Case){test_winograd, kernels});
  add_case("attention", (Case){test_attention, kernels});
  add_case("chain", (Case){test_chain, kernels});
  add_case("extremes", (Case){test_extremes, kernels});
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  watched = tdl_cpu_backend;
  watched.compile = compile_forced;
  watched.run = run_watched;
  kernels_run = g_string_new(NULL);
  rng = g_rand_new();
  add_set(&test_half_bfloat16);
  add_set(&test_half_float16);
  for (const TdlHalfSet *known = tdl_half_sets; known->kernels != NULL; known++)
    if (tdl_isa_supported(known->isa))
      add_set(known->kernels);
  return g_test_run();
}
