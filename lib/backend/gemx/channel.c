#include <string.h>
#include <sys/mman.h>

#include "backend/gemx/card.h"

static gboolean create_objects(TdlGemxChannel *self, const TdlGemxKernel *kernel, GError **error) {
  const TdlClLibrary *cl = self->cl;
  g_autofree char *name = g_strdup_printf("gemxKernel_%u", kernel->number);
  cl_int status;
  self->queue = cl->clCreateCommandQueue(kernel->context, kernel->card.id, 0, &status);
  if (!tdl_cl_check(status, "clCreateCommandQueue", error))
    return FALSE;
  self->kernel = cl->clCreateKernel(kernel->program, name, &status);
  if (!tdl_cl_check(status, "clCreateKernel", error))
    return FALSE;
  self->buffer = cl->clCreateBuffer(kernel->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                                    self->bytes, self->memory, &status);
  if (!tdl_cl_check(status, "clCreateBuffer", error))
    return FALSE;
  /* Where it reads and where it writes. Set before the buffer moves, they choose its bank. */
  for (cl_uint i = 0; i < 2 && status == CL_SUCCESS; i++)
    status = cl->clSetKernelArg(self->kernel, i, sizeof(cl_mem), &self->buffer);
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
  g_autoptr(TdlGemxChannel) self = g_new(TdlGemxChannel, 1);
  *self = (TdlGemxChannel){kernel->card.cl, memory, bytes};
  return create_objects(self, kernel, error) ? g_steal_pointer(&self) : NULL;
}

void tdl_gemx_channel_free(TdlGemxChannel *self) {
  if (self->queue != NULL) {
    self->cl->clFinish(self->queue);
    self->cl->clReleaseCommandQueue(self->queue);
  }
  if (self->kernel != NULL)
    self->cl->clReleaseKernel(self->kernel);
  if (self->buffer != NULL)
    self->cl->clReleaseMemObject(self->buffer);
  munmap(self->memory, self->bytes);
  g_free(self);
}

static gboolean await(TdlGemxChannel *self, cl_event event, const char *what, GError **error) {
  const cl_int status = self->cl->clWaitForEvents(1, &event);
  self->cl->clReleaseEvent(event);
  return tdl_cl_check(status, what, error);
}

gboolean tdl_gemx_channel_migrate(TdlGemxChannel *self, GError **error) {
  cl_event event;
  const cl_int status =
      self->cl->clEnqueueMigrateMemObjects(self->queue, 1, &self->buffer, 0, 0, NULL, &event);
  return tdl_cl_check(status, "clEnqueueMigrateMemObjects", error) &&
         await(self, event, "moving the weights", error);
}

gboolean tdl_gemx_channel_send(TdlGemxChannel *self, guint32 page, gsize bytes, GError **error) {
  const gsize offset = page * TDL_GEMX_PAGE;
  return tdl_cl_check(self->cl->clEnqueueWriteBuffer(self->queue, self->buffer, CL_TRUE, offset,
                                                     bytes, self->memory + offset, 0, NULL, NULL),
                      "clEnqueueWriteBuffer", error);
}

gboolean tdl_gemx_channel_fetch(TdlGemxChannel *self, guint32 page, gsize bytes, GError **error) {
  const gsize offset = page * TDL_GEMX_PAGE;
  return tdl_cl_check(self->cl->clEnqueueReadBuffer(self->queue, self->buffer, CL_TRUE, offset,
                                                    bytes, self->memory + offset, 0, NULL, NULL),
                      "clEnqueueReadBuffer", error);
}

gboolean tdl_gemx_channel_launch(TdlGemxChannel *self, const TdlGemxProduct *products, guint count,
                                 TdlGemxDialect *dialect, GError **error) {
  const gsize slots = TDL_GEMX_SLOTS * TDL_GEMX_SLOT_BYTES;
  /* The kernel reports no errors. The records are wiped too, so that they show whether it ran. */
  memset(self->memory, 0, TDL_GEMX_PAGE + slots);
  for (guint i = 0; i < count; i++)
    tdl_gemx_encode(&products[i], *dialect, self->memory + i * TDL_GEMX_SLOT_BYTES);

  cl_event event;
  if (!tdl_gemx_channel_send(self, 0, TDL_GEMX_PAGE + slots, error) ||
      !tdl_cl_check(self->cl->clEnqueueTask(self->queue, self->kernel, 0, NULL, &event),
                    "clEnqueueTask", error) ||
      !await(self, event, "the GEMX kernel", error) ||
      !tdl_gemx_channel_fetch(self, 1, slots, error))
    return FALSE;
  if (tdl_gemx_read_records(self->memory + TDL_GEMX_PAGE, dialect))
    return TRUE;
  g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                      "the GEMX kernel ended without running its instructions");
  return FALSE;
}
