/* tidltrack: gives objects a lasting id. It never maps the pixels. */
#include "elements.h"
#include "tracks.h"

#include <gst/base/base.h>

/* A prediction means nothing this far ahead, and each step costs time. */
#define MAX_STEP 300

G_DECLARE_FINAL_TYPE(GstTidlTrack, tdl_track_element, TDL, TRACK_ELEMENT, GstBaseTransform)

struct _GstTidlTrack {
  GstBaseTransform parent;
  int max_age; /* Atomic. The rest is the streaming thread's. */
  int width, height;
  GstClockTime frame_time, last_pts;
  TdlTracks *tracks;
};

G_DEFINE_TYPE(GstTidlTrack, tdl_track_element, GST_TYPE_BASE_TRANSFORM)

enum { PROP_MAX_AGE = 1 };

static gboolean start(GstBaseTransform *base) {
  GstTidlTrack *self = TDL_TRACK_ELEMENT(base);
  self->tracks = tdl_tracks_new();
  self->last_pts = GST_CLOCK_TIME_NONE;
  return TRUE;
}

static gboolean stop(GstBaseTransform *base) {
  g_clear_pointer(&TDL_TRACK_ELEMENT(base)->tracks, tdl_tracks_free);
  return TRUE;
}

static gboolean set_caps(GstBaseTransform *base, GstCaps *in, GstCaps *out) {
  GstTidlTrack *self = TDL_TRACK_ELEMENT(base);
  int frames = 0, seconds = 1;
  gst_structure_get_fraction(gst_caps_get_structure(in, 0), "framerate", &frames, &seconds);
  self->frame_time = frames > 0 ? gst_util_uint64_scale_int(GST_SECOND, seconds, frames) : 0;
  return tdl_caps_get_size(in, &self->width, &self->height);
}

static gboolean sink_event(GstBaseTransform *base, GstEvent *event) {
  GstTidlTrack *self = TDL_TRACK_ELEMENT(base);
  if (tdl_event_ends_scene(event) && self->tracks)
    tdl_tracks_clear(self->tracks);
  return GST_BASE_TRANSFORM_CLASS(tdl_track_element_parent_class)->sink_event(base, event);
}

/* More than 1 where frames were dropped upstream: objects kept moving meanwhile. */
static guint frames_since_last(GstTidlTrack *self, GstClockTime pts) {
  const GstClockTime last = self->last_pts;
  self->last_pts = pts;
  if (self->frame_time == 0 || !GST_CLOCK_TIME_IS_VALID(pts) || !GST_CLOCK_TIME_IS_VALID(last))
    return 1;
  const guint64 frames =
      (MAX(pts, last) - MIN(pts, last) + self->frame_time / 2) / self->frame_time;
  return CLAMP(frames, 1, MAX_STEP);
}

static GstFlowReturn transform_ip(GstBaseTransform *base, GstBuffer *buffer) {
  GstTidlTrack *self = TDL_TRACK_ELEMENT(base);
  g_autoptr(TdlMeta) meta = tdl_meta_read(buffer, self->width, self->height);
  const GstClockTime pts = GST_BUFFER_PTS(buffer);
  const GstClockTime now = base->segment.format == GST_FORMAT_TIME
                               ? gst_segment_to_running_time(&base->segment, GST_FORMAT_TIME, pts)
                               : GST_CLOCK_TIME_NONE;
  tdl_tracks_follow(self->tracks, meta, now, frames_since_last(self, pts),
                    g_atomic_int_get(&self->max_age));
  if (meta->objects->len > 0)
    tdl_meta_write(meta, buffer);
  return GST_FLOW_OK;
}

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  g_atomic_int_set(&TDL_TRACK_ELEMENT(object)->max_age, g_value_get_int(value));
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  g_value_set_int(value, g_atomic_int_get(&TDL_TRACK_ELEMENT(object)->max_age));
}

static void tdl_track_element_class_init(GstTidlTrackClass *class) {
  GObjectClass *object = G_OBJECT_CLASS(class);
  object->set_property = set_property;
  object->get_property = get_property;
  g_object_class_install_property(
      object, PROP_MAX_AGE,
      g_param_spec_int("max-age", "Maximum age",
                       "For how many frames an object that is no longer detected keeps its id", 0,
                       G_MAXINT, TDL_DEFAULT_MAX_AGE, TDL_LIVE_PROPERTY));

  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_set_static_metadata(
      element, "Object tracker", "Filter/Analyzer/Video",
      "Gives detected objects a lasting id, and predicts them on frames that were not inferred",
      TDL_ELEMENT_AUTHOR);
  tdl_element_class_add_filter_pads(element, TDL_ANY_VIDEO_CAPS);

  GstBaseTransformClass *base = GST_BASE_TRANSFORM_CLASS(class);
  base->start = start;
  base->stop = stop;
  base->set_caps = set_caps;
  base->sink_event = sink_event;
  base->transform_ip = transform_ip;
}

static void tdl_track_element_init(GstTidlTrack *self) {
  self->max_age = TDL_DEFAULT_MAX_AGE;
  tdl_meta_add_writer(GST_ELEMENT(self));
}

gboolean tdl_track_register(GstPlugin *plugin) {
  return gst_element_register(plugin, "tidltrack", GST_RANK_NONE, tdl_track_element_get_type());
}
