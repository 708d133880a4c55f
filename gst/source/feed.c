#include "feed.h"

#include "causes.h"
#include "held.h"

#include <gst/base/gstpushsrc.h>

/* The pipeline's clock may be read this much later than the machine's without having drifted. */
#define CLOCK_TOLERANCE (20 * (gint64)GST_MSECOND)
#define LATENCY_HEADROOM (20 * GST_MSECOND)
/* Frames that are later than this were held up, and say nothing about the next ones. */
#define MAX_LATENCY GST_SECOND
#define LATENCY_WINDOW (10 * (gint64)GST_SECOND)

G_DECLARE_FINAL_TYPE(GstTidlFeed, tdl_feed, TDL, FEED, GstPushSrc)

struct _GstTidlFeed {
  GstPushSrc parent;
  GstElement *owner;
  TdlFrameQueue *frames;

  /* The streaming thread's. */
  guint connection; /* 0 before the first frame. */
  gint64 offset;    /* From the frames' times to running time. */
  GstClockTime earliest;
  GstClockTime worst_latency; /* Since window_start. */
  gint64 window_start;

  /* Under the object's lock. */
  GstClockTime latency;
  gboolean is_download;
};

G_DEFINE_TYPE(GstTidlFeed, tdl_feed, GST_TYPE_PUSH_SRC)

/* The offset moves when the pipeline was paused, or runs on another clock. */
static void follow_clock(GstTidlFeed *self) {
  g_autoptr(GstClock) clock = gst_element_get_clock(GST_ELEMENT(self));
  if (!clock) {
    self->offset = self->offset ? self->offset : -tdl_source_now();
    return;
  }
  const gint64 before = tdl_source_now();
  const gint64 running =
      GST_CLOCK_DIFF(gst_element_get_base_time(GST_ELEMENT(self)), gst_clock_get_time(clock));
  const gint64 after = tdl_source_now();
  if (self->offset > running - before + CLOCK_TOLERANCE ||
      self->offset < running - after - CLOCK_TOLERANCE)
    self->offset = running - after;
}

static void stamp(GstTidlFeed *self, GstBuffer *buffer) {
  const gint64 time =
      GST_BUFFER_PTS_IS_VALID(buffer) ? (gint64)GST_BUFFER_PTS(buffer) : tdl_source_now();
  GST_BUFFER_PTS(buffer) = MAX(time + self->offset, (gint64)self->earliest);
  GST_BUFFER_DTS(buffer) = GST_CLOCK_TIME_NONE;
  self->earliest = GST_BUFFER_PTS(buffer) + GST_MSECOND;
}

/* It rises at once, and falls when a whole window needed less than half. */
static void measure_latency(GstTidlFeed *self, const TdlSourceFrame *frame) {
  const GstClockTime sample = MIN(frame->latency, MAX_LATENCY);
  const gboolean window_ends = tdl_source_now() - self->window_start > LATENCY_WINDOW;
  self->worst_latency = MAX(self->worst_latency, sample);
  const GstClockTime enough = self->worst_latency + self->worst_latency / 4 + LATENCY_HEADROOM;
  GST_OBJECT_LOCK(self);
  const gboolean changes = sample > self->latency || (window_ends && enough < self->latency / 2) ||
                           frame->is_download != self->is_download;
  if (changes)
    self->latency = enough;
  self->is_download = frame->is_download;
  GST_OBJECT_UNLOCK(self);
  if (window_ends) {
    self->window_start = tdl_source_now();
    self->worst_latency = 0;
  }
  if (!changes)
    return;
  GST_DEBUG_OBJECT(self->owner, "the latency is %" GST_TIME_FORMAT, GST_TIME_ARGS(enough));
  gst_element_post_message(GST_ELEMENT(self), gst_message_new_latency(GST_OBJECT(self)));
}

/* A new stream tells a tracker that the frames before it are of no use. */
static void begin_connection(GstTidlFeed *self, const TdlSourceFrame *frame) {
  GstPad *pad = GST_BASE_SRC_PAD(self);
  if (self->connection) {
    g_autofree char *id = gst_pad_get_stream_id(pad);
    GstEvent *event = gst_event_new_stream_start(id);
    gst_event_set_group_id(event, gst_util_group_id_next());
    gst_pad_push_event(pad, event);
  }
  self->connection = frame->connection;
  if (frame->is_download)
    gst_pad_set_offset(pad, tdl_source_now() + self->offset);
}

