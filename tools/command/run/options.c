#include "run/options.h"

#include "passwords.h"

#include <gst/gst.h>
#include <string.h>

enum { DEFAULT_CAMERA_TIMEOUT = 10, MAX_SECONDS = 1000000000 };

typedef enum {
  TEXT,
  FLAG,
  COUNT,
  SECONDS,
  CAPS,
  FOR_TRACK,
  FOR_ZONES,
  FOR_RECORDER,
  FOR_BLUR,
  FOR_EVENTS
} ValueKind;

typedef struct {
  const char *name;
  ValueKind kind;
  gsize offset;
  const char *value_name, *help;
  char letter;
} Option;

#define FIELD(name) G_STRUCT_OFFSET(Options, name)

static const Option table[] = {
    {"output", TEXT, FIELD(output), "FILE",
     "Write the annotated picture or video; a folder for several inputs", 'o'},
    {"segment-seconds", FOR_RECORDER, 0, "S",
     "The length of each file of a camera's recording (600)"},
    {"keep-megabytes", FOR_RECORDER, 0, "NUMBER",
     "Delete each camera's oldest files past this size (no limit)"},
    {"keep-days", FOR_RECORDER, 0, "NUMBER", "Delete a camera's files past this age (never)"},
    {"events", TEXT, FIELD(events), "FOLDER",
     "Keep a snapshot and a clip of each track and crossing"},
    {"events-seconds-before", FOR_EVENTS, 0, "S", "How long before its event a clip starts (5)"},
    {"events-seconds-after", FOR_EVENTS, 0, "S", "How long after its event a clip ends (5)"},
    {"blur", TEXT, FIELD(blur), "LABELS",
     "Make these objects unrecognisable in every output; or all, or background"},
    {"blur-shape", FOR_BLUR, 0, "box|mask", "What is hidden of an object (box)"},
    {"blur-margin", FOR_BLUR, 0, "NUMBER", "Room around it, as a share of its shorter side (0.15)"},
    {"blur-hold-time", FOR_BLUR, 0, "S",
     "For how long the place of a missed object stays hidden (1)"},
    {"show", FLAG, FIELD(show), NULL, "Show the annotated frames in a window"},
    {"max-frames", COUNT, FIELD(max_frames), "N", "End each input after this many frames"},
    {"track", FLAG, FIELD(track), NULL, "Give each object a lasting track_id"},
    {"track-max-time", FOR_TRACK, 0, "S", "For how long an object that is lost keeps its id (3)"},
    {"track-max-age", FOR_TRACK, 0, "N", "The same in frames"},
    {"across-labels", FOR_TRACK, 0, "true|false",
     "Take a car that is also found as a truck for one object (true)"},
    {"zones", FOR_ZONES, 0, "TEXT",
     "Count tracked objects in polygons, like \"till: 0,0 0.5,0 0.5,1\""},
    {"lines", FOR_ZONES, 0, "TEXT", "Count crossings of lines, like \"door: 0.2,0.5 0.8,0.5\""},
    {"margin", FOR_ZONES, 0, "NUMBER", "How far from a line an object must get to cross it again"},
    {"zones-object-class", FOR_ZONES, 0, "LABELS", "Count only objects with these labels"},
    {"zones-max-time", FOR_ZONES, 0, "S",
     "For how long an object that is missed stays in its zones (1.5)"},
    {"zones-max-age", FOR_ZONES, 0, "N", "The same in frames"},
    {"loiter-time", FOR_ZONES, 0, "S", "Give an event when an object has been in a zone this long"},
    {"queue-length", FOR_ZONES, 0, "N", "Give an event when a zone holds more objects than this"},
    {"ground", FOR_ZONES, 0, "TEXT",
     "Give speeds, from four points with their places in metres: \"0.1,0.9=0,0 ...\""},
    {"only-changes", FLAG, FIELD(only_changes), NULL,
     "Give a line only when the results have changed"},
    {"mqtt", TEXT, FIELD(mqtt), "URL",
     "Publish each line there too; --" MQTT_PREFIX "NAME sets a property of tidlmqttsink"},
    {"topic", TEXT, FIELD(topic), "TEXT", "The MQTT topic (" DEFAULT_TOPIC ")"},
    {"home-assistant", FLAG, FIELD(home_assistant), NULL,
     "Show each camera in Home Assistant, through --mqtt"},
    {"database", TEXT, FIELD(database), "FILE",
     "Keep events and totals in this SQLite file, and go on from its totals"},
    {"web", TEXT, FIELD(web), "[HOST:]PORT",
     "Serve a page with the cameras, their counts and a zone editor, and /metrics"},
    {"web-password-file", TEXT, FIELD(web_password_file), "FILE",
     "The page's password, which any HOST but this machine's loopback needs"},
    {"web-names", TEXT, FIELD(web_names), "NAMES",
     "Further host names of the page, such as that of a proxy"},
    {"password-file", TEXT, FIELD(password_file), "FILE",
     "Read the password for rtsp://USER@... and http://USER@... from this file"},
    {"camera-caps", CAPS, FIELD(camera_caps), "CAPS",
     "The format of a local camera, such as image/jpeg,width=1280"},
    {"camera-timeout", SECONDS, FIELD(camera_timeout), "S",
     "Reconnect a camera that has been silent for this long (10)"},
    {"reconnect-limit", SECONDS, FIELD(reconnect_limit), "S",
     "Give up on a camera that has been down for this long (never)"},
    {"max-delay", SECONDS, FIELD(max_delay), "S",
     "Drop a camera's oldest frames when they have waited for this long (1)"},
};

