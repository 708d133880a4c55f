#include "tune/network.h"

#include <string.h>

#include "base/memory.h"
#include "compile/half.h"
#include "compile/match.h"
#include "model/inputs.h"
#include "model/tuning/apply.h"

/* The most nodes, one after another, that spell an activation. */
#define LONGEST_ACTIVATION 8
/* A layer that takes fewer products of each input is bound by memory, and so are conversions. */
#define LEAST_PRODUCTS_TO_CONVERT 32

static TdlNetworkValue *about(const TdlNetwork *network, const TdlValue *value) {
  return &network->values[value->id];
}

/* Layers */

/* The constant of a node that scales or shifts each channel of `x`, the result of `layer`. */
static const TdlValue *channel_constant(const TdlNode *node, const TdlValue *x,
                                        const TdlNode *layer) {
  if (node == NULL || node->op != TDL_OP_BINARY || node->attrs.binary > TDL_BINARY_DIV ||
      x->producer->activation.kind != TDL_UNARY_NONE || !tdl_all_values(node, tdl_is_float) ||
      !tdl_shape_equal(&x->type.shape, &node->outputs[0]->type.shape))
    return NULL;
  const gboolean commutes =
      node->attrs.binary == TDL_BINARY_ADD || node->attrs.binary == TDL_BINARY_MUL;
  const TdlValue *constant = node->inputs[node->inputs[0] == x || !commutes];
  const TdlShape *shape = &constant->type.shape;
  const int axis = tdl_channel_axis(layer) - (x->type.shape.rank - shape->rank);
  const gsize count = tdl_shape_count(shape);
  return tdl_value_is_constant(constant) &&
                 (count == 1 || (axis >= 0 && count == (gsize)shape->dims[axis]))
             ? constant
             : NULL;
}

static gboolean has_plain_weights(const TdlNode *node) {
  const TdlValue *bias = tdl_node_input(node, 2);
  return tdl_all_values(node, tdl_is_float) && tdl_value_is_constant(node->inputs[1]) &&
         !tdl_value_is_constant(node->inputs[0]) && (bias == NULL || tdl_value_is_constant(bias)) &&
         tdl_node_input(node, 3) == NULL && tdl_node_macs(node) > 0;
}

static void add_layer(TdlNetwork *network, const TdlNode *node) {
  TdlValue *result = NULL;
  for (TdlValue *value = node->outputs[0]; value != NULL;) {
    result = about(network, value)->is_named ? value : result;
    const TdlNode *next = tdl_value_only_user(value);
    value = channel_constant(next, value, node) != NULL ? next->outputs[0] : NULL;
  }
  const TdlShape *weights = &node->inputs[1]->type.shape;
  const TdlNetworkLayer layer = {node, result, weights->dims[0],
                                 (int)(tdl_shape_count(weights) / weights->dims[0])};
  if (result != NULL)
    g_array_append_val(network->layers, layer);
}

static void fold_channels(const TdlNetworkLayer *layer, float *scales, float *biases) {
  for (const TdlValue *x = layer->node->outputs[0]; x != layer->result;) {
    const TdlNode *node = tdl_value_only_user(x);
    const TdlValue *constant = channel_constant(node, x, layer->node);
    for (int i = 0; i < layer->outputs; i++) {
      const float operand =
          (float)tdl_value_real(constant, i % tdl_shape_count(&constant->type.shape));
      biases[i] = tdl_binary_apply(node->attrs.binary, biases[i], operand);
      if (node->attrs.binary == TDL_BINARY_MUL || node->attrs.binary == TDL_BINARY_DIV)
        scales[i] = tdl_binary_apply(node->attrs.binary, scales[i], operand);
    }
    x = node->outputs[0];
  }
}

