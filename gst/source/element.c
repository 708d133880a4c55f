/* tidlsrc. A file is read inside the bin, so it prerolls and seeks: reader ! videoconvert. A camera
 * is read by connections outside it, which come and go: feed ! videoconvert. */
#include "camera.h"
#include "causes.h"
#include "elements.h"
#include "feed.h"
#include "parts.h"
#include "photo/typefind.h"
#include "reader.h"
#include "shortfall.h"
#include "values.h"

G_DECLARE_FINAL_TYPE(GstTidlSrc, tdl_source, TDL, SOURCE, GstBin)

struct _GstTidlSrc {
  GstBin parent;
  GstPad *pad;

  /* From READY to PAUSED until the way back, so for as long as any streaming thread runs. */
  TdlSourceSettings *settings;
  GstElement *first, *converter;
  TdlShortfall *shortfall; /* A file's. */

  /* Under the object's lock. */
  GValue values[TDL_SOURCE_N_PROPERTIES];
  TdlCamera *camera;
  TdlFrameQueue *frames; /* Kept after the camera has stopped, for its count. */
  gboolean is_stopped;   /* The application, or downstream, has had enough. */
};

G_DEFINE_TYPE(GstTidlSrc, tdl_source, GST_TYPE_BIN)

/* Ending */

/* Returns whether there is a camera, which ends its stream itself. */
static gboolean end_camera(GstTidlSrc *self, void (*end)(TdlCamera *camera)) {
  GST_OBJECT_LOCK(self);
  const gboolean has_camera = self->camera != NULL;
  if (has_camera)
    end(self->camera);
  GST_OBJECT_UNLOCK(self);
  return has_camera;
}

static void set_stopped(GstTidlSrc *self) {
  GST_OBJECT_LOCK(self);
  self->is_stopped = TRUE;
  GST_OBJECT_UNLOCK(self);
}

/* Its parent is the ghost pad. */
static GstFlowReturn chain(GstPad *pad, GstObject *parent, GstBuffer *frame) {
  GstTidlSrc *self = TDL_SOURCE(GST_OBJECT_PARENT(parent));
  if (self->settings->tap)
    frame = tdl_tap_attach(self->settings->tap, frame,
                           self->shortfall ? 0 : tdl_feed_get_offset(self->first));
  const GstFlowReturn flow = gst_proxy_pad_chain_default(pad, parent, frame);
  if (flow == GST_FLOW_EOS)
    set_stopped(self);
  return flow;
}

static GstPadProbeReturn on_event(GstPad *pad, GstPadProbeInfo *info, gpointer data) {
  GstTidlSrc *self = data;
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_EOS || end_camera(self, tdl_camera_abort))
    return GST_PAD_PROBE_OK;
  GST_OBJECT_LOCK(self);
  const gboolean is_stopped = self->is_stopped;
  GST_OBJECT_UNLOCK(self);
  g_autoptr(GError) shortfall =
      is_stopped || !self->shortfall ? NULL : tdl_shortfall_explain(self->shortfall);
  if (shortfall)
    tdl_shortfall_post(GST_ELEMENT(self), shortfall);
  return GST_PAD_PROBE_OK;
}

static gboolean send_event(GstElement *element, GstEvent *event) {
  GstTidlSrc *self = TDL_SOURCE(element);
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) {
    set_stopped(self);
    if (end_camera(self, tdl_camera_stop)) {
      gst_event_unref(event);
      return TRUE;
    }
  }
  return GST_ELEMENT_CLASS(tdl_source_parent_class)->send_event(element, event);
}

/* Messages */

/* A sink asks before it starts, so that it does not call a camera online that has never been. */
static gboolean on_query(GstPad *pad, GstObject *parent, GstQuery *query) {
  if (!tdl_query_has_name(query, TDL_CAMERA_STATUS))
    return gst_pad_query_default(pad, parent, query);
  GST_OBJECT_LOCK(parent);
  g_autofree char *location = g_value_dup_string(&TDL_SOURCE(parent)->values[TDL_SOURCE_LOCATION]);
  GST_OBJECT_UNLOCK(parent);
  return location && tdl_location_is_camera(tdl_location_get_kind(location));
}

