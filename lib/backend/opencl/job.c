/* Runs a batch on a device.
 *
 * Transfers block. The driver then never touches a job's memory after the job has ended, even if
 * it failed half way, and the other context keeps the device busy meanwhile. */
#include "backend/opencl/executable.h"

static gboolean transfer(const TdlClExecutable *self, cl_command_queue queue, const TdlJob *job,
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
static gboolean launch_all(const TdlClExecutable *self, cl_command_queue queue, const TdlJob *job,
                           cl_event *events, GError **error) {
  const guint count = self->code->launches->len;
  for (guint i = 0; i < count; i++) {
    const TdlClLaunch *launch = tdl_cl_launch_at(self, i);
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

static gint64 time_of(const TdlClExecutable *self, cl_event event, cl_profiling_info which) {
  cl_ulong time = 0;
  self->cl->clGetEventProfilingInfo(event, which, sizeof time, &time, NULL);
  return (gint64)time;
}

/* The device has a clock of its own. The first launch was queued at `start`, and the last had
 * ended by `end`. */
static void trace_launches(const TdlClExecutable *self, TdlJob *job, const cl_event *events,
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

gboolean tdl_cl_make_queue(const TdlClExecutable *self, cl_command_queue_properties properties,
                           cl_command_queue *queue, GError **error) {
  cl_int status = CL_SUCCESS;
  if (*queue == NULL)
    *queue = self->cl->clCreateCommandQueue(self->context, self->device->id, properties, &status);
  return tdl_cl_check(status, "clCreateCommandQueue", error);
}

static gboolean run_job(TdlClExecutable *self, TdlJob *job, GError **error) {
  TdlClContext *context = &self->contexts[job->context];
  if (job->trace != NULL &&
      !tdl_cl_make_queue(self, CL_QUEUE_PROFILING_ENABLE, &context->timed_queue, error))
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
    run_job((TdlClExecutable *)executable, job, &error);
  job->done(job, error);
}

gboolean tdl_cl_warm_up(TdlClExecutable *self, guint context, GError **error) {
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
