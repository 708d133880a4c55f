/* Fuses a graph's nodes into kernels, and plans their memory. */
#include <string.h>

#include "backend/opencl/kernel.h"
#include "backend/opencl/short_forms.h"
#include "compile/memory_plan.h"

static TdlView place(gpointer self, const TdlValue *value) {
  return tdl_cl_view(self, value);
}

/* Elements are copied as integers of their size. */
static TdlDType bits_of(const TdlView *view) {
  static const TdlDType of_size[] = {[1] = TDL_U8, [2] = TDL_U16, [4] = TDL_I32, [8] = TDL_I64};
  return of_size[view->element_size];
}

static void copy(gpointer self, const TdlView *from, const TdlView *to) {
  if (tdl_view_bytes(to) == 0)
    return;
  TdlClKernel kernel;
  tdl_cl_kernel_begin(&kernel, self, NULL, 0, to);
  tdl_cl_write_copy(&kernel, from, bits_of(from));
  tdl_cl_kernel_end(&kernel, "copy");
}

static TdlView rearrange(gpointer self, const TdlView *view, TdlOrder order) {
  const TdlView dense = tdl_cl_new_view(self, &(TdlType){bits_of(view), view->shape}, order);
  copy(self, view, &dense);
  return dense;
}

/* An image whose channels are adjacent; it is copied if they are not. */
static TdlView image_view(TdlClGenerator *self, const TdlValue *value) {
  const TdlView view = tdl_cl_view(self, value);
  return view.shape.dims[1] == 1 || view.strides[1] == 1
             ? view
             : rearrange(self, &view, TDL_ORDER_CHANNELS_LAST);
}

/* By the id of a node's output: the node before it in its kernel, and how many there are. */
typedef struct {
  const TdlNode *previous;
  guint before;
} Link;

/* An element-wise node joins the kernel of an operand that nothing else reads. That operand is
 * never stored, and the kernel runs in the place of its last node. */
static Link *fuse(const TdlGraph *graph, TdlSlot *slots) {
  Link *links = g_new0(Link, graph->values->len);
  TDL_FOR_EACH_NODE (node, graph) {
    const TdlValue *chosen = NULL;
    for (guint i = 0; i < node->n_inputs && tdl_cl_is_element_wise(node); i++) {
      const TdlValue *input = node->inputs[i];
      if (input->producer != NULL && tdl_cl_takes_followers(input->producer) &&
          tdl_value_only_user(input) != NULL && links[input->id].before + 1 < TDL_CL_MOST_FUSED &&
          tdl_shape_equal(&input->type.shape, &node->outputs[0]->type.shape) &&
          (chosen == NULL || input->producer == node->previous))
        chosen = input;
    }
    if (chosen != NULL) {
      links[node->outputs[0]->id] = (Link){chosen->producer, links[chosen->id].before + 1};
      slots[chosen->id].written = TRUE;
    }
  }
  return links;
}

static void write_first_node(TdlClKernel *kernel, const TdlNode *node) {
  if (node->op == TDL_OP_POOL)
    tdl_cl_write_pool(kernel);
  else if (node->op == TDL_OP_RESIZE)
    tdl_cl_write_resize(kernel);
  else if (node->op == TDL_OP_PAD)
    tdl_cl_write_pad(kernel);
  else if (node->op == TDL_OP_MATMUL)
    tdl_cl_write_matmul(kernel);
  else if (node->op == TDL_OP_ATTENTION)
    tdl_cl_write_attention(kernel);
  else if (node->op == TDL_OP_GRID_SAMPLE)
    tdl_cl_write_grid_sample(kernel);
  else if (node->op >= TDL_OP_GATHER && node->op <= TDL_OP_GATHER_ND)
    tdl_cl_write_gather(kernel);
  else if (node->op == TDL_OP_TOP_K)
    tdl_cl_write_top_k(kernel);
  else if (tdl_cl_is_integer_arithmetic(node))
    tdl_cl_write_integer_arithmetic(kernel);
  else if (tdl_cl_method(node) == TDL_METHOD_LAYER)
    tdl_cl_write_convolution(kernel);
  else if (tdl_cl_method(node) == TDL_METHOD_ALONG_AXES)
    tdl_cl_write_along_axes(kernel);
  else
    tdl_cl_write_element_wise(kernel);
}

