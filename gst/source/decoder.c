/* For the GValueArray of autoplug-sort. */
#define GLIB_DISABLE_DEPRECATION_WARNINGS

#include "decoder.h"

#include "causes.h"
#include "oversize.h"
#include "parts.h"
#include "picture.h"

#include <gst/video/video.h>
#include <string.h>

#define STATE "decoder"

/* GstAutoplugSelectResult, which is in no header. */
enum { AUTOPLUG_TRY, AUTOPLUG_EXPOSE, AUTOPLUG_SKIP };

typedef struct {
  GstElement *bin, *plugger;
  GWeakRef element; /* The last decoder that was plugged. */
  gboolean wants_hardware;
  GstPad *ghost;
  TdlDecoderOutput output;
  int direction; /* Atomic; a GstVideoOrientationMethod, which is AUTO while no decoder is known. */
  int is_exposed;              /* Atomic. */
  GstClockTime time, duration; /* Of the GIF frame that is being decoded. */
} Decoder;

/* Orientation */

static int read_direction(GstEvent *event, int otherwise) {
  /* In the order of EXIF's numbers. */
  static const GstVideoOrientationMethod directions[] = {
      GST_VIDEO_ORIENTATION_IDENTITY, GST_VIDEO_ORIENTATION_HORIZ, GST_VIDEO_ORIENTATION_180,
      GST_VIDEO_ORIENTATION_VERT,     GST_VIDEO_ORIENTATION_UL_LR, GST_VIDEO_ORIENTATION_90R,
      GST_VIDEO_ORIENTATION_UR_LL,    GST_VIDEO_ORIENTATION_90L};
  GstTagList *tags;
  gst_event_parse_tag(event, &tags);
  const int orientation = tdl_tags_get_orientation(tags);
  return orientation > 0 ? (int)directions[orientation - 1] : otherwise;
}

/* After a decoder the tag follows the caps, when a file may have been begun at the wrong size. So
 * it is read before the decoder. */
static GstPadProbeReturn note_direction(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Decoder *decoder = data;
  if (GST_EVENT_TYPE(info->data) == GST_EVENT_TAG)
    g_atomic_int_set(&decoder->direction,
                     read_direction(info->data, g_atomic_int_get(&decoder->direction)));
  return GST_PAD_PROBE_OK;
}

/* Nothing downstream must turn the frames again. */
static GstPadProbeReturn remove_direction(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_TAG || read_direction(info->data, -1) < 0)
    return GST_PAD_PROBE_OK;
  g_autoptr(GstEvent) event = info->data;
  GstTagList *tags;
  gst_event_parse_tag(event, &tags);
  tags = gst_tag_list_copy(tags);
  gst_tag_list_remove_tag(tags, GST_TAG_IMAGE_ORIENTATION);
  info->data = gst_event_new_tag(tags);
  return GST_PAD_PROBE_OK;
}

/* Returns the pad that gives the frames of `pad` upright, or NULL. */
static GstPad *turn_upright(Decoder *decoder, GstPad *pad, GError **error) {
  const int direction = g_atomic_int_get(&decoder->direction);
  if (direction == GST_VIDEO_ORIENTATION_IDENTITY || decoder->output == TDL_OUTPUT_PACKETS)
    return gst_object_ref(pad);
  GST_DEBUG_OBJECT(decoder->bin, "turning the frames by videoflip's direction %d", direction);
  GstElement *converter = tdl_part_add(decoder->bin, "videoconvert", error);
  GstElement *flip = converter ? tdl_part_add(decoder->bin, "videoflip", error) : NULL;
  if (!flip)
    return NULL;
  g_object_set(flip, "video-direction", direction, NULL);
  tdl_part_link(converter, flip);
  gst_element_sync_state_with_parent(flip);
  gst_element_sync_state_with_parent(converter);
  g_autoptr(GstPad) sink = gst_element_get_static_pad(converter, "sink");
  gst_pad_link_full(pad, sink, GST_PAD_LINK_CHECK_NOTHING);
  GstPad *turned = gst_element_get_static_pad(flip, "src");
  gst_pad_add_probe(turned, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, remove_direction, NULL, NULL);
  return turned;
}