float *tdl_layer_weights(const TdlNetworkLayer *layer, float **biases, GError **error) {
  const TdlNode *node = layer->node;
  float *weights = tdl_try_alloc(layer->outputs, layer->depth * sizeof(float), error);
  if (weights == NULL)
    return NULL;
  memcpy(weights, g_bytes_get_data(node->inputs[1]->bytes, NULL),
         tdl_type_bytes(&node->inputs[1]->type));
  g_autofree float *scales = g_new(float, layer->outputs);
  *biases = g_new(float, layer->outputs);
  for (int i = 0; i < layer->outputs; i++) {
    scales[i] = 1;
    (*biases)[i] = tdl_node_input(node, 2) ? (float)tdl_value_real(node->inputs[2], i) : 0;
  }
  fold_channels(layer, scales, *biases);

  const int inputs = node->inputs[1]->type.shape.dims[1], taps = layer->depth / inputs;
  const int group_outputs =
      layer->outputs / (node->op == TDL_OP_DENSE ? 1 : node->attrs.conv.groups);
  float *weight = weights;
  for (int output = 0; output < layer->outputs; output++) {
    const float factor = layer->output_factors != NULL ? layer->output_factors[output] : 1;
    double bias = (*biases)[output] - (layer->output_centres ? layer->output_centres[output] : 0);
    for (int input = 0; input < inputs; input++) {
      const int channel = output / group_outputs * inputs + input;
      const float centre = layer->input_centres != NULL ? layer->input_centres[channel] : 0;
      const float scale =
          scales[output] * factor / (layer->input_factors ? layer->input_factors[channel] : 1);
      for (int tap = 0; tap < taps; tap++) {
        bias += centre != 0 ? *weight * scales[output] * centre : 0;
        *weight++ *= scale;
      }
    }
    (*biases)[output] = (float)bias * factor;
  }
  return weights;
}

gboolean tdl_layer_is_depthwise(const TdlNetworkLayer *layer) {
  const TdlNode *node = layer->node;
  return node->op != TDL_OP_DENSE && node->attrs.conv.groups > 1 &&
         node->inputs[1]->type.shape.dims[1] == 1;
}

int tdl_layer_input_channels(const TdlNetworkLayer *layer) {
  return layer->node->inputs[0]->type.shape.dims[tdl_channel_axis(layer->node)];
}

GBytes *tdl_layer_own_factors(const TdlNetworkLayer *layer) {
  return layer->applies_factors
             ? g_bytes_new(layer->input_factors, tdl_layer_input_channels(layer) * sizeof(float))
             : NULL;
}

/* What lies between layers */

gboolean tdl_keeps_values(const TdlNode *node) {
  if (node->op == TDL_OP_PAD)
    return node->attrs.pad.mode != TDL_PAD_CONSTANT || node->attrs.pad.value == 0;
  if (node->op == TDL_OP_POOL)
    return !node->attrs.pool.average && node->activation.kind == TDL_UNARY_NONE;
  return tdl_only_moves(node);
}

static guint count_operands(const TdlNode *node) {
  return node->op == TDL_OP_CONCAT || node->op == TDL_OP_BINARY ? node->n_inputs : 1;
}

static int depth_above(const TdlValue *value, const TdlValue *root, int most) {
  if (value == root || value->producer == NULL || most < 0)
    return 0;
  const TdlNode *node = value->producer;
  const int left = depth_above(node->inputs[0], root, most - 1);
  const int right = node->n_inputs > 1 ? depth_above(node->inputs[1], root, most - 1) : 0;
  return 1 + MAX(left, right);
}

static TdlValue *find_root(const TdlNetwork *network, const TdlNode *node) {
  if ((node->op != TDL_OP_UNARY && node->op != TDL_OP_BINARY) ||
      !tdl_all_values(node, tdl_is_float))
    return NULL;
  TdlValue *root = NULL;
  for (guint i = 0; i < node->n_inputs; i++) {
    TdlValue *input = node->inputs[i];
    if (tdl_is_scalar_constant(input))
      continue;
    TdlValue *own = about(network, input)->root != NULL ? about(network, input)->root : input;
    if (tdl_value_is_constant(input) || (root != NULL && own != root))
      return NULL;
    root = own;
  }
  return root != NULL &&
                 depth_above(node->outputs[0], root, LONGEST_ACTIVATION) <= LONGEST_ACTIVATION
             ? root
             : NULL;
}

