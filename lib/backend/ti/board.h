/* Finds the EVEs and DSPs of an AM57x, through TI's OpenCL library. */
#pragma once

#include "backend/driver/cl_library.h"
#include "compile/backend.h"

/* What the cores of one kind share. It lives as long as the process. */
typedef struct {
  const TdlClLibrary *cl;
  void *(*allocate)(size_t bytes); /* Contiguous memory, which the host shares with the cores. */
  void (*free)(void *memory);
  cl_context context;
  cl_program firmware;
  gboolean system_wide; /* Other processes reach the same cores. */
} TdlTiBoard;

/* A TdlDevice's handle. */
typedef struct {
  TdlClDevice device;
  const TdlTiBoard *board;
  guint number;        /* Among the cores of both kinds. */
  double ns_per_cycle; /* Of the firmware's counts; 0 if unknown. */
} TdlTiCore;

#define TDL_TI_MEMORY_REMEDY                                                                   \
  "use fewer cores, enlarge the CMEM block in the device tree, or run `ti-mct-heap-check -c` " \
  "to free what killed processes left"

gboolean tdl_ti_library_is_named(void);
gboolean tdl_ti_list_cores(const TdlBackend *backend, gboolean dsp, GArray *devices,
                           GError **error);
