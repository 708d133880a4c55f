#include "run/databases.h"

#include "console.h"
#include "elements.h"

#include <string.h>

struct Databases {
  char *default_path; /* NULL without a key file, and once it has failed. */
  /* By path, a pipeline whose idle sink holds the file open and gets its messages. */
  GHashTable *pipelines;
  GError *error; /* That of the one being opened. */
  gboolean has_lost;
};

/* Key files of one name in two folders may have cameras of one name too. */
static char *get_default_path(const char *key_file) {
  g_autofree char *absolute = g_canonicalize_filename(key_file, NULL);
  g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, absolute, -1);
  g_autofree char *stem = g_path_get_basename(absolute);
  char *dot = strrchr(stem, '.');
  if (dot && dot != stem)
    *dot = '\0';
  g_autofree char *name = g_strdup_printf("%s-%.8s.db", stem, digest);
  const char *state = g_getenv("XDG_STATE_HOME");
  return state && g_path_is_absolute(state)
             ? g_build_filename(state, "tidlinfer", name, NULL)
             : g_build_filename(g_get_home_dir(), ".local", "state", "tidlinfer", name, NULL);
}

/* Errors, and the warning of lost events, come on the main thread, as the sink starts and stops. */
static GstBusSyncReply on_message(GstBus *bus, GstMessage *message, gpointer data) {
  Databases *databases = data;
  if (message->type == GST_MESSAGE_ERROR && !databases->error) {
    gst_message_parse_error(message, &databases->error, NULL);
  } else if (message->type == GST_MESSAGE_WARNING || message->type == GST_MESSAGE_INFO) {
    g_autoptr(GError) notice = NULL;
    g_free(elements_explain(message, &notice));
    const gboolean is_loss = g_error_matches(notice, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_CLOSE);
    if (is_loss)
      databases->has_lost = TRUE;
    console_tell("%s%s",
                 message->type == GST_MESSAGE_INFO || is_loss ? "" : "warning: ", notice->message);
  }
  gst_message_unref(message);
  return GST_BUS_DROP;
}

static void free_pipeline(gpointer pipeline) {
  gst_element_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(pipeline);
}

static gboolean hold_open(Databases *databases, const char *path, GError **error) {
  if (g_hash_table_contains(databases->pipelines, path))
    return TRUE;
  if (!elements_exist(DATABASE_SINK)) {
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN,
                "this build has no SQLite; build with -Dsqlite=enabled");
    return FALSE;
  }
  GstElement *pipeline = gst_object_ref_sink(gst_pipeline_new(NULL));
  g_hash_table_insert(databases->pipelines, g_strdup(path), pipeline);
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);
  gst_bus_set_sync_handler(bus, on_message, databases, NULL);
  g_object_set(elements_add(pipeline, DATABASE_SINK, NULL), "location", path, NULL);
  gst_element_set_state(pipeline, GST_STATE_PAUSED);
  if (!databases->error)
    return TRUE;
  g_propagate_error(error, g_steal_pointer(&databases->error));
  return FALSE;
}

static gboolean has_events(const Input *input) {
  return options_count(input->options) || input->options->events;
}

/* A video that is run twice would count twice, so only cameras get it. */
static gboolean use_default(Databases *databases, Input *input, GError **error) {
  if (!databases->default_path || input->kind != INPUT_LIVE || !has_events(input))
    return TRUE;
  g_autoptr(GError) cause = NULL;
  if (hold_open(databases, databases->default_path, &cause)) {
    input->database = databases->default_path;
    return TRUE;
  }
  if (g_error_matches(cause, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS)) {
    g_propagate_error(error, g_steal_pointer(&cause));
    return FALSE;
  }
  console_tell("warning: totals will start from 0 at each run, unless database names a file: %s",
               cause->message);
  g_clear_pointer(&databases->default_path, g_free);
  return TRUE;
}

Databases *databases_open(const RunConfig *config, GError **error) {
  Databases *databases = g_new0(Databases, 1);
  databases->default_path = config->key_file_path ? get_default_path(config->key_file_path) : NULL;
  databases->pipelines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_pipeline);
  for (guint i = 0; i < config->inputs->len; i++) {
    Input *input = config->inputs->pdata[i];
    const char *path = input->options->database;
    input->database = path && *path && has_events(input) ? path : NULL;
    if (path &&
        !(*path ? hold_open(databases, path, error) : use_default(databases, input, error))) {
      databases_close(databases);
      return NULL;
    }
  }
  return databases;
}

gboolean databases_close(Databases *databases) {
  g_hash_table_unref(databases->pipelines);
  const gboolean has_lost = databases->has_lost;
  g_free(databases->default_path);
  g_free(databases);
  return !has_lost;
}
