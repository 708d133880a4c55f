/* The whole models of tidl_writer.h. */
#include "support/tidl_writer.h"

typedef const TdlTidlTensor *Tensor;

static TdlShape shape_of(Tensor x) {
  return TDL_SHAPE(x->dims[0], x->dims[1], x->dims[2], x->dims[3]);
}

/* Weights within `spread` steps of zero, and then small biases. */
static void add_noise(TestTidl *tidl, int n_weights, int spread, int n_biases) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(tidl->net.n_layers);
  for (int i = 0; i < n_weights; i++) {
    const guint8 weight = TEST_TIDL_ZERO + g_rand_int_range(rand, -spread, spread + 1);
    g_byte_array_append(tidl->params, &weight, 1);
  }
  for (int i = 0; i < n_biases; i++) {
    const gint16 bias = (gint16)g_rand_int_range(rand, -8, 9);
    g_byte_array_append(tidl->params, (const guint8 *)&bias, sizeof bias);
  }
}

/* The input, brought to the range from -2 to 2. */
static Tensor add_picture(TestTidl *tidl) {
  Tensor input = test_tidl_input(tidl, TDL_U8, TDL_SHAPE(1, 3, 16, 16));
  TdlTidlLayer *layer = test_tidl_layer(tidl, TDL_TIDL_BATCH_NORM, input, shape_of(input));
  test_tidl_weights(tidl, "0.015625 0.015625 0.015625");
  test_tidl_biases(tidl, "-2 -2 -2");
  return layer->outputs;
}

typedef enum { RELU = 1, POOLED = 2, GROUPED = 4 } Traits;

static Tensor add_3x3(TestTidl *tidl, Tensor x, int channels, int traits) {
  const int shrink = traits & POOLED ? 2 : 1;
  TdlTidlLayer *layer = test_tidl_layer(
      tidl, TDL_TIDL_CONVOLUTION, x,
      TDL_SHAPE(1, channels, x->dims[TDL_TIDL_H] / shrink, x->dims[TDL_TIDL_W] / shrink));
  TdlTidlConvolution *conv = &layer->convolution;
  conv->kernel_w = conv->kernel_h = 3;
  conv->pad_w = conv->pad_h = 1;
  conv->n_groups = traits & GROUPED ? 2 : 1;
  conv->enable_relu = (traits & RELU) != 0;
  conv->enable_pooling = (traits & POOLED) != 0;
  conv->pooling = (TdlTidlPooling){channels, TDL_TIDL_POOL_MAX, 2, 2, 2, 2};
  layer->outputs[0].element_type = conv->enable_relu ? TDL_TIDL_UINT8 : TDL_TIDL_INT8;
  add_noise(tidl, channels * conv->n_in_channels / conv->n_groups * 9, 20, channels);
  return layer->outputs;
}

TestTidl *test_tidl_classifier(void) {
  TestTidl *tidl = test_tidl_new();
  Tensor x = add_3x3(tidl, add_3x3(tidl, add_picture(tidl), 8, RELU | POOLED), 16, RELU | GROUPED);
  TdlTidlLayer *layer = test_tidl_layer(tidl, TDL_TIDL_POOLING, x, TDL_SHAPE(1, 1, 1, 16));
  layer->pooling = (TdlTidlPooling){16, TDL_TIDL_POOL_AVERAGE};
  layer->outputs[0].element_type = TDL_TIDL_UINT8;
  x = test_tidl_layer(tidl, TDL_TIDL_INNER_PRODUCT, layer->outputs, TDL_SHAPE(1, 1, 1, 10))
          ->outputs;
  add_noise(tidl, 10 * 16, 40, 10);
  test_tidl_output(tidl, test_tidl_layer(tidl, TDL_TIDL_SOFTMAX, x, shape_of(x))->outputs);
  return tidl;
}

TestTidl *test_tidl_segmenter(void) {
  TestTidl *tidl = test_tidl_new();
  Tensor x = add_3x3(tidl, add_picture(tidl), 4, POOLED);
  TdlTidlLayer *layer = test_tidl_layer(tidl, TDL_TIDL_DECONVOLUTION, x, TDL_SHAPE(1, 4, 16, 16));
  TdlTidlConvolution *conv = &layer->convolution;
  conv->n_groups = conv->kernel_w = conv->kernel_h = 4;
  conv->stride_w = conv->stride_h = 2;
  conv->pad_w = conv->pad_h = 1;
  conv->enable_bias = FALSE;
  for (int channel = 0; channel < 4; channel++)
    test_tidl_weights(tidl, ".0625 .1875 .1875 .0625  .1875 .5625 .5625 .1875 "
                            ".1875 .5625 .5625 .1875  .0625 .1875 .1875 .0625");
  layer = test_tidl_layer(tidl, TDL_TIDL_ARG_MAX, layer->outputs, TDL_SHAPE(1, 1, 16, 16));
  test_tidl_output(tidl, layer->outputs);
  return tidl;
}

static TdlTidlLayer *in_group_2(TdlTidlLayer *layer) {
  layer->group = 2;
  return layer;
}

