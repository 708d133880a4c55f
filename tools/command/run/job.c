#include "run/job.h"

#include "console.h"
#include "elements.h"
#include "run/chain.h"
#include "run/printer.h"
#include "run/source.h"

#include <glib/gstdio.h>

#define NO_FRAME "it holds no frame that can be decoded"

struct Job {
  const JobSettings *settings;
  const Input *input;
  const char *output;
  gboolean output_is_new;
  GstElement *pipeline, *source;
  Chain chain;
  guint bus_watch, end_idle;
  gboolean stopping, drained, ended;
  char *shortfall;   /* What the source found its video to lack, or NULL. */
  guint64 frames_in; /* The source's streaming thread alone uses it. */

  /* Held while results are written, to keep their order; taken before `lock`. */
  GMutex results_lock;
  GString *held; /* Under results_lock; NULL once results go straight out. */

  GMutex lock;
  guint64 frames_out; /* Under lock. */
  GError *error;      /* Under lock; the first, and never changed once set. */
};

static void fail(Job *job, GError *error) {
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
  if (job->error)
    g_error_free(error);
  else
    job->error = error;
}

static void fail_input(Job *job, const char *cause) {
  fail(job,
       g_error_new(GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, "%s: %s", job->input->label, cause));
}

static int frame_limit(const Job *job) {
  /* Cameras append previews and clips to their photos. */
  return job->input->kind == INPUT_PHOTO ? 1 : job->input->options->max_frames;
}

/* Results */

/* Needs results_lock. */
static void write_results(Job *job, const char *text, gsize length, gboolean may_drop) {
  GError *error = NULL;
  if (length == 0 || (may_drop ? printer_add : console_write)(text, length, &error))
    return;
  fail(job, error);
  gst_element_post_message(job->pipeline,
                           gst_message_new_application(NULL, gst_structure_new_empty("stop")));
}

static GstPadProbeReturn count_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Job *job = data;
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
  job->frames_out++;
  return GST_PAD_PROBE_OK;
}

static void on_line(GstElement *sink, GstBuffer *buffer, GstPad *pad, Job *job) {
  GstMapInfo line;
  if (!gst_buffer_map(buffer, &line, GST_MAP_READ))
    return;
  g_mutex_lock(&job->results_lock);
  if (job->held)
    g_string_append_len(job->held, (const char *)line.data, (gssize)line.size);
  else
    write_results(job, (const char *)line.data, line.size, chain_is_live(&job->chain));
  g_mutex_unlock(&job->results_lock);
  gst_buffer_unmap(buffer, &line);
}

void job_release_results(Job *job) {
  if (!job->held) /* Only this thread changes the pointer, and the lock may be held for long. */
    return;
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->results_lock);
  g_autoptr(GString) held = g_steal_pointer(&job->held);
  write_results(job, held->str, held->len, FALSE);
}

/* Ending */

static void tell_dropped(Job *job) {
  guint64 dropped = 0;
  if (job->source && job->input->is_camera)
    g_object_get(job->source, "dropped", &dropped, NULL);
  if (dropped > 0)
    console_tell("warning: %s: %" G_GUINT64_FORMAT
                 " frames were dropped to keep up with the camera",
                 job->input->label, dropped);
}

static gboolean end_now(gpointer data) {
  Job *job = data;
  job->end_idle = 0;
  gst_element_set_state(job->pipeline, GST_STATE_NULL);
  job->ended = TRUE;
  tell_dropped(job);
  g_autofree char *loss = chain_explain_loss(&job->chain);
  if (loss)
    fail_input(job, loss);
  if (job->output_is_new && job_count_frames(job) == 0)
    g_unlink(job->output);
  web_detach(job->settings->web, job->input, job_get_error(job));
  job->settings->ended(job, job->settings->user_data);
  return G_SOURCE_REMOVE;
}

static void end(Job *job) {
  if (!job->ended && !job->end_idle)
    job->end_idle = g_idle_add(end_now, job);
}

static void send_eos(GstElement *converter, gpointer data) {
  g_autoptr(GstPad) pad = gst_element_get_static_pad(converter, "sink");
  gst_pad_send_event(pad, gst_event_new_eos());
}

