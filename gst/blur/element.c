/* tidlblur: makes chosen objects, or all but them, unrecognisable. */
#include "classes.h"
#include "elements.h"
#include "frame_timer.h"
#include "packets.h"
#include "painter.h"
#include "picture.h"
#include "values.h"

#include <gst/base/base.h>

GST_DEBUG_CATEGORY_STATIC(blur_debug);
#define GST_CAT_DEFAULT blur_debug

G_DECLARE_FINAL_TYPE(GstTidlBlur, tdl_blur, TDL, BLUR, GstBaseTransform)

enum { PROP_OBJECT_CLASS = 1, PROP_BACKGROUND, PROP_SHAPE, PROP_MARGIN, PROP_HOLD_TIME, N_PROPS };

struct _GstTidlBlur {
  GstBaseTransform parent;
  /* Under the object lock. */
  GValue values[N_PROPS];
  gboolean has_changed;
  /* The streaming thread's. */
  GstVideoInfo info;
  TdlBlurRules rules;
  TdlCover cover;
  TdlFrameTimer timer;
  char *last_cause; /* Of the last warning. */
};

G_DEFINE_TYPE(GstTidlBlur, tdl_blur, GST_TYPE_BASE_TRANSFORM)

static void mark_changed(GstTidlBlur *self) {
  GST_OBJECT_LOCK(self);
  self->has_changed = TRUE;
  GST_OBJECT_UNLOCK(self);
}

/* A model may skip the very first frames, and would then pass for a cascade without objects. */
static void find_frame_models(GstTidlBlur *self) {
  g_autoptr(GstQuery) query = gst_query_new_custom(
      GST_QUERY_CUSTOM, gst_structure_new(TDL_FRAME_MODELS_QUERY, "elements", G_TYPE_HASH_TABLE,
                                          self->cover.frame_models, NULL));
  gst_pad_peer_query(self->parent.sinkpad, query);
}

static gboolean set_caps(GstBaseTransform *base, GstCaps *in, GstCaps *out) {
  GstTidlBlur *self = TDL_BLUR(base);
  if (!gst_video_info_from_caps(&self->info, in))
    return FALSE;
  tdl_video_info_keep_range(&self->info, in);
  tdl_frame_timer_set_caps(&self->timer, in);
  tdl_cover_forget(&self->cover);
  self->cover.has_other_decoder = FALSE;
  find_frame_models(self);
  mark_changed(self);
  return TRUE;
}

static gboolean sink_event(GstBaseTransform *base, GstEvent *event) {
  if (tdl_event_ends_scene(event))
    tdl_cover_forget(&TDL_BLUR(base)->cover);
  return GST_BASE_TRANSFORM_CLASS(tdl_blur_parent_class)->sink_event(base, event);
}

static gboolean answer_lost_class(GstTidlBlur *self, GstQuery *query) {
  GST_OBJECT_LOCK(self);
  g_auto(GStrv) classes = tdl_split_labels(g_value_get_string(&self->values[PROP_OBJECT_CLASS]));
  GST_OBJECT_UNLOCK(self);
  return tdl_lost_class_query_answer(query, self->parent.sinkpad, classes);
}

/* The camera's own stream shows what this hides. */
static gboolean on_query(GstBaseTransform *base, GstPadDirection direction, GstQuery *query) {
  if (tdl_query_has_name(query, TDL_BLUR_QUERY) ||
      (tdl_query_is_for_lost_class(query) && answer_lost_class(TDL_BLUR(base), query)))
    return TRUE;
  return !tdl_query_has_name(query, TDL_PACKETS_QUERY) &&
         GST_BASE_TRANSFORM_CLASS(tdl_blur_parent_class)->query(base, direction, query);
}

/* A class that no model has would hide nothing, so that is an error. */
static gboolean read_rules(GstTidlBlur *self) {
  GST_OBJECT_LOCK(self);
  const gboolean has_changed = self->has_changed;
  if (has_changed) {
    const GValue *values = self->values;
    g_strfreev(self->rules.classes);
    self->rules = (TdlBlurRules){
        tdl_split_labels(g_value_get_string(&values[PROP_OBJECT_CLASS])),
        g_value_get_enum(&values[PROP_SHAPE]), g_value_get_boolean(&values[PROP_BACKGROUND]),
        g_value_get_double(&values[PROP_MARGIN]),
        (GstClockTime)(g_value_get_double(&values[PROP_HOLD_TIME]) * GST_SECOND)};
  }
  self->has_changed = FALSE;
  GST_OBJECT_UNLOCK(self);
  if (!has_changed || tdl_classes_check_upstream(self->parent.sinkpad, self->rules.classes))
    return TRUE;
  mark_changed(self);
  return FALSE;
}

