#include "run/config.h"

#include "elements.h"
#include "hub/catalogue.h"
#include "run/default_model.h"

#include <string.h>

/* What elements that share a model must agree on. */
static const char *const shared_keys[] = {
    "model",     "device",     "device-options", "layer-map",  "performance-hint",
    "precision", "batch-size", "batch-timeout",  "input-size", "trace-file",
    NULL};
static const char *const web_keys[] = {"web", "web-password-file", "web-names", NULL};

void run_config_free(RunConfig *config) {
  g_ptr_array_unref(config->inputs);
  g_ptr_array_unref(config->options);
  g_array_unref(config->cascade);
  g_clear_pointer(&config->key_file, key_file_free);
  g_clear_pointer(&config->arguments, arguments_free);
  g_free(config->key_file_path);
  g_free(config);
}

/* `special` is the key that only this kind of group has. */
static gboolean apply_group(Options *options, const GArray *settings, const char *special,
                            const char **special_value, GError **error) {
  for (guint i = 0; i < settings->len; i++) {
    const Setting *setting = &g_array_index(settings, Setting, i);
    if (g_strcmp0(setting->name, special) == 0) {
      *special_value = setting->value;
    } else if (options->origin && g_strv_contains(shared_keys, setting->name)) {
      return usage_error(error, "%s: all cameras share one model, so %s belongs in [general]",
                         setting->origin, setting->name);
    } else if (options->origin && g_strv_contains(web_keys, setting->name)) {
      return usage_error(error, "%s: all cameras share one page, so %s belongs in [general]",
                         setting->origin, setting->name);
    } else if (setting->origin && strcmp(setting->name, "input") == 0) {
      return usage_error(error, "%s: an input belongs in a group with its camera's name",
                         setting->origin);
    } else if (setting->origin && strcmp(setting->name, THEN) == 0) {
      return usage_error(error, "%s: a further model belongs in a group [" THEN "], as its model",
                         setting->origin);
    } else if (!options_apply(options, setting, error)) {
      return FALSE;
    }
  }
  return TRUE;
}

static gboolean add_camera(RunConfig *config, const KeyFileGroup *group, GError **error) {
  Options *options = options_new(config->options->pdata[0]);
  g_ptr_array_add(config->options, options);
  options->origin = group->origin;
  const char *word = "";
  if (!apply_group(options, group->settings, "input", &word, error))
    return FALSE;
  if (!*word)
    return usage_error(error, "%s: the camera [%s] lacks the key input", group->origin,
                       group->name);
  g_autofree char *subject = g_strdup_printf("%s: the input of [%s]", group->origin, group->name);
  if (!address_check(word, subject, error))
    return FALSE;
  inputs_add(config->inputs, group->name, word, options);
  return TRUE;
}

/* The command line's stages replace the key file's. */
static gboolean add_cascade(RunConfig *config, Options *options, GError **error) {
  options->cascade = config->cascade;
  cascade_take_options(config->cascade, options->properties);
  const GPtrArray *groups = config->key_file->stages;
  const guint n_groups = config->cascade->len == 0 ? groups->len : 0;
  for (guint i = 0; i < n_groups; i++) {
    const KeyFileGroup *group = groups->pdata[i];
    if (!cascade_add_group(config->cascade, group->settings, group->origin, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean add_general(RunConfig *config, GError **error) {
  const Arguments *arguments = config->arguments;
  Options *options = options_new(NULL);
  g_ptr_array_add(config->options, options);
  if (!apply_group(options, config->key_file->general, "model", &config->model, error) ||
      !apply_group(options, arguments->settings, NULL, NULL, error) ||
      !add_cascade(config, options, error))
    return FALSE;
  if (arguments->model)
    config->model = arguments->model;
  for (guint i = 0; i < arguments->operands->len; i++) {
    g_autofree char *subject = g_strdup_printf("the address of input %u", i + 1);
    if (!address_check(arguments->operands->pdata[i], subject, error))
      return FALSE;
    inputs_add_argument(config->inputs, arguments->operands->pdata[i], options);
  }
  return TRUE;
}

/* A broker throws a client out when another of its name comes. */
static gboolean check_client_ids(const GPtrArray *inputs, GError **error) {
  g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < inputs->len; i++) {
    const Options *options = ((const Input *)inputs->pdata[i])->options;
    const char *id = options_find(options->mqtt_properties, MQTT_PREFIX "client-id");
    if (id && *id && !strstr(id, TOPIC_SOURCE) && !g_hash_table_add(ids, (gpointer)id))
      return usage_error(error, "each input needs its own --" MQTT_PREFIX
                                "client-id; put " TOPIC_SOURCE " in it");
  }
  return TRUE;
}

/* A tracker's setting turns tracking on, so a user may expect the same of these. */
static gboolean check_blurring(const GPtrArray *all_options, GError **error) {
  const Setting *unused = NULL;
  for (guint i = 0; i < all_options->len; i++) {
    const Options *options = all_options->pdata[i];
    if (options->blur)
      return TRUE;
    if (!unused && options->blur_properties->len > 0)
      unused = options->blur_properties->pdata[0];
  }
  if (!unused)
    return TRUE;
  usage_error(error, "--%s needs --blur, with the labels to hide", unused->name);
  return setting_prefix_error(unused, error);
}

static gboolean fill(RunConfig *config, GError **error) {
  default_model_reclaim_input(config->arguments);
  if (!add_general(config, error))
    return FALSE;
  for (guint i = 0; i < config->key_file->cameras->len; i++) {
    if (!add_camera(config, config->key_file->cameras->pdata[i], error))
      return FALSE;
  }
  const Arguments *arguments = config->arguments;
  gboolean has_file = config->key_file_path != NULL;
  if (!config->model && !has_file && config->inputs->len > 0 &&
      !(config->model = catalogue_get_default_detector(error)))
    return FALSE;
  if (!config->model)
    return arguments_lack(arguments, "a MODEL", has_file ? "a model in [general]" : NULL, error);
  if (config->inputs->len == 0)
    return arguments_lack(arguments, "an INPUT", has_file ? "a camera's group" : NULL, error);
  return check_client_ids(config->inputs, error) && check_blurring(config->options, error);
}

RunConfig *run_config_read(char **argv, GError **error) {
  g_autoptr(RunConfig) config = g_new0(RunConfig, 1);
  config->options = g_ptr_array_new_with_free_func((GDestroyNotify)options_free);
  config->cascade = cascade_new();
  config->inputs = g_ptr_array_new_with_free_func((GDestroyNotify)input_free);
  config->arguments = options_parse_arguments(argv, &config->key_file_path, error);
  config->key_file = config->arguments ? key_file_load(config->key_file_path, error) : NULL;
  return config->key_file && elements_init(error) && fill(config, error) ? g_steal_pointer(&config)
                                                                         : NULL;
}
