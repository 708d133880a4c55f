#include "backlog.h"

#include "base/lock.h"
#include "parts.h"
#include "timeline.h"

enum { MAX_BYTES = 32 << 20, MAX_DOWNLOAD_BYTES = 2 << 20, MAX_FRAMES = 4096 };

/* Held frames are expected to gain this share of each second, after this time for the first. */
#define CATCH_UP (1.0 / 3)
#define HEAD_START (200 * (gint64)GST_MSECOND)
/* More than is ever held: the rest was a slow machine's doing. */
#define MAX_ALLOWANCE (6 * (gint64)GST_SECOND)

struct TdlBacklog {
  GstElement *reader, *queue;
  TdlFrameQueue *frames;
  gint64 max_delay;
  GstCaps *due_mark; /* Names the meta in which a frame carries the time from which it waits. */

  /* The reader's thread. */
  gboolean knows_delivery;
  TdlTimeline timeline;

  /* The decoder's thread. */
  gboolean is_skipping;
  gint64 trial_start, trial_wait; /* The start is 0 while frames are on time. */

  GMutex lock;
  /* Under lock. */
  TdlBacklogState state;
  gint64 allowance_start, allowance;
};

TdlBacklogState tdl_backlog_get_state(TdlBacklog *backlog) {
  TDL_LOCK_SCOPE(&backlog->lock);
  return backlog->state;
}

void tdl_backlog_allow_delay(TdlBacklog *backlog, GstClockTime start) {
  TDL_LOCK_SCOPE(&backlog->lock);
  backlog->allowance_start = (gint64)start;
  backlog->allowance = CLAMP(tdl_source_now() - (gint64)start, 0, MAX_ALLOWANCE) + HEAD_START;
}

GstClockTime tdl_backlog_get_allowance(TdlBacklog *backlog, GstClockTime time) {
  TDL_LOCK_SCOPE(&backlog->lock);
  if (!GST_CLOCK_TIME_IS_VALID(time))
    return 0;
  const gint64 gained =
      (gint64)(CATCH_UP * (double)MAX((gint64)time - backlog->allowance_start, 0));
  return MAX(backlog->allowance - gained, 0);
}

void tdl_backlog_add_event(TdlBacklog *backlog, GstEvent *event) {
  g_autoptr(GstPad) pad = gst_element_get_static_pad(backlog->queue, "sink");
  gst_pad_send_event(pad, event);
}

/* The way in */

static gboolean is_download(TdlBacklog *backlog) {
  if (backlog->knows_delivery)
    return tdl_backlog_get_state(backlog).is_download;
  const TdlDelivery delivery = tdl_reader_get_delivery(backlog->reader);
  GST_DEBUG_OBJECT(backlog->queue, "the video is %s",
                   delivery == TDL_DELIVERY_LIVE       ? "live"
                   : delivery == TDL_DELIVERY_PLAYLIST ? "a live playlist"
                                                       : "a download");
  if (delivery == TDL_DELIVERY_DOWNLOAD)
    g_object_set(backlog->queue, "max-size-bytes", MAX_DOWNLOAD_BYTES, NULL);
  backlog->knows_delivery = TRUE;
  backlog->timeline.comes_in_pieces = delivery == TDL_DELIVERY_PLAYLIST;
  TDL_LOCK_SCOPE(&backlog->lock);
  backlog->state.comes_singly = delivery == TDL_DELIVERY_LIVE;
  return backlog->state.is_download = delivery == TDL_DELIVERY_DOWNLOAD;
}

/* Motion JPEG over HTTP has no times, so there the arrival stands in. */
static void stamp(TdlBacklog *backlog, GstBuffer *packet, gint64 arrival) {
  const GstClockTime pts = GST_BUFFER_PTS(packet), dts = GST_BUFFER_DTS(packet);
  const gboolean has_time = pts <= G_MAXINT64 / 4;
  const gint64 time =
      has_time ? tdl_timeline_map(&backlog->timeline, (gint64)pts, arrival) : arrival;
  GST_BUFFER_PTS(packet) = MAX(time, 0);
  GST_BUFFER_DTS(packet) = has_time && dts <= pts && pts - dts <= GST_BUFFER_PTS(packet)
                               ? GST_BUFFER_PTS(packet) - (pts - dts)
                               : GST_CLOCK_TIME_NONE;
  const gint64 due = backlog->timeline.comes_in_pieces ? MAX(time, arrival) : arrival;
  gst_buffer_add_reference_timestamp_meta(packet, backlog->due_mark, due, GST_CLOCK_TIME_NONE);
}

static GstPadProbeReturn on_arrival(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlBacklog *backlog = data;
  const gint64 now = tdl_source_now();
  if (!is_download(backlog))
    stamp(backlog, info->data = gst_buffer_make_writable(info->data), now);
  TDL_LOCK_SCOPE(&backlog->lock);
  backlog->state.last_arrival = now;
  return GST_PAD_PROBE_OK;
}

/* The camera's segment would clip the new times. */
static GstPadProbeReturn on_event(GstPad *pad, GstPadProbeInfo *info, gpointer backlog) {
  if (GST_EVENT_TYPE(info->data) == GST_EVENT_GAP)
    return GST_PAD_PROBE_DROP;
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_SEGMENT || is_download(backlog))
    return GST_PAD_PROBE_OK;
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_event_unref(info->data);
  info->data = gst_event_new_segment(&segment);
  return GST_PAD_PROBE_OK;
}

