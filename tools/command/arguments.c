#include "arguments.h"

#include "console.h"
#include "properties.h"
#include "repeats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

gboolean usage_error(GError **error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_propagate_error(error,
                    g_error_new_valist(G_OPTION_ERROR, G_OPTION_ERROR_FAILED, format, arguments));
  va_end(arguments);
  return FALSE;
}

static void clear_setting(gpointer data) {
  Setting *setting = data;
  g_free(setting->name);
  g_free(setting->value);
  g_free(setting->origin);
}

GArray *settings_new(void) {
  GArray *settings = g_array_new(FALSE, FALSE, sizeof(Setting));
  g_array_set_clear_func(settings, clear_setting);
  return settings;
}

void settings_add(GArray *settings, const char *name, const char *value, const char *origin) {
  Setting setting = {g_strdelimit(g_strdup(name), "_", '-'), g_strdup(value), g_strdup(origin)};
  g_array_append_val(settings, setting);
}

gboolean setting_prefix_error(const Setting *setting, GError **error) {
  if (setting->origin)
    g_prefix_error(error, "%s: ", setting->origin);
  return FALSE;
}

void arguments_free(Arguments *arguments) {
  g_free(arguments->model);
  g_ptr_array_unref(arguments->operands);
  g_array_unref(arguments->settings);
  g_string_free(arguments->value_options, TRUE);
  g_free(arguments);
}

gboolean arguments_lack(const Arguments *arguments, const char *operand, const char *alternative,
                        GError **error) {
  const GString *value_options = arguments->value_options;
  return usage_error(error, "%s is needed%s%s%s%s", operand, alternative ? ", or " : "",
                     alternative ? alternative : "",
                     value_options->len ? "; the next word was taken as the value of" : "",
                     value_options->str);
}

static void print_entry(const GOptionEntry *entry) {
  if (entry->short_name)
    printf("  -%c, ", entry->short_name);
  printf("%s--%s%s%s\n      %s\n", entry->short_name ? "" : "  ", entry->long_name,
         entry->arg_description ? "=" : "", entry->arg_description ? entry->arg_description : "",
         entry->description);
}

static gboolean print_common(const Syntax *syntax, GError **error) {
  puts("Common options:");
  for (const char *const *name = syntax->common; *name; name++) {
    const GOptionEntry *entry = syntax->entries;
    while (entry->long_name && strcmp(entry->long_name, *name) != 0)
      entry++;
    if (entry->long_name)
      print_entry(entry);
    else if (!properties_print_help((const char *[]){*name, NULL}, NULL, error))
      return FALSE;
  }
  putchar('\n');
  return TRUE;
}

static gboolean print_help(const Syntax *syntax, GOptionContext *context, GError **error) {
  g_autofree char *help = g_option_context_get_help(context, TRUE, NULL);
  const char *rest = help;
  if (syntax->common) {
    rest = strstr(help, syntax->summary) + strlen(syntax->summary) + strlen("\n\n");
    printf("%.*s", (int)(rest - help), help);
    if (!print_common(syntax, error))
      return FALSE;
  }
  fputs(rest, stdout);
  if (syntax->takes_model)
    puts("Properties of the tidlinfer element:");
  return !syntax->takes_model ||
         properties_print_help(syntax->main_settings, syntax->common, error);
}

static void print_help_and_exit(const Syntax *syntax, GOptionContext *context) {
  g_autoptr(GError) error = NULL;
  if (print_help(syntax, context, &error) && console_flush(&error))
    exit(EXIT_SUCCESS);
  console_tell("%s", error->message);
  exit(EXIT_FAILURE);
}

/* Takes the command's own options out of `words`. */
static gboolean parse_entries(const Syntax *syntax, char ***words, GError **error) {
  gboolean help = FALSE;
  const GOptionEntry help_entries[] = {
      {"help", 'h', 0, G_OPTION_ARG_NONE, &help, "Show this help", NULL}, {NULL}};
  /* The usage line starts with the program's name. */
  g_autofree char *name = g_strconcat("tidlinfer ", (*words)[0], NULL);
  g_autoptr(GOptionContext) context = g_option_context_new(syntax->operands);
  g_option_context_set_summary(context, syntax->summary);
  g_option_context_set_help_enabled(context, FALSE);
  g_option_context_set_ignore_unknown_options(context, syntax->takes_model);
  if (syntax->entries)
    g_option_context_add_main_entries(context, syntax->entries, NULL);
  g_option_context_add_main_entries(context, help_entries, NULL);
  if (!g_option_context_parse_strv(context, words, error))
    return FALSE;
  if (help) {
    g_set_prgname(name);
    print_help_and_exit(syntax, context);
  }
  return TRUE;
}

