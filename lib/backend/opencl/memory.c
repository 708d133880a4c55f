#include "backend/opencl/memory.h"

#include "backend/opencl/generator.h"
#include "backend/opencl/short_forms.h"
#include "base/lock.h"

/* Up to this, one transfer for a batch gains more than a second copy costs. */
#define SMALL_PORT (64 << 10)
#define GROUP_SIZE 64

static GMutex lock;
static GCond given_back;

TdlPortMemory *tdl_cl_borrow(TdlExecutable *executable, guint frames) {
  const TdlClExecutable *self = (TdlClExecutable *)executable;
  TDL_LOCK_SCOPE(&lock);
  for (guint i = 0; i < TDL_CL_CONTEXTS && frames <= executable->program->max_batch; i++) {
    TdlClMemory *memory = self->memories[i];
    if (memory != NULL && memory->is_free && !memory->is_spoilt) {
      memory->is_free = FALSE;
      return &memory->base;
    }
  }
  return NULL;
}

void tdl_cl_give_back(TdlPortMemory *memory) {
  TDL_LOCK_SCOPE(&lock);
  ((TdlClMemory *)memory)->is_free = TRUE;
  g_cond_broadcast(&given_back);
}

static gboolean shares_memory(const TdlClExecutable *self) {
  const TdlClMemoryKind kind = ((const TdlClProgram *)self->base.program)->memory;
  cl_bool unified = kind == TDL_CL_MEMORY_SHARED;
  if (kind == TDL_CL_MEMORY_AUTO)
    self->cl->clGetDeviceInfo(self->device->id, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof unified,
                              &unified, NULL);
  return unified != CL_FALSE;
}

/* A buffer that kernels may only read can be uncached, and the host reads these too. */
static gboolean make_area(const TdlClExecutable *self, gsize bytes, TdlClMapped *mapped,
                          TdlPortArea *area, GError **error) {
  area->pitch = (gsize)tdl_cl_round_up(bytes, TDL_CL_ALIGNMENT);
  mapped->bytes = area->pitch * self->base.program->max_batch;
  cl_int status;
  mapped->buffer = self->cl->clCreateBuffer(
      self->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, mapped->bytes, NULL, &status);
  if (!tdl_cl_check(status, "clCreateBuffer", error))
    return FALSE;
  area->data = mapped->mapping = self->cl->clEnqueueMapBuffer(
      self->contexts[0].queue, mapped->buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
      mapped->bytes, 0, NULL, NULL, &status);
  return tdl_cl_check(status, "clEnqueueMapBuffer", error);
}

static gboolean make_short_form(const TdlClExecutable *self, gsize bytes, gboolean on_device,
                                TdlClShortForm *form, GError **error) {
  if (!make_area(self, bytes, &form->host, form->area, error))
    return FALSE;
  if (!on_device)
    return TRUE;
  /* The counters of lists start at zero. */
  g_autofree void *zeros = tdl_try_alloc(form->host.bytes, 1, error);
  if (zeros == NULL)
    return FALSE;
  cl_int status;
  form->on_device = self->cl->clCreateBuffer(
      self->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, form->host.bytes, zeros, &status);
  return tdl_cl_check(status, "clCreateBuffer", error);
}

static gboolean make_areas(TdlClMemory *memory, GError **error) {
  const TdlClExecutable *self = memory->owner;
  const gboolean shared = shares_memory(self);
  /* A processor would only read the table in the host's place, and less well. */
  const gboolean filters = !shared || self->device->traits.is_gpu;
  for (guint i = 0; i < self->code->ports->len; i++) {
    const TdlPort *port = &tdl_cl_port_at(self, i)->port;
    const gboolean is_input = i < self->base.program->n_inputs;
    TdlPortArea *area = &memory->base.inputs[i];
    TdlClShortForm *form = &memory->short_forms[i];
    form->area = &memory->base.pixels[i];
    const gboolean has_area =
        !shared || port->bytes <= SMALL_PORT || (is_input && !port->takes_pixels);
    if (port->bytes > 0 && has_area &&
        !make_area(self, port->bytes, &memory->plain[i], area, error))
      return FALSE;
    if ((guintptr)area->data % TDL_PORT_ALIGNMENT != 0)
      area->data = NULL;
    if (port->takes_pixels &&
        !make_short_form(self, tdl_cl_pixel_bytes(port), !shared, form, error))
      return FALSE;
    if (!is_input && filters && tdl_cl_list_bytes(self->code, port) > 0 &&
        !make_short_form(self, tdl_cl_list_bytes(self->code, port), TRUE, form, error))
      return FALSE;
  }
  return !self->code->has_halves ||
         make_area(self, sizeof(cl_int), &memory->flag, &(TdlPortArea){0}, error);
}