static gboolean has_integer_form(const TdlNode *node) {
  return node->op == TDL_OP_POOL || node->op == TDL_OP_RESIZE ||
         (node->op == TDL_OP_BINARY && node->attrs.binary <= TDL_BINARY_MUL) ||
         (node->op == TDL_OP_REDUCE && node->attrs.reduce.kind == TDL_REDUCE_MEAN &&
          node->inputs[0]->type.shape.rank == 4 && node->attrs.reduce.axes == (1u << 2 | 1u << 3));
}

static void survey_node(TdlNetwork *network, const TdlNode *node) {
  TdlNetworkValue *result = about(network, node->outputs[0]);
  if (result->layer != NULL || !tdl_is_float(node->outputs[0]))
    return;
  guint reachable = 0, constants = 0;
  for (guint i = 0; i < count_operands(node); i++) {
    reachable += about(network, node->inputs[i])->is_within_reach;
    constants += tdl_value_is_constant(node->inputs[i]);
  }
  result->root = find_root(network, node);
  if (result->root != NULL)
    result->is_within_reach = about(network, result->root)->is_within_reach;
  else if (tdl_keeps_values(node))
    result->is_within_reach = reachable > 0 && constants == 0;
  else
    result->is_within_reach = has_integer_form(node) && reachable == count_operands(node);
}

/* Whether the node passes 8 bits on from layer to layer. */
static gboolean is_glue(const TdlNetwork *network, const TdlNode *node) {
  const TdlNetworkValue *result = about(network, node->outputs[0]);
  return result->is_within_reach && result->layer == NULL;
}

/* For each value, whether a layer in 8 bits needs it. */
static gboolean *find_wanted(const TdlNetwork *network, const TdlLayerMode *modes) {
  gboolean *wanted = g_new0(gboolean, network->graph->values->len);
  for (guint i = 0; i < network->layers->len; i++) {
    const TdlNetworkLayer *layer = tdl_network_layer(network, i);
    wanted[layer->node->inputs[0]->id] |= modes == NULL || modes[i] != TDL_LAYER_FLOAT;
  }
  for (const TdlNode *node = network->graph->last; node != NULL; node = node->previous)
    if (is_glue(network, node) && wanted[node->outputs[0]->id])
      for (guint i = 0; i < count_operands(node); i++)
        wanted[node->inputs[i]->id] = TRUE;
  return wanted;
}

TdlValue *tdl_network_range_of(const TdlNetwork *network, TdlValue *value) {
  while (about(network, value)->range != NULL)
    value = about(network, value)->range;
  return value;
}

/* Values that are only moved keep their range, and those that are joined share one, so that back
 * ends need not touch them. */
static void share_ranges(TdlNetwork *network) {
  g_autofree gboolean *wanted = find_wanted(network, NULL);
  TDL_FOR_EACH_NODE (node, network->graph) {
    if (!is_glue(network, node) || !tdl_keeps_values(node) || !wanted[node->outputs[0]->id])
      continue;
    TdlValue *shared = tdl_network_range_of(network, node->inputs[0]);
    about(network, node->outputs[0])->range = shared;
    for (guint i = 1; i < count_operands(node); i++) {
      TdlValue *own = tdl_network_range_of(network, node->inputs[i]);
      if (own != shared)
        about(network, own)->range = shared;
    }
  }
}

static void find_heads(TdlNetwork *network, TdlGraph *graph) {
  tdl_graph_allow_half(graph);
  for (guint i = 0; i < network->layers->len; i++)
    if (!tdl_network_layer(network, i)->node->allows_half)
      g_ptr_array_add(network->heads, tdl_network_layer(network, i)->result);
  TDL_FOR_EACH_NODE (node, graph) {
    if (node->allows_half && tdl_node_macs(node) > 0 && node->source_layer >= 0)
      g_array_append_val(network->half_layers, node->source_layer);
    node->allows_half = FALSE;
  }
}

