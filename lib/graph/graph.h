/* The typed graph. Every value has a fixed shape from the moment that it is added.
 *
 * Errors are sticky: once a call has failed, the functions that add something do nothing and
 * return NULL, so a chain of them needs one check, tdl_graph_check(), at its end.
 *
 * A graph that is no longer being changed may be read from any thread. */
#pragma once

#include "graph/ops.h"

#define TDL_MAX_OUTPUTS 4

typedef struct _TdlNode TdlNode;

/* The quantisation of a constant that has a scale for each index of one axis. */
typedef struct {
  int axis;
  float *scales;
  gint32 *zero_points;
} TdlChannelQuant;

typedef struct {
  guint id;   /* Its place in graph->values. */
  char *name; /* Never NULL. */
  TdlType type;
  TdlNode *producer;   /* NULL for inputs and constants. */
  GPtrArray *users;    /* TdlNode, once for each input of a node that reads it. */
  guint output_uses;   /* How many of the graph's outputs it is. */
  GArray *user_inputs; /* Private: for each of `users`, the guint index of the input. */

  /* Constants only. The bytes may be a slice of the model file and so not aligned. */
  GBytes *bytes;
  TdlChannelQuant *channels; /* If set, type.quant is that of the first channel. */
  void *aligned;             /* Private to tdl_value_tensor(). */
} TdlValue;

struct _TdlNode {
  TdlOp op;
  TdlAttrs attrs;
  /* Applied to the real result of CONV, CONV_TRANSPOSE, DENSE, BINARY or POOL. */
  TdlUnary activation;
  TdlArithmetic arithmetic;
  guint n_inputs, n_outputs;
  TdlValue **inputs; /* An optional input that is left out is NULL, or past n_inputs. */
  TdlValue *outputs[TDL_MAX_OUTPUTS];

  char *name;       /* Never NULL. */
  int source_layer; /* The index of the model file's layer that it came from, or -1. */
  /* A back end may take its float products in 16 bits. Its inputs and results keep their types. */
  gboolean allows_half;
  TdlNode *previous, *next;
  guint *user_slots; /* Private: for each input, the node's place among that value's users. */
};

typedef struct {
  char *name;
  TdlValue *value; /* May be an input, a constant, or another output's value too. */
} TdlOutput;

typedef struct {
  TdlNode *first, *last; /* In an order in which they can run. */
  guint n_nodes;
  GPtrArray *values; /* TdlValue. They live as long as the graph, in use or not. */
  GPtrArray *inputs; /* TdlValue */
  GArray *outputs;   /* TdlOutput */
  TdlArithmetic arithmetic;
  GBytes *source; /* The model file, for back ends that run it by layer index. May be NULL. */
  guint64 external_bytes;    /* Of the weights that were read from other files. */
  const char *source_format; /* Static: "onnx", "tflite" or "tidl". May be NULL. */
  /* An `a{sv}` of what else such a back end needs, or NULL. Any format may give "layer-kinds" (as):
   * the kind of device that each source layer should run on if the pool has all those kinds, or "".
   */
  GVariant *source_details;

  /* Set by tdl_graph_set_origin() and tdl_graph_insert_before(). */
  char *origin_name;
  int origin_layer;
  gboolean origin_allows_half;
  TdlNode *insert_before;
  GError *error;
  guint64 constant_bytes, folding_spent; /* Private: what bounds constant folding. */
} TdlGraph;

typedef struct {
  TdlOp op;
  TdlAttrs attrs;
  TdlUnary activation;
  TdlValue *const *inputs;
  guint n_inputs;
  /* The element type and quantisation of the first output; its shape is not read. NULL gives the
   * operator's natural type, which is float32 where it computes on quantised inputs. */
  const TdlType *result;
} TdlNodeSpec;

/* Fills the two input fields of a TdlNodeSpec. */
#define TDL_INPUTS(...)                       \
  .inputs = (TdlValue *const[]){__VA_ARGS__}, \
  .n_inputs = sizeof((TdlValue *const[]){__VA_ARGS__}) / sizeof(TdlValue *)

/* NOLINTBEGIN(bugprone-macro-parentheses): `node` is being declared. */
#define TDL_FOR_EACH_NODE(node, graph) \
  for (TdlNode *node = (graph)->first; (node) != NULL; (node) = (node)->next)
/* NOLINTEND(bugprone-macro-parentheses) */

TdlGraph *tdl_graph_new(TdlArithmetic arithmetic);
void tdl_graph_free(TdlGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlGraph, tdl_graph_free)

