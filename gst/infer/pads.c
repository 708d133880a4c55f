/* The pads' events, queries and activation. */
#include "dmabuf.h"
#include "element.h"

#include "classes.h"
#include "elements.h"
#include "picture.h"

#define MAX_FRAME_TIME (3600.0 * GST_SECOND)

static void forget_position(TdlInfer *self) {
  gst_segment_init(&self->segment, GST_FORMAT_UNDEFINED);
  self->frames_since_inferred = G_MAXUINT;
  self->next_latency_query = 0;
  tdl_stillness_reset(&self->stillness);
}

static void note_frame_time(TdlInfer *self) {
  const GstVideoInfo *info = &self->info;
  GstClockTime time = GST_CLOCK_TIME_NONE;
  if (info->fps_n > 0 && info->fps_d > 0)
    time = (GstClockTime)MIN(
        (double)GST_SECOND * info->fps_d / info->fps_n / ABS(self->segment.rate), MAX_FRAME_TIME);
  tdl_queue_set_frame_time(self->queue, time);
}

static gboolean take_caps(TdlInfer *self, GstEvent *taken) {
  g_autoptr(GstEvent) event = taken;
  GstCaps *caps;
  GstVideoInfo info;
  gst_event_parse_caps(event, &caps);
  if (!tdl_video_info_from_caps(&info, caps)) {
    GST_WARNING_OBJECT(self, "cannot read frames of %" GST_PTR_FORMAT, caps);
    return FALSE;
  }
  tdl_video_info_keep_range(&info, caps);
  self->has_jumped |= info.width != self->info.width || info.height != self->info.height;
  self->info = info;
  tdl_stillness_reset(&self->stillness);
  tdl_frame_timer_set_caps(&self->stillness.timer, caps);
  note_frame_time(self);
  /* The allocation query comes next, and its answer depends on whether the source is live. */
  tdl_refresh_upstream_latency(self);
  return tdl_caps_set(self, caps);
}

static gboolean start_flush(TdlInfer *self, GstEvent *event) {
  GST_DEBUG_OBJECT(self, "a flush starts");
  /* Downstream goes first, to free the task if it is blocked in a push. */
  const gboolean forwarded = gst_pad_push_event(self->srcpad, event);
  tdl_queue_interrupt(self->queue);
  gst_pad_pause_task(self->srcpad);
  return forwarded;
}

static gboolean stop_flush(TdlInfer *self, GstEvent *event) {
  /* A flush-stop may come with no flush-start. */
  tdl_queue_interrupt(self->queue);
  gst_pad_pause_task(self->srcpad);
  const gboolean forwarded = gst_pad_push_event(self->srcpad, event);
  tdl_queue_clear(self->queue);
  forget_position(self);
  tdl_queue_resume(self->queue);
  GST_DEBUG_OBJECT(self, "the flush has ended");
  return forwarded;
}

static gboolean sink_event(GstPad *pad, GstObject *parent, GstEvent *event) {
  TdlInfer *self = TDL_INFER(parent);
  if (GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START ||
      GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) {
    self->has_jumped = TRUE;
    tdl_stillness_reset(&self->stillness);
  }
  switch (GST_EVENT_TYPE(event)) {
  case GST_EVENT_STREAM_START:
  case GST_EVENT_TAG:
    self->orientation = tdl_orientation_after_event(self->orientation, pad, event);
    GST_DEBUG_OBJECT(self, "frames have EXIF orientation %d", self->orientation);
    break;
  case GST_EVENT_FLUSH_START:
    return start_flush(self, event);
  case GST_EVENT_FLUSH_STOP:
    return stop_flush(self, event);
  case GST_EVENT_CAPS:
    return take_caps(self, event);
  case GST_EVENT_SEGMENT:
    gst_event_copy_segment(event, &self->segment);
    note_frame_time(self);
    break;
  default:
    break;
  }
  if (GST_EVENT_IS_SERIALIZED(event))
    return tdl_queue_add_event(self->queue, event);
  return gst_pad_event_default(pad, parent, event);
}

/* Downstream's metas are passed on, since the frame goes on as it came. */
static gboolean answer_allocation(TdlInfer *self, GstQuery *query) {
  GstCaps *caps;
  GstVideoInfo info;
  gst_query_parse_allocation(query, &caps, NULL);
  if (!caps || !tdl_video_info_from_caps(&info, caps))
    return FALSE;
  /* Many sinks do not answer. */
  gst_pad_peer_query(self->srcpad, query);
  /* Whoever takes DMABuf caps must take a video meta, and exporters insist on hearing so. */
  if (tdl_caps_are_dmabuf(caps) &&
      !gst_query_find_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL))
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);

  const guint depth = tdl_queue_promise_depth(self->queue);
  GST_DEBUG_OBJECT(self, "asking upstream to allocate %u buffers for the frames that it holds",
                   depth);

  if (gst_query_get_n_allocation_pools(query) == 0)
    gst_query_add_allocation_pool(query, NULL, (guint)info.size, 0, 0);
  for (guint i = 0; i < gst_query_get_n_allocation_pools(query); i++) {
    GstBufferPool *pool;
    guint size, min, max;
    gst_query_parse_nth_allocation_pool(query, i, &pool, &size, &min, &max);
    gst_query_set_nth_allocation_pool(query, i, pool, size, min + depth, max ? max + depth : 0);
    gst_clear_object(&pool);
  }
  return TRUE;
}

