/* What the conformance tests share: running a graph on every host and judging its outputs. */
#pragma once

#include "import/import.h"
#include "support/data.h"

/* Runs the graph on `ref` and `cpu`, and fails the test unless each gives `expected`, an array of
 * TdlTensor. Floats are compared as ONNX's own runner does; stored integers must be equal. Where
 * an output has room for more rows than are expected, the rest must hold the documented fill. */
void check_outputs(const TdlGraph *graph, TdlTensor *const *inputs, const GPtrArray *expected);

/* Fails the test unless the error is a refusal that has `reason` in it. */
void check_refusal(const GError *error, const char *reason);

/* Imports seeded truncations and mutations of a file, and runs those that are accepted and small.
 * None may crash. TIDLINFER_TEST_MUTATIONS replaces the number of them. */
void check_damage(GBytes *file, const TdlImportOptions *options, guint mutations);

/* The lines of a file in this folder, without blank lines and comments. */
char **read_lines(const char *name);

GPtrArray *new_tensor_array(void);