static GstFlowReturn create(GstPushSrc *base, GstBuffer **buffer) {
  GstTidlFeed *self = TDL_FEED(base);
  g_auto(TdlSourceFrame) frame = {0};
  g_autoptr(GError) error = NULL;
  const GstFlowReturn flow = tdl_frame_queue_pop(self->frames, &frame, &error);
  if (error)
    tdl_cause_post(self->owner, GST_MESSAGE_ERROR, error, NULL);
  if (flow != GST_FLOW_OK)
    return flow;
  follow_clock(self);
  if (frame.held == 0)
    measure_latency(self, &frame);
  frame.buffer = gst_buffer_make_writable(frame.buffer);
  if (frame.connection != self->connection) {
    begin_connection(self, &frame);
    GST_BUFFER_FLAG_SET(frame.buffer, GST_BUFFER_FLAG_DISCONT);
  }
  if (!frame.is_download)
    stamp(self, frame.buffer);
  if (frame.held > 0)
    tdl_held_mark(frame.buffer, frame.held);
  g_autoptr(GstCaps) current = gst_pad_get_current_caps(GST_BASE_SRC_PAD(self));
  if ((!current || !gst_caps_is_equal(current, frame.caps)) &&
      !gst_base_src_set_caps(GST_BASE_SRC(self), frame.caps))
    return GST_PAD_IS_FLUSHING(GST_BASE_SRC_PAD(self)) ? GST_FLOW_FLUSHING
                                                       : GST_FLOW_NOT_NEGOTIATED;
  *buffer = g_steal_pointer(&frame.buffer);
  return GST_FLOW_OK;
}

/* The caps and the memory come with the frames. */
static gboolean negotiate(GstBaseSrc *base) {
  return TRUE;
}

static gboolean decide_allocation(GstBaseSrc *base, GstQuery *query) {
  while (gst_query_get_n_allocation_pools(query) > 0)
    gst_query_remove_nth_allocation_pool(query, 0);
  return TRUE;
}

/* A download is not live, so nothing downstream skips its frames for being late. */
static gboolean query(GstBaseSrc *base, GstQuery *question) {
  GstTidlFeed *self = TDL_FEED(base);
  if (GST_QUERY_TYPE(question) != GST_QUERY_LATENCY)
    return GST_BASE_SRC_CLASS(tdl_feed_parent_class)->query(base, question);
  GST_OBJECT_LOCK(self);
  gst_query_set_latency(question, !self->is_download, self->latency, GST_CLOCK_TIME_NONE);
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

static gboolean unlock(GstBaseSrc *base) {
  tdl_frame_queue_set_flushing(TDL_FEED(base)->frames, TRUE);
  return TRUE;
}

static gboolean unlock_stop(GstBaseSrc *base) {
  tdl_frame_queue_set_flushing(TDL_FEED(base)->frames, FALSE);
  return TRUE;
}

static void finalize(GObject *object) {
  tdl_frame_queue_unref(TDL_FEED(object)->frames);
  G_OBJECT_CLASS(tdl_feed_parent_class)->finalize(object);
}

static void tdl_feed_class_init(GstTidlFeedClass *class) {
  static GstStaticPadTemplate template =
      GST_STATIC_PAD_TEMPLATE("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS("video/x-raw"));
  G_OBJECT_CLASS(class)->finalize = finalize;
  gst_element_class_add_static_pad_template(GST_ELEMENT_CLASS(class), &template);
  GstBaseSrcClass *base = GST_BASE_SRC_CLASS(class);
  base->negotiate = negotiate;
  base->decide_allocation = decide_allocation;
  base->query = query;
  base->unlock = unlock;
  base->unlock_stop = unlock_stop;
  GST_PUSH_SRC_CLASS(class)->create = create;
}

static void tdl_feed_init(GstTidlFeed *self) {
  gst_base_src_set_live(GST_BASE_SRC(self), TRUE);
  gst_base_src_set_format(GST_BASE_SRC(self), GST_FORMAT_TIME);
}

GstElement *tdl_feed_new(GstElement *owner, TdlFrameQueue *frames) {
  GstTidlFeed *self = g_object_new(tdl_feed_get_type(), "name", "feed", NULL);
  self->owner = owner;
  self->frames = tdl_frame_queue_ref(frames);
  return GST_ELEMENT(self);
}

gint64 tdl_feed_get_offset(GstElement *feed) {
  return TDL_FEED(feed)->offset;
}
