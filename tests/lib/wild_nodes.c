/* Whatever inputs and attributes an operator accepts, its evaluator stays within its tensors and
 * writes all of its outputs. Run this under a sanitizer too. */
#include <string.h>

#include "graph/graph.h"
#include "support/data.h"

static GRand *generator;

static int roll(int end) {
  return g_rand_int_range(generator, 0, end);
}

/* Mostly the small numbers that make sense, and now and then an extreme. */
static gint32 wild_int(void) {
  static const gint32 usual[] = {0, 0, 1, 1, 1, 1, 2, 3};
  static const gint32 odd[] = {-1,      -2,         4,          8,         1 << 20,
                               1 << 28, G_MAXINT32, G_MININT32, 0x3f000000 /* 0.5f */};
  return roll(16) > 0 ? usual[roll(G_N_ELEMENTS(usual))] : odd[roll(G_N_ELEMENTS(odd))];
}

static TdlType wild_type(int rank, TdlDType dtype) {
  static const int sizes[] = {0, 1, 1, 1, 1, 2, 2, 2, 3, 4, 4};
  static const float scales[] = {0, 0, 0.5f, 0.1f, 1e-38f, 1e38f};
  TdlType type = {roll(3) > 0 ? dtype : (TdlDType)roll(TDL_N_DTYPES),
                  {roll(3) > 0 ? rank : roll(5)}};
  for (int axis = 0; axis < type.shape.rank; axis++)
    type.shape.dims[axis] = sizes[roll(G_N_ELEMENTS(sizes))];
  if (!tdl_dtype_is_float(type.dtype) && type.dtype != TDL_BOOL)
    type.quant.scale = scales[roll(G_N_ELEMENTS(scales))];
  return type;
}

static TdlTensor *filled_tensor(const TdlType *type, int byte) {
  TdlTensor *tensor = test_tensor_new(type);
  for (gsize i = 0; i < tdl_type_bytes(type); i++)
    ((guint8 *)tensor->data)[i] = (guint8)(byte >= 0 ? byte : roll(256));
  return tensor;
}

/* An element that is not written keeps what was there before, and so differs between two runs. */
static void evaluate_twice(const TdlNode *node) {
  g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  TdlTensor inputs[4], outputs[2][TDL_MAX_OUTPUTS];
  for (guint i = 0; i < node->n_inputs; i++) {
    g_ptr_array_add(owned, filled_tensor(&node->inputs[i]->type, -1));
    inputs[i] = *(TdlTensor *)owned->pdata[owned->len - 1];
  }
  for (int run = 0; run < 2; run++) {
    for (guint i = 0; i < node->n_outputs; i++) {
      g_ptr_array_add(owned, filled_tensor(&node->outputs[i]->type, run));
      outputs[run][i] = *(TdlTensor *)owned->pdata[owned->len - 1];
    }
    tdl_node_evaluate(node, inputs, outputs[run]);
  }
  for (guint i = 0; i < node->n_outputs; i++) {
    const gsize size = tdl_type_bytes(&outputs[0][i].type);
    g_assert_cmpmem(outputs[0][i].data, size, outputs[1][i].data, size);
  }
}

/* Few chance shapes suit these operators. `size` is the same for all inputs. */
static void suit_shape(TdlOp op, guint input, int size, TdlShape *shape) {
  if (op == TDL_OP_LOOKUP && input == 1)
    *shape = TDL_SHAPE(256);
  else if (op == TDL_OP_DYNAMIC_QUANTIZE && input == 1)
    *shape = TDL_SHAPE(2);
  else if (op == TDL_OP_CONV || op == TDL_OP_CONV_TRANSPOSE)
    *shape = input == 2 ? TDL_SHAPE(2) : TDL_SHAPE(2, 1 + roll(2), 1 + roll(size + 1), 1 + roll(3));
  else if (op == TDL_OP_NMS)
    *shape = input == 0 ? TDL_SHAPE(1, size, 4) : TDL_SHAPE(1, roll(3), size);
  else if (op == TDL_OP_SSD_POSTPROCESS)
    *shape = input == 2 ? TDL_SHAPE(size, 4) : TDL_SHAPE(1, size, input == 0 ? 4 : roll(4));
}

