/* Reads the cameras' databases for the page. It never writes, so it holds up no event. */
#pragma once

#include "web/camera.h"

typedef enum { CAPTURE_SNAPSHOT, CAPTURE_CLIP } CaptureFile;

/* Call this before a camera that blurs starts. Nothing tells whether earlier runs blurred their
 * captures, so those are never shown. */
gboolean history_hide_old_captures(Camera *camera, GError **error);

/* `counts` has the crossings and entries of each `hour` since `from`, which is in seconds since
 * 1970 and need not be a whole hour of UTC. */
JsonObject *history_count(const GPtrArray *cameras, gint64 from, gint64 hours, GError **error);
/* The latest `events` and `captures` of each database. */
JsonObject *history_list(const GPtrArray *cameras, GError **error);
/* NULL unless the camera has such a capture, and its file is still there. */
GBytes *history_read(const Camera *camera, gint64 id, CaptureFile file);
