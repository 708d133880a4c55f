/* One input as the page sees it. The main thread attaches and detaches it, its streaming threads
 * report to it, and the server's thread reads it. */
#pragma once

#include "run/chain.h"
#include "web/picture.h"
#include "web/shapes.h"

typedef struct CameraStatus CameraStatus;

typedef struct {
  const Input *input;
  char *name; /* The `source` of its results. */
  /* The greatest id and time among the captures of earlier runs, if it blurs. */
  gint64 last_old_id;
  char *last_old_time;
  Picture *picture;
  Shapes *shapes;
  CameraStatus *status;
} Camera;

Camera *camera_new(const RunConfig *config, const Input *input);
/* Its pipeline must have stopped. */
void camera_free(Camera *self);

void camera_attach(Camera *self, GstElement *source, const Chain *chain);
void camera_detach(Camera *self, const GError *error);

/* Its health, shapes and counts. The page and the metrics are both made from this. */
JsonObject *camera_describe(Camera *self);
