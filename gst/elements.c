#include "elements.h"

#include <gio/gio.h>
#include <malloc.h>
#include <string.h>

/* As many as MQTT can carry. */
#define MAX_PASSWORD_BYTES G_MAXUINT16
/* A frame that seems older was not stamped by the pipeline's clock. */
#define MAX_FRAME_AGE (60 * GST_SECOND)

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

gboolean tdl_query_has_name(GstQuery *query, const char *name) {
  const GstStructure *fields = gst_query_get_structure(query);
  return GST_QUERY_TYPE(query) == GST_QUERY_CUSTOM && fields &&
         gst_structure_has_name(fields, name);
}

gboolean tdl_pad_ask(GstPad *pad, const char *name) {
  g_autoptr(GstQuery) query = gst_query_new_custom(GST_QUERY_CUSTOM, gst_structure_new_empty(name));
  return gst_pad_peer_query(pad, query);
}

gboolean tdl_pad_is_live(GstPad *sink, TdlLiveness *known) {
  g_autoptr(GstQuery) query = *known == TDL_LIVENESS_UNKNOWN ? gst_query_new_latency() : NULL;
  if (query && gst_pad_peer_query(sink, query)) {
    gboolean is_live;
    gst_query_parse_latency(query, &is_live, NULL, NULL);
    *known = is_live ? TDL_LIVE : TDL_NOT_LIVE;
  }
  return *known == TDL_LIVE;
}

GTimeSpan tdl_frame_age(GstElement *element, const GstSegment *segment, GstClockTime pts) {
  const GstClockTime now = gst_element_get_current_running_time(element);
  const GstClockTime then = segment->format == GST_FORMAT_TIME
                                ? gst_segment_to_running_time(segment, GST_FORMAT_TIME, pts)
                                : GST_CLOCK_TIME_NONE;
  return GST_CLOCK_TIME_IS_VALID(now) && then <= now && now - then <= MAX_FRAME_AGE
             ? (GTimeSpan)GST_TIME_AS_USECONDS(now - then)
             : 0;
}

gboolean tdl_read_password(const char *path, char **password, GError **error) {
  if (!path || !*path)
    return TRUE;
  g_autoptr(GFile) file = g_file_new_for_path(path);
  g_autoptr(GFileInputStream) stream = g_file_read(file, NULL, error);
  g_autofree char *text = g_malloc0(MAX_PASSWORD_BYTES + 2);
  gsize size;
  if (!stream || !g_input_stream_read_all(G_INPUT_STREAM(stream), text, MAX_PASSWORD_BYTES + 1,
                                          &size, NULL, error)) {
    g_prefix_error(error, "password-file: ");
    return FALSE;
  }
  const char *line = g_str_has_prefix(text, "\ufeff") ? text + strlen("\ufeff") : text;
  g_free(*password);
  *password = g_strndup(line, strcspn(line, "\r\n"));
  if (!**password)
    g_set_error(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS,
                "the first line of password-file is empty");
  return **password != '\0';
}

void tdl_element_class_add_filter_pads(GstElementClass *class, const char *caps_text) {
  g_autoptr(GstCaps) caps = gst_caps_from_string(caps_text);
  gst_element_class_add_pad_template(
      class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(
      class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
}

/* glibc would keep it in the arena of the codec's thread, and the next codec gets another arena. */
void tdl_release_free_memory(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}
