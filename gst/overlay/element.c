/* tidloverlay: draws findings on their frame. It is no GstVideoFilter, which would map every frame
 * for writing and so copy a shared one even when there is nothing to draw. */
#include "elements.h"
#include "painter.h"
#include "picture.h"

#include <gst/base/base.h>

#define GST_CAT_DEFAULT tdl_overlay_debug

G_DECLARE_FINAL_TYPE(GstTidlOverlay, tdl_overlay, TDL, OVERLAY, GstBaseTransform)

struct _GstTidlOverlay {
  GstBaseTransform parent;
  /* Under the object lock. */
  TdlStyle style;
  gboolean hold;
  /* The streaming thread's. */
  GstVideoInfo info;
  TdlScene scene;
  TdlTextCache *texts;
};

G_DEFINE_TYPE(GstTidlOverlay, tdl_overlay, GST_TYPE_BASE_TRANSFORM)

enum {
  PROP_SHOW_LABELS = 1,
  PROP_SHOW_SCORES,
  PROP_LINE_WIDTH,
  PROP_FONT_SIZE,
  PROP_MASK_OPACITY,
  PROP_HOLD,
  PROP_SHOW_ZONES,
};

static gboolean stop(GstBaseTransform *base) {
  tdl_scene_forget(&TDL_OVERLAY(base)->scene);
  return TRUE;
}

static gboolean set_caps(GstBaseTransform *base, GstCaps *in, GstCaps *out) {
  GST_DEBUG_OBJECT(base, "drawing on %" GST_PTR_FORMAT, in);
  GstVideoInfo *info = &TDL_OVERLAY(base)->info;
  if (!gst_video_info_from_caps(info, in))
    return FALSE;
  tdl_video_info_keep_range(info, in);
  return TRUE;
}

static gboolean sink_event(GstBaseTransform *base, GstEvent *event) {
  if (tdl_event_ends_scene(event)) {
    GST_DEBUG_OBJECT(base, "forgetting held results at %s", GST_EVENT_TYPE_NAME(event));
    tdl_scene_forget(&TDL_OVERLAY(base)->scene);
  }
  return GST_BASE_TRANSFORM_CLASS(tdl_overlay_parent_class)->sink_event(base, event);
}

