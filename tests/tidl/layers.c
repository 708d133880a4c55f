/* Each type of TIDL layer on a few numbers, whose results are worked out by hand. */
#include <math.h>

#include "import/tidl/tidl.h"
#include "support/data.h"
#include "support/runner.h"
#include "support/tidl_writer.h"

typedef const TdlTidlTensor *Tensor;

static GArray *parse(const char *text) {
  GArray *numbers = g_array_new(FALSE, FALSE, sizeof(double));
  for (char *end; *(text += strspn(text, " ")) != '\0'; text = end) {
    const double value = g_ascii_strtod(text, &end);
    g_assert_true(end != text);
    g_array_append_val(numbers, value);
  }
  return numbers;
}

static void check_outputs(const GPtrArray *outputs, const GArray *expected) {
  guint at = 0;
  for (guint i = 0; i < outputs->len; i++) {
    const TdlTensor *output = outputs->pdata[i];
    for (gsize k = 0; k < tdl_shape_count(&output->type.shape); k++, at++) {
      g_assert_cmpuint(at, <, expected->len);
      if (!(fabs(test_tensor_real(output, k) - g_array_index(expected, double, at)) < 1e-4))
        g_error("value %u is %g, not %g", at, test_tensor_real(output, k),
                g_array_index(expected, double, at));
    }
  }
  g_assert_cmpuint(at, ==, expected->len);
}

static void check_net(GBytes *net, GBytes *params, const GArray *bytes, const GArray *expected) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TdlGraph) graph = tdl_tidl_import(net, params, NULL, &error);
  g_assert_no_error(error);
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  guint at = 0;
  for (guint i = 0; i < graph->inputs->len; i++) {
    TdlTensor *input = test_tensor_new(&((TdlValue *)graph->inputs->pdata[i])->type);
    g_assert_cmpuint(at + tdl_type_bytes(&input->type), <=, bytes->len);
    for (gsize k = 0; k < tdl_type_bytes(&input->type); k++)
      ((guint8 *)input->data)[k] = (guint8)(int)g_array_index(bytes, double, at++);
    g_ptr_array_add(inputs, input);
  }
  const TdlBackend *const backends[] = {&tdl_ref_backend, &tdl_cpu_backend};
  for (gsize i = 0; i < G_N_ELEMENTS(backends); i++) {
    g_autoptr(GPtrArray) outputs =
        test_run_graph(backends[i], graph, (TdlTensor **)inputs->pdata, 1, &error);
    g_assert_no_error(error);
    check_outputs(outputs, expected);
  }
}

/* Makes the last layer's outputs the net's, and runs it in both layouts. It takes `tidl`. The texts
 * have all inputs, and all outputs, one after another. */
static void check(TestTidl *tidl, const char *input, const char *output) {
  const TdlTidlLayer *last = &tidl->net.layers[tidl->net.n_layers - 1];
  for (int i = 0; i < last->n_outputs; i++)
    test_tidl_output(tidl, &last->outputs[i]);
  g_autoptr(GArray) bytes = parse(input);
  g_autoptr(GArray) expected = parse(output);
  g_autoptr(GBytes) params = test_tidl_params_bytes(tidl);
  g_autoptr(GBytes) net = test_tidl_net_bytes(tidl);
  g_autoptr(GBytes) old_net = test_tidl_old_net_bytes(tidl);
  check_net(net, params, bytes, expected);
  check_net(old_net, params, bytes, expected);
  test_tidl_free(tidl);
}

#define CHW(...) TDL_SHAPE(1, __VA_ARGS__)

/* A new net whose first layer reads a signed input. */
static TdlTidlLayer *start(TestTidl **tidl, TdlTidlLayerType type, TdlShape in, TdlShape out) {
  *tidl = test_tidl_new();
  return test_tidl_layer(*tidl, type, test_tidl_input(*tidl, TDL_I8, in), out);
}

