/* The decoded frames on their way from a camera's connections to the element's own thread. Their
 * times are those of g_get_monotonic_time(), in nanoseconds, unless they are of a download. */
#pragma once

#include <gst/gst.h>

typedef struct {
  GstBuffer *buffer;
  GstCaps *caps;
  guint connection;     /* It differs after each reconnection. */
  gboolean is_download; /* Then its time is the file's own. */
  GstClockTime latency; /* From its time until it could have been decoded. */
  GstClockTime held;    /* For how long it was put off on purpose. */
} TdlSourceFrame;

void tdl_source_frame_clear(TdlSourceFrame *frame);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TdlSourceFrame, tdl_source_frame_clear)

static inline gint64 tdl_source_now(void) {
  return g_get_monotonic_time() * (gint64)GST_USECOND;
}

typedef struct TdlFrameQueue TdlFrameQueue;

TdlFrameQueue *tdl_frame_queue_new(void);
TdlFrameQueue *tdl_frame_queue_ref(TdlFrameQueue *queue);
void tdl_frame_queue_unref(TdlFrameQueue *queue);

/* Refuses the frames of all earlier connections from now on, and returns the next one's number. */
guint tdl_frame_queue_cut_off(TdlFrameQueue *queue);
/* Takes the frame. If the queue is full, it waits until `deadline`, which may be G_MAXINT64, and
 * then drops the oldest. Returns FALSE if the frame's connection is cut off. */
gboolean tdl_frame_queue_push(TdlFrameQueue *queue, TdlSourceFrame frame, gint64 deadline);
/* No frame follows. Takes `error`, which may be NULL. Only the first call counts. */
void tdl_frame_queue_end(TdlFrameQueue *queue, GError *error);

/* Waits for a frame. After the last it gives GST_FLOW_EOS, and once the error, if there is one. */
GstFlowReturn tdl_frame_queue_pop(TdlFrameQueue *queue, TdlSourceFrame *frame, GError **error);
/* While this is set, popping gives GST_FLOW_FLUSHING at once. */
void tdl_frame_queue_set_flushing(TdlFrameQueue *queue, gboolean flushing);

typedef struct {
  guint64 undecoded; /* Since the decoder was behind. */
  guint64 decoded;   /* Since the elements downstream were. */
} TdlDrops;

void tdl_frame_queue_count_undecoded(TdlFrameQueue *queue);
TdlDrops tdl_frame_queue_get_drops(TdlFrameQueue *queue);