/* Records the graph's first error, prefixed with the origin's name. Returns NULL. */
TdlValue *tdl_graph_fail(TdlGraph *graph, TidlInferError code, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Returns FALSE and hands over the error if there is one; the graph can then be built on again. */
gboolean tdl_graph_check(TdlGraph *graph, GError **error);

/* Names the nodes that are added from now on. */
void tdl_graph_set_origin(TdlGraph *graph, const char *name, int source_layer);
/* Nodes added from now on stand for `node`: they have its name, source layer and `allows_half`. */
void tdl_graph_set_origin_node(TdlGraph *graph, const TdlNode *node);
/* Nodes added from now on go before `node` and have its origin; with NULL they go at the end. */
void tdl_graph_insert_before(TdlGraph *graph, TdlNode *node);

TdlValue *tdl_graph_add_input(TdlGraph *graph, const char *name, const TdlType *type);
/* Takes a reference to `bytes`, whose size must be the type's. */
TdlValue *tdl_graph_add_constant(TdlGraph *graph, const char *name, const TdlType *type,
                                 GBytes *bytes);
/* The same with a scale and zero point for each index of `axis`; the arrays are copied. */
TdlValue *tdl_graph_add_channel_constant(TdlGraph *graph, const char *name, const TdlType *type,
                                         GBytes *bytes, const TdlChannelQuant *channels);
/* Cleared memory, for g_free(), for a constant that the caller computes and then adds. It comes out
 * of the budget for folding, and fails the graph if that or the memory is used up. */
void *tdl_graph_allocate(TdlGraph *graph, guint64 bytes);
/* Whether that budget has room, for a rewrite that can be done without. */
gboolean tdl_graph_can_afford(const TdlGraph *graph, guint64 bytes);
void tdl_graph_add_output(TdlGraph *graph, const char *name, TdlValue *value);

/* Checks the inputs and attributes, infers the outputs, and returns the first. If all inputs are
 * constant the outputs are computed now and no node is added, except for DEQUANTIZE, which back
 * ends want to see. Moving a constant's elements keeps its per-channel quantisation. A RESHAPE,
 * TRANSPOSE, SLICE, EXPAND, PAD, CAST or REINTERPRET that changes nothing returns its input.
 *
 * Folding has a budget in proportion to the model's size; past it, nodes are added unfolded. A
 * move that leaves no axis for per-channel quantisation gives float32. */
TdlValue *tdl_graph_add_node(TdlGraph *graph, const TdlNodeSpec *spec);
/* The same, storing all outputs. Returns their number, or 0 on failure. */
guint tdl_graph_add_node_outputs(TdlGraph *graph, const TdlNodeSpec *spec,
                                 TdlValue *outputs[TDL_MAX_OUTPUTS]);
/* A spec that would add `node` again. It borrows from the node. */
TdlNodeSpec tdl_node_spec(const TdlNode *node);

/* `value` may be NULL, and `index` past the last input. This is the only way to change an input. */
void tdl_node_set_input(TdlNode *node, guint index, TdlValue *value);
/* Makes every node and output that reads `value` read `replacement`, but for the replacement's
 * own producer. */
void tdl_graph_replace_uses(TdlGraph *graph, TdlValue *value, TdlValue *replacement);
/* Frees a node whose outputs nothing uses. */
void tdl_graph_remove_node(TdlGraph *graph, TdlNode *node);
/* Removes the nodes that no output depends on, and drops the bytes of unused constants. */
void tdl_graph_prune(TdlGraph *graph);
/* Frees a constant's data, after which it is no constant. */
void tdl_value_drop_data(TdlValue *value);

/* A new graph of some nodes, given in running order; constants share their bytes. `inputs` and
 * `outputs` are the TdlValues of `graph` that become its boundary. */
TdlGraph *tdl_graph_extract(const TdlGraph *graph, const GPtrArray *nodes, const GPtrArray *inputs,
                            const GPtrArray *outputs);
TdlGraph *tdl_graph_copy(const TdlGraph *graph);

/* Checks order, use lists and every node's inferred types. */
gboolean tdl_graph_verify(const TdlGraph *graph, GError **error);
/* Checks the inputs and outputs, and the memory and work of a frame, against their limits. */
gboolean tdl_graph_check_demands(const TdlGraph *graph, GError **error);
char *tdl_graph_dump(const TdlGraph *graph, gboolean graphviz);

static inline gboolean tdl_value_is_constant(const TdlValue *value) {
  return value->bytes != NULL;
}

static inline TdlValue *tdl_node_input(const TdlNode *node, guint index) {
  return index < node->n_inputs ? node->inputs[index] : NULL;
}

/* The node that reads the value, if nothing else does and it is not an output. */
static inline TdlNode *tdl_value_only_user(const TdlValue *value) {
  return value->users->len == 1 && value->output_uses == 0 ? value->users->pdata[0] : NULL;
}

/* A constant's data, aligned. It lives as long as the value's bytes, and must not be written. */
TdlTensor tdl_value_tensor(const TdlValue *value);
/* Makes the copy that the above may need, or returns FALSE if there is no memory for it. Call it
 * first if the constant may be large. */
gboolean tdl_value_align(const TdlValue *value, GError **error);
/* Element `index` of a constant as a real number, dequantised if need be. The weights of an
 * outline give NaN. */
double tdl_value_real(const TdlValue *value, gsize index);

/* The reference evaluator. An input that is left out has NULL data. Whatever the tensors hold,
 * it fails only if there is no memory for its scratch. */
gboolean tdl_node_evaluate(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *outputs);
/* The multiply-adds of a convolution or matrix product; 0 for other operators. */
guint64 tdl_node_macs(const TdlNode *node);
/* Those, and the elements that it reads and writes and any other steps that it takes. */
guint64 tdl_node_work(const TdlNode *node);
/* Replaces a node by simpler ones where its operator has such a form, and returns FALSE where it
 * has none. DENSE becomes a 1x1 CONV between reshapes and transposes. */
gboolean tdl_graph_lower_node(TdlGraph *graph, TdlNode *node);
