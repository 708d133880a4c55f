/* tidlevents: keeps a snapshot and a clip of each track and crossing, and gives a line of JSON for
 * each. The streaming thread never waits for the disk of a live stream. */
#include "base/lock.h"
#include "compressor.h"
#include "elements.h"
#include "frame_timer.h"
#include "packets.h"
#include "picture.h"
#include "values.h"
#include "visits.h"

#include <string.h>

#define CLIP_SUFFIX ".mp4"

G_DECLARE_FINAL_TYPE(GstTidlEvents, tdl_events, TDL, EVENTS, GstElement)

enum {
  PROP_LOCATION = 1,
  PROP_SOURCE,
  PROP_SECONDS_BEFORE,
  PROP_SECONDS_AFTER,
  PROP_KEEP_MEGABYTES,
  PROP_KEEP_DAYS,
  PROP_FAILURES,
};

struct _GstTidlEvents {
  GstElement parent;
  GstPad *frames, *lines;
  /* Under the object lock. */
  GValue values[PROP_FAILURES];
  TdlWriter *writer; /* It changes only while no frame flows. */
  guint64 failures;  /* Of the last writer. */

  /* A camera says from another thread that it is down. */
  GMutex lock;
  TdlVisits *visits;
  TdlClips *clips; /* NULL if they are of no length. */

  /* The streaming thread's. */
  GstCaps *caps;
  GstVideoInfo info;
  GstSegment segment;
  TdlFrameTimer timer;
  TdlLiveness liveness;
  TdlCompressor *compressor;
  gboolean cannot_compress;
};

G_DEFINE_TYPE(GstTidlEvents, tdl_events, GST_TYPE_ELEMENT)

/* Frames */

static void compress(GstTidlEvents *self, GstBuffer *frame, GstClockTime time) {
  g_autoptr(GError) error = NULL;
  if (!self->compressor)
    self->compressor = tdl_compressor_new(self->caps, self->clips, &error);
  self->cannot_compress = !self->compressor || !tdl_compressor_add(self->compressor, frame, time);
  if (self->cannot_compress)
    tdl_writer_report_failure(self->writer,
                              error ? error->message : "the encoder for clips failed");
}

static void add_packets(GstTidlEvents *self, GstBuffer *frame, GstClockTime time) {
  const TdlPacketsMeta *packets = tdl_packets_find(frame);
  for (guint i = 0; packets && i < packets->samples->len; i++)
    tdl_clips_add_packet(self->clips, packets->samples->pdata[i], packets->offset);
  if (!packets && !self->cannot_compress)
    compress(self, frame, time);
}

static TdlEventFrame stamp(GstTidlEvents *self, GstBuffer *buffer, gboolean is_live) {
  const GstClockTime pts = tdl_frame_timer_stamp(&self->timer, GST_BUFFER_PTS(buffer));
  const gboolean is_timed = !is_live && self->segment.format == GST_FORMAT_TIME;
  return (TdlEventFrame){
      .buffer = buffer,
      .info = &self->info,
      .pts = pts,
      .stream_time = is_timed ? gst_segment_to_stream_time(&self->segment, GST_FORMAT_TIME, pts)
                              : GST_CLOCK_TIME_NONE,
      .real_time =
          g_get_real_time() - (is_live ? tdl_frame_age(GST_ELEMENT(self), &self->segment, pts) : 0),
  };
}

/* `end_visits` is tdl_visits_end() or tdl_visits_report(). */
static void end_clips(GstTidlEvents *self, void (*end_visits)(TdlVisits *visits)) {
  TDL_LOCK_SCOPE(&self->lock);
  if (self->visits)
    end_visits(self->visits);
  if (self->clips)
    tdl_clips_reset(self->clips);
}

