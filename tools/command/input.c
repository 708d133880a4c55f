#include "input.h"

#include "console.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define PATTERN_PREFIX "test:"

enum { VIDEO4LINUX_MAJOR = 81 };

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
  /* Motion JPEG starts like a photo. */
  if (!has_extension(input->path, (const char *[]){"mjpeg", "mjpg", NULL}) &&
      photo_examine(file, &input->photo))
    input->kind = INPUT_PHOTO;
  fclose(file);
  if (input->photo.is_truncated)
    refuse(input, "the file is truncated");
}

static void examine_path(Input *input, const char *path) {
  input->path = g_strdup(path);
  g_autofree char *absolute = g_path_is_absolute(path) ? g_strdup(path) : realpath(path, NULL);
  input->uri = absolute ? g_filename_to_uri(absolute, NULL, NULL) : NULL;
  struct stat status;
  if (stat(path, &status) != 0 || !input->uri) {
    refuse(input, g_strerror(errno));
  } else if (S_ISDIR(status.st_mode)) {
    refuse(input, "this is a folder; name the files in it, as in FOLDER/*.jpg");
  } else if (S_ISCHR(status.st_mode) && major(status.st_rdev) == VIDEO4LINUX_MAJOR) {
    input->kind = INPUT_LIVE;
    g_free(input->uri);
    input->uri = g_strconcat("v4l2://", absolute, NULL);
  } else if (S_ISREG(status.st_mode) && status.st_size == 0) {
    refuse(input, "the file is empty");
  } else if (S_ISREG(status.st_mode)) {
    examine_regular_file(input);
  }
}

static char *without_query(const char *uri) {
  return g_strndup(uri, strcspn(uri, "?#"));
}

/* Whether a stream ends is not known before it is opened. One that is named like a file on a web
 * server waits its turn; any other is taken for a camera. */
static void examine_uri(Input *input, const char *uri) {
  g_autofree char *path =
      gst_uri_has_protocol(uri, "file") ? g_filename_from_uri(uri, NULL, NULL) : NULL;
  if (path) {
    examine_path(input, path);
    return;
  }
  input->uri = g_strdup(uri);
  g_autofree char *location = without_query(input->shown);
  gboolean is_web = gst_uri_has_protocol(uri, "http") || gst_uri_has_protocol(uri, "https");
  if (is_web && has_extension(location, (const char *[]){"jpg", "jpeg", "png", "webp", NULL}))
    input->kind = INPUT_PHOTO;
  else if (!is_web ||
           !has_extension(location, (const char *[]){"mp4", "mov", "mkv", "webm", "avi", NULL}))
    input->kind = INPUT_LIVE;
}

static gboolean exists(const char *path) {
  return g_file_test(path, G_FILE_TEST_EXISTS);
}

Input *input_new(const char *argument) {
  Input *input = g_new0(Input, 1);
  input->kind = INPUT_VIDEO;
  const char *word = argument;
  gsize name_length = strcspn(argument, "=/:");
  if (name_length > 0 && argument[name_length] == '=' && !exists(argument)) {
    input->name = g_strndup(argument, name_length);
    word += name_length + 1;
  }

  gboolean is_file = exists(word);
  input->shown = is_file ? g_strdup(word) : without_passwords(word);
  if (!is_file && g_str_has_prefix(word, PATTERN_PREFIX))
    input->pattern = g_strdup(word + strlen(PATTERN_PREFIX));
  else if (!is_file && strstr(word, "://") && gst_uri_is_valid(word))
    examine_uri(input, word);
  else if (strcmp(word, "-") == 0)
    input->uri = g_strdup("fd://0");
  else
    examine_path(input, word);
  return input;
}

void input_free(Input *input) {
  g_free(input->name);
  g_free(input->shown);
  g_free(input->path);
  g_free(input->uri);
  g_free(input->pattern);
  g_clear_error(&input->error);
  g_free(input);
}

const char *input_get_source(const Input *input) {
  return input->name ? input->name : input->shown;
}

char *input_get_stem(const Input *input) {
  if (input->name || input->pattern)
    return g_strdup(input->name ? input->name : input->pattern);
  g_autofree char *location = input->path ? g_strdup(input->path) : without_query(input->shown);
  char *stem = g_path_get_basename(location);
  char *dot = strrchr(stem, '.');
  if (dot && dot != stem)
    *dot = '\0';
  return stem;
}
