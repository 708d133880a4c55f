#include "backend/opencl/bounds.h"

#include <math.h>
#include <string.h>

#include "backend/backends.h"
#include "backend/opencl/generator.h"
#include "backend/opencl/host_node.h"

/* Shares of a result. That of a sum also counts from the size of its neighbours, and has room for
 * the host's Winograd convolutions. */
#define SUM_ROOM 2e-4
#define FUNCTION_ROOM 1e-4
#define ARITHMETIC_ROOM 1e-5
#define HALF_SUM_ROOM 1e-2
#define HALF_ROOM 2e-3
/* Of functions that are computed as a difference of numbers near 1. */
#define CANCELLATION 4e-6
/* Smaller numbers may become zero. */
#define LEAST_FLOAT 1e-30
#define LEAST_HALF 6.2e-5
#define LARGEST_HALF 6e4

/* Inputs are shaken by up to this share, each way in turn, and results get a multiple of how far
 * they moved. */
#define SHAKE 8e-6
#define HALF_SHAKE 2e-3
#define SHAKES 8
#define SHAKE_FACTOR 4
/* A function is tried at so many steps of its operand's room, and may pass them by this share. */
#define STEPS_BETWEEN 16
#define TURN_ROOM 0.03F

void tdl_cl_set_element(TdlDType dtype, void *data, gsize index, double value) {
  if (dtype == TDL_F32) {
    ((float *)data)[index] = (float)value;
    return;
  }
  if (dtype == TDL_F16) {
    ((guint16 *)data)[index] = tdl_float_to_half((float)value);
    return;
  }
  const gint64 low = tdl_dtype_min(dtype), high = tdl_dtype_max(dtype);
  const gint64 whole = value >= (double)high ? high : value > (double)low ? (gint64)value : low;
  const gsize size = tdl_dtype_size(dtype);
  if (size == 1)
    ((guint8 *)data)[index] = (guint8)whole;
  else if (size == 2)
    ((guint16 *)data)[index] = (guint16)whole;
  else if (size == 4)
    ((gint32 *)data)[index] = (gint32)whole;
  else
    ((gint64 *)data)[index] = whole;
}

void tdl_cl_bounds_clear(TdlClBounds *bounds) {
  g_clear_pointer(&bounds->middle, g_free);
  g_clear_pointer(&bounds->low, g_free);
  g_clear_pointer(&bounds->high, g_free);
  g_clear_pointer(&bounds->is_open, g_free);
}

/* One node, on one set of inputs. */
typedef struct {
  const TdlNode *node;
  TdlHostNode *host;
  TdlHostNode *reference; /* May be NULL. */
  TdlClBounds *bounds;    /* By value id. */
  gboolean is_half, is_thorough;
  const void **inputs;
  void *results[TDL_MAX_OUTPUTS]; /* Of the last run. */
} Trial;

static gsize count_of(const TdlValue *value) {
  return tdl_shape_count(&value->type.shape);
}

void *tdl_cl_new_tensor(const TdlValue *value, const void *contents, GError **error) {
  const gsize bytes = tdl_type_bytes(&value->type);
  void *data = tdl_try_alloc(bytes + 1, 1, error);
  return data != NULL && contents != NULL ? memcpy(data, contents, bytes) : data;
}

/* NULL for an input that is constant or left out. */
static const TdlClBounds *operand(const Trial *trial, guint index) {
  const TdlValue *value = trial->node->inputs[index];
  return value != NULL && !tdl_value_is_constant(value) ? &trial->bounds[value->id] : NULL;
}

/* Chooses the low ends of the inputs, their middles or their high ends. */
static void choose_inputs(Trial *trial, int side) {
  for (guint i = 0; i < trial->node->n_inputs; i++) {
    const TdlClBounds *bounds = operand(trial, i);
    trial->inputs[i] = bounds == NULL                     ? NULL
                       : side == 0 || bounds->low == NULL ? bounds->middle
                       : side < 0                         ? bounds->low
                                                          : bounds->high;
  }
}

/* Makes room for the last run's results. One that is no number stays in `low`. */
static void take_in(const Trial *trial) {
  for (guint o = 0; o < trial->node->n_outputs; o++) {
    const TdlValue *value = trial->node->outputs[o];
    const TdlClBounds *bounds = &trial->bounds[value->id];
    const TdlDType dtype = value->type.dtype;
    for (gsize i = 0, count = count_of(value); i < count; i++) {
      const double result = tdl_cl_element(dtype, trial->results[o], i);
      if (result < tdl_cl_element(dtype, bounds->low, i) || isnan(result))
        tdl_cl_set_element(dtype, bounds->low, i, result);
      if (result > tdl_cl_element(dtype, bounds->high, i))
        tdl_cl_set_element(dtype, bounds->high, i, result);
    }
  }
}

