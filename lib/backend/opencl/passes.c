/* Which nodes the back end takes, and the passes that leave them as its kernels want them. */
#include "compile/passes/passes.h"
#include "backend/opencl/generator.h"
#include "backend/opencl/rules.h"
#include "compile/match.h"

/* A pool visits its whole window, padding and all. */
#define MOST_OVERHANG 64
/* What fits in private memory, and in local memory. */
#define LARGEST_HEAD 256
#define LARGEST_TOP_K 1024
#define ONLY_REALS "it computes only on float32 and quantised values"

static gboolean has_elements(const TdlValue *value) {
  return tdl_type_bytes(&value->type) > 0;
}

static gboolean is_real(const TdlValue *value) {
  return tdl_is_float(value) || (tdl_type_is_quantized(&value->type) && value->channels == NULL &&
                                 tdl_dtype_size(value->type.dtype) <= 2);
}

static gboolean dequantizes_constant(const TdlNode *node) {
  return node != NULL && (node->op == TDL_OP_DEQUANTIZE || node->op == TDL_OP_CAST) &&
         tdl_value_is_constant(node->inputs[0]) && tdl_is_float(node->outputs[0]);
}

static gboolean is_fixed(const TdlValue *value) {
  return value == NULL || tdl_value_is_constant(value) || dequantizes_constant(value->producer);
}

static gboolean moves_plainly(const TdlNode *node) {
  for (guint i = 0; i < node->n_inputs; i++)
    if (!tdl_same_elements(&node->inputs[i]->type, &node->outputs[0]->type) ||
        node->inputs[i]->channels != NULL)
      return FALSE;
  return TRUE;
}

static const char *unless(gboolean taken, const char *reason) {
  return taken ? NULL : reason;
}

static const char *refuses_types(const TdlNode *node) {
  return unless(tdl_all_values(node, is_real), ONLY_REALS);
}

static const char *refuses_layer(const TdlNode *node) {
  const TdlValue *residual = tdl_node_input(node, 3);
  if (!is_fixed(node->inputs[1]) || !is_fixed(tdl_node_input(node, 2)))
    return "its weights and bias must be constant";
  if (tdl_cl_sums_integers(node) || tdl_cl_computed_quant(node) != NULL)
    return unless(tdl_cl_sums_steps(node), "its sums of integers may be too large");
  return unless(is_real(node->inputs[0]) && is_real(node->outputs[0]) &&
                    (residual == NULL || is_real(residual)),
                ONLY_REALS);
}

static const char *refuses_pool(const TdlNode *node) {
  for (int axis = 0; axis < 2; axis++)
    if (node->attrs.pool.size[axis] - MOST_OVERHANG > node->inputs[0]->type.shape.dims[2 + axis])
      return "its window is far larger than its input";
  return refuses_types(node);
}

static gboolean is_plain(const TdlValue *value) {
  return !tdl_dtype_is_float(value->type.dtype) && !tdl_type_is_quantized(&value->type);
}

gboolean tdl_cl_is_logic(const TdlNode *node) {
  const TdlDType x = node->inputs[0]->type.dtype, y = node->outputs[0]->type.dtype;
  switch (node->op) {
  case TDL_OP_WHERE:
    return y != TDL_I64;
  case TDL_OP_CAST:
    return x != TDL_I64 && y != TDL_I64 && y != TDL_F32;
  case TDL_OP_BINARY:
    return node->attrs.binary >= TDL_BINARY_EQUAL && node->activation.kind == TDL_UNARY_NONE &&
           x != TDL_I64 && node->inputs[1]->type.dtype != TDL_I64;
  default:
    return node->op == TDL_OP_UNARY && node->attrs.unary.kind == TDL_UNARY_NOT && x == TDL_BOOL;
  }
}

static gboolean keeps_integers(TdlUnaryKind kind) {
  return kind <= TDL_UNARY_CLIP || (kind >= TDL_UNARY_NEG && kind <= TDL_UNARY_ROUND) ||
         kind == TDL_UNARY_NOT;
}

gboolean tdl_cl_is_integer_arithmetic(const TdlNode *node) {
  if (tdl_cl_is_logic(node))
    return FALSE;
  if (node->op == TDL_OP_CAST)
    return !tdl_dtype_is_float(node->outputs[0]->type.dtype);
  if (node->op == TDL_OP_BINARY)
    return tdl_all_values(node, is_plain) && node->attrs.binary != TDL_BINARY_POW &&
           keeps_integers(node->activation.kind);
  return (node->op == TDL_OP_WHERE ||
          (node->op == TDL_OP_UNARY && keeps_integers(node->attrs.unary.kind))) &&
         tdl_all_values(node, is_plain);
}

static gboolean is_number(const TdlValue *value) {
  return is_real(value) || is_plain(value);
}

static const char *refuses_element_wise(const TdlNode *node) {
  if (node->op == TDL_OP_CAST)
    return unless(node->inputs[0]->type.dtype != TDL_F16 && node->outputs[0]->type.dtype != TDL_F16,
                  "it does not cast float16");
  if (tdl_cl_is_integer_arithmetic(node) ||
      (tdl_cl_is_logic(node) && tdl_all_values(node, is_number)))
    return NULL;
  return tdl_all_values(node, is_plain) ? "it has no such function of plain integers"
                                        : refuses_types(node);
}

