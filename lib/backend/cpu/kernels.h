/* The micro-kernels, in a table for each instruction set.
 *
 * Strides are in bytes. A kernel may read up to TDL_OVERREAD bytes past the end of any input, and
 * ignores what it finds. It writes only its output elements. */
#pragma once

#include "graph/ops.h"
#include "simd/isa.h"

#define TDL_OVERREAD 64
/* The most vectors across a matrix kernel's tile. */
#define TDL_MAX_TILE_VECTORS 4

/* What happens to a sum before it is stored. */
typedef struct {
  /* Float kernels. The activation is one that tdl_activation_fuses(). */
  TdlUnary activation;
  gboolean residual_first;
  /* Integer kernels: clamp(round(sum * the channel's scale) + zero, min, max). */
  guint8 zero, min, max;
} TdlEpilogue;

/* Has an integer kernel store float32: (sum - zero * weight_sums) * scale * the channel's scale +
 * biases, plus the residual. It applies no epilogue. The arrays start at the panel's first channel.
 */
typedef struct {
  const guint32 *weight_sums;
  const float *biases;
  gint32 zero;
  float scale;
  /* NULL, or what to add to each channel's weights, and the sum of each pixel's inputs. */
  const gint32 *weight_offsets, *pixel_sums;
} TdlRealResults;

/* One panel of a matrix product, over many pixels. A pixel's inputs are `taps` runs of `depth`
 * 32-bit words; a word is a float, or the integer kernels' `dot` inputs. */
typedef struct {
  const guint8 *input;
  const gint32 *pixel_offsets, *tap_offsets;
  int pixels, taps, depth;
  /* Rows of a word for each of the panel's channels: the biases, the scales if the kernel is an
   * integer one, and then the weights of each input word. */
  const void *panel;
  guint8 *output;
  gssize output_stride;
  int channels; /* To store; they reach into the tile's last vector. */
  /* For float results; may be NULL. */
  const guint8 *residual;
  gssize residual_stride;
  /* Integer kernels; may be NULL. Added to all sums of each pixel. */
  const gint32 *pixel_bias;
  /* Memory that will be read soon: so many bytes of it are fetched beside each pixel. */
  guintptr upcoming;
  int upcoming_bytes;
  const TdlEpilogue *epilogue;
  /* The same for the next call's weights, which a kernel may fetch between its multiplications. */
  guintptr ahead;
  int ahead_bytes;
  /* Float kernels. The sums go on from what the output holds, and the biases are skipped. */
  gboolean resumes;
  /* Float kernels. The output and residual are in no near cache. */
  gboolean far_output;
  const TdlRealResults *reals; /* Integer kernels; NULL for bytes. */
} TdlGemmArgs;

typedef struct {
  void (*run)(const TdlGemmArgs *args); /* NULL where a set has no tile this wide. */
  int rows;
} TdlGemmKernel;

#define TDL_MAX_DEPTHWISE_SIZE 32

/* One output row of a depthwise convolution. */
typedef struct {
  /* The first pixel of the input row under each row of the window. Where that is padding it is
   * `padding_row`, which holds zeros or zero points. */
  const guint8 *rows[TDL_MAX_DEPTHWISE_SIZE];
  gssize input_stride;
  const guint8 *padding_row;
  int input_width, pad_left;
  /* Read only by the kernels for any shape. */
  int height, width, stride, dilation;
  /* For each block of channels. Float: a vector of biases, and one for each tap. Integer: `dot`
   * vectors of biases, of scales, and of weights for each column and each `dot` rows. */
  const void *weights;
  guint8 *output;
  gssize output_stride;
  int pixels, channels;
  /* Integer kernels: the input's zero point, and what to add to each stored weight. */
  guint8 input_zero;
  gint8 weight_offset;
  const TdlEpilogue *epilogue;
  /* 0, or the input that the next row will add, which a kernel may fetch as it goes. */
  guintptr upcoming;
} TdlDepthwiseArgs;

/* Those for one shape take a square window, no dilation, and padding of at most half of it. */
typedef enum {
  TDL_DEPTHWISE_3X3,
  TDL_DEPTHWISE_3X3_STRIDE_2,
  TDL_DEPTHWISE_5X5,
  TDL_DEPTHWISE_5X5_STRIDE_2,
  TDL_DEPTHWISE_ANY,
  TDL_N_DEPTHWISE_SHAPES,
} TdlDepthwiseShape;

/* The tiles of output pixels in which Winograd's algorithms take a 3x3 window. A tile has a product
 * for each input pixel under it, and each of those lies in a plane of its own, in row order. */
typedef enum {
  TDL_WINOGRAD_2X2,
  TDL_WINOGRAD_4X4,
  TDL_WINOGRAD_2X2_STRIDE_2,
  TDL_N_WINOGRAD_FORMS,
} TdlWinogradForm;

