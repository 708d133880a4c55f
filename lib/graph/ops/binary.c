/* Operators that combine broadcast elements. */
#include "graph/ops/fixed_point.h"
#include "graph/ops/op.h"

const char *tdl_binary_name(TdlBinaryKind kind) {
  static const char *const names[] = {
      "add", "sub",       "mul",       "div",  "min",   "max",       "prelu", "squared_difference",
      "pow", "floor_div", "floor_mod", "fmod", "equal", "not_equal", "less",  "less_equal",
      "and", "or"};
  G_STATIC_ASSERT(G_N_ELEMENTS(names) == TDL_N_BINARIES);
  return names[kind];
}

float tdl_binary_apply(TdlBinaryKind kind, float a, float b) {
  switch (kind) {
  case TDL_BINARY_ADD:
    return a + b;
  case TDL_BINARY_SUB:
    return a - b;
  case TDL_BINARY_MUL:
    return a * b;
  case TDL_BINARY_DIV:
    return a / b;
  case TDL_BINARY_MIN:
    return a < b || isnan(a) ? a : b;
  case TDL_BINARY_MAX:
    return a > b || isnan(a) ? a : b;
  case TDL_BINARY_PRELU:
    return a < 0 ? a * b : a;
  case TDL_BINARY_SQUARED_DIFFERENCE:
    return (a - b) * (a - b);
  case TDL_BINARY_POW:
    return powf(a, b);
  case TDL_BINARY_FLOOR_DIV:
    return floorf(a / b);
  case TDL_BINARY_FLOOR_MOD: {
    const float rest = fmodf(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
  case TDL_BINARY_FMOD:
    return fmodf(a, b);
  case TDL_BINARY_EQUAL:
    return a == b;
  case TDL_BINARY_NOT_EQUAL:
    return a != b;
  case TDL_BINARY_LESS:
    return a < b;
  case TDL_BINARY_LESS_EQUAL:
    return a <= b;
  case TDL_BINARY_AND:
    return a != 0 && b != 0;
  default:
    return a != 0 || b != 0;
  }
}

static gint64 wrapping_product(gint64 a, gint64 b) {
  return (gint64)((guint64)a * (guint64)b);
}

static gint64 integer_power(gint64 base, gint64 exponent) {
  if (exponent < 0)
    return base == 1 || base == -1 ? (exponent % 2 != 0 ? base : 1) : 0;
  gint64 result = 1;
  for (; exponent > 0; exponent /= 2, base = wrapping_product(base, base))
    if (exponent % 2 != 0)
      result = wrapping_product(result, base);
  return result;
}

static gint64 divide_integers(TdlBinaryKind kind, gint64 a, gint64 b) {
  if (b == 0)
    return 0;
  /* The lowest integer over -1 would trap. */
  const gint64 quotient = b == -1 ? wrapping_product(a, b) : a / b, rest = b == -1 ? 0 : a % b;
  const gboolean rounded_up = rest != 0 && (rest < 0) != (b < 0);
  if (kind == TDL_BINARY_DIV || kind == TDL_BINARY_FLOOR_DIV)
    return quotient - (kind == TDL_BINARY_FLOOR_DIV && rounded_up);
  return kind == TDL_BINARY_FLOOR_MOD && rounded_up ? rest + b : rest;
}

gint64 tdl_binary_apply_to_integers(TdlBinaryKind kind, gint64 a, gint64 b) {
  const gint64 difference = (gint64)((guint64)a - (guint64)b);
  switch (kind) {
  case TDL_BINARY_ADD:
    return (gint64)((guint64)a + (guint64)b);
  case TDL_BINARY_SUB:
    return difference;
  case TDL_BINARY_MUL:
    return wrapping_product(a, b);
  case TDL_BINARY_MIN:
    return MIN(a, b);
  case TDL_BINARY_MAX:
    return MAX(a, b);
  case TDL_BINARY_PRELU:
    return a < 0 ? wrapping_product(a, b) : a;
  case TDL_BINARY_SQUARED_DIFFERENCE:
    return wrapping_product(difference, difference);
  case TDL_BINARY_POW:
    return integer_power(a, b);
  case TDL_BINARY_EQUAL:
    return a == b;
  case TDL_BINARY_NOT_EQUAL:
    return a != b;
  case TDL_BINARY_LESS:
    return a < b;
  case TDL_BINARY_LESS_EQUAL:
    return a <= b;
  case TDL_BINARY_AND:
    return a != 0 && b != 0;
  case TDL_BINARY_OR:
    return a != 0 || b != 0;
  default:
    return divide_integers(kind, a, b);
  }
}

static const char *infer_binary(const TdlNodeSpec *spec, TdlType *result) {
  const TdlBinaryKind kind = spec->attrs.binary;
  if ((guint)kind >= TDL_N_BINARIES)
    return "the function is unknown";
  const TdlType b = tdl_computed_type(spec->inputs[1]);
  *result = tdl_computed_type(spec->inputs[0]);
  if (kind != TDL_BINARY_POW && !tdl_type_widen(result, &b))
    return "the element types differ";
  if (kind >= TDL_BINARY_EQUAL)
    result->dtype = TDL_BOOL;
  return tdl_shape_broadcast(&result->shape, &b.shape, &result->shape)
             ? NULL
             : "the shapes do not broadcast";
}

/* TensorFlow Lite's 8-bit sum, difference, product and PReLU. */
typedef struct {
  TdlMultiplier a, b, result;
} FixedPoint;

/* The headroom that the operands of a sum get before they are brought to one scale. */
#define SUM_HEADROOM 0x1p20

static FixedPoint fixed_point_for(TdlBinaryKind kind, float a, float b, float result) {
  if (kind == TDL_BINARY_MUL || kind == TDL_BINARY_PRELU)
    return (FixedPoint){.a = tdl_multiplier(a / result), .result = tdl_multiplier(a * b / result)};
  const double common = 2.0 * MAX(a, b);
  return (FixedPoint){tdl_multiplier(a / common), tdl_multiplier(b / common),
                      tdl_multiplier(common / (SUM_HEADROOM * result))};
}

static double apply_in_fixed_point(TdlBinaryKind kind, const FixedPoint *scales, double a,
                                   double b) {
  if (kind == TDL_BINARY_PRELU && a >= 0)
    return tdl_rescale(a, scales->a);
  if (kind == TDL_BINARY_MUL || kind == TDL_BINARY_PRELU)
    return tdl_rescale(a * b, scales->result);
  a = tdl_rescale(a * SUM_HEADROOM, scales->a);
  b = tdl_rescale(b * SUM_HEADROOM, scales->b);
  return tdl_rescale(kind == TDL_BINARY_ADD ? a + b : a - b, scales->result);
}

static TdlWalk broadcast_walk(const TdlNode *node, const TdlTensor *inputs,
                              const TdlTensor *output) {
  TdlWalk walk = {output->type.shape};
  for (guint i = 0; i < node->n_inputs; i++)
    tdl_walk_track(&walk, &inputs[i].type.shape);
  return walk;
}

static void evaluate_binary(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  const TdlBinaryKind kind = node->attrs.binary;
  const TdlUnary *activation = &node->activation;
  const TdlElements a = tdl_input_elements(node, inputs, 0),
                    b = tdl_input_elements(node, inputs, 1);
  const TdlElements y = tdl_output_elements(node, output);
  const gboolean fixed = (kind <= TDL_BINARY_MUL || kind == TDL_BINARY_PRELU) &&
                         tdl_unary_is_clamp(activation) && tdl_elements_are_fixed_point(&a) &&
                         tdl_elements_are_fixed_point(&b) && tdl_elements_are_fixed_point(&y);
  const FixedPoint scales =
      fixed ? fixed_point_for(kind, a.quant.scale, b.quant.scale, y.quant.scale) : (FixedPoint){0};
  TdlWalk walk = broadcast_walk(node, inputs, output);
  gsize index = 0;
  do {
    const gsize i = walk.offset[0], j = walk.offset[1];
    if (fixed) {
      const double steps =
          apply_in_fixed_point(kind, &scales, tdl_get_steps(&a, i), tdl_get_steps(&b, j));
      tdl_set_clamped_steps(&y, index++, steps, activation);
    } else if (tdl_elements_are_plain(&a)) {
      /* Only a power can mix an integer with a real number. */
      const gint64 value =
          tdl_elements_are_plain(&b)
              ? tdl_binary_apply_to_integers(kind, tdl_get_int(&a, i), tdl_get_int(&b, j))
              : tdl_saturate(pow(tdl_get_real(&a, i), tdl_get_real(&b, j)), y.dtype);
      tdl_set_int(&y, index++, tdl_unary_apply_to_integer(activation, value, y.dtype));
    } else {
      const float value = tdl_binary_apply(kind, tdl_get_real(&a, i), tdl_get_real(&b, j));
      tdl_set_real(&y, index++, tdl_unary_apply(activation, value));
    }
  } while (tdl_walk_next(&walk));
}

static const char *infer_where(const TdlNodeSpec *spec, TdlType *result) {
  const TdlType *condition = &spec->inputs[0]->type, other = tdl_moved_type(spec->inputs[2]);
  *result = tdl_moved_type(spec->inputs[1]);
  if (condition->dtype != TDL_BOOL)
    return "the condition must be bool";
  if (!tdl_type_widen(result, &other))
    return "the element types differ";
  return tdl_shape_broadcast(&result->shape, &other.shape, &result->shape) &&
                 tdl_shape_broadcast(&result->shape, &condition->shape, &result->shape)
             ? NULL
             : "the shapes do not broadcast";
}

static void evaluate_where(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  const TdlElements y = tdl_output_elements(node, output);
  TdlElements operands[3];
  for (guint i = 0; i < 3; i++)
    operands[i] = tdl_input_elements(node, inputs, i);
  TdlWalk walk = broadcast_walk(node, inputs, output);
  gsize index = 0;
  do {
    const int chosen = tdl_get_int(&operands[0], walk.offset[0]) != 0 ? 1 : 2;
    tdl_copy_elements(&y, index++, &operands[chosen], walk.offset[chosen], 1);
  } while (tdl_walk_next(&walk));
}

const TdlOpInfo tdl_op_binary = {
    .name = "binary",
    .min_inputs = 2,
    .max_inputs = 2,
    .n_outputs = 1,
    .infer = infer_binary,
    .evaluate = evaluate_binary,
    .takes_activation = TRUE,
};

const TdlOpInfo tdl_op_where = {
    .name = "where",
    .min_inputs = 3,
    .max_inputs = 3,
    .n_outputs = 1,
    .infer = infer_where,
    .evaluate = evaluate_where,
};
