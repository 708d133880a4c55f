#include "model/data_flow.h"

#include <math.h>

#include "model/cell.h"

#define MAX_TERMS 32
#define MAX_EXPANSIONS 1024
#define BOX_NUMBERS 4

static TdlValueCell output_cell(const TdlGraph *graph, guint output, gsize index) {
  const TdlValue *value = g_array_index(graph->outputs, TdlOutput, output).value;
  return index < tdl_shape_count(&value->type.shape) ? tdl_value_cell(value, index)
                                                     : (TdlValueCell){NULL};
}

static guint unary_step(TdlUnaryKind kind) {
  return kind == TDL_UNARY_SIGMOID ? TDL_HEAD_SIGMOID : kind == TDL_UNARY_EXP ? TDL_HEAD_EXP : 0;
}

static guint steps_of(const TdlNode *node) {
  const guint activation = unary_step(node->activation.kind);
  switch (node->op) {
  case TDL_OP_UNARY:
    return unary_step(node->attrs.unary.kind);
  case TDL_OP_BINARY:
    return activation | TDL_HEAD_ARITHMETIC;
  case TDL_OP_SOFTMAX:
    return node->attrs.softmax.log ? TDL_HEAD_ARITHMETIC : TDL_HEAD_SOFTMAX;
  case TDL_OP_ARG_REDUCE:
    return TDL_HEAD_ARG_MAX;
  default:
    return activation;
  }
}

/* Which operand of a binary node carries the result. A cast is a mask or a grid. */
static guint main_operand(const TdlNode *node) {
  const TdlNode *first = node->inputs[0]->producer;
  return !tdl_follows_picture(node->inputs[0]) ||
         (first != NULL && first->op == TDL_OP_CAST && tdl_follows_picture(node->inputs[1]));
}

/* The weights of a product that only rearranges a box, as YOLOv7's from centres to corners does. */
static const TdlValue *box_matrix(const TdlNode *node) {
  const TdlValue *matrix =
      node->op == TDL_OP_MATMUL || (node->op == TDL_OP_DENSE && tdl_node_input(node, 2) == NULL)
          ? tdl_as_constant(node->inputs[1])
          : NULL;
  return matrix != NULL &&
                 tdl_shape_equal(&matrix->type.shape, &TDL_SHAPE(BOX_NUMBERS, BOX_NUMBERS))
             ? matrix
             : NULL;
}

static gboolean is_layer(const TdlNode *node) {
  return node->op == TDL_OP_CONV || node->op == TDL_OP_CONV_TRANSPOSE || node->op == TDL_OP_DENSE ||
         node->op == TDL_OP_MATMUL;
}

static TdlValueCell step_back(const TdlValueCell *cell, const TdlNode *node) {
  if (node->op == TDL_OP_BINARY)
    return tdl_cell_in(cell, node->inputs[main_operand(node)]);
  if (node->op == TDL_OP_UNARY || node->op == TDL_OP_SOFTMAX)
    return tdl_cell_in(cell, node->inputs[0]);
  return tdl_cell_source(cell);
}

/* A product of probabilities is one too, and so is the larger or smaller of two. */
static gboolean keeps_probability(const TdlNode *node) {
  const TdlValue *other = node->inputs[!main_operand(node)], *constant = tdl_as_constant(other);
  switch (node->attrs.binary) {
  case TDL_BINARY_MUL:
    return constant != NULL ? tdl_value_real(constant, 0) == 1 : tdl_follows_picture(other);
  case TDL_BINARY_MIN:
  case TDL_BINARY_MAX:
  case TDL_BINARY_POW:
    return TRUE;
  default:
    return FALSE;
  }
}

/* Whether it adds more than a layer's bias, which is the same for every row. */
static gboolean adds_position(const TdlNode *node) {
  const TdlValue *bias = tdl_as_constant(node->inputs[!main_operand(node)]);
  const TdlShape *shape = bias != NULL ? &bias->type.shape : NULL;
  return node->attrs.binary == TDL_BINARY_ADD &&
         (bias == NULL ||
          (shape->rank > 1 && tdl_shape_count(shape) > (gsize)shape->dims[shape->rank - 1]));
}

