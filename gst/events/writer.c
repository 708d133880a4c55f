#include "writer.h"

#include "base/lock.h"
#include "packets.h"
#include "record/segment.h"
#include "snapshot.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <stdio.h>

#define MAX_QUEUED_BYTES (96 << 20)
#define STUCK_TIMEOUT (10 * G_TIME_SPAN_SECOND)
#define PRUNE_INTERVAL (10 * G_TIME_SPAN_SECOND)
#define NO_ROOM "the disk is nearly full"

typedef struct {
  enum { BEGIN_CLIP, PACKET, END_CLIP, CAPTURE } kind;
  TdlClip *clip;
  GstMiniObject *data; /* The clip's caps, or the packet. */
  gint64 real_time;
  TdlCapture *capture;
  gsize bytes;
} Job;

struct TdlWriter {
  GThread *thread;
  GstPad *lines;
  GstElement *element;
  char *source;
  TdlArchive clips;

  /* The thread's. */
  GQueue unnamed; /* Of TdlCapture, whose clip has no file yet. */
  gint64 next_prune;

  GMutex lock; /* For all below. It is not held while writing or pushing. */
  GCond changed;
  GQueue jobs;
  gsize bytes;
  gboolean is_busy, must_end, has_ended;
  gint64 writing_since; /* 0 unless the thread may be waiting for the disk. */
  guint64 failures;
  char *told_cause;
};

void tdl_writer_report_failure(TdlWriter *self, const char *cause) {
  g_mutex_lock(&self->lock);
  const gboolean is_news = g_strcmp0(cause, self->told_cause) != 0;
  self->failures++;
  g_free(self->told_cause);
  self->told_cause = g_strdup(cause);
  g_mutex_unlock(&self->lock);
  g_autofree char *folder = g_filename_display_name(self->clips.folder);
  if (is_news)
    GST_ELEMENT_WARNING(self->element, RESOURCE, WRITE,
                        ("Cannot keep an event in %s: %s", folder, cause), (NULL));
}

guint64 tdl_writer_count_failures(TdlWriter *self) {
  TDL_LOCK_SCOPE(&self->lock);
  return self->failures;
}

/* The thread */

static void set_writing(TdlWriter *self, gboolean is_writing) {
  TDL_LOCK_SCOPE(&self->lock);
  self->writing_since = is_writing ? g_get_monotonic_time() : 0;
}

/* A slow reader of the lines is no stuck disk. */
static void push(TdlWriter *self, GstBuffer *line) {
  set_writing(self, FALSE);
  gst_pad_push(self->lines, line);
  set_writing(self, TRUE);
}

/* Closes the file. */
static gboolean write_jpeg(int descriptor, GstBuffer *jpeg) {
  FILE *file = fdopen(descriptor, "wb");
  GstMapInfo map;
  gst_buffer_map(jpeg, &map, GST_MAP_READ);
  const gboolean is_whole = file && fwrite(map.data, map.size, 1, file) == 1;
  gst_buffer_unmap(jpeg, &map);
  return file && fclose(file) == 0 && is_whole;
}

static char *save_snapshot(TdlWriter *self, GstBuffer *jpeg, gint64 real_time, GError **error) {
  TdlArchive snapshots = self->clips;
  snapshots.suffix = snapshots.other_suffix;
  g_autofree char *path = NULL;
  const gboolean has_room = tdl_archive_has_room(&snapshots);
  const int file = has_room ? tdl_archive_create(&snapshots, real_time, &path) : -1;
  if (file >= 0 && write_jpeg(file, jpeg))
    return g_steal_pointer(&path);
  g_set_error_literal(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_WRITE,
                      has_room ? g_strerror(errno) : NO_ROOM);
  if (file >= 0)
    g_unlink(path);
  return NULL;
}