/* FFmpeg's demuxers, which read GIF among others */

static gboolean is_ffmpeg_demuxer(const char *factory) {
  return g_str_has_prefix(factory, "avdemux_");
}

/* With FFmpeg 5, gst-libav 1.22.0 asks for ever for what follows the end of a file. It does stop
 * at a read that fails, as one that a probe has handled does. */
static GstPadProbeReturn fail_past_the_end(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  gint64 size;
  return gst_pad_peer_query_duration(pad, GST_FORMAT_BYTES, &size) && info->offset >= (guint64)size
             ? GST_PAD_PROBE_HANDLED
             : GST_PAD_PROBE_PASS;
}

static gboolean can_pull(GstPad *pad) {
  g_autoptr(GstQuery) query = gst_query_new_scheduling();
  return gst_pad_query(pad, query) && gst_query_has_scheduling_mode_with_flags(
                                          query, GST_PAD_MODE_PULL, GST_SCHEDULING_FLAG_SEEKABLE);
}

static GstPadProbeReturn note_time(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Decoder *decoder = data;
  decoder->time = GST_BUFFER_PTS(info->data);
  decoder->duration = GST_BUFFER_DURATION(info->data);
  return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn restore_time(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  const Decoder *decoder = data;
  GstBuffer *frame = info->data = gst_buffer_make_writable(info->data);
  GST_BUFFER_PTS(frame) = decoder->time;
  GST_BUFFER_DURATION(frame) = decoder->duration;
  return GST_PAD_PROBE_OK;
}

/* The GIF decoder gives every frame the first one's time, so it would also take them for late. */
static void keep_times(Decoder *decoder, GstElement *element, GstPad *sink) {
  g_autoptr(GstPad) src = gst_element_get_static_pad(element, "src");
  gst_pad_add_probe(sink, GST_PAD_PROBE_TYPE_BUFFER, note_time, decoder, NULL);
  gst_pad_add_probe(src, GST_PAD_PROBE_TYPE_BUFFER, restore_time, decoder, NULL);
  if (tdl_part_has_property(element, "qos"))
    g_object_set(element, "qos", FALSE, NULL);
}

/* pngdec mixes up the channels of 16-bit RGB. A photo goes to tidlphotodec, but not a video's
 * frame. */
static GstPadProbeReturn refuse_deep_png(GstPad *pad, GstPadProbeInfo *info, gpointer element) {
  enum { DEPTH_OFFSET = 24 };
  static const guint8 depth_and_colour_type[] = {16, 2};
  if (gst_buffer_get_size(info->data) < DEPTH_OFFSET + sizeof depth_and_colour_type ||
      gst_buffer_memcmp(info->data, 1, "PNG", 3) != 0 ||
      gst_buffer_memcmp(info->data, DEPTH_OFFSET, depth_and_colour_type,
                        sizeof depth_and_colour_type) != 0)
    return GST_PAD_PROBE_OK;
  GST_ELEMENT_ERROR(element, STREAM, FORMAT,
                    ("its frames are 16-bit PNGs, whose colours GStreamer decodes wrongly; convert "
                     "it to 8 bits or another codec"),
                    (NULL));
  return GST_PAD_PROBE_DROP;
}

/* pnmdec fails on colours of more than 8 bits, and gives no reason. */
static GstPadProbeReturn refuse_deep_ppm(GstPad *pad, GstPadProbeInfo *info, gpointer element) {
  /* The width and the height come before the largest value, and comments anywhere. */
  static const char header[] = "^P6(?:(?:\\s|#[^\\n]*+)++(\\d++)){3}";
  char start[1024] = {0};
  gst_buffer_extract(info->data, 0, start, sizeof start - 1);
  if (!g_str_has_prefix(start, "P6"))
    return GST_PAD_PROBE_OK;
  g_autoptr(GRegex) regex = g_regex_new(header, G_REGEX_RAW, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;
  g_autofree char *largest =
      g_regex_match(regex, start, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
  if (!largest || g_ascii_strtoull(largest, NULL, 10) <= G_MAXUINT8)
    return GST_PAD_PROBE_OK;
  GST_ELEMENT_ERROR(
      element, STREAM, FORMAT,
      ("it is a 16-bit PPM, which GStreamer cannot decode; convert it to 8 bits or to PNG"),
      (NULL));
  return GST_PAD_PROBE_DROP;
}

/* Plugging */

static void on_element_added(GstBin *bin, GstBin *parent, GstElement *element, Decoder *decoder) {
  /* Otherwise a Motion JPEG camera shows nothing until a queue has filled. */
  if (tdl_part_has_property(element, "single-stream"))
    g_object_set(element, "single-stream", TRUE, NULL);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(element, "sink");
  const char *factory = tdl_part_get_factory_name(element);
  if (pad && is_ffmpeg_demuxer(factory))
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_PULL | GST_PAD_PROBE_TYPE_BLOCK, fail_past_the_end,
                      NULL, NULL);
  if (strcmp(factory, "avdec_gif") == 0)
    keep_times(decoder, element, pad);
  if (strcmp(factory, "pngdec") == 0)
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, refuse_deep_png, element, NULL);
  if (strcmp(factory, "pnmdec") == 0)
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, refuse_deep_ppm, element, NULL);
  if (pad && tdl_part_is(element, "Decoder")) {
    g_weak_ref_set(&decoder->element, element);
    g_atomic_int_compare_and_exchange(&decoder->direction, GST_VIDEO_ORIENTATION_AUTO,
                                      GST_VIDEO_ORIENTATION_IDENTITY);
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, note_direction, decoder, NULL);
    tdl_oversize_guard(pad);
  }
}

