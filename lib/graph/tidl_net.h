/* The net file of TI Deep Learning (TIDL) 1.3 and later: the memory image of the struct that the
 * firmware on an EVE or DSP reads. Members have TI's meanings, and the order is little endian.
 *
 * What a graph that was imported from TIDL promises:
 * - `source_format` is "tidl". `source` is one TdlTidlNet, aligned and checked, whichever layout
 *   the file had, with the config's group map applied.
 * - `source_details` has "params" (ay, the params file), and "quant-history-1", "quant-history-2"
 *   and "quant-margin" (i). If the net has a split, "layer-kinds" (as) gives "eve" or "dsp" for
 *   each compute layer and "" for each data layer. The split is that of the config's map, else the
 *   one in the net, else the trailing Pooling, InnerProduct and SoftMax layers; that last kind is
 *   not written into `source`. No "eve" layer reads from a "dsp" layer.
 * - Each node's `source_layer` is the index of its compute layer. Every compute layer that an
 *   output depends on has a node.
 * - Each TIDL tensor is one value, for which tdl_tidl_data_id() gives its id. Only such values pass
 *   between layers, so a group of whole layers has the firmware's boundary, less what only gives a
 *   Crop its shape. Inputs and outputs are in the order of the data layers.
 * - Such a value has the tensor's four dimensions, and is float32 with the real values, but:
 *   a net input is the 8-bit tensor itself, with scale 256 / data_q; an ArgMax gives plain uint8;
 *   a DetectionOutput gives float32 1x1xROWSx7, where the net counts its bytes along W. */
#pragma once

#include <glib.h>
#include <string.h>

#define TDL_TIDL_MAX_LAYERS 256
#define TDL_TIDL_MAX_BUFFERS 16

typedef enum {
  TDL_TIDL_DATA,
  TDL_TIDL_CONVOLUTION,
  TDL_TIDL_POOLING,
  TDL_TIDL_RELU,
  TDL_TIDL_PRELU,
  TDL_TIDL_ELTWISE,
  TDL_TIDL_INNER_PRODUCT,
  TDL_TIDL_SOFTMAX,
  TDL_TIDL_BATCH_NORM,
  TDL_TIDL_BIAS,
  TDL_TIDL_SCALE,
  TDL_TIDL_DECONVOLUTION,
  TDL_TIDL_CONCAT,
  TDL_TIDL_SPLIT,
  TDL_TIDL_SLICE,
  TDL_TIDL_CROP,
  TDL_TIDL_FLATTEN,
  TDL_TIDL_DROPOUT,
  TDL_TIDL_ARG_MAX,
  TDL_TIDL_DETECTION_OUTPUT,
  TDL_TIDL_N_LAYER_TYPES,
} TdlTidlLayerType;

enum { TDL_TIDL_UINT8, TDL_TIDL_INT8 };                                        /* element_type */
enum { TDL_TIDL_POOL_MAX, TDL_TIDL_POOL_AVERAGE };                             /* pooling type */
enum { TDL_TIDL_RELU_PLAIN, TDL_TIDL_RELU_SLOPES, TDL_TIDL_RELU_6 };           /* ReLU type */
enum { TDL_TIDL_ELTWISE_PRODUCT, TDL_TIDL_ELTWISE_SUM, TDL_TIDL_ELTWISE_MAX }; /* EltWise type */
enum { TDL_TIDL_OFFSET_TOP_LEFT, TDL_TIDL_OFFSET_CENTRE }; /* stride_offset_method */
enum { TDL_TIDL_QUANTIZATION_DYNAMIC = 1 };
enum { TDL_TIDL_N, TDL_TIDL_C, TDL_TIDL_H, TDL_TIDL_W }; /* Indexes of `dims`. */

/* The bytes that a SoftMax layer gives on a device are its probabilities times this. */
#define TDL_TIDL_SOFTMAX_SCALE 255
/* A DetectionOutput's row: index (negative after the last), label, score and two corners. */
#define TDL_TIDL_DETECTION_COLUMNS 7

/* Where the device keeps an array. It means nothing in a file. */
typedef struct {
  guint32 address;
  gint32 size, spare[2];
} TdlTidlBuffer;

/* A `_q` is a scale times 256, except for `slope_q`. */
typedef struct {
  gint32 data_id, element_type, n_dims, data_q, min_value, max_value, pitch[3], dims[4];
} TdlTidlTensor;

typedef struct {
  gint32 n_channels, type, kernel_w, kernel_h, stride_w, stride_h, pad_w, pad_h;
  gint32 in_data_q, out_data_q;
} TdlTidlPooling;

typedef struct {
  TdlTidlBuffer slopes;
  gint32 n_channels, in_data_q, out_data_q, slope_q, zero_slope, type;
} TdlTidlRelu;

