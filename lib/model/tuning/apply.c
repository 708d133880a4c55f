#include "model/tuning/apply.h"

#include <stdlib.h>

#include "compile/match.h"
#include "model/inputs.h"

GArray *tdl_file_layers(const TdlGraph *graph) {
  GArray *layers = g_array_new(FALSE, TRUE, sizeof(TdlFileLayer));
  TDL_FOR_EACH_NODE (node, graph) {
    if (node->source_layer < 0)
      continue;
    g_array_set_size(layers, MAX(layers->len, (guint)node->source_layer + 1));
    TdlFileLayer *layer = &g_array_index(layers, TdlFileLayer, node->source_layer);
    if (!tdl_only_moves(node))
      layer->result = node->outputs[0];
    if (tdl_has_weights(node))
      layer->weighted = ++layer->n_weighted == 1 ? node : NULL;
  }
  return layers;
}

static TdlFileLayer file_layer(const GArray *layers, int index) {
  return (guint)index < layers->len ? g_array_index(layers, TdlFileLayer, index)
                                    : (TdlFileLayer){NULL};
}

static gboolean misfit(TdlGraph *graph, int index) {
  tdl_graph_set_origin(graph, NULL, -1);
  tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL, "it does not fit the model's layer %d",
                 index);
  return FALSE;
}

static void insert_after(TdlGraph *graph, const TdlValue *value) {
  tdl_graph_insert_before(graph, value->producer != NULL ? value->producer->next : graph->first);
  if (value->producer != NULL)
    tdl_graph_set_origin_node(graph, value->producer);
}

/* Takes the activation out of the node that makes `value`. Returns the activated value. */
static TdlValue *split_activation(TdlGraph *graph, TdlValue *value) {
  TdlNode *node = value->producer;
  if (node == NULL || node->activation.kind == TDL_UNARY_NONE)
    return value;
  insert_after(graph, value);
  TdlValue *activated = tdl_add_unary(graph, node->activation, value);
  if (activated != NULL) {
    node->activation = (TdlUnary){TDL_UNARY_NONE};
    tdl_graph_replace_uses(graph, value, activated);
  }
  return activated;
}

static gboolean round_result(TdlGraph *graph, const GArray *layers, const TdlTunedResult *tuned) {
  TdlValue *value = file_layer(layers, tuned->index).result;
  if (tuned->index == TDL_TUNED_INPUT && graph->inputs->len > 0)
    value = graph->inputs->pdata[tdl_picture_input_index(graph)];
  if (value == NULL || !tdl_is_float(value))
    return misfit(graph, tuned->index);
  if ((value = split_activation(graph, value)) == NULL)
    return FALSE;
  insert_after(graph, value);
  TdlValue *bytes = tdl_add_quantize(graph, value, TDL_U8, tuned->quant);
  TdlValue *rounded = tdl_add_dequantize(graph, bytes);
  if (rounded == NULL)
    return FALSE;
  tdl_graph_replace_uses(graph, value, rounded);
  tdl_node_set_input(bytes->producer, 0, value);
  return TRUE;
}

/* Layers that read one value share its factors and its rounding, if theirs are the same. */
static TdlValue *add_factors(TdlGraph *graph, TdlValue *x, const TdlNode *layer, GBytes *factors) {
  for (guint i = 0; i < x->users->len; i++) {
    const TdlNode *user = x->users->pdata[i];
    if (user->op == TDL_OP_BINARY && user->attrs.binary == TDL_BINARY_MUL &&
        user->activation.kind == TDL_UNARY_NONE && tdl_value_is_constant(user->inputs[1]) &&
        user == x->producer->next && g_bytes_equal(user->inputs[1]->bytes, factors))
      return user->outputs[0];
  }
  const int channels = x->type.shape.dims[tdl_channel_axis(layer)];
  const TdlType type = {TDL_F32, layer->op == TDL_OP_DENSE ? TDL_SHAPE(channels)
                                                           : TDL_SHAPE(channels, 1, 1)};
  insert_after(graph, x);
  return tdl_add_binary(graph, TDL_BINARY_MUL, x,
                        tdl_graph_add_constant(graph, "", &type, factors));
}

static TdlValue *add_rounding(TdlGraph *graph, TdlValue *x, TdlQuant quant) {
  const TdlType type = {TDL_U8, .quant = quant};
  const TdlNode *dequantize = tdl_made_by(x, TDL_OP_DEQUANTIZE);
  if (dequantize != NULL && tdl_same_elements(&dequantize->inputs[0]->type, &type))
    return x;
  TdlValue *bytes = NULL;
  for (guint i = 0; i < x->users->len; i++) {
    const TdlNode *user = x->users->pdata[i];
    if (user->op == TDL_OP_QUANTIZE && tdl_same_elements(&user->outputs[0]->type, &type))
      bytes = user->outputs[0];
  }
  if (bytes == NULL) {
    insert_after(graph, x);
    bytes = tdl_add_quantize(graph, x, TDL_U8, quant);
  }
  if (bytes != NULL)
    insert_after(graph, bytes);
  return tdl_add_dequantize(graph, bytes);
}

static TdlValue *add_weights(TdlGraph *graph, const TdlValue *old, const TdlTunedLayer *tuned) {
  if (tuned->bits != 8)
    return tdl_graph_add_constant(graph, old->name, &old->type, tuned->weights);
  g_autofree gint32 *zeros = g_new0(gint32, old->type.shape.dims[0]);
  const TdlChannelQuant channels = {0, (float *)g_bytes_get_data(tuned->scales, NULL), zeros};
  return tdl_add_dequantize(
      graph, tdl_graph_add_channel_constant(graph, old->name, &(TdlType){TDL_I8, old->type.shape},
                                            tuned->weights, &channels));
}

