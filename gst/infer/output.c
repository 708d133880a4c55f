/* A frame's way out: its meta, the bus messages about it, and the push. */
#include "element.h"
#include "meta/internal.h"

/* A run of frames that fail alike gives one message, so that it cannot flood the bus. Running out
 * of devices is an error, though frames flow again if one comes back. So is a decoder that misreads
 * the outputs, whatever impossible value each frame shows. */
static void warn_of_failure(TdlInfer *self, const GError *error) {
  const gboolean is_misread = g_error_matches(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING);
  const char *failure = is_misread ? "misread" : error ? error->message : NULL;
  if (failure && g_strcmp0(failure, self->last_failure) == 0)
    return;
  g_free(self->last_failure);
  self->last_failure = g_strdup(failure);
  if (is_misread || g_error_matches(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE))
    tdl_infer_post(GST_ELEMENT(self), GST_MESSAGE_ERROR, NULL, error);
  else if (error)
    tdl_infer_post(GST_ELEMENT(self), GST_MESSAGE_WARNING,
                   "A frame goes on without all its results", error);
}

static void post_pool_warnings(TdlInfer *self, TidlInferPool *pool) {
  for (GError *warning; (warning = tidlinfer_pool_pop_warning(pool)) != NULL;
       g_error_free(warning)) {
    const gboolean lost_output = g_error_matches(warning, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE);
    tdl_infer_post(GST_ELEMENT(self), lost_output ? GST_MESSAGE_ERROR : GST_MESSAGE_WARNING, NULL,
                   warning);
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

static void log_pool(TdlInfer *self, TidlInferPool *pool) {
  if (gst_debug_category_get_threshold(GST_CAT_DEFAULT) < GST_LEVEL_INFO)
    return;
  g_autoptr(GVariant) before = self->logged_pool_stats;
  self->logged_pool_stats = tidlinfer_pool_get_stats(pool);
  g_autoptr(TidlInferPool) logged = g_weak_ref_get(&self->logged_pool);
  tdl_log_pool_changes(GST_ELEMENT(self), logged == pool ? before : NULL, self->logged_pool_stats);
  g_weak_ref_set(&self->logged_pool, pool);
}

GstFlowReturn tdl_push_frame(GstElement *element, TdlFrame *frame) {
  TdlInfer *self = TDL_INFER(element);
  const GError *error = tdl_frame_get_error(frame);
  const gboolean tried = error || (frame->requests->len > 0 && !frame->is_still);
  log_pool(self, frame->setup->engine->pool);
  post_pool_warnings(self, frame->setup->engine->pool);
  if (tried)
    warn_of_failure(self, error);

  g_autofree char *name = gst_object_get_name(GST_OBJECT(self));
  GstBuffer *buffer = tdl_frame_finish(frame, name);
  if (tried && frame->setup->post_messages)
    post_results(self, frame->meta, buffer);
  return gst_pad_push(self->srcpad, buffer);
}