static void save_capture(TdlWriter *self, TdlCapture *capture) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GstBuffer) jpeg = tdl_snapshot_to_jpeg(capture->picture, &error);
  g_autofree char *path = jpeg ? save_snapshot(self, jpeg, capture->real_time, &error) : NULL;
  if (path) {
    GST_INFO_OBJECT(self->element, "%s of track %" G_GUINT64_FORMAT ": %s", capture->type,
                    capture->track_id, path);
    GstBuffer *line = tdl_capture_to_line(capture, self->source, path);
    gst_buffer_add_parent_buffer_meta(line, jpeg); /* For tidlmqttsink. */
    push(self, line);
  } else {
    tdl_writer_report_failure(self, error ? error->message : "no JPEG encoder is installed");
  }
  tdl_capture_free(capture);
}

static void save_named_captures(TdlWriter *self) {
  for (const TdlCapture *first; (first = g_queue_peek_head(&self->unnamed));) {
    TdlClip *clip = first->clip;
    if (clip && clip->segment && !clip->path &&
        !(clip->path = tdl_segment_get_file(clip->segment).path))
      return;
    save_capture(self, g_queue_pop_head(&self->unnamed));
  }
}

static void begin_clip(TdlWriter *self, TdlClip *clip, GstCaps *caps, gint64 real_time) {
  g_autoptr(GError) error = NULL;
  GstElement *muxer = tdl_archive_has_room(&self->clips)
                          ? tdl_muxer_new(tdl_packets_find_parser(caps), &error)
                          : NULL;
  if (muxer)
    clip->segment = tdl_segment_new(&self->clips, muxer, caps, real_time);
  else
    tdl_writer_report_failure(self, error ? error->message : NO_ROOM);
}

static void end_clip(TdlWriter *self, TdlClip *clip) {
  g_autoptr(GError) error = NULL;
  g_clear_pointer(&clip->path, g_free);
  if (!tdl_segment_close(g_steal_pointer(&clip->segment), &clip->path, &error))
    tdl_writer_report_failure(self, error->message);
}

static void do_job(TdlWriter *self, Job *job) {
  TdlClip *clip = job->clip;
  if (job->kind == CAPTURE)
    g_queue_push_tail(&self->unnamed, job->capture);
  else if (job->kind == BEGIN_CLIP)
    begin_clip(self, clip, GST_CAPS(job->data), job->real_time);
  else if (clip->segment &&
           (job->kind == END_CLIP ||
            !tdl_segment_add(clip->segment, gst_buffer_ref(GST_BUFFER(job->data)))))
    end_clip(self, clip);
  save_named_captures(self);
  g_clear_pointer(&job->clip, tdl_clip_unref);
  g_clear_pointer(&job->data, gst_mini_object_unref);
  g_free(job);
}

static void prune(TdlWriter *self) {
  g_autoptr(GPtrArray) deleted = g_ptr_array_new_with_free_func(g_free);
  tdl_archive_prune(&self->clips, NULL, deleted);
  if (deleted->len > 0)
    push(self, tdl_deletions_to_line(deleted, self->source));
  self->next_prune = g_get_monotonic_time() + PRUNE_INTERVAL;
}

static void clear(TdlWriter *self) {
  tdl_archive_clear(&self->clips);
  gst_object_unref(self->lines);
  gst_object_unref(self->element);
  g_free(self->source);
  g_free(self->told_cause);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->changed);
}

static gpointer run(gpointer data) {
  TdlWriter *self = data;
  g_mutex_lock(&self->lock);
  while (self->jobs.length > 0 || !self->must_end) {
    const gboolean is_due = g_get_monotonic_time() >= self->next_prune;
    if (self->jobs.length == 0 && !is_due) {
      g_cond_wait_until(&self->changed, &self->lock, self->next_prune);
      continue;
    }
    Job *job = g_queue_pop_head(&self->jobs);
    self->bytes -= job ? job->bytes : 0;
    self->is_busy = TRUE;
    self->writing_since = g_get_monotonic_time();
    g_mutex_unlock(&self->lock);
    const gboolean ends_clip = job && job->kind == END_CLIP;
    if (job)
      do_job(self, job);
    if (is_due || ends_clip)
      prune(self);
    g_mutex_lock(&self->lock);
    self->is_busy = FALSE;
    self->writing_since = 0;
    g_cond_broadcast(&self->changed);
  }
  self->has_ended = TRUE;
  g_cond_broadcast(&self->changed);
  g_mutex_unlock(&self->lock);
  g_atomic_rc_box_release_full(self, (GDestroyNotify)clear);
  return NULL;
}

