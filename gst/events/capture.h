/* What is kept of one track or crossing. */
#pragma once

#include <gst/gst.h>

GST_DEBUG_CATEGORY_EXTERN(tdl_events_debug);
#define GST_CAT_DEFAULT tdl_events_debug

/* A clip's file. It is counted, since captures that overlap in time share one. */
typedef struct {
  GstClockTime start; /* On the frames' times. */

  /* The writer's. */
  struct TdlSegment *segment; /* While the file is being written. */
  char *path;                 /* NULL until it has a frame. */
} TdlClip;

TdlClip *tdl_clip_new(GstClockTime start);
void tdl_clip_unref(TdlClip *clip);

typedef struct {
  const char *type; /* Static: "track", "in" or "out". */
  char *name;       /* The line's, or NULL. */
  char *label;
  guint64 track_id;
  float score;
  /* Of the crossing, or of the track's first frame. */
  GstClockTime pts, stream_time;
  gint64 real_time;   /* As g_get_real_time() counts. */
  GstSample *picture; /* Raw video. */
  TdlClip *clip;      /* May be NULL. */
} TdlCapture;

void tdl_capture_free(TdlCapture *capture);

/* The lines of JSON. `snapshot` and `paths` are those of files. */
GstBuffer *tdl_capture_to_line(const TdlCapture *capture, const char *source, const char *snapshot);
GstBuffer *tdl_deletions_to_line(const GPtrArray *paths, const char *source);
