/* One connection to a camera: reader ! backlog ! decoder. It is a pipeline of its own, so its
 * errors, its end and its changes of state never reach the one that it feeds. Call everything from
 * one thread. */
#pragma once

#include "frames.h"
#include "reader.h"

/* The names of the application messages that it sends. */
#define TDL_CONNECTION_FIRST_FRAME "first-frame"
#define TDL_CONNECTION_END "end"

typedef struct TdlConnection TdlConnection;

/* Those, and its errors and warnings, a failure to start included, go to `messages`. */
TdlConnection *tdl_connection_open(TdlSourceSettings *settings, TdlTransport transport,
                                   gboolean wants_hardware, TdlFrameQueue *frames,
                                   GAsyncQueue *messages, GError **error);
/* Takes no more from the camera, and has all that it has got decoded. Returns FALSE, and does
 * nothing, if it has never decoded a frame. */
gboolean tdl_connection_drain(TdlConnection *self);
/* Whether its last frame has gone on. */
gboolean tdl_connection_has_ended(TdlConnection *self);
/* Cuts it off at once, and leaves the rest to a thread. That pushes something to `closed` when it
 * is done, which with a `rtspsrc` that has deadlocked is never. */
void tdl_connection_close(TdlConnection *self, GAsyncQueue *closed);

/* Seconds since it was opened or got video. The time that a frame waits for room does not count. */
double tdl_connection_get_silence(TdlConnection *self);
/* The same since it decoded a frame. */
double tdl_connection_get_decoder_silence(TdlConnection *self);
/* Has any frames decoded that `skip-still` holds. */
void tdl_connection_release_held(TdlConnection *self);
/* Whether it decodes in hardware, and that may be the cause of `error`, unless that is NULL. */
gboolean tdl_connection_may_blame_hardware(TdlConnection *self, GstMessage *error);
gboolean tdl_connection_has_offer(TdlConnection *self);
gboolean tdl_connection_is_download(TdlConnection *self);
/* What a download that has ended was lacking, or NULL. */
GError *tdl_connection_explain_shortfall(TdlConnection *self);
/* The seconds that its stream lasts, or 0 if that is not known. */
double tdl_connection_get_length(TdlConnection *self);
