/* A test's end of control.h. */
#pragma once

#include <dlfcn.h>

#include "emulators/opencl/control.h"

typedef struct {
  void *handle;
  __typeof__(emulator_request) *request;
  __typeof__(emulator_count) *count;
  __typeof__(emulator_broken_rule) *broken_rule;
} TestBoard;

static inline TestBoard test_board_open(const char *path) {
  TestBoard board = {dlopen(path, RTLD_NOW | RTLD_LOCAL)};
  if (board.handle == NULL)
    g_error("%s", dlerror());
  board.request = dlsym(board.handle, "emulator_request");
  board.count = dlsym(board.handle, "emulator_count");
  board.broken_rule = dlsym(board.handle, "emulator_broken_rule");
  return board;
}

/* Only a hang takes two minutes. */
static inline void test_board_wait_for(const TestBoard *board, const char *counters, gint64 count) {
  const gint64 end = g_get_monotonic_time() + 2 * G_TIME_SPAN_MINUTE;
  for (gint64 now; (now = board->count(counters)) != count; g_usleep(1000))
    if (g_get_monotonic_time() > end)
      g_error("%s stays at %d, not %d", counters, (int)now, (int)count);
}
