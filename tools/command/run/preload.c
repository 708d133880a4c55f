#include "run/preload.h"

#include "elements.h"
#include "properties.h"
#include "run/blur.h"
#include "run/chain.h"
#include "run/events.h"
#include "run/publisher.h"
#include "run/writer.h"

struct ModelPreload {
  const RunConfig *config;
  GPtrArray *pipelines; /* One for each of the run config's options. */
};

static GstElement *new_pipeline(void) {
  return gst_object_ref_sink(gst_pipeline_new(NULL));
}

static void free_pipeline(gpointer pipeline) {
  gst_element_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(pipeline);
}

/* Returns FALSE if the bus had an error. */
static gboolean read_bus(GstElement *pipeline, GError **error) {
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);
  for (;;) {
    g_autoptr(GstMessage) message =
        gst_bus_pop_filtered(bus, GST_MESSAGE_ERROR | GST_MESSAGE_WARNING);
    if (!message)
      return TRUE;
    if (message->type == GST_MESSAGE_ERROR) {
      gst_message_parse_error(message, error, NULL);
      return FALSE;
    }
    elements_tell_warning(message, NULL);
  }
}

static gboolean start(GstElement *pipeline, GError **error) {
  gboolean started = gst_element_set_state(pipeline, GST_STATE_PAUSED) != GST_STATE_CHANGE_FAILURE;
  if (!read_bus(pipeline, error))
    return FALSE;
  if (!started)
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_STATE_CHANGE, "cannot load the model");
  return started;
}

/* Each is tried alone, to tell which line is wrong. */
static gboolean check_setting(const char *factory, const char *prefix, const Setting *setting,
                              GError **error) {
  g_autoptr(GstElement) pipeline = new_pipeline();
  GstElement *element = elements_add(pipeline, factory, error);
  if (!element || !properties_apply(element, setting, prefix, error))
    return FALSE;
  g_autoptr(GError) cause = NULL;
  gboolean started = start(pipeline, &cause);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  if (started)
    return TRUE;
  usage_error(error, "--%s: %s", setting->name, cause->message);
  return setting_prefix_error(setting, error);
}

static gboolean check_outputs(const Options *options, GError **error) {
  for (guint i = 0; i < options->track_properties->len; i++) {
    if (!check_setting("tidltrack", TRACK_PREFIX, options->track_properties->pdata[i], error))
      return FALSE;
  }
  for (guint i = 0; i < options->zones_properties->len; i++) {
    if (!check_setting("tidlzones", ZONES_PREFIX, options->zones_properties->pdata[i], error))
      return FALSE;
  }
  if (options->home_assistant && !options->mqtt)
    return usage_error(error, "--home-assistant needs --mqtt with the address of its broker");
  g_autoptr(GstElement) pipeline = new_pipeline();
  return writer_check_options(options, error) && events_check_options(options, error) &&
         blur_add(pipeline, options, error) &&
         ((!options->mqtt && options->mqtt_properties->len == 0) ||
          publisher_add(pipeline, options, "source", error));
}

ModelPreload *model_preload_new(const RunConfig *config, GError **error) {
  g_autoptr(ModelPreload) preload = g_new(ModelPreload, 1);
  *preload = (ModelPreload){config, g_ptr_array_new_with_free_func(free_pipeline)};
  for (guint i = 0; i < config->options->len; i++) {
    const Options *options = config->options->pdata[i];
    GstElement *pipeline = new_pipeline();
    g_ptr_array_add(preload->pipelines, pipeline);
    GstElement *first = chain_add_inference(pipeline, config->model, options, error);
    if (!first || (i == 0 && !cascade_add_elements(config->cascade, first, error)) ||
        !check_outputs(options, error))
      return NULL;
  }
  return g_steal_pointer(&preload);
}

gboolean model_preload_load(ModelPreload *preload, GError **error) {
  for (guint i = 0; i < preload->pipelines->len; i++) {
    const Options *options = preload->config->options->pdata[i];
    if (start(preload->pipelines->pdata[i], error))
      continue;
    if (options->origin)
      g_prefix_error(error, "%s: ", options->origin);
    return FALSE;
  }
  return TRUE;
}

void model_preload_free(ModelPreload *preload) {
  g_ptr_array_unref(preload->pipelines);
  g_free(preload);
}
