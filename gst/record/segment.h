/* One file of a recording. It has elements of its own, outside any pipeline, so that its errors
 * reach nobody else and all its memory goes with it. One thread may use it. */
#pragma once

#include "archive.h"
#include "encoder.h"

typedef struct TdlSegment TdlSegment;

typedef struct {
  char *path; /* NULL until the file is made, which is when it has a frame. */
  guint64 bytes;
  gboolean is_deleted; /* By someone else. */
} TdlSegmentFile;

/* `archive` must outlive it. Takes a bin from encoder.h that makes a file of frames with `caps`.
 * `time` is that of the first frame, for the name. */
TdlSegment *tdl_segment_new(const TdlArchive *archive, GstElement *encoder, GstCaps *caps,
                            gint64 time);
/* Takes the frame, whose time counts from the start of the segment. Returns FALSE once the segment
 * has failed; tdl_segment_close() tells why. */
gboolean tdl_segment_add(TdlSegment *segment, GstBuffer *frame);
/* The caller frees the path. */
TdlSegmentFile tdl_segment_get_file(TdlSegment *segment);
/* Finishes the file and frees the segment. If it failed, what was written stays. `path` gets the
 * file's, or NULL if there is none. */
gboolean tdl_segment_close(TdlSegment *segment, char **path, GError **error);
