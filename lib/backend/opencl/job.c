/* Runs a batch on a device. Its uploads, kernels and downloads are enqueued together, and waited
 * for once. The other context keeps the device busy meanwhile. */
#include "backend/opencl/pixels.h"
#include "backend/opencl/rows.h"

/* Frames that lie in a row in lent memory cross in one transfer. */
static gboolean transfer(TdlClCommands *commands, const TdlClExecutable *self, const TdlJob *job,
                         guint port, GError **error) {
  const TdlProgram *program = self->base.program;
  const gboolean up = port < program->n_inputs;
  const TdlBinding *bindings = up ? &job->inputs[port] : &job->outputs[port - program->n_inputs];
  const gsize step = up ? program->n_inputs : program->n_outputs;
  const TdlPortArea area = job->memory != NULL ? job->memory->inputs[port] : (TdlPortArea){0};
  const TdlClPort *place = tdl_cl_port_at(self, port);
  for (guint first = 0, end; first < job->batch && place->port.bytes > 0; first = end) {
    for (end = first;
         end < job->batch && bindings[end * step].data == tdl_port_area_at(&area, end);)
      end++;
    end = MAX(end, first + 1);
    const TdlClTransfer frames = {self->contexts[job->context].arena,
                                  first * self->code->frame_bytes + place->offset,
                                  self->code->frame_bytes,
                                  bindings[first * step].data,
                                  area.pitch,
                                  place->port.bytes,
                                  end - first};
    if (bindings[first * step].pixels == NULL &&
        !(up ? tdl_cl_upload : tdl_cl_download)(commands, &frames, error))
      return FALSE;
  }
  return TRUE;
}

/* `events` is NULL, or takes one for each launch. Otherwise only the last has one. */
static gboolean launch_all(TdlClCommands *commands, const TdlClExecutable *self, const TdlJob *job,
                           cl_event *events, GError **error) {
  const guint count = self->code->launches->len;
  for (guint i = 0; i < count; i++) {
    const TdlClLaunch *launch = tdl_cl_launch_at(self, i);
    const size_t global[] = {launch->groups * launch->group_size, job->batch};
    const size_t local[] = {launch->group_size, 1};
    cl_event last, *event = events != NULL ? &events[i] : i + 1 == count ? &last : NULL;
    const cl_int status =
        self->cl->clEnqueueNDRangeKernel(commands->queue, self->contexts[job->context].kernels[i],
                                         2, NULL, global, local, 0, NULL, event);
    if (!tdl_cl_commands_add(commands, status, event, "clEnqueueNDRangeKernel", error))
      return FALSE;
  }
  return TRUE;
}

static gint64 time_of(const TdlClExecutable *self, cl_event event, cl_profiling_info which) {
  cl_ulong time = 0;
  self->cl->clGetEventProfilingInfo(event, which, sizeof time, &time, NULL);
  return (gint64)time;
}

/* A trace's strings must outlive the executable, as only those of the program's own code do. */
static const char *lasting(const TdlClExecutable *self, const char *text) {
  return self->own_code != NULL ? g_intern_string(text) : text;
}

/* The device has a clock of its own. The first launch was queued at `start`, and the last had
 * ended by `end`. */
static void trace_launches(const TdlClExecutable *self, TdlJob *job, const cl_event *events,
                           gint64 start, gint64 end) {
  const GArray *launches = self->code->launches;
  const gint64 shift =
      launches->len > 0 ? start - time_of(self, events[0], CL_PROFILING_COMMAND_QUEUED) : 0;
  for (guint i = 0; i < launches->len; i++) {
    const TdlClLaunch *launch = &g_array_index(launches, TdlClLaunch, i);
    const gint64 began = time_of(self, events[i], CL_PROFILING_COMMAND_START) + shift;
    const gint64 ended = time_of(self, events[i], CL_PROFILING_COMMAND_END) + shift;
    start = CLAMP(began, start, end);
    job->trace(job, &(TdlTraceEvent){lasting(self, launch->name), lasting(self, launch->kernel),
                                     launch->arithmetic, start, CLAMP(ended, start, end),
                                     launch->macs * job->batch, launch->bytes * job->batch});
  }
}

gboolean tdl_cl_make_queue(const TdlClExecutable *self, cl_command_queue_properties properties,
                           cl_command_queue *queue, GError **error) {
  cl_int status = CL_SUCCESS;
  if (*queue == NULL)
    *queue = self->cl->clCreateCommandQueue(self->context, self->device->id, properties, &status);
  return tdl_cl_check(status, "clCreateCommandQueue", error);
}

