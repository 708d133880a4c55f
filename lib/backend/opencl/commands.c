/* NVIDIA's and Intel's drivers spin in every call that waits, which would take a core from the
 * host's share of the frames. So the thread sleeps and asks, ever more often as the end nears.
 * A callback would come through a thread of the driver's, which may itself spin or be late.
 *
 * A runtime for the host's processor gets the thread instead, since it may put it to work. */
#include "backend/opencl/commands.h"

#include <sys/prctl.h>

#include "compile/backend.h"

/* In microseconds. */
#define SHORTEST_NAP 20
#define FIRST_NAP 1000
#define RETRY_NAP 10000
/* Linux usually adds up to 50 microseconds to a nap. */
#define SLACK_NS 2000UL
/* Near and past the usual end, a nap is this share of the wait so far. */
#define LATENESS 64

TdlClCommands tdl_cl_commands_new(const TdlClDevice *device, cl_command_queue queue) {
  return (TdlClCommands){device->cl, !device->traits.is_processor, queue,
                         g_array_new(FALSE, FALSE, sizeof(cl_event))};
}

gboolean tdl_cl_commands_add(TdlClCommands *commands, cl_int status, const cl_event *event,
                             const char *call, GError **error) {
  if (status == CL_SUCCESS && event != NULL)
    g_array_append_vals(commands->events, event, 1);
  return tdl_cl_check(status, call, error);
}

static gboolean copy(TdlClCommands *commands, const TdlClTransfer *what, gboolean up,
                     GError **error) {
  const TdlClLibrary *cl = commands->cl;
  cl_command_queue queue = commands->queue;
  cl_event event;
  if (what->frames == 1) {
    const cl_int status = up ? cl->clEnqueueWriteBuffer(queue, what->buffer, CL_FALSE, what->offset,
                                                        what->bytes, what->host, 0, NULL, &event)
                             : cl->clEnqueueReadBuffer(queue, what->buffer, CL_FALSE, what->offset,
                                                       what->bytes, what->host, 0, NULL, &event);
    return tdl_cl_commands_add(commands, status, &event,
                               up ? "clEnqueueWriteBuffer" : "clEnqueueReadBuffer", error);
  }
  const size_t origin[] = {what->offset % what->pitch, what->offset / what->pitch, 0};
  const size_t zero[] = {0, 0, 0}, region[] = {what->bytes, what->frames, 1};
  const cl_int status =
      up ? cl->clEnqueueWriteBufferRect(queue, what->buffer, CL_FALSE, origin, zero, region,
                                        what->pitch, 0, what->host_pitch, 0, what->host, 0, NULL,
                                        &event)
         : cl->clEnqueueReadBufferRect(queue, what->buffer, CL_FALSE, origin, zero, region,
                                       what->pitch, 0, what->host_pitch, 0, what->host, 0, NULL,
                                       &event);
  return tdl_cl_commands_add(commands, status, &event,
                             up ? "clEnqueueWriteBufferRect" : "clEnqueueReadBufferRect", error);
}

gboolean tdl_cl_upload(TdlClCommands *commands, const TdlClTransfer *transfer, GError **error) {
  return copy(commands, transfer, TRUE, error);
}

gboolean tdl_cl_download(TdlClCommands *commands, const TdlClTransfer *transfer, GError **error) {
  return copy(commands, transfer, FALSE, error);
}

/* A state below CL_COMPLETE is an error, and one above it has yet to end. */
static cl_int ask_last(const TdlClCommands *commands, cl_int *state) {
  cl_event last = g_array_index(commands->events, cl_event, commands->events->len - 1);
  return commands->cl->clGetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *state, state,
                                      NULL);
}

/* Half of what is usually left, so that a job which is early is soon seen. Naps at most double, in
 * case the usual time was that of a compiler. */
static gint64 next_nap(gint64 waited, gint64 usual) {
  const gint64 half = MIN((usual - waited) / 2, MAX(waited, FIRST_NAP));
  return MAX(half, MAX(waited / LATENESS, SHORTEST_NAP));
}

static gboolean sleep_until_ended(const TdlClCommands *commands, gint64 *usual, GError **error) {
  const gint64 start = tdl_now_ns();
  cl_int state = CL_QUEUED, status;
  prctl(PR_SET_TIMERSLACK, SLACK_NS);
  while ((status = ask_last(commands, &state)) == CL_SUCCESS && state > CL_COMPLETE)
    g_usleep((gulong)next_nap((tdl_now_ns() - start) / 1000, *usual));
  prctl(PR_SET_TIMERSLACK, 0UL); /* What the thread started with. */
  /* It errs on the short side, which costs a few questions and no time. */
  const gint64 waited = (tdl_now_ns() - start) / 1000;
  *usual = *usual > 0 ? MIN(waited, *usual + *usual / 8 + 1) : waited;
  return tdl_cl_check(status, "clGetEventInfo", error) && tdl_cl_check(state, "the queue", error);
}

gboolean tdl_cl_commands_wait(TdlClCommands *commands, gint64 *usual, GError **error) {
  const TdlClLibrary *cl = commands->cl;
  const guint count = commands->events->len - commands->n_ended;
  if (count == 0)
    return TRUE;
  if (!tdl_cl_check(cl->clFlush(commands->queue), "clFlush", error) ||
      (commands->sleeps && !sleep_until_ended(commands, usual, error)))
    return FALSE;
  /* Even after the sleep, when it returns at once: only it makes the results visible, and a read
   * need not report that a kernel before it failed. */
  const cl_event *events = &g_array_index(commands->events, cl_event, commands->n_ended);
  if (!tdl_cl_check(cl->clWaitForEvents(count, events), "clWaitForEvents", error))
    return FALSE;
  commands->n_ended += count;
  return TRUE;
}

static gboolean have_ended(const TdlClCommands *commands) {
  cl_int state = CL_QUEUED;
  return commands->cl->clFinish(commands->queue) == CL_SUCCESS ||
         (ask_last(commands, &state) == CL_SUCCESS && state <= CL_COMPLETE);
}

/* A driver that will not say whether it is done is as one that hangs, and keeps the thread. */
void tdl_cl_commands_clear(TdlClCommands *commands) {
  while (commands->events->len > commands->n_ended && !have_ended(commands))
    g_usleep(RETRY_NAP);
  for (guint i = 0; i < commands->events->len; i++)
    commands->cl->clReleaseEvent(g_array_index(commands->events, cl_event, i));
  g_array_unref(commands->events);
}
