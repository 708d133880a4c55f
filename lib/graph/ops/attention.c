/* Scaled dot-product attention as one operator. */
#include "graph/ops/op.h"

enum { QUERIES, KEYS, VALUES, BIAS };

static const char *infer_attention(const TdlNodeSpec *spec, TdlType *result) {
  const TdlShape *queries = &spec->inputs[QUERIES]->type.shape;
  const int rank = queries->rank, row = rank - 2, column = rank - 1;
  for (guint i = 0; i < spec->n_inputs; i++) {
    const TdlValue *input = spec->inputs[i];
    if (i == BIAS && input == NULL)
      continue;
    if (input->type.dtype != TDL_F32 || input->type.shape.rank != rank || rank < 2)
      return "the inputs must be float32 matrices of one rank";
    for (int axis = 0; axis < row; axis++)
      if (input->type.shape.dims[axis] != queries->dims[axis] && input->type.shape.dims[axis] != 1)
        return "the leading axes do not broadcast to those of the queries";
  }
  const int *keys = spec->inputs[KEYS]->type.shape.dims;
  const int *values = spec->inputs[VALUES]->type.shape.dims;
  if (keys[row] != queries->dims[column] || keys[column] != values[row])
    return "the keys do not fit the queries and values";
  const TdlValue *bias = tdl_spec_input(spec, BIAS);
  const int *biases = bias != NULL ? bias->type.shape.dims : NULL;
  if (bias != NULL && ((biases[row] != 1 && biases[row] != queries->dims[row]) ||
                       (biases[column] != 1 && biases[column] != keys[column])))
    return "the bias does not broadcast to the scores";
  *result = (TdlType){TDL_F32, *queries};
  result->shape.dims[column] = values[column];
  return NULL;
}

/* Turns scores into weights, in place. */
static void weigh(double *scores, gsize count, gboolean guarded) {
  double largest = -INFINITY, sum = 0;
  for (gsize i = 0; i < count; i++)
    largest = fmax(largest, scores[i]);
  for (gsize i = 0; i < count; i++)
    sum += scores[i] = exp(scores[i] - largest);
  for (gsize i = 0; i < count; i++)
    scores[i] = guarded && isnan(sum) ? 0 : scores[i] / sum;
}

static gboolean evaluate_attention(const TdlNode *node, const TdlTensor *inputs,
                                   const TdlTensor *output) {
  const int row = output->type.shape.rank - 2, column = row + 1;
  const gsize depth = inputs[KEYS].type.shape.dims[row];
  const gsize n_keys = inputs[KEYS].type.shape.dims[column];
  const gsize width = output->type.shape.dims[column];
  const float *queries = inputs[QUERIES].data, *keys = inputs[KEYS].data;
  const float *values = inputs[VALUES].data;
  const float *bias = tdl_node_input(node, BIAS) != NULL ? inputs[BIAS].data : NULL;
  g_autofree double *scores = tdl_try_alloc(n_keys + 1, sizeof *scores, NULL);
  if (scores == NULL)
    return FALSE;

  /* A cell of the walk is a query. */
  TdlWalk walk = {output->type.shape};
  walk.shape.dims[column] = 1;
  for (int i = 0; i < (bias != NULL ? 4 : 3); i++)
    tdl_walk_track(&walk, &inputs[i].type.shape);
  walk.strides[KEYS][row] = walk.strides[VALUES][row] = 0;
  const gsize bias_step = bias != NULL && inputs[BIAS].type.shape.dims[column] > 1;
  const TdlElements y = tdl_output_elements(node, output);
  gsize index = 0;
  do {
    for (gsize key = 0; key < n_keys; key++) {
      double sum = 0;
      for (gsize i = 0; i < depth; i++)
        sum +=
            (double)queries[walk.offset[QUERIES] + i] * keys[walk.offset[KEYS] + i * n_keys + key];
      scores[key] = (float)(sum * node->attrs.attention.scale) +
                    (bias != NULL ? bias[walk.offset[BIAS] + key * bias_step] : 0);
    }
    weigh(scores, n_keys, node->attrs.attention.guarded);
    for (gsize i = 0; i < width; i++) {
      double sum = 0;
      for (gsize key = 0; key < n_keys; key++)
        sum += scores[key] * values[walk.offset[VALUES] + key * width + i];
      tdl_set_real(&y, index++, sum);
    }
  } while (tdl_walk_next(&walk));
  return TRUE;
}

static guint64 attention_macs(const TdlNode *node) {
  const TdlShape *values = &node->inputs[VALUES]->type.shape;
  return ((guint64)tdl_shape_count(&node->inputs[QUERIES]->type.shape) +
          tdl_shape_count(&node->outputs[0]->type.shape)) *
         values->dims[values->rank - 2];
}

const TdlOpInfo tdl_op_attention = {
    .name = "attention",
    .min_inputs = 3,
    .max_inputs = 4,
    .n_outputs = 1,
    .infer = infer_attention,
    .try_evaluate = evaluate_attention,
    .macs = attention_macs,
};
