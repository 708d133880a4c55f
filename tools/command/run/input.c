#include "run/input.h"

#include "address.h"
#include "source/location.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATTERN_PREFIX "test:"

char *extension_of(const char *path) {
  const char *dot = strrchr(path, '.');
  return g_ascii_strdown(dot && !strchr(dot, '/') ? dot + 1 : "", -1);
}

static gboolean has_extension(const char *path, const char *const *extensions) {
  g_autofree char *extension = extension_of(path);
  return g_strv_contains(extensions, extension);
}

static void refuse(Input *input, const char *cause) {
  g_set_error_literal(&input->error, G_FILE_ERROR, G_FILE_ERROR_FAILED, cause);
}

static void examine_regular_file(Input *input) {
  FILE *file = fopen(input->path, "rb");
  if (!file) {
    refuse(input, g_strerror(errno));
    return;
  }
  guint8 head[TDL_PHOTO_HEAD_SIZE];
  /* Motion JPEG starts like a photo. */
  if (!has_extension(input->path, (const char *[]){"mjpeg", "mjpg", NULL}))
    input->photo_format = tdl_photo_format_find(head, fread(head, 1, sizeof head, file));
  if (input->photo_format != TDL_PHOTO_NONE)
    input->kind = INPUT_PHOTO;
  fclose(file);
}

static void examine_path(Input *input) {
  const char *path = input->path;
  struct stat status;
  if (stat(path, &status) != 0) {
    refuse(input, g_strerror(errno));
  } else if (S_ISDIR(status.st_mode)) {
    refuse(input, access(path, R_OK) == 0 ? "the folder holds no photo" : g_strerror(errno));
  } else if (S_ISREG(status.st_mode) && status.st_size == 0) {
    refuse(input, "the file is empty");
  } else if (S_ISREG(status.st_mode)) {
    examine_regular_file(input);
  }
}

static void find_password(Input *input) {
  g_autoptr(TdlAddress) address = tdl_address_parse(input->location);
  const char *file = input->options->password_file;
  if (!address)
    return;
  if (file && address->user && !address->password)
    input->password = password_read(file, &input->error);
  if (input->password || strcmp(input->location, input->shown) != 0)
    password_hide_from_log(address->password ? address->password : input->password);
}

/* A file on a web server waits its turn, as a local one does. */
static void examine_location(Input *input, gboolean is_standard_input) {
  const TdlLocationKind kind = tdl_location_get_kind(input->location);
  input->is_camera = tdl_location_is_camera(kind);
  input->kind = input->is_camera || kind == TDL_LOCATION_OTHER_URI ? INPUT_LIVE
                : kind == TDL_LOCATION_WEB_PHOTO                   ? INPUT_PHOTO
                                                                   : INPUT_VIDEO;
  input->path = is_standard_input ? NULL : tdl_location_get_path(input->location);
  if (input->path)
    examine_path(input);
  else
    find_password(input);
}

static gboolean exists(const char *path) {
  return g_file_test(path, G_FILE_TEST_EXISTS);
}

static void name_input(Input *input, const char *word, gboolean is_file) {
  g_autoptr(TdlAddress) address = is_file ? NULL : tdl_address_parse(word);
  if (address && address->parameters)
    parameters_hide(address->parameters);
  input->tag = address && !input->name ? tdl_address_get_tag(address) : g_strdup("");
  input->shown = address   ? g_strconcat(address->shown, input->tag, NULL)
                 : is_file ? g_strdup(word)
                           : input_without_secrets(word);
  input->label =
      input->name ? g_strdup_printf("%s (%s)", input->name, input->shown) : g_strdup(input->shown);
}

static Input *input_new(const char *name, const char *word, const Options *options) {
  Input *input = g_new(Input, 1);
  *input = (Input){
      .kind = INPUT_VIDEO, .options = options, .name = g_strdup(name), .location = g_strdup(word)};
  gboolean is_file = exists(word);
  name_input(input, word, is_file);
  if (!is_file && g_str_has_prefix(word, PATTERN_PREFIX))
    input->pattern = g_strdup(word + strlen(PATTERN_PREFIX));
  else
    examine_location(input, strcmp(word, "-") == 0);
  return input;
}

static int compare_names(gconstpointer a, gconstpointer b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The names that are not hidden, in the same order in every locale. */
static GPtrArray *list_folder(const char *folder) {
  GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  for (const char *name; dir && (name = g_dir_read_name(dir));) {
    if (*name != '.')
      g_ptr_array_add(names, g_strdup(name));
  }
  g_ptr_array_sort(names, compare_names);
  return names;
}

/* A damaged photo is told by its name, so that it is reported and not passed over. */
static void add_photos(GPtrArray *inputs, const char *name, const char *folder,
                       const Options *options) {
  g_autoptr(GPtrArray) files = list_folder(folder);
  for (guint i = 0; i < files->len; i++) {
    const char *file = files->pdata[i];
    g_autofree char *path = g_build_filename(folder, file, NULL);
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
      continue;
    g_autofree char *own_name = name ? g_strconcat(name, "/", file, NULL) : NULL;
    Input *input = input_new(own_name, path, options);
    gboolean is_photo = input->kind == INPUT_PHOTO || tdl_name_is_photo(file);
    input->kind = INPUT_PHOTO;
    input->is_in_folder = TRUE;
    if (is_photo)
      g_ptr_array_add(inputs, input);
    else
      input_free(input);
  }
}

void inputs_add(GPtrArray *inputs, const char *name, const char *word, const Options *options) {
  guint before = inputs->len;
  add_photos(inputs, name, word, options);
  if (inputs->len == before)
    g_ptr_array_add(inputs, input_new(name, word, options));
}

void inputs_add_argument(GPtrArray *inputs, const char *argument, const Options *options) {
  gsize length = strcspn(argument, "=/:");
  gboolean is_named = length > 0 && argument[length] == '=' && !exists(argument);
  g_autofree char *name = is_named ? g_strndup(argument, length) : NULL;
  inputs_add(inputs, name, is_named ? argument + length + 1 : argument, options);
}

void input_free(Input *input) {
  g_free(input->password);
  g_free(input->label);
  g_free(input->name);
  g_free(input->shown);
  g_free(input->tag);
  g_free(input->path);
  g_free(input->location);
  g_free(input->pattern);
  g_clear_error(&input->error);
  g_free(input);
}

const char *input_get_source(const Input *input) {
  return input->name ? input->name : input->shown;
}

char *input_get_stem(const Input *input) {
  if ((input->name && !input->is_in_folder) || input->pattern)
    return g_strdup(input->name ? input->name : input->pattern);
  g_autofree char *location =
      input->path ? g_strdup(input->path)
                  : g_strndup(input->shown, strlen(input->shown) - strlen(input->tag));
  g_autofree char *stem = g_path_get_basename(location);
  char *dot = strrchr(stem, '.');
  if (dot && dot != stem)
    *dot = '\0';
  return g_strconcat(stem, input->tag, NULL);
}
