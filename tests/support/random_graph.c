#include "support/random_graph.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "support/data.h"
#include "support/random_layers.h"

/* In steps. A float32 result of up to 255 steps that went through 30 roundings is off by less. */
#define TIE_MARGIN 1e-3
#define SCALES_TRIED 1000
/* What one float node may add to the error, as a share of the largest number in the graph. */
#define ERROR_PER_NODE (16 * FLT_EPSILON)
#define MOST_ELEMENTS 24000

static gboolean is_integer(const TestGenerator *generator) {
  return generator->kind >= TEST_GRAPH_INTEGER_ONNX;
}

static gsize count_of(const TdlTensor *tensor) {
  return tdl_shape_count(&tensor->type.shape);
}

static double largest_in(const TdlTensor *tensor) {
  double largest = 0;
  for (gsize i = 0; i < count_of(tensor); i++)
    largest = MAX(largest, fabs(test_tensor_real(tensor, i)));
  return largest;
}

/* What `ref` gives for the value. */
static TdlTensor compute(TestGenerator *generator, const TdlValue *value) {
  if (tdl_value_is_constant(value))
    return tdl_value_tensor(value);
  TdlTensor *tensor = g_hash_table_lookup(generator->tensors, value);
  if (tensor == NULL) {
    const TdlNode *node = value->producer;
    g_autofree TdlTensor *inputs = g_new0(TdlTensor, node->n_inputs);
    for (guint i = 0; i < node->n_inputs; i++)
      if (node->inputs[i] != NULL)
        inputs[i] = compute(generator, node->inputs[i]);
    tensor = test_tensor_new(&value->type);
    tdl_node_evaluate(node, inputs, tensor);
    g_hash_table_insert(generator->tensors, (gpointer)value, tensor);
  }
  return *tensor;
}

/* The quantised value that stands behind one that layers read. */
static const TdlValue *stored_form(const TdlValue *value) {
  const TdlNode *node = value->producer;
  return node != NULL && node->op == TDL_OP_DEQUANTIZE ? node->inputs[0] : value;
}

static TdlValue *readable_form(TestGenerator *generator, TdlValue *stored) {
  return generator->kind == TEST_GRAPH_QDQ ? tdl_add_dequantize(generator->graph, stored) : stored;
}

static double to_steps(const TdlType *type, double real) {
  return CLAMP(real / type->quant.scale + type->quant.zero_point,
               (double)tdl_dtype_min(type->dtype), (double)tdl_dtype_max(type->dtype));
}

static double distance_to_tie(double steps) {
  return fabs(steps - floor(steps) - 0.5);
}

/* A type whose range is about that of the numbers, and that keeps them far from ties. */
static TdlType choose_type(TestGenerator *generator, const TdlTensor *real) {
  const float *numbers = real->data;
  const gsize count = count_of(real);
  double low = 0, high = 0.01, best_margin = -1;
  for (gsize i = 0; i < count; i++) {
    low = MIN(low, numbers[i]);
    high = MAX(high, numbers[i]);
  }
  TdlType type = {generator->dtype, real->type.shape}, best = type;
  if (!is_integer(generator) && test_one_in(generator, 12))
    type.dtype = type.dtype == TDL_U8 ? TDL_I8 : TDL_U8;
  for (int attempt = 0; attempt < SCALES_TRIED && best_margin < 20 * TIE_MARGIN; attempt++) {
    /* Below 1, some elements saturate. */
    type.quant.scale = (float)((high - low) / 255 * g_rand_double_range(generator->rand, 0.7, 1.3));
    type.quant.zero_point = (gint32)(tdl_dtype_min(type.dtype) + MIN(-low / type.quant.scale, 255));
    double margin = 0.5;
    for (gsize i = 0; i < count && margin > best_margin; i++)
      margin = fmin(margin, distance_to_tie(to_steps(&type, numbers[i])));
    if (margin > best_margin) {
      best_margin = margin;
      best = type;
    }
  }
  return best;
}

