#include "reader.h"

#include "decoder.h"
#include "early_error.h"
#include "parts.h"

#include <string.h>

/* Most USB cameras give their large sizes at a useful rate only as Motion JPEG. */
#define SMOOTH ",width=[1,1920],height=[1,1200],framerate=[15/1,60/1]"
#define DEVICE_CAPS "video/x-raw" SMOOTH ";image/jpeg" SMOOTH
/* Left to itself, a camera module may give Bayer data, or all of its sensor's pixels. */
#define MODULE_CAPS "video/x-raw,format={NV12,I420,YUY2,BGR,RGB},width=1280,height=720"
#define STATE "reader"

/* How long a packet that UDP has put out of order is waited for. */
enum { UDP_LATENCY_MS = 200 };

typedef struct {
  TdlSourceSettings *settings;
  TdlTransport transport;
  GstElement *plugger;
  int has_offer, is_multipart, is_playlist; /* Atomic. */
} Reader;

static void reader_free(gpointer data) {
  Reader *reader = data;
  tdl_source_settings_unref(reader->settings);
  g_free(reader);
}

/* Sound would cost bandwidth, and a camera's times would be moved to match it. */
static gboolean select_stream(GstElement *source, guint number, GstCaps *caps, Reader *reader) {
  const char *media = gst_structure_get_string(gst_caps_get_structure(caps, 0), "media");
  return g_strcmp0(media, "video") == 0 &&
         g_atomic_int_compare_and_exchange(&reader->has_offer, FALSE, TRUE);
}

static void set_up_rtsp(GstElement *source, Reader *reader) {
  /* rtspt:// and its like name their transport themselves. */
  const char *uri = reader->settings->uri;
  const gboolean over_tcp =
      reader->transport == TDL_TRANSPORT_TCP &&
      (gst_uri_has_protocol(uri, "rtsp") || gst_uri_has_protocol(uri, "rtsps"));
  if (over_tcp)
    gst_util_set_object_arg(G_OBJECT(source), "protocols", "tcp");
  g_object_set(source, "latency", over_tcp ? 0 : UDP_LATENCY_MS, NULL);
  /* The other modes mix the times of arrival into the camera's, and B-frames upset them. */
  gst_util_set_object_arg(G_OBJECT(source), "buffer-mode", "none");
  g_signal_connect(source, "select-stream", G_CALLBACK(select_stream), reader);
}

/* It repeats the address and the login. */
static GstPadProbeReturn drop_headers(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  return gst_event_has_name(info->data, "http-headers") ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

/* A jitter buffer would end a recording when its length has passed on the clock, and lose the
 * frames that are late. */
static GstPadProbeReturn hide_length(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_CAPS)
    return GST_PAD_PROBE_OK;
  g_autoptr(GstEvent) event = info->data;
  GstCaps *given;
  gst_event_parse_caps(event, &given);
  g_autoptr(GstCaps) caps = gst_caps_copy(given);
  gst_structure_remove_field(gst_caps_get_structure(caps, 0), "npt-stop");
  info->data = gst_event_new_caps(caps);
  return GST_PAD_PROBE_OK;
}

static void on_source_setup(GstElement *plugger, GstElement *source, Reader *reader) {
  const TdlSourceSettings *settings = reader->settings;
  if (settings->user && tdl_part_has_property(source, "user-pw"))
    g_object_set(source, "user-id", settings->user, "user-pw",
                 settings->password ? settings->password : "", NULL);
  if (strcmp(tdl_part_get_factory_name(source), "rtspsrc") == 0)
    set_up_rtsp(source, reader);
}

static void on_element_added(GstBin *bin, GstBin *parent, GstElement *element, Reader *reader) {
  if (strcmp(tdl_part_get_factory_name(element), "multipartdemux") == 0)
    g_atomic_int_set(&reader->is_multipart, TRUE);
  if (strcmp(tdl_part_get_factory_name(element), "rtpjitterbuffer") == 0) {
    g_autoptr(GstPad) sink = gst_element_get_static_pad(element, "sink");
    gst_pad_add_probe(sink, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, hide_length, NULL, NULL);
  }
  if (tdl_part_is(element, "Adaptive"))
    g_atomic_int_set(&reader->is_playlist, TRUE);
}

/* After an early error a decodebin keeps its pads until it is freed, which a message on the bus can
 * delay. uridecodebin would then remove pads of its own that are long gone. */
static void on_element_removed(GstBin *plugger, GstElement *element, gpointer data) {
  g_signal_handlers_disconnect_matched(element, G_SIGNAL_MATCH_ID | G_SIGNAL_MATCH_DATA,
                                       g_signal_lookup("pad-removed", GST_TYPE_ELEMENT), 0, NULL,
                                       NULL, plugger);
}

