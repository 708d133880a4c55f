#include <string.h>
#include <sys/mman.h>

#include "backend/gemx/card.h"

static gboolean create_objects(TdlGemxChannel *channel, const TdlGemxKernel *kernel,
                               GError **error) {
  const TdlClLibrary *cl = channel->cl;
  g_autofree char *name = g_strdup_printf("gemxKernel_%u", kernel->number);
  cl_int status;
  channel->queue = cl->clCreateCommandQueue(kernel->context, kernel->card.id, 0, &status);
  if (!tdl_cl_check(status, "clCreateCommandQueue", error))
    return FALSE;
  channel->kernel = cl->clCreateKernel(kernel->program, name, &status);
  if (!tdl_cl_check(status, "clCreateKernel", error))
    return FALSE;
  channel->buffer = cl->clCreateBuffer(kernel->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                                       channel->bytes, channel->memory, &status);
  if (!tdl_cl_check(status, "clCreateBuffer", error))
    return FALSE;
  /* Where it reads and where it writes. Set before the buffer moves, they choose its bank. */
  for (cl_uint i = 0; i < 2 && status == CL_SUCCESS; i++)
    status = cl->clSetKernelArg(channel->kernel, i, sizeof(cl_mem), &channel->buffer);
  return tdl_cl_check(status, "clSetKernelArg", error);
}

TdlGemxChannel *tdl_gemx_channel_new(const TdlGemxKernel *kernel, gsize pages, GError **error) {
  const gsize bytes = pages * TDL_GEMX_PAGE;
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                "there is no memory for %" G_GSIZE_FORMAT " bytes of matrices", bytes);
    return NULL;
  }
  g_autoptr(TdlGemxChannel) channel = g_new(TdlGemxChannel, 1);
  *channel = (TdlGemxChannel){kernel->card.cl, memory, bytes};
  return create_objects(channel, kernel, error) ? g_steal_pointer(&channel) : NULL;
}

void tdl_gemx_channel_free(TdlGemxChannel *channel) {
  if (channel->queue != NULL) {
    channel->cl->clFinish(channel->queue);
    channel->cl->clReleaseCommandQueue(channel->queue);
  }
  if (channel->kernel != NULL)
    channel->cl->clReleaseKernel(channel->kernel);
  if (channel->buffer != NULL)
    channel->cl->clReleaseMemObject(channel->buffer);
  munmap(channel->memory, channel->bytes);
  g_free(channel);
}

static gboolean await(TdlGemxChannel *channel, cl_event event, const char *what, GError **error) {
  const cl_int status = channel->cl->clWaitForEvents(1, &event);
  channel->cl->clReleaseEvent(event);
  return tdl_cl_check(status, what, error);
}

gboolean tdl_gemx_channel_migrate(TdlGemxChannel *channel, GError **error) {
  cl_event event;
  const cl_int status = channel->cl->clEnqueueMigrateMemObjects(channel->queue, 1, &channel->buffer,
                                                                0, 0, NULL, &event);
  return tdl_cl_check(status, "clEnqueueMigrateMemObjects", error) &&
         await(channel, event, "moving the weights", error);
}

gboolean tdl_gemx_channel_send(TdlGemxChannel *channel, guint32 page, gsize bytes, GError **error) {
  const gsize offset = page * TDL_GEMX_PAGE;
  return tdl_cl_check(channel->cl->clEnqueueWriteBuffer(channel->queue, channel->buffer, CL_TRUE,
                                                        offset, bytes, channel->memory + offset, 0,
                                                        NULL, NULL),
                      "clEnqueueWriteBuffer", error);
}

gboolean tdl_gemx_channel_fetch(TdlGemxChannel *channel, guint32 page, gsize bytes,
                                GError **error) {
  const gsize offset = page * TDL_GEMX_PAGE;
  return tdl_cl_check(channel->cl->clEnqueueReadBuffer(channel->queue, channel->buffer, CL_TRUE,
                                                       offset, bytes, channel->memory + offset, 0,
                                                       NULL, NULL),
                      "clEnqueueReadBuffer", error);
}

gboolean tdl_gemx_channel_launch(TdlGemxChannel *channel, const TdlGemxProduct *products,
                                 guint count, TdlGemxDialect *dialect, GError **error) {
  const gsize slots = TDL_GEMX_SLOTS * TDL_GEMX_SLOT_BYTES;
  /* The kernel reports no errors. The records are wiped too, so that they show whether it ran. */
  memset(channel->memory, 0, TDL_GEMX_PAGE + slots);
  for (guint i = 0; i < count; i++)
    tdl_gemx_encode(&products[i], *dialect, channel->memory + i * TDL_GEMX_SLOT_BYTES);

  cl_event event;
  if (!tdl_gemx_channel_send(channel, 0, TDL_GEMX_PAGE + slots, error) ||
      !tdl_cl_check(channel->cl->clEnqueueTask(channel->queue, channel->kernel, 0, NULL, &event),
                    "clEnqueueTask", error) ||
      !await(channel, event, "the GEMX kernel", error) ||
      !tdl_gemx_channel_fetch(channel, 1, slots, error))
    return FALSE;
  if (tdl_gemx_read_records(channel->memory + TDL_GEMX_PAGE, dialect))
    return TRUE;
  g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                      "the GEMX kernel ended without running its instructions");
  return FALSE;
}
