#include "model/device_options.h"

#include <string.h>

#include "backend/backends.h"

#define DEFAULT_LOAD_DEADLINE (120 * G_TIME_SPAN_SECOND)
#define DEFAULT_RETRY G_TIME_SPAN_SECOND
#define DEFAULT_JOIN_AFTER (10 * G_TIME_SPAN_SECOND)

static GPtrArray *list_names(void) {
  GPtrArray *names = g_ptr_array_new();
  g_ptr_array_add(names, "deadline");
  g_ptr_array_add(names, "load-deadline");
  g_ptr_array_add(names, "retry");
  g_ptr_array_add(names, "join-after");
  const TdlBackend *backend;
  for (guint i = 0; (backend = tdl_backend_at(i)) != NULL; i++)
    for (const char *const *name = backend->settings; name != NULL && *name != NULL; name++)
      if (!g_ptr_array_find_with_equal_func(names, *name, g_str_equal, NULL))
        g_ptr_array_add(names, (gpointer)*name);
  g_ptr_array_add(names, NULL);
  return names;
}

static gboolean check_name(const char *name, GError **error) {
  g_autoptr(GPtrArray) names = list_names();
  if (g_strv_contains((const char *const *)names->pdata, name))
    return TRUE;
  g_autofree char *known = g_strjoinv(", ", (char **)names->pdata);
  g_autofree char *shown = g_utf8_make_valid(name, -1);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "device-options has no setting \"%s\"; choose from %s", shown, known);
  return FALSE;
}

/* Reads up to the next comma that is not quoted or escaped, and moves past it. */
static char *read_item(const char **text) {
  GString *item = g_string_new("");
  gboolean quoted = FALSE;
  const char *c = *text;
  for (; *c != '\0' && (quoted || (*c != ',' && *c != ';')); c++) {
    if (*c == '"')
      quoted = !quoted;
    else
      g_string_append_c(item, *c == '\\' && c[1] != '\0' ? *++c : *c);
  }
  *text = c + (*c != '\0');
  return g_strstrip(g_string_free(item, FALSE));
}

static const char *past_type(const char *value) {
  const gsize length = strspn(value + (*value == '('), "abcdefghijklmnopqrstuvwxyz346");
  return *value == '(' && value[length + 1] == ')' ? value + length + 2 : value;
}

static gboolean add_item(GHashTable *settings, char *item, gboolean may_be_title, GError **error) {
  char *equals = strchr(item, '=');
  if (equals == NULL && (*item == '\0' || may_be_title))
    return TRUE;
  if (equals == NULL) {
    g_autofree char *shown = g_utf8_make_valid(item, -1);
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "device-options has \"%s\", but each entry must be NAME=VALUE", shown);
    return FALSE;
  }
  g_autofree char *name = g_strchomp(g_ascii_strdown(item, equals - item));
  if (!check_name(name, error))
    return FALSE;
  g_hash_table_insert(settings, g_steal_pointer(&name), g_strdup(past_type(g_strchug(equals + 1))));
  return TRUE;
}

static gboolean read_time(GHashTable *settings, const char *name, guint least, gint64 *time,
                          GError **error) {
  const char *text = g_hash_table_lookup(settings, name);
  guint64 milliseconds;
  if (text == NULL)
    return TRUE;
  if (g_ascii_string_to_unsigned(text, 10, least, G_MAXINT, &milliseconds, NULL)) {
    *time = (gint64)milliseconds * G_TIME_SPAN_MILLISECOND;
    return TRUE;
  }
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "%s in device-options must be a whole number of milliseconds, %u or more", name,
              least);
  return FALSE;
}

GHashTable *tdl_device_options_parse(const char *text, TdlDeadlines *deadlines, GError **error) {
  g_autoptr(GHashTable) settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  for (const char *rest = text; rest != NULL && *rest != '\0';) {
    const gboolean is_first = rest == text;
    g_autofree char *item = read_item(&rest);
    if (!add_item(settings, item, is_first && *rest != '\0', error))
      return NULL;
  }
  *deadlines = (TdlDeadlines){0, DEFAULT_LOAD_DEADLINE, DEFAULT_RETRY, DEFAULT_JOIN_AFTER};
  if (!read_time(settings, "deadline", 1, &deadlines->job, error) ||
      !read_time(settings, "load-deadline", 1, &deadlines->load, error) ||
      !read_time(settings, "retry", 1, &deadlines->retry, error) ||
      !read_time(settings, "join-after", 0, &deadlines->join, error))
    return NULL;
  return g_steal_pointer(&settings);
}