static GstFlowReturn chain(GstPad *pad, GstObject *parent, GstBuffer *buffer) {
  GstTidlEvents *self = TDL_EVENTS(parent);
  g_autoptr(GstBuffer) owned = buffer;
  if (!self->caps)
    return GST_FLOW_NOT_NEGOTIATED;
  const gboolean is_live = tdl_pad_is_live(pad, &self->liveness);
  TdlEventFrame frame = stamp(self, owned, is_live);
  if (!tdl_writer_has_room(self->writer, is_live)) {
    tdl_writer_report_failure(self->writer, "the disk is too slow");
    end_clips(self, tdl_visits_report);
    return GST_FLOW_OK;
  }
  g_autoptr(TdlMeta) meta = tdl_meta_read(owned, self->info.width, self->info.height);
  frame.meta = meta;
  TDL_LOCK_SCOPE(&self->lock);
  if (self->clips)
    add_packets(self, owned, frame.pts);
  tdl_visits_update(self->visits, &frame);
  if (self->clips)
    tdl_clips_advance(self->clips, frame.pts);
  return GST_FLOW_OK;
}

/* Events and queries */

static void forget_encoder(GstTidlEvents *self) {
  g_clear_pointer(&self->compressor, tdl_compressor_free);
  self->cannot_compress = FALSE;
}

static void push_segment(GstTidlEvents *self) {
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_push_event(self->lines, gst_event_new_segment(&segment));
}

static gboolean set_caps(GstTidlEvents *self, GstEvent *event) {
  GstCaps *caps;
  gst_event_parse_caps(event, &caps);
  if (!gst_video_info_from_caps(&self->info, caps))
    return FALSE;
  tdl_video_info_keep_range(&self->info, caps);
  gst_caps_replace(&self->caps, caps);
  tdl_frame_timer_set_caps(&self->timer, caps);
  self->liveness = TDL_LIVENESS_UNKNOWN;
  forget_encoder(self);
  return TRUE;
}

/* The lines are a stream of their own, which goes on through a seek or a new connection. */
static gboolean on_event(GstPad *pad, GstObject *parent, GstEvent *event) {
  GstTidlEvents *self = TDL_EVENTS(parent);
  g_autoptr(GstEvent) owned = event;
  gboolean is_up = TRUE;
  if (gst_event_has_name(owned, TDL_CAMERA_STATUS))
    gst_structure_get_boolean(gst_event_get_structure(owned), "up", &is_up);
  const GstEventType type = GST_EVENT_TYPE(owned);
  /* This news overtakes the camera's last frames. */
  if (!is_up)
    end_clips(self, tdl_visits_report);
  if (type == GST_EVENT_EOS || tdl_event_ends_scene(owned))
    end_clips(self, tdl_visits_end);
  if (tdl_event_ends_scene(owned))
    forget_encoder(self);
  if (type == GST_EVENT_SEGMENT)
    gst_event_copy_segment(owned, &self->segment);
  if (type == GST_EVENT_FLUSH_STOP && GST_PAD_IS_EOS(self->lines)) {
    gst_pad_push_event(self->lines, g_steal_pointer(&owned));
    push_segment(self);
  } else if (type == GST_EVENT_EOS) {
    tdl_writer_finish(self->writer);
    gst_pad_push_event(self->lines, g_steal_pointer(&owned));
  }
  return type != GST_EVENT_CAPS || set_caps(self, owned);
}

static gboolean on_frames_query(GstPad *pad, GstObject *parent, GstQuery *query) {
  if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION) {
    /* A tee offers upstream only the metas that all its branches accept. */
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
    return TRUE;
  }
  if (GST_QUERY_TYPE(query) == GST_QUERY_CUSTOM)
    return tdl_query_has_name(query, TDL_PACKETS_QUERY);
  return gst_pad_query_default(pad, parent, query);
}

static gboolean on_lines_query(GstPad *pad, GstObject *parent, GstQuery *query) {
  return tdl_query_has_name(query, TDL_CAPTURES_QUERY) || gst_pad_query_default(pad, parent, query);
}

/* States */

static GstClockTime get_seconds(GstTidlEvents *self, int id) {
  return (GstClockTime)(g_value_get_double(&self->values[id]) * GST_SECOND);
}

