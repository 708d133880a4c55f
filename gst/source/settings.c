#include "settings.h"

#include "address.h"
#include "analytics/zones/outline.h"
#include "elements.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define FLAGS (G_PARAM_CONSTRUCT | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY)
#define REFUSE(error, code, ...) \
  (g_set_error(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_##code, __VA_ARGS__), FALSE)
#define MAX_SECONDS 1e9

GST_DEBUG_CATEGORY(tdl_source_debug);
G_LOCK_DEFINE_STATIC(ignore);

static GParamSpec *seconds_spec(const char *name, const char *nick, const char *blurb, double least,
                                double usual) {
  return g_param_spec_double(name, nick, blurb, least, MAX_SECONDS, usual,
                             G_PARAM_READWRITE | FLAGS);
}

void tdl_source_install_properties(GObjectClass *class) {
  GParamSpec *specs[TDL_SOURCE_N_PROPERTIES] = {
      [TDL_SOURCE_LOCATION] = g_param_spec_string(
          "location", "Location",
          "A URI, a file, a device such as /dev/video0, libcamera:[NAME], or - for standard "
          "input. It reads back without its password and parameters",
          NULL, G_PARAM_READWRITE | FLAGS),
      [TDL_SOURCE_PASSWORD] = g_param_spec_string(
          "password", "Password", "The password for rtsp://USER@... and http://USER@...", NULL,
          G_PARAM_WRITABLE | FLAGS),
      [TDL_SOURCE_PASSWORD_FILE] = g_param_spec_string("password-file", "Password file",
                                                       "A file whose first line is that password",
                                                       NULL, G_PARAM_READWRITE | FLAGS),
      [TDL_SOURCE_CAMERA_CAPS] =
          g_param_spec_boxed("camera-caps", "Camera caps",
                             "The format of a local camera, such as image/jpeg,width=1280",
                             GST_TYPE_CAPS, G_PARAM_READWRITE | FLAGS),
      [TDL_SOURCE_CAMERA_TIMEOUT] =
          seconds_spec("camera-timeout", "Camera timeout",
                       "Seconds of silence after which a camera is connected anew", 0, 10),
      [TDL_SOURCE_RECONNECT_LIMIT] = seconds_spec(
          "reconnect-limit", "Reconnect limit",
          "Seconds after which a camera that is down is given up, or -1 for never", -1, -1),
      [TDL_SOURCE_MAX_DELAY] = seconds_spec(
          "max-delay", "Maximum delay",
          "Seconds that a camera's frames may wait before the oldest are dropped", 0, 1),
      [TDL_SOURCE_SKIP_STILL] =
          g_param_spec_boolean("skip-still", "Skip still frames",
                               "Decode only a camera's key frames while nothing moves", FALSE,
                               G_PARAM_READWRITE | FLAGS),
      [TDL_SOURCE_IGNORE] = g_param_spec_string(
          "ignore", "Ignore", "Polygons, with x,y from 0 to 1, in which motion does not count",
          NULL, G_PARAM_CONSTRUCT | TDL_LIVE_PROPERTY),
      [TDL_SOURCE_DROPPED] = g_param_spec_uint64(
          "dropped", "Dropped", "The frames that were dropped to keep to max-delay", 0, G_MAXUINT64,
          0, G_PARAM_READABLE | G_PARAM_STATIC_STRINGS),
  };
  g_object_class_install_properties(class, TDL_SOURCE_N_PROPERTIES, specs);
}

char *tdl_source_show_location(const char *location) {
  g_autoptr(TdlAddress) address = location ? tdl_address_parse(location) : NULL;
  return g_strdup(address ? address->shown : location);
}

static gboolean take_path(TdlSourceSettings *settings, const char *location, GError **error) {
  if (strcmp(location, "-") == 0) {
    g_clear_pointer(&settings->path, g_free);
    settings->uri = g_strdup("fd://0");
    return TRUE;
  }
  /* The path is not named, since it may be a mistyped address with its password. */
  if (access(settings->path, R_OK) != 0 && settings->kind == TDL_LOCATION_FILE)
    return REFUSE(error, NOT_FOUND, "the location cannot be read: %s", g_strerror(errno));
  g_autofree char *folder = g_get_current_dir();
  g_autofree char *absolute =
      g_build_filename(g_path_is_absolute(settings->path) ? "/" : folder, settings->path, NULL);
  settings->uri = g_filename_to_uri(absolute, NULL, error);
  return settings->uri != NULL;
}

/* GStreamer logs URIs, so sources that can take the login apart from the URI get it that way. */
static gboolean take_address(TdlSourceSettings *settings, const GValue *values, GError **error) {
  const char *location = g_value_get_string(&values[TDL_SOURCE_LOCATION]);
  g_autoptr(TdlAddress) address = tdl_address_parse(location);
  if (tdl_address_is_ambiguous(location))
    return REFUSE(error, SETTINGS,
                  "the location is ambiguous, since an @ in it may or may not end a password; "
                  "write each @ that does not as %%40, and a / in a password as %%2F");
  const gboolean takes_login =
      g_regex_match_simple("^(https?|rtsp[a-z]*):", location, G_REGEX_RAW | G_REGEX_CASELESS, 0);
  settings->uri = g_strdup(takes_login ? address->uri : location);
  settings->user = takes_login ? g_steal_pointer(&address->user) : NULL;
  settings->parameters = g_steal_pointer(&address->parameters);
  settings->password = address->password ? g_steal_pointer(&address->password)
                                         : g_value_dup_string(&values[TDL_SOURCE_PASSWORD]);
  return !settings->user || settings->password ||
         tdl_read_password(g_value_get_string(&values[TDL_SOURCE_PASSWORD_FILE]),
                           &settings->password, error);
}

static gboolean take_location(TdlSourceSettings *settings, const GValue *values, GError **error) {
  const char *location = g_value_get_string(&values[TDL_SOURCE_LOCATION]);
  if (!location || !*location)
    return REFUSE(error, SETTINGS, "no location is set");
  settings->kind = tdl_location_get_kind(location);
  if (settings->kind == TDL_LOCATION_LIBCAMERA) {
    settings->path = g_strdup(location + strlen(TDL_LIBCAMERA_PREFIX));
    return TRUE;
  }
  settings->path = tdl_location_get_path(location);
  return settings->path ? take_path(settings, location, error)
                        : take_address(settings, values, error);
}

TdlSourceSettings *tdl_source_settings_new(const GValue *values, GError **error) {
  g_autoptr(TdlSourceSettings) settings = g_atomic_rc_box_new0(TdlSourceSettings);
  settings->camera_caps = g_value_dup_boxed(&values[TDL_SOURCE_CAMERA_CAPS]);
  settings->camera_timeout = g_value_get_double(&values[TDL_SOURCE_CAMERA_TIMEOUT]);
  settings->reconnect_limit = g_value_get_double(&values[TDL_SOURCE_RECONNECT_LIMIT]);
  settings->max_delay =
      (GstClockTime)(g_value_get_double(&values[TDL_SOURCE_MAX_DELAY]) * GST_SECOND);
  settings->skips_still = g_value_get_boolean(&values[TDL_SOURCE_SKIP_STILL]);
  g_autoptr(GArray) areas = tdl_areas_parse(g_value_get_string(&values[TDL_SOURCE_IGNORE]), error);
  if (!areas)
    g_prefix_error(error, "ignore: ");
  return areas && take_location(settings, values, error) ? g_steal_pointer(&settings) : NULL;
}

void tdl_source_settings_set_ignore(TdlSourceSettings *settings, const char *ignore) {
  G_LOCK(ignore);
  g_free(settings->ignore);
  settings->ignore = g_strdup(ignore);
  G_UNLOCK(ignore);
}

char *tdl_source_settings_dup_ignore(const TdlSourceSettings *settings) {
  G_LOCK(ignore);
  char *ignore = g_strdup(settings->ignore);
  G_UNLOCK(ignore);
  return ignore;
}

TdlSourceSettings *tdl_source_settings_ref(TdlSourceSettings *settings) {
  return g_atomic_rc_box_acquire(settings);
}

static void clear(gpointer data) {
  TdlSourceSettings *settings = data;
  g_free(settings->path);
  g_free(settings->uri);
  g_clear_pointer(&settings->tap, tdl_tap_unref);
  g_free(settings->user);
  g_free(settings->password);
  g_free(settings->parameters);
  g_free(settings->ignore);
  g_clear_pointer(&settings->camera_caps, gst_caps_unref);
}

void tdl_source_settings_unref(TdlSourceSettings *settings) {
  g_atomic_rc_box_release_full(settings, clear);
}
