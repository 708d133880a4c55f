#include "compile/half.h"

/* A layer whose result is added to another's is part of a residual block, unless it is as narrow as
 * one that refines a box. */
#define MOST_BOX_NUMBERS 8

/* How a value reaches a result with no layer in between. */
typedef enum { UNREAD, READ_IN_A_SUM, READ } Reading;

static int output_channels(const TdlNode *layer) {
  const TdlShape *shape = &layer->outputs[0]->type.shape;
  const gboolean is_image = layer->op == TDL_OP_CONV || layer->op == TDL_OP_CONV_TRANSPOSE;
  return shape->dims[is_image ? 1 : shape->rank - 1];
}

static gboolean only_moves(const TdlNode *node) {
  return node->op == TDL_OP_RESHAPE || node->op == TDL_OP_TRANSPOSE;
}

/* The expected value of a distribution over bins, as in distribution focal loss. It decodes a
 * head's result, and is no head itself. */
static gboolean takes_expectation(const TdlNode *layer) {
  const TdlNode *source = layer->inputs[0]->producer;
  while (source != NULL && only_moves(source))
    source = source->inputs[0]->producer;
  return output_channels(layer) == 1 && source != NULL && source->op == TDL_OP_SOFTMAX;
}

static gboolean adds_two_results(const TdlNode *node) {
  return node->op == TDL_OP_BINARY && node->attrs.binary == TDL_BINARY_ADD &&
         !tdl_value_is_constant(node->inputs[0]) && !tdl_value_is_constant(node->inputs[1]);
}

static Reading reading_of(const TdlNode *node, const Reading *readings) {
  if (node->op == TDL_OP_TOP_K || node->op == TDL_OP_ARG_REDUCE || node->op == TDL_OP_NMS)
    return READ;
  Reading reading = UNREAD;
  for (guint i = 0; i < node->n_outputs; i++)
    reading =
        node->outputs[i]->output_uses > 0 ? READ : MAX(reading, readings[node->outputs[i]->id]);
  return reading;
}

void tdl_graph_allow_half(TdlGraph *graph) {
  g_autofree Reading *readings = g_new0(Reading, graph->values->len);
  for (TdlNode *node = graph->last; node != NULL; node = node->previous) {
    Reading reading = reading_of(node, readings);
    const gboolean is_layer = tdl_node_macs(node) > 0;
    node->allows_half = !is_layer || reading == UNREAD ||
                        (reading == READ_IN_A_SUM && output_channels(node) > MOST_BOX_NUMBERS);
    if (is_layer && !takes_expectation(node))
      continue;
    if (adds_two_results(node))
      reading = MIN(reading, READ_IN_A_SUM);
    for (guint i = 0; i < node->n_inputs; i++)
      if (node->inputs[i] != NULL)
        readings[node->inputs[i]->id] = MAX(readings[node->inputs[i]->id], reading);
  }
}
