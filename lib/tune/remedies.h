/* Finds out which layers change the results most in 8 bits. */
#pragma once

#include "tune/session.h"

/* A more exact mode for some layers that follow each other. */
typedef struct {
  guint first, end;
  TdlLayerMode mode;
  double worth; /* The noise power that it takes away, for the time that it costs. */
} TdlRemedy;

/* Appends remedies, the most worthwhile first. All together put every layer in float. It runs the
 * model about `runs` times. */
gboolean tdl_find_remedies(const TdlSession *session, guint runs, GArray *remedies, GError **error);
