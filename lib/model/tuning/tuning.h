/* A tuning: which layers of a float model run in fewer bits, and with what numbers. It speaks of
 * the model file's own layers, by their index, so it does not depend on any pass.
 * docs/tuning.md gives the stored form. */
#pragma once

#include "graph/graph.h"

#define TDL_TUNING_VERSION 1
/* In place of a layer's index: the input that takes the picture. */
#define TDL_TUNED_INPUT (-1)

typedef struct {
  int index;
  int bits; /* 8, 16 or 32. */
  /* New weights, or NULL: int8 for 8 bits, else float32. They and the biases stand for this layer
   * and the scales and shifts after it, up to the layer `through`. */
  GBytes *weights;
  int through;
  GBytes *biases; /* A float32 for each output, */
  GBytes *scales; /* and in 8 bits a scale. */
  TdlQuant input; /* In 8 bits. */
  /* May be NULL. A float32 for each input channel, which multiplies it before it is rounded. */
  GBytes *input_factors;
} TdlTunedLayer;

/* The result of a layer, which is rounded to uint8. */
typedef struct {
  int index;
  TdlQuant quant;
} TdlTunedResult;

typedef struct {
  guint64 model_checksum;
  char *input_shapes;
  GHashTable *feeding; /* From option name to value. */
  double agreement;    /* From 0 to 1, as it was measured. */
  GArray *layers;      /* TdlTunedLayer, by rising index. */
  GArray *results;     /* TdlTunedResult, likewise. */
} TdlTuning;

/* Orders layers or results, both of which start with their index. */
static inline int tdl_compare_indices(gconstpointer a, gconstpointer b) {
  return *(const int *)a - *(const int *)b;
}

TdlTuning *tdl_tuning_new(void);
void tdl_tuning_free(TdlTuning *tuning);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlTuning, tdl_tuning_free)

/* The stored form. The error gives the cause. The tuning's numbers are slices of `bytes`. */
TdlTuning *tdl_tuning_parse(GBytes *bytes, GError **error);
GBytes *tdl_tuning_to_bytes(const TdlTuning *tuning, GError **error);