static GstFlowReturn transform_ip(GstBaseTransform *base, GstBuffer *buffer) {
  GstTidlOverlay *self = TDL_OVERLAY(base);
  GST_OBJECT_LOCK(self);
  const TdlStyle style = self->style;
  const gboolean hold = self->hold;
  GST_OBJECT_UNLOCK(self);

  if (!hold)
    tdl_scene_forget(&self->scene);
  if (!tdl_scene_update(&self->scene, buffer, self->info.width, self->info.height,
                        style.show_zones)) {
    GST_DEBUG_OBJECT(self, "%" GST_TIME_FORMAT ": nothing to draw",
                     GST_TIME_ARGS(GST_BUFFER_PTS(buffer)));
    return GST_FLOW_OK;
  }
  GST_DEBUG_OBJECT(
      self, "%" GST_TIME_FORMAT ": drawing %u objects, %u segments and %u shapes%s",
      GST_TIME_ARGS(GST_BUFFER_PTS(buffer)), self->scene.objects->len, self->scene.segments->len,
      self->scene.shapes->len,
      gst_buffer_is_all_memory_writable(buffer) ? "" : " on a copy, since the pixels are shared");

  TdlCanvas canvas;
  if (!tdl_canvas_open(&canvas, &self->info, buffer)) {
    GST_ELEMENT_ERROR(self, STREAM, FAILED, ("Cannot draw on a frame: " TDL_CANVAS_CAUSES), (NULL));
    return GST_FLOW_ERROR;
  }
  tdl_paint_scene(&canvas, &self->scene, &style, self->texts);
  tdl_canvas_close(&canvas);
  return GST_FLOW_OK;
}

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  GstTidlOverlay *self = TDL_OVERLAY(object);
  GST_OBJECT_LOCK(self);
  switch (id) {
  case PROP_SHOW_LABELS:
    self->style.show_labels = g_value_get_boolean(value);
    break;
  case PROP_SHOW_SCORES:
    self->style.show_scores = g_value_get_boolean(value);
    break;
  case PROP_SHOW_ZONES:
    self->style.show_zones = g_value_get_boolean(value);
    break;
  case PROP_LINE_WIDTH:
    self->style.line_width = g_value_get_int(value);
    break;
  case PROP_FONT_SIZE:
    self->style.font_size = g_value_get_int(value);
    break;
  case PROP_MASK_OPACITY:
    self->style.mask_opacity = g_value_get_double(value);
    break;
  case PROP_HOLD:
    self->hold = g_value_get_boolean(value);
    break;
  default:
    G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
  GST_OBJECT_UNLOCK(self);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  GstTidlOverlay *self = TDL_OVERLAY(object);
  GST_OBJECT_LOCK(self);
  switch (id) {
  case PROP_SHOW_LABELS:
    g_value_set_boolean(value, self->style.show_labels);
    break;
  case PROP_SHOW_SCORES:
    g_value_set_boolean(value, self->style.show_scores);
    break;
  case PROP_SHOW_ZONES:
    g_value_set_boolean(value, self->style.show_zones);
    break;
  case PROP_LINE_WIDTH:
    g_value_set_int(value, self->style.line_width);
    break;
  case PROP_FONT_SIZE:
    g_value_set_int(value, self->style.font_size);
    break;
  case PROP_MASK_OPACITY:
    g_value_set_double(value, self->style.mask_opacity);
    break;
  case PROP_HOLD:
    g_value_set_boolean(value, self->hold);
    break;
  default:
    G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
  GST_OBJECT_UNLOCK(self);
}

static void finalize(GObject *object) {
  GstTidlOverlay *self = TDL_OVERLAY(object);
  tdl_scene_clear(&self->scene);
  tdl_text_cache_free(self->texts);
  G_OBJECT_CLASS(tdl_overlay_parent_class)->finalize(object);
}

static void install_properties(GObjectClass *object) {
  const GParamFlags flags = TDL_LIVE_PROPERTY | G_PARAM_CONSTRUCT;
  GParamSpec *specs[] = {
      [PROP_SHOW_LABELS] = g_param_spec_boolean("show-labels", "Show labels",
                                                "Write labels, track ids and scores", TRUE, flags),
      [PROP_SHOW_SCORES] = g_param_spec_boolean("show-scores", "Show scores",
                                                "Write the score after a label", TRUE, flags),
      [PROP_SHOW_ZONES] = g_param_spec_boolean(
          "show-zones", "Show zones", "Draw the zones and lines of tidlzones, with their counts",
          TRUE, flags),
      [PROP_LINE_WIDTH] = g_param_spec_int(
          "line-width", "Line width", "In pixels; 0 follows the frame's size", 0, 100, 0, flags),
      [PROP_FONT_SIZE] = g_param_spec_int(
          "font-size", "Font size", "In pixels; 0 follows the frame's size", 0, 500, 0, flags),
      [PROP_MASK_OPACITY] =
          g_param_spec_double("mask-opacity", "Mask opacity",
                              "Of masks, segments and maps; 0 leaves them out", 0, 1, 0.45, flags),
      [PROP_HOLD] = g_param_spec_boolean(
          "hold", "Hold", "Draw the last results again on frames that were not inferred", TRUE,
          flags),
  };
  for (guint id = 1; id < G_N_ELEMENTS(specs); id++)
    g_object_class_install_property(object, id, specs[id]);
}

static void tdl_overlay_class_init(GstTidlOverlayClass *class) {
  GObjectClass *object = G_OBJECT_CLASS(class);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  install_properties(object);

  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_set_static_metadata(
      element, "Inference overlay", "Filter/Editor/Video",
      "Draws boxes, labels, track ids, keypoints, masks, maps, text and zones on the video",
      TDL_ELEMENT_AUTHOR);
  tdl_element_class_add_filter_pads(element, TDL_VIDEO_CAPS);

  GstBaseTransformClass *base = GST_BASE_TRANSFORM_CLASS(class);
  base->stop = stop;
  base->set_caps = set_caps;
  base->sink_event = sink_event;
  base->transform_ip = transform_ip;
}

static void tdl_overlay_init(GstTidlOverlay *self) {
  tdl_scene_init(&self->scene);
  self->texts = tdl_text_cache_new();
}

gboolean tdl_overlay_register(GstPlugin *plugin) {
  GST_DEBUG_CATEGORY_INIT(tdl_overlay_debug, "tidloverlay", 0, "Inference overlay");
  return gst_element_register(plugin, "tidloverlay", GST_RANK_NONE, tdl_overlay_get_type());
}
