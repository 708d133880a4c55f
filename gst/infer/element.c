/* The tidlinfer element's class: properties, the signal and state changes. */
#include "element.h"

#include "base/lock.h"
#include "elements.h"
#include "photo/typefind.h"

/* The type's name gives elements theirs: tidlinfer0 and so on. */
typedef TdlInfer GstTidlInfer;
typedef GstElementClass GstTidlInferClass;
GType tdl_infer_get_type(void);
G_DEFINE_TYPE(GstTidlInfer, tdl_infer, GST_TYPE_ELEMENT)

static GVariant *ref_pool_stats(TdlInfer *self) {
  g_autoptr(TdlSetup) setup = tdl_queue_ref_setup(self->queue);
  if (setup)
    return g_variant_take_ref(tidlinfer_pool_get_stats(setup->engine->pool));
  TDL_LOCK_SCOPE(GST_OBJECT_GET_LOCK(self));
  return self->last_pool_stats ? g_variant_ref(self->last_pool_stats) : NULL;
}

static GstStructure *get_stats(TdlInfer *self) {
  g_autoptr(GVariant) pool = ref_pool_stats(self);
  TdlStats stats = tdl_queue_get_stats(self->queue);
  return tdl_stats_to_structure(&stats, pool);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  TdlInfer *self = TDL_INFER(object);
  if (id == TDL_PROP_STATS) {
    g_value_take_boxed(value, get_stats(self));
    return;
  }
  GST_OBJECT_LOCK(self);
  g_value_copy(&self->settings->values[id], value);
  GST_OBJECT_UNLOCK(self);
}

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  TdlInfer *self = TDL_INFER(object);
  const gboolean names_a_file = id == TDL_PROP_MODEL || id == TDL_PROP_LABELS_FILE;
  GST_OBJECT_LOCK(self);
  /* The same path again is a change too: the file may be new. */
  if (names_a_file || g_param_values_cmp(spec, value, &self->settings->values[id]) != 0)
    self->changed |= TDL_PROPERTY_BIT(id);
  g_value_copy(value, &self->settings->values[id]);
  GST_OBJECT_UNLOCK(self);
}

/* This runs once after a g_object_set(), so its properties take effect on the same frame. */
static void dispatch_properties_changed(GObject *object, guint n_specs, GParamSpec **specs) {
  g_autoptr(GError) error = NULL;
  if (!tdl_shared_model_apply_changes(TDL_INFER(object), &error))
    tdl_infer_post(GST_ELEMENT(object), GST_MESSAGE_WARNING, "The new setting is not in use",
                   error);
  G_OBJECT_CLASS(tdl_infer_parent_class)->dispatch_properties_changed(object, n_specs, specs);
}

static void stop(TdlInfer *self) {
  tdl_queue_interrupt(self->queue);
  tdl_queue_clear(self->queue);
  g_autoptr(GVariant) pool_stats = ref_pool_stats(self);
  GST_OBJECT_LOCK(self);
  g_clear_pointer(&self->last_pool_stats, g_variant_unref);
  self->last_pool_stats = g_steal_pointer(&pool_stats);
  GST_OBJECT_UNLOCK(self);
  g_clear_pointer(&self->last_failure, g_free);
  tdl_stillness_reset(&self->stillness);
  tdl_caps_forget(self);
  tdl_shared_model_leave(self);
}

static gboolean start(TdlInfer *self) {
  g_autoptr(GError) error = NULL;
  if (tdl_shared_model_join(self, &error)) {
    tdl_queue_reset(self->queue);
    return TRUE;
  }
  stop(self);
  tdl_infer_post(GST_ELEMENT(self), GST_MESSAGE_ERROR, NULL, error);
  return FALSE;
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange transition) {
  TdlInfer *self = TDL_INFER(element);
  if (transition == GST_STATE_CHANGE_READY_TO_PAUSED && !start(self))
    return GST_STATE_CHANGE_FAILURE;
  tdl_queue_set_playing(self->queue, GST_STATE_TRANSITION_NEXT(transition) == GST_STATE_PLAYING);

  const GstStateChangeReturn result =
      GST_ELEMENT_CLASS(tdl_infer_parent_class)->change_state(element, transition);
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY ||
      (transition == GST_STATE_CHANGE_READY_TO_PAUSED && result == GST_STATE_CHANGE_FAILURE))
    stop(self);
  return result;
}

static void finalize(GObject *object) {
  TdlInfer *self = TDL_INFER(object);
  tdl_settings_free(self->settings);
  g_clear_pointer(&self->last_pool_stats, g_variant_unref);
  g_rec_mutex_clear(&self->announce_lock);
  g_clear_pointer(&self->logged_pool_stats, g_variant_unref);
  g_weak_ref_clear(&self->logged_pool);
  g_weak_ref_clear(&self->complete_description);
  tdl_queue_free(self->queue);
  G_OBJECT_CLASS(tdl_infer_parent_class)->finalize(object);
}

static void tdl_infer_init(TdlInfer *self) {
  self->settings = tdl_settings_new();
  g_rec_mutex_init(&self->announce_lock);
  tdl_pads_add(self);
  tdl_photo_typefind_enable();
  self->queue = tdl_queue_new(GST_ELEMENT(self), self->srcpad, tdl_push_frame);
  tdl_meta_add_writer(GST_ELEMENT(self));
}

static void tdl_infer_class_init(GstTidlInferClass *class) {
  GObjectClass *object_class = G_OBJECT_CLASS(class);
  object_class->get_property = get_property;
  object_class->set_property = set_property;
  object_class->dispatch_properties_changed = dispatch_properties_changed;
  object_class->finalize = finalize;
  tdl_properties_install(object_class);

  /* The arguments are DeepStream's: a TdlUpdateStatus, and the model that was asked for. */
  g_signal_new("model-updated", tdl_infer_get_type(), G_SIGNAL_RUN_LAST, 0, NULL, NULL, NULL,
               G_TYPE_NONE, 2, G_TYPE_INT, G_TYPE_STRING);

  GstElementClass *element_class = GST_ELEMENT_CLASS(class);
  element_class->change_state = change_state;
  gst_element_class_set_static_metadata(
      element_class, "Video inference", "Filter/Analyzer/Video",
      "Runs an ONNX, TFLite or TIDL model on video, and attaches tensors and results to each frame",
      TDL_ELEMENT_AUTHOR);
  g_autoptr(GstCaps) caps = tdl_caps_new_template();
  gst_element_class_add_pad_template(
      element_class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(
      element_class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
}

gboolean tdl_infer_register(GstPlugin *plugin) {
  GST_DEBUG_CATEGORY_INIT(tdl_infer_debug, "tidlinfer", 0, "Video inference");
  return gst_element_register(plugin, "tidlinfer", GST_RANK_NONE, tdl_infer_get_type());
}
