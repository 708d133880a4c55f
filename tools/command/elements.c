#include "elements.h"

#include "console.h"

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
