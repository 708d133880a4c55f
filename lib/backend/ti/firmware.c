#include "backend/ti/firmware.h"

gboolean tdl_ti_memory_init(TdlTiMemory *memory, const TdlTiBoard *board, gsize bytes,
                            const char *purpose, GError **error) {
  bytes = MAX(bytes, 1); /* OpenCL has no empty buffer, and a net may have no weights. */
  *memory = (TdlTiMemory){board, board->allocate(bytes), bytes};
  if (memory->data == NULL) {
    g_autofree char *size = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "the cores' shared memory lacks %s for %s; " TDL_TI_MEMORY_REMEDY, size, purpose);
    return FALSE;
  }
  memset(memory->data, 0, bytes);
  return TRUE;
}

void tdl_ti_memory_clear(TdlTiMemory *memory) {
  if (memory->data != NULL)
    memory->board->free(g_steal_pointer(&memory->data));
}

static gboolean set_argument(TdlTiCall *call, const TdlTiBoard *board, guint index,
                             TdlTiArgument argument, GError **error) {
  if (argument.memory != NULL) {
    cl_int status;
    call->buffers[index] =
        call->cl->clCreateBuffer(board->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                                 argument.memory->bytes, argument.memory->data, &status);
    if (!tdl_cl_check(status, "clCreateBuffer", error))
      return FALSE;
    argument = (TdlTiArgument){NULL, sizeof(cl_mem), &call->buffers[index]};
  }
  return tdl_cl_check(call->cl->clSetKernelArg(call->kernel, index, argument.size, argument.value),
                      "clSetKernelArg", error);
}

gboolean tdl_ti_call_init(TdlTiCall *call, const TdlTiBoard *board, const char *kernel,
                          const TdlTiArgument *arguments, guint count, GError **error) {
  cl_int status;
  *call = (TdlTiCall){board->cl, board->cl->clCreateKernel(board->firmware, kernel, &status)};
  gboolean ok = tdl_cl_check(status, "clCreateKernel", error);
  for (guint i = 0; ok && i < count; i++)
    ok = set_argument(call, board, i, arguments[i], error);
  return ok;
}

void tdl_ti_call_clear(TdlTiCall *call) {
  if (call->kernel != NULL)
    call->cl->clReleaseKernel(g_steal_pointer(&call->kernel));
  for (guint i = 0; i < TDL_TI_MOST_ARGUMENTS; i++)
    if (call->buffers[i] != NULL)
      call->cl->clReleaseMemObject(g_steal_pointer(&call->buffers[i]));
}

gboolean tdl_ti_call_run(const TdlTiCall *call, cl_command_queue queue, GError **error) {
  const TdlClLibrary *cl = call->cl;
  cl_event event;
  if (!tdl_cl_check(cl->clEnqueueTask(queue, call->kernel, 0, NULL, &event), "clEnqueueTask",
                    error))
    return FALSE;
  const cl_int waited = cl->clWaitForEvents(1, &event);
  /* The event has the cause, and may have failed although the wait did not. */
  cl_int status = CL_COMPLETE;
  cl->clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
  cl->clReleaseEvent(event);
  return tdl_cl_check(status < 0 ? status : waited, "the core", error);
}

gboolean tdl_ti_call(const TdlTiBoard *board, cl_command_queue queue, const char *kernel,
                     const TdlTiArgument *arguments, guint count, GError **error) {
  g_auto(TdlTiCall) call = {0};
  if (tdl_ti_call_init(&call, board, kernel, arguments, count, error) &&
      tdl_ti_call_run(&call, queue, error))
    return TRUE;
  g_prefix_error(error, "%s: ", kernel);
  return FALSE;
}

static const char *meaning(gint32 code) {
  switch (code) {
  case TDL_TI_GENERAL_ERROR:
    return "a general error";
  case TDL_TI_ALLOCATION_FAILED:
    return "an allocation failed, so a heap is too small";
  case TDL_TI_RECORD_ALLOCATION_FAILED:
    return "the allocation of a memory record failed, so a heap is too small";
  case TDL_TI_PROCESS_FAILED:
    return "the frame could not be processed";
  case TDL_TI_LAYOUT_MISMATCH:
    return "the firmware has another layout of the net; install that of TIDL API 1.3 or later";
  case TDL_TI_INITIALIZE_FAILED:
    return "the net could not be initialized";
  default:
    return code <= TDL_TI_FIRST_LAYER_ERROR && code >= TDL_TI_LAST_LAYER_ERROR
               ? "the firmware does not support a layer's parameters; give that layer to the cpu "
                 "with layer-map"
               : "an error that TI does not document";
  }
}

gboolean tdl_ti_check_code(gint32 code, const char *kernel, GError **error) {
  if (code != TDL_TI_SUCCESS)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "%s gave error %d: %s", kernel,
                code, meaning(code));
  return code == TDL_TI_SUCCESS;
}
