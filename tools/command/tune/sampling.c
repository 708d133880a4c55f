#include "tune/sampling.h"

#include "../gst/elements.h"
#include "console.h"
#include "elements.h"
#include "infer/image.h"
#include "picture.h"
#include "run/source.h"

#define POLL (100 * GST_MSECOND)
/* A file is read for no more than this many frames: ten minutes at the usual rate. */
#define MOST_FRAMES 18000

typedef struct {
  TidlInferTuner *tuner;
  guint number;
  int limit;
  gint frames; /* Atomic. The fields below are the streaming thread's until that has stopped. */
  int orientation;
  GError *error;
} Reader;

static gboolean offer(Reader *reader, GstPad *pad, GstBuffer *buffer) {
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  GstVideoInfo info;
  if (!caps || !gst_video_info_from_caps(&info, caps))
    return TRUE;
  tdl_video_info_keep_range(&info, caps);
  g_autoptr(TidlInferImage) image =
      tdl_image_from_buffer(buffer, &info, reader->orientation, &reader->error);
  if (!image || !tidlinfer_tuner_add_image(reader->tuner, image, reader->number, &reader->error))
    return FALSE;
  g_atomic_int_inc(&reader->frames);
  return TRUE;
}

static GstPadProbeReturn on_data(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  Reader *reader = data;
  if (GST_IS_EVENT(info->data)) {
    reader->orientation = tdl_orientation_after_event(reader->orientation, pad, info->data);
    return GST_PAD_PROBE_OK;
  }
  if (reader->error || g_atomic_int_get(&reader->frames) >= reader->limit)
    return GST_PAD_PROBE_OK;
  if (!offer(reader, pad, info->data) || g_atomic_int_get(&reader->frames) >= reader->limit)
    gst_element_post_message(GST_PAD_PARENT(pad),
                             gst_message_new_application(NULL, gst_structure_new_empty("stop")));
  return GST_PAD_PROBE_OK;
}

/* The converter is `run`'s: it passes on untouched what the element could read. */
static gboolean build(GstElement *pipeline, const Input *input, Reader *reader, GError **error) {
  GstElement *convert = elements_add(pipeline, "videoconvert", error);
  GstElement *filter = convert ? elements_add(pipeline, "capsfilter", error) : NULL;
  GstElement *sink = filter ? elements_add(pipeline, "fakesink", error) : NULL;
  if (!sink)
    return FALSE;
  g_autoptr(GstCaps) caps = gst_caps_from_string(TDL_VIDEO_CAPS);
  g_object_set(filter, "caps", caps, NULL);
  g_object_set(sink, "async", FALSE, "sync", FALSE, NULL);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(sink, "sink");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, on_data,
                    reader, NULL);
  GstElement *source = elements_link(convert, filter, error) && elements_link(filter, sink, error)
                           ? source_add(pipeline, input, error)
                           : NULL;
  return source && elements_link(source, convert, error);
}

static double fraction_read(GstElement *pipeline) {
  gint64 position, duration;
  return gst_element_query_position(pipeline, GST_FORMAT_TIME, &position) &&
                 gst_element_query_duration(pipeline, GST_FORMAT_TIME, &duration) && duration > 0
             ? (double)position / (double)duration
             : 0;
}

static gboolean fail(GError **error, const char *cause) {
  g_set_error_literal(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, cause);
  return FALSE;
}

static gboolean play(const Sampling *sampling, GstElement *pipeline, const Input *input,
                     const Reader *reader, GError **error) {
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);
  const gboolean started =
      gst_element_set_state(pipeline, GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE;
  const gint64 start = g_get_monotonic_time();
  for (;;) {
    g_autoptr(GstMessage) message = gst_bus_timed_pop_filtered(
        bus, POLL,
        GST_MESSAGE_ERROR | GST_MESSAGE_WARNING | GST_MESSAGE_EOS | GST_MESSAGE_APPLICATION);
    const GstMessageType type = message ? message->type : GST_MESSAGE_UNKNOWN;
    g_autofree char *cause = type == GST_MESSAGE_ERROR ? elements_explain(message, NULL) : NULL;
    if (cause || (!started && !message))
      return fail(error, cause ? cause : "it cannot be opened");
    if (type == GST_MESSAGE_WARNING)
      elements_tell_warning(message, input->label);
    const double waited = (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
    const gboolean is_live = input->kind == INPUT_LIVE;
    if (type == GST_MESSAGE_EOS || (type == GST_MESSAGE_APPLICATION && !message->src) ||
        (is_live && waited >= sampling->seconds))
      return TRUE;
    const double done = is_live ? waited / sampling->seconds : fraction_read(pipeline);
    console_progress((reader->number + done) / sampling->n_inputs,
                     "Reading: %" G_GUINT64_FORMAT " frames",
                     sampling->frames + g_atomic_int_get(&reader->frames));
  }
}

gboolean sampling_read(Sampling *sampling, const Input *input, guint number, GError **error) {
  const int asked = input->options->max_frames;
  Reader reader = {sampling->tuner, number,
                   input->kind == INPUT_PHOTO ? 1
                   : asked > 0                ? asked
                                              : MOST_FRAMES,
                   .orientation = TDL_UPRIGHT};
  g_autoptr(GstElement) pipeline = gst_object_ref_sink(gst_pipeline_new(NULL));
  gboolean ok = input->error ? fail(error, input->error->message)
                             : build(pipeline, input, &reader, error) &&
                                   play(sampling, pipeline, input, &reader, error);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  g_autoptr(GError) refusal = reader.error;
  if (ok && (refusal || reader.frames == 0))
    ok = fail(error, refusal ? refusal->message : "it gave no frame that can be decoded");
  if (!ok)
    g_prefix_error(error, "%s: ", input->label);
  sampling->frames += reader.frames;
  console_progress((number + 1.0) / sampling->n_inputs, "Reading: %" G_GUINT64_FORMAT " frames",
                   sampling->frames);
  return ok;
}
