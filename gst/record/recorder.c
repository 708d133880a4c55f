#include "recorder.h"

#include "base/lock.h"
#include "debug.h"
#include "elements.h"
#include "segment.h"

#include <gst/video/video.h>

#define MAX_QUEUED_BYTES (64 << 20)
#define MAX_QUEUED_FRAMES 100
/* A longer silence ends a segment. */
#define MAX_GAP_SECONDS 15
#define RETRY_PAUSE G_TIME_SPAN_SECOND
#define PRUNE_INTERVAL G_TIME_SPAN_MINUTE
/* A disk that takes this long over one frame is stuck. */
#define STUCK_TIMEOUT (10 * G_TIME_SPAN_SECOND)

typedef struct {
  GstBuffer *buffer;
  GstCaps *caps;
  GstClockTime time;
  gint64 real_time;
} Frame;

struct TdlRecorder {
  TdlArchive archive;
  char *location;
  const TdlVideoFormat *format;
  GstClockTime segment_length;
  GThread *thread;

  /* The thread's. */
  TdlSegment *segment; /* Or NULL. */
  GstVideoInfo info;
  GstClockTime first_time, last_time;
  gint64 last_arrival, next_attempt, next_prune;
  char *told_cause; /* Not NULL while the user knows recording to be down. */
  gboolean has_told_name;

  GMutex lock; /* For all below. */
  GCond changed;
  GQueue frames;
  gsize n_bytes;
  TdlRecorderStats stats;
  gint64 last_progress;
  gboolean is_overflowing, is_interrupted, must_finish, must_end;

  /* Held while posting, so that the element outlives that. */
  GMutex post_lock;
  GstElement *element; /* NULL once stopped. */
};

static void frame_free(Frame *frame) {
  gst_buffer_unref(frame->buffer);
  gst_caps_unref(frame->caps);
  g_free(frame);
}

/* Takes the text. */
static void post(TdlRecorder *recorder, GstMessageType type, char *text) {
  GST_INFO("%s", text);
  g_mutex_lock(&recorder->post_lock);
  if (recorder->element)
    gst_element_message_full(recorder->element, type, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_WRITE,
                             g_utf8_make_valid(text, -1), NULL, __FILE__, GST_FUNCTION, __LINE__);
  g_mutex_unlock(&recorder->post_lock);
  g_free(text);
}

static void count(TdlRecorder *recorder, guint64 *counter) {
  g_mutex_lock(&recorder->lock);
  ++*counter;
  g_mutex_unlock(&recorder->lock);
}

/* The thread */

/* A disk that is full for days gives one warning, not one for each attempt. */
static void note_failure(TdlRecorder *recorder, const GError *error) {
  count(recorder, &recorder->stats.failures);
  recorder->next_attempt = g_get_monotonic_time() + RETRY_PAUSE;
  if (g_strcmp0(recorder->told_cause, error->message) != 0)
    post(recorder, GST_MESSAGE_WARNING,
         g_strdup_printf("Cannot record to %s: %s; trying again", recorder->location,
                         error->message));
  g_free(recorder->told_cause);
  recorder->told_cause = g_strdup(error->message);
}

static void note_file(TdlRecorder *recorder, const char *path) {
  g_autofree char *name = g_path_get_basename(path);
  const char *wanted = recorder->archive.plain_name;
  if (recorder->told_cause)
    post(recorder, GST_MESSAGE_INFO, g_strconcat("Recording again, to ", path, NULL));
  else if (!recorder->has_told_name && wanted && g_strcmp0(name, wanted) != 0)
    post(recorder, GST_MESSAGE_INFO,
         g_strdup_printf("%s is there already; recording to %s", recorder->location, path));
  g_clear_pointer(&recorder->told_cause, g_free);
  recorder->has_told_name = TRUE;
}

static void prune(TdlRecorder *recorder) {
  g_autofree char *path = recorder->segment ? tdl_segment_get_file(recorder->segment).path : NULL;
  tdl_archive_prune(&recorder->archive, path, NULL);
  const GTimeSpan age = recorder->archive.max_age;
  recorder->next_prune = g_get_monotonic_time() +
                         (age ? CLAMP(age / 10, RETRY_PAUSE, PRUNE_INTERVAL) : PRUNE_INTERVAL);
}

static void close_segment(TdlRecorder *recorder, const char *reason) {
  if (!recorder->segment)
    return;
  g_autoptr(GError) error = NULL;
  g_autofree char *path = NULL;
  if (!tdl_segment_close(g_steal_pointer(&recorder->segment), &path, &error))
    note_failure(recorder, error);
  else if (path)
    note_file(recorder, path);
  GST_INFO("ended %s: %s", path ? path : "a segment that has no file",
           error ? error->message : reason);
  if (path)
    count(recorder, &recorder->stats.segments);
  tdl_release_free_memory();
  prune(recorder);
}

static gboolean looks_alike(const GstVideoInfo *a, const GstVideoInfo *b) {
  GstVideoInfo other = *b;
  other.fps_n = a->fps_n;
  other.fps_d = a->fps_d;
  return gst_video_info_is_equal(a, &other);
}

