#include "frames.h"

#include "base/lock.h"

/* Few, since a hardware decoder's pool is small. What waits longer waits undecoded. */
enum { CAPACITY = 2 };

struct TdlFrameQueue {
  GMutex lock;
  GCond changed;
  /* All under lock. */
  TdlSourceFrame frames[CAPACITY];
  guint first, length;
  guint connection;
  gboolean flushing, ended;
  GError *error;
  TdlDrops drops;
};

void tdl_source_frame_clear(TdlSourceFrame *frame) {
  g_clear_pointer(&frame->buffer, gst_buffer_unref);
  g_clear_pointer(&frame->caps, gst_caps_unref);
}

TdlFrameQueue *tdl_frame_queue_new(void) {
  TdlFrameQueue *queue = g_atomic_rc_box_new0(TdlFrameQueue);
  g_mutex_init(&queue->lock);
  g_cond_init(&queue->changed);
  return queue;
}

TdlFrameQueue *tdl_frame_queue_ref(TdlFrameQueue *queue) {
  return g_atomic_rc_box_acquire(queue);
}

static TdlSourceFrame take_oldest(TdlFrameQueue *queue) {
  const TdlSourceFrame frame = queue->frames[queue->first];
  queue->first = (queue->first + 1) % CAPACITY;
  queue->length--;
  return frame;
}

static void drop_oldest(TdlFrameQueue *queue) {
  TdlSourceFrame frame = take_oldest(queue);
  tdl_source_frame_clear(&frame);
}

static void clear(gpointer data) {
  TdlFrameQueue *queue = data;
  while (queue->length > 0)
    drop_oldest(queue);
  g_clear_error(&queue->error);
  g_mutex_clear(&queue->lock);
  g_cond_clear(&queue->changed);
}

void tdl_frame_queue_unref(TdlFrameQueue *queue) {
  g_atomic_rc_box_release_full(queue, clear);
}

guint tdl_frame_queue_cut_off(TdlFrameQueue *queue) {
  TDL_LOCK_SCOPE(&queue->lock);
  g_cond_broadcast(&queue->changed);
  return ++queue->connection;
}

static gboolean is_wanted(const TdlFrameQueue *queue, const TdlSourceFrame *frame) {
  return frame->connection == queue->connection && !queue->ended;
}

gboolean tdl_frame_queue_push(TdlFrameQueue *queue, TdlSourceFrame frame, gint64 deadline) {
  TDL_LOCK_SCOPE(&queue->lock);
  while (is_wanted(queue, &frame) && queue->length == CAPACITY) {
    if (deadline == G_MAXINT64) {
      g_cond_wait(&queue->changed, &queue->lock);
    } else if (!g_cond_wait_until(&queue->changed, &queue->lock, deadline / (gint64)GST_USECOND) &&
               queue->length == CAPACITY) {
      drop_oldest(queue);
      queue->drops.decoded++;
    }
  }
  if (!is_wanted(queue, &frame)) {
    tdl_source_frame_clear(&frame);
    return FALSE;
  }
  queue->frames[(queue->first + queue->length++) % CAPACITY] = frame;
  g_cond_broadcast(&queue->changed);
  return TRUE;
}

void tdl_frame_queue_end(TdlFrameQueue *queue, GError *error) {
  TDL_LOCK_SCOPE(&queue->lock);
  if (queue->ended)
    g_clear_error(&error);
  else
    queue->error = error;
  queue->ended = TRUE;
  g_cond_broadcast(&queue->changed);
}

GstFlowReturn tdl_frame_queue_pop(TdlFrameQueue *queue, TdlSourceFrame *frame, GError **error) {
  TDL_LOCK_SCOPE(&queue->lock);
  while (!queue->flushing && !queue->ended && queue->length == 0)
    g_cond_wait(&queue->changed, &queue->lock);
  if (queue->flushing)
    return GST_FLOW_FLUSHING;
  if (queue->length == 0) {
    *error = g_steal_pointer(&queue->error);
    return GST_FLOW_EOS;
  }
  *frame = take_oldest(queue);
  g_cond_broadcast(&queue->changed);
  return GST_FLOW_OK;
}

void tdl_frame_queue_set_flushing(TdlFrameQueue *queue, gboolean flushing) {
  TDL_LOCK_SCOPE(&queue->lock);
  queue->flushing = flushing;
  g_cond_broadcast(&queue->changed);
}

void tdl_frame_queue_count_undecoded(TdlFrameQueue *queue) {
  TDL_LOCK_SCOPE(&queue->lock);
  queue->drops.undecoded++;
}

TdlDrops tdl_frame_queue_get_drops(TdlFrameQueue *queue) {
  TDL_LOCK_SCOPE(&queue->lock);
  return queue->drops;
}