static void test_real_values_follow_the_q_values(void) {
  TestTidl *tidl = test_tidl_new();
  Tensor x = test_tidl_input(tidl, TDL_U8, CHW(1, 1, 2));
  tidl->net.layers[0].outputs[0].data_q = 512;
  TdlTidlBatchNorm *norm = &test_tidl_layer(tidl, TDL_TIDL_BATCH_NORM, x, CHW(1, 1, 2))->batch_norm;
  *norm = (TdlTidlBatchNorm){.weights_q = 131072, .zero_weight = -256, .bias_q = 65536};
  g_byte_array_append(tidl->params, (guint8[]){255, 0x00, 0x80}, 3); /* 511/512 and -128 */
  check(tidl, "0 200", "-128 -28.1953125");
}

static void test_two_byte_weights_and_slopes(void) {
  TestTidl *tidl;
  TdlTidlLayer *layer = start(&tidl, TDL_TIDL_BATCH_NORM, CHW(1, 1, 2), CHW(1, 1, 2));
  tidl->net.weight_size = tidl->net.slope_size = 2;
  layer->batch_norm.relu.type = TDL_TIDL_RELU_SLOPES;
  test_tidl_weights(tidl, "600");
  test_tidl_biases(tidl, "-1");
  test_tidl_weights(tidl, "3");
  check(tidl, "1 -1", "599 -1803");
}

static void test_convolution_tells_width_from_height(void) {
  TestTidl *tidl;
  TdlTidlConvolution *conv =
      &start(&tidl, TDL_TIDL_CONVOLUTION, CHW(1, 3, 3), CHW(1, 2, 3))->convolution;
  conv->kernel_w = conv->dilation_w = conv->stride_h = 2;
  conv->pad_w = 1;
  test_tidl_weights(tidl, "1 -0.5");
  test_tidl_biases(tidl, "10");
  check(tidl, "1 2 3 4 5 6 7 8 9", "9 9.5 12  6 12.5 18");
}

static void test_convolution_groups_activates_and_pools(void) {
  TestTidl *tidl;
  TdlTidlConvolution *conv =
      &start(&tidl, TDL_TIDL_CONVOLUTION, CHW(2, 1, 3), CHW(2, 1, 2))->convolution;
  conv->n_groups = 2;
  conv->enable_bias = FALSE;
  conv->enable_relu = conv->enable_pooling = TRUE;
  conv->relu.type = TDL_TIDL_RELU_6;
  conv->pooling = (TdlTidlPooling){2, TDL_TIDL_POOL_MAX, 2, 1, 2, 1};
  test_tidl_weights(tidl, "1 -1");
  check(tidl, "1 2 9  3 4 -5", "2 6  0 5");
}

static void check_stride_offset(int method, int width, const char *input, const char *output) {
  TestTidl *tidl;
  TdlTidlLayer *layer =
      start(&tidl, TDL_TIDL_CONVOLUTION, CHW(1, 1, width), CHW(1, 1, (width + 1) / 2));
  layer->stride_offset_method = method;
  layer->convolution.kernel_w = 3;
  layer->convolution.stride_w = 2;
  layer->convolution.pad_w = 1;
  test_tidl_weights(tidl, "1 1 1");
  test_tidl_biases(tidl, "0");
  check(tidl, input, output);
}

static void test_centred_strides_pad_as_tensorflow_does(void) {
  check_stride_offset(TDL_TIDL_OFFSET_TOP_LEFT, 4, "1 2 4 8", "3 14");
  check_stride_offset(TDL_TIDL_OFFSET_CENTRE, 4, "1 2 4 8", "7 12");
  check_stride_offset(TDL_TIDL_OFFSET_CENTRE, 5, "1 2 4 8 16", "3 14 24");
}

static void test_deconvolution_spreads_each_cell(void) {
  TestTidl *tidl;
  TdlTidlConvolution *conv =
      &start(&tidl, TDL_TIDL_DECONVOLUTION, CHW(1, 1, 2), CHW(1, 1, 4))->convolution;
  conv->kernel_w = 4;
  conv->stride_w = 2;
  conv->pad_w = 1;
  test_tidl_weights(tidl, "0.25 0.5 1 1.5");
  test_tidl_biases(tidl, "1");
  check(tidl, "4 40", "3 15 27 41");
}