static gboolean passes_elements_on(const TdlNode *node) {
  return tdl_same_elements(&node->inputs[0]->type, &node->outputs[0]->type) &&
         node->inputs[0]->channels == NULL;
}

static const char *refuses_ranking(const TdlNode *node) {
  const TdlValue *x = node->inputs[0];
  if (!is_number(x) || x->type.dtype == TDL_I64)
    return "it ranks neither float16 nor int64";
  if (node->op == TDL_OP_TOP_K && node->attrs.top_k.k > LARGEST_TOP_K)
    return "its k is above " G_STRINGIFY(LARGEST_TOP_K);
  return unless(node->op != TDL_OP_TOP_K || passes_elements_on(node), "it changes the scale");
}

static const char *refuses_attention(const TdlNode *node) {
  const int last = node->outputs[0]->type.shape.rank - 1;
  return MAX(node->inputs[0]->type.shape.dims[last], node->outputs[0]->type.shape.dims[last]) >
                 LARGEST_HEAD
             ? "its heads are larger than " G_STRINGIFY(LARGEST_HEAD)
             : refuses_types(node);
}

const char *tdl_cl_refuses(const TdlGraph *graph, const TdlNode *node) {
  if (!tdl_all_values(node, has_elements))
    return "it has an empty tensor";
  if (dequantizes_constant(node))
    return NULL;
  switch (node->op) {
  case TDL_OP_CONV:
  case TDL_OP_CONV_TRANSPOSE:
  case TDL_OP_DENSE:
    return refuses_layer(node);
  case TDL_OP_POOL:
    return refuses_pool(node);
  case TDL_OP_RESIZE:
    return node->attrs.resize.coordinates == TDL_COORDINATES_TF_CROP_AND_RESIZE
               ? "it has no kernel that crops and resizes"
               : refuses_types(node);
  case TDL_OP_RESHAPE:
  case TDL_OP_TRANSPOSE:
  case TDL_OP_SLICE:
  case TDL_OP_EXPAND:
  case TDL_OP_CONCAT:
    return moves_plainly(node) ? NULL : refuses_types(node);
  case TDL_OP_MATMUL:
  case TDL_OP_GRID_SAMPLE:
  case TDL_OP_QUANTIZE:
  case TDL_OP_DEQUANTIZE:
  case TDL_OP_PAD:
  case TDL_OP_SOFTMAX:
  case TDL_OP_NORMALIZE:
  case TDL_OP_REDUCE:
    return refuses_types(node);
  case TDL_OP_UNARY:
  case TDL_OP_BINARY:
  case TDL_OP_WHERE:
  case TDL_OP_CAST:
    return refuses_element_wise(node);
  case TDL_OP_GATHER:
  case TDL_OP_GATHER_ELEMENTS:
  case TDL_OP_GATHER_ND:
    return unless(passes_elements_on(node), "it changes the scale");
  case TDL_OP_ARG_REDUCE:
  case TDL_OP_TOP_K:
    return refuses_ranking(node);
  case TDL_OP_ATTENTION:
    return refuses_attention(node);
  case TDL_OP_LOOKUP:
    return unless(tdl_value_is_constant(node->inputs[1]), "its table must be constant");
  case TDL_OP_DYNAMIC_QUANTIZE:
  case TDL_OP_REINTERPRET:
    return NULL;
  default:
    return "it has no kernel for this operator";
  }
}

gboolean tdl_cl_is_element_wise(const TdlNode *node) {
  return (node->op == TDL_OP_UNARY || node->op == TDL_OP_BINARY || node->op == TDL_OP_CAST ||
          node->op == TDL_OP_QUANTIZE || node->op == TDL_OP_DEQUANTIZE ||
          node->op == TDL_OP_DYNAMIC_QUANTIZE || node->op == TDL_OP_LOOKUP ||
          node->op == TDL_OP_WHERE) &&
         !tdl_cl_is_integer_arithmetic(node);
}

gboolean tdl_cl_takes_followers(const TdlNode *node) {
  const TdlMethod method = tdl_cl_method(node);
  /* A register holds only 32 bits of an int64. */
  return method != TDL_METHOD_VIEW && method != TDL_METHOD_CONCAT && node->n_outputs == 1 &&
         (node->outputs[0]->type.dtype != TDL_I64 || node->op == TDL_OP_ARG_REDUCE);
}

