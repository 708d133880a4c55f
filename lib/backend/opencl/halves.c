/* Chooses what is held in float16, where the graph allows it.
 *
 * Kernels notice a value that is too large, and overflow.c then runs the frames in float32. Nothing
 * notices one that is too small, so what is likely to be small stays in float32 from the start. */
#include "backend/opencl/generator.h"
#include "compile/match.h"

/* Devices may take a float16 under 2^-14 for zero. A tensor whose usual size is under the first of
 * these would lose too much by that, and so would a layer with a weight over the second. */
#define LEAST_SIZE 0x1p-7
#define LARGEST_WEIGHT 64
/* Larger biases, as a root mean square and alone, cancel large sums, whose rounding would drown
 * what is left. */
#define LARGEST_USUAL_BIAS 8
#define LARGEST_BIAS 32
/* Layers with fewer read pictures or coordinates, whose small differences count. */
#define FEWEST_INPUTS 16
#define USUAL_STEPS 32

typedef struct {
  double size;           /* A guess at its root mean square, and at most 1. */
  gboolean is_wild;      /* Huge weights made it, so its channels may be far apart in size. */
  gboolean wanted;       /* It leads to a layer that takes float16. */
  gboolean exact;        /* It leads, with no layer in between, to what needs float32. */
  gboolean refused;      /* It must not be stored in float16. */
  gboolean takes_halves; /* Its producer is a layer that does. */
  guint owner;           /* A value that shares its memory, or itself. */
} Facts;

typedef struct {
  double mean_square, largest;
} Sizes;

static Sizes measure(const TdlValue *constant) {
  Sizes sizes = {0};
  if (constant == NULL || !tdl_is_float(constant))
    return sizes;
  const float *data = tdl_value_tensor(constant).data;
  const gsize count = tdl_shape_count(&constant->type.shape);
  for (gsize i = 0; i < count; i++) {
    sizes.mean_square += (double)data[i] * data[i];
    sizes.largest = MAX(sizes.largest, fabsf(data[i]));
  }
  sizes.mean_square /= (double)MAX(count, 1);
  return sizes;
}

static double size_of(const Facts *facts, const TdlValue *value) {
  if (tdl_type_is_quantized(&value->type))
    return value->type.quant.scale * USUAL_STEPS;
  if (!tdl_is_float(value))
    return 1;
  return tdl_value_is_constant(value) ? sqrt(measure(value).mean_square) : facts[value->id].size;
}

static gboolean shares_memory(const TdlNode *node) {
  return tdl_cl_method(node) == TDL_METHOD_VIEW || tdl_cl_method(node) == TDL_METHOD_CONCAT;
}

static gboolean is_activation(TdlUnaryKind kind) {
  return kind == TDL_UNARY_CLIP || kind == TDL_UNARY_LEAKY_RELU || kind == TDL_UNARY_SILU ||
         kind == TDL_UNARY_HARD_SWISH || kind == TDL_UNARY_GELU || kind == TDL_UNARY_GELU_TANH ||
         kind == TDL_UNARY_MISH || kind == TDL_UNARY_ELU || kind == TDL_UNARY_SIGMOID ||
         kind == TDL_UNARY_HARD_SIGMOID || kind == TDL_UNARY_TANH;
}

/* Whether rounding a node's inputs does about as little harm as rounding its output. */
static gboolean is_gentle(const TdlNode *node) {
  if (node->op == TDL_OP_UNARY)
    return is_activation(node->attrs.unary.kind);
  if (node->op == TDL_OP_BINARY)
    return node->attrs.binary == TDL_BINARY_ADD || node->attrs.binary == TDL_BINARY_MUL ||
           node->attrs.binary == TDL_BINARY_PRELU;
  return shares_memory(node) || node->op == TDL_OP_POOL || node->op == TDL_OP_RESIZE ||
         node->op == TDL_OP_PAD || node->op == TDL_OP_QUANTIZE;
}

static gboolean is_product(const TdlNode *node) {
  return tdl_has_weights(node) || node->op == TDL_OP_MATMUL || node->op == TDL_OP_ATTENTION;
}

/* Whether a node's kernel writes through tdl_cl_store(). */
static gboolean can_store_halves(const TdlNode *node) {
  return is_gentle(node) || is_product(node) || tdl_cl_is_element_wise(node) ||
         node->op == TDL_OP_NORMALIZE || node->op == TDL_OP_SOFTMAX;
}

static void weigh_layer(Facts *facts, const TdlNode *node) {
  Facts *result = &facts[node->outputs[0]->id];
  const TdlValue *x = node->inputs[0], *weights = node->inputs[1];
  const Sizes sizes = measure(weights), biases = measure(tdl_node_input(node, 2));
  const double depth = (double)tdl_shape_span(&weights->type.shape, 1, weights->type.shape.rank);
  const double gain = tdl_is_float(weights) ? sqrt(sizes.mean_square * depth) : 1;
  result->size = size_of(facts, x) * gain + sqrt(biases.mean_square);
  result->is_wild = !(sizes.largest <= LARGEST_WEIGHT && isfinite(gain));
  const gboolean cancels =
      sqrt(biases.mean_square) > LARGEST_USUAL_BIAS || biases.largest > LARGEST_BIAS;
  result->takes_halves = node->allows_half && tdl_is_float(x) && !cancels && !result->is_wild &&
                         !facts[x->id].is_wild && size_of(facts, x) >= LEAST_SIZE &&
                         x->type.shape.dims[1] >= FEWEST_INPUTS;
}

