/* Shows the library a buffer's pixels, with the layout, colour and shape of that very buffer. */
#pragma once

#include <gst/video/video.h>
#include <tidlinfer/image.h>

/* The image keeps the buffer mapped. `orientation` is EXIF's. */
TidlInferImage *tdl_image_from_buffer(GstBuffer *buffer, const GstVideoInfo *info, int orientation,
                                      GError **error);
