/* Operators that look at whole axes. */
#include "graph/ops/fixed_point.h"
#include "graph/ops/op.h"
#include "graph/ops/ranking.h"

/* A tensor seen as the lines that run along one axis. */
typedef struct {
  gsize count, length, stride;
} Lines;

static Lines lines_along(const TdlShape *shape, int axis) {
  const gsize stride = tdl_shape_span(shape, axis + 1, shape->rank);
  return (Lines){tdl_shape_span(shape, 0, axis) * stride, shape->dims[axis], stride};
}

static gsize line_start(const Lines *lines, gsize line) {
  return line / lines->stride * lines->length * lines->stride + line % lines->stride;
}

static const char *infer_along_axis(const TdlValue *x, int axis, TdlType *result) {
  *result = tdl_computed_type(x);
  if (!tdl_type_is_real(&x->type))
    return "the input must be float or quantised";
  return tdl_shape_has_axis(&x->type.shape, axis) ? NULL : "the axis is out of range";
}

static const char *infer_softmax(const TdlNodeSpec *spec, TdlType *result) {
  return infer_along_axis(spec->inputs[0], spec->attrs.softmax.axis, result);
}

static void evaluate_softmax(const TdlNode *node, const TdlTensor *inputs,
                             const TdlTensor *output) {
  const TdlElements x = tdl_input_elements(node, inputs, 0), y = tdl_output_elements(node, output);
  const Lines lines = lines_along(&output->type.shape, node->attrs.softmax.axis);
  for (gsize line = 0; line < lines.count; line++) {
    const gsize first = line_start(&lines, line), end = first + lines.length * lines.stride;
    double largest = -INFINITY, sum = 0;
    for (gsize i = first; i < end; i += lines.stride)
      largest = fmax(largest, tdl_get_real(&x, i));
    for (gsize i = first; i < end; i += lines.stride)
      sum += exp(tdl_get_real(&x, i) - largest);
    for (gsize i = first; i < end; i += lines.stride) {
      const double shifted = tdl_get_real(&x, i) - largest;
      const double result = node->attrs.softmax.log ? shifted - log(sum) : exp(shifted) / sum;
      tdl_set_real(&y, i, node->attrs.softmax.guarded && isnan(result) ? 0 : result);
    }
  }
}

static const char *infer_normalize(const TdlNodeSpec *spec, TdlType *result) {
  const char *reason = infer_along_axis(spec->inputs[0], spec->attrs.normalize.axis, result);
  for (guint i = 1; i < spec->n_inputs && reason == NULL; i++) {
    const TdlType vector = {TDL_F32, TDL_SHAPE(result->shape.dims[result->shape.rank - 1])};
    if (spec->inputs[i] != NULL && !tdl_type_equal(&spec->inputs[i]->type, &vector))
      reason = "a scale or shift must be a float32 vector along the last axis";
  }
  return reason;
}

static void evaluate_normalize(const TdlNode *node, const TdlTensor *inputs,
                               const TdlTensor *output) {
  const TdlElements x = tdl_input_elements(node, inputs, 0), y = tdl_output_elements(node, output);
  const TdlShape *shape = &output->type.shape;
  const gsize length = tdl_shape_span(shape, node->attrs.normalize.axis, shape->rank);
  const gsize columns = shape->dims[shape->rank - 1];
  const float *scale = tdl_node_input(node, 1) != NULL ? inputs[1].data : NULL;
  const float *shift = tdl_node_input(node, 2) != NULL ? inputs[2].data : NULL;
  for (gsize first = 0; first < tdl_shape_count(shape); first += length) {
    double sum = 0, squares = 0;
    for (gsize i = first; i < first + length; i++)
      sum += tdl_get_real(&x, i);
    const double mean = sum / (double)length;
    for (gsize i = first; i < first + length; i++)
      squares += (tdl_get_real(&x, i) - mean) * (tdl_get_real(&x, i) - mean);
    const double deviation = sqrt(squares / (double)length + node->attrs.normalize.epsilon);
    for (gsize i = first; i < first + length; i++) {
      const double scaled =
          (tdl_get_real(&x, i) - mean) / deviation * (scale != NULL ? scale[i % columns] : 1);
      tdl_set_real(&y, i, shift != NULL ? scaled + shift[i % columns] : scaled);
    }
  }
}

static const char *infer_reduce(const TdlNodeSpec *spec, TdlType *result) {
  *result = tdl_computed_type(spec->inputs[0]);
  if ((guint)spec->attrs.reduce.kind > TDL_REDUCE_PROD)
    return "the reduction is unknown";
  if (spec->attrs.reduce.axes >> result->shape.rank != 0)
    return "an axis is out of range";
  for (int axis = 0; axis < result->shape.rank; axis++)
    if (spec->attrs.reduce.axes >> axis & 1)
      result->shape.dims[axis] = 1;
  return NULL;
}