#define TDL_MAX_WINOGRAD_TILE 4
#define TDL_MAX_WINOGRAD_SPAN 6
/* Tiles of four interpolate at 0 and at plus and minus these. They leave a quarter of the worst
 * rounding error of the usual 1 and 2, and their powers are exact. */
#define TDL_WINOGRAD_A (21.0f / 32)
#define TDL_WINOGRAD_B (49.0f / 32)

/* A run of tiles along a row, to be transformed into whole vectors of the planes. */
typedef struct {
  const guint8 *rows[TDL_MAX_WINOGRAD_SPAN]; /* First pixels; a row of padding holds zeros. */
  gssize pixel_stride;
  int left, width; /* The first tile's first column, and where the padding starts again. */
  guint8 *planes;
  gssize plane_stride, tile_stride;
  int tiles, channels;
} TdlWinogradInputs;

/* The same run, from its sums to `rows` by `pixels` of the output. */
typedef struct {
  const guint8 *planes;
  gssize plane_stride, tile_stride;
  const float *biases;
  guint8 *outputs[TDL_MAX_WINOGRAD_TILE];
  const guint8 *residuals[TDL_MAX_WINOGRAD_TILE]; /* May be NULL. */
  gssize output_stride, residual_stride;
  int rows, pixels, channels;
  const TdlEpilogue *epilogue;
} TdlWinogradOutputs;

typedef struct _TdlConvKernels TdlConvKernels;

/* The convolution kernels of one arithmetic and vector width. */
struct _TdlConvKernels {
  const char *name;
  int lanes;
  /* The inputs in a word: 1 float, 2 widened to int16 against int16 weights, or 4 uint8 against
   * int8 weights. The sums are exact. */
  int dot;
  /* Where `dot` is 2: four lanes of weights lie as their first halves, then their second. */
  gboolean splits_words;
  /* In a panel, two rows of a tap's weights are interleaved: each vector of the first has both
   * words of its first two channels, and the second has the others. An odd row stays as it is. */
  gboolean pairs_words;
  /* The kernels take this from each input before they multiply; the biases make up for it. */
  int input_shift;
  /* AMX: its matrix kernels take 32 pixels at a time, and its other kernels are AVX-512's. */
  gboolean has_tiles;
  TdlGemmKernel gemm[TDL_MAX_TILE_VECTORS]; /* By the number of vectors, less one. */
  void (*depthwise[TDL_N_DEPTHWISE_SHAPES])(const TdlDepthwiseArgs *args);
  /* Does nothing but multiply and add in registers. Returns how many it did. */
  guint64 (*spin)(int rounds);
  /* Float only. */
  void (*to_winograd[TDL_N_WINOGRAD_FORMS])(const TdlWinogradInputs *args);
  void (*from_winograd[TDL_N_WINOGRAD_FORMS])(const TdlWinogradOutputs *args);
};

/* Rows of contiguous elements. An input whose `repeats` is set has one element for each row. */
typedef struct {
  const guint8 *a, *b;
  guint8 *output;
  gssize a_stride, b_stride, output_stride;
  gboolean a_repeats, b_repeats;
  int rows, columns;
  /* The condition of a select. */
  const guint8 *c;
  gssize c_stride;
  gboolean c_repeats;
} TdlRowArgs;

/* Output pixel i is the sum over t of input pixel index[i * taps + t] times its weight. */
typedef struct {
  const guint8 *input;
  gssize input_stride;
  const int *index;
  const float *weight;
  guint8 *output;
  gssize output_stride;
  int pixels, taps, channels;
} TdlMixArgs;

/* The most vectors across a panel of queries, and a multiple of the rows of every set's tile. */
#define TDL_ATTENTION_VECTORS 3
#define TDL_ATTENTION_ROWS 8

/* Attention of a panel of queries, which has a lane for each. Strides here are in floats. */
typedef struct {
  /* Dense, with a row for each key. TDL_ATTENTION_ROWS more rows may be read. */
  const float *keys, *values;
  int n_keys, depth, value_depth;
  int vectors;
  float *queries; /* `depth` lines of `vectors`. They are overwritten. */
  float *results; /* `value_depth` such lines, with room for TDL_ATTENTION_ROWS more. */
  float *weights; /* Scratch for `block` such lines. */
  int block;      /* How many keys are taken at a time: a multiple of TDL_ATTENTION_ROWS. */
  /* NULL, or a line for each key, which is one float if it repeats. */
  const float *bias;
  gssize bias_stride;
  gboolean bias_repeats;
  float scale;
  gboolean guarded;
} TdlAttentionArgs;

/* Picks and blends pixels of a row: output pixel i is pixel index[2 * i] times weight[2 * i], plus
 * the same for 2 * i + 1. The output is dense float32, and a vector past it may be written. */
typedef struct {
  const guint8 *input;
  gssize input_stride;
  const int *index;
  const float *weight;
  float *output;
  int pixels, channels;
} TdlBlendArgs;

