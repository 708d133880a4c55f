#include "web/picture.h"

#include "elements.h"

#include <gst/video/video.h>

/* It has no thread of its own. Scaling comes first, so that tags keep their size. */
#define ENCODER                                                                            \
  "videoscale add-borders=false method=bilinear2 ! videoconvert ! capsfilter name=size ! " \
  "tidloverlay show-zones=false hold=false ! jpegenc quality=80 ! "                        \
  "fakesink name=sink async=false sync=false"

enum { UNWATCHED_SECONDS = 10, N_SIZES = 3 };

static const int widths[N_SIZES] = {640, 1280, 1920};

/* One for each size, so that viewers of one size share its work. */
typedef struct {
  GstElement *pipeline;
  GstPad *pad;
  GstCaps *caps;
  GBytes *jpeg;
  gint64 number;
} Encoder;

struct Picture {
  int is_wanted; /* Atomic. */
  GMutex lock;
  GstSample *frame; /* Under the lock, as is its number. */
  gint64 number;
  /* The server's thread's. */
  Encoder encoders[N_SIZES];
  GSource *expiry;
};

Picture *picture_new(void) {
  Picture *self = g_new0(Picture, 1);
  g_mutex_init(&self->lock);
  return self;
}

static void encoder_clear(Encoder *encoder) {
  if (encoder->pipeline)
    gst_element_set_state(encoder->pipeline, GST_STATE_NULL);
  gst_clear_object(&encoder->pad);
  gst_clear_object(&encoder->pipeline);
  gst_clear_caps(&encoder->caps);
  g_clear_pointer(&encoder->jpeg, g_bytes_unref);
}

static gboolean release_frames(gpointer data) {
  Picture *self = data;
  g_atomic_int_set(&self->is_wanted, FALSE);
  if (self->expiry)
    g_source_destroy(self->expiry);
  g_clear_pointer(&self->expiry, g_source_unref);
  for (int i = 0; i < N_SIZES; i++)
    encoder_clear(&self->encoders[i]);
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  g_clear_pointer(&self->frame, gst_sample_unref);
  return G_SOURCE_REMOVE;
}

void picture_free(Picture *self) {
  release_frames(self);
  g_mutex_clear(&self->lock);
  g_free(self);
}

/* A copy, since a camera or a decoder may have few buffers. */
void picture_offer(Picture *self, GstPad *pad, GstBuffer *frame) {
  if (!g_atomic_int_compare_and_exchange(&self->is_wanted, TRUE, FALSE))
    return;
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  g_autoptr(GstBuffer) copy = caps ? gst_buffer_copy_deep(frame) : NULL;
  if (!copy)
    return;
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  g_clear_pointer(&self->frame, gst_sample_unref);
  self->frame = gst_sample_new(copy, caps, NULL, NULL);
  /* A count would repeat itself after a restart. */
  self->number = MAX(self->number + 1, g_get_real_time());
}

static GstCaps *choose_size(const GstCaps *caps, int longest) {
  GstVideoInfo info;
  gst_video_info_from_caps(&info, caps);
  const double width = (double)info.width * info.par_n / info.par_d;
  const double scale = MIN(1, longest / MAX(width, info.height));
  return gst_caps_new_simple("video/x-raw", "format", G_TYPE_STRING, "I420", "width", G_TYPE_INT,
                             MAX(16, (int)(width * scale + 0.5)), "height", G_TYPE_INT,
                             MAX(16, (int)(info.height * scale + 0.5)), "pixel-aspect-ratio",
                             GST_TYPE_FRACTION, 1, 1, "colorimetry", G_TYPE_STRING, "1:4:0:0",
                             NULL);
}

static gboolean encoder_start(Encoder *encoder, GstCaps *caps, int width, GError **error) {
  encoder_clear(encoder);
  encoder->pipeline = gst_object_ref_sink(gst_pipeline_new(NULL));
  GstElement *bin = elements_add_chain(encoder->pipeline, ENCODER, error);
  if (!bin)
    return FALSE;
  g_autoptr(GstBus) bus = gst_element_get_bus(encoder->pipeline);
  gst_bus_set_flushing(bus, TRUE);
  g_autoptr(GstCaps) size = choose_size(caps, width);
  gst_child_proxy_set(GST_CHILD_PROXY(bin), "size::caps", size, NULL);
  gst_element_set_state(encoder->pipeline, GST_STATE_PLAYING);

  encoder->caps = gst_caps_ref(caps);
  encoder->pad = gst_element_get_static_pad(bin, "sink");
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_send_event(encoder->pad, gst_event_new_stream_start("picture"));
  gst_pad_send_event(encoder->pad, gst_event_new_caps(caps));
  gst_pad_send_event(encoder->pad, gst_event_new_segment(&segment));
  return TRUE;
}

static gboolean encode(Encoder *encoder, GstSample *frame, int width, GError **error) {
  GstCaps *caps = gst_sample_get_caps(frame);
  if (!(encoder->caps && gst_caps_is_equal(encoder->caps, caps)) &&
      !encoder_start(encoder, caps, width, error))
    return FALSE;
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(encoder->pipeline), "sink");
  g_autoptr(GstSample) encoded = NULL;
  if (gst_pad_chain(encoder->pad, gst_buffer_ref(gst_sample_get_buffer(frame))) == GST_FLOW_OK)
    g_object_get(sink, "last-sample", &encoded, NULL);
  if (!encoded) {
    encoder_clear(encoder);
    g_set_error(error, GST_STREAM_ERROR, GST_STREAM_ERROR_ENCODE,
                "this camera's frames cannot be made into JPEG pictures");
    return FALSE;
  }
  gpointer data;
  gsize size;
  gst_buffer_extract_dup(gst_sample_get_buffer(encoded), 0, G_MAXSSIZE, &data, &size);
  g_clear_pointer(&encoder->jpeg, g_bytes_unref);
  encoder->jpeg = g_bytes_new_take(data, size);
  return TRUE;
}

static void keep_watching(Picture *self) {
  g_atomic_int_set(&self->is_wanted, TRUE);
  if (!self->expiry) {
    self->expiry = g_timeout_source_new_seconds(UNWATCHED_SECONDS);
    g_source_set_callback(self->expiry, release_frames, self, NULL);
    g_source_attach(self->expiry, g_main_context_get_thread_default());
  }
  g_source_set_ready_time(self->expiry,
                          g_get_monotonic_time() + UNWATCHED_SECONDS * G_TIME_SPAN_SECOND);
}

GBytes *picture_get(Picture *self, int width, gint64 *number, GError **error) {
  keep_watching(self);
  g_mutex_lock(&self->lock);
  g_autoptr(GstSample) frame =
      self->frame && self->number != *number ? gst_sample_ref(self->frame) : NULL;
  *number = self->number;
  g_mutex_unlock(&self->lock);
  if (!frame)
    return NULL;

  int size = 0;
  while (size < N_SIZES - 1 && widths[size] < width)
    size++;
  Encoder *encoder = &self->encoders[size];
  if (!(encoder->jpeg && encoder->number == *number) &&
      !encode(encoder, frame, widths[size], error))
    return NULL;
  encoder->number = *number;
  return g_bytes_ref(encoder->jpeg);
}
