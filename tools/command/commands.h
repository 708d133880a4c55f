/* The subcommands. Each takes the arguments from its own name on, ending in NULL, and returns FALSE
 * on failure. An error of the domain G_OPTION_ERROR means wrong usage. A command that has told its
 * errors itself sets none. */
#pragma once

#include <glib.h>

gboolean command_run(char **argv, GError **error);
gboolean command_eval(char **argv, GError **error);
gboolean command_bench(char **argv, GError **error);
gboolean command_inspect(char **argv, GError **error);
gboolean command_tune(char **argv, GError **error);
gboolean command_devices(char **argv, GError **error);
gboolean command_check(char **argv, GError **error);
gboolean command_fetch(char **argv, GError **error);
