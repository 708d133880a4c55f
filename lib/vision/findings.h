/* What a decoder found, in frame pixels. */
#pragma once

#include <tidlinfer/result.h>

/* Owns all that its items point to, labels included. An array is NULL while it is empty, so a
 * zeroed structure has no findings. */
typedef struct {
  GArray *classes;      /* TidlInferClass */
  GArray *objects;      /* TidlInferObject */
  GArray *weak_objects; /* TidlInferObject */
  GArray *segments;     /* TidlInferObject */
  GPtrArray *storage;   /* Labels, keypoints and masks. */
} TdlFindings;

void tdl_findings_clear(TdlFindings *findings);
