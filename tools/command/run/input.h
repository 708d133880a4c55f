/* One input of `run`: what the user's word stands for. */
#pragma once

#include "passwords.h"
#include "photo/format.h"
#include "run/options.h"

#include <gst/gst.h>

typedef enum { INPUT_PHOTO, INPUT_VIDEO, INPUT_LIVE } InputKind;

typedef struct {
  InputKind kind;
  const Options *options;
  char *name;     /* The NAME of NAME=INPUT, or NULL. */
  char *shown;    /* The INPUT as typed, less any secrets, and with the tag. */
  char *tag;      /* Stands for the parameters of an address that has no NAME; else "". */
  char *label;    /* Both, for messages. */
  char *path;     /* For a local file or camera. */
  char *location; /* The INPUT as typed, with its secrets. */
  char *pattern;
  const char *database; /* Where its events go, or NULL. */
  char *password;       /* From --password-file, or NULL. */
  gboolean is_camera;   /* A live input that can be connected to again. */
  gboolean is_in_folder;
  TdlPhotoFormat photo_format; /* Of a local photo. */
  GError *error;               /* Why it cannot be read, to be told when its turn comes. */
} Input;

/* Adds an Input, or one for each photo of a folder. `name` may be NULL. */
void inputs_add(GPtrArray *inputs, const char *name, const char *word, const Options *options);
/* The same for [NAME=]INPUT. */
void inputs_add_argument(GPtrArray *inputs, const char *argument, const Options *options);
void input_free(Input *input);

/* The `source` of its results. */
const char *input_get_source(const Input *input);
/* A file name without extension for its annotated copy. */
char *input_get_stem(const Input *input);

/* What follows the last dot of a file name, in lower case, or "". */
char *extension_of(const char *path);
