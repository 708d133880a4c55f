/* A queue of frames, and the thread that cuts them into segments. It tells the bus how that goes,
 * and posts no error. */
#pragma once

#include "archive.h"
#include "encoder.h"

typedef struct {
  const char *location;
  const TdlVideoFormat *format;
  GstClockTime segment_length;
  guint64 max_bytes;
  GTimeSpan max_age;
} TdlRecorderSettings;

typedef struct {
  guint64 in, dropped; /* Frames. */
  guint64 segments, failures;
} TdlRecorderStats;

typedef struct TdlRecorder TdlRecorder;

TdlRecorder *tdl_recorder_start(GstElement *element, const TdlRecorderSettings *settings);
/* Writes what is queued, and posts nothing after it. A thread that is stuck on its disk is left to
 * end by itself. The counts can still be read. */
void tdl_recorder_stop(TdlRecorder *recorder);
void tdl_recorder_unref(TdlRecorder *recorder);
TdlRecorderStats tdl_recorder_get_stats(TdlRecorder *recorder);

/* Before a frame that its source has held and now gives with many others: waits for room, but no
 * longer than `time`. */
void tdl_recorder_wait_for_room(TdlRecorder *recorder, GstClockTime time);
/* Copies the frame, since its pool may have few. `time` is its running time, if it has one, and
 * `real_time` the time of day. A full queue drops its oldest if `is_live`; otherwise this waits,
 * and returns FALSE if interrupted. */
gboolean tdl_recorder_add(TdlRecorder *recorder, GstBuffer *buffer, GstCaps *caps,
                          GstClockTime time, gint64 real_time, gboolean is_live);
/* Waits until what is queued is in a finished segment, or the disk is stuck. FALSE if interrupted.
 */
gboolean tdl_recorder_finish(TdlRecorder *recorder);
void tdl_recorder_set_interrupted(TdlRecorder *recorder, gboolean interrupted);
