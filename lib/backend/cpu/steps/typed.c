/* The step for element-wise operators that the vector kernels lack; see portable/typed_rows.h. */
#include "backend/cpu/builder.h"
#include "backend/cpu/portable/typed_rows.h"
#include "backend/cpu/steps/row_loop.h"
#include "compile/match.h"

typedef struct {
  TdlStep step;
  TdlRowLoop loop;
  TdlTypedOp op;
} TypedStep;

static void run_rows(const TdlStep *step, const TdlRowArgs *args) {
  tdl_typed_rows(args, &((const TypedStep *)step)->op);
}

static void run_typed(const TdlStep *step, const TdlShare *share) {
  tdl_row_loop_run(&((const TypedStep *)step)->loop, share, run_rows, step);
}

static gboolean is_not_half(const TdlValue *value) {
  return value->type.dtype != TDL_F16 && value->channels == NULL;
}

static gboolean is_plain(const TdlValue *value) {
  return is_not_half(value) && !tdl_type_is_quantized(&value->type);
}

static gboolean is_integer(const TdlValue *value) {
  return is_plain(value) && !tdl_is_float(value);
}

gboolean tdl_has_typed_kernel(const TdlNode *node) {
  const TdlType *result = &node->outputs[0]->type;
  switch (node->op) {
  case TDL_OP_CAST:
    return tdl_all_values(node, is_not_half);
  case TDL_OP_WHERE:
    return tdl_all_values(node, is_not_half) && tdl_same_elements(&node->inputs[1]->type, result) &&
           tdl_same_elements(&node->inputs[2]->type, result);
  case TDL_OP_UNARY:
    return tdl_all_values(node, is_integer);
  case TDL_OP_BINARY:
    if (!tdl_all_values(node, is_plain))
      return FALSE;
    if (tdl_is_float(node->outputs[0]))
      return !tdl_binary_has_kernel(node->attrs.binary);
    return node->activation.kind == TDL_UNARY_NONE &&
           (node->inputs[0]->type.dtype == node->inputs[1]->type.dtype ||
            (node->attrs.binary == TDL_BINARY_POW && is_integer(node->inputs[1])));
  default:
    return FALSE;
  }
}

void tdl_add_typed_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  const TdlView output = tdl_builder_view(builder, node->outputs[0]);
  TdlView inputs[3];
  for (guint i = 0; i < node->n_inputs; i++)
    inputs[i] = tdl_element_wise_operand(builder, node->inputs[i], &output, TRUE);
  /* A WHERE's condition comes first. */
  const guint a = node->op == TDL_OP_WHERE, b = node->n_inputs - 1;

  TypedStep *typed = tdl_builder_add_step(builder, sizeof *typed, run_typed);
  typed->loop = tdl_row_loop_of_three(&inputs[a], &inputs[b], &inputs[0], &output);
  typed->op =
      (TdlTypedOp){node->op, .a = node->inputs[a]->type.dtype, .b = node->inputs[b]->type.dtype,
                   .output = node->outputs[0]->type.dtype};
  const char *name = tdl_op_name(node->op);
  if (node->op == TDL_OP_UNARY) {
    typed->op.unary = node->attrs.unary;
    name = tdl_unary_name(node->attrs.unary.kind);
  } else if (node->op == TDL_OP_BINARY) {
    typed->op.binary = node->attrs.binary;
    typed->op.unary = node->activation;
    name = tdl_binary_name(node->attrs.binary);
  }
  tdl_builder_add_stage(builder, "%s_%s", name, tdl_dtype_name(typed->op.a));
  for (guint i = 0; i < node->n_inputs; i++)
    tdl_builder_use(builder, &inputs[i]);
  tdl_builder_use(builder, &output);
}
