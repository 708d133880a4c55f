/* The picture of one object. */
#pragma once

#include <gst/video/video.h>
#include <tidlinfer/result.h>

/* A copy of the part of a frame around the box, at a modest size; NULL if it cannot be read. */
GstSample *tdl_snapshot_cut(GstBuffer *frame, const GstVideoInfo *info, const TidlInferBox *box);
GstBuffer *tdl_snapshot_to_jpeg(GstSample *picture, GError **error);
