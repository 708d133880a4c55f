/* The operators and their attributes.
 *
 * Images are logically NCHW whatever the file's layout; a back end chooses how they lie in memory.
 * Axes are never negative, and padding is always explicit. Importers spell everything else with
 * these operators.
 *
 * An operator with quantised inputs or output means: dequantise, compute, apply the activation,
 * quantise. The graph's TdlArithmetic says how that is rounded. Operators that only move data,
 * and max pooling, keep their input's quantisation unless they are given another. */
#pragma once

#include "graph/tensor.h"

typedef enum {
  /* x [N,C,H,W], weights [M,C/groups,KH,KW], optional bias [M], optional residual of the output's
   * shape. An x of integers that are not quantised gives an exact int32 result. An optional fifth
   * input, float32 [2], is a computed scale and zero point that stand for those of an 8-bit x. */
  TDL_OP_CONV,
  /* x, weights [M,C/groups,KH,KW], optional bias. Input cell i and tap t add to output cell
   * i * stride - pad_before + t * dilation. Padding may be negative. */
  TDL_OP_CONV_TRANSPOSE,
  /* x [...,K], weights [M,K], optional bias [M], and CONV's optional fifth; gives [...,M]. */
  TDL_OP_DENSE,
  /* a [...,M,K], b [...,K,N]. Both have rank 2 or more, and the leading axes broadcast. */
  TDL_OP_MATMUL,
  /* x [N,C,H,W]. Global pooling is a window of H by W. */
  TDL_OP_POOL,
  /* x [N,C,H,W]; only H and W change. */
  TDL_OP_RESIZE,
  TDL_OP_UNARY,
  /* a and b broadcast. Unless they are quantised they have one type, but for POW's exponent. */
  TDL_OP_BINARY,
  /* condition, a and b broadcast. */
  TDL_OP_WHERE,
  /* Converts stored values to the node's result type as C does, saturating from float. */
  TDL_OP_CAST,
  /* Float or quantised x to the node's result type. */
  TDL_OP_QUANTIZE,
  TDL_OP_DEQUANTIZE,
  /* Float32 x to plain uint8, by a computed scale and zero point, which are float32 [2]. */
  TDL_OP_DYNAMIC_QUANTIZE,
  /* The same stored values under the node's result quantisation, which may be none. */
  TDL_OP_REINTERPRET,
  /* 8-bit x, and a table of 256 bytes that its bits index. The result has the table's type. */
  TDL_OP_LOOKUP,
  TDL_OP_RESHAPE,
  TDL_OP_TRANSPOSE,
  TDL_OP_SLICE,
  /* Broadcasts x to a shape. */
  TDL_OP_EXPAND,
  TDL_OP_CONCAT,
  TDL_OP_PAD,
  /* The gathers and the scatter are ONNX's. An index out of range is clamped. */
  TDL_OP_GATHER,
  TDL_OP_GATHER_ELEMENTS,
  TDL_OP_GATHER_ND,
  TDL_OP_SCATTER_ND,
  /* Along one axis. */
  TDL_OP_SOFTMAX,
  /* (x - mean) / sqrt(variance + epsilon), over all axes from one on. Only the cpu back end's
   * passes give it a scale, and then perhaps a shift: float32 vectors along the last axis. */
  TDL_OP_NORMALIZE,
  /* Reduced axes stay, with size 1. */
  TDL_OP_REDUCE,
  /* The axis stays, with size 1. The result is int64 unless the node asks for int32. */
  TDL_OP_ARG_REDUCE,
  /* Gives values and int64 indices, sorted; of equal values the lower index comes first. */
  TDL_OP_TOP_K,
  /* ONNX's NonMaxSuppression: boxes [B,N,4], scores [B,C,N]. Gives int64 [most,3] rows of batch,
   * class and box, zero past the count, and the int64 scalar count. */
  TDL_OP_NMS,
  /* TFLite_Detection_PostProcess: encodings, scores, anchors; boxes, classes, scores, count. */
  TDL_OP_SSD_POSTPROCESS,
  /* ONNX's GridSample: x [N,C,H,W], grid [N,OH,OW,2] of x and y from -1 to 1; gives [N,C,OH,OW].
   * Only back ends' passes give it weights [N,1,OH,OW], for weighted sums [N,C,OH,1]. */
  TDL_OP_GRID_SAMPLE,
  /* softmax(scale * queries keys + bias) values, in float32: queries [...,Q,D], keys [...,D,K],
   * values [...,K,E] and an optional bias [...,Q,K]. They have one rank, and broadcast to the
   * queries. Only back ends' passes make it. */
  TDL_OP_ATTENTION,
  /* The steps of one direction of ONNX's RNN, GRU or LSTM, with G gates of H cells, in float32.
   * gates [T,B,G*H] hold the input's share and the biases. weights [H+1,G*H] multiply h; their last
   * row starts with an LSTM's peepholes, or the recurrent bias of a GRU's candidate. state [B,2,H]
   * is h and c, and lengths [B] are int32. Gives h of each step, [T,B,H], and the last state. */
  TDL_OP_RECURRENT,
  /* One output of a model whose operators we lack, in the node's result type. It reads all inputs.
   */
  TDL_OP_OPAQUE,
  TDL_N_OPS,
} TdlOp;

