#include "support/tidl_writer.h"

#include <math.h>

enum { STEPS = TEST_TIDL_Q / 256 };

TestTidl *test_tidl_new(void) {
  TestTidl *tidl = g_new0(TestTidl, 1);
  tidl->net.weight_size = tidl->net.slope_size = tidl->net.data_size = 1;
  tidl->net.bias_size = 2;
  tidl->net.accumulator_size = 4;
  tidl->net.quantization_style = TDL_TIDL_QUANTIZATION_DYNAMIC;
  tidl->params = g_byte_array_new();
  return tidl;
}

void test_tidl_free(TestTidl *tidl) {
  g_byte_array_unref(tidl->params);
  g_free(tidl);
}

static TdlTidlLayer *new_layer(TestTidl *tidl, TdlTidlLayerType type) {
  g_assert_cmpint(tidl->net.n_layers, <, TDL_TIDL_MAX_LAYERS);
  TdlTidlLayer *layer = &tidl->net.layers[tidl->net.n_layers++];
  layer->type = type;
  layer->group = type != TDL_TIDL_DATA;
  return layer;
}

void test_tidl_add_input(TdlTidlLayer *layer, const TdlTidlTensor *input) {
  layer->inputs[layer->n_inputs++] = *input;
}

void test_tidl_add_output(TestTidl *tidl, TdlTidlLayer *layer, TdlShape shape) {
  TdlTidlTensor *tensor = &layer->outputs[layer->n_outputs++];
  const gboolean is_unsigned = layer->type == TDL_TIDL_SOFTMAX || layer->type == TDL_TIDL_ARG_MAX;
  *tensor = (TdlTidlTensor){tidl->next_id, is_unsigned ? TDL_TIDL_UINT8 : TDL_TIDL_INT8};
  memcpy(tensor->dims, shape.dims, sizeof tensor->dims);
  tidl->next_id += 2;
}

const TdlTidlTensor *test_tidl_input(TestTidl *tidl, TdlDType dtype, TdlShape shape) {
  TdlTidlLayer *layer = new_layer(tidl, TDL_TIDL_DATA);
  layer->n_inputs = -1;
  test_tidl_add_output(tidl, layer, shape);
  layer->outputs[0].element_type = dtype == TDL_I8 ? TDL_TIDL_INT8 : TDL_TIDL_UINT8;
  layer->outputs[0].data_q = 256;
  return layer->outputs;
}

void test_tidl_output(TestTidl *tidl, const TdlTidlTensor *tensor) {
  TdlTidlLayer *layer = new_layer(tidl, TDL_TIDL_DATA);
  layer->n_outputs = -1;
  test_tidl_add_input(layer, tensor);
}

static int length_of(const TdlTidlTensor *tensor) {
  return tensor->dims[TDL_TIDL_C] * tensor->dims[TDL_TIDL_H] * tensor->dims[TDL_TIDL_W];
}

static void set_defaults(TdlTidlLayer *layer) {
  const int channels = layer->inputs[0].dims[TDL_TIDL_C];
  const TdlTidlRelu relu = {.n_channels = channels, .slope_q = STEPS, .zero_slope = TEST_TIDL_ZERO};
#define SCALES .weights_q = TEST_TIDL_Q, .zero_weight = TEST_TIDL_ZERO, .bias_q = TEST_TIDL_Q
  switch (layer->type) {
  case TDL_TIDL_CONVOLUTION:
  case TDL_TIDL_DECONVOLUTION:
    layer->convolution = (TdlTidlConvolution){.n_in_channels = channels,
                                              layer->outputs[0].dims[TDL_TIDL_C],
                                              1,
                                              1,
                                              1,
                                              1,
                                              1,
                                              1,
                                              1,
                                              SCALES,
                                              .enable_bias = TRUE};
    break;
  case TDL_TIDL_INNER_PRODUCT:
    layer->inner_product = (TdlTidlInnerProduct){
        .n_in_nodes = length_of(layer->inputs), .n_out_nodes = length_of(layer->outputs), SCALES};
    break;
  case TDL_TIDL_BATCH_NORM:
    layer->batch_norm = (TdlTidlBatchNorm){.n_channels = channels, SCALES, .relu = relu};
    break;
  case TDL_TIDL_BIAS:
    layer->bias = (TdlTidlBias){.n_channels = channels, .bias_q = TEST_TIDL_Q};
    break;
  case TDL_TIDL_RELU:
  case TDL_TIDL_PRELU:
    layer->relu = relu;
    break;
  case TDL_TIDL_DETECTION_OUTPUT:
    layer->detection = (TdlTidlDetection){.code_type = 2,
                                          .nms_threshold = 0.45f,
                                          .eta = 1,
                                          .top_k = 400,
                                          .keep_top_k = length_of(layer->outputs) / 28,
                                          .share_location = TRUE};
    break;
  default:
    break;
  }
}

