#include "tune/channels.h"

#include "base/memory.h"
#include "compile/match.h"
#include "model/tuning/apply.h"

/* Past this, following a shuffle element by element would take long. */
#define MOST_MOVED_ELEMENTS ((gsize)1 << 23)
/* Labels travel through the evaluators as float32. */
#define MOST_LABELS (1u << 24)

/* Element i of a value comes from the channel that has the label ids[i / stride % count]. */
typedef struct {
  gsize stride, count;
  guint ids[];
} Labels;

typedef struct {
  Labels **labels; /* By value. NULL where all are fixed. */
  GArray *parents; /* For each label, another of its class that is not higher. */
} Tracer;

static guint class_of(const Tracer *tracer, guint label) {
  guint *parents = (guint *)tracer->parents->data;
  while (parents[label] != label)
    label = parents[label] = parents[parents[label]];
  return label;
}

static void join(const Tracer *tracer, guint a, guint b) {
  a = class_of(tracer, a);
  b = class_of(tracer, b);
  g_array_index(tracer->parents, guint, MAX(a, b)) = MIN(a, b);
}

static void fix(const Tracer *tracer, const TdlValue *value) {
  const Labels *labels = value != NULL ? tracer->labels[value->id] : NULL;
  for (gsize i = 0; labels != NULL && i < labels->count; i++)
    join(tracer, labels->ids[i], TDL_FIXED_CHANNEL);
}

static Labels *labels_new(gsize stride, gsize count) {
  Labels *labels = g_malloc(sizeof(Labels) + count * sizeof(guint));
  labels->stride = stride;
  labels->count = count;
  return labels;
}

static Labels *labels_for_axis(const TdlShape *shape, int axis) {
  return labels_new(tdl_shape_span(shape, axis + 1, shape->rank), shape->dims[axis]);
}

static Labels *copy_labels(const Labels *from, gsize stride) {
  Labels *labels = from != NULL ? labels_new(stride, from->count) : NULL;
  for (gsize i = 0; from != NULL && i < from->count; i++)
    labels->ids[i] = from->ids[i];
  return labels;
}

/* The value's labels, if they change along this axis alone. */
static const Labels *along(const Tracer *tracer, const TdlValue *value, int axis) {
  const Labels *labels = tracer->labels[value->id];
  const TdlShape *shape = &value->type.shape;
  return labels != NULL && labels->count == (gsize)shape->dims[axis] &&
                 labels->stride == tdl_shape_span(shape, axis + 1, shape->rank)
             ? labels
             : NULL;
}

/* Whether f(a * x) is a * f(x) for every a above 0. */
static gboolean commutes_with_factors(const TdlUnary *unary) {
  return unary->kind == TDL_UNARY_NONE || unary->kind == TDL_UNARY_LEAKY_RELU ||
         (unary->kind == TDL_UNARY_CLIP && unary->alpha == 0 && isinf(unary->beta));
}

TdlUnary tdl_layer_activation(const TdlNetworkLayer *layer) {
  const TdlNode *user = tdl_value_only_user(layer->result);
  const TdlUnary *fused = &layer->result->producer->activation;
  return fused->kind == TDL_UNARY_NONE && user != NULL && user->op == TDL_OP_UNARY
             ? user->attrs.unary
             : *fused;
}

/* ReLU6 counts too: no channel is made larger than the largest, so its ceiling clips no more than
 * the range would. */
static gboolean is_rectifier(const TdlUnary *unary) {
  return commutes_with_factors(unary) || (unary->kind == TDL_UNARY_CLIP && unary->alpha == 0);
}

static Labels *label_layer(const Tracer *tracer, const TdlNetworkLayer *layer) {
  const TdlUnary activation = tdl_layer_activation(layer);
  if (!is_rectifier(&activation) || tracer->parents->len + layer->outputs > MOST_LABELS)
    return NULL;
  Labels *labels = labels_for_axis(&layer->result->type.shape, tdl_channel_axis(layer->node));
  for (gsize i = 0; i < labels->count; i++) {
    labels->ids[i] = tracer->parents->len;
    g_array_append_val(tracer->parents, labels->ids[i]);
  }
  return labels;
}

