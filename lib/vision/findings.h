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
/* Hands over memory from g_malloc(), and returns it. */
gpointer tdl_findings_keep(TdlFindings *findings, gpointer memory);
/* Adds a zeroed item to one of the arrays. The pointer holds until the next is added. */
gpointer tdl_findings_append(GArray **items, guint item_size);