/* The elements inside repeat the address with its secrets, and HTTP's headers have the login. */
static void handle_message(GstBin *bin, GstMessage *message) {
  GstTidlSrc *self = TDL_SOURCE(bin);
  const gboolean is_complaint =
      message->type == GST_MESSAGE_ERROR || message->type == GST_MESSAGE_WARNING;
  if (!is_complaint && !gst_message_has_name(message, "http-headers")) {
    GST_BIN_CLASS(tdl_source_parent_class)->handle_message(bin, message);
    return;
  }
  if (is_complaint && !(self->shortfall && tdl_shortfall_take_message(self->shortfall, message))) {
    g_autoptr(GError) cause = tdl_cause_explain(message, self->settings);
    if (self->shortfall && message->type == GST_MESSAGE_ERROR)
      tdl_shortfall_explain_failure(self->shortfall, &cause);
    tdl_cause_post(GST_ELEMENT(self), message->type, cause, NULL);
  }
  gst_message_unref(message);
}

/* States */

/* With the object's lock held. While there is a camera, there are settings. */
static void share_ignore(GstTidlSrc *self) {
  if (self->camera)
    tdl_source_settings_set_ignore(self->settings,
                                   g_value_get_string(&self->values[TDL_SOURCE_IGNORE]));
}

static void add_camera(GstTidlSrc *self) {
  TdlFrameQueue *frames = tdl_frame_queue_new();
  TdlCamera *camera = tdl_camera_new(GST_ELEMENT(self), self->settings, frames);
  GST_OBJECT_LOCK(self);
  g_clear_pointer(&self->frames, tdl_frame_queue_unref);
  self->frames = frames;
  self->camera = camera;
  share_ignore(self);
  GST_OBJECT_UNLOCK(self);
  self->first = tdl_feed_new(GST_ELEMENT(self), frames);
  gst_bin_add(GST_BIN(self), self->first);
}

static gboolean add_file(GstTidlSrc *self, GError **error) {
  self->first = tdl_reader_add_file(GST_ELEMENT(self), self->settings, error);
  g_autoptr(GstPad) pad = self->first ? gst_element_get_static_pad(self->first, "src") : NULL;
  if (pad)
    self->shortfall = tdl_shortfall_watch(self->first, pad, self->settings);
  if (pad && self->settings->tap)
    tdl_tap_watch_decoder(self->settings->tap, self->first);
  return pad != NULL;
}

static gboolean start(GstTidlSrc *self, GError **error) {
  GValue values[TDL_SOURCE_N_PROPERTIES] = {G_VALUE_INIT};
  GST_OBJECT_LOCK(self);
  self->is_stopped = FALSE;
  for (int id = 1; id < TDL_SOURCE_DROPPED; id++)
    tdl_values_set(values, id, &self->values[id]);
  GST_OBJECT_UNLOCK(self);
  self->settings = tdl_source_settings_new(values, error);
  tdl_values_clear(values, G_N_ELEMENTS(values));

  self->converter = self->settings ? tdl_part_add(GST_ELEMENT(self), "videoconvert", error) : NULL;
  if (!self->converter)
    return FALSE;
  self->settings->tap = tdl_tap_new(self->pad);
  if (tdl_location_is_camera(self->settings->kind))
    add_camera(self);
  else if (!add_file(self, error))
    return FALSE;
  /* Frames that are late are the business of whoever holds them up. */
  g_object_set(self->converter, "qos", FALSE, NULL);
  tdl_part_link(self->first, self->converter);
  g_autoptr(GstPad) last = gst_element_get_static_pad(self->converter, "src");
  return gst_ghost_pad_set_target(GST_GHOST_PAD(self->pad), last);
}

static void remove_part(GstTidlSrc *self, GstElement *part) {
  if (!part)
    return;
  gst_element_set_state(part, GST_STATE_NULL);
  gst_bin_remove(GST_BIN(self), part);
}

