/* Gives each input a pipeline of its own, so that one that fails or stalls leaves the others
 * alone. Live inputs all start at once. Files take turns, and their results come in the order
 * given; photos overlap, since a single frame cannot fill the pool. */
#include "commands.h"
#include "console.h"
#include "hub/catalogue.h"
#include "run/databases.h"
#include "run/descriptors.h"
#include "run/job.h"
#include "run/outputs.h"
#include "run/preload.h"
#include "run/printer.h"
#include "signals.h"

#include <glib-unix.h>

enum { PROGRESS_INTERVAL_MS = 200, MAX_PHOTOS_AT_ONCE = 32 };

typedef struct {
  JobSettings settings;
  GPtrArray *inputs;  /* Of Input. */
  GPtrArray *outputs; /* A path or NULL for each input. */
  GQueue files, live; /* Of Job; files in the order given. */
  guint next_input;   /* No file before it waits. */
  guint inputs_done;
  guint64 frames_done;
  gint64 start_time;
  guint signal_watches[N_STOP_SIGNALS];
  gboolean stopping, failed;
  GError *fatal; /* What stopped all inputs. */
} Run;

static Job *start_job(Run *run, guint index) {
  return job_start(&run->settings, run->inputs->pdata[index], run->outputs->pdata[index]);
}

static gboolean may_start(Run *run, const Input *input) {
  Job *last = g_queue_peek_tail(&run->files);
  if (!last)
    return TRUE;
  guint at_once = MIN(2 * g_get_num_processors(), MAX_PHOTOS_AT_ONCE);
  return !input->options->show && input->kind == INPUT_PHOTO &&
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
  gboolean is_fatal = error && (error->domain == G_FILE_ERROR || error->domain == G_OPTION_ERROR);
  if (is_fatal && !run->fatal) {
    run->fatal = g_error_copy(error);
    stop_all(run);
  } else if (error && !is_fatal) {
    console_tell("%s", error->message);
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
  for (guint i = 0; i < N_STOP_SIGNALS; i++)
    g_clear_handle_id(&run->signal_watches[i], g_source_remove);
}

/* A second signal finds the default action, and ends the process at once. */
static gboolean on_signal(gpointer data) {
  console_tell("interrupted; finishing the frames in flight");
  unwatch_signals(data);
  stop_all(data);
  return G_SOURCE_REMOVE;
}

static void watch_signals(Run *run) {
  for (guint i = 0; i < N_STOP_SIGNALS; i++) {
    const int number = signals_get_stop(i);
    if (number)
      run->signal_watches[i] = g_unix_signal_add(number, on_signal, run);
  }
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

static gboolean run_inputs(Run *run, GError **error) {
  run->settings.ended = on_job_ended;
  run->settings.user_data = run;
  run->start_time = g_get_monotonic_time();
  watch_signals(run);
  guint timer =
      console_shows_progress() ? g_timeout_add(PROGRESS_INTERVAL_MS, show_progress, run) : 0;

  start_live(run);
  start_files(run);
  while (run->files.head || run->live.head)
    g_main_context_iteration(NULL, TRUE);

  g_clear_handle_id(&timer, g_source_remove);
  unwatch_signals(run);
  console_clear_progress();
  gboolean has_printed = printer_finish(run->stopping, run->fatal ? NULL : error);
  if (run->fatal)
    g_propagate_error(error, run->fatal);
  return has_printed && !run->failed;
}

static gboolean fetch_models(const RunConfig *config, GError **error) {
  gboolean ok = catalogue_fetch_if_missing(config->model, error);
  for (guint i = 0; ok && i < config->cascade->len; i++)
    ok = catalogue_fetch_if_missing(g_array_index(config->cascade, Stage, i).model->value, error);
  return ok;
}

gboolean command_run(char **argv, GError **error) {
  g_autoptr(RunConfig) config = run_config_read(argv, error);
  g_autoptr(ModelPreload) preload = config && descriptors_reserve(config->inputs, error)
                                        ? model_preload_new(config, error)
                                        : NULL;
  g_autoptr(GPtrArray) outputs =
      preload && fetch_models(config, error) ? outputs_plan(config, error) : NULL;
  Databases *databases = outputs ? databases_open(config, error) : NULL;
  if (!databases)
    return FALSE;
  console_divert_libraries();
  Run run = {.settings.model = config->model, .inputs = config->inputs, .outputs = outputs};
  gboolean ok = model_preload_load(preload, error) && web_open(config, &run.settings.web, error) &&
                run_inputs(&run, error);
  web_close(run.settings.web);
  return databases_close(databases) && ok;
}
