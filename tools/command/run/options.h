/* The options of `run`, which come from its command line and its key file. */
#pragma once

#include "arguments.h"

#define TOPIC_SOURCE "{source}"
#define DEFAULT_TOPIC "tidlinfer/" TOPIC_SOURCE
#define MQTT_PREFIX "mqtt-"
/* For the properties whose names another element has too. */
#define TRACK_PREFIX "track-"
#define ZONES_PREFIX "zones-"

/* Those of one input. The texts belong to the settings that they came from. */
typedef struct {
  const char *origin; /* Where its group is in the key file, or NULL if it has none. */
  const char *output, *mqtt, *topic;
  const char *blur, *events;
  const char *camera_caps, *password_file;
  const char *web, *web_password_file, *web_names; /* All inputs have the same. */
  const char *database;                            /* "" for the default, and NULL for none. */
  gboolean show, track, only_changes, home_assistant;
  int max_frames;               /* Or 0. */
  double camera_timeout;        /* Seconds. */
  double max_delay;             /* Seconds. */
  double reconnect_limit;       /* Seconds, or negative for none. */
  GPtrArray *properties;        /* Of const Setting, for `tidlinfer`. */
  GPtrArray *track_properties;  /* Of const Setting, for `tidltrack`. */
  GPtrArray *zones_properties;  /* Of const Setting, for `tidlzones`. */
  GPtrArray *record_properties; /* Of const Setting, for `tidlrecordsink`. */
  GPtrArray *mqtt_properties;   /* Of const Setting, for `tidlmqttsink`, with MQTT_PREFIX. */
  GPtrArray *blur_properties;   /* Of const Setting, for `tidlblur`. */
  GPtrArray *events_properties; /* Of const Setting, for `tidlevents`. */
  const GArray *cascade;        /* Of Stage. All inputs have the same. */
} Options;

/* As arguments_parse(), but all options are among the settings. `config` gets that of --config. */
Arguments *options_parse_arguments(char **argv, char **config, GError **error);

/* The defaults, or a copy of `base`. */
Options *options_new(const Options *base);
void options_free(Options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Options, options_free)
/* The setting must outlive the options. A malformed value is wrong usage; those of properties are
 * checked when their element is made. */
gboolean options_apply(Options *options, const Setting *setting, GError **error);
/* Whether objects are counted in zones or across lines, or the page may add some. */
gboolean options_count(const Options *options);
/* The last value that a list of properties has for `name`, or NULL. */
const char *options_find(const GPtrArray *properties, const char *name);