static TdlRole role_at_end(const TdlValueCell *cell) {
  const TdlType *type = &cell->value->type;
  const TdlNode *node = cell->value->producer;
  if (node != NULL && node->op == TDL_OP_NMS)
    return cell->at[1] == 1 ? TDL_ROLE_CLASS : TDL_ROLE_UNKNOWN;
  if (node == NULL)
    return tdl_value_is_constant(cell->value) ? TDL_ROLE_CONSTANT : TDL_ROLE_UNKNOWN;
  return (type->dtype == TDL_I32 || type->dtype == TDL_I64) && !is_layer(node) ? TDL_ROLE_CLASS
                                                                               : TDL_ROLE_UNKNOWN;
}

TdlCellOrigin tdl_trace_cell(gconstpointer graph, guint output, gsize index) {
  TdlCellOrigin origin = {0};
  gboolean is_probability = TRUE;
  TdlValueCell cell = output_cell(graph, output, index), last = cell;
  for (int step = 0; step < TDL_MAX_WALK && cell.value != NULL; step++) {
    const TdlNode *node = (last = cell).value->producer;
    if (node == NULL)
      break;
    origin.steps |= steps_of(node);
    if (is_probability && (origin.steps & (TDL_HEAD_SIGMOID | TDL_HEAD_SOFTMAX)))
      origin.role = TDL_ROLE_SCORE;
    if (node->op == TDL_OP_BINARY) {
      is_probability &= keeps_probability(node);
      origin.steps |= adds_position(node) ? TDL_HEAD_POSITION : 0;
    }
    if (is_layer(node)) {
      origin.layer = cell.value->id + 1;
      origin.is_dense = node->op == TDL_OP_DENSE || node->op == TDL_OP_MATMUL;
    }
    cell = step_back(&cell, node);
  }
  if (origin.role == TDL_ROLE_UNKNOWN && last.value != NULL)
    origin.role = role_at_end(&last);
  return origin;
}

/* A box's first and third numbers, each as a weighted sum of the cells that it is made from. */
typedef struct {
  struct {
    const TdlValue *value;
    gsize index;
    double weights[2];
  } terms[MAX_TERMS];
  int n_terms;
  int side;   /* Which of the two numbers is being taken apart. */
  int budget; /* Negative once the sums are too long to follow. */
} Sums;

static void add_term(Sums *sums, const TdlValueCell *cell, double weight) {
  const gsize index = tdl_cell_index(cell);
  int i = 0;
  while (i < sums->n_terms &&
         (sums->terms[i].value != cell->value || sums->terms[i].index != index))
    i++;
  if (i == MAX_TERMS) {
    sums->budget = -1;
    return;
  }
  sums->n_terms = MAX(sums->n_terms, i + 1);
  sums->terms[i].value = cell->value;
  sums->terms[i].index = index;
  sums->terms[i].weights[sums->side] += weight;
}

static void expand(Sums *sums, TdlValueCell cell, double weight);

/* A factor that is not constant is a size, which is positive and the same for both numbers. */
static double factor_in(const TdlValueCell *cell, const TdlValue *input) {
  const TdlValue *constant = tdl_as_constant(input);
  const TdlValueCell place = tdl_cell_in(cell, input);
  return constant != NULL ? tdl_value_real(constant, tdl_cell_index(&place)) : 1;
}

