/* Small random graphs, each with an input and with how far a correct back end may be from `ref`.
 *
 * One step of difference in a quantised tensor would spread through the later layers until no
 * useful bound was left. So the generator runs each layer as it adds it, and looks for an output
 * scale under which no element is near a tie and the format's own rounding agrees with rounding
 * once. Every correct back end must then give exactly the same integers, at any depth. Where no
 * such scale is found, nothing reads the tensor, and each of its elements may be as far from
 * `ref` as rounding once is, and a step more if it is near a tie.
 */
#pragma once

#include "compile/backend.h"

typedef enum {
  TEST_GRAPH_FLOAT,
  TEST_GRAPH_QDQ, /* Float operators between QUANTIZE and DEQUANTIZE. */
  TEST_GRAPH_INTEGER_ONNX,
  TEST_GRAPH_INTEGER_TFLITE,
  TEST_N_GRAPH_KINDS,
} TestGraphKind;

#define TEST_GRAPH_MOST_STEPS 10

typedef struct {
  TdlGraph *graph;
  GPtrArray *inputs;     /* TdlTensor */
  GPtrArray *tolerances; /* For each output, a float32 TdlTensor of real differences. */
} TestRandomGraph;

/* With fewer steps, a seed gives the start of the same graph. */
TestRandomGraph *test_random_graph_new(TestGraphKind kind, guint32 seed, int most_steps);
void test_random_graph_free(TestRandomGraph *random);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TestRandomGraph, test_random_graph_free)

/* Returns NULL if `outputs` is close enough to `expected`, or else says where it is not. */
char *test_random_graph_judge(const TestRandomGraph *random, const GPtrArray *outputs,
                              const GPtrArray *expected);

const char *test_graph_kind_name(TestGraphKind kind);
/* Those that TIDLINFER_TEST_SEEDS names, as "50" or "120-130", or else the first `count`. */
void test_chosen_seeds(guint32 count, guint32 *first, guint32 *last);
