#include "backend/cpu/builder.h"

#include <string.h>

#include "compile/convert.h"
#include "compile/match.h"

static TdlBuffer *buffer_of(const TdlBuilder *builder, const TdlView *view) {
  return &g_array_index(builder->program->buffers, TdlBuffer, view->buffer);
}

static TdlView add_buffer(TdlBuilder *builder, TdlBuffer buffer, const TdlType *type,
                          TdlOrder order) {
  buffer.lifetime = (TdlLifetime){tdl_type_bytes(type) + TDL_OVERREAD, -1, -1};
  g_array_append_val(builder->program->buffers, buffer);
  return tdl_view_dense(type, order, (int)builder->program->buffers->len - 1);
}

gboolean tdl_builder_fits(TdlBuilder *builder, guint64 bytes) {
  if (bytes > TDL_MAX_TENSOR_BYTES)
    tdl_graph_fail(builder->graph, TIDLINFER_ERROR_LIMIT,
                   "layer %s needs a buffer that is past the limit of 1 GiB",
                   builder->node != NULL ? builder->node->name : "");
  return builder->graph->error == NULL;
}

gboolean tdl_builder_reserve(TdlBuilder *builder, guint64 bytes) {
  if (tdl_builder_fits(builder, bytes) && (builder->reserved_bytes += bytes) > TDL_MAX_MEMORY_BYTES)
    tdl_graph_fail(builder->graph, TIDLINFER_ERROR_LIMIT,
                   "packed for this processor, the weights are past the limit of %d GiB of memory",
                   (int)(TDL_MAX_MEMORY_BYTES >> 30));
  return builder->graph->error == NULL;
}

void *tdl_builder_allocate(TdlBuilder *builder, guint64 size) {
  if (!tdl_builder_reserve(builder, size))
    return NULL;
  const gsize bytes = tdl_align_up((gsize)size + TDL_OVERREAD);
  guint8 *memory = tdl_aligned_alloc(bytes, &builder->graph->error);
  if (memory == NULL)
    return NULL;
  g_ptr_array_add(builder->program->memory, memory);
  builder->program->base.weight_bytes += bytes;
  return memset(memory, 0, bytes);
}

TdlView tdl_builder_new_view(TdlBuilder *builder, const TdlType *type, TdlOrder order) {
  return add_buffer(builder, (TdlBuffer){TDL_BUFFER_ARENA}, type, order);
}

static TdlView new_constant(TdlBuilder *builder, const TdlType *type, TdlOrder order) {
  guint8 *memory = tdl_builder_allocate(builder, tdl_type_bytes(type));
  return add_buffer(builder, (TdlBuffer){TDL_BUFFER_CONSTANT, memory}, type, order);
}

TdlView tdl_builder_view(TdlBuilder *builder, const TdlValue *value) {
  TdlSlot *slot = &builder->slots[value->id];
  if (slot->has_view)
    return slot->view;
  slot->has_view = TRUE;
  if (!tdl_value_is_constant(value))
    return slot->view = tdl_builder_new_view(builder, &value->type, slot->order);

  slot->view = new_constant(builder, &value->type, TDL_ORDER_ROW_MAJOR);
  guint8 *memory = buffer_of(builder, &slot->view)->constant;
  if (memory != NULL && tdl_type_bytes(&value->type) > 0)
    memcpy(memory, g_bytes_get_data(value->bytes, NULL), tdl_type_bytes(&value->type));
  return slot->view;
}

TdlView tdl_builder_rearrange(TdlBuilder *builder, const TdlView *view, TdlOrder order) {
  static const TdlDType of_size[] = {[1] = TDL_U8, [2] = TDL_U16, [4] = TDL_I32, [8] = TDL_I64};
  const TdlType type = {of_size[view->element_size], view->shape};
  if (buffer_of(builder, view)->kind != TDL_BUFFER_CONSTANT) {
    const TdlView copy = tdl_builder_new_view(builder, &type, order);
    tdl_builder_copy(builder, view, &copy);
    return copy;
  }
  const TdlView copy = new_constant(builder, &type, order);
  if (builder->graph->error == NULL)
    tdl_copy_strided(&view->shape, view->element_size,
                     buffer_of(builder, view)->constant + view->offset, view->strides,
                     buffer_of(builder, &copy)->constant, copy.strides);
  return copy;
}

TdlView tdl_builder_row_major(TdlBuilder *builder, const TdlValue *value) {
  const TdlView view = tdl_builder_view(builder, value);
  return tdl_view_is_row_major(&view) ? view
                                      : tdl_builder_rearrange(builder, &view, TDL_ORDER_ROW_MAJOR);
}

TdlView tdl_builder_image(TdlBuilder *builder, const TdlValue *value) {
  const TdlView view = tdl_builder_view(builder, value);
  return tdl_view_is_image(&view) ? view
                                  : tdl_builder_rearrange(builder, &view, TDL_ORDER_CHANNELS_LAST);
}

gpointer tdl_builder_add_step(TdlBuilder *builder, gsize size,
                              void (*run)(const TdlStep *, const TdlShare *)) {
  TdlStep *step = g_malloc0(size);
  step->run = run;
  step->stages = g_array_new(FALSE, TRUE, sizeof(TdlStage));
  g_ptr_array_add(builder->program->steps, step);
  return step;
}

static GArray *last_stages(const TdlBuilder *builder) {
  const GPtrArray *steps = builder->program->steps;
  return ((TdlStep *)steps->pdata[steps->len - 1])->stages;
}

TdlStage *tdl_builder_add_stage(TdlBuilder *builder, const char *kernel_format, ...) {
  va_list arguments;
  va_start(arguments, kernel_format);
  const TdlStage stage = {g_strdup(builder->node != NULL ? builder->node->name : "output"),
                          g_strdup_vprintf(kernel_format, arguments)};
  va_end(arguments);
  GArray *stages = g_array_append_val(last_stages(builder), stage);
  return &g_array_index(stages, TdlStage, stages->len - 1);
}

void tdl_builder_use(TdlBuilder *builder, const TdlView *view) {
  TdlLifetime *lifetime = &buffer_of(builder, view)->lifetime;
  lifetime->last_step = (int)builder->program->steps->len - 1;
  if (lifetime->first_step < 0)
    lifetime->first_step = lifetime->last_step;
  GArray *stages = last_stages(builder);
  g_array_index(stages, TdlStage, stages->len - 1).bytes += tdl_view_bytes(view);
}

TdlEpilogue tdl_byte_epilogue(const TdlNode *node) {
  const TdlQuant quant = node->outputs[0]->type.quant;
  float range[2];
  tdl_clamp_range(&node->activation, &range[0], &range[1]);
  guint8 stored[2];
  for (int i = 0; i < 2; i++) {
    const float steps = range[i] / quant.scale;
    const float rounded = node->arithmetic == TDL_ARITHMETIC_TFLITE ? roundf(steps) : rintf(steps);
    stored[i] = (guint8)CLAMP(rounded + (float)quant.zero_point, 0, 255);
  }
  return (TdlEpilogue){.zero = (guint8)quant.zero_point, .min = stored[0], .max = stored[1]};
}