/* Reads `--name=value` or `--name value` at words[*at], and leaves `at` on its last word.
 * `--skip-still` needs no value. */
static gboolean read_setting(Arguments *arguments, char **words, guint *at, GError **error) {
  const char *word = words[*at];
  if (!g_str_has_prefix(word, "--"))
    return usage_error(error, "there is no option %s", word);
  const char *name = word + 2, *equals = strchr(name, '=');
  const char *value = equals ? equals + 1 : words[*at + 1];
  if (strcmp(name, "skip-still") == 0 && g_strcmp0(value, "true") != 0 &&
      g_strcmp0(value, "false") != 0) {
    settings_add(arguments->settings, name, "true", NULL);
    return TRUE;
  }
  if (!equals && (!value || g_str_has_prefix(value, "--")))
    return usage_error(error, "%s is no option, or lacks its value", word);
  if (!equals) {
    g_string_append_printf(arguments->value_options, " %s", word);
    (*at)++;
  }

  g_autofree char *key = g_strndup(name, strcspn(name, "="));
  if (strcmp(key, "model") == 0) {
    g_free(arguments->model);
    arguments->model = g_strdup(value);
  } else {
    settings_add(arguments->settings, key, value, NULL);
  }
  return TRUE;
}

static gboolean read_words(Arguments *arguments, char **words, GError **error) {
  gboolean options_ended = FALSE;
  for (guint at = 1; words[at]; at++) {
    if (!options_ended && strcmp(words[at], "--") == 0)
      options_ended = TRUE;
    else if (options_ended || words[at][0] != '-' || words[at][1] == '\0')
      g_ptr_array_add(arguments->operands, g_strdup(words[at]));
    else if (!read_setting(arguments, words, &at, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean check_operands(const Syntax *syntax, Arguments *arguments, GError **error) {
  GPtrArray *operands = arguments->operands;
  if (syntax->takes_model && !arguments->model) {
    if (operands->len == 0)
      return syntax->model_is_optional || arguments_lack(arguments, "a MODEL", NULL, error);
    arguments->model = g_ptr_array_steal_index(operands, 0);
    arguments->model_was_operand = TRUE;
  }
  if (operands->len > syntax->max_operands)
    return usage_error(error, "'%s' is one argument too many",
                       (char *)operands->pdata[syntax->max_operands]);
  return TRUE;
}

Arguments *arguments_parse(const Syntax *syntax, char **argv, GError **error) {
  Arguments *arguments = g_new0(Arguments, 1);
  arguments->operands = g_ptr_array_new_with_free_func(g_free);
  arguments->settings = settings_new();
  arguments->value_options = g_string_new(NULL);

  g_auto(GStrv) words = g_strdupv(argv);
  if (!repeats_join(syntax->entries, words, error) || !parse_entries(syntax, &words, error) ||
      !read_words(arguments, words, error) || !check_operands(syntax, arguments, error)) {
    arguments_free(arguments);
    return NULL;
  }
  return arguments;
}

TidlInferOptions *arguments_to_options(const Arguments *arguments, GError **error) {
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  for (guint i = 0; i < arguments->settings->len; i++) {
    const Setting *setting = &g_array_index(arguments->settings, Setting, i);
    g_autoptr(GError) cause = NULL;
    if (!tidlinfer_options_set(options, setting->name, setting->value, &cause)) {
      usage_error(error, "%s", cause->message);
      return NULL;
    }
  }
  return g_steal_pointer(&options);
}

FileSet *arguments_list_files(const Arguments *arguments, const GPtrArray *inputs, GError **error) {
  g_autoptr(FileSet) files = file_set_new();
  file_set_add_model(files, arguments->model);
  for (guint i = 0; inputs && i < inputs->len; i++)
    file_set_add(files, inputs->pdata[i]);
  const char *trace = NULL;
  for (guint i = 0; i < arguments->settings->len; i++) {
    const Setting *setting = &g_array_index(arguments->settings, Setting, i);
    file_set_add_option(files, setting->name, setting->value);
    trace = strcmp(setting->name, TRACE_OPTION) == 0 ? setting->value : trace;
  }
  return file_set_add_output(files, trace, error) && file_set_add_stdout(files, error)
             ? g_steal_pointer(&files)
             : NULL;
}
