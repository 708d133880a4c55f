#include "outputs.h"

#include "files.h"
#include "writer.h"

#include <string.h>

static FileSet *list_sources(const GPtrArray *inputs, const Arguments *arguments) {
  FileSet *sources = file_set_new();
  file_set_add_model(sources, arguments->model);
  for (guint i = 0; i < arguments->settings->len; i++) {
    const Setting *setting = &g_array_index(arguments->settings, Setting, i);
    if (g_str_has_suffix(setting->name, "-file"))
      file_set_add(sources, setting->value);
  }
  for (guint i = 0; i < inputs->len; i++) {
    const Input *input = inputs->pdata[i];
    file_set_add(sources, strcmp(input->shown, "-") == 0 ? "/dev/stdin" : input->path);
  }
  return sources;
}

/* `taken` maps each name that was given out to the next number to try after it. */
static char *name_in_folder(const char *folder, const Input *input, GHashTable *taken) {
  g_autofree char *stem = g_strdelimit(input_get_stem(input), "/", '_');
  const char *extension = writer_choose_extension(input);
  g_autofree char *plain = g_strdup_printf("%s.%s", stem, extension);
  guint number = GPOINTER_TO_UINT(g_hash_table_lookup(taken, plain));
  char *name = g_strdup(plain);
  while (g_hash_table_contains(taken, name)) {
    g_free(name);
    name = g_strdup_printf("%s-%u.%s", stem, number++, extension);
  }
  g_hash_table_insert(taken, g_strdup(name), GUINT_TO_POINTER(2));
  g_hash_table_insert(taken, g_strdup(plain), GUINT_TO_POINTER(MAX(number, 2)));
  char *path = g_build_filename(folder, name, NULL);
  g_free(name);
  return path;
}

GPtrArray *outputs_plan(const char *output, const GPtrArray *inputs, const Arguments *arguments,
                        GError **error) {
  gboolean is_folder = g_str_has_suffix(output, "/") || g_file_test(output, G_FILE_TEST_IS_DIR);
  if (!is_folder && inputs->len > 1 && writer_knows_extension(output)) {
    usage_error(error, "with several inputs, --output must be a folder");
    return NULL;
  }
  is_folder |= inputs->len > 1;
  /* Made first, since a path through a folder that is not there yet would pass the checks. */
  if (is_folder && !make_folder(output, error))
    return NULL;

  g_autoptr(FileSet) sources = list_sources(inputs, arguments);
  g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
  for (guint i = 0; i < inputs->len; i++) {
    const Input *input = inputs->pdata[i];
    char *path = is_folder ? name_in_folder(output, input, taken) : g_strdup(output);
    g_ptr_array_add(paths, path);
    if (!file_set_check_output(sources, path, error) || !writer_check(path, input, error))
      return NULL;
  }
  return g_steal_pointer(&paths);
}
