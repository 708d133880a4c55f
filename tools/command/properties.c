#include "properties.h"

#include "elements.h"

#include <stdio.h>
#include <string.h>

static gboolean is_setting(GstElement *element, const GParamSpec *spec) {
  return spec && (spec->flags & G_PARAM_WRITABLE) && spec->owner_type == G_OBJECT_TYPE(element);
}

/* The words of an enumeration or a boolean, or else the kind of value. */
static char *describe_values(GParamSpec *spec) {
  if (G_IS_PARAM_SPEC_BOOLEAN(spec))
    return g_strdup("true|false");
  if (!G_IS_PARAM_SPEC_ENUM(spec))
    return g_strdup(G_IS_PARAM_SPEC_STRING(spec) || G_IS_PARAM_SPEC_BOXED(spec) ? "TEXT"
                                                                                : "NUMBER");
  const GEnumClass *words = G_PARAM_SPEC_ENUM(spec)->enum_class;
  GString *text = g_string_new(NULL);
  for (guint i = 0; i < words->n_values; i++)
    g_string_append_printf(text, "%s%s", i ? "|" : "", words->values[i].value_nick);
  return g_string_free(text, FALSE);
}

static gboolean parse_value(GParamSpec *spec, const char *text, GValue *value) {
  if (G_IS_PARAM_SPEC_STRING(spec)) {
    /* GStreamer's own reader would take quotes and backslashes for escapes. */
    g_value_set_string(value, text);
    return TRUE;
  }
  g_autofree char *word = G_IS_PARAM_SPEC_ENUM(spec) ? g_ascii_strdown(text, -1) : g_strdup(text);
  return *word && gst_value_deserialize(value, word) && !g_param_value_validate(spec, value);
}

/* The element can only warn about malformed text, so the library is asked first. */
static gboolean check_with_library(const Setting *setting, GError **error) {
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  g_autoptr(GError) cause = NULL;
  gboolean known = tidlinfer_options_set(options, setting->name, NULL, NULL);
  if (!known || tidlinfer_options_set(options, setting->name, setting->value, &cause))
    return TRUE;
  return usage_error(error, "%s", cause->message);
}

static gboolean set_property(GstElement *element, const Setting *setting, const char *prefix,
                             GError **error) {
  /* The prefix is not doubled for a property that has it too. */
  GParamSpec *spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), setting->name);
  if (!spec)
    spec =
        g_object_class_find_property(G_OBJECT_GET_CLASS(element), setting->name + strlen(prefix));
  if (!is_setting(element, spec))
    return usage_error(error, "there is no %s%s", setting->origin ? "key " : "option --",
                       setting->name);
  if (!check_with_library(setting, error))
    return FALSE;
  g_auto(GValue) value = G_VALUE_INIT;
  g_value_init(&value, spec->value_type);
  if (!parse_value(spec, setting->value, &value)) {
    g_autofree char *values = describe_values(spec);
    return usage_error(error, "'%s' is no valid value for --%s=%s", setting->value, setting->name,
                       values);
  }
  g_object_set_property(G_OBJECT(element), spec->name, &value);
  return TRUE;
}

gboolean properties_apply(GstElement *element, const Setting *setting, const char *prefix,
                          GError **error) {
  return set_property(element, setting, prefix, error) || setting_prefix_error(setting, error);
}

gboolean properties_apply_all(GstElement *element, const GPtrArray *settings, const char *prefix,
                              GError **error) {
  for (guint i = 0; i < settings->len; i++) {
    if (!properties_apply(element, settings->pdata[i], prefix, error))
      return FALSE;
  }
  return TRUE;
}

gboolean properties_print_help(const char *const *names, const char *const *except,
                               GError **error) {
  if (!elements_init(error))
    return FALSE;
  g_autoptr(GstElement) element = gst_object_ref_sink(gst_element_factory_make("tidlinfer", NULL));
  guint n_specs;
  g_autofree GParamSpec **specs =
      g_object_class_list_properties(G_OBJECT_GET_CLASS(element), &n_specs);
  for (guint i = 0; i < n_specs; i++) {
    GParamSpec *spec = specs[i];
    if (!is_setting(element, spec) || (names && !g_strv_contains(names, spec->name)) ||
        (except && g_strv_contains(except, spec->name)))
      continue;
    g_autofree char *values = describe_values(spec);
    printf("  --%s=%s\n      %s\n", spec->name, values, g_param_spec_get_blurb(spec));
  }
  return TRUE;
}
