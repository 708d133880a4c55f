/* One input of `run`: what the user's word stands for. */
#pragma once

#include "photo.h"

typedef enum { INPUT_PHOTO, INPUT_VIDEO, INPUT_LIVE } InputKind;

typedef struct {
  InputKind kind;
  char *name;  /* The NAME of NAME=INPUT, or NULL. */
  char *shown; /* The INPUT as typed, less any password. */
  char *path;  /* For a local file or camera. */
  char *uri;   /* For anything but a test pattern. It may hold a password. */
  char *pattern;
  Photo photo;
  GError *error; /* Why it cannot be read, to be told when its turn comes. */
} Input;

Input *input_new(const char *argument);
void input_free(Input *input);

/* The `source` of its results. */
const char *input_get_source(const Input *input);
/* A file name without extension for its annotated copy. */
char *input_get_stem(const Input *input);

/* What follows the last dot of a file name, in lower case, or "". */
char *extension_of(const char *path);
