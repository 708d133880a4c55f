/* Between the two halves of the generator: what keeps the numbers, and what picks the layers. */
#pragma once

#include "graph/build.h"
#include "support/random_graph.h"

typedef struct {
  TestGraphKind kind;
  TdlGraph *graph;
  GRand *rand;
  TdlDType dtype;      /* Of most quantised activations. */
  GPtrArray *readable; /* The TdlValues that layers may read, oldest first. */
  GHashTable *tensors; /* From each TdlValue that has been computed to its TdlTensor. */
  GHashTable *doubts;  /* From a TdlValue that must not be read to its tolerances. */
} TestGenerator;

/* From `low` to `high`, both included. */
static inline int test_pick(TestGenerator *generator, int low, int high) {
  return g_rand_int_range(generator->rand, low, MAX(low, high) + 1);
}

static inline gboolean test_one_in(TestGenerator *generator, int n) {
  return test_pick(generator, 1, n) == 1;
}

/* Each of these gives a value in the form that the kind of graph has, or NULL on failure. */

/* A layer that computes. In a graph that is not integer its activation is a node of its own. */
TdlValue *test_add_computed(TestGenerator *generator, TdlNodeSpec spec);
/* A layer that only moves elements, and so keeps their quantisation if they share one. */
TdlValue *test_add_moved(TestGenerator *generator, TdlNodeSpec spec);
TdlValue *test_add_operand(TestGenerator *generator, TdlShape shape);
/* Weights that keep the result about as large as 1, and perhaps a bias. */
TdlValue *test_add_weights(TestGenerator *generator, TdlValue *x, TdlShape shape, TdlValue **bias);

/* Adds a random layer or block that reads x, and returns its result. */
TdlValue *test_add_random_layer(TestGenerator *generator, TdlValue *x);