/* Notes the elements of `value` that a correct back end may round otherwise than `ref`. */
static void note_doubts(TestGenerator *generator, TdlValue *value, const TdlTensor *real) {
  const TdlTensor stored = compute(generator, stored_form(value));
  const TdlTensor steps = {{stored.type.dtype, stored.type.shape}, stored.data};
  g_autoptr(TdlTensor) tolerances = test_tensor_new(&real->type);
  for (gsize i = 0; i < count_of(real); i++) {
    const double exact = to_steps(&stored.type, test_tensor_real(real, i));
    const double doubt =
        fabs(round(exact) - test_tensor_real(&steps, i)) + (distance_to_tie(exact) < TIE_MARGIN);
    ((float *)tolerances->data)[i] = (float)(1.001 * doubt * stored.type.quant.scale);
  }
  if (largest_in(tolerances) > 0)
    g_hash_table_insert(generator->doubts, value, g_steal_pointer(&tolerances));
}

static gboolean can_read(TestGenerator *generator, const TdlNodeSpec *spec) {
  for (guint i = 0; i < spec->n_inputs; i++)
    if (g_hash_table_contains(generator->doubts, spec->inputs[i]))
      return FALSE;
  return TRUE;
}

static TdlValue *keep(TestGenerator *generator, TdlValue *value) {
  if (value != NULL && value->producer != NULL &&
      !g_ptr_array_find(generator->readable, value, NULL))
    g_ptr_array_add(generator->readable, value);
  return value;
}

static gboolean is_small(const TdlValue *value) {
  return value != NULL && tdl_shape_count(&value->type.shape) > 0 &&
         tdl_shape_count(&value->type.shape) <= MOST_ELEMENTS;
}

TdlValue *test_add_computed(TestGenerator *generator, TdlNodeSpec spec) {
  TdlGraph *graph = generator->graph;
  TdlNodeSpec in_float = spec;
  in_float.result = &(TdlType){TDL_F32};
  /* TFLite's activations are part of the node, and ONNX's are not. */
  const gboolean apart = spec.activation.kind != TDL_UNARY_NONE && !is_integer(generator) &&
                         (generator->kind == TEST_GRAPH_QDQ || test_one_in(generator, 2));
  if (apart)
    in_float.activation = (TdlUnary){TDL_UNARY_NONE};
  TdlValue *y = can_read(generator, &spec) ? tdl_graph_add_node(graph, &in_float) : NULL;
  if (!is_small(y))
    return NULL;
  y = apart ? tdl_add_unary(graph, spec.activation, y) : y;
  if (generator->kind == TEST_GRAPH_FLOAT)
    return keep(generator, y);

  const TdlTensor real = compute(generator, y);
  const TdlType type = choose_type(generator, &real);
  spec.result = &type;
  y = readable_form(generator, is_integer(generator)
                                   ? tdl_graph_add_node(graph, &spec)
                                   : tdl_add_quantize(graph, y, type.dtype, type.quant));
  note_doubts(generator, y, &real);
  return keep(generator, y);
}

TdlValue *test_add_moved(TestGenerator *generator, TdlNodeSpec spec) {
  for (guint i = 0; i < spec.n_inputs; i++)
    if (spec.inputs[i] == NULL)
      return NULL;
  const TdlType type = stored_form(spec.inputs[0])->type;
  gboolean requantizes = test_one_in(generator, 10) && generator->kind == TEST_GRAPH_QDQ;
  for (guint i = 1; i < spec.n_inputs; i++)
    requantizes |= !tdl_quant_equal(stored_form(spec.inputs[i])->type.quant, type.quant);
  if (requantizes)
    return test_add_computed(generator, spec);
  TdlValue *y = can_read(generator, &spec) ? tdl_graph_add_node(generator->graph, &spec) : NULL;
  if (!is_small(y))
    return NULL;
  if (generator->kind == TEST_GRAPH_QDQ)
    y = readable_form(generator, tdl_add_quantize(generator->graph, y, type.dtype, type.quant));
  return keep(generator, y);
}

