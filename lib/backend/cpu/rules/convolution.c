/* Takes the products of an enlarged image while it is still small. */
#include <string.h>

#include "backend/cpu/rules/rules.h"
#include "backend/cpu/weights.h"
#include "compile/match.h"

static gboolean is_pointwise(const TdlNode *node) {
  if (node->op != TDL_OP_CONV || !tdl_is_float(node->inputs[0]) || !tdl_conv_has_kernel(node))
    return FALSE;
  const TdlWindow *window = &node->attrs.conv.window;
  for (int axis = 0; axis < 2; axis++)
    if (node->inputs[1]->type.shape.dims[2 + axis] != 1 || window->stride[axis] != 1 ||
        window->pad_before[axis] != 0 || window->pad_after[axis] != 0)
      return FALSE;
  return node->attrs.conv.groups == 1 && tdl_node_input(node, 3) == NULL;
}

/* The output channels of all the layers that read a value, or 0 if anything else needs it. */
static gint64 pointwise_outputs(const TdlValue *value) {
  enum { MOST_USERS = 4 };
  gint64 outputs = 0;
  for (guint i = 0; i < value->users->len; i++) {
    const TdlNode *user = value->users->pdata[i];
    if (i == MOST_USERS || value->output_uses > 0 || !is_pointwise(user))
      return 0;
    outputs += user->outputs[0]->type.shape.dims[1];
  }
  return outputs;
}

/* The resize that makes a value, if it only blends pixels, and into at least twice as many. */
static const TdlNode *enlarged_by(const TdlValue *value) {
  const TdlNode *resize = tdl_made_only_by(value, TDL_OP_RESIZE);
  if (resize == NULL || resize->n_inputs != 1 || !tdl_all_values(resize, tdl_is_float) ||
      resize->attrs.resize.coordinates == TDL_COORDINATES_TF_CROP_AND_RESIZE)
    return NULL;
  const gsize bytes = tdl_type_bytes(&resize->inputs[0]->type);
  return bytes > 0 && tdl_type_bytes(&value->type) >= 2 * bytes ? resize : NULL;
}

/* The weights of `count` input channels from `first` on. */
static TdlValue *weights_for(TdlGraph *graph, const TdlValue *weights, int first, int count) {
  const int *dims = weights->type.shape.dims;
  const TdlType type = {TDL_F32, TDL_SHAPE(dims[0], count, 1, 1)};
  const guint8 *from = g_bytes_get_data(weights->bytes, NULL);
  float *data = tdl_graph_allocate(graph, tdl_type_bytes(&type));
  if (data == NULL)
    return NULL;
  for (gsize output = 0; output < (gsize)dims[0]; output++)
    memcpy(data + output * count, from + (output * dims[1] + first) * sizeof(float),
           count * sizeof(float));
  g_autoptr(GBytes) bytes = g_bytes_new_take(data, tdl_type_bytes(&type));
  return tdl_graph_add_constant(graph, weights->name, &type, bytes);
}

TdlValue *tdl_rule_convolve_before_resize(TdlGraph *graph, TdlNode *node) {
  const TdlNode *concat = is_pointwise(node) ? tdl_made_by(node->inputs[0], TDL_OP_CONCAT) : NULL;
  if (concat == NULL || concat->attrs.axis != 1 || concat->n_inputs != 2 ||
      !tdl_all_values(concat, tdl_is_float) ||
      !tdl_graph_can_afford(graph, tdl_type_bytes(&node->inputs[1]->type)))
    return NULL;
  const int side = enlarged_by(concat->inputs[0]) == NULL;
  const TdlNode *resize = enlarged_by(concat->inputs[side]);
  const int channels[2] = {concat->inputs[0]->type.shape.dims[1],
                           concat->inputs[1]->type.shape.dims[1]};
  const gint64 outputs = pointwise_outputs(node->inputs[0]);
  /* Many more channels would cost more to enlarge than their products save. */
  if (resize == NULL || channels[!side] == 0 || outputs == 0 ||
      outputs > 2 * (gint64)channels[side])
    return NULL;

  TdlValue *weights[2] = {weights_for(graph, node->inputs[1], 0, channels[0]),
                          weights_for(graph, node->inputs[1], channels[0], channels[1])};
  TdlValue *small = tdl_graph_add_node(
      graph,
      &(TdlNodeSpec){TDL_OP_CONV, node->attrs, {0}, TDL_INPUTS(resize->inputs[0], weights[side])});
  TdlValue *large = tdl_add_again(graph, resize, &small, NULL);
  TdlNodeSpec rest = {
      TDL_OP_CONV, node->attrs, node->activation,
      TDL_INPUTS(concat->inputs[!side], weights[!side], tdl_node_input(node, 2), large)};
  rest.attrs.conv.residual_first = TRUE;
  return tdl_graph_add_node(graph, &rest);
}
