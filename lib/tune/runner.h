/* Runs a graph on samples, on the calling thread, and shows any of its values. */
#pragma once

#include "model/tuning/tuning.h"
#include "tune/frames.h"

typedef struct _TdlRunner TdlRunner;

/* `values` are the graph's TdlValues that are wanted. `tuning` may be NULL. */
TdlRunner *tdl_runner_new(const TdlGraph *graph, const GPtrArray *values, const TdlTuning *tuning,
                          TidlInferDescription *description, GError **error);
void tdl_runner_free(TdlRunner *runner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlRunner, tdl_runner_free)

/* Returns the values as a result would hold them. They last until the next run. */
const TdlTensor *tdl_runner_run(TdlRunner *runner, const TdlSample *sample, GError **error);
/* Where the sample lay in the input, for a decoder. */
const TdlPlacement *tdl_runner_placement(const TdlRunner *runner);
/* The processor time of the last run, without feeding it. */
double tdl_runner_seconds(const TdlRunner *runner);
