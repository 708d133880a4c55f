#include "import/tidl/net.h"

#include <tidlinfer/common.h>

/* Up to TIDL 1.2 the header, not each layer, held the stride offset method, before `reserved`. */
#define OLD_HEADER_BYTES (G_STRUCT_OFFSET(TdlTidlNet, layers) + sizeof(gint32))
#define OLD_LAYER_BYTES ((gsize)G_STRUCT_OFFSET(TdlTidlLayer, stride_offset_method))
#define OLD_NET_BYTES (OLD_HEADER_BYTES + TDL_TIDL_MAX_LAYERS * OLD_LAYER_BYTES)
G_STATIC_ASSERT(OLD_NET_BYTES == 483364);

#define REFUSE(error, code, ...) \
  (g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_##code, __VA_ARGS__), FALSE)

static gboolean has_size_of_net(GBytes *bytes) {
  return g_bytes_get_size(bytes) == sizeof(TdlTidlNet) || g_bytes_get_size(bytes) == OLD_NET_BYTES;
}

gboolean tdl_tidl_is_net(GBytes *bytes) {
  gint32 start[2];
  if (!has_size_of_net(bytes))
    return FALSE;
  memcpy(start, g_bytes_get_data(bytes, NULL), sizeof start);
  return start[0] > 0 && start[0] <= TDL_TIDL_MAX_LAYERS && (start[1] == 1 || start[1] == 2);
}

static void copy_old_layout(TdlTidlNet *net, const guint8 *data) {
  memcpy(net, data, G_STRUCT_OFFSET(TdlTidlNet, layers));
  for (gsize i = 0; i < TDL_TIDL_MAX_LAYERS; i++) {
    memcpy(&net->layers[i], data + OLD_HEADER_BYTES + i * OLD_LAYER_BYTES, OLD_LAYER_BYTES);
    net->layers[i].stride_offset_method = net->reserved;
  }
  net->reserved = 0;
}

static gboolean check_header(const TdlTidlNet *net, GError **error) {
  if (net->n_layers < 1 || net->n_layers > TDL_TIDL_MAX_LAYERS)
    return REFUSE(error, INVALID_MODEL, "the net has %d layers, not 1 to %d", net->n_layers,
                  TDL_TIDL_MAX_LAYERS);
  if (net->weight_size < 1 || net->weight_size > 2 || net->slope_size < 1 || net->slope_size > 2 ||
      net->bias_size != 2 || net->data_size != 1)
    return REFUSE(error, UNSUPPORTED,
                  "the net's weights, slopes, biases and data take %d, %d, %d and %d bytes each, "
                  "not 1 or 2, 1 or 2, 2 and 1",
                  net->weight_size, net->slope_size, net->bias_size, net->data_size);
  if (net->quantization_style != TDL_TIDL_QUANTIZATION_DYNAMIC)
    return REFUSE(error, UNSUPPORTED,
                  "the net has quantizationStyle %d; import it again with 1, which is dynamic",
                  net->quantization_style);
  return TRUE;
}

static const TdlTidlTensor *find_output(const TdlTidlLayer *layer, int data_id) {
  for (int i = 0; i < layer->n_outputs; i++)
    if (layer->outputs[i].data_id == data_id)
      return &layer->outputs[i];
  return NULL;
}

int tdl_tidl_find_producer(const TdlTidlNet *net, int n_layers, int data_id,
                           const TdlTidlTensor **tensor) {
  for (int i = 0; i < n_layers; i++)
    if ((*tensor = find_output(&net->layers[i], data_id)) != NULL)
      return i;
  return -1;
}

static gboolean check_input(const TdlTidlNet *net, int index, const TdlTidlTensor *input,
                            GError **error) {
  const TdlTidlTensor *made;
  if (tdl_tidl_find_producer(net, index, input->data_id, &made) < 0)
    return REFUSE(error, INVALID_MODEL, "it reads tensor %d, which no earlier layer makes",
                  input->data_id);
  if (memcmp(input->dims, made->dims, sizeof input->dims) != 0)
    return REFUSE(error, INVALID_MODEL, "it reads tensor %d in another shape than it is made in",
                  input->data_id);
  return TRUE;
}

static gboolean check_output(const TdlTidlNet *net, int index, const TdlTidlTensor *output,
                             GError **error) {
  const TdlTidlTensor *first;
  tdl_tidl_find_producer(net, index + 1, output->data_id, &first);
  if (output->data_id < 0 || first != output)
    return REFUSE(error, INVALID_MODEL, "it makes tensor %d, whose id is negative or taken",
                  output->data_id);
  for (gsize axis = 0; axis < G_N_ELEMENTS(output->dims); axis++)
    if (output->dims[axis] < 1)
      return REFUSE(error, INVALID_MODEL, "tensor %d has a dimension of %d", output->data_id,
                    output->dims[axis]);
  if (output->element_type != TDL_TIDL_UINT8 && output->element_type != TDL_TIDL_INT8)
    return REFUSE(error, UNSUPPORTED, "tensor %d has elementType %d, which is not of 8 bits",
                  output->data_id, output->element_type);
  return TRUE;
}

static gboolean check_layer(const TdlTidlNet *net, int index, GError **error) {
  const TdlTidlLayer *layer = &net->layers[index];
  if (layer->type < 0 || layer->type >= TDL_TIDL_N_LAYER_TYPES)
    return REFUSE(error, UNSUPPORTED, "it has type %d, which TIDL does not run", layer->type);
  const int sides = (layer->n_inputs > 0) + (layer->n_outputs > 0);
  if (MIN(layer->n_inputs, layer->n_outputs) < -1 ||
      MAX(layer->n_inputs, layer->n_outputs) > TDL_TIDL_MAX_BUFFERS ||
      sides != (layer->type == TDL_TIDL_DATA ? 1 : 2))
    return REFUSE(error, INVALID_MODEL, "it has %d inputs and %d outputs", layer->n_inputs,
                  layer->n_outputs);
  for (int i = 0; i < layer->n_inputs; i++)
    if (!check_input(net, index, &layer->inputs[i], error))
      return FALSE;
  for (int i = 0; i < layer->n_outputs; i++)
    if (!check_output(net, index, &layer->outputs[i], error))
      return FALSE;
  return TRUE;
}

TdlTidlNet *tdl_tidl_read_net(GBytes *bytes, GError **error) {
  gsize size;
  const guint8 *data = g_bytes_get_data(bytes, &size);
  if (!has_size_of_net(bytes)) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL,
                "the net file has %" G_GSIZE_FORMAT " bytes, but a net for the AM57x has %d or %d",
                size, (int)sizeof(TdlTidlNet), (int)OLD_NET_BYTES);
    return NULL;
  }
  g_autofree TdlTidlNet *net = g_new(TdlTidlNet, 1);
  if (size == OLD_NET_BYTES)
    copy_old_layout(net, data);
  else
    memcpy(net, data, size);
  if (!check_header(net, error))
    return NULL;
  for (int i = 0; i < net->n_layers; i++)
    if (!check_layer(net, i, error)) {
      g_prefix_error(error, "layer %d: ", i);
      return NULL;
    }
  return g_steal_pointer(&net);
}