#define N_OPTIONS G_N_ELEMENTS(table)

static const char summary[] =
    "Prints a line of JSON for each frame." MODEL_HELP "\n"
    "Without one, the default detector is fetched and used.\n"
    "INPUT is a photo, a folder of photos, a video, a camera (/dev/video0), a URI\n"
    "(rtsp://...), - for standard input, or a test pattern (test:ball).\n\n"
    "Examples:\n"
    "  tidlinfer run photo.jpg --output boxes.jpg\n"
    "  tidlinfer run model.onnx clip.mp4 --classes person --threshold 0.5 --track\n"
    "  tidlinfer run door=rtsp://camera.local/live --lines 'in: 0,0.6 1,0.6' --web 8080\n"
    "  tidlinfer run --config shop.conf\n\n"
    "Cascades:\n"
    "  --then=MODEL\n"
    "      Run a further model on each object found so far; the properties that follow are its own";

static const char *const common[] = {
    "output", "show",       "threshold", "classes", "track", "zones",  "lines",      "web",
    "config", "skip-still", "events",    "blur",    "mqtt",  "device", "max-frames", NULL};

Arguments *options_parse_arguments(char **argv, char **config, GError **error) {
  char *texts[N_OPTIONS] = {NULL};
  gboolean flags[N_OPTIONS] = {FALSE};
  GOptionEntry entries[N_OPTIONS + 2] = {
      {"config", 'c', G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, config,
       "Take the model, cameras and options from a key file", "FILE"}};
  for (gsize i = 0; i < N_OPTIONS; i++) {
    gboolean is_flag = table[i].kind == FLAG;
    entries[i + 1] =
        (GOptionEntry){.long_name = table[i].name,
                       .short_name = table[i].letter,
                       .flags = g_strv_contains(common, table[i].name) ? G_OPTION_FLAG_HIDDEN : 0,
                       .arg = is_flag ? G_OPTION_ARG_NONE : G_OPTION_ARG_FILENAME,
                       .arg_data = is_flag ? (void *)&flags[i] : (void *)&texts[i],
                       .description = table[i].help,
                       .arg_description = table[i].value_name};
  }
  const Syntax syntax = {.operands = "[MODEL] [NAME=]INPUT...",
                         .summary = summary,
                         .common = common,
                         .entries = entries,
                         .takes_model = TRUE,
                         .model_is_optional = TRUE,
                         .max_operands = G_MAXUINT};
  Arguments *arguments = arguments_parse(&syntax, argv, error);
  for (gsize i = 0; i < N_OPTIONS; i++) {
    if (arguments && (flags[i] || texts[i]))
      settings_add(arguments->settings, table[i].name, flags[i] ? "true" : texts[i], NULL);
    g_free(texts[i]);
  }
  return arguments;
}

static GPtrArray *copy_list(GPtrArray *list) {
  GPtrArray *copy = g_ptr_array_new();
  for (guint i = 0; list != NULL && i < list->len; i++)
    g_ptr_array_add(copy, list->pdata[i]);
  return copy;
}

Options *options_new(const Options *base) {
  Options *options = g_new(Options, 1);
  *options = base ? *base
                  : (Options){.database = "",
                              .camera_timeout = DEFAULT_CAMERA_TIMEOUT,
                              .reconnect_limit = -1,
                              .max_delay = 1};
  options->properties = copy_list(options->properties);
  options->track_properties = copy_list(options->track_properties);
  options->zones_properties = copy_list(options->zones_properties);
  options->record_properties = copy_list(options->record_properties);
  options->mqtt_properties = copy_list(options->mqtt_properties);
  options->blur_properties = copy_list(options->blur_properties);
  options->events_properties = copy_list(options->events_properties);
  return options;
}

