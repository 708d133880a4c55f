/* Follows the tracks in a stream's metas, and makes a capture of each track and each crossing. */
#pragma once

#include "clips.h"
#include "meta/meta.h"

typedef struct {
  GstBuffer *buffer;
  const GstVideoInfo *info;
  const TdlMeta *meta;
  GstClockTime pts, stream_time; /* Only the second may be unknown. */
  gint64 real_time;
} TdlEventFrame;

typedef struct TdlVisits TdlVisits;

/* `clips` may be NULL. */
TdlVisits *tdl_visits_new(TdlWriter *writer, TdlClips *clips);
/* These hand over the captures of the tracks that are still there. After the first, a track that
 * goes on gets no second one. */
void tdl_visits_report(TdlVisits *self);
void tdl_visits_end(TdlVisits *self);
void tdl_visits_free(TdlVisits *self);
void tdl_visits_update(TdlVisits *self, const TdlEventFrame *frame);
