/* Gives each input a pipeline of its own, so that one that fails or stalls leaves the others
 * alone. Live inputs all start at once. Files take turns, and their results come in the order
 * given; photos overlap, since a single frame cannot fill the pool. */
#include "commands.h"
#include "console.h"
#include "elements.h"
#include "job.h"
#include "outputs.h"

#include <glib-unix.h>
#include <signal.h>

enum { PROGRESS_INTERVAL_MS = 200, MAX_PHOTOS_AT_ONCE = 32 };

static const int stop_signals[] = {SIGINT, SIGTERM};

typedef struct {
  JobSettings settings;
  GPtrArray *inputs;  /* Of Input. */
  GPtrArray *outputs; /* A path for each input, or NULL. */
  GQueue files, live; /* Of Job; files in the order given. */
  guint next_input;   /* No file before it waits. */
  guint inputs_done;
  guint64 frames_done;
  gint64 start_time;
  guint signal_watches[G_N_ELEMENTS(stop_signals)];
  gboolean stopping, failed, stdout_failed;
} Run;

static Job *start_job(Run *run, guint index) {
  return job_start(&run->settings, run->inputs->pdata[index],
                   run->outputs ? run->outputs->pdata[index] : NULL);
}

static gboolean may_start(Run *run, const Input *input) {
  Job *last = g_queue_peek_tail(&run->files);
  if (!last)
    return TRUE;
  guint at_once = MIN(2 * g_get_num_processors(), MAX_PHOTOS_AT_ONCE);
  return !run->settings.show && input->kind == INPUT_PHOTO &&
         job_get_input(last)->kind == INPUT_PHOTO && run->files.length < at_once;
}

static void start_files(Run *run) {
  for (; !run->stopping && run->next_input < run->inputs->len; run->next_input++) {
    const Input *input = run->inputs->pdata[run->next_input];
    if (input->kind == INPUT_LIVE)
      continue;
    if (!may_start(run, input))
      break;
    g_queue_push_tail(&run->files, start_job(run, run->next_input));
  }
  if (run->files.head)
    job_release_results(run->files.head->data);
}

static void start_live(Run *run) {
  for (guint i = 0; i < run->inputs->len; i++) {
    if (((const Input *)run->inputs->pdata[i])->kind != INPUT_LIVE)
      continue;
    Job *job = start_job(run, i);
    job_release_results(job);
    g_queue_push_tail(&run->live, job);
  }
}

static void stop_all(Run *run) {
  run->stopping = TRUE;
  for (GList *link = run->files.head; link; link = link->next)
    job_stop(link->data);
  for (GList *link = run->live.head; link; link = link->next)
    job_stop(link->data);
}

static void retire(Run *run, Job *job) {
  job_release_results(job);
  const GError *error = job_get_error(job);
  if (error && !run->stdout_failed)
    console_tell("%s", error->message);
  if (error && error->domain == G_FILE_ERROR) {
    run->stdout_failed = TRUE;
    stop_all(run);
  }
  run->failed |= error != NULL;
  run->inputs_done++;
  run->frames_done += job_count_frames(job);
  job_free(job);
}

static void on_job_ended(Job *job, gpointer data) {
  Run *run = data;
  if (g_queue_remove(&run->live, job))
    retire(run, job);
  while (run->files.head && job_has_ended(run->files.head->data))
    retire(run, g_queue_pop_head(&run->files));
  start_files(run);
}

static void unwatch_signals(Run *run) {
  for (gsize i = 0; i < G_N_ELEMENTS(stop_signals); i++)
    g_clear_handle_id(&run->signal_watches[i], g_source_remove);
}

/* A second signal finds the default action, and ends the process at once. */
static gboolean on_signal(gpointer data) {
  console_tell("interrupted; finishing the frames in flight");
  unwatch_signals(data);
  stop_all(data);
  return G_SOURCE_REMOVE;
}

static gboolean show_progress(gpointer data) {
  Run *run = data;
  double done = run->inputs_done;
  guint64 frames = run->frames_done;
  gboolean has_end = TRUE;
  GQueue *queues[] = {&run->files, &run->live};
  for (gsize i = 0; i < G_N_ELEMENTS(queues); i++) {
    for (GList *link = queues[i]->head; link; link = link->next) {
      double progress = job_get_progress(link->data);
      has_end &= progress >= 0;
      done += progress;
      frames += job_count_frames(link->data);
    }
  }
  double seconds = (double)(g_get_monotonic_time() - run->start_time) / G_USEC_PER_SEC;
  console_progress(has_end ? done / run->inputs->len : -1,
                   "%" G_GUINT64_FORMAT " frames, %.1f a second%s", frames,
                   (double)frames / seconds, has_end ? "" : "; Ctrl-C stops");
  return G_SOURCE_CONTINUE;
}

