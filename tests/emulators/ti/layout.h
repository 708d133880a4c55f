/* The firmware's structs, as byte offsets. They are written out here, and not taken from the host's
 * headers, so that a mistake in those shows. */
#pragma once

#include <glib.h>
#include <string.h>

enum {
  NET_BYTES = 484384,
  NET_N_LAYERS = 0,
  NET_LAYERS = 32,
  MOST_LAYERS = 256,

  LAYER_BYTES = 1892,
  LAYER_IN_CHANNELS = 36, /* These five are a convolution's; an inner product has the first two. */
  LAYER_OUT_CHANNELS = 40,
  LAYER_CONV_GROUPS = 44,
  LAYER_KERNEL_W = 48,
  LAYER_KERNEL_H = 52,
  LAYER_TYPE = 200,
  LAYER_N_INPUTS = 204,
  LAYER_N_OUTPUTS = 208,
  LAYER_INPUTS = 212,
  LAYER_OUTPUTS = 1044,
  LAYER_GROUP = 1880,
  MOST_BUFFERS = 16,

  TENSOR_BYTES = 52,
  TENSOR_ID = 0,
  TENSOR_IS_SIGNED = 4,
  TENSOR_DATA_Q = 12,
  TENSOR_DIMS = 36,

  CREATE_BYTES = 484428,
  CREATE_NET = 8,
  CREATE_CORE_ID = 484392,
  CREATE_GROUP = 484396,
  CREATE_L1 = 484400,
  CREATE_L2 = 484404,
  CREATE_L3 = 484408,
  CREATE_HISTORY_1 = 484412,
  CREATE_HISTORY_2 = 484416,
  CREATE_MARGIN = 484420,
  CREATE_MEMORY_REUSE = 484424,

  SETUP_BYTES = 32,
  SETUP_KEPT_PERCENT = 0,
  SETUP_HEAP_BYTES = 4,
  SETUP_ERROR = 16,
  SETUP_CREATE_BYTES = 24,
  SETUP_NET_OFFSET = 28,

  INIT_BYTES = 1584,
  INIT_HEAP_BYTES = 0,
  INIT_L2 = 4,
  INIT_L1 = 8,
  INIT_ERROR = 12,
  INIT_N_CONTEXTS = 28,
  INIT_N_INPUTS = 32,
  INIT_N_OUTPUTS = 36,
  INIT_INPUTS = 44,
  INIT_OUTPUTS = 812,

  BUF_BYTES = 48,
  BUF_ID = 0,
  BUF_DIMS = 4,
  BUF_OFFSET = 20,
  BUF_PLANE_HEIGHT = 24,
  BUF_PLANE_WIDTH = 28,
  BUF_CONTEXT_BYTES = 32,

  PROCESS_BYTES = 128,
  PROCESS_CYCLES = 8,
  PROCESS_ERROR = 16,
  PROCESS_DATA_Q = 24,
};

enum {
  TYPE_DATA = 0,
  TYPE_CONVOLUTION = 1,
  TYPE_INNER_PRODUCT = 6,
  TYPE_SOFTMAX = 7,
  TYPE_DECONVOLUTION = 11,
  TYPE_ARG_MAX = 18,
  TYPE_DETECTION = 19,
};

enum {
  CODE_GENERAL = -1,
  CODE_NO_MEMORY = -2,
  CODE_NO_MEMORY_RECORD = -3,
  CODE_PROCESS_FAILED = -4,
  CODE_MISMATCH = -5,
  CODE_INITIALIZE_FAILED = -6,
};

static inline gint32 peek(const guint8 *base, gsize offset) {
  gint32 value;
  memcpy(&value, base + offset, sizeof value);
  return value;
}

static inline void poke(guint8 *base, gsize offset, gint64 value) {
  memcpy(base + offset, &(gint32){(gint32)value}, sizeof(gint32));
}

static inline const guint8 *layer_at(const guint8 *net, gsize index) {
  return net + NET_LAYERS + index * LAYER_BYTES;
}
