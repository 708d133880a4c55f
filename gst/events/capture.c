#include "capture.h"

#include "base/json.h"

GST_DEBUG_CATEGORY(tdl_events_debug);

TdlClip *tdl_clip_new(GstClockTime start) {
  TdlClip *clip = g_atomic_rc_box_new0(TdlClip);
  clip->start = start;
  return clip;
}

static void clear_clip(TdlClip *clip) {
  g_free(clip->path);
}

void tdl_clip_unref(TdlClip *clip) {
  g_atomic_rc_box_release_full(clip, (GDestroyNotify)clear_clip);
}

void tdl_capture_free(TdlCapture *capture) {
  g_free(capture->name);
  g_free(capture->label);
  g_clear_pointer(&capture->picture, gst_sample_unref);
  g_clear_pointer(&capture->clip, tdl_clip_unref);
  g_free(capture);
}

static GString *begin_line(const char *source) {
  GString *text = g_string_new("{");
  tdl_json_string(tdl_json_key(text, "source"), source);
  return text;
}

static GstBuffer *end_line(GString *text, const char *end) {
  const gsize size = g_string_append(text, end)->len;
  return gst_buffer_new_wrapped(g_string_free(text, FALSE), size);
}

static void append_time(GString *text, gint64 real_time) {
  g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
  g_autoptr(GDateTime) time = g_date_time_add(epoch, real_time);
  tdl_json_time(text, time);
}

GstBuffer *tdl_capture_to_line(const TdlCapture *capture, const char *source,
                               const char *snapshot) {
  GString *text = begin_line(source);
  g_string_append_c(tdl_json_key(text, "capture"), '{');
  tdl_json_string(tdl_json_key(text, "type"), capture->type);
  if (capture->name)
    tdl_json_string(tdl_json_key(text, "name"), capture->name);
  tdl_json_string(tdl_json_key(text, "label"), capture->label);
  tdl_json_unsigned(tdl_json_key(text, "track_id"), capture->track_id);
  tdl_json_real(tdl_json_key(text, "score"), capture->score, 4);
  append_time(tdl_json_key(text, "time"), capture->real_time);
  if (GST_CLOCK_TIME_IS_VALID(capture->stream_time))
    tdl_json_unsigned(tdl_json_key(text, "stream_time"), capture->stream_time);
  tdl_json_string(tdl_json_key(text, "snapshot"), snapshot);
  if (capture->clip && capture->clip->path) {
    const GstClockTime offset = capture->pts - MIN(capture->clip->start, capture->pts);
    tdl_json_string(tdl_json_key(text, "clip"), capture->clip->path);
    tdl_json_real(tdl_json_key(text, "clip_offset"), (float)offset / GST_SECOND, 2);
  }
  return end_line(text, "}}\n");
}

GstBuffer *tdl_deletions_to_line(const GPtrArray *paths, const char *source) {
  GString *text = begin_line(source);
  g_string_append_c(tdl_json_key(text, "deleted"), '[');
  for (guint i = 0; i < paths->len; i++) {
    tdl_json_next(text);
    tdl_json_string(text, paths->pdata[i]);
  }
  return end_line(text, "]}\n");
}