static void add_kernel(TdlClGenerator *self, const Link *links, const TdlNode *last) {
  const TdlNode *nodes[TDL_CL_MOST_FUSED] = {last};
  const guint count = links[last->outputs[0]->id].before + 1;
  nodes[count - 1] = last;
  for (guint i = count - 1; i > 0; i--)
    nodes[i - 1] = links[nodes[i]->outputs[0]->id].previous;
  self->origin = nodes[0]->name;

  TdlClKernel kernel;
  const TdlView target = tdl_cl_view(self, last->outputs[0]);
  /* Any copy of the image must be launched first. */
  const TdlView source = tdl_cl_method(nodes[0]) == TDL_METHOD_LAYER
                             ? image_view(self, nodes[0]->inputs[0])
                             : tdl_cl_view(self, nodes[0]->inputs[0]);
  tdl_cl_kernel_begin(&kernel, self, nodes, count, &target);
  kernel.source = source;
  write_first_node(&kernel, nodes[0]);
  tdl_cl_kernel_end(&kernel, kernel.kind != NULL ? kernel.kind : tdl_op_name(nodes[0]->op));
}

static const TdlValue *port_value(const TdlGraph *graph, guint index) {
  return index < graph->inputs->len
             ? graph->inputs->pdata[index]
             : g_array_index(graph->outputs, TdlOutput, index - graph->inputs->len).value;
}

static void note_stored(TdlClGenerator *self, const TdlNode *node) {
  for (guint i = 0; i < node->n_outputs; i++) {
    const TdlValue *value = node->outputs[i];
    const TdlSlot *slot = &self->layout.slots[value->id];
    const TdlClStored stored = {value, slot->view, self->code->launches->len};
    if (slot->has_view && !slot->written && value->users->len + value->output_uses > 0)
      g_array_append_val(self->code->stored, stored);
  }
}

static void add_launches(TdlClGenerator *self) {
  const TdlGraph *graph = self->layout.graph;
  g_autofree Link *links = fuse(graph, self->layout.slots);
  for (const TdlNode *node = graph->first; node != NULL && self->error == NULL; node = node->next) {
    const guint earlier = self->code->launches->len;
    self->origin = node->name;
    if (tdl_cl_method(node) == TDL_METHOD_VIEW)
      tdl_layout_make_view(&self->layout, node);
    else if (tdl_cl_method(node) == TDL_METHOD_CONCAT)
      tdl_layout_fill_concat(&self->layout, node);
    else if (!self->layout.slots[node->outputs[0]->id].written)
      add_kernel(self, links, node);
    if (self->code->launches->len > earlier)
      note_stored(self, node);
  }
}

/* Inputs arrive before the first launch, and outputs leave after the last. */
static void add_ports(TdlClGenerator *self) {
  const TdlGraph *graph = self->layout.graph;
  self->origin = "output";
  for (guint i = 0; i < self->code->ports->len && self->error == NULL; i++) {
    const TdlValue *value = port_value(graph, i);
    const gboolean is_input = i < graph->inputs->len;
    const TdlView view = is_input ? tdl_cl_view(self, value)
                                  : tdl_view_dense(&value->type, TDL_ORDER_ROW_MAJOR, (int)i);
    tdl_layout_copy_into(&self->layout, value, &view);
    TdlPort *port = &g_array_index(self->code->ports, TdlClPort, i).port;
    *port = tdl_port_dense(&value->type);
    memcpy(port->strides, view.strides, sizeof port->strides);
  }
  for (guint i = 0; i < self->code->ports->len; i++) {
    TdlLifetime *lifetime = &g_array_index(self->lifetimes, TdlLifetime, i);
    if (i < graph->inputs->len)
      lifetime->first_step = -1;
    else
      lifetime->last_step = (int)self->code->launches->len;
  }
}

static void prepare_for_halves(TdlClGenerator *self) {
  for (guint id = 0; id < self->layout.graph->values->len; id++)
    self->code->has_halves |= self->halves[id] != 0;
  if (!self->code->has_halves)
    return;
  if (self->code->style.halves)
    g_string_append(self->code->source, "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n");
  self->overflow_buffer = (int)self->lifetimes->len;
  g_array_append_vals(self->lifetimes, &(TdlLifetime){sizeof(gint32), -1, G_MAXINT}, 1);
}

