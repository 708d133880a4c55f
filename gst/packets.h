/* How a camera's compressed frames get from tidlsrc to tidlevents: on the decoded ones, as a meta.
 * tidlsrc attaches it only if an element downstream answers the query, which tidlblur stops. */
#pragma once

#include <gst/gst.h>

#define TDL_PACKETS_QUERY "tidlinfer-packets"
/* Asked upstream; tidlevents answers it. */
#define TDL_CAPTURES_QUERY "tidlinfer-captures"

typedef struct {
  GstMeta meta;
  GPtrArray *samples; /* A GstSample for each packet since the last frame, in decoding order. */
  gint64 offset;      /* From their times to the frames'. */
} TdlPacketsMeta;

/* Takes `samples`. */
void tdl_packets_attach(GstBuffer *frame, GPtrArray *samples, gint64 offset);
const TdlPacketsMeta *tdl_packets_find(GstBuffer *frame);
/* The element that prepares such packets for an MP4 file, or NULL if they cannot go in one. */
const char *tdl_packets_find_parser(const GstCaps *caps);
