/* A camera's latest frame as a JPEG with its boxes. A frame is copied only when a viewer has asked
 * since the last one, and is drawn and encoded on the server's thread. */
#pragma once

#include <gst/gst.h>

typedef struct Picture Picture;

Picture *picture_new(void);
void picture_free(Picture *self);

/* The streaming thread calls this with each frame that passes `pad`. */
void picture_offer(Picture *self, GstPad *pad, GstBuffer *frame);

/* For the server's thread. Returns NULL without an error if there is no frame but the one in
 * `*number`, which it updates. The picture is about `width` wide, and no wider than the frame. */
GBytes *picture_get(Picture *self, int width, gint64 *number, GError **error);
