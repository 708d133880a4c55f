/* Makes a launch's kernel, and asks what the driver allows it. */
#include "backend/opencl/build.h"
#include "backend/opencl/executable.h"

#define BUFFER_ARGUMENTS 3

cl_kernel tdl_cl_make_kernel(const TdlClExecutable *self, cl_program program, const char *name,
                             const TdlClLaunch *launch, cl_mem arena, GError **error) {
  const cl_mem buffers[BUFFER_ARGUMENTS] = {arena, arena, self->constants};
  const gint32 *numbers = &g_array_index(self->code->numbers, gint32, launch->first_number);
  cl_int status;
  cl_kernel kernel = self->cl->clCreateKernel(program, name, &status);
  if (!tdl_cl_check(status, "clCreateKernel", error))
    return NULL;
  for (guint i = 0; i < BUFFER_ARGUMENTS && status == CL_SUCCESS; i++)
    status = self->cl->clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]);
  for (guint i = 0; i < launch->n_numbers && status == CL_SUCCESS; i++)
    status = self->cl->clSetKernelArg(kernel, BUFFER_ARGUMENTS + i, sizeof(gint32), &numbers[i]);
  if (!tdl_cl_check(status, "clSetKernelArg", error))
    g_clear_pointer(&kernel, self->cl->clReleaseKernel);
  return kernel;
}

gsize tdl_cl_group_limit(const TdlClExecutable *self, cl_kernel kernel) {
  size_t limit = G_MAXSIZE;
  cl_ulong local_bytes = 0;
  self->cl->clGetKernelWorkGroupInfo(kernel, self->device->id, CL_KERNEL_WORK_GROUP_SIZE,
                                     sizeof limit, &limit, NULL);
  self->cl->clGetKernelWorkGroupInfo(kernel, self->device->id, CL_KERNEL_LOCAL_MEM_SIZE,
                                     sizeof local_bytes, &local_bytes, NULL);
  const guint64 room = self->device->traits.local_bytes;
  return room > 0 && local_bytes > room ? 0 : limit;
}

static gsize limit_of_an_empty_kernel(const TdlClExecutable *self) {
  cl_program program = tdl_cl_build_from_source(
      &(TdlClBuild){self->device, self->context, "kernel void empty(global int *p) { *p = 0; }"},
      NULL);
  cl_kernel kernel = program != NULL ? self->cl->clCreateKernel(program, "empty", NULL) : NULL;
  const gsize limit = kernel != NULL ? tdl_cl_group_limit(self, kernel) : G_MAXSIZE;
  g_clear_pointer(&kernel, self->cl->clReleaseKernel);
  g_clear_pointer(&program, self->cl->clReleaseProgram);
  return limit;
}

gsize tdl_cl_true_group_limit(TdlClExecutable *self, cl_kernel kernel, gsize wanted) {
  const gsize limit = tdl_cl_group_limit(self, kernel);
  if (limit >= wanted || limit == 0)
    return limit;
  /* Mesa 22 gives every kernel the same small limit, and launches larger work-groups. */
  if (self->empty_limit == 0)
    self->empty_limit = limit_of_an_empty_kernel(self);
  return limit < self->empty_limit ? limit : self->device->traits.largest_group;
}
