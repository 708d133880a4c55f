/* Has another process load a model on a device, and so fill the back end's cache. A compile in this
 * one could not be stopped, would take cores from inference, and might crash. */
#pragma once

#include <tidlinfer/model.h>

/* The helper's arguments are DEVICE MODEL [NAME=VALUE...] -- [NAME=VALUE...], with the model's
 * options and then the pool's. Its standard input is a socket, and it ends when that is closed. It
 * writes the first of these bytes before it loads, and then the second, or the third and why. */
#define TDL_HELPER_STARTED '>'
#define TDL_HELPER_DONE '+'
#define TDL_HELPER_FAILED '-'

/* Returns NULL if the helper is not installed, or the model has no file. */
char **tdl_helper_command(const char *device, TidlInferModel *model,
                          const TidlInferOptions *options);

typedef enum {
  TDL_HELP_OVER, /* It is done, or could not start. Either way the caller loads next. */
  TDL_HELP_FAILED,
  TDL_HELP_LOST, /* It crashed, was overdue or was stopped. */
} TdlHelp;

/* `deadline` is the processor time that it has, in microseconds. `stop` is an atomic flag. */
TdlHelp tdl_helper_run(char *const *command, gint64 deadline, const gint *stop, GError **error);