/* Nor would they ever suit each other here. */
static void suit_recurrence(TdlGraph *graph, TdlNodeSpec *spec, TdlValue **inputs) {
  spec->attrs.recurrent.cell = (TdlCell)roll(3);
  const int size = 1 + roll(6), batch = roll(3);
  const int width = size * tdl_cell_gates(spec->attrs.recurrent.cell);
  const TdlType types[] = {{TDL_F32, TDL_SHAPE(roll(4), batch, width)},
                           {TDL_F32, TDL_SHAPE(size + 1, width)},
                           {TDL_F32, TDL_SHAPE(batch, 2, size)},
                           {TDL_I32, TDL_SHAPE(batch)}};
  for (guint i = 0; i < spec->n_inputs; i++)
    if (roll(8) > 0)
      inputs[i] = tdl_graph_add_input(graph, "", &types[i]);
}

/* Some sizes are 0, and some broadcast. */
static void suit_attention(TdlGraph *graph, TdlNodeSpec *spec, TdlValue **inputs) {
  const int heads = roll(3), queries = roll(3), keys = roll(3), depth = roll(3);
  const TdlShape shapes[] = {TDL_SHAPE(heads, queries, depth), TDL_SHAPE(heads, depth, keys),
                             TDL_SHAPE(1, keys, roll(3)), TDL_SHAPE(heads, roll(3), roll(3))};
  for (guint i = 0; i < spec->n_inputs; i++)
    if (roll(8) > 0)
      inputs[i] = tdl_graph_add_input(graph, "", &(TdlType){TDL_F32, shapes[i]});
}

static gboolean try_node(TdlOp op) {
  g_autoptr(TdlGraph) graph = tdl_graph_new((TdlArithmetic)roll(2));
  const int rank = roll(2) ? 4 : roll(4);
  const TdlDType dtype = (TdlDType)roll(TDL_N_DTYPES);
  const TdlType result = wild_type(0, dtype);
  TdlValue *inputs[4];
  TdlNodeSpec spec = {op, .inputs = inputs, .n_inputs = 1 + (guint)roll(4),
                      .result = roll(2) ? &result : NULL};
  for (guint i = 0; i < spec.n_inputs; i++) {
    TdlType type = wild_type(rank, dtype);
    if (roll(8) > 0)
      suit_shape(op, i, rank, &type.shape);
    inputs[i] = tdl_graph_add_input(graph, "", &type);
  }
  gint32 words[sizeof(TdlAttrs) / sizeof(gint32)];
  for (gsize i = 0; i < G_N_ELEMENTS(words); i++)
    words[i] = wild_int();
  if (op == TDL_OP_UNARY || op == TDL_OP_BINARY)
    words[0] = roll(TDL_N_UNARIES + 1);
  memcpy(&spec.attrs, words, sizeof words);
  if (op == TDL_OP_RECURRENT)
    suit_recurrence(graph, &spec, inputs);
  if (op == TDL_OP_ATTENTION)
    suit_attention(graph, &spec, inputs);
  if (roll(8) == 0)
    spec.activation = (TdlUnary){(TdlUnaryKind)roll(TDL_N_UNARIES), -1, 6};

  if (tdl_graph_add_node(graph, &spec) == NULL || graph->last == NULL ||
      tdl_shape_count(&graph->last->outputs[0]->type.shape) > 10000)
    return FALSE;
  evaluate_twice(graph->last);
  return TRUE;
}

static void test_operator(gconstpointer op) {
  const int wanted = g_test_thorough() ? 3000 : 60;
  generator = g_rand_new_with_seed(1);
  int accepted = 0;
  for (int tries = 0; accepted < wanted && tries < wanted * 300; tries++)
    accepted += try_node((TdlOp)GPOINTER_TO_INT(op));
  g_test_message("%d nodes were accepted", accepted);
  g_assert_cmpint(accepted, >, 0);
  g_rand_free(generator);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  for (int op = 0; op < TDL_N_OPS; op++) {
    g_autofree char *path = g_strconcat("/wild-nodes/", tdl_op_name((TdlOp)op), NULL);
    g_test_add_data_func(path, GINT_TO_POINTER(op), test_operator);
  }
  return g_test_run();
}
