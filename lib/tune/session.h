/* What the stages of one tuning share. */
#pragma once

#include <tidlinfer/tuner.h>

#include "model/tuning/tuning.h"
#include "tune/frames.h"
#include "tune/network.h"

typedef struct {
  TdlNetwork *network;
  TidlInferDescription *description;
  GArray *samples; /* TdlSample, to learn from. */
  TidlInferProgressFunc progress;
  gpointer user_data;
  float least_score; /* Fainter finds do not count in the agreement. */

  /* From tdl_calibrate(). */
  TdlQuant *ranges; /* By the id of the value that stands for a range; scale 0 for none. */
  TdlTuning *bytes; /* Its layers are the network's, in that order, and all in 8 bits. */
} TdlSession;

/* Reports how far a stage has come. Fails with G_IO_ERROR_CANCELLED if the caller says so. */
gboolean tdl_session_report(const TdlSession *session, const char *stage, double fraction,
                            GError **error);

/* Is shown the value at `index` among those that are watched, once for each sample. */
typedef void (*TdlWatcher)(guint index, const TdlTensor *value, gpointer user_data);
/* Runs the float model, with the factors that its layers have by now, on the samples. */
gboolean tdl_session_watch(const TdlSession *session, const char *stage, const GPtrArray *values,
                           TdlWatcher watcher, gpointer user_data, GError **error);

/* The tuning with its layers in these modes, and these values rounded. NULL stands for float.
 * With `allows_half` the other layers are in 16 bits, but for the heads. */
TdlTuning *tdl_session_assemble(const TdlSession *session, const TdlLayerMode *modes,
                                const gboolean *rounded, gboolean allows_half, GError **error);