static gboolean has_begun(const Job *job) {
  g_autoptr(GstPad) pad =
      job->chain.first ? gst_element_get_static_pad(job->chain.first, "sink") : NULL;
  return pad && gst_pad_has_current_caps(pad);
}

void job_stop(Job *job) {
  const gboolean has_camera = job->source && job->input->is_camera;
  if (has_camera)
    gst_element_send_event(job->source, gst_event_new_eos());
  if (job->drained || !has_begun(job))
    end(job);
  else if (!job->stopping && !has_camera) /* The EOS bypasses the source, which may be stalled. */
    gst_element_call_async(job->chain.first, send_eos, NULL, NULL);
  job->stopping = TRUE;
}

static GstPadProbeReturn limit_frames(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Job *job = data;
  g_autoptr(GstPad) peer = gst_pad_get_peer(pad);
  GstFlowReturn flow = gst_pad_chain(peer, info->data);
  if (flow == GST_FLOW_OK && ++job->frames_in == (guint64)frame_limit(job)) {
    gst_pad_send_event(peer, gst_event_new_eos());
    flow = GST_FLOW_EOS;
  }
  GST_PAD_PROBE_INFO_FLOW_RETURN(info) = flow;
  return GST_PAD_PROBE_HANDLED;
}

/* Messages */

static gboolean comes_from(GstMessage *message, GstElement *bin) {
  return bin && gst_object_has_as_ancestor(message->src, GST_OBJECT(bin));
}

static void on_error(Job *job, GstMessage *message) {
  g_autoptr(GError) error = NULL;
  g_autofree char *cause = elements_explain(message, &error);
  gboolean has_frames = job_count_frames(job) > 0;
  if (comes_from(message, job->chain.window) && error->domain == GST_RESOURCE_ERROR && has_frames) {
    job_stop(job);
  } else if (comes_from(message, job->chain.writer)) {
    fail(job, g_error_new(error->domain, error->code, "cannot write %s: %s", job->output, cause));
    end(job);
  } else if (comes_from(message, job->chain.publisher)) {
    const char *origin = job->input->options->origin;
    fail(job, g_error_new(G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE, "%s: %s",
                          origin ? origin : "--mqtt", cause));
    end(job);
  } else if (comes_from(message, job->source) && !job_get_error(job)) {
    /* What was read before a camera dropped out is still worth a playable file. */
    fail_input(job, cause);
    job_stop(job);
  } else if (!comes_from(message, job->source)) {
    fail_input(job, cause);
    end(job);
  }
}

static void tell_info(Job *job, GstMessage *message) {
  g_autofree char *text = elements_explain(message, NULL);
  console_tell("%s: %s", job->input->label, text);
}

static void on_warning(Job *job, GstMessage *message) {
  const GstStructure *details = NULL;
  gst_message_parse_warning_details(message, &details);
  g_autofree char *cause = elements_explain(message, NULL);
  if (details && gst_structure_has_field(details, "incomplete")) {
    g_free(job->shortfall);
    job->shortfall = g_steal_pointer(&cause);
  } else if (job->input->is_camera && comes_from(message, job->source)) {
    console_tell("warning: %s: %s", job->input->label, cause);
  } else {
    elements_tell_warning(message, job->input->label);
  }
}

static void on_eos(Job *job) {
  job->drained = TRUE;
  /* The reader runs ahead, and may have found damage in a part that was not asked for. */
  const gboolean has_enough =
      frame_limit(job) > 0 && job_count_frames(job) >= (guint64)frame_limit(job);
  if (job->shortfall && !has_enough && !job->stopping)
    fail_input(job, job->shortfall);
  if (job_count_frames(job) == 0 && !job->stopping)
    fail_input(job, NO_FRAME);
  /* A photo stays until its window is closed. */
  if (!job->chain.window || job->input->kind != INPUT_PHOTO || job->stopping || job_get_error(job))
    end(job);
}