TdlTidlLayer *test_tidl_layer(TestTidl *tidl, TdlTidlLayerType type, const TdlTidlTensor *input,
                              TdlShape shape) {
  TdlTidlLayer *layer = new_layer(tidl, type);
  test_tidl_add_input(layer, input);
  test_tidl_add_output(tidl, layer, shape);
  set_defaults(layer);
  return layer;
}

static gboolean next_number(const char **text, double *value) {
  char *end;
  *value = g_ascii_strtod(*text, &end);
  const gboolean found = end != *text;
  *text = end;
  return found;
}

static void append_steps(TestTidl *tidl, const char *numbers, int zero, guint size) {
  for (double value; next_number(&numbers, &value);) {
    const gint32 stored = (gint32)lrint(value * STEPS) + zero;
    g_byte_array_append(tidl->params, (const guint8 *)&stored, size);
  }
}

void test_tidl_weights(TestTidl *tidl, const char *numbers) {
  append_steps(tidl, numbers, TEST_TIDL_ZERO, tidl->net.weight_size);
}

void test_tidl_biases(TestTidl *tidl, const char *numbers) {
  append_steps(tidl, numbers, 0, tidl->net.bias_size);
}

void test_tidl_floats(TestTidl *tidl, const char *numbers) {
  for (double value; next_number(&numbers, &value);)
    g_byte_array_append(tidl->params, (const guint8 *)&(float){(float)value}, sizeof(float));
}

GBytes *test_tidl_net_bytes(const TestTidl *tidl) {
  return g_bytes_new(&tidl->net, sizeof tidl->net);
}

GBytes *test_tidl_old_net_bytes(const TestTidl *tidl) {
  GByteArray *file = g_byte_array_new();
  g_byte_array_append(file, (const guint8 *)&tidl->net, 28);
  g_byte_array_append(file, (const guint8 *)(gint32[]){tidl->net.layers[1].stride_offset_method, 0},
                      8);
  for (int i = 0; i < TDL_TIDL_MAX_LAYERS; i++)
    g_byte_array_append(file, (const guint8 *)&tidl->net.layers[i], 1888);
  return g_byte_array_free_to_bytes(file);
}

GBytes *test_tidl_params_bytes(const TestTidl *tidl) {
  return g_bytes_new(tidl->params->data, tidl->params->len);
}

static void write_beside(const char *path, const char *suffix, const void *data, gsize size) {
  g_autofree char *whole = g_strconcat(path, suffix, NULL);
  g_assert_true(g_file_set_contents(whole, size > 0 ? data : "", (gssize)size, NULL));
}

char *test_tidl_save(const TestTidl *tidl, const char *folder, const char *name,
                     const char *lines) {
  char *path = g_build_filename(folder, name, NULL);
  g_autofree char *config = g_strdup_printf(
      "netBinFile = \"%s.net\"\nparamsBinFile = \"%s.params\"\n%s\n", name, name, lines);
  write_beside(path, "", config, strlen(config));
  write_beside(path, ".net", &tidl->net, sizeof tidl->net);
  write_beside(path, ".params", tidl->params->data, tidl->params->len);
  return path;
}
