#include "encoder.h"

#include "elements.h"

#include <gst/video/video.h>
#include <string.h>

/* An MP4 file is otherwise useless until its index is written, which grows in memory meanwhile. */
#define FRAGMENTS "fragment-duration=400"

enum { MAX_CODECS = 5 };

typedef struct {
  const char *caps, *element, *settings, *after;
  const char *low_delay; /* Settings with which it holds no frame back. */
} Codec;

/* Each is set to a steady quality, since no bit rate suits all frame sizes. */
static const Codec x264 = {"", "x264enc",
                           "pass=qual quantizer=21 speed-preset=veryfast bitrate=50000", "",
                           "tune=zerolatency"};
static const Codec openh264 = {"", "openh264enc",
                               "name=openh264 qp-min=22 qp-max=26 bitrate=20000000 complexity=low",
                               "! h264parse", ""};
static const Codec mpeg4 = {"", "avenc_mpeg4", "pass=quant quantizer=3", "", ""};
static const Codec vp8 = {"", "vp8enc",
                          "deadline=1 cpu-used=4 target-bitrate=20000000 min-quantizer=8", "",
                          "lag-in-frames=0"};
static const Codec mjpeg = {",colorimetry=1:4:0:0", "jpegenc", "", "", ""};

struct TdlVideoFormat {
  const char *extension, *muxer;
  const char *low_delay;
  const Codec *codecs[MAX_CODECS]; /* Best first. */
};

static const TdlVideoFormat formats[] = {
    {".mp4", "mp4mux", FRAGMENTS, {&x264, &openh264, &mpeg4}},
    {".mov", "qtmux", FRAGMENTS, {&x264, &openh264, &mpeg4, &mjpeg}},
    {".mkv", "matroskamux", "", {&x264, &openh264, &vp8, &mpeg4, &mjpeg}},
    {".webm", "webmmux", "", {&vp8}},
    {".avi", "avimux", "", {&mjpeg}},
};

const TdlVideoFormat *tdl_video_format_find(const char *path) {
  const char *dot = strrchr(path, '.');
  for (gsize i = 0; dot && i < G_N_ELEMENTS(formats); i++) {
    if (g_ascii_strcasecmp(formats[i].extension, dot) == 0)
      return &formats[i];
  }
  return NULL;
}

char *tdl_video_format_list(void) {
  GString *list = g_string_new(NULL);
  for (gsize i = 0; i < G_N_ELEMENTS(formats); i++)
    g_string_append_printf(list, "%s%s", i ? ", " : "", formats[i].extension);
  return g_string_free(list, FALSE);
}

static gboolean exists(const char *factory) {
  g_autoptr(GstElementFactory) found = gst_element_factory_find(factory);
  return found != NULL;
}

static const Codec *find_codec(const TdlVideoFormat *format) {
  for (int i = 0; i < MAX_CODECS && format->codecs[i] && exists(format->muxer); i++) {
    const Codec *codec = format->codecs[i];
    if (exists(codec->element) && (codec != &openh264 || exists("h264parse")))
      return codec;
  }
  return NULL;
}

gboolean tdl_video_format_is_installed(const TdlVideoFormat *format) {
  return find_codec(format) != NULL;
}

/* A video file has one size, which encoders want even, and one frame rate. */
typedef struct {
  GstElement *size_filter;
  int fps_n, fps_d; /* 0 until the first caps. */
  GstClockTime next_time;
} Video;

static void pin_format(Video *video, const GstCaps *caps) {
  GstVideoInfo first;
  if (!gst_video_info_from_caps(&first, caps))
    return;
  video->fps_n = first.fps_n > 0 ? first.fps_n : TDL_USUAL_FRAME_RATE;
  video->fps_d = first.fps_n > 0 ? first.fps_d : 1;
  g_autoptr(GstCaps) size =
      gst_caps_new_simple("video/x-raw", "width", G_TYPE_INT, GST_ROUND_UP_2(first.width), "height",
                          G_TYPE_INT, GST_ROUND_UP_2(first.height), "pixel-aspect-ratio",
                          GST_TYPE_FRACTION, first.par_n, first.par_d, NULL);
  g_object_set(video->size_filter, "caps", size, NULL);
}

static GstPadProbeReturn keep_format(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Video *video = data;
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_CAPS)
    return GST_PAD_PROBE_OK;
  g_autoptr(GstEvent) event = info->data;
  GstCaps *caps;
  gst_event_parse_caps(event, &caps);
  if (video->fps_n == 0)
    pin_format(video, caps);
  g_autoptr(GstCaps) steady = gst_caps_copy(caps);
  gst_caps_set_simple(steady, "framerate", GST_TYPE_FRACTION, video->fps_n, video->fps_d, NULL);
  info->data = gst_event_new_caps(steady);
  return GST_PAD_PROBE_OK;
}

