/* The inside of a pool, for its streams and reports. No field changes after it is made. */
#pragma once

#include <tidlinfer/pool.h>

#include "pool/threads.h"

struct _TidlInferPool {
  GObject parent;
  TdlPoolThreads *threads; /* It owns the next two. */
  TdlDeployment *deployment;
  TdlScheduler *scheduler;
  const char *isa;
  gint64 start_time;
};
