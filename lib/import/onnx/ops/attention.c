/* Attention and RotaryEmbedding, decomposed as in older exports, which back ends know. */
#include <math.h>

#include "import/onnx/operators.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { SHOWS_PRODUCT, SHOWS_CAPPED, SHOWS_MASKED, SHOWS_WEIGHTS, N_SHOWN };

static const int swap_heads_and_tokens[] = {0, 2, 1, 3};

/* An input as [batch,heads,tokens,size]. One of three dimensions has its heads side by side. */
static TdlValue *split_heads(TdlOnnxNode *node, guint input, const char *attribute) {
  TdlValue *x = node->inputs[input];
  const int *dims = x->type.shape.dims, heads = tdl_onnx_narrow(tdl_onnx_int(node, attribute, 0));
  if (x->type.shape.rank == 4)
    return x;
  if (x->type.shape.rank != 3 || heads < 1 || dims[2] % heads != 0)
    return tdl_onnx_invalid(node, "input %u needs 4 dimensions, or 3 and %s", input, attribute);
  x = tdl_add_reshape(node->graph, x, TDL_SHAPE(dims[0], dims[1], heads, dims[2] / heads));
  return tdl_add_transpose(node->graph, x, swap_heads_and_tokens);
}

/* Gives a result the form of the first input. */
static TdlValue *join_heads(TdlOnnxNode *node, TdlValue *y) {
  if (y == NULL || node->inputs[0]->type.shape.rank == 4)
    return y;
  const int *dims = y->type.shape.dims;
  return tdl_add_reshape(node->graph, tdl_add_transpose(node->graph, y, swap_heads_and_tokens),
                         TDL_SHAPE(dims[0], dims[2], tdl_onnx_narrow((gint64)dims[1] * dims[3])));
}

static TdlValue *after_past(TdlOnnxNode *node, guint past, TdlValue *x) {
  TdlValue *parts[] = {tdl_onnx_input(node, past), x};
  return parts[0] != NULL ? tdl_add_concat(node->graph, parts, 2, 2) : x;
}

/* Adds minus infinity to `bias`, which may be NULL, wherever a key is not allowed. */
static TdlValue *allow_only(TdlGraph *graph, TdlValue *bias, TdlValue *allowed) {
  return tdl_onnx_where(graph, allowed, bias != NULL ? bias : tdl_add_scalar(graph, TDL_F32, 0),
                        tdl_add_scalar(graph, TDL_F32, -INFINITY));
}

static TdlValue *read_mask(TdlOnnxNode *node, int n_keys) {
  TdlValue *mask = tdl_onnx_input(node, MASK);
  if (mask == NULL)
    return NULL;
  const TdlShape shape = mask->type.shape;
  if (shape.rank < 1 || shape.rank > 4 || shape.dims[shape.rank - 1] > n_keys)
    return tdl_onnx_invalid(node, "the mask does not fit the keys");
  mask = mask->type.dtype == TDL_BOOL ? allow_only(node->graph, NULL, mask)
                                      : tdl_add_cast(node->graph, mask, TDL_F32);
  TdlPadAttrs pad = {.value = -INFINITY};
  pad.after[shape.rank - 1] = n_keys - shape.dims[shape.rank - 1];
  return tdl_graph_add_node(node->graph,
                            &(TdlNodeSpec){TDL_OP_PAD, .attrs.pad = pad, TDL_INPUTS(mask)});
}

/* What the mask, causality, the window and padding add to the scores; NULL if nothing. */
static TdlValue *build_bias(TdlOnnxNode *node, int n_queries, int n_keys) {
  TdlGraph *graph = node->graph;
  TdlValue *bias = read_mask(node, n_keys), *keys = tdl_onnx_iota(graph, n_keys);
  TdlValue *counts = tdl_onnx_input(node, KEY_COUNTS);
  /* The place of each query among the keys. */
  TdlValue *places = tdl_onnx_along(graph, tdl_onnx_iota(graph, n_queries), 0, 2);
  if (counts != NULL) {
    counts = tdl_onnx_along(graph, counts, 0, 4);
    bias = allow_only(graph, bias, tdl_add_binary(graph, TDL_BINARY_LESS, keys, counts));
    places = tdl_add_binary(graph, TDL_BINARY_ADD, places,
                            tdl_onnx_with_scalar(graph, TDL_BINARY_SUB, counts, n_queries));
  } else {
    const int n_past = tdl_onnx_shape(tdl_onnx_input(node, PAST_KEY)).dims[2];
    places = tdl_onnx_with_scalar(graph, TDL_BINARY_ADD, places, n_past);
  }
  const int left = tdl_onnx_narrow(tdl_onnx_int(node, "left_window_size", -1));
  int right = tdl_onnx_narrow(tdl_onnx_int(node, "right_window_size", -1));
  right = tdl_onnx_int(node, "is_causal", 0) ? 0 : right;
  if (left >= 0) {
    TdlValue *first = tdl_onnx_with_scalar(graph, TDL_BINARY_SUB, places, left);
    bias = allow_only(graph, bias, tdl_add_binary(graph, TDL_BINARY_LESS_EQUAL, first, keys));
  }
  if (right >= 0) {
    TdlValue *last = tdl_onnx_with_scalar(graph, TDL_BINARY_ADD, places, right);
    bias = allow_only(graph, bias, tdl_add_binary(graph, TDL_BINARY_LESS_EQUAL, keys, last));
  }
  return bias;
}

