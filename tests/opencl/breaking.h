/* A model on the first OpenCL device without a pool, for checking it again and again. */
#pragma once

#include "backend/opencl/executable.h"
#include "device/planning.h"
#include "emulators/icd_habits.h"

typedef struct {
  TdlPlanning *planning;
  GPtrArray *executables; /* TdlClExecutable, for each of the device's groups. */
} TestLoaded;

/* `options` is like "precision=half;batch-size=2". */
TestLoaded test_loaded_new(TidlInferModel *model, const char *options);
void test_loaded_clear(TestLoaded *loaded);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TestLoaded, test_loaded_clear)

TdlVerdict test_check_agreement(TdlClExecutable *executable, GError **error);
/* Whether the check notices that the emulated driver computes a launch so, in the contexts of a
 * mask. */
gboolean test_catches(TdlClExecutable *executable, guint launch, IcdComputing computes,
                      guint contexts);
