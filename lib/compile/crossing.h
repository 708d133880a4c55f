/* Ways for fewer bytes to cross to a device and back. None of them changes a result. */
#pragma once

#include "compile/backend.h"
#include "graph/table_part.h"

/* A picture that crosses as bytes. Byte i stands for reals[i / channel_stride % 3][byte], so the
 * device gets the very floats that the host would have made. */
struct _TdlPixelForm {
  guint32 channel_stride;
  guint32 padding[TDL_PORT_ALIGNMENT / sizeof(guint32) - 1];
  float reals[3][256];
};

/* A back end may write only a part of an output, each number in its usual place. It then sets
 * `applied`. */
struct _TdlRowFilter {
  TdlTablePart part;
  float floor;
  gboolean applied;
  GArray *rows; /* If applied, ints: the whole rows, in order. Some may not reach the floor. */
};

/* Room for a port in each frame of a batch. */
typedef struct {
  guint8 *data; /* NULL if there is none, and any memory is as good. */
  gsize pitch;
} TdlPortArea;

/* What a back end lends for one batch. */
struct _TdlPortMemory {
  TdlPortArea *inputs, *outputs; /* The outputs follow the inputs. */
  /* For each input: a TdlPixelForm, and then the bytes. Pixels cross only from here. */
  TdlPortArea *pixels;
};

static inline void *tdl_port_area_at(const TdlPortArea *area, guint frame) {
  return area->data != NULL ? area->data + frame * area->pitch : NULL;
}
