/* One subgraph: its config, its cores and its pool. Failures are logged. */
#pragma once

#include <glib.h>

typedef struct _TdlSubgraph TdlSubgraph;

/* The arguments of a run. Frame f's input i is at inputs[f * n_inputs + i]; outputs likewise. */
typedef struct {
  int frames, n_inputs, n_outputs;
  float **inputs, **outputs;
} TdlBatch;

/* Never NULL. A subgraph that failed to load still knows what it can about its outputs. */
TdlSubgraph *tdl_subgraph_load(int subgraphs, int id);
gboolean tdl_subgraph_is_loaded(const TdlSubgraph *self);
/* Several threads may call it at once. A frame that fails gets NaN, or zeros for bytes. */
void tdl_subgraph_run(const TdlSubgraph *self, const TdlBatch *batch);
void tdl_subgraph_free(TdlSubgraph *self);
