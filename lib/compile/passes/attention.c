/* Recognises attention among the operators that exporters spell it with. */
#include "compile/match.h"
#include "compile/passes/passes.h"

static gboolean is_all_zeros(const TdlValue *value) {
  if (!tdl_value_is_constant(value))
    return FALSE;
  for (gsize i = 0, count = tdl_shape_count(&value->type.shape); i < count; i++)
    if (tdl_value_real(value, i) != 0)
      return FALSE;
  return TRUE;
}

TdlValue *tdl_rule_softmax_guard(TdlGraph *graph, TdlNode *node) {
  if (node->op != TDL_OP_WHERE)
    return NULL;
  const TdlValue *weights = node->inputs[2];
  const TdlNode *test = tdl_made_by(node->inputs[0], TDL_OP_BINARY);
  const TdlNode *softmax = tdl_made_by(weights, TDL_OP_SOFTMAX);
  if (test == NULL || softmax == NULL || test->attrs.binary != TDL_BINARY_NOT_EQUAL ||
      test->activation.kind != TDL_UNARY_NONE || test->inputs[0] != weights ||
      test->inputs[1] != weights || !tdl_is_float(weights) || !tdl_is_float(node->outputs[0]) ||
      !tdl_shape_equal(&weights->type.shape, &node->outputs[0]->type.shape) ||
      !is_all_zeros(node->inputs[1]))
    return NULL;
  TdlNodeSpec spec = tdl_node_spec(softmax);
  spec.attrs.softmax.guarded = TRUE;
  tdl_graph_set_origin_node(graph, softmax);
  return tdl_graph_add_node(graph, &spec);
}

/* The most nodes between the two products, and between a scale and the first. */
#define MOST_LINKS 12

static gboolean is_float_matmul(const TdlNode *node) {
  return node != NULL && node->op == TDL_OP_MATMUL && tdl_all_values(node, tdl_is_float) &&
         tdl_node_macs(node) > 0;
}

static gboolean is_plain_binary(const TdlNode *node, TdlBinaryKind kind) {
  return node->op == TDL_OP_BINARY && node->attrs.binary == kind &&
         node->activation.kind == TDL_UNARY_NONE && tdl_all_values(node, tdl_is_float);
}

/* If the node only scales an input, returns that, and multiplies `scale` by the factor. */
static TdlValue *scaled_input(const TdlNode *node, double *scale) {
  const gboolean divides = is_plain_binary(node, TDL_BINARY_DIV);
  if (!divides && !is_plain_binary(node, TDL_BINARY_MUL))
    return NULL;
  const int side = !divides && tdl_is_scalar_constant(node->inputs[0]);
  const TdlValue *scalar = node->inputs[1 - side];
  const double factor = tdl_is_scalar_constant(scalar) ? tdl_value_real(scalar, 0) : 0;
  /* A wilder one might overflow in another place. */
  if (!(fabs(factor) > 1e-3 && fabs(factor) < 1e3) ||
      !tdl_shape_equal(&node->inputs[side]->type.shape, &node->outputs[0]->type.shape))
    return NULL;
  *scale *= divides ? 1 / factor : factor;
  return node->inputs[side];
}

/* An operand of the first product, without the scales that were applied to it. */
static TdlValue *unscaled(TdlGraph *graph, TdlValue *value, double *scale, int links) {
  const TdlNode *node = value->producer;
  if (node == NULL || links == 0 || tdl_value_only_user(value) == NULL)
    return value;
  TdlValue *input = scaled_input(node, scale);
  if (input != NULL)
    return unscaled(graph, input, scale, links - 1);
  if ((node->op != TDL_OP_RESHAPE && node->op != TDL_OP_TRANSPOSE) ||
      !tdl_is_float(node->inputs[0]))
    return value;
  input = unscaled(graph, node->inputs[0], scale, links - 1);
  return input == node->inputs[0] ? value : tdl_add_again(graph, node, &input, NULL);
}