/* Why the open segment cannot take a frame, or NULL. */
static const char *find_reason_to_cut(TdlRecorder *recorder, const Frame *frame,
                                      const GstVideoInfo *info) {
  const TdlSegmentFile file = tdl_segment_get_file(recorder->segment);
  if (file.path)
    note_file(recorder, file.path);
  g_free(file.path);
  const GstClockTimeDiff step = GST_CLOCK_DIFF(recorder->last_time, frame->time);
  if (file.is_deleted)
    return "it was deleted";
  if (!tdl_archive_has_room(&recorder->archive))
    return "the disk is nearly full";
  if (!looks_alike(&recorder->info, info))
    return "the format changed";
  if (step < -GST_SECOND || step > MAX_GAP_SECONDS * GST_SECOND)
    return "the time jumped";
  if (frame->time >= recorder->first_time + recorder->segment_length)
    return "it is long enough";
  return file.bytes >= tdl_archive_get_segment_bytes(&recorder->archive) ? "it is large enough"
                                                                         : NULL;
}

static void open_segment(TdlRecorder *recorder, const Frame *frame, const GstVideoInfo *info) {
  g_autoptr(GError) error = NULL;
  GstElement *encoder = NULL;
  if (tdl_archive_has_room(&recorder->archive))
    encoder = tdl_encoder_new(recorder->format, TRUE, &error);
  else
    error = g_error_new_literal(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NO_SPACE_LEFT,
                                "the disk is nearly full (see keep-megabytes and keep-days)");
  if (encoder)
    recorder->segment = tdl_segment_new(&recorder->archive, encoder, frame->caps, frame->real_time);
  else
    note_failure(recorder, error);
  recorder->info = *info;
  recorder->first_time = recorder->last_time = frame->time;
}

static void record(TdlRecorder *recorder, const Frame *frame) {
  GstVideoInfo info;
  gst_video_info_from_caps(&info, frame->caps);
  recorder->last_arrival = g_get_monotonic_time();
  const char *reason = recorder->segment ? find_reason_to_cut(recorder, frame, &info) : NULL;
  if (reason)
    close_segment(recorder, reason);
  if (recorder->segment) /* Muxers refuse a time that does not advance. */
    recorder->last_time = MAX(frame->time, recorder->last_time + GST_MSECOND);
  else if (g_get_monotonic_time() >= recorder->next_attempt)
    open_segment(recorder, frame, &info);
  if (!recorder->segment) {
    count(recorder, &recorder->stats.dropped);
    return;
  }
  GST_BUFFER_PTS(frame->buffer) = recorder->last_time - recorder->first_time;
  GST_BUFFER_DTS(frame->buffer) = GST_CLOCK_TIME_NONE;
  if (!tdl_segment_add(recorder->segment, gst_buffer_ref(frame->buffer)))
    close_segment(recorder, "it failed");
}

/* Needs the lock. */
static Frame *pop_frame(TdlRecorder *recorder) {
  Frame *frame = g_queue_pop_head(&recorder->frames);
  if (frame)
    recorder->n_bytes -= gst_buffer_get_size(frame->buffer);
  else
    recorder->is_overflowing = FALSE;
  return frame;
}

static gint64 get_silence_deadline(const TdlRecorder *recorder) {
  return recorder->segment ? recorder->last_arrival + MAX_GAP_SECONDS * G_TIME_SPAN_SECOND
                           : G_MAXINT64;
}

static gpointer run(gpointer data) {
  TdlRecorder *recorder = data;
  g_mutex_lock(&recorder->lock);
  while (!recorder->must_end || recorder->must_finish) {
    const gint64 deadline = MIN(get_silence_deadline(recorder), recorder->next_prune);
    Frame *frame = pop_frame(recorder);
    const gboolean finishes = !frame && recorder->must_finish;
    if (!frame && !finishes && g_cond_wait_until(&recorder->changed, &recorder->lock, deadline))
      continue;
    g_mutex_unlock(&recorder->lock);

    if (frame)
      record(recorder, frame);
    else if (finishes || g_get_monotonic_time() >= get_silence_deadline(recorder))
      close_segment(recorder, finishes ? "the stream ended" : "no frame came");
    g_clear_pointer(&frame, frame_free);
    if (g_get_monotonic_time() >= recorder->next_prune)
      prune(recorder);

    g_mutex_lock(&recorder->lock);
    if (finishes && recorder->frames.length == 0)
      recorder->must_finish = FALSE;
    recorder->last_progress = g_get_monotonic_time();
    g_cond_broadcast(&recorder->changed);
  }
  g_mutex_unlock(&recorder->lock);
  tdl_recorder_unref(recorder);
  return NULL;
}

/* The element's side */

