#include "run/events.h"

#include "elements.h"
#include "properties.h"
#include "record/archive.h"
#include "run/outputs.h"

static GstElement *add_element(GstElement *pipeline, const Options *options, GError **error) {
  GstElement *events = elements_add(pipeline, "tidlevents", error);
  for (guint i = 0; events && i < options->record_properties->len; i++) {
    const Setting *setting = options->record_properties->pdata[i];
    if (g_str_has_prefix(setting->name, "keep-") && !properties_apply(events, setting, "", error))
      return NULL;
  }
  return events && properties_apply_all(events, options->events_properties, EVENTS_PREFIX, error)
             ? events
             : NULL;
}

/* "-event" keeps the files apart from the camera's recordings in the same folder. */
GstElement *events_add(GstElement *pipeline, const Input *input, GError **error) {
  GstElement *events = add_element(pipeline, input->options, error);
  g_autofree char *stem = outputs_get_stem(input);
  g_autofree char *valid = g_utf8_make_valid(stem, -1);
  g_autofree char *name = g_strconcat(valid, "-" TDL_TIME_FIELD "-event.mp4", NULL);
  g_autofree char *location = g_build_filename(input->options->events, name, NULL);
  g_autofree char *source = g_utf8_make_valid(input_get_source(input), -1);
  if (events)
    g_object_set(events, "location", location, "source", source, NULL);
  return events;
}

gboolean events_check_options(const Options *options, GError **error) {
  g_autoptr(GstElement) pipeline = gst_object_ref_sink(gst_pipeline_new(NULL));
  return add_element(pipeline, options, error) != NULL;
}

gboolean events_have_failed(GstElement *events) {
  guint64 failures;
  g_object_get(events, "failures", &failures, NULL);
  return failures > 0;
}