static gboolean start(GstTidlEvents *self) {
  GST_OBJECT_LOCK(self);
  const char *given = g_value_get_string(&self->values[PROP_LOCATION]);
  /* The lines must name the files wherever their reader is. */
  g_autofree char *location = given ? g_canonicalize_filename(given, NULL) : NULL;
  const char *name = g_value_get_string(&self->values[PROP_SOURCE]);
  g_autofree char *source = g_strdup(name ? name : GST_OBJECT_NAME(self));
  const GstClockTime before = get_seconds(self, PROP_SECONDS_BEFORE);
  const GstClockTime after = get_seconds(self, PROP_SECONDS_AFTER);
  const double megabytes = g_value_get_double(&self->values[PROP_KEEP_MEGABYTES]);
  const double days = g_value_get_double(&self->values[PROP_KEEP_DAYS]);
  GST_OBJECT_UNLOCK(self);
  if (!location || !g_str_has_suffix(location, CLIP_SUFFIX) ||
      !g_utf8_validate(location, -1, NULL)) {
    GST_ELEMENT_ERROR(self, RESOURCE, SETTINGS,
                      ("Cannot keep events: the location must be UTF-8 and end in " CLIP_SUFFIX
                       ", as in events/door-" TDL_TIME_FIELD CLIP_SUFFIX),
                      (NULL));
    return FALSE;
  }
  TdlArchive archive;
  tdl_archive_init(&archive, location, (guint64)(megabytes * 1e6),
                   (GTimeSpan)(days * G_TIME_SPAN_DAY));
  g_clear_pointer(&archive.plain_name, g_free);
  const int kept = (int)(strlen(archive.suffix) - strlen(CLIP_SUFFIX));
  archive.other_suffix = g_strdup_printf("%.*s.jpg", kept, archive.suffix);

  gst_pad_set_active(self->lines, TRUE);
  g_autofree char *id = gst_pad_create_stream_id(self->lines, GST_ELEMENT(self), "events");
  g_autoptr(GstCaps) caps = gst_pad_get_pad_template_caps(self->lines);
  gst_pad_push_event(self->lines, gst_event_new_stream_start(id));
  gst_pad_push_event(self->lines, gst_event_new_caps(caps));
  push_segment(self);

  TdlWriter *writer = tdl_writer_start(self->lines, source, archive);
  GST_OBJECT_LOCK(self);
  self->writer = writer;
  GST_OBJECT_UNLOCK(self);
  tdl_frame_timer_reset(&self->timer);
  TDL_LOCK_SCOPE(&self->lock);
  self->clips = before + after > 0 ? tdl_clips_new(writer, before, after) : NULL;
  self->visits = tdl_visits_new(writer, self->clips);
  return TRUE;
}

static void stop(GstTidlEvents *self) {
  if (!self->writer)
    return;
  forget_encoder(self);
  gst_clear_caps(&self->caps);
  g_mutex_lock(&self->lock);
  g_clear_pointer(&self->visits, tdl_visits_free);
  g_clear_pointer(&self->clips, tdl_clips_free);
  g_mutex_unlock(&self->lock);
  GST_OBJECT_LOCK(self);
  TdlWriter *writer = g_steal_pointer(&self->writer);
  GST_OBJECT_UNLOCK(self);
  const guint64 failures = tdl_writer_stop(writer);
  GST_OBJECT_LOCK(self);
  self->failures = failures;
  GST_OBJECT_UNLOCK(self);
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  if (change == GST_STATE_CHANGE_READY_TO_PAUSED && !start(TDL_EVENTS(element)))
    return GST_STATE_CHANGE_FAILURE;
  const GstStateChangeReturn result =
      GST_ELEMENT_CLASS(tdl_events_parent_class)->change_state(element, change);
  if (GST_STATE_TRANSITION_NEXT(change) <= GST_STATE_READY)
    stop(TDL_EVENTS(element));
  return result;
}

/* The object */

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  GST_OBJECT_LOCK(object);
  tdl_values_set(TDL_EVENTS(object)->values, id, value);
  GST_OBJECT_UNLOCK(object);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  GstTidlEvents *self = TDL_EVENTS(object);
  GST_OBJECT_LOCK(self);
  if (id == PROP_FAILURES)
    g_value_set_uint64(value,
                       self->writer ? tdl_writer_count_failures(self->writer) : self->failures);
  else
    g_value_copy(&self->values[id], value);
  GST_OBJECT_UNLOCK(self);
}

