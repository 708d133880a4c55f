#include "run/writer.h"

#include "elements.h"
#include "properties.h"
#include "record/archive.h"
#include "record/encoder.h"

#include <string.h>
#include <sys/stat.h>

#define RECORDER "tidlrecordsink"
#define FILE_SINK "filesink name=file async=false buffer-mode=unbuffered"
/* The frame is converted before it is drawn on, so that a grey one gets coloured boxes too. */
#define DRAW_PICTURE "videoconvert ! video/x-raw,format=RGB ! tidloverlay"
#define DRAW_VIDEO                                                            \
  "queue max-size-buffers=4 max-size-bytes=0 max-size-time=0 ! videoconvert " \
  "! video/x-raw,format=I420 ! tidloverlay name=overlay"

typedef struct {
  const char *extension, *encoder, *settings;
} PictureFormat;

static const PictureFormat picture_formats[] = {
    {"png", "pngenc", "compression-level=3"},
    {"jpg", "jpegenc", "quality=92"},
    {"jpeg", "jpegenc", "quality=92"},
    {"webp", "webpenc", ""},
};

static const PictureFormat *find_picture_format(const char *path) {
  g_autofree char *extension = extension_of(path);
  for (gsize i = 0; i < G_N_ELEMENTS(picture_formats); i++) {
    if (strcmp(picture_formats[i].extension, extension) == 0)
      return &picture_formats[i];
  }
  return NULL;
}

gboolean writer_knows_extension(const char *path) {
  return find_picture_format(path) || tdl_video_format_find(path);
}

gboolean writer_check(const char *path, const Input *input, GError **error) {
  const PictureFormat *picture = find_picture_format(path);
  const TdlVideoFormat *video = tdl_video_format_find(path);
  if (!picture && !video) {
    g_autoptr(GString) pictures = g_string_new(NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(picture_formats); i++)
      g_string_append_printf(pictures, ".%s, ", picture_formats[i].extension);
    g_autofree char *videos = tdl_video_format_list();
    return usage_error(error, "the output %s must end in %s%s, or in / for a folder", path,
                       pictures->str, videos);
  }
  if (video && input->kind == INPUT_PHOTO)
    return usage_error(error, "%s is a photo, so its output must be a picture, such as a .png",
                       input->shown);
  if (video ? tdl_video_format_is_installed(video) : elements_exist(picture->encoder))
    return TRUE;
  g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN,
              "cannot write %s: no encoder for %s is installed; install GStreamer's good, bad "
              "and libav plugins, or choose another extension",
              path, strrchr(path, '.'));
  return FALSE;
}

const char *writer_choose_ending(const Input *input) {
  if (input->kind == INPUT_PHOTO)
    return input->photo_format == TDL_PHOTO_JPEG ? ".jpg" : ".png";
  const gboolean has_mp4 = tdl_video_format_is_installed(tdl_video_format_find(".mp4"));
  if (input->kind == INPUT_LIVE)
    return has_mp4 ? "-" TDL_TIME_FIELD ".mp4" : "-" TDL_TIME_FIELD ".mkv";
  return has_mp4 ? ".mp4" : ".mkv";
}

static GstPadProbeReturn keep_first_frame(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  guint64 *frames = data;
  return (*frames)++ == 0 ? GST_PAD_PROBE_OK : GST_PAD_PROBE_DROP;
}

static GstElement *add_picture(GstElement *pipeline, const char *path, GError **error) {
  const PictureFormat *format = find_picture_format(path);
  g_autofree char *description =
      g_strdup_printf(DRAW_PICTURE " ! %s %s ! " FILE_SINK, format->encoder, format->settings);
  GstElement *bin = elements_add_chain(pipeline, description, error);
  if (!bin)
    return NULL;
  gst_child_proxy_set(GST_CHILD_PROXY(bin), "file::location", path, NULL);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(bin, "sink");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, keep_first_frame, g_new0(guint64, 1), g_free);
  return bin;
}

static GstElement *add_video(GstElement *pipeline, const char *path, gboolean may_be_cut,
                             GError **error) {
  GstElement *bin = elements_add_chain(pipeline, DRAW_VIDEO " ! " FILE_SINK, error);
  GstElement *encoder =
      bin ? tdl_encoder_new(tdl_video_format_find(path), may_be_cut, error) : NULL;
  if (!encoder)
    return NULL;
  g_autoptr(GstElement) overlay = gst_bin_get_by_name(GST_BIN(bin), "overlay");
  g_autoptr(GstElement) file = gst_bin_get_by_name(GST_BIN(bin), "file");
  g_object_set(file, "location", path, NULL);
  gst_element_unlink(overlay, file);
  gst_bin_add(GST_BIN(bin), encoder);
  return elements_link(overlay, encoder, error) && elements_link(encoder, file, error) ? bin : NULL;
}

static GstElement *add_recording(GstElement *pipeline, const char *path, const Options *options,
                                 GError **error) {
  GstElement *bin = elements_add_chain(pipeline, DRAW_VIDEO " ! " RECORDER " name=recorder", error);
  if (!bin)
    return NULL;
  g_autoptr(GstElement) recorder = gst_bin_get_by_name(GST_BIN(bin), "recorder");
  g_object_set(recorder, "location", path, NULL);
  return properties_apply_all(recorder, options->record_properties, "", error) ? bin : NULL;
}

static gboolean is_pipe(const char *path) {
  struct stat status;
  return path && stat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

GstElement *writer_add(GstElement *pipeline, const char *path, const Input *input, GError **error) {
  if (find_picture_format(path))
    return add_picture(pipeline, path, error);
  if (input->kind == INPUT_LIVE && !is_pipe(path))
    return add_recording(pipeline, path, input->options, error);
  /* A pipe may come from a camera's program, and end only with a kill. */
  const gboolean may_be_cut = input->kind == INPUT_LIVE ||
                              is_pipe(strcmp(input->shown, "-") == 0 ? "/dev/stdin" : input->path);
  return add_video(pipeline, path, may_be_cut, error);
}

gboolean writer_check_options(const Options *options, GError **error) {
  g_autoptr(GstElement) recorder = gst_object_ref_sink(gst_element_factory_make(RECORDER, NULL));
  return properties_apply_all(recorder, options->record_properties, "", error);
}

gboolean writer_has_failed(GstElement *writer) {
  g_autoptr(GstElement) recorder = gst_bin_get_by_name(GST_BIN(writer), "recorder");
  g_autoptr(GstStructure) stats = NULL;
  guint64 failures = 0;
  if (recorder)
    g_object_get(recorder, "record-stats", &stats, NULL);
  return stats && gst_structure_get_uint64(stats, "failures", &failures) && failures > 0;
}
