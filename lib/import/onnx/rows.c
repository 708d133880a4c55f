#include "import/onnx/rows.h"

#include <math.h>

/* One node whose inputs depend on a count. */
typedef struct {
  TdlOnnxNode *node;
  TdlOnnxValue *inputs;
  gboolean ends_rows; /* Its result may be of a size that does not depend on the count. */
} Step;

/* For an operator that takes sizes, or that is right about rows only under some condition. */
typedef struct {
  const char *type;
  guint size_inputs; /* A bit for each input that may hold sizes. */
  /* Returns FALSE to refuse. It may rewrite the inputs. */
  gboolean (*prepare)(Step *step);
} Rule;

static gboolean has_rows(const TdlOnnxValue *x) {
  return x->count != NULL && x->axis != TDL_ONNX_SIZE;
}

static gboolean holds_sizes(const TdlOnnxValue *x) {
  return x->count != NULL && x->axis == TDL_ONNX_SIZE;
}

static void load_inputs(const Step *step, gboolean probe) {
  for (guint i = 0; i < step->node->n_inputs; i++) {
    const TdlOnnxValue *input = &step->inputs[i];
    step->node->inputs[i] = probe && input->count != NULL ? input->probe : input->value;
  }
}

static TdlOnnxValue counted(TdlGraph *graph, TdlValue *value, TdlValue *count, int axis) {
  const int most = tdl_onnx_shape(value).dims[axis];
  if (value == NULL || count == NULL || most == 0)
    return (TdlOnnxValue){value};
  if (tdl_value_is_constant(count))
    return (TdlOnnxValue){tdl_add_slice(graph, value, axis, 0, (int)tdl_value_real(count, 0))};
  TdlNodeSpec longer = {TDL_OP_PAD, .attrs.pad = {{0}}, TDL_INPUTS(value)};
  longer.attrs.pad.after[axis] = 1;
  return (TdlOnnxValue){value, tdl_graph_add_node(graph, &longer), count, most, axis};
}

static int cells_per_row(const TdlOnnxValue *x) {
  return has_rows(x) ? tdl_onnx_shape(x->value).dims[x->axis] / x->most : 1;
}

static TdlValue *real_length(TdlGraph *graph, const TdlOnnxValue *x) {
  const int cells = cells_per_row(x);
  return cells == 1 ? x->count : tdl_onnx_with_scalar(graph, TDL_BINARY_MUL, x->count, cells);
}

static TdlValue *fill_unreal_rows(TdlGraph *graph, const TdlOnnxValue *x, double fill) {
  TdlValue *value = tdl_onnx_plain(graph, x->value);
  if (value == NULL)
    return NULL;
  TdlValue *places = tdl_onnx_iota(graph, value->type.shape.dims[x->axis]);
  TdlValue *is_real = tdl_add_binary(graph, TDL_BINARY_LESS, places, real_length(graph, x));
  is_real = tdl_onnx_along(graph, is_real, x->axis, value->type.shape.rank);
  return tdl_onnx_where(graph, is_real, value, tdl_add_scalar(graph, value->type.dtype, fill));
}

/* The sizes for the count of each frame. */
static TdlValue *compute_sizes(TdlGraph *graph, const TdlOnnxValue *x) {
  TdlValue *slope = tdl_add_binary(graph, TDL_BINARY_SUB, x->probe, x->value);
  TdlValue *missing = tdl_onnx_with_scalar(graph, TDL_BINARY_SUB, x->count, x->most);
  missing = tdl_add_cast(graph, missing, x->value->type.dtype);
  return tdl_add_binary(graph, TDL_BINARY_ADD, x->value,
                        tdl_add_binary(graph, TDL_BINARY_MUL, slope, missing));
}

