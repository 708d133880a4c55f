/* tidlrecordsink: records video in segments that survive a kill. The streaming thread only queues
 * frames, so nothing that the encoder or the disk does can hold up or fail a live stream. */
#include "debug.h"
#include "elements.h"
#include "frame_timer.h"
#include "held.h"
#include "recorder.h"
#include "values.h"

#include <gst/base/base.h>

G_DECLARE_FINAL_TYPE(GstTidlRecordSink, tdl_record_sink, TDL, RECORD_SINK, GstBaseSink)

enum { PROP_LOCATION = 1, PROP_SEGMENT_SECONDS, PROP_KEEP_MEGABYTES, PROP_KEEP_DAYS, PROP_STATS };

struct _GstTidlRecordSink {
  GstBaseSink parent;
  /* Under the object lock, but the recorder changes only at a start. It is kept for its counts. */
  GValue values[PROP_STATS];
  TdlRecorder *recorder;
  /* The streaming thread's. */
  GstCaps *caps;
  TdlFrameTimer timer;
  TdlLiveness liveness;
};

G_DEFINE_TYPE(GstTidlRecordSink, tdl_record_sink, GST_TYPE_BASE_SINK)

static GstStaticPadTemplate sink_template =
    GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS,
                            GST_STATIC_CAPS(GST_VIDEO_CAPS_MAKE(GST_VIDEO_FORMATS_ALL)));

static gboolean start(GstBaseSink *base) {
  GstTidlRecordSink *self = TDL_RECORD_SINK(base);
  GST_OBJECT_LOCK(self);
  const char *given = g_value_get_string(&self->values[PROP_LOCATION]);
  g_autofree char *location = g_strdup(given ? given : "");
  const TdlRecorderSettings settings = {
      location, tdl_video_format_find(location),
      (GstClockTime)(g_value_get_double(&self->values[PROP_SEGMENT_SECONDS]) * GST_SECOND),
      (guint64)(g_value_get_double(&self->values[PROP_KEEP_MEGABYTES]) * 1e6),
      (GTimeSpan)(g_value_get_double(&self->values[PROP_KEEP_DAYS]) * G_TIME_SPAN_DAY)};
  GST_OBJECT_UNLOCK(self);
  if (!settings.format) {
    g_autofree char *known = tdl_video_format_list();
    GST_ELEMENT_ERROR(self, RESOURCE, SETTINGS,
                      ("Cannot record: the location must end in one of %s", known), (NULL));
    return FALSE;
  }
  if (!tdl_video_format_is_installed(settings.format)) {
    GST_ELEMENT_ERROR(self, CORE, MISSING_PLUGIN,
                      ("Cannot record: no encoder for that extension is installed; install "
                       "GStreamer's good, bad and libav plugins, or choose another"),
                      (NULL));
    return FALSE;
  }
  TdlRecorder *recorder = tdl_recorder_start(GST_ELEMENT(self), &settings);
  GST_OBJECT_LOCK(self);
  g_clear_pointer(&self->recorder, tdl_recorder_unref);
  self->recorder = recorder;
  GST_OBJECT_UNLOCK(self);
  tdl_frame_timer_reset(&self->timer);
  return TRUE;
}

static gboolean stop(GstBaseSink *base) {
  GstTidlRecordSink *self = TDL_RECORD_SINK(base);
  tdl_recorder_stop(self->recorder);
  gst_caps_replace(&self->caps, NULL);
  return TRUE;
}

static gboolean set_caps(GstBaseSink *base, GstCaps *caps) {
  GstTidlRecordSink *self = TDL_RECORD_SINK(base);
  GstVideoInfo info;
  if (!gst_video_info_from_caps(&info, caps))
    return FALSE;
  gst_caps_replace(&self->caps, caps);
  tdl_frame_timer_set_caps(&self->timer, caps);
  self->liveness = TDL_LIVENESS_UNKNOWN;
  return TRUE;
}

/* A tee offers upstream only the metas that all its branches accept. */
static gboolean propose_allocation(GstBaseSink *base, GstQuery *query) {
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
  return TRUE;
}

/* Gives the encoder time for a frame that was held, and returns its age in microseconds. */
static gint64 catch_up(GstTidlRecordSink *self, GstBuffer *frame, GstClockTime time) {
  const GstClockTime held = tdl_held_get_delay(frame);
  const GstClockTime now = held ? gst_element_get_current_running_time(GST_ELEMENT(self)) : 0;
  if (!GST_CLOCK_TIME_IS_VALID(now) || now <= time)
    return 0;
  tdl_recorder_wait_for_room(self->recorder, held - MIN(now - time, held));
  return (gint64)GST_TIME_AS_USECONDS(now - time);
}

static GstFlowReturn render(GstBaseSink *base, GstBuffer *frame) {
  GstTidlRecordSink *self = TDL_RECORD_SINK(base);
  if (!self->caps)
    return GST_FLOW_NOT_NEGOTIATED;
  GstClockTime time =
      base->segment.format == GST_FORMAT_TIME
          ? gst_segment_to_running_time(&base->segment, GST_FORMAT_TIME, GST_BUFFER_PTS(frame))
          : GST_CLOCK_TIME_NONE;
  time = tdl_frame_timer_stamp(&self->timer, time);
  gint64 real_time = g_get_real_time();
  real_time -= catch_up(self, frame, time);
  const gboolean is_live = tdl_pad_is_live(base->sinkpad, &self->liveness);
  GstFlowReturn flow = GST_FLOW_OK;
  while (flow == GST_FLOW_OK &&
         !tdl_recorder_add(self->recorder, frame, self->caps, time, real_time, is_live))
    flow = gst_base_sink_wait_preroll(base);
  return flow;
}

