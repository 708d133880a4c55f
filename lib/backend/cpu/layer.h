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

/* How many rows from y on follow each other in memory. */
static inline int tdl_rows_before_wrap(const TdlRows *rows, int y) {
  return rows->ring - y % rows->ring;
}

typedef struct {
  TdlRows input, residual, output; /* The residual's data is NULL if there is none. */
  int first_row, end_row;
  /* The share of the work on these rows, for a layer that splits_within_rows. */
  int part, parts;
  guint8 *scratch;
} TdlLayerJob;

typedef struct _TdlLayer TdlLayer;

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
  /* It should not be asked for a few rows at a time. */
  gboolean all_rows_at_once;
  /* Threads do better to share each row than to take rows of their own. */
  gboolean splits_within_rows;
};

/* What a layer is built for. The rows have strides but no data. */
typedef struct {
  const TdlNode *node;
  TdlRows input, residual, output;
  /* NULL, or 256 bytes that translate the output. They live as long as the program. */
  const guint8 *table;
} TdlLayerSpec;

typedef struct {
  gboolean (*takes)(const TdlNode *node);
  /* May return NULL if the builder has failed. */
  TdlLayer *(*build)(TdlBuilder *builder, const TdlLayerSpec *spec);
  gboolean takes_table;
} TdlLayerKind;

extern const TdlLayerKind tdl_depthwise_layer, tdl_conv_layer, tdl_pool_layer, tdl_nearest_layer,
    tdl_bilinear_layer;

/* NULL if no layer runs the node. */
const TdlLayerKind *tdl_layer_kind(const TdlNode *node);

gboolean tdl_is_depthwise(const TdlNode *conv);
/* The common fields of a layer that runs a CONV. */
TdlLayer tdl_convolving_layer(const TdlNode *conv,
                              void (*run)(const TdlLayer *, const TdlLayerJob *));
TdlEpilogue tdl_conv_epilogue(const TdlNode *conv);

/* Applies a table, in place, to pixels that were just written. */
void tdl_layer_translate(const TdlRowKernels *kernels, const guint8 *table, guint8 *data,
                         gssize pixel_stride, int pixels, int channels);
