/* A frame's way out: its meta, the bus messages about it, and the push. */
#include "element.h"
#include "meta/internal.h"

/* A run of frames that fail alike gives one message, so that it cannot flood the bus. Running out
 * of devices is an error, though frames flow again if one comes back. */
static void warn_of_failure(TdlInfer *self, const GError *error) {
  if (error && g_strcmp0(error->message, self->last_failure) == 0)
    return;
  g_free(self->last_failure);
  self->last_failure = error ? g_strdup(error->message) : NULL;
  if (g_error_matches(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE))
    tdl_infer_post(self, GST_MESSAGE_ERROR, NULL, error);
  else if (error)
    tdl_infer_post(self, GST_MESSAGE_WARNING, "A frame goes on without all its results", error);
}

static void post_pool_warnings(TdlInfer *self, TidlInferPool *pool) {
  for (GError *warning; (warning = tidlinfer_pool_pop_warning(pool)) != NULL;
       g_error_free(warning)) {
    const gboolean lost_output = g_error_matches(warning, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE);
    tdl_infer_post(self, lost_output ? GST_MESSAGE_ERROR : GST_MESSAGE_WARNING, NULL, warning);
  }
}

/* Tensors are left out: a bus that nobody reads would keep them all. */
static void post_results(TdlInfer *self, TdlMeta *meta, GstBuffer *buffer) {
  for (guint i = 0; i < meta->entries->len; i++)
    g_array_set_size(TDL_META_ENTRY(meta, i)->tensors, 0);
  GstStructure *structure =
      gst_structure_new("tidlinfer", "pts", GST_TYPE_CLOCK_TIME, GST_BUFFER_PTS(buffer), NULL);
  tdl_meta_to_structure(meta, structure);
  gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), structure));
}

/* With `lock` held. */
static gboolean latency_is_news(TdlInfer *self) {
  const GstClockTime latency = tdl_timing_latency(&self->timing, self->setup);
  if (!self->timing.live || latency == self->announced_latency)
    return FALSE;
  GST_INFO_OBJECT(self, "the latency is now %" GST_TIME_FORMAT, GST_TIME_ARGS(latency));
  self->announced_latency = latency;
  return TRUE;
}

GstFlowReturn tdl_push_frame(TdlInfer *self, TdlFrame *frame) {
  const GError *error = tdl_frame_get_error(frame);
  const gboolean tried = error || frame->requests->len > 0;

  g_mutex_lock(&self->lock);
  self->stats.failed += error != NULL;
  self->stats.inferred += tried && !error;
  self->stats.skipped += !tried;
  if (tried)
    self->timing.last_result = frame->timestamp;
  const gboolean latency_changed = latency_is_news(self);
  g_mutex_unlock(&self->lock);

  if (latency_changed)
    gst_element_post_message(GST_ELEMENT(self), gst_message_new_latency(GST_OBJECT(self)));
  post_pool_warnings(self, frame->setup->engine->pool);
  if (tried)
    warn_of_failure(self, error);

  g_autofree char *name = gst_object_get_name(GST_OBJECT(self));
  GstBuffer *buffer = tdl_frame_finish(frame, name);
  if (tried && frame->setup->post_messages)
    post_results(self, frame->meta, buffer);
  return gst_pad_push(self->srcpad, buffer);
}