/* Muxers refuse a frame without a time, and hide a last one without a duration. Bare elementary
 * streams and cameras on the web give neither. */
static GstPadProbeReturn supply_time(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Video *video = data;
  GstBuffer *frame = info->data = gst_buffer_make_writable(info->data);
  if (!GST_BUFFER_PTS_IS_VALID(frame))
    GST_BUFFER_PTS(frame) = video->next_time;
  if (!GST_BUFFER_DURATION_IS_VALID(frame))
    GST_BUFFER_DURATION(frame) = gst_util_uint64_scale_int(GST_SECOND, video->fps_d, video->fps_n);
  video->next_time = GST_BUFFER_PTS(frame) + GST_BUFFER_DURATION(frame);
  return GST_PAD_PROBE_OK;
}

/* OpenH264 holds no frame back, and prints a false error when it is asked for one at the end. */
static GstPadProbeReturn pass_eos_by(GstPad *pad, GstPadProbeInfo *info, gpointer encoder) {
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_EOS)
    return GST_PAD_PROBE_OK;
  g_autoptr(GstPad) after = gst_element_get_static_pad(encoder, "src");
  gst_pad_push_event(after, info->data);
  return GST_PAD_PROBE_HANDLED;
}

static void prepare_video(GstElement *bin) {
  g_autoptr(GstElement) scaler = gst_bin_get_by_name(GST_BIN(bin), "scaler");
  g_autoptr(GstElement) filter = gst_bin_get_by_name(GST_BIN(bin), "size");
  g_autoptr(GstPad) pad = gst_element_get_static_pad(scaler, "sink");
  Video *video = g_new0(Video, 1);
  video->size_filter = filter;
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, keep_format, video, NULL);
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, supply_time, video, g_free);

  g_autoptr(GstElement) encoder = gst_bin_get_by_name(GST_BIN(bin), "openh264");
  g_autoptr(GstPad) before = encoder ? gst_element_get_static_pad(encoder, "sink") : NULL;
  if (before)
    gst_pad_add_probe(before, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, pass_eos_by, encoder, NULL);
}

static GstElement *parse_bin(const char *description, GError **error) {
  return gst_parse_bin_from_description_full(description, TRUE, NULL, GST_PARSE_FLAG_FATAL_ERRORS,
                                             error);
}

/* `rest` follows the codec in the bin's description. */
static GstElement *new_encoder(const TdlVideoFormat *format, gboolean is_low_delay,
                               const char *rest, GError **error) {
  const Codec *codec = find_codec(format);
  if (!codec) {
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN,
                "no encoder for %s is installed", format->extension);
    return NULL;
  }
  g_autofree char *description = g_strdup_printf(
      "videoscale name=scaler ! capsfilter name=size ! videoconvert ! video/x-raw,format=I420%s "
      "! %s %s %s %s %s",
      codec->caps, codec->element, codec->settings, is_low_delay ? codec->low_delay : "",
      codec->after, rest);
  GstElement *bin = parse_bin(description, error);
  if (bin)
    prepare_video(bin);
  return bin;
}

GstElement *tdl_encoder_new(const TdlVideoFormat *format, gboolean may_be_cut, GError **error) {
  g_autofree char *muxer =
      g_strdup_printf("! %s name=muxer %s", format->muxer, may_be_cut ? format->low_delay : "");
  return new_encoder(format, may_be_cut, muxer, error);
}

GstElement *tdl_encoder_new_for_packets(GError **error) {
  return new_encoder(tdl_video_format_find(".mp4"), TRUE,
                     "! capsfilter caps=\"video/x-h264,stream-format=avc;video/mpeg\"", error);
}

GstElement *tdl_muxer_new(const char *parser, GError **error) {
  g_autofree char *description =
      g_strdup_printf("%s ! mp4mux name=muxer " FRAGMENTS, parser ? parser : "identity");
  return parse_bin(description, error);
}

void tdl_encoder_start(GstElement *bin, GstPad *input, GstPad *output, GstCaps *caps) {
  g_autoptr(GstPad) sink = gst_element_get_static_pad(bin, "sink");
  g_autoptr(GstPad) src = gst_element_get_static_pad(bin, "src");
  gst_pad_set_active(input, TRUE);
  gst_pad_set_active(output, TRUE);
  gst_pad_link_full(input, sink, GST_PAD_LINK_CHECK_NOTHING);
  gst_pad_link_full(src, output, GST_PAD_LINK_CHECK_NOTHING);
  gst_element_set_state(bin, GST_STATE_PLAYING);

  GstSegment times;
  gst_segment_init(&times, GST_FORMAT_TIME);
  gst_pad_push_event(input, gst_event_new_stream_start("segment"));
  gst_pad_push_event(input, gst_event_new_caps(caps));
  gst_pad_push_event(input, gst_event_new_segment(&times));
}