/* Floats are from -`size` to `size`; 8-bit integers take their whole range. */
static TdlTensor *new_noise(TestGenerator *generator, const TdlType *type, double size) {
  TdlTensor *tensor = test_tensor_new(type);
  for (gsize i = 0; i < count_of(tensor); i++) {
    const double number = g_rand_double_range(generator->rand, -size, size);
    if (type->dtype == TDL_F32)
      ((float *)tensor->data)[i] = (float)number;
    else if (type->dtype == TDL_I32)
      ((gint32 *)tensor->data)[i] = (gint32)number;
    else
      ((guint8 *)tensor->data)[i] = (guint8)test_pick(generator, 0, 255);
  }
  return tensor;
}

static TdlValue *add_noise(TestGenerator *generator, const TdlType *type, double size,
                           const TdlChannelQuant *channels) {
  g_autoptr(TdlTensor) noise = new_noise(generator, type, size);
  g_autoptr(GBytes) bytes = g_bytes_new(noise->data, tdl_type_bytes(type));
  return readable_form(
      generator, channels != NULL
                     ? tdl_graph_add_channel_constant(generator->graph, "", type, bytes, channels)
                     : tdl_graph_add_constant(generator->graph, "", type, bytes));
}

/* For numbers of about the size 1. */
static TdlType operand_type(TestGenerator *generator, TdlShape shape) {
  if (generator->kind == TEST_GRAPH_FLOAT)
    return (TdlType){TDL_F32, shape};
  const float scale = (float)g_rand_double_range(generator->rand, 0.005, 0.015);
  const int offset = test_one_in(generator, 4) ? 0 : test_pick(generator, 60, 200);
  return (TdlType){generator->dtype, shape, {scale, (int)tdl_dtype_min(generator->dtype) + offset}};
}

TdlValue *test_add_operand(TestGenerator *generator, TdlShape shape) {
  const TdlType type = operand_type(generator, shape);
  return add_noise(generator, &type, 1.5, NULL);
}

TdlValue *test_add_weights(TestGenerator *generator, TdlValue *x, TdlShape shape, TdlValue **bias) {
  const int outputs = shape.dims[0];
  const TdlTensor input = compute(generator, x);
  const double size =
      3 / sqrt((double)tdl_shape_count(&shape) / outputs) / MAX(largest_in(&input), 0.5);
  const gboolean has_bias = !test_one_in(generator, 5);
  if (generator->kind == TEST_GRAPH_FLOAT) {
    *bias = has_bias ? test_add_operand(generator, TDL_SHAPE(outputs)) : NULL;
    return add_noise(generator, &(TdlType){TDL_F32, shape}, size, NULL);
  }

  const TdlDType dtype = generator->kind == TEST_GRAPH_INTEGER_TFLITE || test_one_in(generator, 3)
                             ? generator->dtype
                             : TDL_I8;
  const gboolean per_channel = !test_one_in(generator, 3), centred = test_one_in(generator, 2);
  g_autofree float *scales = g_new0(float, outputs);
  g_autofree gint32 *points = g_new0(gint32, outputs);
  const TdlChannelQuant channels = {0, scales, points}, *chosen = per_channel ? &channels : NULL;
  for (int i = 0; i < outputs; i++) {
    scales[i] = (float)(size / 128 * g_rand_double_range(generator->rand, 0.5, 1.5));
    points[i] = (int)tdl_dtype_min(dtype) + (centred ? 128 : test_pick(generator, 100, 160));
  }
  TdlValue *weights =
      add_noise(generator, &(TdlType){dtype, shape, {scales[0], points[0]}}, 0, chosen);
  for (int i = 0; i < outputs; i++) {
    scales[i] *= stored_form(x)->type.quant.scale;
    points[i] = 0;
  }
  const TdlType bias_type = {TDL_I32, TDL_SHAPE(outputs), {scales[0], 0}};
  *bias = has_bias ? add_noise(generator, &bias_type, MIN(1 / scales[0], 1e6), chosen) : NULL;
  return weights;
}