/* Whether each query may see any key. Returns NULL if all are known to. */
static TdlValue *find_seeing_queries(TdlGraph *graph, TdlValue *bias) {
  if (bias == NULL)
    return NULL;
  const guint last = 1u << (bias->type.shape.rank - 1);
  TdlValue *best = tdl_add_reduce(graph, TDL_REDUCE_MAX, bias, last);
  TdlValue *worst = tdl_add_reduce(graph, TDL_REDUCE_MIN, best, 2 * last - 1);
  if (worst != NULL && tdl_value_is_constant(worst) && tdl_value_real(worst, 0) > -INFINITY)
    return NULL;
  return tdl_onnx_with_scalar(graph, TDL_BINARY_NOT_EQUAL, best, -INFINITY);
}

/* Heads of `a` that share a head of `b` become one of more rows, so that nothing is repeated. */
static TdlValue *multiply_heads(TdlGraph *graph, TdlValue *a, TdlValue *b) {
  if (a == NULL || b == NULL)
    return NULL;
  const int *dims = a->type.shape.dims, *shared = b->type.shape.dims;
  const int rows = tdl_onnx_narrow((gint64)(dims[1] / shared[1]) * dims[2]);
  a = tdl_add_reshape(graph, a, TDL_SHAPE(dims[0], shared[1], rows, dims[3]));
  return tdl_add_reshape(graph,
                         tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(a, b)}),
                         TDL_SHAPE(dims[0], dims[1], dims[2], shared[3]));
}

static TdlValue *cap_softly(TdlGraph *graph, TdlValue *x, float cap) {
  if (!(cap > 0))
    return x;
  x = tdl_onnx_with_scalar(graph, TDL_BINARY_DIV, x, cap);
  x = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_TANH}, x);
  return tdl_onnx_with_scalar(graph, TDL_BINARY_MUL, x, cap);
}

static TdlValue *add_if_any(TdlGraph *graph, TdlValue *x, TdlValue *bias) {
  return bias != NULL ? tdl_add_binary(graph, TDL_BINARY_ADD, x, bias) : x;
}

static TdlValue *convert_attention(TdlOnnxNode *node) {
  TdlGraph *graph = node->graph;
  TdlValue *query = split_heads(node, QUERY, "q_num_heads");
  TdlValue *key = after_past(node, PAST_KEY, split_heads(node, KEY, "kv_num_heads"));
  TdlValue *value = after_past(node, PAST_VALUE, split_heads(node, VALUE, "kv_num_heads"));
  const gint64 shown = tdl_onnx_int(node, "qk_matmul_output_mode", SHOWS_PRODUCT);
  if (tdl_onnx_failed(node))
    return NULL;
  const int *dims = query->type.shape.dims, *keys = key->type.shape.dims;
  if (keys[1] == 0 || dims[1] % keys[1] != 0 || value->type.shape.dims[1] != keys[1])
    return tdl_onnx_invalid(node, "the heads of the keys and values do not fit the queries'");
  if (shown < 0 || shown >= N_SHOWN)
    return tdl_onnx_invalid(node, "there is no such qk_matmul_output_mode");

  TdlValue *stages[N_SHOWN], *bias = build_bias(node, dims[2], keys[2]);
  const float scale = tdl_onnx_float(node, "scale", 1 / sqrtf((float)dims[3]));
  query = tdl_onnx_with_scalar(graph, TDL_BINARY_MUL, query, scale);
  stages[SHOWS_PRODUCT] =
      multiply_heads(graph, query, tdl_add_transpose(graph, key, (int[]){0, 1, 3, 2}));
  stages[SHOWS_CAPPED] =
      cap_softly(graph, stages[SHOWS_PRODUCT], tdl_onnx_float(node, "softcap", 0));
  stages[SHOWS_MASKED] = add_if_any(graph, stages[SHOWS_CAPPED], bias);

  /* A query that may see no key gives zeros. Its scores are left unmasked, to keep NaN out. */
  TdlValue *sees = find_seeing_queries(graph, bias), *scores = stages[SHOWS_MASKED];
  if (sees != NULL)
    scores = add_if_any(graph, stages[SHOWS_CAPPED],
                        tdl_onnx_where(graph, sees, bias, tdl_add_scalar(graph, TDL_F32, 0)));
  stages[SHOWS_WEIGHTS] = tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_SOFTMAX, .attrs.softmax.axis = 3, TDL_INPUTS(scores)});
  TdlValue *y = multiply_heads(graph, stages[SHOWS_WEIGHTS], value);
  if (sees != NULL) {
    sees = tdl_add_cast(graph, sees, TDL_F32);
    y = tdl_add_binary(graph, TDL_BINARY_MUL, y, sees);
    stages[SHOWS_WEIGHTS] = tdl_add_binary(graph, TDL_BINARY_MUL, stages[SHOWS_WEIGHTS], sees);
  }
  tdl_onnx_set_output(node, 1, key);
  tdl_onnx_set_output(node, 2, value);
  tdl_onnx_set_output(node, 3, stages[shown]);
  return join_heads(node, y);
}