/* On stored values: clamp(round((a - a_zero) * a_scale OP (b - b_zero) * b_scale) + zero). */
typedef struct {
  float a_scale, b_scale;
  int a_zero, b_zero;
  guint8 zero, min, max;
} TdlByteArithmetic;

/* Everything else; `b` is read only where there are two operands. */
typedef struct {
  const char *name;
  int lanes;

  /* float32. */
  void (*unary)(const TdlRowArgs *args, const TdlUnary *unary);
  void (*binary)(const TdlRowArgs *args, TdlBinaryKind kind, const TdlUnary *activation);
  /* If it is guarded, a row that would be NaN is zeros. */
  void (*softmax)(const TdlRowArgs *args, gboolean guarded);
  void (*log_softmax)(const TdlRowArgs *args);
  /* `affine` is NULL, or a scale for each column and then a shift for each. */
  void (*normalize)(const TdlRowArgs *args, float epsilon, const float *affine);
  void (*attend)(const TdlAttentionArgs *args);
  void (*mix_pixels)(const TdlMixArgs *args);
  /* Gives one element for each row. */
  void (*reduce)(const TdlRowArgs *args, TdlReduceKind kind);
  /* For each row of a, the int64 index of its first largest element. A NaN may or may not win. */
  void (*arg_max)(const TdlRowArgs *args);
  /* For each row of a, its product with b. It reads nothing past a row of a, which must hold at
   * least TDL_OVERREAD bytes. */
  void (*dot_rows)(const TdlRowArgs *args);
  void (*blend_pixels)(const TdlBlendArgs *args);
  /* a * a_weight + b * b_weight */
  void (*blend_rows)(const TdlRowArgs *args, float a_weight, float b_weight);
  /* For each column, the int64 index of the first row whose blend is largest. Blends are first
   * rounded as steps from `zero`, unless that is negative. */
  void (*blend_arg_max)(const TdlRowArgs *args, float a_weight, float b_weight, int zero);

  /* uint8. */
  /* From float32, where NaN gives the zero point, and back. */
  void (*quantize)(const TdlRowArgs *args, TdlQuant quant);
  void (*dequantize)(const TdlRowArgs *args, TdlQuant quant);
  /* The same for uint16 or int16. */
  void (*quantize_words)(const TdlRowArgs *args, TdlQuant quant, gboolean is_signed);
  void (*dequantize_words)(const TdlRowArgs *args, TdlQuant quant, gboolean is_signed);
  /* Widens `range`, a least and a largest value, to take in the float32 rows. It ignores NaN. */
  void (*find_range)(const TdlRowArgs *args, float *range);
  void (*look_up)(const TdlRowArgs *args, const guint8 *table);
  void (*add_bytes)(const TdlRowArgs *args, const TdlByteArithmetic *arithmetic);
  void (*multiply_bytes)(const TdlRowArgs *args, const TdlByteArithmetic *arithmetic);
  void (*blend_byte_pixels)(const TdlBlendArgs *args);
  /* From float32 rows, rounded as steps from `zero`. */
  void (*blend_rows_to_bytes)(const TdlRowArgs *args, float a_weight, float b_weight, int zero);
  /* The halves of a channel shuffle: `columns` bytes of a and of b in turn, and every second byte
   * of a. */
  void (*zip)(const TdlRowArgs *args);
  void (*unzip)(const TdlRowArgs *args);
  /* To int16; a vector past each output row may be written. */
  void (*widen)(const TdlRowArgs *args);
  /* For each pixel of a product, `factor` times the sum of the first `bytes` of each tap. */
  void (*sum_pixels)(const TdlGemmArgs *args, int bytes, int factor, gint32 *sums);
} TdlRowKernels;

typedef struct _TdlHalfKernels TdlHalfKernels;

/* What one instruction set offers. */
typedef struct {
  TdlIsa isa;
  const TdlRowKernels *rows;
  /* Each list ends with NULL. A narrow set wastes less on a few channels, and an integer set whose
   * `dot` is 2 takes any weights. */
  const TdlConvKernels *floats[3], *integers[6];
  /* An instruction's cost grows with its width, so narrow sets are about as fast as wide ones. */
  gboolean pays_by_lane;
  /* Ends with NULL. For float layers that allow 16 bits; half_kernels.h describes them. */
  const TdlHalfKernels *halves[4];
  /* NULL, or what a thread calls when it has done its share of a step. */
  void (*release)(void);
} TdlKernels;

TdlKernels tdl_kernels(TdlIsa isa);
/* Only where tdl_isa_supported(TDL_ISA_AMX). */
const TdlConvKernels *tdl_integer_amx(void);

/* What the convolution kernels and the binary kernel can apply to their results. */
gboolean tdl_activation_fuses(TdlUnaryKind kind);
gboolean tdl_binary_has_kernel(TdlBinaryKind kind);
