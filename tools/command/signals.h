/* The signals that ask the command to stop. */
#pragma once

#include <glib.h>
#include <signal.h>

enum { N_STOP_SIGNALS = 3 };

typedef struct {
  struct sigaction actions[N_STOP_SIGNALS];
} SavedSignals;

/* Stop signal number `index`, or 0 if it must stay ignored, as SIGHUP under nohup. */
int signals_get_stop(guint index);

/* Gives them to `handler`, which may be SIG_IGN, until signals_restore(). */
SavedSignals signals_divert(void (*handler)(int));
void signals_restore(const SavedSignals *saved);
