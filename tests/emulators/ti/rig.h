/* What the tests of the `eve` and `dsp` back ends share. */
#pragma once

#include <tidlinfer/tidlinfer.h>

#include "emulators/opencl/remote.h"
#include "support/tidl_writer.h"

extern TestBoard ti_board;

/* Makes the emulator TI's library for this process, with nothing requested of it. */
void test_ti_open(void);
gint64 test_ti_count(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Ends all requests, and waits until the host has given everything back. */
void test_ti_expect_idle(void);

/* These take `tidl`. `lines` are for the config. The saved files are removed at exit. */
const char *test_ti_save(TestTidl *tidl, const char *lines);
TidlInferModel *test_ti_model(TestTidl *tidl, const char *lines);
/* Lines that give the DSP the medley's layers from its EltWise on, so that two tensors cross. */
#define TEST_TI_MEDLEY_MAP                                                                    \
  "layerIndex2LayerGroupId = { {7,2}, {8,2}, {9,2}, {10,2}, {11,2}, {12,2}, {13,2}, {14,2} }" \
  "\n"
/* Of each output's largest value: a few steps of the 8 bits that tensors have at a boundary. */
#define TEST_TI_TOLERANCE (8.0 / 255)

/* The error has this code, and a message that holds `text`. It is cleared. */
void test_ti_expect_error(GError **error, TidlInferError code, const char *text);