static gboolean wants_decoding(GstElement *plugger, GstPad *pad, GstCaps *caps, gpointer data) {
  return gst_caps_get_size(caps) == 0 ||
         !g_str_has_prefix(gst_structure_get_name(gst_caps_get_structure(caps, 0)), "audio/");
}

static int select_factory(GstElement *plugger, GstPad *pad, GstCaps *caps,
                          GstElementFactory *factory, Decoder *decoder) {
  if (is_ffmpeg_demuxer(GST_OBJECT_NAME(factory)) && !can_pull(pad)) {
    GST_ELEMENT_ERROR(plugger, STREAM, WRONG_TYPE,
                      ("%s can be read only from a file; save it first",
                       gst_structure_get_name(gst_caps_get_structure(caps, 0))),
                      (NULL));
    return AUTOPLUG_SKIP;
  }
  return decoder->output == TDL_OUTPUT_PACKETS && tdl_factory_is(factory, "Decoder")
             ? AUTOPLUG_EXPOSE
             : AUTOPLUG_TRY;
}

/* Left unlinked, a stream would stop a network source. */
static void discard(Decoder *decoder, GstPad *pad) {
  GstElement *sink = gst_element_factory_make("fakesink", NULL);
  g_object_set(sink, "async", FALSE, NULL);
  /* The end of the video is the end of the stream; this sink has no say in it. */
  GST_OBJECT_FLAG_UNSET(sink, GST_ELEMENT_FLAG_SINK);
  gst_bin_add(GST_BIN(decoder->bin), sink);
  gst_element_sync_state_with_parent(sink);
  g_autoptr(GstPad) sink_pad = gst_element_get_static_pad(sink, "sink");
  gst_pad_link(pad, sink_pad);
}

static void on_pad_added(GstElement *plugger, GstPad *pad, Decoder *decoder) {
  if (!tdl_pad_has_video(pad) ||
      !g_atomic_int_compare_and_exchange(&decoder->is_exposed, FALSE, TRUE)) {
    discard(decoder, pad);
    return;
  }
  g_autoptr(GError) error = NULL;
  g_autoptr(GstPad) upright = turn_upright(decoder, pad, &error);
  if (upright)
    gst_ghost_pad_set_target(GST_GHOST_PAD(decoder->ghost), upright);
  else
    tdl_cause_post(plugger, GST_MESSAGE_ERROR, error, NULL);
}

static void on_no_more_pads(GstElement *plugger, Decoder *decoder) {
  if (!g_atomic_int_get(&decoder->is_exposed))
    GST_ELEMENT_ERROR(plugger, STREAM, WRONG_TYPE,
                      ("it has no video that the installed plugins can decode"), (NULL));
}