static gboolean swaps_matrix_axes(const TdlNode *transpose) {
  const int last = transpose->outputs[0]->type.shape.rank - 1;
  return transpose->attrs.perm[last] == last - 1;
}

/* Whether it only regroups, reorders or turns whole matrices. */
static gboolean moves_matrices(const TdlNode *node) {
  if ((node->op != TDL_OP_RESHAPE && node->op != TDL_OP_TRANSPOSE) ||
      !tdl_is_float(node->inputs[0]))
    return FALSE;
  const TdlShape *from = &node->inputs[0]->type.shape, *to = &node->outputs[0]->type.shape;
  const int row = from->rank - 2;
  if (node->op == TDL_OP_TRANSPOSE)
    return MIN(node->attrs.perm[row], node->attrs.perm[row + 1]) == row;
  return row >= 0 && from->dims[row] == to->dims[to->rank - 2] &&
         from->dims[row + 1] == to->dims[to->rank - 1];
}

/* The values from a second product's weights back to the first product's result. */
typedef struct {
  const TdlValue *links[MOST_LINKS];
  int count;
  const TdlNode *softmax;
} Path;

/* `key_axis` is 0 where the keys are the rows of `value`, and 1 where they are its columns. */
static gboolean trace(const TdlValue *value, int key_axis, Path path, Path *found) {
  const TdlNode *node = value->producer;
  if (node == NULL || path.count == MOST_LINKS || tdl_value_only_user(value) == NULL)
    return FALSE;
  path.links[path.count++] = value;
  if (moves_matrices(node))
    return trace(node->inputs[0],
                 key_axis ^ (node->op == TDL_OP_TRANSPOSE && swaps_matrix_axes(node)), path, found);
  if (path.softmax == NULL) {
    path.softmax = node;
    return node->op == TDL_OP_SOFTMAX && !node->attrs.softmax.log &&
           node->attrs.softmax.axis == value->type.shape.rank - 2 + key_axis &&
           tdl_is_float(node->inputs[0]) && trace(node->inputs[0], key_axis, path, found);
  }
  if (is_float_matmul(node)) {
    *found = path;
    return TRUE;
  }
  for (int side = 0; side < 2 && is_plain_binary(node, TDL_BINARY_ADD); side++)
    if (tdl_shape_equal(&node->inputs[side]->type.shape, &value->type.shape) &&
        trace(node->inputs[side], key_axis, path, found))
      return TRUE;
  const TdlValue *input = scaled_input(node, &(double){1});
  return input != NULL && trace(input, key_axis, path, found);
}

/* The scores are scale * rows x columns + bias. All have the rank of the scores. */
typedef struct {
  TdlValue *rows, *columns, *bias;
  double scale;
} Scores;

static TdlValue *with_rank(TdlGraph *graph, TdlValue *x, int rank) {
  if (x == NULL)
    return NULL;
  TdlShape shape = {rank};
  for (int axis = 0, added = rank - x->type.shape.rank; axis < rank; axis++)
    shape.dims[axis] = axis < added ? 1 : x->type.shape.dims[axis - added];
  return tdl_add_reshape(graph, x, shape);
}

/* The shape with the leading axes of one and the matrices of another. */
static TdlShape batch_of(TdlShape leading, const TdlShape *matrices) {
  for (int i = 1; i <= 2; i++)
    leading.dims[leading.rank - i] = matrices->dims[matrices->rank - i];
  return leading;
}

static TdlValue *turned(TdlGraph *graph, TdlValue *x) {
  if (x == NULL)
    return NULL;
  int perm[TDL_MAX_RANK];
  for (int axis = 0, rank = x->type.shape.rank; axis < rank; axis++)
    perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
  return tdl_add_transpose(graph, x, perm);
}

