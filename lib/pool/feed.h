/* Writes a request's image or tensor to a group's input port. */
#pragma once

#include "compile/crossing.h"
#include "pool/request.h"

/* Holds scratch memory, for one thread. */
typedef struct _TdlFeeder TdlFeeder;

TdlFeeder *tdl_feeder_new(const TdlGraph *model);
void tdl_feeder_free(TdlFeeder *feeder);

/* `input` is the index of the model's input that the port takes. It fails only for lack of memory.
 */
gboolean tdl_feeder_write(TdlFeeder *feeder, const TdlRequest *request, guint input,
                          const TdlPort *port, TdlBinding *binding, GError **error);
/* For a port that takes pixels: writes the form, and the image as bytes after it, and binds those.
 * Returns FALSE, and does nothing, unless the input is an image that bytes can hold exactly. */
gboolean tdl_feeder_write_pixels(TdlFeeder *feeder, const TdlRequest *request, guint input,
                                 const TdlPort *port, TdlPixelForm *form, TdlBinding *binding);
