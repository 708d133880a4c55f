#include "held.h"

#define MARK "timestamp/x-tidlsrc-held"

void tdl_held_mark(GstBuffer *frame, GstClockTime delay) {
  g_autoptr(GstCaps) mark = gst_caps_new_empty_simple(MARK);
  gst_buffer_add_reference_timestamp_meta(frame, mark, delay, GST_CLOCK_TIME_NONE);
}

GstClockTime tdl_held_get_delay(GstBuffer *frame) {
  if (!gst_buffer_get_reference_timestamp_meta(frame, NULL))
    return 0;
  g_autoptr(GstCaps) mark = gst_caps_new_empty_simple(MARK);
  const GstReferenceTimestampMeta *meta = gst_buffer_get_reference_timestamp_meta(frame, mark);
  return meta ? meta->timestamp : 0;
}