typedef struct {
  TdlTidlBuffer weights, bias;
  gint32 unused, n_in_channels, n_out_channels, n_groups;
  gint32 kernel_w, kernel_h, stride_w, stride_h, dilation_w, dilation_h, pad_w, pad_h;
  gint32 weights_q, zero_weight, bias_q, data_q[3];
  gint32 enable_bias, enable_pooling, enable_relu, kernel_type;
  TdlTidlPooling pooling;
  TdlTidlRelu relu;
} TdlTidlConvolution;

typedef struct {
  TdlTidlBuffer bias;
  gint32 n_channels, type, n_inputs, bias_q, data_q[TDL_TIDL_MAX_BUFFERS + 1], enable_relu;
  TdlTidlRelu relu;
} TdlTidlEltWise;

typedef struct {
  TdlTidlBuffer weights, bias;
  gint32 unused, n_in_nodes, n_out_nodes, weights_q, zero_weight, bias_q, data_q[3], enable_relu;
  TdlTidlRelu relu;
} TdlTidlInnerProduct;

typedef struct {
  TdlTidlBuffer weights, bias;
  gint32 n_channels, bias_q, data_q[2], weights_q, zero_weight, enable_relu;
  TdlTidlRelu relu;
} TdlTidlBatchNorm;

typedef struct {
  TdlTidlBuffer bias;
  gint32 n_channels, bias_q;
} TdlTidlBias;

typedef struct {
  gint32 n_channels, data_q[2], offset_w, offset_h;
} TdlTidlCrop;

typedef struct {
  TdlTidlBuffer priors;
  gint32 n_prior_values, n_classes, background_label, code_type;
  float confidence_threshold, nms_threshold, eta;
  gint32 top_k, keep_top_k, share_location, variance_encoded;
} TdlTidlDetection;

typedef struct {
  union {
    TdlTidlConvolution convolution; /* And deconvolution. */
    TdlTidlPooling pooling;
    TdlTidlRelu relu;
    TdlTidlEltWise eltwise;
    TdlTidlInnerProduct inner_product;
    TdlTidlBatchNorm batch_norm;
    TdlTidlBias bias;
    TdlTidlCrop crop;
    TdlTidlDetection detection;
  };
  gint32 type;
  gint32 n_inputs, n_outputs; /* A data layer has -1 or 0 for the side that it lacks. */
  TdlTidlTensor inputs[TDL_TIDL_MAX_BUFFERS], outputs[TDL_TIDL_MAX_BUFFERS];
  gint32 core_id, group, weight_bits, stride_offset_method;
} TdlTidlLayer;

typedef struct {
  gint32 n_layers;
  gint32 weight_size, slope_size, bias_size, data_size, accumulator_size; /* In bytes. */
  gint32 quantization_style, reserved;
  TdlTidlLayer layers[TDL_TIDL_MAX_LAYERS]; /* In an order in which they can run. */
} TdlTidlNet;

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);
G_STATIC_ASSERT(sizeof(TdlTidlTensor) == 52 && G_STRUCT_OFFSET(TdlTidlTensor, dims) == 36);
G_STATIC_ASSERT(sizeof(TdlTidlPooling) == 40);
G_STATIC_ASSERT(sizeof(TdlTidlRelu) == 40 && G_STRUCT_OFFSET(TdlTidlRelu, slope_q) == 28);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, convolution.n_in_channels) == 36);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, convolution.weights_q) == 80);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, convolution.enable_bias) == 104);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, convolution.relu) == 160);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, eltwise.relu) == 104);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, inner_product.n_in_nodes) == 36);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, inner_product.relu) == 72);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, batch_norm.weights_q) == 48);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, batch_norm.relu) == 60);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, crop.offset_w) == 12);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, detection.variance_encoded) == 56);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, type) == 200);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, outputs) == 1044);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlLayer, group) == 1880);
G_STATIC_ASSERT(sizeof(TdlTidlLayer) == 1892);
G_STATIC_ASSERT(G_STRUCT_OFFSET(TdlTidlNet, layers) == 32 && sizeof(TdlTidlNet) == 484384);

/* A tensor's value is named by this and its id in decimal: "data14". */
#define TDL_TIDL_DATA_PREFIX "data"

/* The id of the tensor that a value of this name is, or -1 for a value inside a layer. */
static inline int tdl_tidl_data_id(const char *name) {
  guint64 id;
  return g_str_has_prefix(name, TDL_TIDL_DATA_PREFIX) &&
                 g_ascii_string_to_unsigned(name + strlen(TDL_TIDL_DATA_PREFIX), 10, 0, G_MAXINT32,
                                            &id, NULL)
             ? (int)id
             : -1;
}
