/* Dense layers and matrix products. */
#include "graph/ops/product.h"

#include <string.h>

static const char *infer_dense(const TdlNodeSpec *spec, TdlType *result) {
  const TdlShape *x = &spec->inputs[0]->type.shape, *weights = &spec->inputs[1]->type.shape;
  if (x->rank < 1 || weights->rank != 2 || x->dims[x->rank - 1] != weights->dims[1])
    return "the weights must be a matrix whose rows are as long as the input's";
  if (tdl_spec_input(spec, 3) != NULL)
    return "it takes no residual";
  const char *reason = tdl_product_infer(spec, weights->dims[0], result);
  result->shape = *x;
  result->shape.dims[x->rank - 1] = weights->dims[0];
  return reason;
}

/* The axes before the last two. */
static TdlShape batch_of(const TdlShape *shape) {
  TdlShape batch = *shape;
  batch.rank -= 2;
  return batch;
}

static const char *infer_matmul(const TdlNodeSpec *spec, TdlType *result) {
  const TdlShape *a = &spec->inputs[0]->type.shape, *b = &spec->inputs[1]->type.shape;
  if (a->rank < 2 || b->rank < 2 || a->dims[a->rank - 1] != b->dims[b->rank - 2])
    return "the first matrix must have as many columns as the second has rows";
  const char *reason = tdl_product_infer(spec, 0, result);
  const TdlShape a_batch = batch_of(a), b_batch = batch_of(b);
  TdlShape *shape = &result->shape;
  if (!tdl_shape_broadcast(&a_batch, &b_batch, shape))
    return "the leading axes do not broadcast";
  shape->dims[shape->rank++] = a->dims[a->rank - 2];
  shape->dims[shape->rank++] = b->dims[b->rank - 1];
  return reason;
}

/* Element k of the weights' column n is at n * column_stride + k * depth_stride. */
typedef struct {
  gsize rows, depth, columns;
  gsize column_stride, depth_stride;
} Matrices;

enum { COLUMNS_AT_ONCE = 4 };

/* Constant folding meets large products of floats. Sums side by side do not wait for each other. */
static void add_up_floats(const double *row, const float *column, const Matrices *size,
                          double *sums) {
  double a = 0, b = 0, c = 0, d = 0;
  for (gsize k = 0; k < size->depth; k++, column += size->depth_stride) {
    a += row[k] * column[0];
    b += row[k] * column[size->column_stride];
    c += row[k] * column[2 * size->column_stride];
    d += row[k] * column[3 * size->column_stride];
  }
  memcpy(sums, (double[COLUMNS_AT_ONCE]){a, b, c, d}, COLUMNS_AT_ONCE * sizeof *sums);
}

static gboolean multiply(const TdlProduct *product, const Matrices *size, gsize x_first,
                         gsize weights_first, gsize y_first) {
  g_autofree double *row = tdl_try_alloc(size->depth, sizeof *row, NULL);
  if (row == NULL)
    return FALSE;
  for (gsize m = 0; m < size->rows; m++) {
    for (gsize k = 0; k < size->depth; k++)
      row[k] = tdl_product_operand(product, &product->x, x_first + m * size->depth + k);
    gsize n = 0;
    while (product->weights.dtype == TDL_F32 && size->depth > 0 &&
           n + COLUMNS_AT_ONCE <= size->columns) {
      double sums[COLUMNS_AT_ONCE];
      add_up_floats(row,
                    (const float *)product->weights.data + weights_first + n * size->column_stride,
                    size, sums);
      for (int i = 0; i < COLUMNS_AT_ONCE; i++, n++)
        tdl_product_store(product, (int)n, &sums[i], y_first + m * size->columns + n, 1);
    }
    for (; n < size->columns; n++) {
      const gsize column = weights_first + n * size->column_stride;
      double sum = 0;
      for (gsize k = 0; k < size->depth; k++)
        sum += row[k] *
               tdl_product_operand(product, &product->weights, column + k * size->depth_stride);
      tdl_product_store(product, (int)n, &sum, y_first + m * size->columns + n, 1);
    }
  }
  return TRUE;
}

static gboolean evaluate_dense(const TdlNode *node, const TdlTensor *inputs,
                               const TdlTensor *output) {
  const TdlProduct product = tdl_product_begin(node, inputs, output, 0);
  const gsize columns = inputs[1].type.shape.dims[0], depth = inputs[1].type.shape.dims[1];
  const gsize rows = tdl_shape_count(&output->type.shape) / columns;
  return multiply(&product, &(Matrices){rows, depth, columns, depth, 1}, 0, 0, 0);
}

static gboolean evaluate_matmul(const TdlNode *node, const TdlTensor *inputs,
                                const TdlTensor *output) {
  const TdlShape *a = &inputs[0].type.shape, *b = &inputs[1].type.shape;
  const TdlProduct product = tdl_product_begin(node, inputs, output, b->rank - 1);
  const gsize rows = a->dims[a->rank - 2], depth = a->dims[a->rank - 1];
  const gsize columns = b->dims[b->rank - 1];
  const TdlShape a_batch = batch_of(a), b_batch = batch_of(b);
  TdlWalk walk = {batch_of(&output->type.shape)};
  tdl_walk_track(&walk, &a_batch);
  tdl_walk_track(&walk, &b_batch);
  gsize matrix = 0;
  do {
    if (!multiply(&product, &(Matrices){rows, depth, columns, 1, columns},
                  walk.offset[0] * rows * depth, walk.offset[1] * depth * columns,
                  matrix++ * rows * columns))
      return FALSE;
  } while (tdl_walk_next(&walk));
  return TRUE;
}

static guint64 product_macs(const TdlNode *node) {
  const TdlShape *x = &node->inputs[0]->type.shape;
  return (guint64)tdl_shape_count(&node->outputs[0]->type.shape) * x->dims[x->rank - 1];
}

const TdlOpInfo tdl_op_dense = {
    .name = "dense",
    .min_inputs = 2,
    .max_inputs = 5,
    .n_outputs = 1,
    .infer = infer_dense,
    .try_evaluate = evaluate_dense,
    .takes_activation = TRUE,
    .macs = product_macs,
};

const TdlOpInfo tdl_op_matmul = {
    .name = "matmul",
    .min_inputs = 2,
    .max_inputs = 2,
    .n_outputs = 1,
    .infer = infer_matmul,
    .try_evaluate = evaluate_matmul,
    .macs = product_macs,
};
