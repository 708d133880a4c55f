/* Converts the nodes of a graph, writing out the functions that it calls and the Ifs it has. */
#pragma once

#include "import/onnx/rows.h"

typedef struct {
  const TdlOnnxModel *model;
  TdlOnnxStore store;
  GHashTable *searches; /* From a TdlValue to the TdlOnnxValue of its NonZero. */
  GHashTable *seen;     /* The bodies, and the attributes passed to them, that have been read. */
  guint parts, nodes;   /* The work done so far, which is bounded. */
  guint64 repeated_bytes;
  int layer; /* The node of the main graph that is being converted. */
} TdlOnnxReader;

/* The names of one graph, or of one call of a function. */
typedef struct _TdlOnnxScope TdlOnnxScope;

/* The scope of the main graph. */
TdlOnnxScope *tdl_onnx_scope_new(TdlOnnxReader *reader);
void tdl_onnx_scope_free(TdlOnnxScope *scope);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlOnnxScope, tdl_onnx_scope_free)

gboolean tdl_onnx_scope_has(const TdlOnnxScope *scope, const char *name);
void tdl_onnx_scope_define(TdlOnnxScope *scope, const char *name, TdlOnnxValue value);
/* Its value is NULL on failure, and for "". */
TdlOnnxValue tdl_onnx_scope_find(TdlOnnxScope *scope, const char *name);
void tdl_onnx_scope_convert(TdlOnnxScope *scope);
