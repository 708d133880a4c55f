/* The caps of DMABuf frames whose pixels lie in rows, so that they can be read once mapped. */
#pragma once

#include <gst/video/video.h>

/* The DMABuf caps for the formats of `plain`, which is one structure with a list of them. */
GstCaps *tdl_dmabuf_caps_like(const GstCaps *plain);
/* Takes the caps that a source could use. Before 1.24 a DMABuf may be tiled without its caps saying
 * so. There, if plain caps are among them, it returns only those. */
GstCaps *tdl_caps_avoid_hidden_tiles(GstCaps *caps);
gboolean tdl_caps_are_dmabuf(const GstCaps *caps);
/* gst_video_info_from_caps(), but DMA_DRM gives the pixels' own format, or fails if they are tiled
 * or compressed. */
gboolean tdl_video_info_from_caps(GstVideoInfo *info, const GstCaps *caps);
/* Whether a video meta's format only says that the caps have the real one. */
gboolean tdl_format_is_opaque(GstVideoFormat format);