TdlNetwork *tdl_network_new(TdlGraph *graph) {
  TdlNetwork *network = g_new(TdlNetwork, 1);
  *network = (TdlNetwork){graph, g_array_new(FALSE, FALSE, sizeof(TdlNetworkLayer)),
                          g_new0(TdlNetworkValue, graph->values->len), g_ptr_array_new(),
                          g_array_new(FALSE, FALSE, sizeof(int))};
  g_autoptr(GArray) file = tdl_file_layers(graph);
  for (guint i = 0; i < file->len; i++)
    if (g_array_index(file, TdlFileLayer, i).result != NULL)
      about(network, g_array_index(file, TdlFileLayer, i).result)->is_named = TRUE;
  TDL_FOR_EACH_NODE (node, graph)
    if (node->source_layer >= 0 &&
        g_array_index(file, TdlFileLayer, node->source_layer).weighted == node &&
        has_plain_weights(node))
      add_layer(network, node);

  for (guint i = 0; i < network->layers->len; i++) {
    TdlNetworkLayer *layer = tdl_network_layer(network, i);
    *about(network, layer->result) = (TdlNetworkValue){layer, TRUE, TRUE};
  }
  const TdlValue *picture = tdl_picture_input(graph);
  about(network, picture)->is_named = about(network, picture)->is_within_reach =
      tdl_is_float(picture);
  TDL_FOR_EACH_NODE (node, graph)
    survey_node(network, node);
  share_ranges(network);
  find_heads(network, graph);
  return network;
}

void tdl_network_free(TdlNetwork *network) {
  for (guint i = 0; i < network->layers->len; i++) {
    g_free(tdl_network_layer(network, i)->input_factors);
    g_free(tdl_network_layer(network, i)->output_factors);
    g_free(tdl_network_layer(network, i)->input_centres);
    g_free(tdl_network_layer(network, i)->output_centres);
  }
  g_array_unref(network->layers);
  g_array_unref(network->half_layers);
  g_ptr_array_unref(network->heads);
  g_free(network->values);
  g_free(network);
}

/* Activations */

static gboolean only_functions_read(const TdlNetwork *network, const TdlValue *value) {
  const TdlValue *root = about(network, value)->root != NULL ? about(network, value)->root : value;
  for (guint i = 0; i < value->users->len; i++)
    if (about(network, ((const TdlNode *)value->users->pdata[i])->outputs[0])->root != root)
      return FALSE;
  return value->users->len > 0 && value->output_uses == 0;
}

static TdlValue *end_of_function(const TdlNetwork *network, const TdlNode *node) {
  while (only_functions_read(network, node->outputs[0]))
    node = node->outputs[0]->users->pdata[0];
  return node->outputs[0];
}

TdlValue *tdl_network_activation_of(const TdlNetwork *network, const TdlValue *value) {
  if (about(network, value)->root != NULL || !only_functions_read(network, value))
    return NULL;
  TdlValue *last = end_of_function(network, value->users->pdata[0]);
  for (guint i = 1; i < value->users->len; i++)
    if (end_of_function(network, value->users->pdata[i]) != last)
      return NULL;
  return last;
}

float tdl_activation_at(const TdlValue *activated, const TdlValue *value, float x) {
  if (activated == value || activated->producer == NULL)
    return activated == value ? x : (float)tdl_value_real(activated, 0);
  const TdlNode *node = activated->producer;
  const float a = tdl_activation_at(node->inputs[0], value, x);
  if (node->op == TDL_OP_UNARY)
    return tdl_unary_apply(&node->attrs.unary, a);
  const float b = tdl_activation_at(node->inputs[1], value, x);
  return tdl_unary_apply(&node->activation, tdl_binary_apply(node->attrs.binary, a, b));
}

