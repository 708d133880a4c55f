#include "source.h"

#include "console.h"
#include "elements.h"

#define PATTERN_CAPS "video/x-raw,format=I420,width=640,height=480,framerate=30/1"

enum { PATTERN_FRAMES = 300, PHOTO_BLOCK_BYTES = 1 << 18 };

typedef struct {
  char *user, *password;
} Login;

static void login_free(gpointer data, GClosure *closure) {
  Login *login = data;
  g_free(login->user);
  g_free(login->password);
  g_free(login);
}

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
  GstElement *decoder = source ? elements_add(bin, input->photo.decoder, error) : NULL;
  if (!decoder || !elements_link(source, decoder, error))
    return FALSE;
  g_object_set(source, "location", input->path, "blocksize", PHOTO_BLOCK_BYTES, NULL);
  expose(ghost, decoder);
  return TRUE;
}

static gboolean is_media(GstCaps *caps, const char *prefix) {
  return gst_caps_get_size(caps) > 0 &&
         g_str_has_prefix(gst_structure_get_name(gst_caps_get_structure(caps, 0)), prefix);
}

static gboolean wants_decoding(GstElement *decoder, GstPad *pad, GstCaps *caps, gpointer data) {
  return !is_media(caps, "audio/");
}

static gboolean is_exposed(GstPad *ghost) {
  g_autoptr(GstPad) target = gst_ghost_pad_get_target(GST_GHOST_PAD(ghost));
  return target != NULL;
}

/* Streams other than the first video go to a sink: unlinked, they would stop a network source. */
static void on_pad_added(GstElement *decoder, GstPad *pad, GstPad *ghost) {
  g_autoptr(GstCaps) current = gst_pad_get_current_caps(pad);
  g_autoptr(GstCaps) caps = current ? gst_caps_ref(current) : gst_pad_query_caps(pad, NULL);
  if (is_media(caps, "video/x-raw") && !is_exposed(ghost)) {
    gst_ghost_pad_set_target(GST_GHOST_PAD(ghost), pad);
    return;
  }
  GstElement *sink = gst_element_factory_make("fakesink", NULL);
  g_object_set(sink, "async", FALSE, NULL);
  /* The end of the video is the end of the job; this sink has no say in it. */
  GST_OBJECT_FLAG_UNSET(sink, GST_ELEMENT_FLAG_SINK);
  gst_bin_add(GST_BIN(GST_ELEMENT_PARENT(decoder)), sink);
  gst_element_sync_state_with_parent(sink);
  g_autoptr(GstPad) sink_pad = gst_element_get_static_pad(sink, "sink");
  gst_pad_link(pad, sink_pad);
}

static void on_no_more_pads(GstElement *decoder, GstPad *ghost) {
  if (!is_exposed(ghost))
    GST_ELEMENT_ERROR(decoder, STREAM, WRONG_TYPE,
                      ("it has no video that the installed plugins can decode"), (NULL));
}

/* Otherwise a Motion JPEG camera shows nothing until a queue has filled. */
static void on_element_added(GstBin *bin, GstBin *parent, GstElement *element, gpointer data) {
  if (g_object_class_find_property(G_OBJECT_GET_CLASS(element), "single-stream"))
    g_object_set(element, "single-stream", TRUE, NULL);
}

static void on_source_setup(GstElement *decoder, GstElement *source, const Login *login) {
  if (g_object_class_find_property(G_OBJECT_GET_CLASS(source), "user-pw"))
    g_object_set(source, "user-id", login->user, "user-pw", login->password, NULL);
}

static char *unescape(const char *start, const char *end) {
  char *text = g_uri_unescape_segment(start, end, NULL);
  return text ? text : g_strndup(start, end - start);
}

/* GStreamer logs URIs, so sources that can take the login apart from the URI get it that way. */
static char *move_login_to_source(GstElement *decoder, const char *uri) {
  g_autoptr(GRegex) regex = g_regex_new("^((?:https?|rtsp[a-z]*)://)" URI_LOGIN_PATTERN,
                                        G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;
  if (!g_regex_match(regex, uri, 0, &match))
    return g_strdup(uri);
  int user, colon, password, at;
  g_match_info_fetch_pos(match, 2, &user, &colon);
  g_match_info_fetch_pos(match, 3, &password, &at);
  Login *login = g_new(Login, 1);
  *login = (Login){unescape(uri + user, uri + colon), unescape(uri + password, uri + at)};
  g_signal_connect_data(decoder, "source-setup", G_CALLBACK(on_source_setup), login, login_free, 0);
  return g_strdup_printf("%.*s%s", user, uri, uri + at + 1);
}

static gboolean add_decoder(GstElement *bin, GstPad *ghost, const Input *input, GError **error) {
  GstElement *decoder = elements_add(bin, "uridecodebin", error);
  if (!decoder)
    return FALSE;
  g_autofree char *uri = move_login_to_source(decoder, input->uri);
  g_object_set(decoder, "uri", uri, NULL);
  g_signal_connect(decoder, "autoplug-continue", G_CALLBACK(wants_decoding), NULL);
  g_signal_connect(decoder, "deep-element-added", G_CALLBACK(on_element_added), NULL);
  g_signal_connect(decoder, "pad-added", G_CALLBACK(on_pad_added), ghost);
  g_signal_connect(decoder, "no-more-pads", G_CALLBACK(on_no_more_pads), ghost);
  return TRUE;
}

GstElement *source_add(GstElement *pipeline, const Input *input, int max_frames, GError **error) {
  GstElement *bin = gst_bin_new("source");
  gst_bin_add(GST_BIN(pipeline), bin);
  GstPad *ghost = gst_ghost_pad_new_no_target("src", GST_PAD_SRC);
  gst_element_add_pad(bin, ghost);

  gboolean added;
  if (input->pattern)
    added = add_pattern(bin, ghost, input->pattern, max_frames, error);
  else if (input->photo.decoder && elements_exist(input->photo.decoder))
    added = add_photo(bin, ghost, input, error);
  else
    added = add_decoder(bin, ghost, input, error);
  return added ? bin : NULL;
}