static void add_input(TestGenerator *generator, TdlShape shape, GPtrArray *inputs) {
  const TdlType type = operand_type(generator, shape);
  TdlValue *input = tdl_graph_add_input(generator->graph, "input", &type);
  TdlTensor *noise = new_noise(generator, &type, 1.5);
  g_ptr_array_add(inputs, noise);
  TdlTensor *copy = test_tensor_new(&type);
  memcpy(copy->data, noise->data, tdl_type_bytes(&type));
  g_hash_table_insert(generator->tensors, input, copy);
  g_ptr_array_add(generator->readable, readable_form(generator, input));
}

static TdlShape pick_input_shape(TestGenerator *generator) {
  static const int channels[] = {1, 3, 3, 4, 5, 8, 12, 16, 17, 24, 32, 35, 64, 70};
  const int c = channels[test_pick(generator, 0, G_N_ELEMENTS(channels) - 1)];
  /* Exact quantised results are easier to find for fewer elements. */
  const int room = generator->kind == TEST_GRAPH_FLOAT || test_one_in(generator, 5) ? 9000 : 900;
  const int side = MIN((int)sqrt((double)room / c) + 2, 36);
  const int batch = test_one_in(generator, 6) ? test_pick(generator, 2, 3) : 1;
  const int height = test_pick(generator, 1, side);
  return TDL_SHAPE(batch, c, height, test_pick(generator, 1, side + side / 2));
}

/* Mostly the newest value, so that chains form. */
static TdlValue *pick_source(TestGenerator *generator) {
  const GPtrArray *readable = generator->readable;
  int index = (int)readable->len - 1;
  if (test_one_in(generator, 4))
    index = test_pick(generator, 0, index);
  while (g_hash_table_contains(generator->doubts, readable->pdata[index]))
    index--;
  return readable->pdata[index];
}

/* What lies behind a value: the longest chain of nodes, and the largest number on the way. */
typedef struct {
  int depth;
  double largest;
} History;

/* One for each value, by its id. */
static History *trace_histories(TestGenerator *generator) {
  History *histories = g_new0(History, generator->graph->values->len);
  TDL_FOR_EACH_NODE (node, generator->graph) {
    const TdlTensor result = compute(generator, node->outputs[0]);
    History own = {1, MAX(largest_in(&result), 1)};
    for (guint i = 0; i < node->n_inputs; i++) {
      const History before = node->inputs[i] ? histories[node->inputs[i]->id] : (History){0};
      own = (History){MAX(own.depth, before.depth + 1), MAX(own.largest, before.largest)};
    }
    histories[node->outputs[0]->id] = own;
  }
  return histories;
}

static TdlTensor *new_tolerances(TestGenerator *generator, const TdlValue *value, History history) {
  const double share =
      generator->kind == TEST_GRAPH_FLOAT ? ERROR_PER_NODE * history.depth : FLT_EPSILON;
  const TdlTensor *doubts = g_hash_table_lookup(generator->doubts, value);
  TdlTensor *tolerances = test_tensor_new(&(TdlType){TDL_F32, value->type.shape});
  for (gsize i = 0; i < count_of(tolerances); i++)
    ((float *)tolerances->data)[i] =
        (float)(share * history.largest + (doubts != NULL ? test_tensor_real(doubts, i) : 0));
  return tolerances;
}

/* The ends of all chains, and a few values that are also read inside or given twice. */
static void add_outputs(TestGenerator *generator, GPtrArray *tolerances) {
  TdlGraph *graph = generator->graph;
  for (guint i = 0; i < generator->readable->len; i++) {
    TdlValue *value = generator->readable->pdata[i];
    if (value->users->len == 0 || i == generator->readable->len - 1)
      tdl_graph_add_output(graph, "output", value);
    if (test_one_in(generator, 12))
      tdl_graph_add_output(graph, "output", value);
  }
  tdl_graph_prune(graph);
  g_autofree History *histories = trace_histories(generator);
  for (guint i = 0; i < graph->outputs->len; i++) {
    const TdlValue *value = g_array_index(graph->outputs, TdlOutput, i).value;
    g_ptr_array_add(tolerances, new_tolerances(generator, value, histories[value->id]));
  }
}

