/* Lays buffers out in one arena, so that those which are never live together share memory. */
#pragma once

#include <glib.h>

typedef struct {
  gsize bytes;
  int first_step, last_step; /* It is live in both. */
  guint64 offset;            /* The result; a multiple of the alignment. */
} TdlLifetime;

/* Returns the size of the arena. */
guint64 tdl_plan_memory(TdlLifetime *const *buffers, guint count, gsize alignment);
