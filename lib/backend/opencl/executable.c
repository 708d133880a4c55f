/* A program on a device. Each context has a queue, an arena and kernels of its own, whose
 * arguments are set once, so jobs share nothing that changes and need no lock.
 *
 * Transfers block. The driver then never touches a job's memory after the job has ended, even if
 * it failed half way, and the other context keeps the device busy meanwhile. */
#include <string.h>

#include "backend/opencl/build.h"
#include "backend/opencl/program.h"

#define BUFFER_ARGUMENTS 3

typedef struct {
  cl_command_queue queue;
  cl_command_queue timed_queue; /* Made for the first job that is traced. */
  cl_mem arena;
  cl_kernel *kernels; /* For each launch. */
} Context;

typedef struct {
  TdlExecutable base;
  const TdlClDevice *device;
  const TdlClLibrary *cl;
  const TdlClCode *code;
  TdlClCode *own_code; /* If the program's is in another style. */
  cl_context context;
  cl_program program;
  cl_mem constants;
  Context contexts[TDL_CL_CONTEXTS];
} Executable;

static const TdlClLaunch *launch_at(const Executable *self, guint index) {
  return &g_array_index(self->code->launches, TdlClLaunch, index);
}

static gboolean transfer(const Executable *self, cl_command_queue queue, const TdlJob *job,
                         gboolean upload, GError **error) {
  const TdlProgram *program = self->base.program;
  const guint count = upload ? program->n_inputs : program->n_outputs;
  cl_mem arena = self->contexts[job->context].arena;
  for (guint i = 0; i < job->batch * count; i++) {
    const TdlClPort *place =
        &g_array_index(self->code->ports, TdlClPort, i % count + (upload ? 0 : program->n_inputs));
    const gsize offset = i / count * self->code->frame_bytes + place->offset;
    if (place->port.bytes == 0)
      continue;
    const cl_int status =
        upload ? self->cl->clEnqueueWriteBuffer(queue, arena, CL_TRUE, offset, place->port.bytes,
                                                job->inputs[i].data, 0, NULL, NULL)
               : self->cl->clEnqueueReadBuffer(queue, arena, CL_TRUE, offset, place->port.bytes,
                                               job->outputs[i].data, 0, NULL, NULL);
    if (!tdl_cl_check(status, upload ? "clEnqueueWriteBuffer" : "clEnqueueReadBuffer", error))
      return FALSE;
  }
  return TRUE;
}

/* `events` has room for one of each launch; only the last is made unless the job is traced. */
static gboolean launch_all(const Executable *self, cl_command_queue queue, const TdlJob *job,
                           cl_event *events, GError **error) {
  const guint count = self->code->launches->len;
  for (guint i = 0; i < count; i++) {
    const TdlClLaunch *launch = launch_at(self, i);
    const size_t global[] = {launch->groups * launch->group_size, job->batch};
    const size_t local[] = {launch->group_size, 1};
    cl_event *event = job->trace != NULL || i + 1 == count ? &events[i] : NULL;
    if (!tdl_cl_check(self->cl->clEnqueueNDRangeKernel(queue,
                                                       self->contexts[job->context].kernels[i], 2,
                                                       NULL, global, local, 0, NULL, event),
                      "clEnqueueNDRangeKernel", error))
      return FALSE;
  }
  /* A read need not report that a kernel before it failed, but this does. */
  return count == 0 ||
         tdl_cl_check(self->cl->clWaitForEvents(1, &events[count - 1]), "clWaitForEvents", error);
}

static gint64 time_of(const Executable *self, cl_event event, cl_profiling_info which) {
  cl_ulong time = 0;
  self->cl->clGetEventProfilingInfo(event, which, sizeof time, &time, NULL);
  return (gint64)time;
}

/* The device has a clock of its own. The first launch was queued at `start`, and the last had
 * ended by `end`. */
static void trace_launches(const Executable *self, TdlJob *job, const cl_event *events,
                           gint64 start, gint64 end) {
  const GArray *launches = ((const TdlClProgram *)self->base.program)->code->launches;
  const gint64 shift =
      launches->len > 0 ? start - time_of(self, events[0], CL_PROFILING_COMMAND_QUEUED) : 0;
  for (guint i = 0; i < launches->len; i++) {
    /* The program's names outlive the executable's, and every style has the same launches. */
    const TdlClLaunch *launch = &g_array_index(launches, TdlClLaunch, i);
    const gint64 began = time_of(self, events[i], CL_PROFILING_COMMAND_START) + shift;
    const gint64 ended = time_of(self, events[i], CL_PROFILING_COMMAND_END) + shift;
    start = CLAMP(began, start, end);
    job->trace(job, &(TdlTraceEvent){launch->name, launch->kernel, launch->arithmetic, start,
                                     CLAMP(ended, start, end), launch->macs * job->batch,
                                     launch->bytes * job->batch});
  }
}