static gboolean holds_floats(GBytes *array, int count) {
  return array == NULL || g_bytes_get_size(array) == count * sizeof(float);
}

/* Whether only arithmetic with constants lies between. */
static gboolean follows(const TdlValue *result, const TdlNode *layer) {
  for (const TdlNode *node; (node = tdl_made_by(result, TDL_OP_BINARY)) != NULL;) {
    const int side = tdl_value_is_constant(node->inputs[0]);
    result = tdl_value_is_constant(node->inputs[!side]) ? node->inputs[side] : NULL;
  }
  return result == layer->outputs[0];
}

static gboolean fits(const TdlTunedLayer *tuned, const TdlNode *node, const TdlValue *result) {
  if (node == NULL || result == NULL || !follows(result, node) || !tdl_is_float(result) ||
      !tdl_all_values(node, tdl_is_float) || tdl_node_input(node, 3) != NULL ||
      tdl_value_is_constant(node->inputs[0]) ||
      (tuned->input_factors != NULL && node->inputs[0]->producer == NULL))
    return FALSE;
  const TdlShape *weights = &node->inputs[1]->type.shape;
  return tdl_shape_equal(&result->type.shape, &node->outputs[0]->type.shape) &&
         g_bytes_get_size(tuned->weights) ==
             tdl_shape_count(weights) * (tuned->bits == 8 ? 1 : sizeof(float)) &&
         holds_floats(tuned->biases, weights->dims[0]) &&
         holds_floats(tuned->scales, weights->dims[0]) &&
         holds_floats(tuned->input_factors,
                      node->inputs[0]->type.shape.dims[tdl_channel_axis(node)]);
}

static gboolean replace_layer(TdlGraph *graph, const GArray *layers, const TdlTunedLayer *tuned) {
  TdlNode *node = file_layer(layers, tuned->index).weighted;
  TdlValue *result = file_layer(layers, tuned->through).result;
  if (!fits(tuned, node, result))
    return misfit(graph, tuned->index);
  TdlValue *x = split_activation(graph, result) != NULL ? node->inputs[0] : NULL;
  if (x != NULL && tuned->input_factors != NULL)
    x = add_factors(graph, x, node, tuned->input_factors);
  if (x != NULL && tuned->bits == 8)
    x = add_rounding(graph, x, tuned->input);

  tdl_graph_insert_before(graph, node);
  const TdlType per_output = {TDL_F32, TDL_SHAPE(node->inputs[1]->type.shape.dims[0])};
  TdlValue *weights = add_weights(graph, node->inputs[1], tuned);
  TdlValue *biases = tdl_graph_add_constant(graph, node->name, &per_output, tuned->biases);
  TdlValue *sums = tdl_graph_add_node(
      graph, &(TdlNodeSpec){node->op, node->attrs, TDL_INPUTS(x, weights, biases)});
  if (sums != NULL)
    tdl_graph_replace_uses(graph, result, sums);
  return sums != NULL;
}

static int bits_of(const TdlTuning *tuning, const TdlNode *node) {
  const TdlTunedLayer *layer =
      tuning->layers->len == 0 ? NULL
                               : bsearch(&node->source_layer, tuning->layers->data,
                                         tuning->layers->len, sizeof *layer, tdl_compare_indices);
  return layer != NULL ? layer->bits : 32;
}

gboolean tdl_tuning_apply(const TdlTuning *tuning, TdlGraph *graph, GError **error) {
  g_autoptr(GArray) layers = tdl_file_layers(graph);
  TDL_FOR_EACH_NODE (node, graph)
    node->allows_half = bits_of(tuning, node) == 16;
  gboolean ok = TRUE;
  for (guint i = 0; ok && i < tuning->results->len; i++)
    ok = round_result(graph, layers, &g_array_index(tuning->results, TdlTunedResult, i));
  for (guint i = 0; ok && i < tuning->layers->len; i++) {
    const TdlTunedLayer *layer = &g_array_index(tuning->layers, TdlTunedLayer, i);
    ok = layer->weights == NULL || replace_layer(graph, layers, layer);
  }
  tdl_graph_insert_before(graph, NULL);
  if (!tdl_graph_check(graph, error))
    return FALSE;
  tdl_graph_prune(graph);
  return tdl_graph_verify(graph, error);
}

void tdl_tuning_report_layers(const TdlTuning *tuning, const TdlGraph *graph,
                              GVariantDict *report) {
  guint counts[3] = {0};
  double all = 0, in_8_bits = 0;
  TDL_FOR_EACH_NODE (node, graph) {
    const int bits = bits_of(tuning, node);
    counts[bits / 16] += tdl_node_macs(node) > 0;
    all += (double)tdl_node_macs(node);
    in_8_bits += bits == 8 ? (double)tdl_node_macs(node) : 0;
  }
  g_variant_dict_insert(report, "layers_8_bit", "u", counts[0]);
  g_variant_dict_insert(report, "layers_16_bit", "u", counts[1]);
  g_variant_dict_insert(report, "layers_32_bit", "u", counts[2]);
  g_variant_dict_insert(report, "share_8_bit", "d", in_8_bits / MAX(all, 1));
}
