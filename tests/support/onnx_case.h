/* The cases of tests/conformance/cases/, whose format record.py describes. */
#pragma once

#include "support/onnx_writer.h"

typedef struct {
  TestOnnx *onnx;
  GPtrArray *inputs, *expected; /* TdlTensor */
  const char *refusal;          /* Part of one of the lines, or NULL. */
} TestOnnxCase;

/* Builds the case that starts at `line`, if one does. The lines end with NULL. */
gboolean test_onnx_case_build(TestOnnxCase *built, char *const *line);
void test_onnx_case_clear(TestOnnxCase *built);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TestOnnxCase, test_onnx_case_clear)

/* The lines of a file, without blank lines and comments. */
char **test_read_lines(const char *path);
