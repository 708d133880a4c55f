/* An ONNX file as structures. Tensors and lists stay encoded until they are needed. */
#pragma once

#include "graph/tensor.h"
#include "import/onnx/protobuf.h"

typedef struct _TdlOnnxBody TdlOnnxBody;

typedef struct {
  const char *name;
  const char *reference; /* In a function: the caller's attribute that gives the value. */
  TdlSpan message;
  TdlOnnxBody *graph;
} TdlOnnxAttribute;

/* A node, or the signature of a function. */
typedef struct {
  const char *name;
  const char *type;            /* With its domain, unless that is the default one. */
  GPtrArray *inputs, *outputs; /* Names; "" is one that is left out. */
  GArray *attributes;          /* TdlOnnxAttribute */
} TdlOnnxCall;

typedef struct {
  const char *name;
  TdlSpan message; /* A ValueInfoProto, TensorProto or SparseTensorProto. */
  gboolean sparse;
} TdlOnnxNamed;

/* A graph or a function. */
struct _TdlOnnxBody {
  GArray *nodes;                           /* TdlOnnxCall */
  GArray *inputs, *outputs, *initializers; /* TdlOnnxNamed */
  GArray *defaults;                        /* TdlOnnxAttribute; of a function. */
  int opset;                               /* Of the default domain; 0 if it is the caller's. */
  guint parts;                             /* With those of the graphs inside it. */
  gsize bytes;                             /* Of its message. */
};

typedef struct {
  TdlOnnxBody *graph;
  GHashTable *functions; /* From type to TdlOnnxBody. */
  GPtrArray *bodies;     /* All of them, at any depth. */
  GStringChunk *strings; /* Valid UTF-8. */
} TdlOnnxModel;

/* The model points into `bytes`. Its metadata is added to `metadata`. */
TdlOnnxModel *tdl_onnx_parse(GBytes *bytes, GHashTable *metadata, GError **error);
void tdl_onnx_model_free(TdlOnnxModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlOnnxModel, tdl_onnx_model_free)

/* For tables of names. A file can make g_str_hash() give all its names one value. */
guint tdl_onnx_name_hash(gconstpointer name);

/* Valid UTF-8, whatever the bytes are. */
char *tdl_span_to_string(TdlSpan span);
