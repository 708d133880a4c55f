/* Keeps a camera connected, from a thread of its own, and tells the bus how it fares. */
#pragma once

#include "frames.h"
#include "settings.h"

typedef struct TdlCamera TdlCamera;

/* It fills `frames`, and ends it when it is stopped or gives up. The messages are `element`'s,
 * which must outlive it. */
TdlCamera *tdl_camera_new(GstElement *element, TdlSourceSettings *settings, TdlFrameQueue *frames);
/* Only the first call counts. */
void tdl_camera_start(TdlCamera *self);
/* Any thread may call these, and neither waits. The first ends the frames after all that have come
 * from the camera, and the second at once. */
void tdl_camera_stop(TdlCamera *self);
void tdl_camera_abort(TdlCamera *self);
/* Waits briefly for the connections to close. */
void tdl_camera_free(TdlCamera *self);
