/* A plugin with a mock of a hardware H.264 decoder. It gives black frames of 64x48, and fails after
 * as many as TIDLINFER_TEST_DECODED says. Its rank is below that of the software decoders. */
#include <gst/video/video.h>

G_DECLARE_FINAL_TYPE(MockDecoder, mock_decoder, MOCK, DECODER, GstVideoDecoder)

struct _MockDecoder {
  GstVideoDecoder parent;
  guint64 n_frames;
};

G_DEFINE_TYPE(MockDecoder, mock_decoder, GST_TYPE_VIDEO_DECODER)

static gboolean set_format(GstVideoDecoder *base, GstVideoCodecState *input) {
  gst_video_codec_state_unref(
      gst_video_decoder_set_output_state(base, GST_VIDEO_FORMAT_GRAY8, 64, 48, NULL));
  return TRUE;
}

static GstFlowReturn handle_frame(GstVideoDecoder *base, GstVideoCodecFrame *frame) {
  GstFlowReturn flow = GST_FLOW_ERROR;
  if (MOCK_DECODER(base)->n_frames++ <
      g_ascii_strtoull(g_getenv("TIDLINFER_TEST_DECODED"), NULL, 10))
    flow = gst_video_decoder_allocate_output_frame(base, frame);
  else
    GST_ELEMENT_ERROR(base, RESOURCE, FAILED, ("the mock is broken"), (NULL));
  if (flow != GST_FLOW_OK) {
    gst_video_decoder_release_frame(base, frame);
    return flow;
  }
  gst_buffer_memset(frame->output_buffer, 0, 0, gst_buffer_get_size(frame->output_buffer));
  return gst_video_decoder_finish_frame(base, frame);
}

static void mock_decoder_class_init(MockDecoderClass *class) {
  static GstStaticPadTemplate sink = GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS,
                                                             GST_STATIC_CAPS("video/x-h264"));
  static GstStaticPadTemplate src =
      GST_STATIC_PAD_TEMPLATE("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS("video/x-raw"));
  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_add_static_pad_template(element, &sink);
  gst_element_class_add_static_pad_template(element, &src);
  gst_element_class_set_static_metadata(element, "Mock decoder", "Codec/Decoder/Video/Hardware",
                                        "Gives black frames", "tidlinfer's tests");
  GST_VIDEO_DECODER_CLASS(class)->set_format = set_format;
  GST_VIDEO_DECODER_CLASS(class)->handle_frame = handle_frame;
}

static void mock_decoder_init(MockDecoder *self) {}

static gboolean plugin_init(GstPlugin *plugin) {
  return gst_element_register(plugin, "mockh264dec", GST_RANK_SECONDARY, mock_decoder_get_type());
}

#define PACKAGE "tidlinfer"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, mockdecoder, "A mock decoder", plugin_init,
                  "0", "LGPL", PACKAGE, PACKAGE)
