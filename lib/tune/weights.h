/* Rounds a layer's weights to 8 bits, so that its results change least on the inputs that it saw.
 */
#pragma once

#include "model/tuning/tuning.h"
#include "tune/network.h"

/* The means of the inputs that a layer's weights multiply, and of their products. */
typedef struct _TdlMoments TdlMoments;

/* `layer` must outlive them. */
TdlMoments *tdl_moments_new(const TdlNetworkLayer *layer, GError **error);
void tdl_moments_free(TdlMoments *moments);
/* Takes up to `places` of the layer's windows from `input`. */
void tdl_moments_add(TdlMoments *moments, const float *input, int places, GRand *generator);

/* Sets the weights, scales and biases of `tuned`, whose `input` it reads. */
gboolean tdl_round_weights(const TdlMoments *moments, TdlTunedLayer *tuned, GError **error);
