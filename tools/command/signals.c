#include "signals.h"

static const int stop_signals[N_STOP_SIGNALS] = {SIGINT, SIGTERM, SIGHUP};

int signals_get_stop(guint index) {
  struct sigaction action;
  sigaction(stop_signals[index], NULL, &action);
  return stop_signals[index] == SIGHUP && action.sa_handler == SIG_IGN ? 0 : stop_signals[index];
}

SavedSignals signals_divert(void (*handler)(int)) {
  SavedSignals saved;
  for (guint i = 0; i < N_STOP_SIGNALS; i++) {
    sigaction(stop_signals[i], NULL, &saved.actions[i]);
    if (signals_get_stop(i))
      signal(stop_signals[i], handler);
  }
  return saved;
}

void signals_restore(const SavedSignals *saved) {
  for (guint i = 0; i < N_STOP_SIGNALS; i++)
    sigaction(stop_signals[i], &saved->actions[i], NULL);
}
