/* Rewrites matrix products as the simpler layers that back ends have kernels for. */
#include "graph/build.h"
#include "graph/elements.h"

/* The constant behind weights, which may be dequantised on their way; else NULL. */
static TdlValue *stored_weights(TdlValue *weights) {
  if (weights->producer != NULL && weights->producer->op == TDL_OP_DEQUANTIZE)
    weights = weights->producer->inputs[0];
  return tdl_value_is_constant(weights) ? weights : NULL;
}

/* Moves the elements of weights before they are dequantised, so that they stay constant. */
static TdlValue *move_weights(TdlGraph *graph, TdlValue *weights, TdlOp op, TdlAttrs attrs) {
  TdlValue *stored = stored_weights(weights);
  TdlValue *source = stored != NULL ? stored : weights;
  TdlValue *moved = tdl_graph_add_node(graph, &(TdlNodeSpec){op, attrs, TDL_INPUTS(source)});
  if (source == weights)
    return moved;
  return tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_DEQUANTIZE, TDL_INPUTS(moved), .result = &weights->type});
}

static TdlValue *lower_dense(TdlGraph *graph, const TdlNode *node) {
  const TdlType *result = &node->outputs[0]->type;
  const int *dims = node->inputs[1]->type.shape.dims;
  const int rows = (int)tdl_shape_span(&result->shape, 0, result->shape.rank - 1);
  if (tdl_node_macs(node) == 0)
    return NULL;
  /* The rows become the pixels of an image that is one pixel high. */
  TdlValue *x =
      tdl_add_reshape(graph, node->inputs[0],
                      rows > 1 ? TDL_SHAPE(1, 1, rows, dims[1]) : TDL_SHAPE(1, dims[1], 1, 1));
  if (rows > 1)
    x = tdl_add_transpose(graph, x, (int[]){0, 3, 1, 2});
  TdlValue *weights = move_weights(graph, node->inputs[1], TDL_OP_RESHAPE,
                                   (TdlAttrs){.shape = TDL_SHAPE(dims[0], dims[1], 1, 1)});
  const TdlConvAttrs conv = {{.stride = {1, 1}, .dilation = {1, 1}},
                             .groups = 1,
                             .was_dense = !node->attrs.was_matmul,
                             .was_matmul = node->attrs.was_matmul};
  TdlValue *inputs[] = {x, weights, tdl_node_input(node, 2), NULL,
                        tdl_node_input(node, TDL_COMPUTED_QUANT)};
  TdlValue *y = tdl_graph_add_node(
      graph,
      &(TdlNodeSpec){
          TDL_OP_CONV, {.conv = conv}, node->activation, inputs, MAX(node->n_inputs, 3), result});
  if (rows > 1)
    y = tdl_add_transpose(graph, y, (int[]){0, 2, 3, 1});
  return tdl_add_reshape(graph, y, result->shape);
}

/* A product with a constant matrix is a dense layer. */
static TdlValue *lower_matmul(TdlGraph *graph, const TdlNode *node) {
  if (node->inputs[1]->type.shape.rank != 2 || stored_weights(node->inputs[1]) == NULL)
    return NULL;
  TdlValue *weights =
      move_weights(graph, node->inputs[1], TDL_OP_TRANSPOSE, (TdlAttrs){.perm = {1, 0}});
  return tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_DENSE, .attrs.was_matmul = TRUE,
                                                  TDL_INPUTS(node->inputs[0], weights),
                                                  .result = &node->outputs[0]->type});
}

gboolean tdl_graph_lower_node(TdlGraph *graph, TdlNode *node) {
  if ((node->op != TDL_OP_DENSE && node->op != TDL_OP_MATMUL) || graph->error != NULL)
    return FALSE;
  TdlNode *resume = graph->insert_before;
  tdl_graph_insert_before(graph, node);
  TdlValue *replacement =
      node->op == TDL_OP_DENSE ? lower_dense(graph, node) : lower_matmul(graph, node);
  graph->insert_before = resume;
  if (replacement == NULL) {
    /* The simpler form may be past a limit that the node itself keeps to. */
    g_clear_error(&graph->error);
    return FALSE;
  }
  tdl_graph_replace_uses(graph, node->outputs[0], replacement);
  tdl_graph_remove_node(graph, node);
  return TRUE;
}
