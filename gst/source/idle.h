/* `skip-still` for a camera: while nothing moves, only its key frames are decoded. The others are
 * held. If the next key frame shows the same picture, they go on as copies of the last one. If it
 * does not, or their sizes tell of a movement, they are decoded after all. */
#pragma once

#include "backlog.h"

typedef struct TdlIdle TdlIdle;

/* Takes a frame that did not come through the decoder's pad. Returns whether more are wanted. */
typedef gboolean (*TdlRepeatFunc)(GstBuffer *frame, gpointer data);

/* Puts itself before `decoder`, which is from tdl_decoder_add(), and lasts as long. */
TdlIdle *tdl_idle_add(GstElement *decoder, TdlBacklog *backlog, TdlSourceSettings *settings,
                      TdlRepeatFunc repeat, gpointer data);
/* Is shown each frame that the decoder gives. Returns whether it should go on. */
gboolean tdl_idle_look(TdlIdle *self, GstBuffer *frame, GstCaps *caps);
/* Has the held frames decoded, since the key frame that they wait for may never come. */
void tdl_idle_interrupt(TdlIdle *self);
