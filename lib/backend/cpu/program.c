/* Turns a graph into steps, and plans their memory. */
#include "backend/cpu/builder.h"

#include <string.h>

#include "backend/backends.h"
#include "backend/cpu/layers/layer.h"

static TdlView place(gpointer builder, const TdlValue *value) {
  return tdl_builder_view(builder, value);
}

static void copy(gpointer builder, const TdlView *from, const TdlView *to) {
  tdl_builder_copy(builder, from, to);
}

static TdlView rearrange(gpointer builder, const TdlView *view, TdlOrder order) {
  return tdl_builder_rearrange(builder, view, order);
}

/* The next layer's packed weights can then take their memory. */
static void drop_packed_constants(const TdlNode *node) {
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] != NULL && tdl_value_only_user(node->inputs[i]) == node)
      tdl_value_drop_data(node->inputs[i]);
}

static void add_steps(TdlBuilder *builder, const TdlLayout *layout, const TdlNode *node) {
  builder->node = node;
  const TdlSlot *slot = &builder->slots[node->outputs[0]->id];
  switch (slot->written ? TDL_METHOD_NOTHING : slot->method) {
  case TDL_METHOD_NOTHING:
    break;
  case TDL_METHOD_VIEW:
    tdl_layout_make_view(layout, node);
    break;
  case TDL_METHOD_CONCAT:
    tdl_layout_fill_concat(layout, node);
    break;
  case TDL_METHOD_LAYER:
    tdl_add_layer_steps(builder);
    drop_packed_constants(node);
    break;
  case TDL_METHOD_ELEMENT_WISE:
    if (tdl_gather_has_kernel(node))
      tdl_add_gather_steps(builder);
    else if (tdl_has_typed_kernel(node))
      tdl_add_typed_steps(builder);
    else
      tdl_add_element_wise_steps(builder);
    break;
  case TDL_METHOD_ALONG_AXES:
    tdl_add_along_axes_steps(builder);
    break;
  case TDL_METHOD_MATMUL:
    if (tdl_is_integer_matmul(node))
      tdl_add_integer_matmul_steps(builder);
    else
      tdl_add_matmul_steps(builder);
    break;
  case TDL_METHOD_ATTENTION:
    tdl_add_attention_steps(builder);
    break;
  case TDL_METHOD_GRID_SAMPLE:
    tdl_add_grid_sample_steps(builder);
    break;
  case TDL_METHOD_TOP_K:
    tdl_add_top_k_steps(builder);
    break;
  case TDL_METHOD_REFERENCE:
    tdl_add_reference_steps(builder);
    break;
  }
  builder->node = NULL;
}

static TdlPort port_of(const TdlValue *value, const TdlView *view) {
  TdlPort port = {value->type, .bytes = tdl_type_bytes(&value->type) + TDL_OVERREAD};
  memcpy(port.strides, view->strides, sizeof port.strides);
  return port;
}

static void add_ports(TdlBuilder *builder, const TdlLayout *layout) {
  const TdlGraph *graph = builder->graph;
  TdlProgram *program = &builder->program->base;
  for (guint i = 0; i < program->n_inputs; i++) {
    const TdlValue *input = graph->inputs->pdata[i];
    program->inputs[i] = port_of(input, &builder->slots[input->id].view);
  }
  for (guint i = 0; i < program->n_outputs; i++) {
    const TdlValue *output = g_array_index(graph->outputs, TdlOutput, i).value;
    const TdlView view =
        tdl_view_dense(&output->type, TDL_ORDER_ROW_MAJOR, (int)(program->n_inputs + i));
    tdl_layout_copy_into(layout, output, &view);
    program->outputs[i] = port_of(output, &view);
  }
}

/* Gives each buffer the one whose memory it has: itself, or one that a step overwrites with it.
 * That spares the step from fetching the lines that it writes. */
static int *choose_owners(const TdlCpuProgram *program) {
  int *owners = g_new(int, program->buffers->len);
  for (guint i = 0; i < program->buffers->len; i++)
    owners[i] = (int)i;
  for (int i = 0; i < (int)program->steps->len; i++) {
    const TdlStep *step = program->steps->pdata[i];
    if (step->in_place.read == step->in_place.written)
      continue;
    const int owner = owners[step->in_place.read];
    TdlBuffer *read = &g_array_index(program->buffers, TdlBuffer, owner);
    TdlBuffer *written = &g_array_index(program->buffers, TdlBuffer, step->in_place.written);
    if (read->kind != TDL_BUFFER_ARENA || written->kind != TDL_BUFFER_ARENA ||
        read->lifetime.last_step != i || written->lifetime.first_step != i ||
        read->lifetime.bytes != written->lifetime.bytes)
      continue;
    owners[step->in_place.written] = owner;
    read->lifetime.last_step = written->lifetime.last_step;
    written->lifetime.first_step = -1;
  }
  return owners;
}