static gboolean query_either_pad(GstPad *pad, GstObject *parent, GstQuery *query) {
  if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS)
    return tdl_caps_answer_query(TDL_INFER(parent), pad, query);
  if (GST_QUERY_TYPE(query) == GST_QUERY_ACCEPT_CAPS)
    return tdl_caps_answer_accept(TDL_INFER(parent), pad, query);
  return gst_pad_query_default(pad, parent, query);
}

static gboolean answer_lost_class(TdlInfer *self, GstQuery *query) {
  g_autoptr(TdlSetup) setup = tdl_queue_ref_setup(self->queue);
  return setup && setup->on_objects &&
         tdl_lost_class_query_answer(query, self->sinkpad, setup->object_classes);
}

static gboolean sink_query(GstPad *pad, GstObject *parent, GstQuery *query) {
  TdlInfer *self = TDL_INFER(parent);
  if (tdl_query_is_for_lost_class(query) && answer_lost_class(self, query))
    return TRUE;
  if (!GST_QUERY_IS_SERIALIZED(query))
    return query_either_pad(pad, parent, query);
  if (!tdl_queue_wait_until_empty(self->queue))
    return FALSE;
  if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION)
    return answer_allocation(self, query);
  return gst_pad_peer_query(self->srcpad, query);
}

static gboolean src_event(GstPad *pad, GstObject *parent, GstEvent *event) {
  TdlInfer *self = TDL_INFER(parent);
  tdl_queue_note_upstream_event(self->queue, event);
  return gst_pad_push_event(self->sinkpad, event);
}

static gboolean answer_latency(TdlInfer *self, GstQuery *query) {
  if (!tdl_query_upstream_latency(self, query))
    return FALSE;
  tdl_queue_add_latency(self->queue, query);
  return TRUE;
}

static void add_to_frame_models(TdlInfer *self, GstQuery *query) {
  g_autoptr(TdlSetup) setup = tdl_queue_ref_setup(self->queue);
  g_autoptr(GHashTable) names = NULL;
  g_autofree char *name = gst_object_get_name(GST_OBJECT(self));
  if (setup && !setup->on_objects &&
      gst_structure_get(gst_query_get_structure(query), "elements", G_TYPE_HASH_TABLE, &names,
                        NULL))
    g_hash_table_add(names, g_utf8_make_valid(name, -1));
}

static gboolean src_query(GstPad *pad, GstObject *parent, GstQuery *query) {
  if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY)
    return answer_latency(TDL_INFER(parent), query);
  if (tdl_query_is_for_class(query)) {
    g_autoptr(TdlSetup) setup = tdl_queue_ref_setup(TDL_INFER(parent)->queue);
    if (setup)
      tdl_setup_answer_class_query(setup, query);
  }
  if (tdl_query_has_name(query, TDL_FRAME_MODELS_QUERY))
    add_to_frame_models(TDL_INFER(parent), query);
  return query_either_pad(pad, parent, query);
}

static gboolean src_activate(GstPad *pad, GstObject *parent, GstPadMode mode, gboolean active) {
  if (mode != GST_PAD_MODE_PUSH)
    return FALSE;
  return (active ? tdl_queue_activate : tdl_queue_deactivate)(TDL_INFER(parent)->queue);
}

static gboolean sink_activate(GstPad *pad, GstObject *parent, GstPadMode mode, gboolean active) {
  TdlInfer *self = TDL_INFER(parent);
  if (mode != GST_PAD_MODE_PUSH)
    return FALSE;
  if (active) {
    gst_video_info_init(&self->info);
    self->has_checked_classes = FALSE;
    forget_position(self);
  }
  return TRUE;
}

static GstPad *add_pad(TdlInfer *self, const char *name) {
  GstPad *pad = gst_pad_new_from_template(
      gst_element_class_get_pad_template(GST_ELEMENT_GET_CLASS(self), name), name);
  gst_element_add_pad(GST_ELEMENT(self), pad);
  return pad;
}

void tdl_pads_add(TdlInfer *self) {
  self->sinkpad = add_pad(self, "sink");
  gst_pad_set_chain_function(self->sinkpad, tdl_chain);
  gst_pad_set_event_function(self->sinkpad, sink_event);
  gst_pad_set_query_function(self->sinkpad, sink_query);
  gst_pad_set_activatemode_function(self->sinkpad, sink_activate);

  self->srcpad = add_pad(self, "src");
  gst_pad_set_event_function(self->srcpad, src_event);
  gst_pad_set_query_function(self->srcpad, src_query);
  gst_pad_set_activatemode_function(self->srcpad, src_activate);
}
