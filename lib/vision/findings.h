/* What a decoder found, in frame pixels. */
#pragma once

#include "vision/object.h"

/* An array is NULL while it is empty, so a zeroed structure has no findings. */
typedef struct {
  GArray *classes;      /* From tdl_classes_new(). */
  GArray *objects;      /* From tdl_objects_new(), as are the next two. */
  GArray *weak_objects; /* They scored under the threshold. */
  GArray *segments;
  TidlInferObject whole; /* Has what was found about the region as a whole; else it is zeroed. */
  gboolean is_truncated; /* A limit on the number of objects may have left some out. */
} TdlFindings;

void tdl_findings_clear(TdlFindings *findings);
