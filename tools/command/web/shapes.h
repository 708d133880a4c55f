/* A camera's zones, lines and ignored areas, as the page changes them: in its elements, and in its
 * group of the key file. */
#pragma once

#include "run/config.h"

#include <json-glib/json-glib.h>

typedef struct Shapes Shapes;

typedef enum { SHAPES_ZONES, SHAPES_LINES, SHAPES_IGNORE, N_SHAPES_KEYS } ShapesKey;

/* All but the first come with an error. */
typedef enum {
  SHAPES_SAVED,
  SHAPES_UNSAVED, /* They are in use until the run ends. */
  SHAPES_MALFORMED,
  SHAPES_OUTDATED, /* Another viewer or an editor was first, and that change is in use. */
} ShapesOutcome;

Shapes *shapes_new(const RunConfig *config, const Input *input);
void shapes_free(Shapes *self);
/* For the main thread; the others are for the server's. */
void shapes_attach(Shapes *self, GstElement *inference, GstElement *zones);

/* A digest of the value in use. */
char *shapes_get_revision(const Shapes *self, ShapesKey key);
/* For each key, its `revision` and a `list` of `name` and `points`. */
JsonObject *shapes_describe(Shapes *self);
/* `text` is the key's whole value, and replaces the one of `revision`, which may be NULL. */
ShapesOutcome shapes_change(Shapes *self, ShapesKey key, const char *revision, const char *text,
                            GError **error);
