/* The kernels that take a float layer's products in 16 bits. Tensors stay float32: a layer narrows
 * a few pixels at a time into scratch, and its sums end as floats.
 *
 * int16 and float16 lack the range of a float, so each pixel and each output's weights are scaled
 * to a fixed Euclidean length. By the Cauchy-Schwarz inequality no sum can then overflow, whatever
 * the input, and one pixel's outlier or NaN does nothing to another. */
#pragma once

#include "backend/cpu/kernels.h"

/* Up to this many inputs, rounding cannot lengthen a scaled pixel enough to overflow a sum. */
#define TDL_MAX_HALF_INPUTS 65536

/* Float pixels become `depth` words of two inputs, with zeros past the channels, and then a float
 * scale if the set has one. Pixels are written in order, and a vector past each may be. */
typedef struct {
  const guint8 *input;
  guint8 *output;
  gssize input_stride, output_stride;
  int pixels, channels, depth;
} TdlNarrowArgs;

/* A panel of floats: a row of biases, then a row for each of the `inputs` of each tap. Rows are
 * `width` floats, a multiple of the lanes. Each tap becomes `depth` rows of words. */
typedef struct {
  const float *floats;
  guint8 *panel;
  int width, taps, inputs, depth;
  float factor; /* Multiplies the weights. */
} TdlNarrowPanelArgs;

struct _TdlHalfKernels {
  /* Only `name`, `lanes`, `gemm` and `spin` are used. A tap is a narrowed pixel. A panel has a row
   * of biases, a row of scales if the set has them, and the weights. The epilogue is a float one.
   */
  TdlConvKernels products;
  const char *arithmetic; /* "int16", "bfloat16" or "float16". */
  const char *type;       /* The same in a kernel's name. */
  gboolean has_scales;
  /* It keeps enough digits for Winograd's transforms, and for a network's first layers. */
  gboolean is_precise;
  int depth_multiple;
  /* The rate of its multiply-adds over that of the same processor's float32 ones. */
  double gain;
  void (*narrow_pixels)(const TdlNarrowArgs *args);
  void (*narrow_panel)(const TdlNarrowPanelArgs *args);
};

typedef struct {
  const TdlHalfKernels *kernels;
  TdlIsa isa;
} TdlHalfSet;

/* All that this build has, quick here or not. The last has no kernels. */
extern const TdlHalfSet tdl_half_sets[];

/* Lists, in kernels->halves, the sets that are faster than float32 on this processor. */
void tdl_add_half_kernels(TdlKernels *kernels);

/* The words of a pixel with this many channels. */
static inline int tdl_half_depth(const TdlHalfKernels *set, int channels) {
  const int block = 2 * set->depth_multiple;
  return (channels + block - 1) / block * set->depth_multiple;
}

static inline gssize tdl_half_pixel_bytes(const TdlHalfKernels *set, int channels) {
  return (gssize)4 * (tdl_half_depth(set, channels) + set->has_scales);
}

/* The rows of a panel. */
static inline guint64 tdl_half_panel_rows(const TdlHalfKernels *set, int taps, int channels) {
  return (guint64)taps * tdl_half_depth(set, channels) + 1 + set->has_scales;
}

/* The time that a set takes for a pixel, in float32 multiply-adds. `narrowed` is how many input
 * pixels are narrowed for each output pixel. */
double tdl_half_cost(const TdlHalfKernels *set, int taps, int inputs, int outputs, double narrowed);

/* What sets are compared by. One that rounds ten times as coarsely must be clearly quicker. */
static inline double tdl_half_rank(const TdlHalfKernels *set, double cost) {
  return set->is_precise ? cost : 1.25 * cost;
}
