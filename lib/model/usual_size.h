/* Input sizes for families whose exports leave theirs open, and that work at any. */
#pragma once

#include "graph/graph.h"
#include "vision/decoders/decoder.h"

typedef struct {
  const char *size; /* As for input-size. */
  const TdlDecoder *family;
  gboolean needs_state;
} TdlUsualSize;

/* Each TdlUsualSize in the order in which to try them. That takes an import each, so those come
 * first whose family `trial` shows. It is the model at some other size, or NULL. */
GPtrArray *tdl_usual_sizes(const TdlGraph *trial);
/* Whether a graph that was imported at that size shows the family. */
gboolean tdl_usual_size_suits(const TdlUsualSize *usual, const TdlGraph *graph);
