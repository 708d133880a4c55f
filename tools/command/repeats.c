#include "repeats.h"

#include <string.h>

/* It starts another model's properties. */
#define STAGE_OPTION "then"

/* One use of an option that takes a value. */
typedef struct {
  char **first_word, **value_word;
  gsize value_offset;
} Use;

/* What stands between the items of a list; NULL for an option that is none. */
static const char *find_separator(const char *name) {
  static const char *const by_semicolons[] = {"class-groups", "ignore", "lines", "zones", NULL};
  static const char *const by_commas[] = {
      "blur",      "classes",      "device",    "device-options",     "input-shapes",
      "layer-map", "object-class", "web-names", "zones-object-class", NULL};
  if (g_strv_contains(by_semicolons, name))
    return ";";
  return g_strv_contains(by_commas, name) ? "," : NULL;
}

static const GOptionEntry *find_entry(const GOptionEntry *entry, const char *word,
                                      const char *name) {
  for (; entry && entry->long_name; entry++)
    if (name ? strcmp(entry->long_name, name) == 0
             : word[1] && word[1] == entry->short_name && !word[2])
      return entry;
  return NULL;
}

/* Returns the name of the option at `word`, or NULL if it is none, or has no value. */
static char *read_use(const GOptionEntry *entries, char **word, Use *use,
                      const GOptionEntry **entry) {
  const gboolean is_long = g_str_has_prefix(*word, "--");
  const gsize length = strcspn(*word, "=");
  g_autofree char *name = is_long ? g_strdelimit(g_strndup(*word + 2, length - 2), "_", '-') : NULL;
  *entry = **word == '-' ? find_entry(entries, *word, name) : NULL;
  if (*entry ? (*entry)->arg == G_OPTION_ARG_NONE : !is_long)
    return NULL;
  *use = (*word)[length] ? (Use){word, word, length + 1} : (Use){word, word + 1, 0};
  if (!*use->value_word || (!*entry && use->value_offset == 0 && g_str_has_prefix(word[1], "--")))
    return NULL;
  return g_strdup(*entry ? (*entry)->long_name : name);
}

/* The error leaves the values out, since they may hold passwords. */
static gboolean join(const char *name, const Use *first, const Use *again, GError **error) {
  const char *separator = find_separator(name);
  const char *value = *again->value_word + again->value_offset;
  if (strcmp(*first->value_word + first->value_offset, value) == 0)
    return TRUE;
  if (!separator) {
    g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_FAILED,
                "--%s is given twice with different values, and takes only one", name);
    return FALSE;
  }
  g_autofree char *old = *first->value_word;
  *first->value_word = g_strconcat(old, separator, value, NULL);
  return TRUE;
}

static void remove_use(const Use *use) {
  char **rest = use->value_word + 1;
  for (char **word = use->first_word; word < rest; word++)
    g_free(*word);
  memmove(use->first_word, rest, (g_strv_length(rest) + 1) * sizeof *rest);
}

gboolean repeats_join(const GOptionEntry *entries, char **words, GError **error) {
  g_autoptr(GHashTable) own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  g_autoptr(GHashTable) properties = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  for (char **word = words + 1; *word && strcmp(*word, "--") != 0;) {
    Use use;
    const GOptionEntry *entry;
    g_autofree char *name = read_use(entries, word, &use, &entry);
    GHashTable *seen = entry ? own : properties;
    const Use *first = name ? g_hash_table_lookup(seen, name) : NULL;
    if (first && !join(name, first, &use, error))
      return FALSE;
    if (first) {
      remove_use(&use);
      continue;
    }
    word = name ? use.value_word + 1 : word + 1;
    if (g_strcmp0(name, STAGE_OPTION) == 0) {
      g_hash_table_remove_all(properties);
    } else if (name && !(entry && entry->arg == G_OPTION_ARG_FILENAME_ARRAY)) {
      Use *kept = g_new(Use, 1);
      *kept = use;
      g_hash_table_insert(seen, g_steal_pointer(&name), kept);
    }
  }
  return TRUE;
}
