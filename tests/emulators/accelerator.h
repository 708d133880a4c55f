/* An emulator of an awkward accelerator, as the back end of kind "emu" with two devices. It stands
 * for no real hardware, and computes with the `ref` back end.
 *
 * It works on threads of its own, takes batches, runs only convolution, pooling, ReLU, addition,
 * reshapes and transposes, and wants DENSE lowered. Its integer ports have their axes reversed and
 * padded, and a new scale for every frame. It aborts when a caller breaks compile/backend.h. */
#pragma once

#include "compile/backend.h"

typedef struct {
  TdlDType port_dtype; /* TDL_F32 gives plain dense ports. */
  guint max_batch, contexts, groups_per_device;
  gboolean automatic; /* `device=auto` takes it. */
  gboolean fails_to_load;
  gulong microseconds_per_job;
} TestEmulatorSetup;

/* Exclusive, with 16-bit ports. */
#define TEST_EMULATOR_DEFAULTS \
  ((TestEmulatorSetup){TDL_I16, .max_batch = 4, .contexts = 2, .groups_per_device = 1})

/* Registers the back end if need be, and forgets its history. No pool may be using it. */
void test_emulator_reset(TestEmulatorSetup setup);

/* Until it is let go, no job starts, not even a cancelled one. */
void test_emulator_hold(void);
void test_emulator_let_go(void);
/* Lets one job past the hold. */
void test_emulator_step(void);
/* The next jobs to start end with an error. */
void test_emulator_fail(guint jobs);

typedef struct {
  guint jobs, frames;   /* That were handed to it. */
  guint cancelled_jobs; /* That it found cancelled. */
  guint compiled;       /* Programs, ever. */
  guint programs;       /* That exist now. */
} TestEmulatorCounts;

TestEmulatorCounts test_emulator_counts(void);
void test_emulator_wait_for_jobs(guint jobs);
/* Waits until every program is freed. */
void test_emulator_wait_until_unused(void);
