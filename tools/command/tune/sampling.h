/* Reads an input as `run` does, and offers its frames to a tuner. */
#pragma once

#include "run/input.h"

typedef struct {
  TidlInferTuner *tuner;
  double seconds; /* For how long a live input is read. */
  guint n_inputs;
  guint64 frames; /* So far, of all inputs. */
} Sampling;

/* `number` is the input's place among all. */
gboolean sampling_read(Sampling *sampling, const Input *input, guint number, GError **error);