TdlMethod tdl_cl_method(const TdlNode *node) {
  if (tdl_cl_is_element_wise(node) || tdl_cl_is_integer_arithmetic(node))
    return TDL_METHOD_ELEMENT_WISE;
  switch (node->op) {
  case TDL_OP_CONV:
  case TDL_OP_CONV_TRANSPOSE:
  case TDL_OP_POOL:
  case TDL_OP_RESIZE:
    return TDL_METHOD_LAYER;
  case TDL_OP_PAD:
  case TDL_OP_GATHER:
  case TDL_OP_GATHER_ELEMENTS:
  case TDL_OP_GATHER_ND:
    return TDL_METHOD_ELEMENT_WISE;
  case TDL_OP_MATMUL:
    return TDL_METHOD_MATMUL;
  case TDL_OP_ATTENTION:
    return TDL_METHOD_ATTENTION;
  case TDL_OP_GRID_SAMPLE:
    return TDL_METHOD_GRID_SAMPLE;
  case TDL_OP_TOP_K:
    return TDL_METHOD_TOP_K;
  case TDL_OP_CONCAT:
    return TDL_METHOD_CONCAT;
  case TDL_OP_SOFTMAX:
  case TDL_OP_NORMALIZE:
  case TDL_OP_REDUCE:
  case TDL_OP_ARG_REDUCE:
    return TDL_METHOD_ALONG_AXES;
  default:
    return TDL_METHOD_VIEW;
  }
}

/* TensorFlow Lite rounds a mean otherwise than the pool that it would become. */
static TdlValue *idioms(TdlGraph *graph, TdlNode *node) {
  if (node->op == TDL_OP_REDUCE && node->arithmetic == TDL_ARITHMETIC_TFLITE &&
      tdl_all_values(node, tdl_is_quantized_byte))
    return NULL;
  return tdl_rule_idioms(graph, node);
}

static TdlValue *fold_weights(TdlGraph *graph, TdlNode *node) {
  if (!dequantizes_constant(node))
    return NULL;
  return node->op == TDL_OP_CAST ? tdl_add_cast(graph, node->inputs[0], TDL_F32)
                                 : tdl_fold_to_constant(graph, node->outputs[0]);
}

static void lower(TdlGraph *graph, TdlOp op) {
  for (TdlNode *node = graph->first, *next; node != NULL; node = next) {
    next = node->next;
    if (node->op == op)
      tdl_graph_lower_node(graph, node);
  }
}

/* A matrix product with constant weights becomes a dense layer, and that a convolution. */
static void lower_matmul(TdlGraph *graph) {
  lower(graph, TDL_OP_MATMUL);
}

static void lower_dense(TdlGraph *graph) {
  lower(graph, TDL_OP_DENSE);
}

/* Products that cannot be summed in steps are summed in float32. */
static TdlValue *widen(TdlGraph *graph, TdlNode *node) {
  const gboolean is_product = tdl_has_weights(node) || node->op == TDL_OP_MATMUL;
  if (!is_product || tdl_cl_sums_steps(node) ||
      (tdl_is_float(node->inputs[0]) && tdl_is_float(node->inputs[1])))
    return NULL;
  return tdl_compute_in_float(graph, node);
}

static TdlValue *attention(TdlGraph *graph, TdlNode *node) {
  TdlValue *fused = tdl_rule_attention(graph, node);
  const TdlNode *turn = tdl_made_by(fused, TDL_OP_TRANSPOSE);
  const TdlNode *made = tdl_made_by(turn != NULL ? turn->inputs[0] : fused, TDL_OP_ATTENTION);
  return made != NULL && refuses_attention(made) == NULL ? fused : NULL;
}

/* What a pass could not bring into shape, such as weights past the budget for folding. */
static void check_nodes(TdlGraph *graph) {
  TDL_FOR_EACH_NODE (node, graph) {
    const char *reason = node->op == TDL_OP_DENSE || dequantizes_constant(node)
                             ? "its weights are too large to be prepared"
                             : tdl_cl_refuses(graph, node);
    if (reason != NULL)
      tdl_graph_fail(graph, TIDLINFER_ERROR_UNSUPPORTED, "OpenCL cannot run %s node \"%s\": %s",
                     tdl_op_name(node->op), node->name, reason);
  }
}

gboolean tdl_cl_run_passes(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  static const TdlPass passes[] = {
      {"idioms", idioms},
      {"part-of-concat", tdl_cl_rule_part_of_concat},
      {"softmax-guard", tdl_rule_softmax_guard},
      {"fuse-quantization", tdl_rule_fuse_quantization},
      {"integer-products", tdl_cl_rule_integer_products},
      {"share-scales", tdl_cl_rule_share_scales},
      {"range-in-parts", tdl_cl_rule_range_in_parts},
      {"fold-weights", fold_weights},
      {"lower-matmul", .run = lower_matmul},
      {"fold-bias", tdl_rule_fold_affine},
      {"attention", attention},
      {"weighted-samples", tdl_rule_weighted_samples},
      {"join-dense", .run = tdl_cl_pass_join_dense},
      {"lower-dense", .run = lower_dense},
      {"plain-convolutions", tdl_rule_plain_convolutions},
      {"plain-moves", tdl_rule_plain_moves},
      {"absorb-input", tdl_rule_absorb_input},
      {"widen", widen},
      {"boundary", .run = tdl_pass_boundary},
      {"tables", .run = tdl_pass_tables},
      {"before-views", tdl_cl_rule_before_views},
  };
  if (!tdl_run_passes(graph, passes, G_N_ELEMENTS(passes), options, error))
    return FALSE;
  check_nodes(graph);
  return tdl_graph_check(graph, error);
}
