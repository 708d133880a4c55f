/* Loads a program on a device, and unloads it. */
#include "backend/opencl/executable.h"

#include <string.h>

#include "backend/opencl/build.h"

#define BUFFER_ARGUMENTS 3

static gboolean bind(const TdlClExecutable *self, const TdlClContext *context, guint index,
                     GError **error) {
  const TdlClLaunch *launch = tdl_cl_launch_at(self, index);
  const cl_mem buffers[BUFFER_ARGUMENTS] = {context->arena, context->arena, self->constants};
  const gint32 *numbers = &g_array_index(self->code->numbers, gint32, launch->first_number);
  cl_int status;
  cl_kernel kernel = context->kernels[index] =
      self->cl->clCreateKernel(self->program, launch->kernel, &status);
  if (!tdl_cl_check(status, "clCreateKernel", error))
    return FALSE;
  for (guint i = 0; i < BUFFER_ARGUMENTS && status == CL_SUCCESS; i++)
    status = self->cl->clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]);
  for (guint i = 0; i < launch->n_numbers && status == CL_SUCCESS; i++)
    status = self->cl->clSetKernelArg(kernel, BUFFER_ARGUMENTS + i, sizeof(gint32), &numbers[i]);
  return tdl_cl_check(status, "clSetKernelArg", error);
}

static gboolean bind_and_warm_up(TdlClExecutable *self, GError **error) {
  for (guint c = 0; c < TDL_CL_CONTEXTS; c++) {
    for (guint i = 0; i < self->code->launches->len; i++)
      if (!bind(self, &self->contexts[c], i, error))
        return FALSE;
    if (!tdl_cl_warm_up(self, c, error))
      return FALSE;
  }
  return TRUE;
}

static void release_program(TdlClExecutable *self) {
  for (TdlClContext *context = self->contexts; context < self->contexts + TDL_CL_CONTEXTS;
       context++) {
    /* A job that failed may have left kernels in a queue. */
    if (context->queue != NULL)
      self->cl->clFinish(context->queue);
    if (context->timed_queue != NULL)
      self->cl->clFinish(context->timed_queue);
    for (guint i = 0; context->kernels != NULL && i < self->code->launches->len; i++)
      g_clear_pointer(&context->kernels[i], self->cl->clReleaseKernel);
  }
  g_clear_pointer(&self->program, self->cl->clReleaseProgram);
}

/* A cached program that fails in any way is built again. */
static gboolean start_program(TdlClExecutable *self, GError **error) {
  if (self->code->launches->len == 0)
    return bind_and_warm_up(self, error);
  const TdlClBuild build = {self->device, self->context, self->code->source->str,
                            ((const TdlClProgram *)self->base.program)->cache_folder};
  self->program = tdl_cl_build_from_cache(&build);
  if (self->program != NULL && bind_and_warm_up(self, NULL))
    return TRUE;
  if (self->program != NULL)
    release_program(self);
  self->program = tdl_cl_build_from_source(&build, error);
  if (self->program == NULL || !bind_and_warm_up(self, error))
    return FALSE;
  tdl_cl_build_save(&build, self->program);
  return TRUE;
}

static gboolean make_buffer(const TdlClExecutable *self, gsize bytes, void *contents,
                            cl_mem *buffer, GError **error) {
  const cl_mem_flags flags =
      contents != NULL ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  cl_int status;
  *buffer = self->cl->clCreateBuffer(self->context, flags, bytes, contents, &status);
  return tdl_cl_check(status, "clCreateBuffer", error);
}

static gboolean make_contexts(TdlClExecutable *self, GError **error) {
  const TdlClCode *code = self->code;
  const cl_context_properties platform[] = {CL_CONTEXT_PLATFORM,
                                            (cl_context_properties)self->device->platform, 0};
  cl_int status;
  self->context = self->cl->clCreateContext(platform, 1, &self->device->id, NULL, NULL, &status);
  if (!tdl_cl_check(status, "clCreateContext", error) ||
      !make_buffer(self, code->constants->len, code->constants->data, &self->constants, error))
    return FALSE;
  for (TdlClContext *context = self->contexts; context < self->contexts + TDL_CL_CONTEXTS;
       context++) {
    context->kernels = g_new0(cl_kernel, code->launches->len);
    if (!tdl_cl_make_queue(self, 0, &context->queue, error) ||
        !make_buffer(self, code->frame_bytes * self->base.program->max_batch, NULL, &context->arena,
                     error))
      return FALSE;
  }
  return TRUE;
}

TdlExecutable *tdl_cl_load_program(const TdlProgram *base, const TdlDevice *const *devices,
                                   GError **error) {
  const TdlClProgram *program = (const TdlClProgram *)base;
  const TdlClDevice *device = devices[0]->handle;
  TdlClExecutable *self = g_new(TdlClExecutable, 1);
  *self = (TdlClExecutable){{base}, device, device->cl, program->code};
  const TdlClStyle style = tdl_cl_style(program, device);
  if (memcmp(&style, &self->code->style, sizeof style) != 0)
    self->code = self->own_code = tdl_cl_generate(program->graph, style, error);
  if (self->code != NULL && make_contexts(self, error) && start_program(self, error))
    return &self->base;
  tdl_cl_unload(&self->base);
  return NULL;
}

void tdl_cl_unload(TdlExecutable *executable) {
  TdlClExecutable *self = (TdlClExecutable *)executable;
  release_program(self);
  for (TdlClContext *context = self->contexts; context < self->contexts + TDL_CL_CONTEXTS;
       context++) {
    g_clear_pointer(&context->queue, self->cl->clReleaseCommandQueue);
    g_clear_pointer(&context->timed_queue, self->cl->clReleaseCommandQueue);
    g_clear_pointer(&context->arena, self->cl->clReleaseMemObject);
    g_free(context->kernels);
  }
  g_clear_pointer(&self->constants, self->cl->clReleaseMemObject);
  g_clear_pointer(&self->context, self->cl->clReleaseContext);
  g_clear_pointer(&self->own_code, tdl_cl_code_free);
  g_free(self);
}