static gboolean make_kernel(const TdlClExecutable *self, const char *name, TdlClShortForm *form,
                            GError **error) {
  cl_int status;
  form->kernel = self->cl->clCreateKernel(self->program, name, &status);
  if (!tdl_cl_check(status, "clCreateKernel", error))
    return FALSE;
  const gsize most = self->code->style.tiled ? tdl_cl_group_limit(self, form->kernel) : 1;
  form->group_size = CLAMP(most, 1, GROUP_SIZE);
  return TRUE;
}

gboolean tdl_cl_memory_new(TdlClExecutable *owner, TdlClMemory **memory, GError **error) {
  if (owner->code->style.whole_ports)
    return TRUE;
  const guint count = owner->code->ports->len, n_inputs = owner->base.program->n_inputs;
  TdlPortArea *areas = g_new0(TdlPortArea, 2 * (gsize)count + 1);
  TdlClMemory *self = *memory = g_new(TdlClMemory, 1);
  *self = (TdlClMemory){{areas, areas + n_inputs, areas + count},
                        owner,
                        g_new0(TdlClMapped, count),
                        g_new0(TdlClShortForm, count),
                        .is_free = TRUE};
  g_autoptr(GError) lack = NULL;
  if (!make_areas(self, &lack)) {
    g_info("OpenCL's transfers will be slower, without pinned memory: %s", lack->message);
    g_clear_pointer(memory, tdl_cl_memory_free);
    return TRUE;
  }
  for (guint i = 0; i < count; i++)
    if (self->short_forms[i].host.buffer != NULL &&
        !make_kernel(owner, i < n_inputs ? TDL_CL_PIXEL_KERNEL : TDL_CL_ROW_KERNEL,
                     &self->short_forms[i], error))
      return FALSE;
  return TRUE;
}

static void release(const TdlClExecutable *self, const TdlClMapped *mapped) {
  if (mapped->mapping != NULL)
    self->cl->clEnqueueUnmapMemObject(self->contexts[0].queue, mapped->buffer, mapped->mapping, 0,
                                      NULL, NULL);
  if (mapped->buffer != NULL)
    self->cl->clReleaseMemObject(mapped->buffer);
}

void tdl_cl_memory_free(TdlClMemory *memory) {
  g_mutex_lock(&lock);
  while (!memory->is_free)
    g_cond_wait(&given_back, &lock);
  g_mutex_unlock(&lock);

  const TdlClExecutable *self = memory->owner;
  for (guint i = 0; i < self->code->ports->len; i++) {
    TdlClShortForm *form = &memory->short_forms[i];
    release(self, &memory->plain[i]);
    release(self, &form->host);
    g_clear_pointer(&form->on_device, self->cl->clReleaseMemObject);
    g_clear_pointer(&form->kernel, self->cl->clReleaseKernel);
  }
  release(self, &memory->flag);
  self->cl->clFinish(self->contexts[0].queue);
  g_free(memory->base.inputs);
  g_free(memory->plain);
  g_free(memory->short_forms);
  g_free(memory);
}

gboolean tdl_cl_unmap(TdlClCommands *commands, TdlClShortForm *form, GError **error) {
  cl_event event;
  const cl_int status = commands->cl->clEnqueueUnmapMemObject(commands->queue, form->host.buffer,
                                                              form->host.mapping, 0, NULL, &event);
  if (status == CL_SUCCESS)
    form->area->data = form->host.mapping = NULL;
  return tdl_cl_commands_add(commands, status, &event, "clEnqueueUnmapMemObject", error);
}

/* The contents stay, for a batch that must run again on the CPU. */
gboolean tdl_cl_map_again(TdlClCommands *commands, TdlClShortForm *form, GError **error) {
  cl_event event;
  cl_int status;
  form->area->data = form->host.mapping = commands->cl->clEnqueueMapBuffer(
      commands->queue, form->host.buffer, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, 0, form->host.bytes,
      0, NULL, &event, &status);
  return tdl_cl_commands_add(commands, status, &event, "clEnqueueMapBuffer", error);
}

gboolean tdl_cl_launch_short_form(TdlClCommands *commands, const TdlClShortForm *form, cl_mem arena,
                                  const cl_int16 *numbers, gsize count, guint frames,
                                  GError **error) {
  const TdlClLibrary *cl = commands->cl;
  const cl_mem buffers[] = {arena, form->on_device != NULL ? form->on_device : form->host.buffer};
  cl_int status = cl->clSetKernelArg(form->kernel, 2, sizeof *numbers, numbers);
  for (guint i = 0; i < G_N_ELEMENTS(buffers) && status == CL_SUCCESS; i++)
    status = cl->clSetKernelArg(form->kernel, i, sizeof(cl_mem), &buffers[i]);
  if (!tdl_cl_check(status, "clSetKernelArg", error))
    return FALSE;
  const size_t local[] = {form->group_size, 1};
  const size_t global[] = {(count + local[0] - 1) / local[0] * local[0], frames};
  cl_event event;
  status = cl->clEnqueueNDRangeKernel(commands->queue, form->kernel, 2, NULL, global, local, 0,
                                      NULL, &event);
  return tdl_cl_commands_add(commands, status, &event, "clEnqueueNDRangeKernel", error);
}