static gboolean make_queue(const Executable *self, cl_command_queue_properties properties,
                           cl_command_queue *queue, GError **error) {
  cl_int status = CL_SUCCESS;
  if (*queue == NULL)
    *queue = self->cl->clCreateCommandQueue(self->context, self->device->id, properties, &status);
  return tdl_cl_check(status, "clCreateCommandQueue", error);
}

static gboolean run_job(Executable *self, TdlJob *job, GError **error) {
  Context *context = &self->contexts[job->context];
  if (job->trace != NULL &&
      !make_queue(self, CL_QUEUE_PROFILING_ENABLE, &context->timed_queue, error))
    return FALSE;
  cl_command_queue queue = job->trace != NULL ? context->timed_queue : context->queue;
  if (!transfer(self, queue, job, TRUE, error))
    return FALSE;

  const guint count = self->code->launches->len;
  g_autofree cl_event *events = g_new0(cl_event, count + 1);
  const gint64 start = tdl_now_ns();
  const gboolean ran = launch_all(self, queue, job, events, error);
  if (ran && job->trace != NULL)
    trace_launches(self, job, events, start, tdl_now_ns());
  for (guint i = 0; i < count; i++)
    if (events[i] != NULL)
      self->cl->clReleaseEvent(events[i]);
  return ran && transfer(self, queue, job, FALSE, error);
}

void tdl_cl_run(TdlExecutable *executable, TdlJob *job) {
  GError *error = NULL;
  if (job->cancelled == NULL || !g_atomic_int_get(job->cancelled))
    run_job((Executable *)executable, job, &error);
  job->done(job, error);
}

static gboolean bind(const Executable *self, const Context *context, guint index, GError **error) {
  const TdlClLaunch *launch = launch_at(self, index);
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

/* Runs a frame of zeros, since drivers finish their kernels and buffers only when those are used.
 */
static gboolean warm_up(Executable *self, guint context, GError **error) {
  const GArray *ports = self->code->ports;
  gsize largest = 1;
  for (guint i = 0; i < ports->len; i++)
    largest = MAX(largest, g_array_index(ports, TdlClPort, i).port.bytes);
  g_autofree void *memory = tdl_try_alloc(largest, 1, error);
  if (memory == NULL)
    return FALSE;
  g_autofree TdlBinding *bindings = g_new0(TdlBinding, ports->len + 1);
  for (guint i = 0; i < ports->len; i++)
    bindings[i].data = memory;
  TdlJob job = {.batch = 1, .inputs = bindings, .outputs = bindings, .context = context};
  return context == 0 ? run_job(self, &job, error)
                      : transfer(self, self->contexts[context].queue, &job, TRUE, error);
}

static gboolean bind_and_warm_up(Executable *self, GError **error) {
  for (guint c = 0; c < TDL_CL_CONTEXTS; c++) {
    for (guint i = 0; i < self->code->launches->len; i++)
      if (!bind(self, &self->contexts[c], i, error))
        return FALSE;
    if (!warm_up(self, c, error))
      return FALSE;
  }
  return TRUE;
}

static void release_program(Executable *self) {
  for (Context *context = self->contexts; context < self->contexts + TDL_CL_CONTEXTS; context++) {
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
static gboolean start_program(Executable *self, GError **error) {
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

static gboolean make_buffer(const Executable *self, gsize bytes, void *contents, cl_mem *buffer,
                            GError **error) {
  const cl_mem_flags flags =
      contents != NULL ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  cl_int status;
  *buffer = self->cl->clCreateBuffer(self->context, flags, bytes, contents, &status);
  return tdl_cl_check(status, "clCreateBuffer", error);
}

static gboolean make_contexts(Executable *self, GError **error) {
  const TdlClCode *code = self->code;
  const cl_context_properties platform[] = {CL_CONTEXT_PLATFORM,
                                            (cl_context_properties)self->device->platform, 0};
  cl_int status;
  self->context = self->cl->clCreateContext(platform, 1, &self->device->id, NULL, NULL, &status);
  if (!tdl_cl_check(status, "clCreateContext", error) ||
      !make_buffer(self, code->constants->len, code->constants->data, &self->constants, error))
    return FALSE;
  for (Context *context = self->contexts; context < self->contexts + TDL_CL_CONTEXTS; context++) {
    context->kernels = g_new0(cl_kernel, code->launches->len);
    if (!make_queue(self, 0, &context->queue, error) ||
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
  Executable *self = g_new(Executable, 1);
  *self = (Executable){{base}, device, device->cl, program->code};
  const TdlClStyle style = tdl_cl_style(program, device);
  if (memcmp(&style, &self->code->style, sizeof style) != 0)
    self->code = self->own_code = tdl_cl_generate(program->graph, style, error);
  if (self->code != NULL && make_contexts(self, error) && start_program(self, error))
    return &self->base;
  tdl_cl_unload(&self->base);
  return NULL;
}

void tdl_cl_unload(TdlExecutable *executable) {
  Executable *self = (Executable *)executable;
  release_program(self);
  for (Context *context = self->contexts; context < self->contexts + TDL_CL_CONTEXTS; context++) {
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
