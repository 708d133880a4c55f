/* The process's memory. getrusage() will not do: its peak starts at the parent's. */
#pragma once

#include <glib.h>
#include <stdlib.h>
#include <string.h>

static inline long resident_kib(const char *field) {
  g_autofree char *status = NULL;
  if (!g_file_get_contents("/proc/self/status", &status, NULL, NULL))
    g_error("there is no /proc");
  return strtol(strstr(status, field) + strlen(field), NULL, 10);
}