static GstFlowReturn wait_event(GstBaseSink *base, GstEvent *event) {
  GstFlowReturn flow = GST_BASE_SINK_CLASS(tdl_record_sink_parent_class)->wait_event(base, event);
  while (GST_EVENT_TYPE(event) == GST_EVENT_EOS && flow == GST_FLOW_OK &&
         !tdl_recorder_finish(TDL_RECORD_SINK(base)->recorder))
    flow = gst_base_sink_wait_preroll(base);
  return flow;
}

static gboolean set_interrupted(GstTidlRecordSink *self, gboolean interrupted) {
  GST_OBJECT_LOCK(self);
  if (self->recorder)
    tdl_recorder_set_interrupted(self->recorder, interrupted);
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

static gboolean unlock(GstBaseSink *base) {
  return set_interrupted(TDL_RECORD_SINK(base), TRUE);
}

static gboolean unlock_stop(GstBaseSink *base) {
  return set_interrupted(TDL_RECORD_SINK(base), FALSE);
}

static GstStructure *stats_new(TdlRecorder *recorder) {
  const TdlRecorderStats stats =
      recorder ? tdl_recorder_get_stats(recorder) : (TdlRecorderStats){0};
  return gst_structure_new("tidlrecordsink-stats", "frames-in", G_TYPE_UINT64, stats.in, "dropped",
                           G_TYPE_UINT64, stats.dropped, "segments", G_TYPE_UINT64, stats.segments,
                           "failures", G_TYPE_UINT64, stats.failures, NULL);
}

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  GST_OBJECT_LOCK(object);
  tdl_values_set(TDL_RECORD_SINK(object)->values, id, value);
  GST_OBJECT_UNLOCK(object);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  GstTidlRecordSink *self = TDL_RECORD_SINK(object);
  GST_OBJECT_LOCK(self);
  if (id == PROP_STATS)
    g_value_take_boxed(value, stats_new(self->recorder));
  else
    g_value_copy(&self->values[id], value);
  GST_OBJECT_UNLOCK(self);
}

static void finalize(GObject *object) {
  GstTidlRecordSink *self = TDL_RECORD_SINK(object);
  tdl_values_clear(self->values, G_N_ELEMENTS(self->values));
  g_clear_pointer(&self->recorder, tdl_recorder_unref);
  G_OBJECT_CLASS(tdl_record_sink_parent_class)->finalize(object);
}

static void install_properties(GObjectClass *object) {
  const GParamFlags flags = G_PARAM_READWRITE | G_PARAM_CONSTRUCT | G_PARAM_STATIC_STRINGS;
  GParamSpec *specs[] = {
      [PROP_LOCATION] = g_param_spec_string("location", "Location",
                                            "The segments' path, like \"videos/door-" TDL_TIME_FIELD
                                            ".mp4\"; its extension chooses the format",
                                            NULL, flags),
      [PROP_SEGMENT_SECONDS] =
          g_param_spec_double("segment-seconds", "Segment seconds",
                              "The length of each file of a recording", 0.1, 86400, 600, flags),
      [PROP_KEEP_MEGABYTES] = g_param_spec_double(
          "keep-megabytes", "Keep megabytes",
          "Delete a camera's oldest segments to stay within this size (0: no limit)", 0, 1e12, 0,
          flags),
      [PROP_KEEP_DAYS] = g_param_spec_double("keep-days", "Keep days",
                                             "Delete segments that are older than this (0: never)",
                                             0, 1e6, 0, flags),
      [PROP_STATS] = g_param_spec_boxed(
          "record-stats", "Recording statistics", "How many frames were left out, and why",
          GST_TYPE_STRUCTURE, G_PARAM_READABLE | G_PARAM_STATIC_STRINGS),
  };
  g_object_class_install_properties(object, G_N_ELEMENTS(specs), specs);
}

static void tdl_record_sink_class_init(GstTidlRecordSinkClass *class) {
  GObjectClass *object = G_OBJECT_CLASS(class);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  install_properties(object);

  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_set_static_metadata(
      element, "Camera recorder", "Sink/File/Video",
      "Records video in time-stamped segments that survive a kill, and never stops the stream",
      TDL_ELEMENT_AUTHOR);
  gst_element_class_add_static_pad_template(element, &sink_template);

  GstBaseSinkClass *base = GST_BASE_SINK_CLASS(class);
  base->start = start;
  base->stop = stop;
  base->set_caps = set_caps;
  base->propose_allocation = propose_allocation;
  base->render = render;
  base->wait_event = wait_event;
  base->unlock = unlock;
  base->unlock_stop = unlock_stop;
}

static void tdl_record_sink_init(GstTidlRecordSink *self) {
  gst_base_sink_set_sync(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_async_enabled(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_last_sample_enabled(GST_BASE_SINK(self), FALSE);
}

gboolean tdl_record_sink_register(GstPlugin *plugin) {
  GST_DEBUG_CATEGORY_INIT(tdl_record_debug, "tidlrecordsink", 0, "Segments and their deletion");
  return gst_element_register(plugin, "tidlrecordsink", GST_RANK_NONE, tdl_record_sink_get_type());
}
