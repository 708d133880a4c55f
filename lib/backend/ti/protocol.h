/* What the host and TIDL's firmware on an EVE or C66x pass each other, in memory that they share.
 * Members have TI's meanings. The layout is that of 32-bit Arm, on whatever the host is. */
#pragma once

#include "graph/tidl_net.h"

/* Once for each net and kind of core: CreateParams, params file, parameter heap, SetupParams. */
#define TDL_TI_SETUP "ocl_tidl_setup"
/* Once on each core: CreateParams, parameter heap, network heap, InitializeParams, local memory. */
#define TDL_TI_INITIALIZE "ocl_tidl_initialize"
/* For each frame: the ProcessParams of all contexts, network heap, trace buffer, context. */
#define TDL_TI_PROCESS "ocl_tidl_process"
/* Once on each core, before its heaps are freed. No arguments. */
#define TDL_TI_CLEANUP "ocl_tidl_cleanup"

#define TDL_TI_CONTEXTS 2
#define TDL_TI_BORDER 4 /* Cells around each plane of a tensor. */
#define TDL_TI_LOCAL_BYTES 4
#define TDL_TI_L1_BYTES 8192
#define TDL_TI_L2_BYTES 131072
#define TDL_TI_L3_BYTES 327680
/* A tensor's real values are its bytes times this, over its dataQ. */
#define TDL_TI_Q_ONE 256

typedef enum {
  TDL_TI_SUCCESS = 0,
  TDL_TI_GENERAL_ERROR = -1,
  TDL_TI_ALLOCATION_FAILED = -2,
  TDL_TI_RECORD_ALLOCATION_FAILED = -3,
  TDL_TI_PROCESS_FAILED = -4,
  TDL_TI_LAYOUT_MISMATCH = -5,
  TDL_TI_INITIALIZE_FAILED = -6,
  TDL_TI_FIRST_LAYER_ERROR = -1000,
  TDL_TI_LAST_LAYER_ERROR = -1100,
} TdlTiErrorCode;

typedef struct {
  guint32 unused[2];
  TdlTidlNet net;
  gint32 core_id, group; /* Both are the group to run. */
  gint32 l1_bytes, l2_bytes, l3_bytes;
  gint32 quant_history_1, quant_history_2, quant_margin;
  gint32 memory_reuse; /* optimiseExtMem */
} TdlTiCreateParams;

typedef struct {
  guint32 kept_weights_percent, param_heap_bytes;
  guint64 cycles;
  gint32 error_code;
  guint32 logging, create_params_bytes, net_offset;
} TdlTiSetupParams;

/* Where a tensor is in the network heap. */
typedef struct {
  guint32 id;
  guint32 dims[4]; /* numROIs, channels, height and width. */
  guint32 offset;
  guint32 rows, row_bytes; /* With borders; the rows are those of all channels of one ROI. */
  guint32 context_bytes;
  gint32 data_q, min_value, max_value;
} TdlTiBufParams;

typedef struct {
  guint32 network_heap_bytes, l2_bytes, l1_bytes;
  gint32 error_code;
  guint64 cycles;
  guint32 logging, n_contexts, n_inputs, n_outputs, heap_address;
  TdlTiBufParams inputs[TDL_TIDL_MAX_BUFFERS], outputs[TDL_TIDL_MAX_BUFFERS];
  guint32 padding;
} TdlTiInitializeParams;

typedef struct {
  guint32 frame, bytes_written;
  guint64 cycles;
  gint32 error_code;
  guint32 logging;
  gint32 data_q[TDL_TIDL_MAX_BUFFERS]; /* The inputs' on the way in, and the outputs' back. */
  guint32 padding[10];                 /* Each context has a cache line of the C66x to itself. */
} TdlTiProcessParams;

#define TDL_TI_AT(type, member, offset) G_STATIC_ASSERT(G_STRUCT_OFFSET(type, member) == (offset))
G_STATIC_ASSERT(sizeof(TdlTiCreateParams) == 484428);
TDL_TI_AT(TdlTiCreateParams, net, 8);
TDL_TI_AT(TdlTiCreateParams, core_id, 484392);
TDL_TI_AT(TdlTiCreateParams, l1_bytes, 484400);
TDL_TI_AT(TdlTiCreateParams, quant_history_1, 484412);
TDL_TI_AT(TdlTiCreateParams, memory_reuse, 484424);
G_STATIC_ASSERT(sizeof(TdlTiSetupParams) == 32);
TDL_TI_AT(TdlTiSetupParams, cycles, 8);
TDL_TI_AT(TdlTiSetupParams, error_code, 16);
TDL_TI_AT(TdlTiSetupParams, net_offset, 28);
G_STATIC_ASSERT(sizeof(TdlTiBufParams) == 48);
TDL_TI_AT(TdlTiBufParams, offset, 20);
TDL_TI_AT(TdlTiBufParams, context_bytes, 32);
G_STATIC_ASSERT(sizeof(TdlTiInitializeParams) == 1584);
TDL_TI_AT(TdlTiInitializeParams, error_code, 12);
TDL_TI_AT(TdlTiInitializeParams, cycles, 16);
TDL_TI_AT(TdlTiInitializeParams, n_contexts, 28);
TDL_TI_AT(TdlTiInitializeParams, inputs, 44);
TDL_TI_AT(TdlTiInitializeParams, outputs, 812);
G_STATIC_ASSERT(sizeof(TdlTiProcessParams) == 128);
TDL_TI_AT(TdlTiProcessParams, cycles, 8);
TDL_TI_AT(TdlTiProcessParams, error_code, 16);
TDL_TI_AT(TdlTiProcessParams, data_q, 24);
#undef TDL_TI_AT
