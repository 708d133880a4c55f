/* Bins around GStreamer's autopluggers, whose `src` pad gives the first video that they find. */
#pragma once

#include <gst/gst.h>

typedef enum {
  TDL_OUTPUT_UPRIGHT, /* Decoded, and turned as its orientation tag says. */
  TDL_OUTPUT_PACKETS, /* Depayloaded, demuxed and parsed, but not decoded. */
} TdlDecoderOutput;

/* Adds such a bin to `parent`. `factory` is "decodebin", which gives the bin a `sink` pad too, or
 * "uridecodebin". `plugger`, which may be NULL, gets that element, which the bin owns. */
GstElement *tdl_decoder_add(GstElement *parent, const char *factory, TdlDecoderOutput output,
                            GstElement **plugger, GError **error);
/* Call it before the bin starts. With `wanted`, a decoder in hardware comes before any in software,
 * whatever their ranks; without, none is used. */
void tdl_decoder_choose_hardware(GstElement *bin, gboolean wanted);
gboolean tdl_decoder_is_hardware(GstElement *bin);
/* Has the decoder give all the frames that it holds. The next packet must be a key frame. Call it
 * from the thread that feeds the bin. */
void tdl_decoder_drain(GstElement *bin);