/* The element's side */

TdlWriter *tdl_writer_start(GstPad *lines, const char *source, TdlArchive clips) {
  TdlWriter *self = g_atomic_rc_box_new0(TdlWriter);
  self->lines = gst_object_ref(lines);
  self->element = gst_pad_get_parent_element(lines);
  self->source = g_strdup(source);
  self->clips = clips;
  g_mutex_init(&self->lock);
  g_cond_init(&self->changed);
  self->thread = g_thread_new("tidlevents", run, g_atomic_rc_box_acquire(self));
  return self;
}

/* Needs the lock. Returns FALSE if the disk is stuck. */
static gboolean await_change(TdlWriter *self) {
  const gint64 now = g_get_monotonic_time();
  if (self->writing_since && now - self->writing_since > STUCK_TIMEOUT)
    return FALSE;
  g_cond_wait_until(&self->changed, &self->lock, now + G_TIME_SPAN_SECOND);
  return TRUE;
}

guint64 tdl_writer_stop(TdlWriter *self) {
  g_mutex_lock(&self->lock);
  self->must_end = TRUE;
  g_cond_broadcast(&self->changed);
  while (!self->has_ended && await_change(self))
    continue;
  const gboolean has_ended = self->has_ended;
  const guint64 failures = self->failures + !has_ended;
  g_mutex_unlock(&self->lock);
  if (has_ended)
    g_thread_join(self->thread);
  else
    g_thread_unref(self->thread);
  g_atomic_rc_box_release_full(self, (GDestroyNotify)clear);
  return failures;
}

void tdl_writer_finish(TdlWriter *self) {
  gboolean answers = TRUE;
  g_mutex_lock(&self->lock);
  while (answers && (self->jobs.length > 0 || self->is_busy))
    answers = await_change(self);
  g_mutex_unlock(&self->lock);
  if (!answers)
    tdl_writer_report_failure(self, "the disk does not answer");
}

gboolean tdl_writer_has_room(TdlWriter *self, gboolean is_live) {
  TDL_LOCK_SCOPE(&self->lock);
  while (!is_live && self->bytes > MAX_QUEUED_BYTES && await_change(self))
    continue;
  return self->bytes <= MAX_QUEUED_BYTES;
}

static void add(TdlWriter *self, Job job) {
  Job *kept = g_new(Job, 1);
  *kept = job;
  kept->clip = job.clip ? g_atomic_rc_box_acquire(job.clip) : NULL;
  kept->bytes += sizeof job;
  TDL_LOCK_SCOPE(&self->lock);
  self->bytes += kept->bytes;
  g_queue_push_tail(&self->jobs, kept);
  g_cond_broadcast(&self->changed);
}

void tdl_writer_begin_clip(TdlWriter *self, TdlClip *clip, GstCaps *caps, gint64 real_time) {
  add(self, (Job){BEGIN_CLIP, clip, GST_MINI_OBJECT(gst_caps_ref(caps)), real_time});
}

void tdl_writer_add_packet(TdlWriter *self, TdlClip *clip, GstBuffer *packet) {
  add(self, (Job){PACKET, clip, GST_MINI_OBJECT(packet), .bytes = gst_buffer_get_size(packet)});
}

void tdl_writer_end_clip(TdlWriter *self, TdlClip *clip) {
  add(self, (Job){END_CLIP, clip});
}

void tdl_writer_add_capture(TdlWriter *self, TdlCapture *capture) {
  add(self, (Job){CAPTURE, .capture = capture,
                  .bytes = gst_buffer_get_size(gst_sample_get_buffer(capture->picture))});
}
