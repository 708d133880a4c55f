/* One frame on its way through the element. One thread at a time works on it: the upstream thread
 * submits it, a pool's thread gives it its results and the source pad's task finishes it. */
#pragma once

#include "image.h"
#include "meta/meta.h"
#include "setup.h"
#include "vision/geometry.h"

typedef struct {
  int object_id; /* TDL_NO_OBJECT for the whole frame. */
  TidlInferBox region;
  /* For a line of text that is read in parts: how many, which this is, and the line's corners. */
  guint n_parts, part;
  float line[8];
  TidlInferResult *result; /* NULL until the frame is answered. */
} TdlFrameRequest;

typedef struct {
  GstBuffer *buffer;
  TdlSetup *setup;
  TdlMeta *meta;
  TdlDisplay display;
  TdlTiling tiling;        /* The setup's, along the axes of the stored frame. */
  TidlInferStream *stream; /* NULL if it is not to be inferred. */
  GQueue *inbox;           /* Where the stream's results arrive. */
  /* TdlFrameRequest: setup->views of them for each region, or its parts. Empty if it is skipped. */
  GArray *requests;
  GError *error;    /* Why the frame, or some of its objects, could not be submitted. */
  char *lost_class; /* Why its setup does not give a class that is needed downstream; or NULL. */
  GstClockTime submitted; /* By the monotonic clock. */
  GstClockTime stream_time;
  GstClockTime timestamp, entered, arrived; /* In running time; each may be none. */
  GstClockTime held; /* For how long its source held it on purpose; `timestamp` includes that. */
  gboolean is_still; /* It is not submitted, and gets the last frame's requests as it leaves. */
  /* Under the queue's lock. */
  gboolean answered;
  gboolean abandoned; /* Its buffer has gone on, and the rest waits only to be freed. */
} TdlFrame;

#define TDL_FRAME_REQUEST(frame, index) (&g_array_index((frame)->requests, TdlFrameRequest, index))

/* Takes `buffer`. A frame that is never submitted counts as skipped. */
TdlFrame *tdl_frame_new(GstBuffer *buffer, const GstVideoInfo *info, TdlSetup *setup);
void tdl_frame_free(TdlFrame *frame);
/* Moves the buffer to a new frame that counts as skipped. */
TdlFrame *tdl_frame_abandon(TdlFrame *frame);

/* `orientation` is EXIF's. */
void tdl_frame_orient_tiles(TdlFrame *frame, int orientation);
/* Then this pushes a request for each region and tile to the frame's stream. */
void tdl_frame_submit(TdlFrame *frame, const GstVideoInfo *info, int orientation);
/* The longest time that one of an answered frame's requests ran. */
GstClockTime tdl_frame_get_run_time(const TdlFrame *frame);
/* The first thing that went wrong with an answered frame, or NULL. */
const GError *tdl_frame_get_error(const TdlFrame *frame);

/* Adds what `element` found to frame->meta, and returns the buffer with that on it. */
GstBuffer *tdl_frame_finish(TdlFrame *frame, const char *element);