/* The index of the computed scale and zero point among the inputs of a CONV or DENSE. */
#define TDL_COMPUTED_QUANT 4

typedef enum {
  TDL_UNARY_NONE,         /* x */
  TDL_UNARY_CLIP,         /* min(max(x, alpha), beta); ReLU is 0 and infinity */
  TDL_UNARY_LEAKY_RELU,   /* x < 0 ? alpha * x : x */
  TDL_UNARY_SIGMOID,      /* 1 / (1 + exp(-x)) */
  TDL_UNARY_SILU,         /* x * sigmoid(x) */
  TDL_UNARY_HARD_SIGMOID, /* clip(alpha * x + beta, 0, 1) */
  TDL_UNARY_HARD_SWISH,   /* x * clip(alpha * x + beta, 0, 1) */
  TDL_UNARY_TANH,
  TDL_UNARY_GELU,      /* x * (1 + erf(x / sqrt 2)) / 2 */
  TDL_UNARY_GELU_TANH, /* GELU's approximation by tanh */
  TDL_UNARY_ELU,       /* beta * (x < 0 ? alpha * (exp(x) - 1) : x); SELU too */
  TDL_UNARY_SOFTPLUS,
  TDL_UNARY_MISH,
  TDL_UNARY_ERF,
  TDL_UNARY_EXP,
  TDL_UNARY_LOG,
  TDL_UNARY_SQRT,
  TDL_UNARY_RSQRT,
  TDL_UNARY_RECIPROCAL,
  TDL_UNARY_NEG,
  TDL_UNARY_ABS,
  TDL_UNARY_SIGN,
  TDL_UNARY_FLOOR,
  TDL_UNARY_CEIL,
  TDL_UNARY_ROUND, /* Halves go to even. */
  TDL_UNARY_SIN,
  TDL_UNARY_COS,
  TDL_UNARY_ATAN,
  TDL_UNARY_NOT,
  TDL_N_UNARIES,
} TdlUnaryKind;

typedef struct {
  TdlUnaryKind kind;
  float alpha, beta;
} TdlUnary;

/* Integers wrap on overflow, and dividing one by zero gives zero. */
typedef enum {
  TDL_BINARY_ADD,
  TDL_BINARY_SUB,
  TDL_BINARY_MUL,
  TDL_BINARY_DIV, /* Integers round towards zero. */
  TDL_BINARY_MIN,
  TDL_BINARY_MAX,
  TDL_BINARY_PRELU, /* a < 0 ? a * b : a */
  TDL_BINARY_SQUARED_DIFFERENCE,
  TDL_BINARY_POW,
  TDL_BINARY_FLOOR_DIV,
  TDL_BINARY_FLOOR_MOD, /* Has the sign of b. */
  TDL_BINARY_FMOD,      /* Has the sign of a. */
  /* The rest give bool. */
  TDL_BINARY_EQUAL,
  TDL_BINARY_NOT_EQUAL,
  TDL_BINARY_LESS,
  TDL_BINARY_LESS_EQUAL,
  TDL_BINARY_AND,
  TDL_BINARY_OR,
  TDL_N_BINARIES,
} TdlBinaryKind;

typedef enum {
  TDL_REDUCE_SUM,
  TDL_REDUCE_MEAN,
  TDL_REDUCE_MAX,
  TDL_REDUCE_MIN,
  TDL_REDUCE_PROD,
} TdlReduceKind;

typedef enum {
  TDL_PAD_CONSTANT,
  TDL_PAD_EDGE,
  TDL_PAD_REFLECT,
  TDL_PAD_SYMMETRIC,
  TDL_PAD_WRAP
} TdlPadMode;

/* Each pair is height, then width. */
typedef struct {
  int stride[2], dilation[2], pad_before[2], pad_after[2];
} TdlWindow;

typedef struct {
  TdlWindow window;
  int groups;
  /* The residual is added before the activation, as in ResNet, rather than after it. */
  gboolean residual_first;
  gboolean was_dense, was_matmul; /* It stands for such a node, and rounds as one. */
} TdlConvAttrs;

typedef struct {
  TdlWindow window;
  int size[2];
  gboolean average;
  /* An average divides by the cells inside the padded input rather than by the real ones. */
  gboolean count_padding;
  /* Rounds the output size up, as long as the last window starts before the trailing padding. */
  gboolean ceil_mode;
} TdlPoolAttrs;

typedef enum { TDL_RESIZE_NEAREST, TDL_RESIZE_LINEAR, TDL_RESIZE_CUBIC } TdlResizeMode;

