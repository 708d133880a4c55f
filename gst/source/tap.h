/* Keeps the compressed frames that pass a pad, until the next decoded frame takes them along. Any
 * thread may use it. */
#pragma once

#include <gst/gst.h>

typedef struct TdlTap TdlTap;

/* NULL unless an element after `source_pad` wants the packets. */
TdlTap *tdl_tap_new(GstPad *source_pad);
void tdl_tap_unref(TdlTap *tap);

void tdl_tap_watch(TdlTap *tap, GstPad *pad);
/* The same for the decoder that `bin` will plug. */
void tdl_tap_watch_decoder(TdlTap *tap, GstElement *bin);
/* For good: the packets do not show what the frames do, or at other times. */
void tdl_tap_disable(TdlTap *tap);
/* Takes the frame, and returns it with the packets. `offset` leads from their times to its own. */
GstBuffer *tdl_tap_attach(TdlTap *tap, GstBuffer *frame, gint64 offset);
