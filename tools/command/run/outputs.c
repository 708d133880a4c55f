#include "run/outputs.h"

#include "files.h"
#include "run/writer.h"

#include <string.h>

#define PLAIN_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS ".-"

enum { PRIVATE_MODE = 0750, MAX_STEM = 100 };

static void add_named_files(FileSet *files, const GPtrArray *settings) {
  for (guint i = 0; i < settings->len; i++) {
    const Setting *setting = settings->pdata[i];
    file_set_add_option(files, setting->name, setting->value);
  }
}

static FileSet *list_sources(const RunConfig *config) {
  FileSet *files = file_set_new();
  file_set_add_model(files, config->model);
  file_set_add(files, config->key_file_path);
  for (guint i = 0; i < config->options->len; i++) {
    const Options *options = config->options->pdata[i];
    add_named_files(files, options->properties);
    add_named_files(files, options->mqtt_properties);
    file_set_add(files, options->password_file);
    file_set_add(files, options->web_password_file);
  }
  for (guint i = 0; i < config->cascade->len; i++) {
    const Stage *stage = &g_array_index(config->cascade, Stage, i);
    file_set_add_model(files, stage->model->value);
    add_named_files(files, stage->properties);
  }
  for (guint i = 0; i < config->inputs->len; i++) {
    const Input *input = config->inputs->pdata[i];
    file_set_add(files, strcmp(input->shown, "-") == 0 ? "/dev/stdin" : input->path);
  }
  return files;
}

/* Each model has one pool, and so one trace. */
static gboolean add_traces(FileSet *files, const RunConfig *config, GError **error) {
  for (guint i = 0; i < config->cascade->len; i++) {
    const Stage *stage = &g_array_index(config->cascade, Stage, i);
    if (!file_set_add_output(files, options_find(stage->properties, TRACE_OPTION), error))
      return FALSE;
  }
  const Options *general = config->options->pdata[0];
  return file_set_add_output(files, options_find(general->properties, TRACE_OPTION), error);
}

/* Cameras of one make differ only in their hosts. With numbers to tell them apart, a change in
 * their order would give one's recordings to another. */
char *outputs_get_stem(const Input *input) {
  const char *address = input->kind == INPUT_LIVE && !input->name && !input->path
                            ? strstr(input->shown, "://")
                            : NULL;
  if (!address)
    return g_strdelimit(input_get_stem(input), "/", '_');
  address += strlen("://");
  const char *user_end = memchr(address, '@', strcspn(address, "/"));
  g_autofree char *stem = g_strdelimit(g_strdup(user_end ? user_end + 1 : address), "/:", '_');
  if (strlen(stem) <= MAX_STEM)
    return g_steal_pointer(&stem);
  g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, stem, -1);
  return g_strdup_printf("%.*s~%.8s", MAX_STEM, g_strcanon(stem, PLAIN_CHARACTERS, '_'), digest);
}

/* Cameras may share one. */
static gboolean add_databases(FileSet *files, const RunConfig *config, GError **error) {
  g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; i < config->options->len; i++) {
    const char *path = ((const Options *)config->options->pdata[i])->database;
    if (path && *path && g_hash_table_add(seen, g_canonicalize_filename(path, NULL)) &&
        !file_set_add_output(files, path, error))
      return FALSE;
  }
  return TRUE;
}

/* `taken` maps each path that was given out to the next number to try after it. */
static char *name_in_folder(const char *folder, const Input *input, GHashTable *taken) {
  g_autofree char *stem = outputs_get_stem(input);
  const char *ending = writer_choose_ending(input);
  g_autofree char *start = g_build_filename(folder, stem, NULL);
  char *plain = g_strdup_printf("%s%s", start, ending);
  guint number = GPOINTER_TO_UINT(g_hash_table_lookup(taken, plain));
  char *path = g_strdup(plain);
  while (g_hash_table_contains(taken, path)) {
    g_free(path);
    path = g_strdup_printf("%s-%u%s", start, number++, ending);
  }
  g_hash_table_insert(taken, g_strdup(path), GUINT_TO_POINTER(2));
  g_hash_table_insert(taken, plain, GUINT_TO_POINTER(MAX(number, 2)));
  return path;
}

static gboolean shares_output(const Input *input, const GPtrArray *inputs) {
  gboolean shares = input->is_in_folder;
  for (guint i = 0; i < inputs->len && !shares; i++) {
    const Input *other = inputs->pdata[i];
    shares = other != input && g_strcmp0(other->options->output, input->options->output) == 0;
  }
  return shares;
}

static char *choose_path(const Input *input, const GPtrArray *inputs, GHashTable *taken,
                         GError **error) {
  const char *output = input->options->output;
  gboolean is_folder = g_str_has_suffix(output, "/") || g_file_test(output, G_FILE_TEST_IS_DIR);
  if (!is_folder && !shares_output(input, inputs))
    return g_strdup(output);
  if (!is_folder && writer_knows_extension(output)) {
    usage_error(error, "with several inputs, --output must be a folder");
    return NULL;
  }
  /* Made first, since a path through a folder that is not there yet would pass the checks. */
  gboolean exists = input->kind == INPUT_LIVE && g_mkdir_with_parents(output, PRIVATE_MODE) == 0;
  return exists || make_folder(output, error) ? name_in_folder(output, input, taken) : NULL;
}

GPtrArray *outputs_plan(const RunConfig *config, GError **error) {
  g_autoptr(FileSet) files = list_sources(config);
  g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
  g_ptr_array_set_size(paths, (int)config->inputs->len);
  for (guint i = 0; i < config->inputs->len; i++) {
    const Input *input = config->inputs->pdata[i];
    if (!input->options->output)
      continue;
    char *path = paths->pdata[i] = choose_path(input, config->inputs, taken, error);
    if (!path || !file_set_add_output(files, path, error) || !writer_check(path, input, error))
      return NULL;
  }
  return add_databases(files, config, error) && add_traces(files, config, error) &&
                 file_set_add_stdout(files, error)
             ? g_steal_pointer(&paths)
             : NULL;
}
