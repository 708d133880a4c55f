/* tidljson: a line of JSON for each frame. It never maps the pixels. */
#include "changes.h"
#include "elements.h"
#include "line.h"
#include "totals.h"

#include <gst/base/base.h>

GST_DEBUG_CATEGORY_STATIC(json_debug);
#define GST_CAT_DEFAULT json_debug

G_DECLARE_FINAL_TYPE(GstTidlJson, tdl_json, TDL, JSON, GstBaseTransform)

struct _GstTidlJson {
  GstBaseTransform parent;
  /* Under the object lock. */
  char *source;
  gboolean only_changes;
  /* The streaming thread's. */
  GString *state;
  int width, height;
  guint64 n_frames;
  TdlLiveness liveness;
};

G_DEFINE_TYPE(GstTidlJson, tdl_json, GST_TYPE_BASE_TRANSFORM)

enum { PROP_SOURCE = 1, PROP_ONLY_CHANGES };

static GstStaticPadTemplate sink_template = GST_STATIC_PAD_TEMPLATE(
    "sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS(TDL_ANY_VIDEO_CAPS));
static GstStaticPadTemplate src_template = GST_STATIC_PAD_TEMPLATE(
    "src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS("application/x-ndjson"));

static gboolean start(GstBaseTransform *base) {
  TDL_JSON(base)->n_frames = 0;
  return TRUE;
}

static gboolean stop(GstBaseTransform *base) {
  tdl_json_forget_changes(&TDL_JSON(base)->state);
  return TRUE;
}

static gboolean sink_event(GstBaseTransform *base, GstEvent *event) {
  if (tdl_event_ends_scene(event)) {
    GST_DEBUG_OBJECT(base, "after %s, the next frame counts as a change",
                     GST_EVENT_TYPE_NAME(event));
    tdl_json_forget_changes(&TDL_JSON(base)->state);
  }
  return GST_BASE_TRANSFORM_CLASS(tdl_json_parent_class)->sink_event(base, event);
}

static GstCaps *transform_caps(GstBaseTransform *base, GstPadDirection direction, GstCaps *caps,
                               GstCaps *filter) {
  if (gst_caps_is_empty(caps))
    return gst_caps_new_empty();
  g_autoptr(GstCaps) other =
      gst_static_pad_template_get_caps(direction == GST_PAD_SINK ? &src_template : &sink_template);
  return filter ? gst_caps_intersect_full(filter, other, GST_CAPS_INTERSECT_FIRST)
                : g_steal_pointer(&other);
}

static gboolean set_caps(GstBaseTransform *base, GstCaps *in, GstCaps *out) {
  GstTidlJson *self = TDL_JSON(base);
  self->liveness = TDL_LIVENESS_UNKNOWN;
  return tdl_caps_get_size(in, &self->width, &self->height);
}

/* Any layout will do. A tee offers upstream only the metas that all its branches accept. */
static gboolean propose_allocation(GstBaseTransform *base, GstQuery *decided, GstQuery *query) {
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
  gst_query_add_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, NULL);
  return TRUE;
}

/* When the frame was captured, which is earlier than now by the time that inference took. */
static GDateTime *capture_time(GstTidlJson *self, GstClockTime pts) {
  g_autoptr(GDateTime) now = g_date_time_new_now_utc();
  return g_date_time_add(now, -tdl_frame_age(GST_ELEMENT(self), &self->parent.segment, pts));
}

static char *dup_source(GstTidlJson *self) {
  GST_OBJECT_LOCK(self);
  char *source = g_strdup(self->source ? self->source : GST_OBJECT_NAME(self));
  GST_OBJECT_UNLOCK(self);
  return source;
}

static gboolean on_query(GstBaseTransform *base, GstPadDirection direction, GstQuery *query) {
  GstStructure *totals = tdl_totals_query_open(query);
  g_autofree char *source = totals ? dup_source(TDL_JSON(base)) : NULL;
  g_autofree char *as_in_lines = source ? g_utf8_make_valid(source, -1) : NULL;
  if (totals)
    gst_structure_set(totals, "source", G_TYPE_STRING, as_in_lines, NULL);
  return GST_BASE_TRANSFORM_CLASS(tdl_json_parent_class)->query(base, direction, query);
}

static gboolean is_wanted(GstTidlJson *self, const TdlMeta *meta) {
  GST_OBJECT_LOCK(self);
  const gboolean only_changes = self->only_changes;
  GST_OBJECT_UNLOCK(self);
  if (!only_changes)
    tdl_json_forget_changes(&self->state);
  return !only_changes || tdl_json_is_change(&self->state, meta);
}

/* A sink that gets nothing would never preroll at a pause. */
static void push_gap(GstBaseTransform *base, GstBuffer *frame) {
  const GstClockTime pts =
      GST_BUFFER_PTS_IS_VALID(frame) ? GST_BUFFER_PTS(frame) : base->segment.start;
  gst_pad_push_event(base->srcpad, gst_event_new_gap(pts, GST_BUFFER_DURATION(frame)));
}

static GstFlowReturn generate_output(GstBaseTransform *base, GstBuffer **line) {
  GstTidlJson *self = TDL_JSON(base);
  g_autoptr(GstBuffer) frame = g_steal_pointer(&base->queued_buf);
  *line = NULL;
  if (!frame)
    return GST_FLOW_OK;

  const guint64 number = self->n_frames++;
  g_autoptr(TdlMeta) meta = tdl_meta_read(frame, self->width, self->height);
  if (!is_wanted(self, meta)) {
    GST_DEBUG_OBJECT(self, "frame %" G_GUINT64_FORMAT " changes nothing, so it gets no line",
                     number);
    push_gap(base, frame);
    return GST_FLOW_OK;
  }

  const GstClockTime pts = GST_BUFFER_PTS(frame);
  g_autofree char *source = dup_source(self);
  g_autoptr(GDateTime) time =
      tdl_pad_is_live(base->sinkpad, &self->liveness) ? capture_time(self, pts) : NULL;
  const GstClockTime stream_time =
      !time && base->segment.format == GST_FORMAT_TIME
          ? gst_segment_to_stream_time(&base->segment, GST_FORMAT_TIME, pts)
          : GST_CLOCK_TIME_NONE;
  GString *text = g_string_sized_new(256);
  tdl_json_append_line(text, &(TdlFrameStamp){source, number, pts, time, stream_time}, meta);

  const gsize size = text->len;
  GST_DEBUG_OBJECT(self, "frame %" G_GUINT64_FORMAT ": %u objects in %" G_GSIZE_FORMAT " bytes",
                   number, meta->objects->len, size);
  *line = gst_buffer_new_wrapped(g_string_free(text, FALSE), size);
  GST_BUFFER_PTS(*line) = pts;
  GST_BUFFER_DURATION(*line) = GST_BUFFER_DURATION(frame);
  return GST_FLOW_OK;
}

/* The base class takes a transform without this for a pass-through; it is never called. */
static GstFlowReturn transform(GstBaseTransform *base, GstBuffer *in, GstBuffer *out) {
  g_return_val_if_reached(GST_FLOW_ERROR);
}

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  GstTidlJson *self = TDL_JSON(object);
  GST_OBJECT_LOCK(self);
  if (id == PROP_SOURCE) {
    g_free(self->source);
    self->source = g_value_dup_string(value);
  } else {
    self->only_changes = g_value_get_boolean(value);
  }
  GST_OBJECT_UNLOCK(self);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  GST_OBJECT_LOCK(object);
  if (id == PROP_SOURCE)
    g_value_set_string(value, TDL_JSON(object)->source);
  else
    g_value_set_boolean(value, TDL_JSON(object)->only_changes);
  GST_OBJECT_UNLOCK(object);
}