static Tensor add_flattened_head(TestTidl *tidl, Tensor x, int channels) {
  const int length = channels * x->dims[TDL_TIDL_H] * x->dims[TDL_TIDL_W];
  return in_group_2(test_tidl_layer(tidl, TDL_TIDL_FLATTEN, add_3x3(tidl, x, channels, 0),
                                    TDL_SHAPE(1, 1, 1, length)))
      ->outputs;
}

static Tensor add_heads(TestTidl *tidl, Tensor fine, Tensor coarse, int width) {
  Tensor first = add_flattened_head(tidl, fine, 2 * width);
  Tensor second = add_flattened_head(tidl, coarse, width);
  const int length = first->dims[TDL_TIDL_W] + second->dims[TDL_TIDL_W];
  TdlTidlLayer *layer = test_tidl_layer(tidl, TDL_TIDL_CONCAT, first, TDL_SHAPE(1, 1, 1, length));
  test_tidl_add_input(layer, second);
  return in_group_2(layer)->outputs;
}

TestTidl *test_tidl_detector(void) {
  TestTidl *tidl = test_tidl_new();
  Tensor fine = add_3x3(tidl, add_3x3(tidl, add_picture(tidl), 8, RELU | POOLED), 8, RELU | POOLED);
  Tensor coarse = add_3x3(tidl, fine, 8, RELU | POOLED);
  Tensor offsets = add_heads(tidl, fine, coarse, 4), scores = add_heads(tidl, fine, coarse, 3);
  TdlTidlLayer *layer = in_group_2(
      test_tidl_layer(tidl, TDL_TIDL_DETECTION_OUTPUT, offsets, TDL_SHAPE(1, 1, 1, 5 * 28)));
  test_tidl_add_input(layer, scores);
  layer->detection.n_classes = 3;
  layer->detection.confidence_threshold = 0.3f;
  layer->detection.n_prior_values = 31;
  test_tidl_floats(tidl, "2  2 4 4 16 16 4 4 .5 .1 .1 .2 .2  4 4 3 6"
                         "   1 2 2 16 16 8 8 .5 .1 .1 .2 .2  9 9");
  test_tidl_output(tidl, layer->outputs);
  return tidl;
}

static Tensor add_like(TestTidl *tidl, TdlTidlLayerType type, Tensor x) {
  return test_tidl_layer(tidl, type, x, shape_of(x))->outputs;
}

TestTidl *test_tidl_medley(void) {
  TestTidl *tidl = test_tidl_new();
  const TdlShape half = TDL_SHAPE(1, 4, 8, 8), small = TDL_SHAPE(1, 4, 4, 4);
  TdlTidlLayer *slice =
      test_tidl_layer(tidl, TDL_TIDL_SLICE, add_3x3(tidl, add_picture(tidl), 8, POOLED), half);
  test_tidl_add_output(tidl, slice, half);
  Tensor left = add_like(tidl, TDL_TIDL_PRELU, &slice->outputs[0]);
  add_noise(tidl, 4, 32, 0);
  Tensor right = add_like(tidl, TDL_TIDL_BIAS, add_like(tidl, TDL_TIDL_RELU, &slice->outputs[1]));
  add_noise(tidl, 0, 0, 4);

  TdlTidlLayer *sum = test_tidl_layer(tidl, TDL_TIDL_ELTWISE, left, half);
  test_tidl_add_input(sum, right);
  sum->eltwise = (TdlTidlEltWise){.n_channels = 4, .type = TDL_TIDL_ELTWISE_SUM, .n_inputs = 2};
  TdlTidlLayer *split = test_tidl_layer(tidl, TDL_TIDL_SPLIT, sum->outputs, half);
  test_tidl_add_output(tidl, split, half);
  TdlTidlLayer *pooling = test_tidl_layer(tidl, TDL_TIDL_POOLING, &split->outputs[0], small);
  pooling->pooling = (TdlTidlPooling){4, TDL_TIDL_POOL_MAX, 3, 3, 2, 2};
  TdlTidlLayer *crop = test_tidl_layer(tidl, TDL_TIDL_CROP, &split->outputs[1], small);
  test_tidl_add_input(crop, pooling->outputs);
  crop->crop = (TdlTidlCrop){.n_channels = 4, .offset_w = 3, .offset_h = 1};
  Tensor kept = add_like(tidl, TDL_TIDL_DROPOUT, crop->outputs);
  TdlTidlLayer *concat =
      test_tidl_layer(tidl, TDL_TIDL_CONCAT, pooling->outputs, TDL_SHAPE(1, 8, 4, 4));
  test_tidl_add_input(concat, kept);

  Tensor row = test_tidl_layer(tidl, TDL_TIDL_FLATTEN, add_3x3(tidl, concat->outputs, 8, POOLED),
                               TDL_SHAPE(1, 1, 1, 32))
                   ->outputs;
  test_tidl_output(tidl, concat->outputs);
  test_tidl_output(tidl, row);
  return tidl;
}