static float *expand(const Labels *labels, gsize count) {
  float *elements = g_new0(float, count);
  for (gsize at = 0, i = 0; labels != NULL && at < count; i = (i + 1) % labels->count)
    for (const gsize end = at + labels->stride; at < end; at++)
      elements[at] = (float)labels->ids[i];
  return elements;
}

static gboolean describes(const Labels *labels, const float *elements, gsize count) {
  for (gsize at = 0, i = 0; at < count; i = (i + 1) % labels->count)
    for (const gsize end = at + labels->stride; at < end; at++)
      if (elements[at] != (float)labels->ids[i])
        return FALSE;
  return TRUE;
}

/* By the fewest neighbouring axes that will do. All of them always do. */
static Labels *compress(const float *elements, const TdlShape *shape) {
  for (int axes = 1; axes <= shape->rank; axes++) {
    for (int first = 0; first + axes <= shape->rank; first++) {
      g_autofree Labels *labels = labels_new(tdl_shape_span(shape, first + axes, shape->rank),
                                             tdl_shape_span(shape, first, first + axes));
      for (gsize i = 0; i < labels->count; i++)
        labels->ids[i] = (guint)elements[i * labels->stride];
      if (describes(labels, elements, tdl_shape_count(shape)))
        return g_steal_pointer(&labels);
    }
  }
  return NULL;
}

static gboolean is_modest(const TdlValue *value) {
  const gsize count = tdl_shape_count(&value->type.shape);
  return count > 0 && count <= MOST_MOVED_ELEMENTS;
}

/* Moves the labels as the node moves its data. */
static Labels *move_labels(const Tracer *tracer, const TdlNode *node) {
  if (!tdl_all_values(node, is_modest) || !tdl_is_float(node->outputs[0]) ||
      (node->op == TDL_OP_GATHER && !tdl_value_is_constant(node->inputs[1])))
    return NULL;
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_free);
  g_autofree TdlTensor *inputs = g_new(TdlTensor, node->n_inputs);
  for (guint i = 0; i < node->n_inputs; i++) {
    const TdlValue *input = node->inputs[i];
    if (node->op == TDL_OP_GATHER && i == 1) {
      inputs[i] = tdl_value_tensor(input);
      continue;
    }
    inputs[i] = (TdlTensor){input->type,
                            expand(tracer->labels[input->id], tdl_shape_count(&input->type.shape))};
    g_ptr_array_add(memory, inputs[i].data);
  }
  const TdlType *type = &node->outputs[0]->type;
  g_autofree float *moved = expand(NULL, tdl_shape_count(&type->shape));
  return tdl_node_evaluate(node, inputs, &(TdlTensor){*type, moved}) ? compress(moved, &type->shape)
                                                                     : NULL;
}

static Labels *add_labels(const Tracer *tracer, const TdlNode *node) {
  const Labels *a = tracer->labels[node->inputs[0]->id], *b = tracer->labels[node->inputs[1]->id];
  if (a == NULL || b == NULL || a->stride != b->stride || a->count != b->count ||
      !tdl_shape_equal(&node->inputs[0]->type.shape, &node->inputs[1]->type.shape))
    return NULL;
  for (gsize i = 0; i < a->count; i++)
    join(tracer, a->ids[i], b->ids[i]);
  return copy_labels(a, a->stride);
}

static gboolean works_on_each_channel(const TdlNode *node) {
  const TdlShape *in = &node->inputs[0]->type.shape, *out = &node->outputs[0]->type.shape;
  if (in->rank != 4 || out->rank != 4 || in->dims[1] != out->dims[1])
    return FALSE;
  return node->op == TDL_OP_POOL || (node->op == TDL_OP_PAD && tdl_keeps_values(node)) ||
         (node->op == TDL_OP_RESIZE && node->attrs.resize.extrapolation == 0) ||
         (node->op == TDL_OP_REDUCE && node->attrs.reduce.kind == TDL_REDUCE_MEAN);
}

