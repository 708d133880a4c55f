/* What the plugin's elements have in common. */
#pragma once

#include <gst/video/video.h>

/* The formats that tidlinfer reads and tidloverlay draws on. The rarer and the deeper ones have a
 * structure of their own, so that a source that offers everything gives one of the first. */
#define TDL_VIDEO_CAPS \
  GST_VIDEO_CAPS_MAKE(TDL_VIDEO_FORMATS) "; " GST_VIDEO_CAPS_MAKE(TDL_MORE_VIDEO_FORMATS)
#define TDL_VIDEO_FORMATS                                                                      \
  "{ NV12, NV21, I420, YV12, Y42B, Y444, YUY2, UYVY, RGB, BGR, RGBx, BGRx, xRGB, xBGR, RGBA, " \
  "BGRA, ARGB, ABGR, GRAY8 }"
#define TDL_MORE_VIDEO_FORMATS                                                                     \
  "{ P010_10LE, I420_10LE, I422_10LE, Y444_10LE, Y210, P012_LE, I420_12LE, I422_12LE, Y444_12LE, " \
  "P016_LE, NV16, NV24, Y41B, YVYU, A420, AYUV, VUYA, A420_10LE, A422_10LE, A444_10LE, GBR, "      \
  "GBRA, GBR_10LE, GBR_12LE, ARGB64, RGBA64_LE, RGBA64_BE, GRAY16_LE, GRAY16_BE }"

#define TDL_ELEMENT_AUTHOR "The tidlinfer project"

/* For elements that read only metas, wherever the pixels are. */
#define TDL_ANY_VIDEO_CAPS "video/x-raw(ANY)"

/* For video that has neither timestamps nor a rate. */
#define TDL_USUAL_FRAME_RATE 30

/* What a `max-age` property reads as while `max-time` is the limit. */
#define TDL_DEFAULT_MAX_AGE 30

/* Names the message, and the out-of-band event, that tell whether a camera is `up`; and the query
 * that only a source answers that will send them. */
#define TDL_CAMERA_STATUS "tidlsrc"

/* Asked downstream; tidlblur answers it. */
#define TDL_BLUR_QUERY "tidlinfer-blur"

/* Asked upstream. Each tidlinfer that looks at whole frames adds its name to the GHashTable in the
 * field `elements`. */
#define TDL_FRAME_MODELS_QUERY "tidlinfer-frame-models"

/* The flags of a property that may change at any time. */
#define TDL_LIVE_PROPERTY (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING)

typedef enum { TDL_LIVENESS_UNKNOWN, TDL_LIVE, TDL_NOT_LIVE } TdlLiveness;

gboolean tdl_caps_get_size(const GstCaps *caps, int *width, int *height);
/* Whether the frames after an event have nothing to do with those before it. */
gboolean tdl_event_ends_scene(const GstEvent *event);
/* Whether it is a custom query of that name. */
gboolean tdl_query_has_name(GstQuery *query, const char *name);
/* Whether an element beyond the pad answers such a query. */
gboolean tdl_pad_ask(GstPad *pad, const char *name);
/* Whether the source upstream is live. It is asked until it answers, which `known` then keeps. */
gboolean tdl_pad_is_live(GstPad *sink, TdlLiveness *known);
/* How long ago a live frame was captured, or 0 if that is not known. */
GTimeSpan tdl_frame_age(GstElement *element, const GstSegment *segment, GstClockTime pts);
/* Replaces `password` with the first line of a `password-file`, if `path` names one. */
gboolean tdl_read_password(const char *path, char **password, GError **error);
/* Gives the system the memory that a codec has left behind. */
void tdl_release_free_memory(void);
/* Adds templates for a sink and a source pad with the same caps. */
void tdl_element_class_add_filter_pads(GstElementClass *class, const char *caps_text);

gboolean tdl_blur_register(GstPlugin *plugin);
gboolean tdl_events_register(GstPlugin *plugin);
gboolean tdl_infer_register(GstPlugin *plugin);
gboolean tdl_json_register(GstPlugin *plugin);
gboolean tdl_mqtt_sink_register(GstPlugin *plugin);
gboolean tdl_overlay_register(GstPlugin *plugin);
gboolean tdl_photo_dec_register(GstPlugin *plugin);
gboolean tdl_record_sink_register(GstPlugin *plugin);
gboolean tdl_source_register(GstPlugin *plugin);
gboolean tdl_sqlite_sink_register(GstPlugin *plugin);
gboolean tdl_track_register(GstPlugin *plugin);
gboolean tdl_zones_register(GstPlugin *plugin);