static void plan_memory(TdlClGenerator *self) {
  TdlClCode *code = self->code;
  TdlLifetime *lifetimes = (TdlLifetime *)(gpointer)self->lifetimes->data;
  g_autoptr(GPtrArray) buffers = g_ptr_array_new();
  for (guint i = 0; i < self->lifetimes->len; i++)
    g_ptr_array_add(buffers, &lifetimes[i]);
  const guint64 bytes =
      tdl_plan_memory((TdlLifetime **)buffers->pdata, buffers->len, TDL_CL_ALIGNMENT);
  if (bytes > TDL_MAX_TENSOR_BYTES) {
    tdl_cl_fail_for_size(self, "a frame's tensors");
    return;
  }
  code->frame_bytes = (gsize)tdl_cl_round_up(MAX(bytes, 1), TDL_CL_ALIGNMENT);
  for (guint i = 0; i < code->ports->len; i++)
    g_array_index(code->ports, TdlClPort, i).offset = (gsize)lifetimes[i].offset;
  for (guint i = 0; i < code->stored->len; i++) {
    TdlView *view = &g_array_index(code->stored, TdlClStored, i).view;
    view->offset += (gssize)lifetimes[view->buffer].offset;
  }
  if (code->has_halves)
    code->overflow_offset = (gsize)lifetimes[self->overflow_buffer].offset;
  for (guint i = 0; i < code->numbers->len; i++) {
    const int buffer = g_array_index(self->number_buffers, int, i);
    if (buffer != TDL_CL_CONSTANTS)
      g_array_index(code->numbers, gint32, i) += (gint32)lifetimes[buffer].offset;
  }
  for (guint i = 0; i < code->launches->len; i++)
    g_array_index(code->numbers, gint32,
                  g_array_index(code->launches, TdlClLaunch, i).first_number) =
        (gint32)code->frame_bytes;
}

static TdlClCode *new_code(TdlClStyle style, guint n_ports) {
  TdlClCode *code = g_new(TdlClCode, 1);
  *code = (TdlClCode){style,
                      g_string_new(""),
                      g_byte_array_new(),
                      g_array_new(FALSE, FALSE, sizeof(TdlClLaunch)),
                      g_array_new(FALSE, FALSE, sizeof(gint32)),
                      g_array_set_size(g_array_new(FALSE, TRUE, sizeof(TdlClPort)), n_ports),
                      .names = g_string_chunk_new(1024),
                      .stored = g_array_new(FALSE, FALSE, sizeof(TdlClStored)),
                      .variants = g_array_new(FALSE, FALSE, sizeof(TdlClVariant))};
  return code;
}

TdlClCode *tdl_cl_generate(const TdlGraph *graph, TdlClStyle style, GError **error) {
  g_autoptr(TdlClCode) code = new_code(style, graph->inputs->len + graph->outputs->len);
  g_autofree TdlSlot *slots = g_new0(TdlSlot, graph->values->len);
  g_autoptr(GArray) lifetimes = g_array_new(FALSE, FALSE, sizeof(TdlLifetime));
  g_autoptr(GArray) number_buffers = g_array_new(FALSE, FALSE, sizeof(int));
  g_autoptr(GHashTable) kernels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GString) definitions = g_string_new("");
  g_autofree guint8 *halves = tdl_cl_choose_halves(graph, style);
  TdlClGenerator self = {{graph, slots, tdl_cl_method, place, copy, rearrange, &self},
                         code,
                         lifetimes,
                         number_buffers,
                         kernels,
                         definitions,
                         .halves = halves};
  /* OpenCL has no empty buffers. */
  tdl_cl_add_constants(&self, TDL_U8, 1, &(TdlView){0});
  for (guint i = 0; i < code->ports->len; i++)
    tdl_cl_new_view(&self, &port_value(graph, i)->type, TDL_ORDER_ROW_MAJOR);
  prepare_for_halves(&self);
  tdl_lay_out(&self.layout);
  add_launches(&self);
  add_ports(&self);
  plan_memory(&self);
  tdl_cl_add_short_forms(code, graph->inputs->len, definitions);
  tdl_cl_code_complete(code, definitions->str);
  if (self.error == NULL)
    return g_steal_pointer(&code);
  g_propagate_error(error, self.error);
  return NULL;
}

char *tdl_cl_code_list(const TdlClCode *code) {
  GString *text = g_string_new(NULL);
  for (guint i = 0; i < code->launches->len; i++) {
    const TdlClLaunch *launch = &g_array_index(code->launches, TdlClLaunch, i);
    g_autofree char *name = g_strescape(launch->name, NULL);
    g_string_append_printf(text, "%s: %zu groups of %zu \"%s\"\n", launch->kernel, launch->groups,
                           launch->group_size, name);
  }
  g_string_append_printf(text, "%zu bytes for each frame, %u bytes of constants\n",
                         code->frame_bytes, code->constants->len);
  return g_string_free(text, FALSE);
}

void tdl_cl_code_free(TdlClCode *code) {
  g_string_free(code->source, TRUE);
  g_byte_array_unref(code->constants);
  g_array_unref(code->launches);
  g_array_unref(code->numbers);
  g_array_unref(code->ports);
  g_array_unref(code->stored);
  g_string_chunk_free(code->names);
  g_array_unref(code->variants);
  g_free(code);
}