/* The labels of the node's result, or NULL if a factor would not pass through it. */
static Labels *pass_labels(const TdlNetwork *network, const Tracer *tracer, const TdlNode *node) {
  const TdlValue *x = node->inputs[0];
  const TdlShape *shape = &node->outputs[0]->type.shape;
  const Labels *labels = tracer->labels[x->id];
  if (!commutes_with_factors(&node->activation))
    return NULL;
  if (works_on_each_channel(node))
    return copy_labels(along(tracer, x, 1), tdl_shape_span(shape, 2, 4));
  if (tdl_only_moves(node))
    return move_labels(tracer, node);
  if (node->op == TDL_OP_BINARY && node->attrs.binary <= TDL_BINARY_SUB)
    return add_labels(tracer, node);
  const gboolean is_own_activation = network->values[x->id].layer != NULL &&
                                     tdl_value_only_user(x) != NULL &&
                                     x->producer->activation.kind == TDL_UNARY_NONE;
  const gboolean passes =
      node->op == TDL_OP_UNARY
          ? (is_own_activation ? is_rectifier : commutes_with_factors)(&node->attrs.unary)
          : node->op == TDL_OP_BINARY && node->attrs.binary == TDL_BINARY_PRELU &&
                tdl_value_is_constant(node->inputs[1]) && tdl_shape_equal(shape, &x->type.shape);
  return passes && labels != NULL ? copy_labels(labels, labels->stride) : NULL;
}

static void trace_node(const TdlNetwork *network, const Tracer *tracer, const TdlNode *node) {
  gboolean has_labels = FALSE;
  for (guint i = 0; i < node->n_inputs; i++)
    has_labels |= node->inputs[i] != NULL && tracer->labels[node->inputs[i]->id] != NULL;
  Labels *labels = has_labels ? pass_labels(network, tracer, node) : NULL;
  tracer->labels[node->outputs[0]->id] = labels;
  for (guint i = 0; labels == NULL && i < node->n_inputs; i++)
    fix(tracer, node->inputs[i]);
}

static void trace(const TdlNetwork *network, const Tracer *tracer) {
  guint next = 0;
  TDL_FOR_EACH_NODE (node, network->graph) {
    if (next < network->layers->len && tdl_network_layer(network, next)->node == node) {
      next++;
      if (along(tracer, node->inputs[0], tdl_channel_axis(node)) == NULL)
        fix(tracer, node->inputs[0]);
    } else {
      trace_node(network, tracer, node);
    }
    const TdlValue *result = node->outputs[0];
    if (network->values[result->id].layer != NULL)
      tracer->labels[result->id] = label_layer(tracer, network->values[result->id].layer);
    if (result->output_uses > 0)
      fix(tracer, result);
  }
  for (guint i = 0; i < network->heads->len; i++)
    fix(tracer, network->heads->pdata[i]);
}

static guint *list_classes(const Tracer *tracer, const Labels *labels) {
  g_autofree guint *classes = labels != NULL ? g_new(guint, labels->count) : NULL;
  gboolean is_free = FALSE;
  for (gsize i = 0; labels != NULL && i < labels->count; i++)
    is_free |= (classes[i] = class_of(tracer, labels->ids[i])) != TDL_FIXED_CHANNEL;
  return is_free ? g_steal_pointer(&classes) : NULL;
}

TdlChannelClasses *tdl_classify_channels(const TdlNetwork *network) {
  const guint n_values = network->graph->values->len;
  g_autofree Labels **labels = g_new0(Labels *, n_values);
  g_autoptr(GArray) parents = g_array_new(FALSE, TRUE, sizeof(guint));
  g_array_set_size(parents, TDL_FIXED_CHANNEL + 1);
  const Tracer tracer = {labels, parents};
  trace(network, &tracer);

  TdlChannelClasses *classes = g_new(TdlChannelClasses, 1);
  *classes = (TdlChannelClasses){parents->len, g_ptr_array_new_with_free_func(g_free),
                                 g_ptr_array_new_with_free_func(g_free)};
  for (guint i = 0; i < network->layers->len; i++) {
    const TdlNetworkLayer *layer = tdl_network_layer(network, i);
    const Labels *read = along(&tracer, layer->node->inputs[0], tdl_channel_axis(layer->node));
    g_ptr_array_add(classes->inputs, list_classes(&tracer, read));
    g_ptr_array_add(classes->outputs, list_classes(&tracer, labels[layer->result->id]));
  }
  for (guint id = 0; id < n_values; id++)
    g_free(labels[id]);
  return classes;
}

void tdl_channel_classes_free(TdlChannelClasses *classes) {
  g_ptr_array_unref(classes->inputs);
  g_ptr_array_unref(classes->outputs);
  g_free(classes);
}
