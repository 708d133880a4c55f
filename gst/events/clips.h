/* Cuts clips from a stream of compressed frames, of which it keeps the last seconds. Times are
 * those of the decoded frames. */
#pragma once

#include "writer.h"

typedef struct TdlClips TdlClips;

TdlClips *tdl_clips_new(TdlWriter *writer, GstClockTime before, GstClockTime after);
/* These end the open clips, and forget the packets. */
void tdl_clips_reset(TdlClips *self);
void tdl_clips_free(TdlClips *self);

/* `offset` leads from the packet's time to the frames'. */
void tdl_clips_add_packet(TdlClips *self, GstSample *sample, gint64 offset);
/* Ends the clips that are long enough, now that the frames have come so far. */
void tdl_clips_advance(TdlClips *self, GstClockTime now);

/* A reference to a clip that will show the seconds around `time`, or NULL if no key frame has come.
 */
TdlClip *tdl_clips_cover(TdlClips *self, GstClockTime time, gint64 real_time);
/* Makes a clip go on after `time` too, if it is still open. */
void tdl_clips_extend(TdlClips *self, const TdlClip *clip, GstClockTime time);
