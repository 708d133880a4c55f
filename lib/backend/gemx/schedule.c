/* Gives each layer the earliest launch that it can join, and the host what lies between. */
#include "backend/gemx/program.h"
#include "graph/elements.h"

typedef struct {
  TdlGemxProgram *program;
  /* By value id: where it is in its own type, once that is needed; and the layer that makes it. */
  TdlGemxTensor **tensors;
  TdlGemxLayer **layers;
} Scheduler;

static gboolean runs_on_device(const TdlNode *node) {
  return tdl_gemx_is_layer(node) && tdl_gemx_refuses(NULL, node) == NULL;
}

/* How `layer` wants a tensor that it reads or writes. */
static TdlPort port_for(const TdlNode *layer, const TdlType *type) {
  TdlPort port = tdl_port_dense(type);
  const int *dims = type->shape.dims;
  if (layer->op == TDL_OP_CONV) {
    port.strides[1] = 1;
    port.strides[2] = (gssize)dims[3] * dims[1];
    port.strides[3] = dims[1];
  }
  return port;
}

static TdlPort real_port_for(const TdlNode *layer, const TdlValue *value) {
  return port_for(layer, &(TdlType){TDL_F32, value->type.shape});
}

static gboolean same_ports(const TdlPort *a, const TdlPort *b) {
  for (int axis = 0; axis < a->type.shape.rank; axis++)
    if (a->type.shape.dims[axis] > 1 && a->strides[axis] != b->strides[axis])
      return FALSE;
  return tdl_same_elements(&a->type, &b->type);
}

static void clear_step(gpointer step) {
  g_ptr_array_unref(((TdlGemxStep *)step)->tensors);
}

static void free_layer(gpointer layer) {
  tdl_gemx_weights_free(((TdlGemxLayer *)layer)->weights);
  g_free(layer);
}

static void free_stage(gpointer data) {
  TdlGemxStage *stage = data;
  g_array_unref(stage->steps);
  g_ptr_array_unref(stage->layers);
  g_free(stage);
}

static TdlGemxStage *stage_at(Scheduler *self, guint index) {
  while (self->program->stages->len <= index) {
    TdlGemxStage *stage = g_new(TdlGemxStage, 1);
    stage->steps = g_array_new(FALSE, FALSE, sizeof(TdlGemxStep));
    g_array_set_clear_func(stage->steps, clear_step);
    stage->layers = g_ptr_array_new_with_free_func(free_layer);
    g_ptr_array_add(self->program->stages, stage);
  }
  return self->program->stages->pdata[index];
}

static guint free_slots(Scheduler *self, guint stage) {
  return TDL_GEMX_SLOTS - stage_at(self, stage)->layers->len;
}

static TdlGemxTensor *add_tensor(Scheduler *self, TdlPort port, TdlGemxPlace place, guint stage) {
  TdlGemxTensor *tensor = g_new(TdlGemxTensor, 1);
  *tensor = (TdlGemxTensor){port, place, .stage = stage,
                            .lifetime = {port.bytes, (int)stage, (int)stage}};
  g_ptr_array_add(self->program->tensors, tensor);
  return tensor;
}

static void keep_until(TdlGemxTensor *tensor, guint stage) {
  tensor->lifetime.last_step = MAX(tensor->lifetime.last_step, (int)stage);
}

static TdlGemxTensor *add_conversion(Scheduler *self, TdlGemxTensor *from, TdlPort port) {
  const TdlGemxStep step = {NULL, g_ptr_array_new()};
  g_ptr_array_add(step.tensors, from);
  g_ptr_array_add(step.tensors, add_tensor(self, port, TDL_GEMX_SCRATCH, from->stage));
  g_array_append_val(stage_at(self, from->stage)->steps, step);
  return step.tensors->pdata[1];
}

static TdlGemxTensor *converted(Scheduler *self, TdlGemxTensor *tensor, TdlPort port) {
  return same_ports(&tensor->port, &port) ? tensor : add_conversion(self, tensor, port);
}

static void add_evaluation(Scheduler *self, const TdlNode *node);

/* Results are fetched, and constants dequantised, only when something asks for them. */
static TdlGemxTensor *tensor_of(Scheduler *self, const TdlValue *value) {
  TdlGemxTensor **tensor = &self->tensors[value->id];
  TdlGemxLayer *layer = self->layers[value->id];
  if (*tensor != NULL)
    return *tensor;
  if (layer != NULL) {
    layer->output =
        add_tensor(self, real_port_for(layer->node, value), TDL_GEMX_SCRATCH, layer->stage + 1);
    *tensor = converted(self, layer->output, port_for(layer->node, &value->type));
  } else if (tdl_value_is_constant(value)) {
    *tensor = add_tensor(self, tdl_port_dense(&value->type), TDL_GEMX_CONSTANT, 0);
    (*tensor)->constant = tdl_value_tensor(value).data;
  } else {
    add_evaluation(self, value->producer);
  }
  return *tensor;
}