static GstElement *add_uri(GstElement *bin, TdlSourceSettings *settings, TdlDecoderOutput output,
                           TdlTransport transport, GError **error) {
  GstElement *plugger;
  GstElement *element = tdl_decoder_add(bin, "uridecodebin", output, &plugger, error);
  if (!element)
    return NULL;
  Reader *reader = g_new(Reader, 1);
  *reader = (Reader){tdl_source_settings_ref(settings), transport, plugger};
  g_object_set_data_full(G_OBJECT(element), STATE, reader, reader_free);
  g_object_set(plugger, "uri", settings->uri, NULL);
  g_signal_connect(plugger, "source-setup", G_CALLBACK(on_source_setup), reader);
  g_signal_connect(plugger, "deep-element-added", G_CALLBACK(on_element_added), reader);
  tdl_keep_early_errors(plugger);
  g_signal_connect(plugger, "element-removed", G_CALLBACK(on_element_removed), NULL);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(element, "src");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, drop_headers, NULL, NULL);
  return element;
}

/* NULL, for any format, if the device has none that is smooth or cannot be opened. */
static GstCaps *choose_device_caps(GstElement *camera) {
  g_autoptr(GstCaps) smooth = gst_caps_from_string(DEVICE_CAPS);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(camera, "src");
  gst_element_set_state(camera, GST_STATE_READY);
  g_autoptr(GstCaps) offered = gst_pad_query_caps(pad, NULL);
  gst_element_set_state(camera, GST_STATE_NULL);
  return gst_caps_can_intersect(offered, smooth) ? g_steal_pointer(&smooth) : NULL;
}

static GstElement *add_local(GstElement *bin, const TdlSourceSettings *settings, GError **error) {
  const gboolean is_device = settings->kind == TDL_LOCATION_DEVICE;
  GstElement *camera = tdl_part_add(bin, is_device ? "v4l2src" : "libcamerasrc", error);
  GstElement *filter = camera ? tdl_part_add(bin, "capsfilter", error) : NULL;
  if (!filter)
    return NULL;
  if (*settings->path)
    g_object_set(camera, is_device ? "device" : "camera-name", settings->path, NULL);
  g_autoptr(GstCaps) caps = settings->camera_caps ? gst_caps_ref(settings->camera_caps)
                            : is_device           ? choose_device_caps(camera)
                                                  : gst_caps_from_string(MODULE_CAPS);
  GST_DEBUG_OBJECT(camera, "asking for %" GST_PTR_FORMAT, caps);
  g_object_set(filter, "caps", caps, NULL);
  tdl_part_link(camera, filter);
  return filter;
}

GstElement *tdl_reader_add_file(GstElement *bin, TdlSourceSettings *settings, GError **error) {
  return add_uri(bin, settings, TDL_OUTPUT_UPRIGHT, TDL_TRANSPORT_TCP, error);
}

GstElement *tdl_reader_add_camera(GstElement *bin, TdlSourceSettings *settings,
                                  TdlTransport transport, GError **error) {
  return settings->kind == TDL_LOCATION_NETWORK
             ? add_uri(bin, settings, TDL_OUTPUT_PACKETS, transport, error)
             : add_local(bin, settings, error);
}

static gboolean has_length(GstElement *element, GstFormat format) {
  g_autoptr(GstPad) pad = element ? gst_element_get_static_pad(element, "src") : NULL;
  gint64 length = 0;
  return pad && gst_pad_query_duration(pad, format, &length) && length > 0;
}

/* A live playlist has a size too, and some Motion JPEG cameras claim a huge one. */
TdlDelivery tdl_reader_get_delivery(GstElement *element) {
  Reader *reader = g_object_get_data(G_OBJECT(element), STATE);
  if (!reader || g_atomic_int_get(&reader->is_multipart))
    return TDL_DELIVERY_LIVE;
  if (g_atomic_int_get(&reader->is_playlist))
    return has_length(element, GST_FORMAT_TIME) ? TDL_DELIVERY_DOWNLOAD : TDL_DELIVERY_PLAYLIST;
  g_autoptr(GstElement) source = NULL;
  g_object_get(reader->plugger, "source", &source, NULL);
  return has_length(source, GST_FORMAT_BYTES) ? TDL_DELIVERY_DOWNLOAD : TDL_DELIVERY_LIVE;
}

gboolean tdl_reader_has_offer(GstElement *element) {
  Reader *reader = g_object_get_data(G_OBJECT(element), STATE);
  return reader && g_atomic_int_get(&reader->has_offer);
}
