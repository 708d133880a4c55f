/* For an element that keeps its properties in an array of GValues, by their ids. The array starts
 * as zeros, and G_PARAM_CONSTRUCT fills it. */
#pragma once

#include <glib-object.h>

static inline void tdl_values_set(GValue *values, guint id, const GValue *value) {
  if (!G_IS_VALUE(&values[id]))
    g_value_init(&values[id], G_VALUE_TYPE(value));
  g_value_copy(value, &values[id]);
}

static inline void tdl_values_clear(GValue *values, gsize count) {
  for (gsize id = 0; id < count; id++)
    g_value_unset(&values[id]);
}
