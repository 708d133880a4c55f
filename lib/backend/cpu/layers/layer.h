/* A layer makes rows of a channels-last image from rows of another. Since it can make any few of
 * them, layers can run depth first, and threads can share one. */
#pragma once

#include "backend/cpu/builder.h"

/* Strides are in bytes. */
typedef struct {
  guint8 *data;
  gssize row_stride, pixel_stride;
  int ring; /* Row y lies where row y % ring would. */
} TdlRows;

static inline guint8 *tdl_row(const TdlRows *rows, int y) {
  return rows->data + (y < rows->ring ? y : y % rows->ring) * rows->row_stride;
}

static inline gboolean tdl_rows_are_adjacent(const TdlRows *rows, int width) {
  return rows->row_stride == width * rows->pixel_stride;
}

/* How many rows from y on follow each other in memory. */
static inline int tdl_rows_before_wrap(const TdlRows *rows, int y) {
  return rows->ring - y % rows->ring;
}

typedef struct {
  TdlRows input, residual, output; /* The residual's data is NULL if there is none. */
  const float *input_quant;        /* NULL, or the input's computed scale and zero point. */
  int first_row, end_row;
  /* The share of the work on these rows, for a layer that splits_within_rows. */
  int part, parts;
  guint8 *scratch;
} TdlLayerJob;

typedef struct _TdlLayer TdlLayer;

#define TDL_ALL_ROWS G_MAXINT

/* Each kind of layer puts this at the start of its own structure. */
struct _TdlLayer {
  void (*run)(const TdlLayer *layer, const TdlLayerJob *job);
  void (*clear)(TdlLayer *layer); /* May be NULL. */
  char *kernel;
  const char *arithmetic;
  gsize scratch_bytes, weight_bytes;
  /* Output row y reads `extent` input rows from y * stride - pad on, and they may lie in a ring.
   * An extent of 0 means that it needs the whole input. */
  int stride, pad, extent;
  /* The rows that it would best be asked for at a time in a chain: 0 for any number, or
   * TDL_ALL_ROWS, which keeps it out of chains. */
  int band;
  /* Threads do better to share each row than to take rows of their own. */
  gboolean splits_within_rows;
  /* Its output may lie where its residual does. */
  gboolean adds_in_place;
};

/* What a layer is built for. The rows have strides but no data. */
typedef struct {
  const TdlNode *node;
  TdlRows input, residual, output;
  /* NULL, or the node after it, whose work the layer has offered to do as well. */
  const TdlNode *follower;
  /* The multiply-adds that a byte more of weights must save. */
  double memory_price;
} TdlLayerSpec;

typedef struct {
  gboolean (*takes)(const TdlNode *node);
  /* May return NULL if the builder has failed. */
  TdlLayer *(*build)(TdlBuilder *builder, const TdlLayerSpec *spec);
  /* Whether it can also do the only node that reads its output. May be NULL. */
  gboolean (*takes_follower)(const TdlNode *node, const TdlNode *follower);
} TdlLayerKind;

extern const TdlLayerKind tdl_dense_layer, tdl_winograd_layer, tdl_depthwise_layer, tdl_conv_layer,
    tdl_pool_layer, tdl_nearest_layer, tdl_bilinear_layer, tdl_resample_layer;

/* NULL if no layer runs the node. */
const TdlLayerKind *tdl_layer_kind(const TdlNode *node);
/* The same, or the 16-bit convolution where the node allows it and these kernels make it faster. */
const TdlLayerKind *tdl_quickest_layer_kind(const TdlKernels *kernels, const TdlLayerSpec *spec);

/* Whether the 16-bit kernels may take the products of a node that has a layer. */
gboolean tdl_conv_allows_half(const TdlNode *node);
/* The time of a node that tdl_winograd_layer takes, in that of a float32 multiply-add. Infinite if
 * it is not worth its memory. */
double tdl_winograd_cost(const TdlKernels *kernels, const TdlLayerSpec *spec);
/* The least `memory_price` at which Winograd's larger weights stay a modest part of the model. */
double tdl_winograd_memory_price(const TdlKernels *kernels, const TdlGraph *graph);

/* Whether it is an ARG_REDUCE in the one form that has kernels. */
gboolean tdl_is_plain_arg_max(const TdlNode *node);
gboolean tdl_is_depthwise(const TdlNode *conv);
/* The common fields of a layer that runs a CONV. */
TdlLayer tdl_convolving_layer(const TdlNode *conv,
                              void (*run)(const TdlLayer *, const TdlLayerJob *));
TdlEpilogue tdl_conv_epilogue(const TdlNode *conv);

/* For a layer that can translate its output: the `takes_follower` of its kind, and the 256 bytes
 * of the follower, or NULL. */
gboolean tdl_layer_takes_table(const TdlNode *node, const TdlNode *follower);
const guint8 *tdl_layer_table(TdlBuilder *builder, const TdlLayerSpec *spec);
/* Applies a table, in place, to pixels that were just written. */
void tdl_layer_translate(const TdlRowKernels *kernels, const guint8 *table, guint8 *data,
                         gssize pixel_stride, int pixels, int channels);