static GstFlowReturn transform_ip(GstBaseTransform *base, GstBuffer *buffer) {
  GstTidlBlur *self = TDL_BLUR(base);
  if (!read_rules(self))
    return GST_FLOW_ERROR;
  const TdlPacketsMeta *packets = tdl_packets_find(buffer);
  if (packets)
    gst_buffer_remove_meta(buffer, (GstMeta *)&packets->meta);
  const GstClockTime time = tdl_frame_timer_stamp(&self->timer, GST_BUFFER_PTS(buffer));
  g_autoptr(TdlMeta) meta = tdl_meta_read(buffer, self->info.width, self->info.height);
  const char *cause;
  g_autoptr(GArray) patches = tdl_cover_choose(&self->cover, meta, time, &self->rules, &cause);
  if (cause && g_strcmp0(cause, self->last_cause) != 0) {
    g_free(self->last_cause);
    self->last_cause = g_strdup(cause);
    GST_ELEMENT_WARNING(self, RESOURCE, SETTINGS, ("Whole frames are hidden: %s", cause), (NULL));
  }
  if (patches)
    GST_DEBUG_OBJECT(self, "%" GST_TIME_FORMAT ": %u patches", GST_TIME_ARGS(time), patches->len);
  else
    GST_DEBUG_OBJECT(self, "%" GST_TIME_FORMAT " is hidden whole", GST_TIME_ARGS(time));
  if (patches && patches->len == 0 && !self->rules.background)
    return GST_FLOW_OK;
  TdlCanvas canvas;
  if (!tdl_canvas_open(&canvas, &self->info, buffer)) {
    GST_ELEMENT_ERROR(self, STREAM, FAILED, ("Cannot blur a frame: " TDL_CANVAS_CAUSES), (NULL));
    return GST_FLOW_ERROR;
  }
  tdl_blur_paint(&canvas, patches, &self->rules);
  tdl_canvas_close(&canvas);
  return GST_FLOW_OK;
}

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  GST_OBJECT_LOCK(object);
  tdl_values_set(TDL_BLUR(object)->values, id, value);
  TDL_BLUR(object)->has_changed = TRUE;
  GST_OBJECT_UNLOCK(object);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  GST_OBJECT_LOCK(object);
  g_value_copy(&TDL_BLUR(object)->values[id], value);
  GST_OBJECT_UNLOCK(object);
}

static void finalize(GObject *object) {
  GstTidlBlur *self = TDL_BLUR(object);
  tdl_values_clear(self->values, G_N_ELEMENTS(self->values));
  g_strfreev(self->rules.classes);
  tdl_cover_clear(&self->cover);
  g_free(self->last_cause);
  G_OBJECT_CLASS(tdl_blur_parent_class)->finalize(object);
}

static void install_properties(GObjectClass *object) {
  static const GEnumValue shapes[] = {
      {TDL_BLUR_BOX, "Its box", "box"},
      {TDL_BLUR_MASK, "Its mask, if it has one", "mask"},
      {0},
  };
  const GParamFlags flags = TDL_LIVE_PROPERTY | G_PARAM_CONSTRUCT;
  GParamSpec *specs[N_PROPS] = {
      [PROP_OBJECT_CLASS] =
          g_param_spec_string("object-class", "Object class",
                              "A comma list of the labels to hide (unset: all)", NULL, flags),
      [PROP_BACKGROUND] = g_param_spec_boolean(
          "background", "Background", "Hide all but those objects, by their matte, mask or box",
          FALSE, flags),
      [PROP_SHAPE] = g_param_spec_enum("shape", "Shape", "What is hidden of an object",
                                       g_enum_register_static("GstTidlBlurShape", shapes),
                                       TDL_BLUR_BOX, flags),
      [PROP_MARGIN] = g_param_spec_double("margin", "Margin",
                                          "Room around an object, as a share of its shorter side",
                                          0, 10, 0.15, flags),
      [PROP_HOLD_TIME] = g_param_spec_double(
          "hold-time", "Hold time", "Seconds for which the place of a missed object stays hidden",
          0, 3600, 1, flags),
  };
  g_object_class_install_properties(object, N_PROPS, specs);
}

static void tdl_blur_class_init(GstTidlBlurClass *class) {
  GObjectClass *object = G_OBJECT_CLASS(class);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  install_properties(object);

  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_set_static_metadata(element, "Privacy blur", "Filter/Effect/Video",
                                        "Makes chosen objects, or all but them, unrecognisable",
                                        TDL_ELEMENT_AUTHOR);
  tdl_element_class_add_filter_pads(element, TDL_VIDEO_CAPS);

  GstBaseTransformClass *base = GST_BASE_TRANSFORM_CLASS(class);
  base->set_caps = set_caps;
  base->sink_event = sink_event;
  base->query = on_query;
  base->transform_ip = transform_ip;
}

static void tdl_blur_init(GstTidlBlur *self) {
  tdl_cover_init(&self->cover);
}

gboolean tdl_blur_register(GstPlugin *plugin) {
  GST_DEBUG_CATEGORY_INIT(blur_debug, "tidlblur", 0, "Privacy blur");
  return gst_element_register(plugin, "tidlblur", GST_RANK_NONE, tdl_blur_get_type());
}
