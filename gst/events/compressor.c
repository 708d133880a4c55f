#include "compressor.h"

#include "record/encoder.h"

#include <gst/video/video.h>

/* A clip can start only at a key frame. */
#define KEY_INTERVAL (2 * GST_SECOND)

struct TdlCompressor {
  TdlClips *clips;
  GstElement *encoder;
  GstPad *input, *output;
  GstClockTime next_key;
};

static GstFlowReturn on_packet(GstPad *pad, GstObject *parent, GstBuffer *packet) {
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  g_autoptr(GstEvent) event = gst_pad_get_sticky_event(pad, GST_EVENT_SEGMENT, 0);
  const GstSegment *segment;
  gst_event_parse_segment(event, &segment);
  g_autoptr(GstSample) sample = gst_sample_new(packet, caps, NULL, NULL);
  gst_buffer_unref(packet);
  /* x264enc adds 1000 hours to all times, and to the segment. */
  tdl_clips_add_packet(((TdlCompressor *)gst_pad_get_element_private(pad))->clips, sample,
                       -(gint64)segment->start);
  return GST_FLOW_OK;
}

static gboolean on_event(GstPad *pad, GstObject *parent, GstEvent *event) {
  gst_event_unref(event);
  return TRUE;
}

TdlCompressor *tdl_compressor_new(GstCaps *caps, TdlClips *clips, GError **error) {
  GstElement *encoder = tdl_encoder_new_for_packets(error);
  if (!encoder)
    return NULL;
  TdlCompressor *self = g_new(TdlCompressor, 1);
  *self = (TdlCompressor){clips, gst_object_ref_sink(encoder),
                          gst_object_ref_sink(gst_pad_new("frames", GST_PAD_SRC)),
                          gst_object_ref_sink(gst_pad_new("packets", GST_PAD_SINK))};
  gst_pad_set_element_private(self->output, self);
  gst_pad_set_chain_function(self->output, on_packet);
  gst_pad_set_event_function(self->output, on_event);
  tdl_encoder_start(encoder, self->input, self->output, caps);
  return self;
}

void tdl_compressor_free(TdlCompressor *self) {
  gst_element_set_state(self->encoder, GST_STATE_NULL);
  gst_object_unref(self->encoder);
  gst_object_unref(self->input);
  gst_object_unref(self->output);
  g_free(self);
}

gboolean tdl_compressor_add(TdlCompressor *self, GstBuffer *frame, GstClockTime time) {
  if (time >= self->next_key) {
    const GstClockTime now = GST_CLOCK_TIME_NONE;
    gst_pad_push_event(self->input,
                       gst_video_event_new_downstream_force_key_unit(now, now, now, TRUE, 0));
    self->next_key = time + KEY_INTERVAL;
  }
  GstBuffer *copy = gst_buffer_copy(frame);
  GST_BUFFER_PTS(copy) = time;
  GST_BUFFER_DTS(copy) = GST_CLOCK_TIME_NONE;
  return gst_pad_push(self->input, copy) == GST_FLOW_OK;
}
