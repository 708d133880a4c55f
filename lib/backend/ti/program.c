#include "backend/ti/program.h"

static gboolean G_GNUC_PRINTF(2, 3) refuse(GError **error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_propagate_error(
      error, g_error_new_valist(TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED, format, arguments));
  va_end(arguments);
  return FALSE;
}

static gboolean reads(const TdlTidlLayer *layer, const TdlTidlTensor *tensor) {
  for (int i = 0; i < layer->n_inputs; i++)
    if (layer->inputs[i].data_id == tensor->data_id)
      return TRUE;
  return FALSE;
}

/* Whether a layer whose flag equals `wanted` reads the tensor. */
static gboolean is_read_by(const TdlTidlNet *net, const gboolean *flags, gboolean wanted,
                           const TdlTidlTensor *tensor) {
  for (int i = 0; i < net->n_layers; i++)
    if (flags[i] == wanted && reads(&net->layers[i], tensor))
      return TRUE;
  return FALSE;
}

/* TI's programs number a chain's groups from 1, so this does: the layers that the members depend on
 * are group 1, the members come next, and then all others. Returns the members' number. */
static int number_groups(TdlTidlNet *net, const gboolean *member) {
  gboolean needed[TDL_TIDL_MAX_LAYERS] = {0};
  int own = 1;
  for (int i = net->n_layers - 1; i >= 0; i--) {
    const TdlTidlLayer *layer = &net->layers[i];
    needed[i] = member[i];
    for (int j = 0; j < layer->n_outputs && !needed[i]; j++)
      needed[i] = is_read_by(net, needed, TRUE, &layer->outputs[j]);
    if (needed[i] && !member[i] && layer->type != TDL_TIDL_DATA)
      own = 2;
  }
  for (int i = 0; i < net->n_layers; i++)
    net->layers[i].group = net->layers[i].type == TDL_TIDL_DATA ? 0
                           : member[i]                          ? own
                           : needed[i]                          ? 1
                                                                : own + 1;
  return own;
}

/* The inputs are what members read from other layers, and the outputs the reverse. Both are in the
 * order of the layers that make them. */
static gboolean find_boundary(TdlTiProgram *program, const gboolean *member, GError **error) {
  const TdlTidlNet *net = &program->create.net;
  for (int i = 0; i < net->n_layers; i++) {
    const TdlTidlLayer *layer = &net->layers[i];
    TdlTiBoundary *side = member[i] ? &program->out : &program->in;
    for (int j = 0; j < layer->n_outputs; j++) {
      if (!is_read_by(net, member, !member[i], &layer->outputs[j]))
        continue;
      if (side->count == TDL_TIDL_MAX_BUFFERS)
        return refuse(error, "%s have more than the firmware's %d %s; split the net elsewhere",
                      program->name, TDL_TIDL_MAX_BUFFERS, member[i] ? "outputs" : "inputs");
      /* The first group gets 0 for the net's own inputs. */
      const gint32 data_q = layer->type != TDL_TIDL_DATA ? TDL_TI_Q_ONE
                            : program->create.group == 1 ? 0
                                                         : layer->outputs[j].data_q;
      side->tensors[side->count++] = (TdlTiTensor){&layer->outputs[j], layer->type, data_q};
    }
  }
  return TRUE;
}

static int find_tensor(const TdlTiBoundary *side, const TdlValue *value) {
  const int id = tdl_tidl_data_id(value->name);
  for (guint i = 0; i < side->count; i++)
    if (side->tensors[i].tensor->data_id == id)
      return (int)i;
  return -1;
}

/* The net's inputs, class indexes and detections are the very bytes of the graph's value. */
static TdlPort make_port(const TdlValue *value, const TdlTiTensor *tensor, gboolean is_output) {
  if (value->type.dtype != TDL_F32 || tensor->maker == TDL_TIDL_DETECTION_OUTPUT)
    return tdl_port_dense(&value->type);
  TdlType type = {tensor->tensor->element_type == TDL_TIDL_INT8 ? TDL_I8 : TDL_U8,
                  value->type.shape};
  const gboolean is_fixed = is_output && tensor->maker == TDL_TIDL_SOFTMAX;
  if (is_fixed)
    type = (TdlType){TDL_U8, type.shape, {1.0f / TDL_TIDL_SOFTMAX_SCALE}};
  TdlPort port = tdl_port_dense(&type);
  port.scale_per_frame = !is_fixed;
  return port;
}

