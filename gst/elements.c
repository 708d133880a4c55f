#include "elements.h"

gboolean tdl_caps_get_size(const GstCaps *caps, int *width, int *height) {
  const GstStructure *video = gst_caps_get_structure(caps, 0);
  return gst_structure_get_int(video, "width", width) &&
         gst_structure_get_int(video, "height", height) && *width > 0 && *height > 0;
}

gboolean tdl_event_ends_scene(const GstEvent *event) {
  const GstEventType type = GST_EVENT_TYPE(event);
  return type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START ||
         type == GST_EVENT_SEGMENT_DONE;
}

char **tdl_split_labels(const char *text) {
  if (!text || !*text)
    return NULL;
  char **labels = g_strsplit(text, ",", -1);
  for (char **label = labels; *label; label++)
    g_strstrip(*label);
  return labels;
}

void tdl_element_class_add_filter_pads(GstElementClass *class, const char *caps_text) {
  g_autoptr(GstCaps) caps = gst_caps_from_string(caps_text);
  gst_element_class_add_pad_template(
      class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(
      class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
}