/* Does to one term of the scores what a node of moves_matrices() does to them. */
static TdlValue *moved(TdlGraph *graph, TdlValue *x, const TdlNode *move) {
  if (x == NULL || move->op == TDL_OP_TRANSPOSE)
    return x != NULL ? tdl_add_transpose(graph, x, move->attrs.perm) : NULL;
  const TdlShape shape = x->type.shape, *result = &move->outputs[0]->type.shape;
  if (tdl_shape_span(&shape, 0, shape.rank - 2) == 1)
    return with_rank(graph, tdl_add_reshape(graph, x, batch_of(TDL_SHAPE(0, 0), &shape)),
                     result->rank);
  x = tdl_add_expand(graph, x, batch_of(move->inputs[0]->type.shape, &shape));
  return tdl_add_reshape(graph, x, batch_of(*result, &shape));
}

static void follow(TdlGraph *graph, Scores *scores, const TdlNode *node, const TdlValue *input) {
  double factor = 1;
  if (node->op == TDL_OP_RESHAPE || node->op == TDL_OP_TRANSPOSE) {
    TdlValue *rows = moved(graph, scores->rows, node);
    TdlValue *columns = moved(graph, scores->columns, node);
    const gboolean swaps = node->op == TDL_OP_TRANSPOSE && swaps_matrix_axes(node);
    *scores = (Scores){swaps ? columns : rows, swaps ? rows : columns,
                       moved(graph, scores->bias, node), scores->scale};
  } else if (scaled_input(node, &factor) != NULL) {
    scores->scale *= factor;
    if (scores->bias != NULL)
      scores->bias = tdl_add_binary(graph, TDL_BINARY_MUL, scores->bias,
                                    tdl_add_scalar(graph, TDL_F32, factor));
  } else if (node->op == TDL_OP_BINARY && !is_all_zeros(node->inputs[node->inputs[0] == input])) {
    TdlValue *bias =
        with_rank(graph, node->inputs[node->inputs[0] == input], input->type.shape.rank);
    scores->bias =
        scores->bias != NULL ? tdl_add_binary(graph, TDL_BINARY_ADD, scores->bias, bias) : bias;
  }
}

/* `side` is the operand of the second product that holds the weights. */
static TdlValue *fuse(TdlGraph *graph, const TdlNode *second, int side, const Path *path) {
  const TdlNode *first = path->links[path->count - 1]->producer;
  const int first_rank = first->outputs[0]->type.shape.rank;
  Scores scores = {.scale = 1};
  scores.rows =
      with_rank(graph, unscaled(graph, first->inputs[0], &scores.scale, MOST_LINKS), first_rank);
  scores.columns =
      with_rank(graph, unscaled(graph, first->inputs[1], &scores.scale, MOST_LINKS), first_rank);
  for (int i = path->count - 2; i >= 0; i--)
    follow(graph, &scores, path->links[i]->producer, path->links[i + 1]);

  const TdlShape *result = &second->outputs[0]->type.shape;
  TdlValue *inputs[] = {side ? scores.columns : scores.rows, side ? scores.rows : scores.columns,
                        second->inputs[1 - side], scores.bias};
  for (gsize i = 0; i < G_N_ELEMENTS(inputs); i++)
    inputs[i] = with_rank(graph, side ? turned(graph, inputs[i]) : inputs[i], result->rank);
  if (graph->error != NULL)
    return NULL;
  inputs[0] = tdl_add_expand(graph, inputs[0], batch_of(*result, &inputs[0]->type.shape));
  const TdlAttrs attrs = {.attention = {(float)scores.scale, path->softmax->attrs.softmax.guarded}};
  TdlValue *y = tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_ATTENTION, attrs, .inputs = inputs, .n_inputs = 4});
  return side ? turned(graph, y) : y;
}

TdlValue *tdl_rule_attention(TdlGraph *graph, TdlNode *node) {
  for (int side = 0; side < 2 && is_float_matmul(node) && graph->error == NULL; side++) {
    Path path;
    if (!trace(node->inputs[side], 1 - side, (Path){0}, &path))
      continue;
    TdlValue *fused = fuse(graph, node, side, &path);
    /* An operand that is repeated for each head may be past a limit that the model keeps to. */
    g_clear_error(&graph->error);
    return fused;
  }
  return NULL;
}