/* Rounding */

TdlLayerMode *tdl_network_modes(const TdlNetwork *network, TdlLayerMode mode) {
  TdlLayerMode *modes = g_new(TdlLayerMode, network->layers->len);
  for (guint i = 0; i < network->layers->len; i++)
    modes[i] = mode;
  return modes;
}

/* For each value, whether it is made in 8 bits, or is converted so that glue can run in them. */
static gboolean *find_bytes(const TdlNetwork *network, const TdlLayerMode *modes) {
  g_autofree gboolean *wanted = find_wanted(network, modes);
  gboolean *bytes = g_new0(gboolean, network->graph->values->len);
  const TdlValue *picture = tdl_picture_input(network->graph);
  bytes[picture->id] = wanted[picture->id] && tdl_is_float(picture);
  for (guint i = 0; i < network->layers->len; i++) {
    const guint id = tdl_network_layer(network, i)->result->id;
    bytes[id] = modes[i] == TDL_LAYER_BYTES && wanted[id];
  }
  TDL_FOR_EACH_NODE (node, network->graph)
    if (is_glue(network, node) && wanted[node->outputs[0]->id])
      for (guint i = 0; i < count_operands(node); i++)
        bytes[node->outputs[0]->id] |= bytes[node->inputs[i]->id];
  return bytes;
}

/* A clip becomes part of the operator before it, and the inside of an activation part of a table.
 */
static gboolean needs_no_rounding(const TdlNetwork *network, const TdlValue *value) {
  if (about(network, value)->root != NULL)
    return only_functions_read(network, value);
  const TdlNode *user = tdl_value_only_user(value), *maker = value->producer;
  return user != NULL && user->op == TDL_OP_UNARY && user->attrs.unary.kind == TDL_UNARY_CLIP &&
         maker != NULL && maker->op != TDL_OP_RESIZE && maker->activation.kind == TDL_UNARY_NONE &&
         !only_functions_read(network, user->outputs[0]);
}

gboolean *tdl_network_round(const TdlNetwork *network, const TdlLayerMode *modes) {
  gboolean *rounded = find_bytes(network, modes);
  for (const TdlNode *node = network->graph->last; node != NULL; node = node->previous) {
    const TdlValue *result = node->outputs[0];
    if (!rounded[result->id] || !is_glue(network, node))
      continue;
    /* What was made in float is converted where it joins the bytes. */
    const gboolean moves = tdl_keeps_values(node);
    gboolean has_bytes = moves;
    for (guint i = 0; i < count_operands(node); i++)
      has_bytes |= rounded[node->inputs[i]->id] && about(network, result)->root == NULL;
    for (guint i = 0; has_bytes && i < count_operands(node); i++)
      rounded[node->inputs[i]->id] = TRUE;
    rounded[result->id] = !moves;
  }
  for (guint id = 0; id < network->graph->values->len; id++)
    rounded[id] = rounded[id] && network->values[id].is_named &&
                  !needs_no_rounding(network, network->graph->values->pdata[id]);
  return rounded;
}

void tdl_network_prune_modes(const TdlNetwork *network, TdlLayerMode *modes) {
  for (gboolean changed = TRUE; changed;) {
    g_autofree gboolean *bytes = find_bytes(network, modes);
    changed = FALSE;
    for (guint i = 0; i < network->layers->len; i++) {
      const TdlNetworkLayer *layer = tdl_network_layer(network, i);
      const TdlValue *input = layer->node->inputs[0];
      const guint64 products = tdl_node_macs(layer->node) / tdl_shape_count(&input->type.shape);
      if (modes[i] == TDL_LAYER_FLOAT || bytes[layer->result->id] ||
          (!tdl_layer_is_depthwise(layer) &&
           (bytes[input->id] || products >= LEAST_PRODUCTS_TO_CONVERT)))
        continue;
      modes[i] = TDL_LAYER_FLOAT;
      changed = TRUE;
    }
  }
}