static gboolean run_inputs(Run *run) {
  run->settings.ended = on_job_ended;
  run->settings.user_data = run;
  run->start_time = g_get_monotonic_time();
  for (gsize i = 0; i < G_N_ELEMENTS(stop_signals); i++)
    run->signal_watches[i] = g_unix_signal_add(stop_signals[i], on_signal, run);
  guint timer =
      console_shows_progress() ? g_timeout_add(PROGRESS_INTERVAL_MS, show_progress, run) : 0;

  start_live(run);
  start_files(run);
  while (run->files.head || run->live.head)
    g_main_context_iteration(NULL, TRUE);

  g_clear_handle_id(&timer, g_source_remove);
  unwatch_signals(run);
  console_clear_progress();
  return !run->failed;
}

/* An element without a stream holds the model for the whole run, and a bad model is told once. */
static gboolean load_model(GstElement *holder, GError **error) {
  if (gst_element_set_state(holder, GST_STATE_PAUSED) != GST_STATE_CHANGE_FAILURE)
    return TRUE;
  g_autoptr(GstBus) bus = gst_element_get_bus(holder);
  g_autoptr(GstMessage) message = gst_bus_pop_filtered(bus, GST_MESSAGE_ERROR);
  if (message)
    gst_message_parse_error(message, error, NULL);
  else
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_STATE_CHANGE, "cannot load the model");
  return FALSE;
}

static gboolean prepare_and_run(const JobSettings *settings, const char *output, GError **error) {
  const Arguments *arguments = settings->arguments;
  g_autoptr(GstElement) holder = gst_object_ref_sink(gst_pipeline_new(NULL));
  if (!job_add_inference(holder, arguments, error))
    return FALSE;

  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)input_free);
  for (guint i = 0; i < arguments->operands->len; i++)
    g_ptr_array_add(inputs, input_new(arguments->operands->pdata[i]));
  g_autoptr(GPtrArray) outputs = output ? outputs_plan(output, inputs, arguments, error) : NULL;
  if (output && !outputs)
    return FALSE;

  Run run = {.settings = *settings, .inputs = inputs, .outputs = outputs};
  gboolean ok = load_model(holder, error) && run_inputs(&run);
  gst_element_set_state(holder, GST_STATE_NULL);
  return ok;
}

gboolean command_run(char **argv, GError **error) {
  g_autofree char *output = NULL;
  JobSettings settings = {0};
  const GOptionEntry entries[] = {
      {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
       "Write the annotated picture or video; a folder for several inputs", "FILE"},
      {"show", 0, 0, G_OPTION_ARG_NONE, &settings.show, "Show the annotated frames in a window",
       NULL},
      {"track", 0, 0, G_OPTION_ARG_NONE, &settings.track, "Give each object a lasting track_id",
       NULL},
      {"max-frames", 0, 0, G_OPTION_ARG_INT, &settings.max_frames,
       "End each input after this many frames", "N"},
      {NULL}};
  const Syntax syntax = {
      .operands = "MODEL [NAME=]INPUT...",
      .summary = "Prints a line of JSON for each frame.\n\n"
                 "MODEL is an ONNX or TFLite file, or a name that 'tidlinfer fetch' lists.\n"
                 "INPUT is a photo, a video, a camera (/dev/video0), a URI (rtsp://...), - for\n"
                 "standard input, or a test pattern (test:ball).",
      .entries = entries,
      .takes_model = TRUE,
      .max_operands = G_MAXUINT};
  g_autoptr(Arguments) arguments = arguments_parse(&syntax, argv, error);
  if (!arguments)
    return FALSE;
  if (arguments->operands->len == 0)
    return usage_error(error, "an INPUT is needed");
  if (settings.max_frames < 0)
    return usage_error(error, "--max-frames cannot be negative");
  settings.arguments = arguments;
  return elements_init(error) && prepare_and_run(&settings, output, error);
}
