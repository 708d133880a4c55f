/* Blends colour into a mapped frame, in the frame's own format. Positions are frame pixels, and
 * what lies outside the frame is left out. */
#pragma once

#include "vision/geometry.h"
#include "vision/pixel_format.h"

#include <gst/video/video.h>

#define TDL_OPAQUE 256
/* Why one may not open. */
#define TDL_CANVAS_CAUSES                                                                         \
  "it is smaller than its caps say, or its memory cannot be written to. For the latter, convert " \
  "it to another format first."

typedef struct {
  GstVideoFrame picture;
  const TdlPixelFormat *format;
  TdlRect frame; /* Within the picture, which a crop meta may make larger. */
} TdlCanvas;

typedef struct {
  guint16 components[GST_VIDEO_MAX_COMPONENTS];
  int opacity; /* Up to TDL_OPAQUE. */
} TdlInk;

/* The buffer is writable. Memory that it shares with another buffer is replaced by a copy. */
gboolean tdl_canvas_open(TdlCanvas *canvas, GstVideoInfo *info, GstBuffer *buffer);
void tdl_canvas_close(TdlCanvas *canvas);

/* `rgb` is 0xRRGGBB. */
TdlInk tdl_canvas_mix(const TdlCanvas *canvas, guint32 rgb, int opacity);
void tdl_canvas_fill(TdlCanvas *canvas, TdlRect rect, const TdlInk *ink);
/* `coverage` has a byte for each pixel of `rect`. */
void tdl_canvas_blend(TdlCanvas *canvas, TdlRect rect, const guint8 *coverage, int stride,
                      const TdlInk *ink);
/* `choices` has the number of an ink for each pixel of `rect`, which lies within the frame. */
void tdl_canvas_blend_inks(TdlCanvas *canvas, TdlRect rect, const guint8 *choices,
                           const TdlInk *inks);