void options_free(Options *options) {
  g_ptr_array_unref(options->blur_properties);
  g_ptr_array_unref(options->events_properties);
  g_ptr_array_unref(options->properties);
  g_ptr_array_unref(options->track_properties);
  g_ptr_array_unref(options->zones_properties);
  g_ptr_array_unref(options->record_properties);
  g_ptr_array_unref(options->mqtt_properties);
  g_free(options);
}

/* The words are those that a property takes. */
static gboolean parse_flag(const char *text, gboolean *flag) {
  g_autofree char *word = g_ascii_strdown(text, -1);
  *flag = g_strv_contains((const char *[]){"true", "yes", "1", NULL}, word);
  return *flag || g_strv_contains((const char *[]){"false", "no", "0", NULL}, word);
}

static gboolean parse_count(const char *text, int *count) {
  guint64 number = 0;
  gboolean ok = g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, &number, NULL);
  *count = (int)number;
  return ok;
}

static gboolean parse_seconds(const char *text, double *seconds) {
  char *end;
  *seconds = g_ascii_strtod(text, &end);
  return *text && !*end && *seconds >= 0 && *seconds <= MAX_SECONDS;
}

static gboolean parse_caps(const char *text, const char **kept) {
  g_autoptr(GstCaps) caps = strchr(text, '/') ? gst_caps_from_string(text) : NULL;
  *kept = caps ? text : NULL;
  return caps || !*text;
}

/* Returns what was expected, or NULL if `text` is that. */
static const char *store(const Option *option, const Setting *setting, Options *options) {
  const char *text = setting->value;
  void *field = G_STRUCT_MEMBER_P(options, option->offset);
  switch (option->kind) {
  case FLAG:
    return parse_flag(text, field) ? NULL : "true or false";
  case COUNT:
    return parse_count(text, field) ? NULL : "a whole number that is not negative";
  case SECONDS:
    return parse_seconds(text, field) && options->camera_timeout > 0 ? NULL : "a time, such as 2.5";
  case CAPS:
    return parse_caps(text, field) ? NULL : "caps, such as image/jpeg,width=1280";
  case FOR_TRACK:
    options->track = TRUE;
    g_ptr_array_add(options->track_properties, (gpointer)setting);
    return NULL;
  case FOR_ZONES:
    g_ptr_array_add(options->zones_properties, (gpointer)setting);
    return NULL;
  case FOR_RECORDER:
    g_ptr_array_add(options->record_properties, (gpointer)setting);
    return NULL;
  case FOR_BLUR:
    g_ptr_array_add(options->blur_properties, (gpointer)setting);
    return NULL;
  case FOR_EVENTS:
    g_ptr_array_add(options->events_properties, (gpointer)setting);
    return NULL;
  default:
    /* An empty text lets a camera do without what the general group sets. */
    *(const char **)field = *text ? text : NULL;
    return NULL;
  }
}

gboolean options_apply(Options *options, const Setting *setting, GError **error) {
  if (g_strv_contains((const char *[]){"mqtt", MQTT_PREFIX "uri", NULL}, setting->name) &&
      !address_check(setting->value, "the broker's address", error))
    return setting_prefix_error(setting, error);
  for (gsize i = 0; i < N_OPTIONS; i++) {
    if (strcmp(table[i].name, setting->name) != 0)
      continue;
    const char *expected = store(&table[i], setting, options);
    if (!expected)
      return TRUE;
    usage_error(error, "'%s' is no valid value for --%s, which takes %s", setting->value,
                setting->name, expected);
    return setting_prefix_error(setting, error);
  }
  gboolean is_for_sink = g_str_has_prefix(setting->name, MQTT_PREFIX);
  g_ptr_array_add(is_for_sink ? options->mqtt_properties : options->properties, (gpointer)setting);
  return TRUE;
}

gboolean options_count(const Options *options) {
  return options->zones_properties->len > 0 || options->web;
}

const char *options_find(const GPtrArray *properties, const char *name) {
  for (guint i = properties->len; i-- > 0;) {
    const Setting *setting = properties->pdata[i];
    if (strcmp(setting->name, name) == 0)
      return setting->value;
  }
  return NULL;
}
