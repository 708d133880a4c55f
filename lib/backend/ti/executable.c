#include "backend/ti/executable.h"

#include <unistd.h>

#include "backend/ti/system.h"

static TdlTiProgram *program_of(const TdlTiExecutable *self) {
  return (TdlTiProgram *)self->base.program;
}

static gboolean open_core(TdlTiExecutable *self, GError **error) {
  const TdlTiBoard *board = self->core->board;
  if (board->system_wide && (self->claim = tdl_ti_system_claim(self->core->number, error)) < 0)
    return FALSE;
  cl_int status;
  self->queue = board->cl->clCreateCommandQueue(
      board->context, self->core->device.id,
      CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE, &status);
  if (!tdl_cl_check(status, "clCreateCommandQueue", error))
    return FALSE;
  self->weights = tdl_ti_weights_acquire(program_of(self), board, self->queue, error);
  return self->weights != NULL;
}

/* A core that fails this is beyond our help, and its next load will say so. */
static void clean_up(TdlTiExecutable *self) {
  if (self->holds_net)
    tdl_ti_call(self->core->board, self->queue, TDL_TI_CLEANUP, NULL, 0, NULL);
  self->holds_net = FALSE;
  tdl_ti_memory_clear(&self->heap);
}

/* Fails only if there is no answer from the firmware. */
static gboolean try_initialize(TdlTiExecutable *self, gsize heap_bytes,
                               TdlTiInitializeParams *answer, GError **error) {
  const TdlTiBoard *board = self->core->board;
  g_auto(TdlTiMemory) message = {0};
  clean_up(self);
  if (!tdl_ti_memory_init(&self->heap, board, heap_bytes, "the network heap", error) ||
      !tdl_ti_memory_init(&message, board, sizeof *answer, "a message", error))
    return FALSE;
  TdlTiInitializeParams *params = message.data;
  *params = (TdlTiInitializeParams){.network_heap_bytes = (guint32)heap_bytes,
                                    .l2_bytes = TDL_TI_L2_BYTES,
                                    .l1_bytes = TDL_TI_L1_BYTES,
                                    .n_contexts = TDL_TI_CONTEXTS};
  const TdlTiArgument arguments[] = {{&self->weights->create},
                                     {&self->weights->heap},
                                     {&self->heap},
                                     {&message},
                                     {.size = TDL_TI_LOCAL_BYTES}};
  self->holds_net = TRUE;
  if (!tdl_ti_call(board, self->queue, TDL_TI_INITIALIZE, arguments, G_N_ELEMENTS(arguments),
                   error))
    return FALSE;
  *answer = *params;
  return TRUE;
}

/* Whether the firmware's word on a tensor agrees with the net, and keeps the host inside the heap.
 */
static gboolean find_place(const TdlTiMemory *heap, const TdlTidlTensor *tensor,
                           const TdlTiBufParams *buffer, TdlTiPlace *place) {
  if (memcmp(buffer->dims, tensor->dims, sizeof tensor->dims) != 0)
    return FALSE;
  const guint64 channels = buffer->dims[TDL_TIDL_C], planes = buffer->dims[TDL_TIDL_N] * channels;
  const guint64 rows = buffer->dims[TDL_TIDL_H], row_bytes = buffer->dims[TDL_TIDL_W];
  const guint64 row_pitch = buffer->row_bytes, plane_pitch = row_pitch * buffer->rows / channels;
  if (row_pitch < row_bytes || plane_pitch < rows * row_pitch || plane_pitch > heap->bytes)
    return FALSE;
  const guint64 first = buffer->offset + TDL_TI_BORDER * row_pitch + TDL_TI_BORDER;
  const guint64 span = (planes - 1) * plane_pitch + (rows - 1) * row_pitch + row_bytes;
  if (span > buffer->context_bytes ||
      first + (guint64)(TDL_TI_CONTEXTS - 1) * buffer->context_bytes + span > heap->bytes)
    return FALSE;
  *place = (TdlTiPlace){{0}, planes, rows, row_bytes, plane_pitch, row_pitch};
  for (gsize i = 0; i < TDL_TI_CONTEXTS; i++)
    place->first[i] = (guint8 *)heap->data + first + i * buffer->context_bytes;
  return TRUE;
}

static gboolean find_places(const TdlTiMemory *heap, const TdlTiBoundary *side,
                            const TdlTiBufParams *buffers, guint count, TdlTiPlace *places,
                            GError **error) {
  gboolean ok = count == side->count;
  for (guint i = 0; ok && i < count; i++)
    ok = find_place(heap, side->tensors[i].tensor, &buffers[i], &places[i]);
  if (!ok)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "the firmware's tensors do not match the net, or lie outside its heap");
  return ok;
}

static gboolean initialize(TdlTiExecutable *self, GError **error) {
  const TdlTiProgram *program = program_of(self);
  TdlTiHeap heap = program->network_heap;
  TdlTiInitializeParams answer;
  guint attempt = 0;
  do {
    if (!try_initialize(self, heap.bytes, &answer, error))
      return FALSE;
  } while (tdl_ti_heap_grow(&heap, answer.error_code, ++attempt));
  return tdl_ti_heap_check(&heap, answer.error_code, TDL_TI_INITIALIZE, error) &&
         find_places(&self->heap, &program->in, answer.inputs, answer.n_inputs, self->inputs,
                     error) &&
         find_places(&self->heap, &program->out, answer.outputs, answer.n_outputs, self->outputs,
                     error);
}

static gboolean prepare_contexts(TdlTiExecutable *self, GError **error) {
  const TdlTiBoard *board = self->core->board;
  gboolean ok = tdl_ti_memory_init(
      &self->frames, board, TDL_TI_CONTEXTS * sizeof(TdlTiProcessParams), "a message", error);
  for (guint32 context = 0; ok && context < TDL_TI_CONTEXTS; context++) {
    cl_mem no_trace = NULL;
    const TdlTiArgument arguments[] = {{&self->frames},
                                       {&self->heap},
                                       {NULL, sizeof(cl_mem), &no_trace},
                                       {NULL, sizeof context, &context}};
    ok = tdl_ti_call_init(&self->process[context], board, TDL_TI_PROCESS, arguments,
                          G_N_ELEMENTS(arguments), error);
  }
  return ok;
}

TdlExecutable *tdl_ti_load(const TdlProgram *program, const TdlDevice *const *devices,
                           GError **error) {
  TdlTiExecutable *self = g_new(TdlTiExecutable, 1);
  *self = (TdlTiExecutable){{program}, devices[0]->handle, .claim = -1};
  if (open_core(self, error) && initialize(self, error) && prepare_contexts(self, error))
    return &self->base;
  tdl_ti_unload(&self->base);
  return NULL;
}

void tdl_ti_unload(TdlExecutable *base) {
  TdlTiExecutable *self = (TdlTiExecutable *)base;
  for (guint i = 0; i < TDL_TI_CONTEXTS; i++)
    tdl_ti_call_clear(&self->process[i]);
  clean_up(self);
  tdl_ti_memory_clear(&self->frames);
  if (self->weights != NULL)
    tdl_ti_weights_release(program_of(self), self->weights);
  if (self->queue != NULL)
    self->core->board->cl->clReleaseCommandQueue(self->queue);
  if (self->claim >= 0)
    close(self->claim);
  g_free(self);
}