TdlValue *tdl_onnx_settle(TdlGraph *graph, const TdlOnnxValue *x) {
  if (!has_rows(x))
    return holds_sizes(x) ? compute_sizes(graph, x) : x->value;
  if (tdl_type_is_quantized(&x->value->type)) {
    const TdlQuant quant = x->value->type.quant;
    return tdl_add_reinterpret(graph, fill_unreal_rows(graph, x, quant.zero_point), quant);
  }
  const TdlDType dtype = x->value->type.dtype;
  return fill_unreal_rows(graph, x,
                          tdl_dtype_is_float(dtype) || tdl_dtype_min(dtype) == 0 ? 0 : -1);
}

static gboolean prepare_shape(Step *step) {
  return step->ends_rows = TRUE;
}

static gboolean prepare_fixed_data(Step *step) {
  return !has_rows(&step->inputs[0]);
}

/* Rows may be picked by the rows of another count, where a negative index counts from the real
 * end. */
static gboolean prepare_gather(Step *step) {
  TdlGraph *graph = step->node->graph;
  TdlOnnxValue *data = &step->inputs[0], *indices = &step->inputs[1];
  if (!has_rows(data) || !has_rows(indices) ||
      data->axis != tdl_onnx_axis(step->node, tdl_onnx_int(step->node, "axis", 0),
                                  data->value->type.shape.rank))
    return TRUE;
  TdlValue *given = tdl_add_cast(graph, indices->value, TDL_I64);
  TdlValue *is_negative = tdl_onnx_with_scalar(graph, TDL_BINARY_LESS, given, 0);
  TdlValue *from_end = tdl_add_binary(graph, TDL_BINARY_ADD, given, real_length(graph, data));
  indices->value = tdl_onnx_where(graph, is_negative, from_end, given);
  *data = (TdlOnnxValue){data->value};
  return TRUE;
}

/* Keeping the first few rows lowers the count. */
static gboolean prepare_slice(Step *step) {
  TdlGraph *graph = step->node->graph;
  TdlOnnxValue *data = &step->inputs[0];
  if (!has_rows(data))
    return TRUE;
  load_inputs(step, FALSE);
  const int kept = tdl_onnx_slice_attrs(step->node).size[data->axis];
  load_inputs(step, TRUE);
  const TdlSliceAttrs probe = tdl_onnx_slice_attrs(step->node);
  if (kept == 0 || probe.start[data->axis] != 0 || probe.step[data->axis] != 1 ||
      (step->node->n_inputs > 2 && holds_sizes(&step->inputs[2])))
    return FALSE;
  if (probe.size[data->axis] == kept) {
    step->node->count = tdl_onnx_with_scalar(graph, TDL_BINARY_MIN, real_length(graph, data), kept);
    step->node->counted_axis = data->axis;
    *data = (TdlOnnxValue){data->value};
  }
  return TRUE;
}

/* Padding by some size less the count is how exports get back to a fixed shape. */
static gboolean prepare_pad(Step *step) {
  TdlOnnxValue *data = &step->inputs[0];
  load_inputs(step, TRUE);
  const TdlPadAttrs probe = tdl_onnx_pad_attrs(step->node);
  load_inputs(step, FALSE);
  const TdlPadAttrs pad = tdl_onnx_pad_attrs(step->node);
  if (!has_rows(data) || pad.mode != TDL_PAD_CONSTANT || pad.before[data->axis] != 0)
    return FALSE;
  for (int axis = 0; axis < TDL_MAX_RANK; axis++)
    if (pad.before[axis] != probe.before[axis])
      return FALSE;
  data->value = fill_unreal_rows(step->node->graph, data, pad.value);
  return step->ends_rows = TRUE;
}

static gboolean prepare_nms(Step *step) {
  TdlOnnxValue *boxes = &step->inputs[0], *scores = &step->inputs[1];
  if (boxes->count != scores->count || boxes->axis != 1 || scores->axis != 2)
    return FALSE;
  *scores = (TdlOnnxValue){fill_unreal_rows(step->node->graph, scores, -INFINITY)};
  *boxes = (TdlOnnxValue){boxes->value};
  return TRUE;
}

