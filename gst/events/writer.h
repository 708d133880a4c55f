/* A queue of snapshots and of clips' packets, and the thread that writes them and then pushes their
 * lines. It tells the bus how that goes, and posts no error. */
#pragma once

#include "capture.h"
#include "record/archive.h"

typedef struct TdlWriter TdlWriter;

/* Takes `clips`, which is where the snapshots go too. */
TdlWriter *tdl_writer_start(GstPad *lines, const char *source, TdlArchive clips);
/* Writes what is queued, and frees the writer. A thread that is stuck on its disk is left to end by
 * itself. Returns the count of failures. */
guint64 tdl_writer_stop(TdlWriter *self);
/* Waits until all is written and pushed, or the disk is stuck. */
void tdl_writer_finish(TdlWriter *self);
/* Whether more may be added. Unless the source is live, it first waits for that. */
gboolean tdl_writer_has_room(TdlWriter *self, gboolean is_live);
/* Counts a failure, and posts a warning unless the last had the same cause. */
void tdl_writer_report_failure(TdlWriter *self, const char *cause);
guint64 tdl_writer_count_failures(TdlWriter *self);

void tdl_writer_begin_clip(TdlWriter *self, TdlClip *clip, GstCaps *caps, gint64 real_time);
/* These take the packet, whose times count from the clip's start, and the capture. */
void tdl_writer_add_packet(TdlWriter *self, TdlClip *clip, GstBuffer *packet);
void tdl_writer_end_clip(TdlWriter *self, TdlClip *clip);
void tdl_writer_add_capture(TdlWriter *self, TdlCapture *capture);