static gboolean on_message(GstBus *bus, GstMessage *message, gpointer data) {
  Job *job = data;
  if (job->ended || job->end_idle)
    return G_SOURCE_CONTINUE;
  if (message->type == GST_MESSAGE_ERROR)
    on_error(job, message);
  else if (message->type == GST_MESSAGE_WARNING)
    on_warning(job, message);
  else if (message->type == GST_MESSAGE_INFO &&
           (comes_from(message, job->chain.publisher) || comes_from(message, job->source) ||
            comes_from(message, job->chain.writer)))
    tell_info(job, message);
  else if (message->type == GST_MESSAGE_EOS)
    on_eos(job);
  else if (message->type == GST_MESSAGE_APPLICATION && !message->src)
    job_stop(job);
  else if (message->type == GST_MESSAGE_LATENCY)
    gst_bin_recalculate_latency(GST_BIN(job->pipeline));
  return G_SOURCE_CONTINUE;
}

/* Building */

static void watch_frames(GstElement *element, const char *pad_name, GstPadProbeCallback callback,
                         Job *job) {
  g_autoptr(GstPad) pad = gst_element_get_static_pad(element, pad_name);
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, callback, job, NULL);
}

static gboolean build(Job *job, GError **error) {
  Chain *chain = &job->chain;
  job->output_is_new =
      job->output && !g_file_test(job->output, G_FILE_TEST_EXISTS | G_FILE_TEST_IS_SYMLINK);
  if (!chain_add(chain, job->pipeline, job->settings->model, job->input, job->output, error))
    return FALSE;
  g_signal_connect(chain->results, "handoff", G_CALLBACK(on_line), job);
  watch_frames(chain->json, "sink", count_frame, job);
  if (frame_limit(job) > 0)
    watch_frames(chain->first, "src", limit_frames, job);
  job->source = source_add(job->pipeline, job->input, error);
  if (!job->source)
    return FALSE;
  source_follow(job->source, chain->inference);
  web_attach(job->settings->web, job->input, job->source, chain);
  return elements_link(job->source, chain->first, error);
}

static void play(Job *job) {
  g_autoptr(GstBus) bus = gst_element_get_bus(job->pipeline);
  if (gst_element_set_state(job->pipeline, GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE) {
    job->bus_watch = gst_bus_add_watch(bus, on_message, job);
    return;
  }
  g_autoptr(GstMessage) message = gst_bus_pop_filtered(bus, GST_MESSAGE_ERROR);
  if (message)
    on_error(job, message);
  fail_input(job, "it cannot be opened");
  end(job);
}

Job *job_start(const JobSettings *settings, const Input *input, const char *output) {
  Job *job = g_new(Job, 1);
  *job = (Job){.settings = settings, .input = input, .output = output, .held = g_string_new(NULL)};
  g_mutex_init(&job->results_lock);
  g_mutex_init(&job->lock);
  job->pipeline = gst_object_ref_sink(gst_pipeline_new(NULL));

  g_autoptr(GError) error = input->error ? g_error_copy(input->error) : NULL;
  if (!error && build(job, &error)) {
    play(job);
  } else {
    fail_input(job, error->message);
    end(job);
  }
  return job;
}

void job_free(Job *job) {
  g_clear_handle_id(&job->bus_watch, g_source_remove);
  g_clear_handle_id(&job->end_idle, g_source_remove);
  gst_element_set_state(job->pipeline, GST_STATE_NULL);
  gst_object_unref(job->pipeline);
  if (job->held)
    g_string_free(job->held, TRUE);
  g_free(job->shortfall);
  g_clear_error(&job->error);
  g_mutex_clear(&job->results_lock);
  g_mutex_clear(&job->lock);
  g_free(job);
}

/* Questions */

const Input *job_get_input(const Job *job) {
  return job->input;
}

gboolean job_has_ended(const Job *job) {
  return job->ended;
}

const GError *job_get_error(Job *job) {
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
  return job->error;
}

guint64 job_count_frames(Job *job) {
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
  return job->frames_out;
}

double job_get_progress(Job *job) {
  if (job->ended)
    return 1;
  double progress = frame_limit(job) > 0 ? (double)job_count_frames(job) / frame_limit(job) : -1;
  gint64 position, duration;
  if (job->chain.first &&
      gst_element_query_position(job->chain.first, GST_FORMAT_TIME, &position) &&
      gst_element_query_duration(job->chain.first, GST_FORMAT_TIME, &duration) && duration > 0)
    progress = MAX(progress, (double)position / (double)duration);
  return progress < 0 && job->input->kind != INPUT_LIVE ? 0 : progress;
}