static const Rule rules[] = {
    {"ConstantOfShape", 1 << 0},
    {"Expand", 1 << 1},
    {"Gather", 0, prepare_gather},
    {"GatherElements", 0, prepare_fixed_data},
    {"GatherND", 0, prepare_fixed_data},
    {"NonMaxSuppression", 0, prepare_nms},
    {"Pad", 1 << 1, prepare_pad},
    {"Range", 1 << 1},
    {"Reshape", 1 << 1},
    {"Shape", 0, prepare_shape},
    {"Size", 0, prepare_shape},
    {"Slice", 1 << 2, prepare_slice},
    {"Tile", 1 << 1},
};

static const Rule *find_rule(const char *type) {
  for (gsize i = 0; i < G_N_ELEMENTS(rules); i++)
    if (g_str_equal(rules[i].type, type))
      return &rules[i];
  return NULL;
}

/* An input that depends on a count, or NULL. */
static const TdlOnnxValue *find_counted(const Step *step) {
  for (guint i = 0; i < step->node->n_inputs; i++)
    if (step->inputs[i].count != NULL)
      return &step->inputs[i];
  return NULL;
}

/* Exports compare sizes with -1, which gives the same for every count. */
static gboolean equality_is_fixed(const Step *step, int most) {
  TdlValue *gaps[2];
  for (int probe = 0; probe < 2; probe++) {
    load_inputs(step, probe);
    gaps[probe] = tdl_add_binary(step->node->graph, TDL_BINARY_SUB, step->node->inputs[0],
                                 step->node->inputs[1]);
    if (gaps[probe] == NULL || !tdl_value_is_constant(gaps[probe]))
      return FALSE;
  }
  for (gsize i = 0; i < tdl_shape_count(&gaps[0]->type.shape); i++) {
    const double gap = tdl_value_real(gaps[0], i), slope = tdl_value_real(gaps[1], i) - gap;
    if (slope != 0 && gap * (gap - slope * most) <= 0)
      return FALSE;
  }
  return TRUE;
}

/* Whether the node only does arithmetic on sizes, in a way that leaves them known. */
static gboolean keeps_sizes_known(const TdlOnnxOperator *op, const Step *step) {
  const TdlOnnxValue *first = find_counted(step);
  const gboolean only_first =
      (op->flags & TDL_ONNX_KEEPS_FIRST) && !(op->flags & TDL_ONNX_KEEPS_ALL);
  for (guint i = 0; i < step->node->n_inputs; i++) {
    const TdlOnnxValue *input = &step->inputs[i];
    if (has_rows(input) || (input->value != NULL && !tdl_value_is_constant(input->value)) ||
        (holds_sizes(input) && (input->count != first->count || (only_first && i > 0))))
      return FALSE;
  }
  if (g_str_equal(op->type, "Mul"))
    return !holds_sizes(&step->inputs[0]) || !holds_sizes(&step->inputs[1]);
  if (g_str_equal(op->type, "Cast")) {
    const gint64 to = tdl_onnx_int(step->node, "to", 0);
    return to == TDL_ONNX_INT32 || to == TDL_ONNX_INT64;
  }
  return g_str_equal(op->type, "Equal") ? equality_is_fixed(step, first->most)
                                        : (op->flags & TDL_ONNX_LINEAR) != 0;
}

/* Returns FALSE unless the node can be followed. Sizes that it cannot take become tensors that
 * are computed for each frame. */