/* Pinned if possible, since a driver may block in a download to other memory. */
static cl_int *overflow_flag(TdlClExecutable *self, const TdlJob *job) {
  cl_int *pinned = job->memory != NULL ? ((TdlClMemory *)job->memory)->flag.mapping : NULL;
  return pinned != NULL ? pinned : &self->contexts[job->context].overflowed;
}

/* Clears the arena's flag before a job's launches, or fetches it after them. */
static gboolean transfer_overflow(TdlClCommands *commands, TdlClExecutable *self, const TdlJob *job,
                                  gboolean up, GError **error) {
  cl_int *host = overflow_flag(self, job);
  if (up)
    *host = 0;
  const TdlClTransfer flag = {self->contexts[job->context].arena, self->code->overflow_offset,
                              .host = host, .bytes = sizeof *host, .frames = 1};
  return !self->code->has_halves || (up ? tdl_cl_upload : tdl_cl_download)(commands, &flag, error);
}

static gboolean upload_all(TdlClCommands *commands, const TdlClExecutable *self, const TdlJob *job,
                           GError **error) {
  for (guint i = 0; i < self->base.program->n_inputs; i++)
    if (!transfer(commands, self, job, i, error) ||
        !tdl_cl_send_pixels(commands, self, job, i, error))
      return FALSE;
  return TRUE;
}

static gboolean download_all(TdlClCommands *commands, const TdlClExecutable *self,
                             const TdlJob *job, GError **error) {
  const TdlProgram *program = self->base.program;
  for (guint i = 0; i < program->n_outputs; i++) {
    gboolean asked;
    if (!tdl_cl_ask_for_rows(commands, self, job, i, &asked, error) ||
        (!asked && !transfer(commands, self, job, program->n_inputs + i, error)))
      return FALSE;
  }
  for (guint i = 0; i < program->n_inputs; i++)
    if (!tdl_cl_reclaim_pixels(commands, job, i, error))
      return FALSE;
  return TRUE;
}

static gboolean place_or_fetch_again(TdlClCommands *commands, const TdlClExecutable *self,
                                     const TdlJob *job, GError **error) {
  const TdlProgram *program = self->base.program;
  for (guint i = 0; i < program->n_outputs; i++) {
    gboolean too_many;
    if (!tdl_cl_place_rows(self, job, i, &too_many, error) ||
        (too_many && !transfer(commands, self, job, program->n_inputs + i, error)))
      return FALSE;
  }
  return tdl_cl_commands_wait(commands, &(gint64){0}, error);
}

gboolean tdl_cl_run_job(TdlClExecutable *self, TdlJob *job, gint64 *usual_wait, GError **error) {
  TdlClContext *context = &self->contexts[job->context];
  const gboolean is_traced = job->trace != NULL;
  if (is_traced &&
      !tdl_cl_make_queue(self, CL_QUEUE_PROFILING_ENABLE, &context->timed_queue, error))
    return FALSE;
  g_autofree cl_event *events = is_traced ? g_new(cl_event, self->code->launches->len + 1) : NULL;
  g_auto(TdlClCommands) commands =
      tdl_cl_commands_new(self->device, is_traced ? context->timed_queue : context->queue);
  if (!transfer_overflow(&commands, self, job, TRUE, error) ||
      !upload_all(&commands, self, job, error))
    return FALSE;
  const gint64 start = tdl_now_ns();
  if (!launch_all(&commands, self, job, events, error) ||
      !transfer_overflow(&commands, self, job, FALSE, error) ||
      !download_all(&commands, self, job, error) ||
      !tdl_cl_commands_wait(&commands, usual_wait, error))
    return FALSE;
  if (is_traced)
    trace_launches(self, job, events, start, tdl_now_ns());
  return place_or_fetch_again(&commands, self, job, error);
}

void tdl_cl_run(TdlExecutable *executable, TdlJob *job) {
  TdlClExecutable *self = (TdlClExecutable *)executable;
  gint64 *usual_wait = &self->contexts[job->context].usual_waits[job->batch - 1];
  GError *error = NULL;
  const gboolean is_wanted = job->cancelled == NULL || !g_atomic_int_get(job->cancelled);
  const gboolean ran = is_wanted && tdl_cl_run_job(self, job, usual_wait, &error);
  if (is_wanted && !ran && job->memory != NULL)
    ((TdlClMemory *)job->memory)->is_spoilt = TRUE;
  if (ran && *overflow_flag(self, job) != 0)
    tdl_cl_rerun(((const TdlClProgram *)executable->program)->rerunner, executable->program, job,
                 &error);
  job->done(job, error);
}
