/* A test builds a graph, and check() compares both styles of kernel with `ref` on it. */
#pragma once

#include "graph/graph.h"

typedef struct {
  TdlGraph *graph;
  GPtrArray *inputs;
  GRand *rand;
  double tolerance; /* Relative to the larger of 1 and the value. */
} Fixture;

void set_up(Fixture *f, gconstpointer unused);
void check(Fixture *f, gconstpointer unused);

/* These two are filled with noise. */
TdlValue *input(const Fixture *f, TdlType type);
TdlValue *constant(const Fixture *f, TdlType type);
void output(const Fixture *f, TdlNodeSpec spec);