static gboolean run_and_take_in(Trial *trial, TdlHostNode *host, GError **error) {
  if (!tdl_host_node_run(host, trial->inputs, trial->results, error))
    return FALSE;
  take_in(trial);
  return TRUE;
}

/* A function such as SiLU may turn between the ends of its operand. */
static gboolean run_between(Trial *trial, double share, GError **error) {
  g_autoptr(GPtrArray) copies = g_ptr_array_new_with_free_func(g_free);
  choose_inputs(trial, 0);
  for (guint n = 0; n < trial->node->n_inputs; n++) {
    const TdlClBounds *bounds = operand(trial, n);
    if (bounds == NULL || bounds->low == NULL)
      continue;
    const TdlValue *value = trial->node->inputs[n];
    const TdlDType dtype = value->type.dtype;
    void *copy = tdl_cl_new_tensor(value, NULL, error);
    if (copy == NULL)
      return FALSE;
    for (gsize i = 0, count = count_of(value); i < count; i++) {
      const double low = tdl_cl_element(dtype, bounds->low, i);
      tdl_cl_set_element(dtype, copy, i,
                         low + share * (tdl_cl_element(dtype, bounds->high, i) - low));
    }
    g_ptr_array_add(copies, copy);
    trial->inputs[n] = copy;
  }
  return copies->len == 0 || run_and_take_in(trial, trial->host, error);
}

/* An element may by chance have moved little, so those of a sum all get as much room as the one
 * that moved most. Not so where a result may jump. */
static void take_in_shaken(const Trial *trial) {
  const TdlNode *node = trial->node;
  const TdlValue *value = node->outputs[0];
  const TdlClBounds *bounds = &trial->bounds[value->id];
  const float *middle = bounds->middle, *moved = trial->results[0];
  float *low = bounds->low, *high = bounds->high, most = 0;
  const gsize count = value->type.dtype == TDL_F32 ? count_of(value) : 0;
  const gboolean may_jump =
      tdl_cl_is_element_wise(node) ||
      (node->op == TDL_OP_GRID_SAMPLE && node->attrs.grid_sample.mode == TDL_RESIZE_NEAREST);
  for (gsize i = 0; i < count && !may_jump; i++)
    if (isfinite(moved[i] - middle[i]))
      most = MAX(most, fabsf(moved[i] - middle[i]));
  for (gsize i = 0; i < count; i++) {
    const float reach = MAX(most, SHAKE_FACTOR * fabsf(moved[i] - middle[i]));
    low[i] = middle[i] - reach < low[i] ? middle[i] - reach : low[i];
    high[i] = middle[i] + reach > high[i] ? middle[i] + reach : high[i];
  }
}

static gboolean run_shaken(Trial *trial, guint round, GError **error) {
  g_autoptr(GPtrArray) copies = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GRand) rand = g_rand_new_with_seed(trial->is_half ? round : round / 2);
  /* Sums in float16 round by their own size, which shows when all inputs move together. */
  const gboolean together = trial->is_half && round == 0;
  const double most = (trial->is_half ? HALF_SHAKE : SHAKE) * (round % 2 ? -1 : 1);
  choose_inputs(trial, 0);
  for (guint n = 0; n < trial->node->n_inputs; n++) {
    const TdlValue *value = trial->node->inputs[n];
    if (trial->inputs[n] == NULL || value->type.dtype != TDL_F32)
      continue;
    float *copy = tdl_cl_new_tensor(value, trial->inputs[n], error);
    if (copy == NULL)
      return FALSE;
    for (gsize i = 0, count = count_of(value); i < count; i++)
      copy[i] *= (float)(1 + most * (together ? 1 : (gint32)g_rand_int(rand) / (double)G_MAXINT32));
    g_ptr_array_add(copies, copy);
    trial->inputs[n] = copy;
  }
  if (copies->len == 0)
    return TRUE;
  if (!run_and_take_in(trial, trial->host, error))
    return FALSE;
  take_in_shaken(trial);
  return TRUE;
}

gboolean tdl_cl_only_moves(const TdlNode *node) {
  return tdl_cl_method(node) == TDL_METHOD_VIEW || tdl_cl_method(node) == TDL_METHOD_CONCAT;
}

static double root_mean_square(const float *data, gsize count) {
  double sum = 0;
  for (gsize i = 0; i < count; i++)
    sum += isfinite(data[i]) ? (double)data[i] * data[i] : 0;
  return sqrt(sum / (double)MAX(count, 1));
}

