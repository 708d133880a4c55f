/* Small questions that passes ask about values and nodes. */
#pragma once

#include <math.h>

#include "graph/build.h"
#include "graph/elements.h"

/* The value's producer, if it is an `op`. */
static inline TdlNode *tdl_made_by(const TdlValue *value, TdlOp op) {
  return value != NULL && value->producer != NULL && value->producer->op == op ? value->producer
                                                                               : NULL;
}

/* The same, if nothing but one node needs the value. */
static inline TdlNode *tdl_made_only_by(const TdlValue *value, TdlOp op) {
  return value != NULL && tdl_value_only_user(value) != NULL ? tdl_made_by(value, op) : NULL;
}

static inline gboolean tdl_is_float(const TdlValue *value) {
  return value->type.dtype == TDL_F32;
}

static inline gboolean tdl_is_quantized_byte(const TdlValue *value) {
  return tdl_type_is_quantized(&value->type) && tdl_dtype_size(value->type.dtype) == 1;
}

static inline gboolean tdl_is_unsigned_byte(const TdlValue *value) {
  return value->type.dtype == TDL_U8 && tdl_type_is_quantized(&value->type) && !value->channels;
}

static inline gboolean tdl_is_scalar_constant(const TdlValue *value) {
  return tdl_value_is_constant(value) && tdl_shape_count(&value->type.shape) == 1;
}

/* The real range of an activation that only clamps; FALSE for any other. */
static inline gboolean tdl_clamp_range(const TdlUnary *activation, float *min, float *max) {
  *min = activation->kind == TDL_UNARY_CLIP ? activation->alpha : -INFINITY;
  *max = activation->kind == TDL_UNARY_CLIP ? activation->beta : INFINITY;
  return (activation->kind == TDL_UNARY_CLIP || activation->kind == TDL_UNARY_NONE) && *min <= *max;
}

/* Whether a test holds for all of a node's inputs and for its first output. */
static inline gboolean tdl_all_values(const TdlNode *node, gboolean (*test)(const TdlValue *)) {
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] != NULL && !test(node->inputs[i]))
      return FALSE;
  return test(node->outputs[0]);
}

static inline gboolean tdl_has_weights(const TdlNode *node) {
  return node->op == TDL_OP_CONV || node->op == TDL_OP_CONV_TRANSPOSE || node->op == TDL_OP_DENSE;
}

/* Whether each element of the node's output is one of the first input's, or of a CONCAT's. */
static inline gboolean tdl_only_moves(const TdlNode *node) {
  switch (node->op) {
  case TDL_OP_RESHAPE:
  case TDL_OP_TRANSPOSE:
  case TDL_OP_SLICE:
  case TDL_OP_EXPAND:
  case TDL_OP_CONCAT:
  case TDL_OP_GATHER:
    return TRUE;
  case TDL_OP_RESIZE:
    return node->attrs.resize.mode == TDL_RESIZE_NEAREST &&
           node->attrs.resize.coordinates != TDL_COORDINATES_TF_CROP_AND_RESIZE;
  default:
    return FALSE;
  }
}

/* Adds `node` again with other inputs, and with `result` or else its natural type. */
static inline TdlValue *tdl_add_again(TdlGraph *graph, const TdlNode *node, TdlValue *const *inputs,
                                      const TdlType *result) {
  TdlNodeSpec spec = tdl_node_spec(node);
  spec.inputs = inputs;
  spec.result = result;
  return tdl_graph_add_node(graph, &spec);
}

/* A copy of the node's inputs, with room for the five that a CONV can have. */
static inline TdlValue **tdl_copy_inputs(const TdlNode *node) {
  TdlValue **inputs = g_new0(TdlValue *, MAX(node->n_inputs, 5));
  for (guint i = 0; i < node->n_inputs; i++)
    inputs[i] = node->inputs[i];
  return inputs;
}
