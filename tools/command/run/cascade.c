#include "run/cascade.h"

#include "elements.h"
#include "properties.h"

#include <string.h>

static void stage_clear(gpointer stage) {
  g_ptr_array_unref(((Stage *)stage)->properties);
}

GArray *cascade_new(void) {
  GArray *cascade = g_array_new(FALSE, FALSE, sizeof(Stage));
  g_array_set_clear_func(cascade, stage_clear);
  return cascade;
}

static Stage *add_stage(GArray *cascade, const Setting *model) {
  const Stage stage = {model, g_ptr_array_new()};
  g_array_append_val(cascade, stage);
  return &g_array_index(cascade, Stage, cascade->len - 1);
}

void cascade_take_options(GArray *cascade, GPtrArray *properties) {
  Stage *stage = NULL;
  guint n_kept = 0;
  for (guint i = 0; i < properties->len; i++) {
    Setting *setting = properties->pdata[i];
    if (strcmp(setting->name, THEN) == 0)
      stage = add_stage(cascade, setting);
    else if (stage)
      g_ptr_array_add(stage->properties, setting);
    else
      n_kept++;
  }
  g_ptr_array_set_size(properties, (int)n_kept);
}

gboolean cascade_add_group(GArray *cascade, const GArray *settings, const char *origin,
                           GError **error) {
  Stage *stage = add_stage(cascade, NULL);
  for (guint i = 0; i < settings->len; i++) {
    Setting *setting = &g_array_index(settings, Setting, i);
    if (strcmp(setting->name, "model") == 0)
      stage->model = setting;
    else
      g_ptr_array_add(stage->properties, setting);
  }
  return stage->model || usage_error(error, "%s: a [" THEN "] group needs the key model", origin);
}

GstElement *cascade_add_elements(const GArray *cascade, GstElement *last, GError **error) {
  for (guint i = 0; i < cascade->len; i++) {
    const Stage *stage = &g_array_index(cascade, Stage, i);
    if (!*stage->model->value) {
      usage_error(error, "--" THEN " needs a MODEL");
      setting_prefix_error(stage->model, error);
      return NULL;
    }
    GstElement *element = elements_add(GST_ELEMENT_PARENT(last), "tidlinfer", error);
    if (!element)
      return NULL;
    g_autofree char *id = g_strdup_printf(THEN "-%u", i + 1);
    g_object_set(element, "model", stage->model->value, "model-instance-id", id, "attach-tensors",
                 FALSE, NULL);
    gst_util_set_object_arg(G_OBJECT(element), "inference-region", "roi-list");
    if (!properties_apply_all(element, stage->properties, "", error) ||
        !elements_link(last, element, error))
      return NULL;
    last = element;
  }
  return last;
}
