/* Converts between a caller's buffers and a subgraph's tensors, as its config says. */
#pragma once

#include <tidlinfer/tensor.h>

#include "import/tidl/config.h"

/* The values of inConvType and outConvType. */
typedef enum {
  TDL_CROSS_SCALED,
  TDL_CROSS_FLOATS,
  TDL_CROSS_BYTES,
  TDL_CROSS_UNKNOWN
} TdlCrossKind;

/* How one input or output crosses the boundary. */
typedef struct {
  TdlTidlTensor tensor;
  TdlTidlLayerType maker;
  TdlCrossKind kind;
  gboolean is_signed, is_nchw;
  float scale;
} TdlCrossing;

/* Appends a TdlCrossing for each of the net's inputs, or outputs. It does so even if the config's
 * lists are wrong, for the sake of tdl_crossing_spoil(). */
gboolean tdl_list_crossings(const TdlTidlNet *net, const TdlTidlConfig *config, gboolean outputs,
                            GArray *crossings, GError **error);

TidlInferTensor *tdl_crossing_read(const TdlCrossing *input, const void *buffer, GError **error);
gboolean tdl_crossing_write(const TdlCrossing *output, const TidlInferTensor *result, void *buffer,
                            GError **error);
/* Fills the buffer with NaN, or with zeros if it holds bytes, unless its size is unknown. */
void tdl_crossing_spoil(const TdlCrossing *output, void *buffer);
