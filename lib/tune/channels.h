/* Follows each channel of a layer's result to the layers that read it. A channel may be multiplied
 * by a factor, and their weights divided by it, if nothing on the way would notice. */
#pragma once

#include "tune/network.h"

/* The class of channels that must stay as they are. */
#define TDL_FIXED_CHANNEL 0

/* Channels that are added up somewhere need the same factor, and so are of one class. */
typedef struct {
  guint n_classes;
  /* For each layer, a guint class for each channel, or NULL if all are fixed. */
  GPtrArray *outputs, *inputs;
} TdlChannelClasses;

TdlChannelClasses *tdl_classify_channels(const TdlNetwork *network);
void tdl_channel_classes_free(TdlChannelClasses *classes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlChannelClasses, tdl_channel_classes_free)

/* The activation that a layer's result goes through first. */
TdlUnary tdl_layer_activation(const TdlNetworkLayer *layer);