TestRandomGraph *test_random_graph_new(TestGraphKind kind, guint32 seed, int most_steps) {
  const GDestroyNotify free_tensor = (GDestroyNotify)test_tensor_free;
  TestRandomGraph *random = g_new(TestRandomGraph, 1);
  *random = (TestRandomGraph){
      tdl_graph_new(kind == TEST_GRAPH_INTEGER_TFLITE ? TDL_ARITHMETIC_TFLITE
                                                      : TDL_ARITHMETIC_ONNX),
      g_ptr_array_new_with_free_func(free_tensor), g_ptr_array_new_with_free_func(free_tensor)};
  g_autoptr(GRand) rand = g_rand_new_with_seed(seed * TEST_N_GRAPH_KINDS + kind);
  g_autoptr(GPtrArray) readable = g_ptr_array_new();
  g_autoptr(GHashTable) tensors = g_hash_table_new_full(NULL, NULL, NULL, free_tensor);
  g_autoptr(GHashTable) doubts = g_hash_table_new_full(NULL, NULL, NULL, free_tensor);
  TestGenerator generator = {kind,     random->graph, rand,  g_rand_boolean(rand) ? TDL_U8 : TDL_I8,
                             readable, tensors,       doubts};

  const TdlShape shape = pick_input_shape(&generator);
  for (int n = test_one_in(&generator, 6) ? 2 : 1; n > 0; n--)
    add_input(&generator, shape, random->inputs);
  const int steps = test_pick(&generator, 2, TEST_GRAPH_MOST_STEPS);
  for (int step = 0; step < MIN(steps, most_steps); step++) {
    test_add_random_layer(&generator, pick_source(&generator));
    /* A layer whose random window does not fit is simply left out. */
    tdl_graph_check(random->graph, NULL);
  }
  add_outputs(&generator, random->tolerances);
  g_assert_true(tdl_graph_verify(random->graph, NULL));
  return random;
}

void test_random_graph_free(TestRandomGraph *random) {
  tdl_graph_free(random->graph);
  g_ptr_array_unref(random->inputs);
  g_ptr_array_unref(random->tolerances);
  g_free(random);
}

char *test_random_graph_judge(const TestRandomGraph *random, const GPtrArray *outputs,
                              const GPtrArray *expected) {
  for (guint output = 0; output < expected->len; output++) {
    const TdlTensor *tolerances = random->tolerances->pdata[output];
    for (gsize i = 0; i < count_of(tolerances); i++) {
      const double found = test_tensor_real(outputs->pdata[output], i);
      const double wanted = test_tensor_real(expected->pdata[output], i);
      if (!(fabs(found - wanted) <= test_tensor_real(tolerances, i)))
        return g_strdup_printf("element %zu of output %u is %.9g, not %.9g give or take %.3g", i,
                               output, found, wanted, test_tensor_real(tolerances, i));
    }
  }
  return NULL;
}

const char *test_graph_kind_name(TestGraphKind kind) {
  static const char *const names[TEST_N_GRAPH_KINDS] = {"float", "qdq", "integer-onnx",
                                                        "integer-tflite"};
  return names[kind];
}

void test_chosen_seeds(guint32 count, guint32 *first, guint32 *last) {
  const char *chosen = g_getenv("TIDLINFER_TEST_SEEDS");
  const char *dash = chosen != NULL ? strchr(chosen, '-') : NULL;
  *first = dash != NULL ? g_ascii_strtoull(chosen, NULL, 10) : 1;
  *last = chosen ? g_ascii_strtoull(dash ? dash + 1 : chosen, NULL, 10) : count;
}