static void test_depthwise_deconvolution_keeps_channels_apart(void) {
  TestTidl *tidl;
  TdlTidlConvolution *conv =
      &start(&tidl, TDL_TIDL_DECONVOLUTION, CHW(2, 1, 2), CHW(2, 2, 4))->convolution;
  conv->n_groups = conv->kernel_w = conv->kernel_h = conv->stride_w = conv->stride_h = 2;
  test_tidl_weights(tidl, "0.25 0.5 1 1.5  -1 0 0.5 1");
  test_tidl_biases(tidl, "1 100");
  check(tidl, "4 40  2 8", "2 3 11 21  5 7 41 61   98 100 92 100  101 102 104 108");
}

static void check_pooling(TdlTidlPooling pooling, TdlShape shape, const char *output) {
  TestTidl *tidl;
  start(&tidl, TDL_TIDL_POOLING, CHW(2, 1, 5), shape)->pooling = pooling;
  check(tidl, "2 4 6 8 10  -2 -4 -6 -8 -10", output);
}

static void test_pooling_may_overhang_or_be_global(void) {
  check_pooling((TdlTidlPooling){2, TDL_TIDL_POOL_MAX, 2, 1, 2, 1}, CHW(2, 1, 3),
                "4 8 10 -2 -6 -10");
  check_pooling((TdlTidlPooling){2, TDL_TIDL_POOL_MAX, 2, 1, 2, 1}, CHW(2, 1, 2), "4 8 -2 -6");
  check_pooling((TdlTidlPooling){2, TDL_TIDL_POOL_AVERAGE, 2, 1, 2, 1}, CHW(2, 1, 3),
                "3 7 5 -3 -7 -5");
  check_pooling((TdlTidlPooling){2, TDL_TIDL_POOL_AVERAGE, 3, 1, 2, 1, .pad_w = 1}, CHW(2, 1, 3),
                "2 6 6 -2 -6 -6");
  check_pooling((TdlTidlPooling){2, TDL_TIDL_POOL_AVERAGE}, CHW(1, 1, 2), "6 -6");
  check_pooling((TdlTidlPooling){2, TDL_TIDL_POOL_MAX}, CHW(1, 1, 2), "10 -2");
}

static void test_relu_prelu_and_bias(void) {
  TestTidl *tidl;
  const TdlShape shape = CHW(2, 1, 2);
  start(&tidl, TDL_TIDL_RELU, shape, shape);
  check(tidl, "-4 9 -8 3", "0 9 0 3");
  start(&tidl, TDL_TIDL_RELU, shape, shape)->relu.type = TDL_TIDL_RELU_6;
  check(tidl, "-4 9 -8 3", "0 6 0 3");
  start(&tidl, TDL_TIDL_PRELU, shape, shape);
  test_tidl_weights(tidl, "0.5 -0.25");
  check(tidl, "-4 9 -8 3", "-2 9 2 3");
  start(&tidl, TDL_TIDL_BIAS, shape, shape);
  test_tidl_biases(tidl, "0.5 -100");
  check(tidl, "-4 9 -8 3", "-3.5 9.5 -108 -97");
  start(&tidl, TDL_TIDL_BATCH_NORM, shape, shape)->batch_norm.enable_relu = TRUE;
  test_tidl_weights(tidl, "0.5 -1");
  test_tidl_biases(tidl, "1 2");
  check(tidl, "-4 9 -8 3", "0 5.5 10 0");
}

static void check_eltwise(int type, gboolean relu, const char *output) {
  TestTidl *tidl = test_tidl_new();
  Tensor inputs[3];
  for (int i = 0; i < 3; i++)
    inputs[i] = test_tidl_input(tidl, TDL_I8, CHW(1, 1, 2));
  TdlTidlLayer *layer = test_tidl_layer(tidl, TDL_TIDL_ELTWISE, inputs[0], CHW(1, 1, 2));
  test_tidl_add_input(layer, inputs[1]);
  test_tidl_add_input(layer, inputs[2]);
  layer->eltwise = (TdlTidlEltWise){.type = type, .enable_relu = relu};
  check(tidl, "2 -3  5 -1  4 -2", output);
}