static double guess_size(const Facts *facts, const TdlNode *node) {
  double size = size_of(facts, node->inputs[0]);
  if (node->op == TDL_OP_NORMALIZE)
    return tdl_node_input(node, 1) != NULL ? size_of(facts, node->inputs[1]) : 1;
  if (node->op == TDL_OP_SOFTMAX ||
      (node->op == TDL_OP_UNARY && (node->attrs.unary.kind == TDL_UNARY_SIGMOID ||
                                    node->attrs.unary.kind == TDL_UNARY_HARD_SIGMOID)))
    return 1;
  if (node->op == TDL_OP_ATTENTION)
    return size_of(facts, node->inputs[2]);
  for (guint i = 1; node->op == TDL_OP_CONCAT && i < node->n_inputs; i++)
    size = fmin(size, size_of(facts, node->inputs[i]));
  if (node->op != TDL_OP_BINARY && node->op != TDL_OP_MATMUL)
    return size;
  const double other = size_of(facts, node->inputs[1]);
  if (node->op == TDL_OP_MATMUL || node->attrs.binary == TDL_BINARY_MUL)
    return size * other;
  return node->attrs.binary == TDL_BINARY_DIV ? size / other : fmax(size, other);
}

static gboolean stays_wild(const Facts *facts, const TdlNode *node) {
  const TdlUnary *unary = node->op == TDL_OP_UNARY ? &node->attrs.unary : &node->activation;
  if (node->op == TDL_OP_SOFTMAX || node->op == TDL_OP_NORMALIZE ||
      (unary->kind == TDL_UNARY_CLIP && unary->alpha >= -LARGEST_WEIGHT &&
       unary->beta <= LARGEST_WEIGHT))
    return FALSE;
  gboolean is_wild = facts[node->outputs[0]->id].is_wild;
  for (guint i = 0; i < node->n_inputs && !tdl_has_weights(node); i++)
    is_wild |= node->inputs[i] != NULL && facts[node->inputs[i]->id].is_wild;
  return is_wild;
}

static guint owner_of(Facts *facts, guint id) {
  while (facts[id].owner != id)
    id = facts[id].owner = facts[facts[id].owner].owner;
  return id;
}

static void look_forward(Facts *facts, const TdlNode *node) {
  Facts *result = &facts[node->outputs[0]->id];
  if (tdl_has_weights(node)) {
    weigh_layer(facts, node);
  } else {
    result->size = guess_size(facts, node);
    result->takes_halves = is_product(node) && node->allows_half;
  }
  result->size = MIN(result->size, 1);
  result->is_wild = stays_wild(facts, node);
  result->refused = result->is_wild || !(result->size >= LEAST_SIZE) || !can_store_halves(node) ||
                    !tdl_is_float(node->outputs[0]);
  for (guint i = 0; shares_memory(node) && i < node->n_inputs; i++)
    facts[owner_of(facts, node->inputs[i]->id)].owner = owner_of(facts, node->outputs[0]->id);
}

static void look_back(Facts *facts, const TdlNode *node) {
  Facts *result = &facts[node->outputs[0]->id];
  result->exact |= node->outputs[0]->output_uses > 0 && tdl_is_float(node->outputs[0]);
  for (guint i = 0; i < node->n_inputs; i++) {
    if (node->inputs[i] == NULL)
      continue;
    Facts *input = &facts[node->inputs[i]->id];
    if (!is_product(node)) {
      input->exact |= result->exact || !is_gentle(node);
      input->wanted |= result->wanted;
    } else if (i < 3 && result->takes_halves) {
      input->wanted = TRUE;
    } else {
      /* A head's input, a mask, or a residual. */
      input->refused = TRUE;
    }
  }
}

guint8 *tdl_cl_choose_halves(const TdlGraph *graph, TdlClStyle style) {
  const guint count = graph->values->len;
  guint8 *uses = g_new0(guint8, count);
  gboolean is_allowed = FALSE;
  TDL_FOR_EACH_NODE (node, graph)
    is_allowed |= node->allows_half;
  if (!is_allowed || !style.stores_halves)
    return uses;

  g_autofree Facts *facts = g_new(Facts, count);
  for (guint id = 0; id < count; id++)
    facts[id] = (Facts){1, .refused = TRUE, .owner = id};
  TDL_FOR_EACH_NODE (node, graph)
    look_forward(facts, node);
  for (const TdlNode *node = graph->last; node != NULL; node = node->previous)
    look_back(facts, node);
  for (guint id = 0; id < count; id++) {
    Facts *owner = &facts[owner_of(facts, id)];
    owner->wanted |= facts[id].wanted;
    owner->refused |= facts[id].refused || facts[id].exact;
  }
  for (guint id = 0; id < count; id++) {
    const Facts *owner = &facts[owner_of(facts, id)];
    uses[id] = (owner->wanted && !owner->refused ? TDL_CL_STORED_IN_HALVES : 0) |
               (facts[id].takes_halves ? TDL_CL_MADE_OF_HALVES : 0);
  }
  return uses;
}
