/* TI's rule for sharing a board's cores among subgraphs. Nothing here has any state. */
#pragma once

#include <glib.h>

typedef struct {
  int eves, dsps; /* Up to TDL_MAX_CORES each. */
  int subgraphs;  /* At least 1. */
} TdlCores;

#define TDL_MAX_CORES 31

/* Sets of cores, a bit for each. With none, the subgraph runs on the CPU. */
typedef struct {
  guint eves, dsps;
} TdlCoreShare;

/* How many cores start the frames of each subgraph; 0 only if there are no cores. */
int tdl_cores_per_subgraph(const TdlCores *cores);
/* `splits`: the net has layers for a DSP. `taken_dsps` are those of the other shares in use. */
TdlCoreShare tdl_cores_share(const TdlCores *cores, int subgraph, gboolean splits,
                             guint taken_dsps);
/* The share as a `device` option, such as "eve.0-1,dsp.0". */
char *tdl_core_share_to_string(TdlCoreShare share);