/* ONNX's coordinate_transformation_mode. */
typedef enum {
  TDL_COORDINATES_HALF_PIXEL,
  TDL_COORDINATES_HALF_PIXEL_SYMMETRIC,
  TDL_COORDINATES_PYTORCH_HALF_PIXEL,
  TDL_COORDINATES_ALIGN_CORNERS,
  TDL_COORDINATES_ASYMMETRIC,
  TDL_COORDINATES_TF_HALF_PIXEL_FOR_NN,
  TDL_COORDINATES_TF_CROP_AND_RESIZE,
} TdlCoordinates;

typedef enum {
  TDL_NEAREST_PREFER_FLOOR,
  TDL_NEAREST_PREFER_CEIL,
  TDL_NEAREST_FLOOR,
  TDL_NEAREST_CEIL,
} TdlNearest;

typedef struct {
  int size[2];
  /* Output over input, as the model states it; 0 stands for the ratio of the sizes. */
  float scale[2];
  TdlResizeMode mode;
  TdlCoordinates coordinates;
  TdlNearest nearest;
  float cubic_a;
  gboolean exclude_outside, antialias;
  /* For TF_CROP_AND_RESIZE. */
  float roi_start[2], roi_end[2], extrapolation;
  /* Nearest cells are found with TensorFlow Lite's float32 steps, which break ties differently. */
  gboolean tflite_steps;
} TdlResizeAttrs;

/* Output cell i of an axis is input cell start + i * step, which is always in range. */
typedef struct {
  int start[TDL_MAX_RANK], step[TDL_MAX_RANK], size[TDL_MAX_RANK];
} TdlSliceAttrs;

typedef struct {
  int before[TDL_MAX_RANK], after[TDL_MAX_RANK]; /* Never negative. */
  TdlPadMode mode;
  double value; /* A real value: 0 stands for the zero point. */
} TdlPadAttrs;

typedef struct {
  int max_per_class;
  float iou_threshold, score_threshold;
  gboolean centred_boxes;
} TdlNmsAttrs;

typedef struct {
  int classes, max_detections, max_classes_per_detection, detections_per_class;
  gboolean per_class;
  int candidates_per_class; /* With per_class, only so many of the best compete; 0 for all. */
  float score_threshold, iou_threshold;
  float scales[4]; /* y, x, height, width. */
} TdlSsdAttrs;

typedef struct {
  TdlResizeMode mode;
  TdlPadMode outside; /* CONSTANT, which is 0, EDGE or REFLECT. */
  gboolean align_corners;
} TdlGridSampleAttrs;

typedef enum { TDL_CELL_PLAIN, TDL_CELL_GRU, TDL_CELL_LSTM } TdlCell;

static inline int tdl_cell_gates(TdlCell cell) {
  return cell == TDL_CELL_LSTM ? 4 : cell == TDL_CELL_GRU ? 3 : 1;
}

/* As ONNX's attributes of these names. */
typedef struct {
  TdlCell cell;
  TdlUnary functions[3];
  float clip;
  gboolean reverse, linear_before_reset, input_forget;
} TdlRecurrentAttrs;

typedef union {
  TdlConvAttrs conv; /* CONV, CONV_TRANSPOSE */
  TdlPoolAttrs pool;
  TdlResizeAttrs resize;
  TdlUnary unary;
  TdlBinaryKind binary;
  TdlShape shape;         /* RESHAPE, EXPAND */
  int perm[TDL_MAX_RANK]; /* TRANSPOSE: output axis i is input axis perm[i]. */
  TdlSliceAttrs slice;
  TdlPadAttrs pad;
  int axis; /* CONCAT, GATHER_ELEMENTS */
  struct {
    int axis, batch_dims;
  } gather; /* GATHER, GATHER_ND */
  struct {
    int axis;
    gboolean log;
    gboolean guarded; /* A line that would be NaN, as when all of it is masked, is zeros. */
  } softmax;
  struct {
    float scale;
    gboolean guarded; /* As the softmax. */
  } attention;
  struct {
    int axis;
    float epsilon;
  } normalize;
  struct {
    TdlReduceKind kind;
    guint axes; /* A bit for each axis. */
  } reduce;
  struct {
    int axis;
    gboolean smallest, last_index;
  } arg_reduce;
  struct {
    int axis, k;
    gboolean smallest;
  } top_k;
  TdlNmsAttrs nms;
  TdlSsdAttrs ssd;
  TdlGridSampleAttrs grid_sample;
  TdlRecurrentAttrs recurrent;
  gboolean was_matmul; /* DENSE: it stands for a MATMUL, and rounds as one. */
} TdlAttrs;

/* Whose rounding a graph's quantised operators follow. */
typedef enum {
  /* One rounding, in float, with halves going to even. */
  TDL_ARITHMETIC_ONNX,
  /* TensorFlow Lite's reference kernels, mostly in fixed point, with halves going away from zero.
   */
  TDL_ARITHMETIC_TFLITE,
} TdlArithmetic;

const char *tdl_op_name(TdlOp op);
const char *tdl_unary_name(TdlUnaryKind kind);
const char *tdl_binary_name(TdlBinaryKind kind);

/* The reference arithmetic of one element. */
float tdl_unary_apply(const TdlUnary *unary, float x);
float tdl_binary_apply(TdlBinaryKind kind, float a, float b);