/* The cosines or sines of each token, shaped to broadcast over `shape`. */
static TdlValue *read_angles(TdlOnnxNode *node, guint input, TdlShape shape) {
  TdlValue *table = node->inputs[input], *places = tdl_onnx_input(node, 3);
  if (places != NULL)
    table =
        tdl_graph_add_node(node->graph, &(TdlNodeSpec){TDL_OP_GATHER, TDL_INPUTS(table, places)});
  shape.dims[0] = tdl_onnx_shape(table).dims[0];
  shape.dims[1] = 1;
  return tdl_add_reshape(node->graph, table, shape);
}

static TdlValue *convert_rotary_embedding(TdlOnnxNode *node) {
  enum { COSINES = 1, SINES };
  TdlGraph *graph = node->graph;
  TdlValue *x = split_heads(node, 0, "num_heads");
  const int *dims = x != NULL ? x->type.shape.dims : NULL;
  const gint64 stated = tdl_onnx_int(node, "rotary_embedding_dim", 0);
  if (x == NULL || stated < 0 || stated > dims[3] || (stated > 0 ? stated : dims[3]) % 2 != 0)
    return tdl_onnx_invalid(node, "it must turn an even number of a head's elements");
  const int turned = stated > 0 ? (int)stated : dims[3];
  /* The two elements of a pair are neighbours, or half of the turned part apart. */
  const int axis = tdl_onnx_int(node, "interleaved", 0) ? 4 : 3;
  TdlShape shape = TDL_SHAPE(dims[0], dims[1], dims[2], turned / 2, turned / 2);
  shape.dims[axis] = 2;
  TdlValue *pairs = tdl_add_reshape(graph, tdl_add_slice(graph, x, 3, 0, turned), shape);
  shape.dims[axis] = 1;
  TdlValue *cosines = read_angles(node, COSINES, shape), *sines = read_angles(node, SINES, shape);
  TdlValue *a = tdl_add_slice(graph, pairs, axis, 0, 1),
           *b = tdl_add_slice(graph, pairs, axis, 1, 1);
  TdlValue *a_cosines = tdl_add_binary(graph, TDL_BINARY_MUL, a, cosines), *parts[2];
  parts[0] = tdl_add_binary(graph, TDL_BINARY_SUB, a_cosines,
                            tdl_add_binary(graph, TDL_BINARY_MUL, b, sines));
  TdlValue *a_sines = tdl_add_binary(graph, TDL_BINARY_MUL, a, sines);
  parts[1] = tdl_add_binary(graph, TDL_BINARY_ADD, a_sines,
                            tdl_add_binary(graph, TDL_BINARY_MUL, b, cosines));
  parts[0] = tdl_add_reshape(graph, tdl_add_concat(graph, parts, 2, axis),
                             TDL_SHAPE(dims[0], dims[1], dims[2], turned));
  if (turned == dims[3])
    return join_heads(node, parts[0]);
  parts[1] = tdl_add_slice(graph, x, 3, turned, dims[3] - turned);
  return join_heads(node, tdl_add_concat(graph, parts, 2, 3));
}

static const TdlOnnxOperator operators[] = {
    {"Attention", convert_attention, 3},
    {"RotaryEmbedding", convert_rotary_embedding, 3},
    {NULL},
};

const TdlOnnxFamily tdl_onnx_attention = {"Attention", operators};