static void test_eltwise_joins_all_inputs(void) {
  check_eltwise(TDL_TIDL_ELTWISE_PRODUCT, FALSE, "40 -6");
  check_eltwise(TDL_TIDL_ELTWISE_SUM, FALSE, "11 -6");
  check_eltwise(TDL_TIDL_ELTWISE_SUM, TRUE, "11 0");
  check_eltwise(TDL_TIDL_ELTWISE_MAX, FALSE, "5 -1");
}

static void test_inner_product_reads_each_image_by_channels(void) {
  TestTidl *tidl;
  start(&tidl, TDL_TIDL_INNER_PRODUCT, TDL_SHAPE(2, 2, 1, 2), TDL_SHAPE(2, 1, 1, 2))
      ->inner_product.enable_relu = TRUE;
  test_tidl_weights(tidl, "1 0.5 0.25 0  0 0 1 -1");
  test_tidl_biases(tidl, "1 2");
  check(tidl, "1 2 4 8  8 4 2 1", "4 0  11.5 3");
}

static void test_softmax_and_arg_max(void) {
  TestTidl *tidl;
  start(&tidl, TDL_TIDL_SOFTMAX, CHW(1, 1, 3), CHW(1, 1, 3));
  check(tidl, "1 2 3", "0.090031 0.244728 0.665241");
  start(&tidl, TDL_TIDL_ARG_MAX, CHW(3, 1, 3), CHW(1, 1, 3));
  check(tidl, "1 9 5  2 3 5  7 -1 0", "2 0 0");
}

static void check_concat(TdlShape first, TdlShape second, TdlShape joined) {
  TestTidl *tidl = test_tidl_new();
  Tensor a = test_tidl_input(tidl, TDL_I8, first), b = test_tidl_input(tidl, TDL_U8, second);
  test_tidl_add_input(test_tidl_layer(tidl, TDL_TIDL_CONCAT, b, joined), a);
  check(tidl, "-1 2  3 4 5 200", "3 4 5 200 -1 2");
}

static void test_layers_that_move_data(void) {
  check_concat(CHW(1, 2, 1), CHW(2, 2, 1), CHW(3, 2, 1));
  check_concat(CHW(1, 1, 2), CHW(1, 1, 4), CHW(1, 1, 6));
  TestTidl *tidl;
  TdlTidlLayer *layer = start(&tidl, TDL_TIDL_SLICE, CHW(3, 1, 2), CHW(1, 1, 2));
  test_tidl_add_output(tidl, layer, CHW(2, 1, 2));
  check(tidl, "1 2 3 4 5 6", "1 2  3 4 5 6");
  layer = start(&tidl, TDL_TIDL_SPLIT, CHW(1, 1, 2), CHW(1, 1, 2));
  test_tidl_add_output(tidl, layer, CHW(1, 1, 2));
  check(tidl, "1 2", "1 2  1 2");
  start(&tidl, TDL_TIDL_CROP, CHW(1, 3, 4), CHW(1, 1, 2))->crop =
      (TdlTidlCrop){.offset_w = 2, .offset_h = 1};
  check(tidl, "1 2 3 4 5 6 7 8 9 10 11 12", "7 8");
  layer = start(&tidl, TDL_TIDL_FLATTEN, CHW(2, 1, 2), CHW(1, 1, 4));
  test_tidl_layer(tidl, TDL_TIDL_DROPOUT, layer->outputs, CHW(1, 1, 4));
  check(tidl, "1 2 3 4", "1 2 3 4");
}

/* A picture of 100x50 with two cells side by side, each with boxes of 20x20 and 22x20. */
static TdlTidlDetection *start_detector(TestTidl **tidl) {
  *tidl = test_tidl_new();
  Tensor offsets = test_tidl_input(*tidl, TDL_I8, CHW(1, 1, 16));
  Tensor scores = test_tidl_input(*tidl, TDL_I8, CHW(1, 1, 12));
  TdlTidlLayer *layer =
      test_tidl_layer(*tidl, TDL_TIDL_DETECTION_OUTPUT, offsets, CHW(1, 1, 3 * 28));
  test_tidl_add_input(layer, scores);
  layer->detection.n_classes = 3;
  layer->detection.confidence_threshold = 0.5f;
  layer->detection.n_prior_values = 17;
  test_tidl_floats(*tidl, "1  2 2 1 100 50 50 50 0.5  0.1 0.2 0.693147 0.1  20 20 22 20");
  return &layer->detection;
}

