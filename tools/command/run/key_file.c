/* GKeyFile knows no line numbers, lets a repeated key or group pass, and quotes a bad line in its
 * error, password and all. So the format is read here. */
#include "run/key_file.h"

#include "files.h"
#include "run/cascade.h"

#include <string.h>

#define GENERAL_GROUP "general"
#define KEY_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_"

typedef struct {
  KeyFile *file;
  char *folder;
  GHashTable *groups, *keys; /* The names seen so far; keys are those of the current group. */
  GArray *settings;          /* The current group's, or NULL. */
  const char *origin;
} Reader;

static void group_free(gpointer data) {
  KeyFileGroup *group = data;
  g_free(group->name);
  g_free(group->origin);
  g_array_unref(group->settings);
  g_free(group);
}

void key_file_free(KeyFile *file) {
  g_array_unref(file->general);
  g_ptr_array_unref(file->stages);
  g_ptr_array_unref(file->cameras);
  g_free(file);
}

static gboolean names_stage(const char *name) {
  const gsize length = strlen(THEN);
  return g_ascii_strncasecmp(name, THEN, length) == 0 &&
         (!name[length] || g_ascii_isspace(name[length]));
}

static gboolean read_heading(Reader *reader, char *line, GError **error) {
  if (!g_str_has_suffix(line, "]"))
    return usage_error(error, "the name of a group must end in ]");
  line[strlen(line) - 1] = '\0';
  const char *name = g_strstrip(line + 1);
  gboolean is_general = g_ascii_strcasecmp(name, GENERAL_GROUP) == 0;
  if (!*name)
    return usage_error(error, "a group needs a name");
  if (!names_stage(name) &&
      !g_hash_table_add(reader->groups, g_strdup(is_general ? GENERAL_GROUP : name)))
    return usage_error(error, "the group [%s] is there twice", name);
  g_hash_table_remove_all(reader->keys);
  reader->settings = is_general ? reader->file->general : settings_new();
  if (!is_general) {
    KeyFileGroup *group = g_new(KeyFileGroup, 1);
    *group = (KeyFileGroup){g_strdup(name), g_strdup(reader->origin), reader->settings};
    g_ptr_array_add(names_stage(name) ? reader->file->stages : reader->file->cameras, group);
  }
  return TRUE;
}

/* A model or an input need not be a path. */
static char *resolve_path(const Reader *reader, const char *key, const char *value) {
  if (!*value || g_path_is_absolute(value) || strcmp(reader->folder, ".") == 0)
    return g_strdup(value);
  g_autofree char *path = g_build_filename(reader->folder, value, NULL);
  gboolean may_be_path = strcmp(key, "model") == 0 || strcmp(key, "input") == 0;
  gboolean is_path = g_strv_contains((const char *[]){"output", "events", "database", NULL}, key) ||
                     g_str_has_suffix(key, "-file") ||
                     (may_be_path && g_file_test(path, G_FILE_TEST_EXISTS));
  return g_strdup(is_path ? path : value);
}

static gboolean read_key(Reader *reader, char *line, GError **error) {
  gsize length = strspn(line, KEY_CHARACTERS);
  char *equals = line + length + strspn(line + length, " \t");
  if (length == 0 || *equals != '=')
    return usage_error(error, "a line must be [GROUP], KEY=VALUE, or a comment after #");
  if (!reader->settings)
    return usage_error(error, "a key must follow [" GENERAL_GROUP "] or a camera's [NAME]");
  char *key = g_strdelimit(g_ascii_strdown(line, (gssize)length), "_", '-');
  if (!g_hash_table_add(reader->keys, key))
    return usage_error(error, "the key %s is in this group twice", key);
  g_autofree char *value = resolve_path(reader, key, g_strchug(equals + 1));
  settings_add(reader->settings, key, value, reader->origin);
  return TRUE;
}

static gboolean read_line(Reader *reader, char *line, GError **error) {
  if (*line == '\0' || *line == '#' || *line == ';')
    return TRUE;
  return *line == '[' ? read_heading(reader, line, error) : read_key(reader, line, error);
}

static gboolean read_file(KeyFile *file, const char *path, GError **error) {
  g_autofree char *text = read_text(path, MAX_CONFIG_BYTES, error);
  if (!text)
    return FALSE;
  g_autofree char *folder = g_path_get_dirname(path);
  g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  Reader reader = {file, folder, groups, keys};
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  for (guint i = 0; lines[i]; i++) {
    g_autofree char *origin = g_strdup_printf("%s:%u", path, i + 1);
    reader.origin = origin;
    if (!read_line(&reader, g_strstrip(lines[i]), error)) {
      g_prefix_error(error, "%s: ", origin);
      return FALSE;
    }
  }
  return TRUE;
}

KeyFile *key_file_load(const char *path, GError **error) {
  g_autoptr(KeyFile) file = g_new(KeyFile, 1);
  *file = (KeyFile){settings_new(), g_ptr_array_new_with_free_func(group_free),
                    g_ptr_array_new_with_free_func(group_free)};
  return !path || read_file(file, path, error) ? g_steal_pointer(&file) : NULL;
}