static void finalize(GObject *object) {
  g_free(TDL_JSON(object)->source);
  G_OBJECT_CLASS(tdl_json_parent_class)->finalize(object);
}

static void tdl_json_class_init(GstTidlJsonClass *class) {
  GObjectClass *object = G_OBJECT_CLASS(class);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  g_object_class_install_property(
      object, PROP_SOURCE,
      g_param_spec_string("source", "Source",
                          "The stream's name in each line; if unset, the element's name", NULL,
                          TDL_LIVE_PROPERTY));
  g_object_class_install_property(
      object, PROP_ONLY_CHANGES,
      g_param_spec_boolean("only-changes", "Only changes",
                           "Give a line only when a count of tidlzones changes or, without that "
                           "element, when something comes or goes",
                           FALSE, TDL_LIVE_PROPERTY));

  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_set_static_metadata(
      element, "Inference results as JSON", "Converter/Metadata/Video",
      "Gives a line of JSON for each frame, with what was found in it", TDL_ELEMENT_AUTHOR);
  gst_element_class_add_static_pad_template(element, &sink_template);
  gst_element_class_add_static_pad_template(element, &src_template);

  GstBaseTransformClass *base = GST_BASE_TRANSFORM_CLASS(class);
  base->start = start;
  base->stop = stop;
  base->sink_event = sink_event;
  base->query = on_query;
  base->transform_caps = transform_caps;
  base->set_caps = set_caps;
  base->propose_allocation = propose_allocation;
  base->generate_output = generate_output;
  base->transform = transform;
}

static void tdl_json_init(GstTidlJson *self) {}

gboolean tdl_json_register(GstPlugin *plugin) {
  GST_DEBUG_CATEGORY_INIT(json_debug, "tidljson", 0, "Inference results as JSON");
  return gst_element_register(plugin, "tidljson", GST_RANK_NONE, tdl_json_get_type());
}
