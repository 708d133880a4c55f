/* The mark by which `tidlsrc` tells `tidlinfer` that a frame is behind the clock on purpose. */
#pragma once

#include <gst/gst.h>

/* The frame, which must be writable, is not late until `delay` after its time. */
void tdl_held_mark(GstBuffer *frame, GstClockTime delay);
/* 0 without a mark. */
GstClockTime tdl_held_get_delay(GstBuffer *frame);
