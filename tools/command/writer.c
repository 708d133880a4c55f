#include "writer.h"

#include "elements.h"

#include <string.h>

/* Each is set to a steady quality, since no bit rate suits all frame sizes. */
#define X264 "x264enc pass=qual quantizer=21 speed-preset=veryfast bitrate=50000"
#define OPENH264 "openh264enc qp-min=22 qp-max=26 bitrate=20000000 complexity=low ! h264parse"
#define MPEG4 "avenc_mpeg4 pass=quant quantizer=3"
#define VP8 "vp8enc deadline=1 cpu-used=4 target-bitrate=20000000 min-quantizer=8"
#define MJPEG "video/x-raw,colorimetry=1:4:0:0 ! jpegenc"

enum { MAX_ENCODERS = 5, DEFAULT_FRAME_RATE = 30 };

typedef struct {
  const char *extension;
  const char *muxer;                  /* NULL for a picture. */
  const char *encoders[MAX_ENCODERS]; /* Best first. */
} Format;

static const Format formats[] = {
    {"png", NULL, {"pngenc compression-level=3"}},
    {"jpg", NULL, {"jpegenc quality=92"}},
    {"jpeg", NULL, {"jpegenc quality=92"}},
    {"webp", NULL, {"webpenc"}},
    {"mp4", "mp4mux", {X264, OPENH264, MPEG4}},
    {"mov", "qtmux", {X264, OPENH264, MPEG4, MJPEG}},
    {"mkv", "matroskamux", {X264, OPENH264, VP8, MPEG4, MJPEG}},
    {"webm", "webmmux", {VP8}},
    {"avi", "avimux", {MJPEG}},
};

static const Format *find_format(const char *path) {
  g_autofree char *extension = extension_of(path);
  for (gsize i = 0; i < G_N_ELEMENTS(formats); i++) {
    if (strcmp(formats[i].extension, extension) == 0)
      return &formats[i];
  }
  return NULL;
}

static gboolean is_installed(const char *chain) {
  g_auto(GStrv) parts = g_strsplit(chain, " ! ", -1);
  for (char **part = parts; *part; part++) {
    g_autofree char *factory = g_strndup(*part, strcspn(*part, " "));
    if (!g_str_has_prefix(factory, "video/") && !elements_exist(factory))
      return FALSE;
  }
  return TRUE;
}

static const char *find_encoder(const Format *format) {
  for (int i = 0; i < MAX_ENCODERS && format->encoders[i]; i++) {
    if (is_installed(format->encoders[i]) && (!format->muxer || elements_exist(format->muxer)))
      return format->encoders[i];
  }
  return NULL;
}

gboolean writer_knows_extension(const char *path) {
  return find_format(path) != NULL;
}

gboolean writer_check(const char *path, const Input *input, GError **error) {
  const Format *format = find_format(path);
  if (!format) {
    g_autoptr(GString) known = g_string_new(NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(formats); i++)
      g_string_append_printf(known, ".%s, ", formats[i].extension);
    return usage_error(error, "the output %s must end in %sor in / for a folder", path, known->str);
  }
  if (format->muxer && input->kind == INPUT_PHOTO)
    return usage_error(error, "%s is a photo, so its output must be a picture, such as a .png",
                       input->shown);
  if (!find_encoder(format)) {
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN,
                "cannot write %s: no encoder for .%s is installed; install GStreamer's good, bad "
                "and libav plugins, or choose another extension",
                path, format->extension);
    return FALSE;
  }
  return TRUE;
}

const char *writer_choose_extension(const Input *input) {
  if (input->kind == INPUT_PHOTO)
    return g_strcmp0(input->photo.decoder, "jpegdec") == 0 ? "jpg" : "png";
  return find_encoder(find_format(".mp4")) ? "mp4" : "mkv";
}

static GstPadProbeReturn keep_first_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  guint64 *frames = data;
  return (*frames)++ == 0 ? GST_PAD_PROBE_OK : GST_PAD_PROBE_DROP;
}

/* Muxers refuse frames without a time, which a bare elementary stream gives. */
static GstPadProbeReturn supply_time(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  GstClockTime *next = data;
  GstBuffer *frame = info->data;
  if (!GST_BUFFER_PTS_IS_VALID(frame)) {
    info->data = frame = gst_buffer_make_writable(frame);
    GST_BUFFER_PTS(frame) = *next;
    GST_BUFFER_DURATION(frame) = GST_SECOND / DEFAULT_FRAME_RATE;
  }
  *next = GST_BUFFER_PTS(frame) + GST_SECOND / DEFAULT_FRAME_RATE;
  return GST_PAD_PROBE_OK;
}

/* A video file has one size, and encoders want it even. */
static GstPadProbeReturn pin_size(GstPad *pad, GstPadProbeInfo *info, gpointer filter) {
  GstCaps *caps;
  GstVideoInfo video;
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_CAPS)
    return GST_PAD_PROBE_OK;
  gst_event_parse_caps(info->data, &caps);
  if (gst_video_info_from_caps(&video, caps)) {
    g_autoptr(GstCaps) size = gst_caps_new_simple(
        "video/x-raw", "width", G_TYPE_INT, GST_ROUND_UP_2(video.width), "height", G_TYPE_INT,
        GST_ROUND_UP_2(video.height), "pixel-aspect-ratio", GST_TYPE_FRACTION, video.par_n,
        video.par_d, NULL);
    g_object_set(filter, "caps", size, NULL);
  }
  return GST_PAD_PROBE_REMOVE;
}

static void prepare_video(GstElement *bin) {
  g_autoptr(GstElement) scaler = gst_bin_get_by_name(GST_BIN(bin), "scaler");
  g_autoptr(GstElement) filter = gst_bin_get_by_name(GST_BIN(bin), "size");
  g_autoptr(GstPad) pad = gst_element_get_static_pad(scaler, "sink");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, pin_size, filter, NULL);
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, supply_time, g_new0(GstClockTime, 1), g_free);
}

/* The frame is converted before it is drawn on, so that a grey one gets coloured boxes too. */
static char *describe_chain(const Format *format) {
  const char *sink = "filesink name=file async=false buffer-mode=unbuffered";
  if (!format->muxer)
    return g_strdup_printf("videoconvert ! video/x-raw,format=RGB ! tidloverlay ! %s ! %s",
                           find_encoder(format), sink);
  return g_strdup_printf("queue max-size-buffers=4 max-size-bytes=0 max-size-time=0 ! videoconvert "
                         "! video/x-raw,format=I420 ! tidloverlay ! videoscale name=scaler "
                         "! capsfilter name=size ! videoconvert ! %s ! %s ! %s",
                         find_encoder(format), format->muxer, sink);
}

GstElement *writer_add(GstElement *pipeline, const char *path, GError **error) {
  const Format *format = find_format(path);
  g_autofree char *description = describe_chain(format);
  GstElement *bin = elements_add_chain(pipeline, description, error);
  if (!bin)
    return NULL;
  g_autoptr(GstElement) file = gst_bin_get_by_name(GST_BIN(bin), "file");
  g_object_set(file, "location", path, NULL);
  if (format->muxer) {
    prepare_video(bin);
  } else {
    g_autoptr(GstPad) pad = gst_element_get_static_pad(bin, "sink");
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, keep_first_frame, g_new0(guint64, 1), g_free);
  }
  return bin;
}
