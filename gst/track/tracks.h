/* Tracks the objects of a stream's metas, with a tracker for each element that finds some. */
#pragma once

#include "meta/meta.h"

typedef struct _TdlTracks TdlTracks;

TdlTracks *tdl_tracks_new(void);
void tdl_tracks_free(TdlTracks *tracks);
/* Ends all tracks. Their ids are not given again. */
void tdl_tracks_clear(TdlTracks *tracks);
/* Gives the objects of a frame their track ids, and adds those that are predicted. The frame is
 * `n_frames` after the last. */
void tdl_tracks_follow(TdlTracks *tracks, TdlMeta *meta, GstClockTime now, guint n_frames,
                       guint max_age);