/* The way out */

/* After a hiccup a decoder that is fast enough catches up, and should not lose all up to the next
 * key frame for it. So it gets a moment in which to gain half of that time. */
static gboolean cannot_catch_up(TdlBacklog *backlog, gint64 now, gint64 wait) {
  const gint64 elapsed = now - backlog->trial_start;
  if (backlog->trial_start && elapsed < backlog->max_delay / 4)
    return FALSE;
  if (backlog->trial_start && wait > backlog->trial_wait - elapsed / 2)
    return TRUE;
  backlog->trial_start = now;
  backlog->trial_wait = wait;
  return FALSE;
}

static GstPadProbeReturn on_departure(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  TdlBacklog *backlog = data;
  if (!gst_buffer_get_reference_timestamp_meta(info->data, backlog->due_mark))
    return GST_PAD_PROBE_OK;
  GstBuffer *packet = info->data = gst_buffer_make_writable(info->data);
  GstReferenceTimestampMeta *meta =
      gst_buffer_get_reference_timestamp_meta(packet, backlog->due_mark);
  const gint64 now = tdl_source_now(), due = (gint64)meta->timestamp, wait = now - due;
  gst_buffer_remove_meta(packet, &meta->parent);

  guint bytes, newer;
  g_object_get(backlog->queue, "current-level-bytes", &bytes, "current-level-buffers", &newer,
               NULL);
  const gboolean is_full = newer > 1 && (bytes > MAX_BYTES / 4 * 3 || newer > MAX_FRAMES / 4 * 3);
  const gint64 allowance = (gint64)tdl_backlog_get_allowance(backlog, GST_BUFFER_PTS(packet));
  const gboolean is_late = newer > 0 && wait - allowance > backlog->max_delay;
  const gboolean was_skipping = backlog->is_skipping;
  if (!is_late)
    backlog->trial_start = 0;
  if (is_full || (is_late && (was_skipping || cannot_catch_up(backlog, now, wait))))
    backlog->is_skipping = TRUE;
  else if (!GST_BUFFER_FLAG_IS_SET(packet, GST_BUFFER_FLAG_DELTA_UNIT))
    backlog->is_skipping = FALSE;
  if (backlog->is_skipping != was_skipping)
    GST_DEBUG_OBJECT(backlog->queue, "%s at a frame that has waited for %" GST_STIME_FORMAT,
                     was_skipping ? "decoding again" : "skipping", GST_STIME_ARGS(wait));
  if (backlog->is_skipping) {
    tdl_frame_queue_count_undecoded(backlog->frames);
    return GST_PAD_PROBE_DROP;
  }
  TDL_LOCK_SCOPE(&backlog->lock);
  backlog->state.due = due;
  backlog->state.wait = wait;
  return GST_PAD_PROBE_OK;
}

/* A decoder that takes its input for a file holds a frame back for each of its threads. */
static GstPadProbeReturn on_query(GstPad *pad, GstPadProbeInfo *info, gpointer backlog) {
  if (GST_QUERY_TYPE(info->data) != GST_QUERY_LATENCY)
    return GST_PAD_PROBE_OK;
  gst_query_set_latency(info->data, !tdl_backlog_get_state(backlog).is_download, 0,
                        GST_CLOCK_TIME_NONE);
  return GST_PAD_PROBE_HANDLED;
}

static void backlog_free(gpointer data) {
  TdlBacklog *backlog = data;
  tdl_frame_queue_unref(backlog->frames);
  gst_caps_unref(backlog->due_mark);
  g_mutex_clear(&backlog->lock);
  g_free(backlog);
}

TdlBacklog *tdl_backlog_add(GstElement *bin, GstElement *reader, GstElement *decoder,
                            GstClockTime max_delay, TdlFrameQueue *frames, GError **error) {
  GstElement *queue = tdl_part_add(bin, "queue", error);
  if (!queue)
    return NULL;
  g_object_set(queue, "max-size-bytes", MAX_BYTES, "max-size-buffers", MAX_FRAMES, "max-size-time",
               (guint64)0, "silent", TRUE, NULL);
  TdlBacklog *backlog = g_new(TdlBacklog, 1);
  *backlog = (TdlBacklog){.reader = reader,
                          .queue = queue,
                          .frames = tdl_frame_queue_ref(frames),
                          .max_delay = (gint64)max_delay,
                          .due_mark = gst_caps_new_empty_simple("timestamp/x-tidlsrc-due")};
  g_mutex_init(&backlog->lock);
  g_object_set_data_full(G_OBJECT(queue), "backlog", backlog, backlog_free);

  g_autoptr(GstPad) in = gst_element_get_static_pad(queue, "sink");
  g_autoptr(GstPad) out = gst_element_get_static_pad(queue, "src");
  gst_pad_add_probe(in, GST_PAD_PROBE_TYPE_BUFFER, on_arrival, backlog, NULL);
  gst_pad_add_probe(in, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, on_event, backlog, NULL);
  gst_pad_add_probe(out, GST_PAD_PROBE_TYPE_BUFFER, on_departure, backlog, NULL);
  gst_pad_add_probe(out, GST_PAD_PROBE_TYPE_QUERY_UPSTREAM | GST_PAD_PROBE_TYPE_PUSH, on_query,
                    backlog, NULL);
  tdl_part_link(reader, queue);
  tdl_part_link(queue, decoder);
  return backlog;
}