static gboolean cancels(TdlUnaryKind kind) {
  return kind != TDL_UNARY_NONE && kind != TDL_UNARY_CLIP && kind != TDL_UNARY_LEAKY_RELU &&
         kind != TDL_UNARY_SIGMOID && kind != TDL_UNARY_SILU && kind != TDL_UNARY_EXP;
}

static void add_float_rounding(const Trial *trial, const TdlClBounds *bounds, gsize count) {
  const TdlNode *node = trial->node;
  const TdlUnaryKind function =
      (node->op == TDL_OP_UNARY ? node->attrs.unary : node->activation).kind;
  double share = function != TDL_UNARY_NONE ? FUNCTION_ROOM : ARITHMETIC_ROOM;
  double least = cancels(function) ? CANCELLATION : LEAST_FLOAT;
  if (!tdl_cl_is_element_wise(node)) {
    share = trial->is_half ? HALF_SUM_ROOM : SUM_ROOM;
    least += share * root_mean_square(bounds->middle, count);
  } else if (trial->is_half) {
    share = HALF_ROOM;
  }
  const float relative = (float)share,
              absolute = (float)(least + (trial->is_half ? LEAST_HALF : 0));
  const gboolean may_turn = trial->is_thorough && tdl_cl_is_element_wise(node);
  float *low = bounds->low, *high = bounds->high;
  for (gsize i = 0; i < count; i++) {
    const float room = absolute + (may_turn ? TURN_ROOM * (high[i] - low[i]) : 0);
    low[i] -= relative * fabsf(low[i]) + room;
    high[i] += relative * fabsf(high[i]) + room;
  }
}

static void add_rounding(const Trial *trial, const TdlValue *value) {
  const TdlClBounds *bounds = &trial->bounds[value->id];
  const TdlDType dtype = value->type.dtype;
  const gsize count = count_of(value);
  if (dtype == TDL_F32) {
    add_float_rounding(trial, bounds, count);
  } else if (tdl_type_is_quantized(&value->type) || trial->node->op == TDL_OP_DYNAMIC_QUANTIZE) {
    for (gsize i = 0; i < count; i++) {
      tdl_cl_set_element(dtype, bounds->low, i, tdl_cl_element(dtype, bounds->low, i) - 1);
      tdl_cl_set_element(dtype, bounds->high, i, tdl_cl_element(dtype, bounds->high, i) + 1);
    }
  }
}

static gboolean open_element(TdlClBounds *bounds, gsize index, gsize count, GError **error) {
  if (bounds->is_open == NULL && (bounds->is_open = tdl_try_alloc(count, 1, error)) == NULL)
    return FALSE;
  bounds->is_open[index] = TRUE;
  return TRUE;
}

/* Devices differ in what they make of infinity and NaN, in this node and the next. */
static gboolean open_overflows(const Trial *trial, const TdlValue *value, GError **error) {
  TdlClBounds *bounds = &trial->bounds[value->id];
  const gsize count = count_of(value);
  const float *low = bounds->low, *high = bounds->high;
  const float largest = trial->is_half ? LARGEST_HALF : G_MAXFLOAT;
  for (gsize i = 0; value->type.dtype == TDL_F32 && i < count; i++)
    if (!(low[i] >= -largest && high[i] <= largest) && !open_element(bounds, i, count, error))
      return FALSE;
  for (guint n = 0; n < trial->node->n_inputs; n++) {
    const guint8 *is_open = operand(trial, n) != NULL ? operand(trial, n)->is_open : NULL;
    const gboolean in_step = is_open != NULL && tdl_cl_is_element_wise(trial->node) &&
                             count_of(trial->node->inputs[n]) == count;
    for (gsize i = 0; is_open != NULL && i < count; i++)
      if ((!in_step || is_open[i]) && !open_element(bounds, i, count, error))
        return FALSE;
  }
  return TRUE;
}