static void add_evaluation(Scheduler *self, const TdlNode *node) {
  const TdlGemxStep step = {node, g_ptr_array_new()};
  guint stage = 0;
  for (guint i = 0; i < node->n_inputs; i++) {
    const TdlValue *value = node->inputs[i];
    TdlGemxTensor *tensor =
        value ? converted(self, tensor_of(self, value), tdl_port_dense(&value->type)) : NULL;
    g_ptr_array_add(step.tensors, tensor);
    stage = MAX(stage, tensor != NULL ? tensor->stage : 0);
  }
  for (guint i = 0; i < node->n_inputs; i++)
    if (step.tensors->pdata[i] != NULL)
      keep_until(step.tensors->pdata[i], stage);
  for (guint i = 0; i < node->n_outputs; i++) {
    const TdlValue *value = node->outputs[i];
    self->tensors[value->id] =
        add_tensor(self, tdl_port_dense(&value->type), TDL_GEMX_SCRATCH, stage);
    g_ptr_array_add(step.tensors, self->tensors[value->id]);
  }
  g_array_append_val(stage_at(self, stage)->steps, step);
}

/* Whether the rows of one layer's C are the other's A. The kernel cannot round or clamp to 8 bits
 * between them. */
static gboolean can_follow(const TdlNode *layer, const TdlNode *next) {
  return next->op == layer->op && layer->outputs[0]->type.dtype == TDL_F32 &&
         runs_on_device(next) && tdl_gemx_is_pointwise(next);
}

static gboolean could_be_inner(Scheduler *self, const TdlGemxLayer *layer) {
  const TdlNode *node = layer->node;
  const GPtrArray *users = node->outputs[0]->users;
  if (free_slots(self, layer->stage) == 0 ||
      !tdl_gemx_can_activate(&node->activation, self->program->build.fcn))
    return FALSE;
  for (guint i = 0; i < users->len; i++)
    if (can_follow(node, users->pdata[i]))
      return TRUE;
  return FALSE;
}

static void add_layer(Scheduler *self, const TdlNode *node) {
  const TdlValue *x = node->inputs[0];
  const TdlGemxLayer *source = self->layers[x->id];
  TdlGemxLayer *layer = self->layers[node->outputs[0]->id] = g_new(TdlGemxLayer, 1);
  *layer = (TdlGemxLayer){node, tdl_gemx_sizes(node).rows, .head = layer};
  if (source != NULL && source->weights->inner && can_follow(source->node, node) &&
      free_slots(self, source->stage) > 0) {
    layer->source = source;
    layer->head = source->head;
    layer->stage = source->stage;
  } else {
    layer->input = converted(self, tensor_of(self, x), real_port_for(node, x));
    for (layer->stage = layer->input->stage; free_slots(self, layer->stage) == 0;)
      layer->stage++;
    keep_until(layer->input, layer->stage);
  }
  g_ptr_array_add(stage_at(self, layer->stage)->layers, layer);
  layer->weights = tdl_gemx_weights_new(node, layer->source != NULL ? layer->source->weights : NULL,
                                        could_be_inner(self, layer));
  layer->head->least_row_scale = MAX(layer->head->least_row_scale, layer->weights->least_row_scale);
}

static TdlPort add_input(Scheduler *self, guint index) {
  const TdlValue *value = self->program->graph->inputs->pdata[index];
  const TdlNode *user = value->users->len > 0 ? value->users->pdata[0] : NULL;
  const TdlPort port = user != NULL && runs_on_device(user) ? port_for(user, &value->type)
                                                            : tdl_port_dense(&value->type);
  self->tensors[value->id] = add_tensor(self, port, TDL_GEMX_INPUT, 0);
  self->tensors[value->id]->index = index;
  return port;
}

static TdlPort add_output(Scheduler *self, guint index) {
  TdlGemxTensor *tensor =
      tensor_of(self, g_array_index(self->program->graph->outputs, TdlOutput, index).value);
  if (tensor->place != TDL_GEMX_SCRATCH)
    tensor = add_conversion(self, tensor, tensor->port);
  tensor->place = TDL_GEMX_OUTPUT;
  tensor->index = index;
  return tensor->port;
}

void tdl_gemx_schedule(TdlGemxProgram *program) {
  const TdlGraph *graph = program->graph;
  g_autofree TdlGemxTensor **tensors = g_new0(TdlGemxTensor *, graph->values->len + 1);
  g_autofree TdlGemxLayer **layers = g_new0(TdlGemxLayer *, graph->values->len + 1);
  Scheduler self = {program, tensors, layers};
  program->stages = g_ptr_array_new_with_free_func(free_stage);
  program->tensors = g_ptr_array_new_with_free_func(g_free);
  TdlProgram *base = &program->base;
  base->n_inputs = graph->inputs->len;
  base->n_outputs = graph->outputs->len;
  base->inputs = g_new(TdlPort, base->n_inputs);
  base->outputs = g_new(TdlPort, base->n_outputs);

  for (guint i = 0; i < base->n_inputs; i++)
    base->inputs[i] = add_input(&self, i);
  TDL_FOR_EACH_NODE (node, graph) {
    if (runs_on_device(node))
      add_layer(&self, node);
    else if (node->op != TDL_OP_DEQUANTIZE || !tdl_value_is_constant(node->inputs[0]))
      add_evaluation(&self, node);
  }
  for (guint i = 0; i < base->n_outputs; i++)
    base->outputs[i] = add_output(&self, i);
}