TdlRecorder *tdl_recorder_start(GstElement *element, const TdlRecorderSettings *settings) {
  TdlRecorder *recorder = g_atomic_rc_box_new0(TdlRecorder);
  tdl_archive_init(&recorder->archive, settings->location, settings->max_bytes, settings->max_age);
  recorder->location = g_strdup(settings->location);
  recorder->format = settings->format;
  recorder->segment_length = settings->segment_length;
  recorder->element = element;
  g_mutex_init(&recorder->lock);
  g_mutex_init(&recorder->post_lock);
  g_cond_init(&recorder->changed);
  recorder->thread = g_thread_new("tidlrecordsink", run, g_atomic_rc_box_acquire(recorder));
  return recorder;
}

static void clear(TdlRecorder *recorder) {
  tdl_archive_clear(&recorder->archive);
  g_free(recorder->location);
  g_free(recorder->told_cause);
  g_mutex_clear(&recorder->lock);
  g_mutex_clear(&recorder->post_lock);
  g_cond_clear(&recorder->changed);
}

void tdl_recorder_unref(TdlRecorder *recorder) {
  g_atomic_rc_box_release_full(recorder, (GDestroyNotify)clear);
}

TdlRecorderStats tdl_recorder_get_stats(TdlRecorder *recorder) {
  TDL_LOCK_SCOPE(&recorder->lock);
  return recorder->stats;
}

/* Needs the lock. */
static gboolean is_full(const TdlRecorder *recorder) {
  return recorder->frames.length >= MAX_QUEUED_FRAMES || recorder->n_bytes >= MAX_QUEUED_BYTES;
}

void tdl_recorder_wait_for_room(TdlRecorder *recorder, GstClockTime time) {
  const gint64 deadline = g_get_monotonic_time() + (gint64)GST_TIME_AS_USECONDS(time);
  TDL_LOCK_SCOPE(&recorder->lock);
  while (is_full(recorder) && !recorder->is_interrupted &&
         g_cond_wait_until(&recorder->changed, &recorder->lock, deadline))
    continue;
}

gboolean tdl_recorder_add(TdlRecorder *recorder, GstBuffer *buffer, GstCaps *caps,
                          GstClockTime time, gint64 real_time, gboolean is_live) {
  g_mutex_lock(&recorder->lock);
  while (!is_live && is_full(recorder) && !recorder->is_interrupted)
    g_cond_wait(&recorder->changed, &recorder->lock);
  const gboolean was_interrupted = !is_live && is_full(recorder);
  g_mutex_unlock(&recorder->lock);
  if (was_interrupted)
    return FALSE;

  Frame *frame = g_new(Frame, 1);
  *frame = (Frame){gst_buffer_copy_deep(buffer), gst_caps_ref(caps), time, real_time};
  g_mutex_lock(&recorder->lock);
  const gboolean begins_to_drop = is_full(recorder) && !recorder->is_overflowing;
  for (; is_full(recorder); recorder->stats.dropped++) {
    recorder->is_overflowing = TRUE;
    frame_free(pop_frame(recorder));
  }
  recorder->stats.in++;
  recorder->n_bytes += gst_buffer_get_size(frame->buffer);
  g_queue_push_tail(&recorder->frames, frame);
  g_cond_broadcast(&recorder->changed);
  g_mutex_unlock(&recorder->lock);
  if (begins_to_drop)
    post(recorder, GST_MESSAGE_WARNING,
         g_strdup_printf("Leaving frames out of %s: the encoder or the disk is too slow",
                         recorder->location));
  return TRUE;
}

/* Needs the lock. Returns whether the thread got there. */
static gboolean await_finish(TdlRecorder *recorder, gboolean may_be_interrupted) {
  if (!recorder->must_finish)
    recorder->last_progress = g_get_monotonic_time();
  recorder->must_finish = TRUE;
  g_cond_broadcast(&recorder->changed);
  while (recorder->must_finish && !(may_be_interrupted && recorder->is_interrupted) &&
         g_get_monotonic_time() < recorder->last_progress + STUCK_TIMEOUT)
    g_cond_wait_until(&recorder->changed, &recorder->lock, recorder->last_progress + STUCK_TIMEOUT);
  return !recorder->must_finish;
}

gboolean tdl_recorder_finish(TdlRecorder *recorder) {
  TDL_LOCK_SCOPE(&recorder->lock);
  return await_finish(recorder, TRUE) || !recorder->is_interrupted;
}

void tdl_recorder_set_interrupted(TdlRecorder *recorder, gboolean interrupted) {
  TDL_LOCK_SCOPE(&recorder->lock);
  recorder->is_interrupted = interrupted;
  g_cond_broadcast(&recorder->changed);
}

void tdl_recorder_stop(TdlRecorder *recorder) {
  g_mutex_lock(&recorder->lock);
  recorder->must_end = TRUE;
  const gboolean has_finished = await_finish(recorder, FALSE);
  recorder->stats.failures += !has_finished;
  g_mutex_unlock(&recorder->lock);
  if (has_finished)
    g_thread_join(recorder->thread);
  else
    g_thread_unref(recorder->thread);
  g_mutex_lock(&recorder->post_lock);
  recorder->element = NULL;
  g_mutex_unlock(&recorder->post_lock);
}