static gboolean expand_binary(Sums *sums, const TdlValueCell *cell, const TdlNode *node,
                              double weight) {
  const TdlBinaryKind kind = node->attrs.binary;
  if (kind == TDL_BINARY_ADD || kind == TDL_BINARY_SUB) {
    expand(sums, tdl_cell_in(cell, node->inputs[0]), weight);
    expand(sums, tdl_cell_in(cell, node->inputs[1]), kind == TDL_BINARY_ADD ? weight : -weight);
    return TRUE;
  }
  const guint operand = main_operand(node);
  const TdlValue *other = node->inputs[!operand];
  if (tdl_follows_picture(other))
    return FALSE;
  if (kind == TDL_BINARY_MUL)
    weight *= factor_in(cell, other);
  else if (kind == TDL_BINARY_DIV && operand == 0 && factor_in(cell, other) != 0)
    weight /= factor_in(cell, other);
  else if (kind != TDL_BINARY_MIN && kind != TDL_BINARY_MAX)
    return FALSE;
  expand(sums, tdl_cell_in(cell, node->inputs[operand]), weight);
  return TRUE;
}

static void expand_product(Sums *sums, TdlValueCell cell, const TdlNode *node, double weight) {
  const int last = cell.value->type.shape.rank - 1, column = cell.at[last];
  cell.value = node->inputs[0];
  for (int row = 0; row < BOX_NUMBERS; row++) {
    const int place =
        node->op == TDL_OP_DENSE ? column * BOX_NUMBERS + row : row * BOX_NUMBERS + column;
    cell.at[last] = row;
    expand(sums, cell, weight * tdl_value_real(box_matrix(node), place));
  }
}

/* Clipping and rounding leave a coordinate what it was. */
static gboolean only_limits(TdlUnaryKind kind) {
  return kind == TDL_UNARY_NONE || kind == TDL_UNARY_CLIP || kind == TDL_UNARY_ROUND ||
         kind == TDL_UNARY_FLOOR || kind == TDL_UNARY_CEIL;
}

static void expand(Sums *sums, TdlValueCell cell, double weight) {
  if (weight == 0 || --sums->budget < 0 || !tdl_follows_picture(cell.value))
    return;
  const TdlNode *node = cell.value->producer;
  const TdlValueCell source = tdl_cell_source(&cell);
  const gboolean is_linear = node != NULL && only_limits(node->activation.kind);
  if (source.value != NULL)
    expand(sums, source, weight);
  else if (is_linear && node->op == TDL_OP_UNARY && only_limits(node->attrs.unary.kind))
    expand(sums, tdl_cell_in(&cell, node->inputs[0]), weight);
  else if (is_linear && box_matrix(node) != NULL)
    expand_product(sums, cell, node, weight);
  else if (!is_linear || node->op != TDL_OP_BINARY || !expand_binary(sums, &cell, node, weight))
    add_term(sums, &cell, weight);
}

/* A left edge is a position less some extent, and the right edge has all that the left has, and
 * more. A width has no position in it, and twice the share of each distance that the centre has. */
TdlBoxForm tdl_trace_box(gconstpointer graph, guint output, gsize first, gsize third) {
  const TdlValueCell cells[] = {output_cell(graph, output, first),
                                output_cell(graph, output, third)};
  Sums sums = {.budget = MAX_EXPANSIONS};
  for (; sums.side < 2 && cells[sums.side].value != NULL; sums.side++)
    expand(&sums, cells[sums.side], 1);
  if (sums.side < 2 || sums.budget < 0)
    return TDL_BOX_UNKNOWN;
  gboolean subtracts = FALSE, grows = TRUE;
  for (int i = 0; i < sums.n_terms; i++) {
    const double left = sums.terms[i].weights[0], right = sums.terms[i].weights[1];
    const double slack = 1e-4 * MAX(fabs(left), fabs(right));
    if (left < -slack && fabs(right + 2 * left) <= slack)
      return TDL_BOX_CENTRED;
    subtracts |= left < -slack;
    grows &= right >= left - slack;
  }
  if (subtracts && grows)
    return TDL_BOX_CORNERS;
  const guint steps = tdl_trace_cell(graph, output, third).steps;
  return !grows && (steps & (TDL_HEAD_SIGMOID | TDL_HEAD_EXP)) ? TDL_BOX_CENTRED : TDL_BOX_UNKNOWN;
}