static gboolean prepare(const TdlOnnxOperator *op, Step *step) {
  TdlOnnxNode *node = step->node;
  const Rule *rule = find_rule(op->type);
  for (guint i = 0; i < op->needed_inputs; i++)
    if (i >= node->n_inputs || step->inputs[i].value == NULL)
      return FALSE;
  if (keeps_sizes_known(op, step))
    return step->ends_rows = TRUE;
  for (guint i = 0; i < node->n_inputs; i++)
    if (holds_sizes(&step->inputs[i]) && (rule == NULL || i > 8 || !(rule->size_inputs >> i & 1)))
      step->inputs[i] = (TdlOnnxValue){compute_sizes(node->graph, &step->inputs[i])};
  if (find_counted(step) == NULL)
    return TRUE;
  if (rule != NULL ? rule->prepare != NULL && !rule->prepare(step)
                   : !(op->flags & TDL_ONNX_ROWWISE))
    return FALSE;
  const TdlOnnxValue *first = find_counted(step);
  for (guint i = 0; i < node->n_inputs; i++)
    if (step->inputs[i].count != NULL && step->inputs[i].count != first->count)
      return FALSE;
  return TRUE;
}

/* Completes an output whose value and probe are set, or returns FALSE. */
static gboolean follow(const Step *step, TdlOnnxValue *y) {
  const TdlOnnxValue *x = find_counted(step);
  const TdlShape shape = y->value->type.shape;
  *y = (TdlOnnxValue){y->value, y->probe, x->count, x->most, TDL_ONNX_SIZE};
  if (tdl_shape_equal(&shape, &y->probe->type.shape)) {
    if (!tdl_value_is_constant(y->value) || !tdl_value_is_constant(y->probe) ||
        g_bytes_equal(y->value->bytes, y->probe->bytes))
      *y = (TdlOnnxValue){y->value};
    return step->ends_rows;
  }
  for (y->axis = 0; y->axis < shape.rank; y->axis++) {
    const int cells = shape.dims[y->axis] / x->most;
    TdlShape grown = shape;
    grown.dims[y->axis] += cells;
    if (shape.dims[y->axis] % x->most != 0 || !tdl_shape_equal(&grown, &y->probe->type.shape))
      continue;
    if (!g_str_equal(step->node->type, "Reshape"))
      return cells == cells_per_row(x);
    /* A reshape leaves the real rows first as long as what comes before them stays the same. */
    return has_rows(x) && tdl_onnx_volume(&x->value->type.shape, 0, x->axis) ==
                              tdl_onnx_volume(&shape, 0, y->axis);
  }
  return FALSE;
}

static gboolean apply_step(const TdlOnnxOperator *op, Step *step, TdlOnnxValue *outputs) {
  TdlOnnxNode *node = step->node;
  load_inputs(step, FALSE);
  tdl_onnx_apply(op, node);
  for (guint i = 0; i < node->n_outputs; i++)
    outputs[i] = (TdlOnnxValue){node->outputs[i]};
  if (find_counted(step) == NULL) {
    outputs[0] = counted(node->graph, node->outputs[0], node->count, node->counted_axis);
    return TRUE;
  }
  load_inputs(step, TRUE);
  tdl_onnx_apply(op, node);
  for (guint i = 0; i < node->n_outputs && !tdl_onnx_failed(node); i++) {
    outputs[i].probe = node->outputs[i];
    if (outputs[i].value != NULL && !follow(step, &outputs[i]))
      return FALSE;
  }
  return !tdl_onnx_failed(node);
}

void tdl_onnx_apply_to_rows(const TdlOnnxOperator *op, TdlOnnxNode *node, TdlOnnxValue *inputs,
                            TdlOnnxValue *outputs) {
  Step step = {node, inputs};
  const gboolean is_plain = find_counted(&step) == NULL;
  if ((is_plain || prepare(op, &step)) && apply_step(op, &step, outputs))
    return;
  /* Shapes that do not fit the most rows may still fit those that the model really finds. */
  g_autoptr(GError) error = NULL;
  if (g_error_matches(node->graph->error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL))
    tdl_graph_check(node->graph, &error);
  tdl_onnx_refuse(node, "this use of rows whose number depends on the data (they come from "
                        "NonMaxSuppression or NonZero)");
}