/* The elements that reduce to one: `count` of them, at the offsets of a walk from `first`. */
typedef struct {
  const TdlElements *x;
  TdlWalk walk;
  gsize first, count;
} Group;

static gsize next_member(Group *group) {
  const gsize index = group->first + group->walk.offset[0];
  tdl_walk_next(&group->walk);
  return index;
}

static double reduce_reals(TdlReduceKind kind, Group *group) {
  double result = kind == TDL_REDUCE_MAX   ? -INFINITY
                  : kind == TDL_REDUCE_MIN ? INFINITY
                                           : kind == TDL_REDUCE_PROD;
  for (gsize i = 0; i < group->count; i++) {
    const double value = tdl_get_real(group->x, next_member(group));
    if (kind == TDL_REDUCE_MAX || kind == TDL_REDUCE_MIN)
      result = (kind == TDL_REDUCE_MAX ? value > result : value < result) || isnan(value) ? value
                                                                                          : result;
    else
      result = kind == TDL_REDUCE_PROD ? result * value : result + value;
  }
  return kind == TDL_REDUCE_MEAN ? result / (double)group->count : result;
}

static gint64 reduce_integers(TdlReduceKind kind, Group *group) {
  gint64 result = kind == TDL_REDUCE_MAX   ? tdl_dtype_min(group->x->dtype)
                  : kind == TDL_REDUCE_MIN ? tdl_dtype_max(group->x->dtype)
                                           : kind == TDL_REDUCE_PROD;
  for (gsize i = 0; i < group->count; i++) {
    const gint64 value = tdl_get_int(group->x, next_member(group));
    if (kind == TDL_REDUCE_MAX || kind == TDL_REDUCE_MIN)
      result = kind == TDL_REDUCE_MAX ? MAX(result, value) : MIN(result, value);
    else
      result = (gint64)(kind == TDL_REDUCE_PROD ? (guint64)result * (guint64)value
                                                : (guint64)result + (guint64)value);
  }
  return kind == TDL_REDUCE_MEAN && group->count > 0 ? result / (gint64)group->count : result;
}

static double mean_in_fixed_point(Group *group, float output_scale) {
  const TdlQuant quant = group->x->quant;
  const TdlMultiplier multiplier =
      tdl_mean_multiplier((double)quant.scale / output_scale, group->count);
  const gint64 sum = reduce_integers(TDL_REDUCE_SUM, group);
  return tdl_rescale((double)(sum - (gint64)group->count * quant.zero_point), multiplier);
}

static void evaluate_reduce(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *output) {
  const TdlElements x = tdl_input_elements(node, inputs, 0), y = tdl_output_elements(node, output);
  const TdlReduceKind kind = node->attrs.reduce.kind;
  const TdlShape *shape = &inputs[0].type.shape;
  Group group = {&x, {*shape}};
  for (int axis = 0; axis < shape->rank; axis++)
    if ((node->attrs.reduce.axes >> axis & 1) == 0)
      group.walk.shape.dims[axis] = 1;
  group.count = tdl_shape_count(&group.walk.shape);
  tdl_walk_track(&group.walk, shape);
  /* Trailing axes that are kept add nothing to the walk but time. */
  while (group.walk.shape.rank > 0 && group.walk.shape.dims[group.walk.shape.rank - 1] == 1)
    group.walk.shape.rank--;

  TdlWalk groups = {output->type.shape};
  tdl_walk_track(&groups, shape);
  gsize index = 0;
  do {
    group.first = groups.offset[0];
    if (tdl_elements_are_plain(&x))
      tdl_set_int(&y, index++, reduce_integers(kind, &group));
    else if (kind == TDL_REDUCE_MEAN && group.count > 0 && tdl_elements_are_fixed_point(&x) &&
             tdl_elements_are_fixed_point(&y))
      tdl_set_steps(&y, index++, mean_in_fixed_point(&group, y.quant.scale));
    else
      tdl_set_real(&y, index++, reduce_reals(kind, &group));
  } while (tdl_walk_next(&groups));
}

static const char *infer_arg_reduce(const TdlNodeSpec *spec, TdlType *result) {
  const int axis = spec->attrs.arg_reduce.axis;
  *result =
      (TdlType){spec->result != NULL ? spec->result->dtype : TDL_I64, spec->inputs[0]->type.shape};
  if (result->dtype != TDL_I64 && result->dtype != TDL_I32)
    return "the result must be int32 or int64";
  if (!tdl_shape_has_axis(&result->shape, axis) || result->shape.dims[axis] == 0)
    return "the axis is out of range or empty";
  result->shape.dims[axis] = 1;
  return NULL;
}

/* Complementing a key reverses the order. */
static gint64 key_of(const TdlElements *x, gsize index, gboolean smallest) {
  return smallest ? ~tdl_ranking_key(x, index) : tdl_ranking_key(x, index);
}