static void stop(GstTidlSrc *self) {
  GST_OBJECT_LOCK(self);
  TdlCamera *camera = g_steal_pointer(&self->camera);
  GST_OBJECT_UNLOCK(self);
  g_clear_pointer(&camera, tdl_camera_free);
  gst_ghost_pad_set_target(GST_GHOST_PAD(self->pad), NULL);
  remove_part(self, g_steal_pointer(&self->converter));
  remove_part(self, g_steal_pointer(&self->first));
  self->shortfall = NULL;
  g_clear_pointer(&self->settings, tdl_source_settings_unref);
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change) {
  GstTidlSrc *self = TDL_SOURCE(element);
  g_autoptr(GError) error = NULL;
  GstStateChangeReturn result = GST_STATE_CHANGE_FAILURE;
  if (change != GST_STATE_CHANGE_READY_TO_PAUSED || start(self, &error))
    result = GST_ELEMENT_CLASS(tdl_source_parent_class)->change_state(element, change);
  if (error)
    tdl_cause_post(element, GST_MESSAGE_ERROR, error, NULL);
  if (change == GST_STATE_CHANGE_PAUSED_TO_PLAYING && self->camera)
    tdl_camera_start(self->camera);
  if (GST_STATE_TRANSITION_NEXT(change) <= GST_STATE_READY ||
      (change == GST_STATE_CHANGE_READY_TO_PAUSED && result == GST_STATE_CHANGE_FAILURE))
    stop(self);
  return result;
}

/* The object */

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  GST_OBJECT_LOCK(object);
  tdl_values_set(TDL_SOURCE(object)->values, id, value);
  share_ignore(TDL_SOURCE(object));
  GST_OBJECT_UNLOCK(object);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
  GstTidlSrc *self = TDL_SOURCE(object);
  GST_OBJECT_LOCK(self);
  if (id == TDL_SOURCE_DROPPED) {
    const TdlDrops drops = self->frames ? tdl_frame_queue_get_drops(self->frames) : (TdlDrops){0};
    g_value_set_uint64(value, drops.undecoded + drops.decoded);
  } else if (id == TDL_SOURCE_LOCATION) {
    g_value_take_string(value, tdl_source_show_location(g_value_get_string(&self->values[id])));
  } else {
    g_value_copy(&self->values[id], value);
  }
  GST_OBJECT_UNLOCK(self);
}

static void finalize(GObject *object) {
  GstTidlSrc *self = TDL_SOURCE(object);
  tdl_values_clear(self->values, G_N_ELEMENTS(self->values));
  g_clear_pointer(&self->frames, tdl_frame_queue_unref);
  G_OBJECT_CLASS(tdl_source_parent_class)->finalize(object);
}

static void tdl_source_class_init(GstTidlSrcClass *class) {
  static GstStaticPadTemplate template = GST_STATIC_PAD_TEMPLATE(
      "src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS(TDL_ANY_VIDEO_CAPS));
  GObjectClass *object = G_OBJECT_CLASS(class);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  tdl_source_install_properties(object);

  GstElementClass *element = GST_ELEMENT_CLASS(class);
  gst_element_class_set_static_metadata(element, "Camera or file source", "Source/Video",
                                        "Gives any camera, address or file as upright, decoded "
                                        "video; reconnects, and bounds its delay",
                                        TDL_ELEMENT_AUTHOR);
  gst_element_class_add_static_pad_template(element, &template);
  element->change_state = change_state;
  element->send_event = send_event;
  GST_BIN_CLASS(class)->handle_message = handle_message;
}

static void tdl_source_init(GstTidlSrc *self) {
  tdl_photo_typefind_enable();
  self->pad = gst_ghost_pad_new_no_target_from_template(
      "src", gst_element_get_pad_template(GST_ELEMENT(self), "src"));
  gst_pad_add_probe(self->pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, on_event, self, NULL);
  gst_pad_set_query_function(self->pad, on_query);
  g_autoptr(GstPad) inner = GST_PAD(gst_proxy_pad_get_internal(GST_PROXY_PAD(self->pad)));
  gst_pad_set_chain_function(inner, chain);
  gst_element_add_pad(GST_ELEMENT(self), self->pad);
  gst_bin_set_suppressed_flags(GST_BIN(self), GST_ELEMENT_FLAG_SOURCE | GST_ELEMENT_FLAG_SINK);
  GST_OBJECT_FLAG_SET(self, GST_ELEMENT_FLAG_SOURCE);
}

gboolean tdl_source_register(GstPlugin *plugin) {
  GST_DEBUG_CATEGORY_INIT(tdl_source_debug, "tidlsrc", 0, "Cameras and files");
  return gst_element_register(plugin, "tidlsrc", GST_RANK_NONE, tdl_source_get_type());
}
