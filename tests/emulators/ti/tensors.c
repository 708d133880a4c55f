/* Where a group's tensors lie in the network heap. */
#include "emulators/ti/group.h"

#define BORDER 4
#define BORDER_CELL 0xb5
#define SPOILT_CELL 0x5e
#define FIRST_OFFSET 1152
/* With this, JacintoNet11 needs within 1% of the 20,061,184 bytes that TI publishes. */
#define BYTES_PER_CONVOLUTION_WEIGHT 7.4

static gsize round_up(gsize size, gsize step) {
  return (size + step - 1) / step * step;
}

/* Rows and planes are a little larger than their borders need, so that a host must read the sizes
 * that it is told. */
static EmuTensor read_tensor(const guint8 *record, int maker) {
  EmuTensor tensor = {peek(record, TENSOR_ID),
                      maker,
                      peek(record, TENSOR_IS_SIGNED) == 1,
                      peek(record, TENSOR_DATA_Q),
                      peek(record, TENSOR_DIMS),
                      peek(record, TENSOR_DIMS + 4),
                      peek(record, TENSOR_DIMS + 8),
                      peek(record, TENSOR_DIMS + 12)};
  tensor.row_bytes = round_up(tensor.width + BORDER + BORDER + 1, 2);
  tensor.plane_bytes = tensor.row_bytes * (tensor.height + BORDER + BORDER + 1);
  tensor.context_bytes = round_up(tensor.rois * tensor.channels * tensor.plane_bytes, 128);
  return tensor;
}

/* Whether a layer inside the group reads the tensor, or else one outside it. */
static gboolean is_read(const guint8 *net, int group, gboolean inside, int id) {
  for (int i = 0; i < peek(net, NET_N_LAYERS); i++) {
    const guint8 *layer = layer_at(net, i);
    for (int k = 0; k < MIN(peek(layer, LAYER_N_INPUTS), MOST_BUFFERS); k++)
      if (peek(layer, LAYER_INPUTS + k * TENSOR_BYTES + TENSOR_ID) == id &&
          (peek(layer, LAYER_GROUP) == group) == inside)
        return TRUE;
  }
  return FALSE;
}

static guint64 weight_bytes(const guint8 *layer) {
  const int type = peek(layer, LAYER_TYPE);
  const double pairs = (double)peek(layer, LAYER_IN_CHANNELS) * peek(layer, LAYER_OUT_CHANNELS);
  if (type == TYPE_CONVOLUTION || type == TYPE_DECONVOLUTION)
    return (guint64)(pairs / MAX(peek(layer, LAYER_CONV_GROUPS), 1) * peek(layer, LAYER_KERNEL_W) *
                     peek(layer, LAYER_KERNEL_H) * BYTES_PER_CONVOLUTION_WEIGHT);
  return type == TYPE_INNER_PRODUCT ? (guint64)pairs : 0;
}

gboolean emu_group_lay_out(EmuGroup *group, const guint8 *net) {
  guint64 offset = FIRST_OFFSET, inner_bytes = 0;
  for (int i = 0; i < peek(net, NET_N_LAYERS); i++) {
    const guint8 *layer = layer_at(net, i);
    const gboolean inside = peek(layer, LAYER_GROUP) == group->number;
    inner_bytes += inside ? weight_bytes(layer) : 0;
    for (int k = 0; k < MIN(peek(layer, LAYER_N_OUTPUTS), MOST_BUFFERS); k++) {
      EmuTensor tensor =
          read_tensor(layer + LAYER_OUTPUTS + (gsize)k * TENSOR_BYTES, peek(layer, LAYER_TYPE));
      if (!is_read(net, group->number, !inside, tensor.id)) {
        inner_bytes += inside ? tensor.context_bytes : 0;
        continue;
      }
      guint *count = inside ? &group->n_outputs : &group->n_inputs;
      if (*count == MOST_BUFFERS)
        return FALSE;
      tensor.offset = offset;
      offset += (guint64)group->n_contexts * tensor.context_bytes;
      (inside ? group->outputs : group->inputs)[(*count)++] = tensor;
    }
  }
  group->heap_bytes = offset + inner_bytes;
  return TRUE;
}

void emu_tensor_describe(const EmuTensor *tensor, guint8 *buf_params) {
  const gsize dims[] = {tensor->rois, tensor->channels, tensor->height, tensor->width};
  poke(buf_params, BUF_ID, tensor->id);
  for (gsize i = 0; i < G_N_ELEMENTS(dims); i++)
    poke(buf_params, BUF_DIMS + 4 * i, (gint64)dims[i]);
  poke(buf_params, BUF_OFFSET, (gint64)tensor->offset);
  poke(buf_params, BUF_PLANE_HEIGHT,
       (gint64)(tensor->plane_bytes / tensor->row_bytes * tensor->channels));
  poke(buf_params, BUF_PLANE_WIDTH, (gint64)tensor->row_bytes);
  poke(buf_params, BUF_CONTEXT_BYTES, (gint64)tensor->context_bytes);
}

static gsize count_rows(const EmuTensor *tensor) {
  return tensor->rois * tensor->channels * tensor->height;
}

static gsize context_offset(const EmuTensor *tensor, guint context) {
  return tensor->offset + context * tensor->context_bytes;
}

/* Rows are counted through all planes. */
static gsize row_offset(const EmuTensor *tensor, guint context, gsize row) {
  return context_offset(tensor, context) + row / tensor->height * tensor->plane_bytes +
         (row % tensor->height + BORDER) * tensor->row_bytes + BORDER;
}

void emu_tensor_draw_borders(const EmuTensor *tensor, guint8 *heap, guint n_contexts) {
  memset(heap + tensor->offset, BORDER_CELL, n_contexts * tensor->context_bytes);
}

gboolean emu_tensor_has_borders(const EmuTensor *tensor, const guint8 *heap, guint context) {
  gsize at = context_offset(tensor, context);
  for (gsize row = 0; row <= count_rows(tensor); row++, at += tensor->width) {
    const gsize end = row < count_rows(tensor) ? row_offset(tensor, context, row)
                                               : context_offset(tensor, context + 1);
    for (; at < end; at++)
      if (heap[at] != BORDER_CELL)
        return FALSE;
  }
  return TRUE;
}

void emu_tensor_take(const EmuTensor *tensor, guint8 *heap, guint context, guint8 *cells) {
  for (gsize row = 0; row < count_rows(tensor); row++) {
    memcpy(cells + row * tensor->width, heap + row_offset(tensor, context, row), tensor->width);
    memset(heap + row_offset(tensor, context, row), SPOILT_CELL, tensor->width);
  }
}

void emu_tensor_put(const EmuTensor *tensor, guint8 *heap, guint context, const guint8 *cells) {
  for (gsize row = 0; row < count_rows(tensor); row++)
    memcpy(heap + row_offset(tensor, context, row), cells + row * tensor->width, tensor->width);
}