static void evaluate_arg_reduce(const TdlNode *node, const TdlTensor *inputs,
                                const TdlTensor *output) {
  const TdlElements x = tdl_input_elements(node, inputs, 0), y = tdl_output_elements(node, output);
  const Lines lines = lines_along(&inputs[0].type.shape, node->attrs.arg_reduce.axis);
  for (gsize line = 0; line < lines.count; line++) {
    const gsize first = line_start(&lines, line);
    TdlRankEntry best = {G_MININT64, 0};
    for (gsize i = 0; i < lines.length; i++) {
      const gint64 key = key_of(&x, first + i * lines.stride, node->attrs.arg_reduce.smallest);
      if (key > best.key || (key == best.key && node->attrs.arg_reduce.last_index))
        best = (TdlRankEntry){key, (int)i};
    }
    tdl_set_int(&y, line, best.index);
  }
}

static const char *infer_top_k(const TdlNodeSpec *spec, TdlType *results) {
  const int axis = spec->attrs.top_k.axis, k = spec->attrs.top_k.k;
  results[0] = tdl_moved_type(spec->inputs[0]);
  TdlShape *shape = &results[0].shape;
  if (!tdl_shape_has_axis(shape, axis))
    return "the axis is out of range";
  if (k < 0 || k > shape->dims[axis])
    return "k is negative or larger than the axis";
  if (shape->dims[axis] > TDL_MAX_CANDIDATES)
    return tdl_too_large;
  shape->dims[axis] = k;
  results[1] = (TdlType){TDL_I64, *shape};
  return NULL;
}

/* Bools need no heap: two passes put them in order. */
static void partition_flags(const TdlNode *node, const guint8 *flags, const TdlTensor *outputs) {
  const int length = node->inputs[0]->type.shape.dims[0], k = node->attrs.top_k.k;
  guint8 *values = outputs[0].data;
  gint64 *indices = outputs[1].data;
  for (int pass = 0, found = 0; pass < 2; pass++) {
    const gboolean wanted = pass == (node->attrs.top_k.smallest ? 1 : 0);
    for (int i = 0; i < length && found < k; i++) {
      if ((flags[i] != 0) == wanted) {
        values[found] = flags[i];
        indices[found++] = i;
      }
    }
  }
}

static gboolean evaluate_top_k(const TdlNode *node, const TdlTensor *inputs,
                               const TdlTensor *outputs) {
  if (inputs[0].type.dtype == TDL_BOOL && inputs[0].type.shape.rank == 1) {
    partition_flags(node, inputs[0].data, outputs);
    return TRUE;
  }
  const TdlElements x = tdl_input_elements(node, inputs, 0), y = tdl_output_elements(node, outputs);
  const Lines from = lines_along(&inputs[0].type.shape, node->attrs.top_k.axis);
  const Lines to = lines_along(&outputs[0].type.shape, node->attrs.top_k.axis);
  gint64 *indices = outputs[1].data;
  g_autofree TdlRankEntry *candidates = tdl_try_alloc(from.length, sizeof *candidates, NULL);
  if (candidates == NULL)
    return FALSE;
  for (gsize line = 0; line < from.count; line++) {
    const gsize first = line_start(&from, line);
    TdlRanking ranking = {candidates, (int)from.length};
    for (int i = 0; i < ranking.count; i++)
      candidates[i] =
          (TdlRankEntry){key_of(&x, first + i * from.stride, node->attrs.top_k.smallest), i};
    tdl_ranking_start(&ranking);
    for (gsize i = 0, index = line_start(&to, line); i < to.length; i++, index += to.stride) {
      const int best = tdl_ranking_pop(&ranking);
      indices[index] = best;
      tdl_copy_elements(&y, index, &x, first + best * from.stride, 1);
    }
  }
  return TRUE;
}

static guint64 top_k_steps(const TdlNode *node) {
  return (guint64)tdl_shape_count(&node->inputs[0]->type.shape) * sizeof(TdlRankEntry);
}

const TdlOpInfo tdl_op_softmax = {
    .name = "softmax",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_softmax,
    .evaluate = evaluate_softmax,
};

const TdlOpInfo tdl_op_normalize = {
    .name = "normalize",
    .min_inputs = 1,
    .max_inputs = 3,
    .n_outputs = 1,
    .infer = infer_normalize,
    .evaluate = evaluate_normalize,
};

const TdlOpInfo tdl_op_reduce = {
    .name = "reduce",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_reduce,
    .evaluate = evaluate_reduce,
};

const TdlOpInfo tdl_op_arg_reduce = {
    .name = "arg_reduce",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 1,
    .infer = infer_arg_reduce,
    .evaluate = evaluate_arg_reduce,
    .converts = TRUE,
};

const TdlOpInfo tdl_op_top_k = {
    .name = "top_k",
    .min_inputs = 1,
    .max_inputs = 1,
    .n_outputs = 2,
    .infer = infer_top_k,
    .try_evaluate = evaluate_top_k,
    .steps = top_k_steps,
};
