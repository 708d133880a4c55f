#include "run/blur.h"

#include "elements.h"
#include "properties.h"

GstElement *blur_add(GstElement *pipeline, const Options *options, GError **error) {
  GstElement *blur = elements_add(pipeline, "tidlblur", error);
  if (!blur)
    return NULL;
  if (g_strcmp0(options->blur, "background") == 0)
    g_object_set(blur, "background", TRUE, NULL);
  else if (g_strcmp0(options->blur, "all") != 0)
    g_object_set(blur, "object-class", options->blur, NULL);
  return properties_apply_all(blur, options->blur_properties, BLUR_PREFIX, error) ? blur : NULL;
}
