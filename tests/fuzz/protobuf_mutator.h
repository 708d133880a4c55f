/* Changes one field of a protobuf message, however deep, and keeps the lengths around it right.
 * Changes to plain bytes mostly break those, and get no further than the parser. */
#pragma once

#include <glib.h>

/* Remembers the fields of a sound message, to be put in the same place in others. */
void protobuf_mutator_learn(GBytes *message);
/* As LLVMFuzzerCustomMutator(). */
gsize protobuf_mutate(guint8 *data, gsize size, gsize room, guint seed);