static gboolean start_bounds(Trial *trial, gboolean is_exact, GError **error) {
  const TdlNode *node = trial->node;
  void *middles[TDL_MAX_OUTPUTS] = {0};
  for (guint o = 0; o < node->n_outputs; o++) {
    TdlClBounds *bounds = &trial->bounds[node->outputs[o]->id];
    tdl_cl_bounds_clear(bounds);
    if ((middles[o] = bounds->middle = tdl_cl_new_tensor(node->outputs[o], NULL, error)) == NULL)
      return FALSE;
  }
  choose_inputs(trial, 0);
  if (!tdl_host_node_run(trial->host, trial->inputs, middles, error))
    return FALSE;
  for (guint o = 0; o < node->n_outputs && !is_exact; o++) {
    const TdlValue *value = node->outputs[o];
    TdlClBounds *bounds = &trial->bounds[value->id];
    if ((bounds->low = tdl_cl_new_tensor(value, bounds->middle, error)) == NULL ||
        (bounds->high = tdl_cl_new_tensor(value, bounds->middle, error)) == NULL ||
        (trial->results[o] == NULL &&
         (trial->results[o] = tdl_cl_new_tensor(value, NULL, error)) == NULL))
      return FALSE;
  }
  return TRUE;
}

static gboolean run_trial(Trial *trial, GError **error) {
  const TdlNode *node = trial->node;
  gboolean inputs_are_exact = TRUE;
  for (guint i = 0; i < node->n_inputs; i++)
    inputs_are_exact &= operand(trial, i) == NULL || operand(trial, i)->low == NULL;
  const gboolean moves = tdl_cl_only_moves(node), is_exact = moves && inputs_are_exact;
  gboolean ok = start_bounds(trial, is_exact, error);
  for (int side = -1; ok && side <= 1 && !inputs_are_exact; side += 2) {
    choose_inputs(trial, side);
    ok = run_and_take_in(trial, trial->host, error);
  }
  const gboolean thorough = trial->is_thorough && !moves;
  choose_inputs(trial, 0);
  ok = ok &&
       (!thorough || trial->reference == NULL || run_and_take_in(trial, trial->reference, error));
  for (guint round = 0; ok && thorough && round < SHAKES; round++)
    ok = run_shaken(trial, round, error);
  for (int step = 1; ok && thorough && tdl_cl_is_element_wise(node) && step < STEPS_BETWEEN; step++)
    ok = run_between(trial, (double)step / STEPS_BETWEEN, error);
  for (guint o = 0; ok && !is_exact && o < node->n_outputs; o++) {
    if (!moves)
      add_rounding(trial, node->outputs[o]);
    ok = open_overflows(trial, node->outputs[o], error);
  }
  return ok;
}

gboolean tdl_cl_bounds_find(const TdlGraph *graph, const TdlNode *node, TdlClRounding rounding,
                            TdlClBounds *const *sets, guint n_sets, GError **error) {
  /* The passes of cpu make tables last, and would change the sign of one's index. */
  g_autoptr(TdlHostNode) host =
      node->op != TDL_OP_LOOKUP ? tdl_host_node_new(&tdl_cpu_backend, graph, node, NULL) : NULL;
  if (host == NULL && (host = tdl_host_node_new(&tdl_ref_backend, graph, node, error)) == NULL)
    return FALSE;
  const gboolean has_reference = rounding.look == TDL_CL_LOOK_REFERENCE;
  g_autoptr(TdlHostNode) reference =
      has_reference ? tdl_host_node_new(&tdl_ref_backend, graph, node, error) : NULL;
  g_autofree const void **inputs = g_new0(const void *, node->n_inputs + 1);
  Trial trial = {node,
                 host,
                 reference,
                 .is_half = rounding.halves && node->allows_half,
                 .is_thorough = rounding.look != TDL_CL_LOOK_QUICK,
                 .inputs = inputs};
  gboolean ok = reference != NULL || !has_reference;
  for (guint i = 0; ok && i < n_sets; i++) {
    trial.bounds = sets[i];
    ok = run_trial(&trial, error);
  }
  for (guint o = 0; o < node->n_outputs; o++)
    g_free(trial.results[o]);
  return ok;
}

gssize tdl_cl_bounds_check(const TdlClBounds *bounds, const TdlType *type, const void *data,
                           gboolean stored_as_half) {
  const void *lows = bounds->low != NULL ? bounds->low : bounds->middle;
  const void *highs = bounds->high != NULL ? bounds->high : bounds->middle;
  for (gsize i = 0, count = tdl_shape_count(&type->shape); i < count; i++) {
    const double got = tdl_cl_element(type->dtype, data, i);
    const double low = tdl_cl_element(type->dtype, lows, i);
    const double high = tdl_cl_element(type->dtype, highs, i);
    if ((got >= low && got <= high) || isnan(low) ||
        (bounds->is_open != NULL && bounds->is_open[i]))
      continue;
    const double size = MAX(fabs(low), fabs(high)), room = HALF_ROOM * size + LEAST_HALF;
    if (!stored_as_half || !(size > LARGEST_HALF || (got >= low - room && got <= high + room)))
      return (gssize)i;
  }
  return -1;
}
