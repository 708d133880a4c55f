#include "elements.h"

#include "console.h"

#include <stdio.h>
#include <string.h>

#define PLUGIN_FILE "libgsttidlinfer.so"

enum { MAX_WARNINGS_A_MINUTE = 100 };

/* The plugin of the build tree, or else the installed one; NULL leaves it to GStreamer's search. */
static char *find_own_plugin(void) {
  g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
  g_autofree char *folder = g_path_get_dirname(self ? self : "");
  static const char *const places[] = {"../gst/" PLUGIN_FILE, TDL_PLUGIN_DIR "/" PLUGIN_FILE};
  for (gsize i = 0; self && i < G_N_ELEMENTS(places); i++) {
    g_autofree char *path = g_canonicalize_filename(places[i], folder);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
      return g_steal_pointer(&path);
  }
  return NULL;
}

gboolean elements_init(GError **error) {
  if (!gst_init_check(NULL, NULL, error))
    return FALSE;
  g_autofree char *path = find_own_plugin();
  if (path) {
    g_autoptr(GstPlugin) plugin = gst_plugin_load_file(path, error);
    if (!plugin)
      return FALSE;
  }
  if (elements_exist("tidlinfer"))
    return TRUE;
  g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN,
              "cannot find " PLUGIN_FILE "; add its folder to GST_PLUGIN_PATH");
  return FALSE;
}

gboolean elements_exist(const char *factory) {
  g_autoptr(GstElementFactory) found = gst_element_factory_find(factory);
  return found != NULL;
}

GstElement *elements_add(GstElement *bin, const char *factory, GError **error) {
  GstElement *element = gst_element_factory_make(factory, NULL);
  if (!element) {
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN,
                "the GStreamer element %s is missing; install the base and good plugins", factory);
    return NULL;
  }
  gst_bin_add(GST_BIN(bin), element);
  return element;
}

GstElement *elements_add_chain(GstElement *bin, const char *description, GError **error) {
  GstElement *chain = gst_parse_bin_from_description_full(
      description, TRUE, NULL, GST_PARSE_FLAG_FATAL_ERRORS | GST_PARSE_FLAG_NO_SINGLE_ELEMENT_BINS,
      error);
  if (chain)
    gst_bin_add(GST_BIN(bin), chain);
  return chain;
}

gboolean elements_link(GstElement *from, GstElement *to, GError **error) {
  /* Caps are settled when the stream starts; comparing them here too is slow. */
  if (gst_element_link_pads_full(from, NULL, to, NULL, GST_PAD_LINK_CHECK_HIERARCHY))
    return TRUE;
  g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_PAD, "cannot link %s to %s",
              GST_ELEMENT_NAME(from), GST_ELEMENT_NAME(to));
  return FALSE;
}

char *elements_explain(GstMessage *message, GError **details) {
  GError *error;
  g_autofree char *debug = NULL;
  if (message->type == GST_MESSAGE_ERROR)
    gst_message_parse_error(message, &error, &debug);
  else if (message->type == GST_MESSAGE_WARNING)
    gst_message_parse_warning(message, &error, &debug);
  else
    gst_message_parse_info(message, &error, &debug);

  /* The first line of the debug text is a place in the code. The second often has the cause. */
  g_auto(GStrv) lines = g_strsplit(debug ? debug : "", "\n", 3);
  gboolean adds_cause = lines[0] && lines[1] && !strstr(error->message, lines[1]);
  char *text =
      adds_cause ? g_strdup_printf("%s (%s)", error->message, lines[1]) : g_strdup(error->message);
  g_propagate_error(details, error);
  return text;
}

/* A damaged video would warn at every frame, and every input of a device that has failed. */
void elements_tell_warning(GstMessage *message, const char *subject) {
  static GHashTable *told;
  static gint64 forget_time;
  if (!told || g_get_monotonic_time() >= forget_time) {
    g_clear_pointer(&told, g_hash_table_unref);
    told = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    forget_time = g_get_monotonic_time() + G_TIME_SPAN_MINUTE;
  }
  g_autoptr(GError) error = NULL;
  g_autofree char *cause = elements_explain(message, &error);
  g_autofree char *start = subject ? g_strconcat(subject, ": ", NULL) : g_strdup("");
  if (g_hash_table_size(told) < MAX_WARNINGS_A_MINUTE &&
      g_hash_table_add(told, g_strconcat(start, error->message, NULL)))
    console_tell("warning: %s%s", start, cause);
}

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

gboolean elements_apply_setting(GstElement *element, const Setting *setting, const char *prefix,
                                GError **error) {
  return set_property(element, setting, prefix, error) || setting_blame(setting, error);
}

gboolean elements_apply_settings(GstElement *element, const GPtrArray *settings, const char *prefix,
                                 GError **error) {
  for (guint i = 0; i < settings->len; i++) {
    if (!elements_apply_setting(element, settings->pdata[i], prefix, error))
      return FALSE;
  }
  return TRUE;
}

gboolean elements_print_settings(const char *const *names, const char *const *except,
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