static gboolean bind_port(TdlTiProgram *program, gboolean is_output, guint index,
                          const TdlValue *value, GError **error) {
  TdlTiBoundary *side = is_output ? &program->out : &program->in;
  TdlPort *port = &(is_output ? program->base.outputs : program->base.inputs)[index];
  const int found = side->of_port[index] = find_tensor(side, value);
  if (found < 0 && !is_output && value->users->len == 0) {
    *port = tdl_port_dense(&value->type);
    return TRUE;
  }
  if (found < 0)
    return refuse(error, "the firmware cannot pass \"%s\" %s %s; it runs only whole layers",
                  value->name, is_output ? "out of" : "into", program->name);
  *port = make_port(value, &side->tensors[found], is_output);
  const gint32 *dims = side->tensors[found].tensor->dims;
  if (port->bytes != (gsize)dims[0] * dims[1] * dims[2] * dims[3])
    return refuse(error, "\"%s\" has another size than in the net file", value->name);
  return TRUE;
}

static gboolean make_ports(TdlTiProgram *program, const TdlGraph *graph, const gboolean *member,
                           GError **error) {
  TdlProgram *base = &program->base;
  base->n_inputs = graph->inputs->len;
  base->n_outputs = graph->outputs->len;
  base->inputs = g_new0(TdlPort, base->n_inputs);
  base->outputs = g_new0(TdlPort, base->n_outputs);
  program->in.of_port = g_new0(int, base->n_inputs);
  program->out.of_port = g_new0(int, base->n_outputs);
  gboolean ok = find_boundary(program, member, error);
  for (guint i = 0; ok && i < base->n_inputs; i++)
    ok = bind_port(program, FALSE, i, graph->inputs->pdata[i], error);
  for (guint i = 0; ok && i < base->n_outputs; i++)
    ok = bind_port(program, TRUE, i, g_array_index(graph->outputs, TdlOutput, i).value, error);
  return ok;
}

static void read_source(TdlTiProgram *program, const TdlGraph *graph) {
  TdlTiCreateParams *create = &program->create;
  g_assert(g_bytes_get_size(graph->source) == sizeof create->net);
  memcpy(&create->net, g_bytes_get_data(graph->source, NULL), sizeof create->net);
  create->l1_bytes = TDL_TI_L1_BYTES;
  create->l2_bytes = TDL_TI_L2_BYTES;
  create->l3_bytes = TDL_TI_L3_BYTES;
  g_variant_lookup(graph->source_details, "quant-history-1", "i", &create->quant_history_1);
  g_variant_lookup(graph->source_details, "quant-history-2", "i", &create->quant_history_2);
  g_variant_lookup(graph->source_details, "quant-margin", "i", &create->quant_margin);
  g_autoptr(GVariant) params =
      g_variant_lookup_value(graph->source_details, "params", G_VARIANT_TYPE_BYTESTRING);
  program->params = g_variant_get_data_as_bytes(params);
}

static void mark_members(TdlTiProgram *program, const TdlGraph *graph, gboolean *member) {
  int first = TDL_TIDL_MAX_LAYERS, last = 0;
  TDL_FOR_EACH_NODE (node, graph) {
    g_assert(node->source_layer >= 0 && node->source_layer < program->create.net.n_layers);
    member[node->source_layer] = TRUE;
    first = MIN(first, node->source_layer);
    last = MAX(last, node->source_layer);
    program->macs += tdl_node_macs(node);
  }
  program->name = g_strdup_printf("layers %d-%d", MIN(first, last), last);
  program->create.group = program->create.core_id = number_groups(&program->create.net, member);
}

TdlProgram *tdl_ti_compile(const TdlBackend *backend, TdlGraph *graph,
                           const TdlCompileOptions *options, GError **error) {
  g_autoptr(TdlGraph) group = graph;
  TdlTiProgram *program = g_new0(TdlTiProgram, 1);
  program->base = (TdlProgram){backend, .max_batch = 1};
  g_mutex_init(&program->lock);
  g_cond_init(&program->changed);
  gboolean member[TDL_TIDL_MAX_LAYERS] = {0};
  read_source(program, group);
  mark_members(program, group, member);
  if (!make_ports(program, group, member, error) || !tdl_ti_size_heaps(program, options, error)) {
    tdl_ti_program_free(&program->base);
    return NULL;
  }
  program->base.weight_bytes = program->param_heap.bytes;
  program->base.working_bytes = program->network_heap.bytes;
  if (options->dump != NULL)
    options->dump(backend->kind, group, options->user_data);
  return &program->base;
}

void tdl_ti_program_free(TdlProgram *base) {
  TdlTiProgram *program = (TdlTiProgram *)base;
  g_cond_clear(&program->changed);
  g_mutex_clear(&program->lock);
  g_bytes_unref(program->params);
  g_free(program->name);
  g_free(program->in.of_port);
  g_free(program->out.of_port);
  g_free(base->inputs);
  g_free(base->outputs);
  g_free(program);
}
