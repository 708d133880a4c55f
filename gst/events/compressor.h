/* Encodes frames for clips, where their source gives no packets of its own. It works on the calling
 * thread, with elements that are outside any pipeline. */
#pragma once

#include "clips.h"

typedef struct TdlCompressor TdlCompressor;

TdlCompressor *tdl_compressor_new(GstCaps *caps, TdlClips *clips, GError **error);
void tdl_compressor_free(TdlCompressor *self);
/* Gives the clips the frame's packet. Returns FALSE if the encoder has failed. */
gboolean tdl_compressor_add(TdlCompressor *self, GstBuffer *frame, GstClockTime time);