/* Hardware */

/* Parsers keep their place at the head. A marginal rank says that a decoder is not to be relied on.
 */
static int place_of(GstElementFactory *factory) {
  if (tdl_factory_is(factory, "Parser"))
    return 0;
  return tdl_factory_is(factory, "Decoder") && tdl_factory_is(factory, "Hardware") &&
                 gst_plugin_feature_get_rank(GST_PLUGIN_FEATURE(factory)) >= GST_RANK_SECONDARY
             ? 1
             : 2;
}

static GValueArray *sort_factories(GstElement *plugger, GstPad *pad, GstCaps *caps,
                                   GValueArray *factories, Decoder *decoder) {
  GValueArray *sorted = g_value_array_new(factories->n_values);
  for (int place = 0; place <= 2; place++) {
    for (GValue *value = factories->values; value < factories->values + factories->n_values;
         value++) {
      GstElementFactory *factory = g_value_get_object(value);
      if (place_of(factory) == place &&
          (decoder->wants_hardware || !tdl_factory_is(factory, "Hardware")))
        g_value_array_append(sorted, value);
    }
  }
  return sorted;
}

void tdl_decoder_choose_hardware(GstElement *bin, gboolean wanted) {
  Decoder *decoder = g_object_get_data(G_OBJECT(bin), STATE);
  decoder->wants_hardware = wanted;
  g_signal_connect(decoder->plugger, "autoplug-sort", G_CALLBACK(sort_factories), decoder);
}

static GstElement *ref_element(GstElement *bin) {
  Decoder *decoder = g_object_get_data(G_OBJECT(bin), STATE);
  return g_weak_ref_get(&decoder->element);
}

gboolean tdl_decoder_is_hardware(GstElement *bin) {
  g_autoptr(GstElement) element = ref_element(bin);
  return element && tdl_part_is(element, "Hardware");
}

/* The bin */

/* A parser would keep the event until the next packet. */
void tdl_decoder_drain(GstElement *bin) {
  g_autoptr(GstElement) element = ref_element(bin);
  g_autoptr(GstPad) pad = element ? gst_element_get_static_pad(element, "sink") : NULL;
  if (pad)
    gst_pad_send_event(pad, gst_video_event_new_still_frame(TRUE));
}

static void decoder_free(gpointer decoder) {
  g_weak_ref_clear(&((Decoder *)decoder)->element);
  g_free(decoder);
}

GstElement *tdl_decoder_add(GstElement *parent, const char *factory, TdlDecoderOutput output,
                            GstElement **plugger, GError **error) {
  g_autoptr(GstElement) bin = gst_object_ref_sink(gst_bin_new(NULL));
  GstElement *element = tdl_part_add(bin, factory, error);
  if (!element)
    return NULL;
  Decoder *decoder = g_new(Decoder, 1);
  *decoder = (Decoder){.bin = bin,
                       .plugger = element,
                       .ghost = gst_ghost_pad_new_no_target("src", GST_PAD_SRC),
                       .output = output,
                       .direction = GST_VIDEO_ORIENTATION_AUTO};
  g_object_set_data_full(G_OBJECT(bin), STATE, decoder, decoder_free);
  gst_element_add_pad(bin, decoder->ghost);
  g_autoptr(GstPad) sink = gst_element_get_static_pad(element, "sink");
  if (sink)
    gst_element_add_pad(bin, gst_ghost_pad_new("sink", sink));
  g_signal_connect(element, "autoplug-continue", G_CALLBACK(wants_decoding), NULL);
  g_signal_connect(element, "autoplug-select", G_CALLBACK(select_factory), decoder);
  g_signal_connect(element, "deep-element-added", G_CALLBACK(on_element_added), decoder);
  g_signal_connect(element, "pad-added", G_CALLBACK(on_pad_added), decoder);
  g_signal_connect(element, "no-more-pads", G_CALLBACK(on_no_more_pads), decoder);
  gst_bin_add(GST_BIN(parent), bin);
  if (plugger)
    *plugger = element;
  return bin;
}