static void plan_memory(TdlBuilder *builder) {
  TdlCpuProgram *program = builder->program;
  g_autofree int *owners = choose_owners(program);
  g_autoptr(GPtrArray) lifetimes = g_ptr_array_new();
  for (guint i = 0; i < program->buffers->len; i++) {
    TdlBuffer *buffer = &g_array_index(program->buffers, TdlBuffer, i);
    if (buffer->kind == TDL_BUFFER_ARENA && buffer->lifetime.first_step >= 0)
      g_ptr_array_add(lifetimes, &buffer->lifetime);
  }
  const guint64 arena =
      tdl_plan_memory((TdlLifetime **)lifetimes->pdata, lifetimes->len, TDL_PORT_ALIGNMENT);
  for (guint i = 0; i < program->buffers->len; i++)
    g_array_index(program->buffers, TdlBuffer, i).lifetime.offset =
        g_array_index(program->buffers, TdlBuffer, owners[i]).lifetime.offset;
  for (guint i = 0; i < program->steps->len; i++) {
    const TdlStep *step = program->steps->pdata[i];
    program->scratch_bytes = MAX(program->scratch_bytes, step->scratch_bytes);
  }
  program->scratch_bytes = tdl_align_up(program->scratch_bytes + TDL_OVERREAD);
  const guint64 total =
      arena + TDL_PORT_ALIGNMENT + (guint64)program->scratch_bytes * program->gang;
  const guint64 limit = MIN(TDL_MAX_MEMORY_BYTES, G_MAXSSIZE);
  if (total > limit)
    tdl_graph_fail(builder->graph, TIDLINFER_ERROR_LIMIT,
                   "one frame needs %" G_GUINT64_FORMAT
                   " MiB of memory, which is past the limit of "
                   "%d GiB; use a smaller model or input size",
                   total >> 20, (int)((limit + 1) >> 30));
  program->arena_bytes = tdl_align_up((gsize)arena);
  program->base.working_bytes = (gsize)total;
}

static void free_step(gpointer data) {
  TdlStep *step = data;
  if (step->clear != NULL)
    step->clear(step);
  for (guint i = 0; i < step->stages->len; i++) {
    g_free(g_array_index(step->stages, TdlStage, i).name);
    g_free(g_array_index(step->stages, TdlStage, i).kernel);
  }
  g_array_unref(step->stages);
  g_free(step);
}

static TdlCpuProgram *new_program(const TdlGraph *graph, const TdlKernels *kernels, guint gang) {
  const guint n_inputs = graph->inputs->len, n_outputs = graph->outputs->len;
  TdlCpuProgram *program = g_new(TdlCpuProgram, 1);
  *program = (TdlCpuProgram){
      .base = {&tdl_cpu_backend, n_inputs, n_outputs, g_new0(TdlPort, n_inputs),
               g_new0(TdlPort, n_outputs), .max_batch = 1},
      .kernels = *kernels,
      .gang = (int)MAX(gang, 1),
      .buffers = g_array_new(FALSE, TRUE, sizeof(TdlBuffer)),
      .steps = g_ptr_array_new_with_free_func(free_step),
      .memory = g_ptr_array_new_with_free_func(tdl_aligned_free),
  };
  for (guint i = 0; i < n_inputs + n_outputs; i++) {
    const TdlBuffer port = {i < n_inputs ? TDL_BUFFER_INPUT : TDL_BUFFER_OUTPUT};
    g_array_append_val(program->buffers, port);
  }
  return program;
}

TdlProgram *tdl_cpu_compile(TdlGraph *graph, const TdlKernels *kernels,
                            const TdlCompileOptions *options, GError **error) {
  g_autoptr(TdlGraph) owned = graph;
  if (!tdl_cpu_run_passes(owned, options, error))
    return NULL;

  g_autofree TdlSlot *slots = g_new0(TdlSlot, graph->values->len);
  TdlBuilder builder = {graph, new_program(graph, kernels, options->gang), slots};
  builder.memory_price = tdl_winograd_memory_price(kernels, graph);
  const TdlLayout layout = {graph, slots, tdl_cpu_method, place, copy, rearrange, &builder};
  tdl_lay_out(&layout);
  for (const TdlNode *node = graph->first; node != NULL && graph->error == NULL; node = node->next)
    add_steps(&builder, &layout, node);
  add_ports(&builder, &layout);
  plan_memory(&builder);
  if (tdl_graph_check(graph, error))
    return &builder.program->base;
  tdl_cpu_program_free(&builder.program->base);
  return NULL;
}

void tdl_cpu_program_free(TdlProgram *base) {
  TdlCpuProgram *program = (TdlCpuProgram *)base;
  g_ptr_array_unref(program->steps);
  g_ptr_array_unref(program->memory);
  g_array_unref(program->buffers);
  g_free(base->inputs);
  g_free(base->outputs);
  g_free(program);
}