static void finalize(GObject *object) {
  GstTidlEvents *self = TDL_EVENTS(object);
  tdl_values_clear(self->values, G_N_ELEMENTS(self->values));
  g_mutex_clear(&self->lock);
  G_OBJECT_CLASS(tdl_events_parent_class)->finalize(object);
}

static void install_properties(GObjectClass *object) {
  const GParamFlags flags =
      G_PARAM_READWRITE | G_PARAM_CONSTRUCT | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY;
  GParamSpec *specs[] = {
      [PROP_LOCATION] =
          g_param_spec_string("location", "Location",
                              "The clips' path, such as events/door-" TDL_TIME_FIELD CLIP_SUFFIX
                              "; snapshots end in .jpg",
                              NULL, flags),
      [PROP_SOURCE] = g_param_spec_string(
          "source", "Source", "The stream's name in each line; if unset, the element's name", NULL,
          flags),
      [PROP_SECONDS_BEFORE] =
          g_param_spec_double("seconds-before", "Seconds before",
                              "How long before an event its clip starts", 0, 60, 5, flags),
      [PROP_SECONDS_AFTER] =
          g_param_spec_double("seconds-after", "Seconds after",
                              "How long after an event its clip ends", 0, 60, 5, flags),
      [PROP_KEEP_MEGABYTES] = g_param_spec_double(
          "keep-megabytes", "Keep megabytes",
          "Delete the oldest files past this size; 0 is no limit", 0, 1e12, 0, flags),
      [PROP_KEEP_DAYS] = g_param_spec_double(
          "keep-days", "Keep days", "Delete files past this age; 0 is no limit", 0, 1e6, 0, flags),
      [PROP_FAILURES] = g_param_spec_uint64(
          "failures", "Failures", "How often a snapshot or a clip could not be kept", 0,
          G_MAXUINT64, 0, G_PARAM_READABLE | G_PARAM_STATIC_STRINGS),
  };
  g_object_class_install_properties(object, G_N_ELEMENTS(specs), specs);
}

static void tdl_events_class_init(GstTidlEventsClass *class) {
  static GstStaticPadTemplate sink = GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS,
                                                             GST_STATIC_CAPS(TDL_VIDEO_CAPS));
  static GstStaticPadTemplate src = GST_STATIC_PAD_TEMPLATE(
      "src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS("application/x-ndjson"));
  GObjectClass *object = G_OBJECT_CLASS(class);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  install_properties(object);

  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_set_static_metadata(
      element, "Snapshots and clips of events", "Converter/Metadata/Video",
      "Keeps a snapshot and a clip of each track and crossing, and gives a line of JSON for it",
      TDL_ELEMENT_AUTHOR);
  gst_element_class_add_static_pad_template(element, &sink);
  gst_element_class_add_static_pad_template(element, &src);
  element->change_state = change_state;
}

static GstPad *add_pad(GstTidlEvents *self, const char *name, GstPadQueryFunction on_query) {
  GstPad *pad = gst_pad_new_from_template(
      gst_element_class_get_pad_template(GST_ELEMENT_GET_CLASS(self), name), name);
  gst_pad_set_query_function(pad, on_query);
  gst_element_add_pad(GST_ELEMENT(self), pad);
  return pad;
}

static void tdl_events_init(GstTidlEvents *self) {
  g_mutex_init(&self->lock);
  self->lines = add_pad(self, "src", on_lines_query);
  self->frames = add_pad(self, "sink", on_frames_query);
  gst_pad_set_chain_function(self->frames, chain);
  gst_pad_set_event_function(self->frames, on_event);
}

gboolean tdl_events_register(GstPlugin *plugin) {
  GST_DEBUG_CATEGORY_INIT(tdl_events_debug, "tidlevents", 0, "Snapshots and clips of events");
  return gst_element_register(plugin, "tidlevents", GST_RANK_NONE, tdl_events_get_type());
}
