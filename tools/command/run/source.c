#include "run/source.h"

#include "elements.h"
#include "photo/typefind.h"

#define PATTERN_CAPS "video/x-raw,format=I420,width=640,height=480,framerate=30/1"

enum { PATTERN_FRAMES = 300, PHOTO_BLOCK_BYTES = 1 << 18 };

static void expose(GstPad *ghost, GstElement *last) {
  g_autoptr(GstPad) pad = gst_element_get_static_pad(last, "src");
  gst_ghost_pad_set_target(GST_GHOST_PAD(ghost), pad);
}

static gboolean add_pattern(GstElement *bin, GstPad *ghost, const char *pattern, int max_frames,
                            GError **error) {
  GstElement *source = elements_add(bin, "videotestsrc", error);
  GstElement *filter =
      source ? elements_add_chain(bin, "capsfilter caps=" PATTERN_CAPS, error) : NULL;
  if (!filter || !elements_link(source, filter, error))
    return FALSE;
  GParamSpec *spec = g_object_class_find_property(G_OBJECT_GET_CLASS(source), "pattern");
  GEnumValue *value = g_enum_get_value_by_nick(G_PARAM_SPEC_ENUM(spec)->enum_class, pattern);
  if (!value) {
    g_set_error(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND,
                "videotestsrc has no such pattern; try test:ball");
    return FALSE;
  }
  g_object_set(source, "pattern", value->value, "num-buffers",
               max_frames ? max_frames : PATTERN_FRAMES, NULL);
  expose(ghost, filter);
  return TRUE;
}

/* Finding the type and the decoder would take longer than a small model does. */
static gboolean add_photo(GstElement *bin, GstPad *ghost, const Input *input, GError **error) {
  GstElement *source = elements_add(bin, "filesrc", error);
  GstElement *decoder = source ? elements_add(bin, TDL_PHOTO_DECODER, error) : NULL;
  if (!decoder || !elements_link(source, decoder, error))
    return FALSE;
  g_object_set(source, "location", input->path, "blocksize", PHOTO_BLOCK_BYTES, NULL);
  expose(ghost, decoder);
  return TRUE;
}

static GstElement *add_tidlsrc(GstElement *pipeline, const Input *input, GError **error) {
  const Options *options = input->options;
  GstElement *source = elements_add(pipeline, "tidlsrc", error);
  if (!source)
    return NULL;
  g_autoptr(GstCaps) caps =
      options->camera_caps ? gst_caps_from_string(options->camera_caps) : NULL;
  g_object_set(source, "location", input->location, "password", input->password, "camera-caps",
               caps, "camera-timeout", options->camera_timeout, "reconnect-limit",
               options->reconnect_limit, "max-delay", options->max_delay, NULL);
  return source;
}

GstElement *source_add(GstElement *pipeline, const Input *input, GError **error) {
  const gboolean is_photo = input->photo_format != TDL_PHOTO_NONE &&
                            input->photo_format != TDL_PHOTO_PNM &&
                            elements_exist(TDL_PHOTO_DECODER);
  if (!input->pattern && !is_photo)
    return add_tidlsrc(pipeline, input, error);
  GstElement *bin = gst_bin_new("source");
  gst_bin_add(GST_BIN(pipeline), bin);
  GstPad *ghost = gst_ghost_pad_new_no_target("src", GST_PAD_SRC);
  gst_element_add_pad(bin, ghost);
  const gboolean added =
      input->pattern ? add_pattern(bin, ghost, input->pattern, input->options->max_frames, error)
                     : add_photo(bin, ghost, input, error);
  return added ? bin : NULL;
}

void source_follow(GstElement *source, GstElement *inference) {
  if (!g_object_class_find_property(G_OBJECT_GET_CLASS(source), "skip-still"))
    return;
  g_object_bind_property(inference, "skip-still", source, "skip-still", G_BINDING_SYNC_CREATE);
  g_object_bind_property(inference, "ignore", source, "ignore", G_BINDING_SYNC_CREATE);
}