/* The second cell's first box moves by (4, -4) and doubles its width. */
#define OFFSETS "0 2  0 -1  0 1  0 0    0 0  0 0  0 0  0 0 "
/* First cell: class 1, in both boxes. Second cell: class 2 in the first box, and class 0. */
#define SCORES "0 0  3 0  0 2    0 1  4 0  0 0"
#define WIDE_BOX " 0.964663 0.14 0.3 0.36 0.7 "
#define MOVED_BOX " 0.786986 0.59 0.22 0.99 0.62 "
#define NO_ROW " -1 0 0 0 0 0 0 "

static void test_detection_output_decodes_and_suppresses(void) {
  TestTidl *tidl;
  start_detector(&tidl);
  check(tidl, OFFSETS SCORES, "0 1" WIDE_BOX "0 2" MOVED_BOX NO_ROW);
  start_detector(&tidl)->nms_threshold = 0.95f;
  check(tidl, OFFSETS SCORES, "0 1" WIDE_BOX "0 1 0.909443 0.15 0.3 0.35 0.7  0 2" MOVED_BOX);
  TdlTidlDetection *detection = start_detector(&tidl);
  detection->nms_threshold = 0.95f;
  detection->top_k = 1;
  check(tidl, OFFSETS SCORES, "0 1" WIDE_BOX "0 2" MOVED_BOX NO_ROW);
}

static void test_any_class_may_be_the_background(void) {
  TestTidl *tidl;
#define CLASS_0_ROW " 0 0 0.576117 0.64 0.3 0.86 0.7 "
  start_detector(&tidl)->background_label = 1;
  check(tidl, OFFSETS SCORES, "0 2" MOVED_BOX CLASS_0_ROW NO_ROW);
  start_detector(&tidl)->background_label = 2;
  check(tidl, OFFSETS SCORES, "0 1" WIDE_BOX CLASS_0_ROW NO_ROW);
  start_detector(&tidl)->background_label = -1;
  check(tidl, OFFSETS SCORES, "0 1" WIDE_BOX "0 2" MOVED_BOX CLASS_0_ROW);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/tidl-layers/real-values-follow-the-q-values",
                  test_real_values_follow_the_q_values);
  g_test_add_func("/tidl-layers/two-byte-weights-and-slopes", test_two_byte_weights_and_slopes);
  g_test_add_func("/tidl-layers/convolution-tells-width-from-height",
                  test_convolution_tells_width_from_height);
  g_test_add_func("/tidl-layers/convolution-groups-activates-and-pools",
                  test_convolution_groups_activates_and_pools);
  g_test_add_func("/tidl-layers/centred-strides-pad-as-tensorflow-does",
                  test_centred_strides_pad_as_tensorflow_does);
  g_test_add_func("/tidl-layers/deconvolution-spreads-each-cell",
                  test_deconvolution_spreads_each_cell);
  g_test_add_func("/tidl-layers/depthwise-deconvolution-keeps-channels-apart",
                  test_depthwise_deconvolution_keeps_channels_apart);
  g_test_add_func("/tidl-layers/pooling-may-overhang-or-be-global",
                  test_pooling_may_overhang_or_be_global);
  g_test_add_func("/tidl-layers/relu-prelu-and-bias", test_relu_prelu_and_bias);
  g_test_add_func("/tidl-layers/eltwise-joins-all-inputs", test_eltwise_joins_all_inputs);
  g_test_add_func("/tidl-layers/inner-product-reads-each-image-by-channels",
                  test_inner_product_reads_each_image_by_channels);
  g_test_add_func("/tidl-layers/softmax-and-arg-max", test_softmax_and_arg_max);
  g_test_add_func("/tidl-layers/layers-that-move-data", test_layers_that_move_data);
  g_test_add_func("/tidl-layers/detection-output-decodes-and-suppresses",
                  test_detection_output_decodes_and_suppresses);
  g_test_add_func("/tidl-layers/any-class-may-be-the-background",
                  test_any_class_may_be_the_background);
  return g_test_run();
}
