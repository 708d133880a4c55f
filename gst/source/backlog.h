/* The place between a camera's reader and its decoder: a queue of frames that are not decoded yet.
 * It never keeps the reader waiting, so it knows when each frame came. On the way in they get their
 * times on this machine's clock. On the way out they are dropped, up to the next key frame, if the
 * decoder has fallen behind and is not catching up. A download's are left as they are. */
#pragma once

#include "frames.h"
#include "reader.h"

typedef struct TdlBacklog TdlBacklog;

/* Adds the queue to `bin` and links it. The backlog lasts as long as the queue. `frames` counts
 * what is dropped. */
TdlBacklog *tdl_backlog_add(GstElement *bin, GstElement *reader, GstElement *decoder,
                            GstClockTime max_delay, TdlFrameQueue *frames, GError **error);

typedef struct {
  gboolean is_download;
  gboolean comes_singly; /* It is neither that nor a playlist. */
  gint64 last_arrival;   /* Or 0. */
  /* Of the last frame that went to the decoder: from when it was waiting, and for how long. */
  gint64 due, wait;
} TdlBacklogState;

TdlBacklogState tdl_backlog_get_state(TdlBacklog *backlog);

/* Says that the frames from time `start` on were held until now. They, and those that queue behind
 * them, get time to catch up in. */
void tdl_backlog_allow_delay(TdlBacklog *backlog, GstClockTime start);
/* By how much that puts off the frame of this time. */
GstClockTime tdl_backlog_get_allowance(TdlBacklog *backlog, GstClockTime time);
/* Takes an event, and queues it behind the frames. */
void tdl_backlog_add_event(TdlBacklog *backlog, GstEvent *event);
