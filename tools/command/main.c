#include "arguments.h"
#include "commands.h"
#include "console.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { STATUS_OK, STATUS_FAILURE, STATUS_USAGE };

typedef struct {
  const char *name;
  gboolean (*execute)(char **argv, GError **error);
  const char *summary;
} Command;

static const Command commands[] = {
    {"run", command_run, "Run a model on photos, videos, cameras or URIs"},
    {"eval", command_eval, "Run a model on tensors in .npy files"},
    {"bench", command_bench, "Measure the speed of a model"},
    {"inspect", command_inspect, "Show a model's inputs, outputs, description and plans"},
    {"tune", command_tune, "Learn from sample video which layers of a model can run in 8 bits"},
    {"devices", command_devices, "List the devices that can run a model"},
    {"check", command_check, "Test the devices, and print a report to attach to a bug"},
    {"fetch", command_fetch, "List the model catalogue, or download a model from the hub"},
};

static const Command *find_command(const char *name) {
  for (gsize i = 0; name && i < G_N_ELEMENTS(commands); i++) {
    if (strcmp(commands[i].name, name) == 0)
      return &commands[i];
  }
  return NULL;
}

static void print_help(FILE *stream) {
  fputs("Usage: tidlinfer COMMAND [ARGUMENT...]\n\n"
        "Runs ONNX, TFLite and TIDL vision models on pictures and video.\n\nCommands:\n",
        stream);
  for (gsize i = 0; i < G_N_ELEMENTS(commands); i++)
    fprintf(stream, "  %-9s%s\n", commands[i].name, commands[i].summary);
  fputs("\nOptions:\n"
        "  -h, --help  Show this help; 'tidlinfer COMMAND --help' shows a command's\n"
        "  --version   Show the version\n\n"
        "Example:\n  tidlinfer run ball test:ball --output ball.mp4\n",
        stream);
}

static gboolean run_without_command(const char *argument, GError **error) {
  if (strcmp(argument, "--version") == 0)
    puts("tidlinfer " TDL_VERSION);
  else if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argument))
    print_help(stdout);
  else
    return usage_error(error, "there is no command '%s'", argument);
  return TRUE;
}

int main(int argc, char **argv) {
  /* Only the character set: numbers are read and written alike everywhere. */
  setlocale(LC_CTYPE, "");
  /* A closed pipe or a file size limit is then an error that can be told, and files get closed. */
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  g_set_prgname("tidlinfer");
  console_init();
  if (argc < 2) {
    print_help(stderr);
    return STATUS_USAGE;
  }

  g_autoptr(GError) error = NULL;
  const Command *command = find_command(argv[1]);
  gboolean ok = command ? command->execute(argv + 1, &error) : run_without_command(argv[1], &error);
  if (ok && console_flush(&error))
    return STATUS_OK;
  if (error && error->domain == G_OPTION_ERROR) {
    console_tell("%s (see 'tidlinfer %s%s--help')", error->message, command ? command->name : "",
                 command ? " " : "");
    return STATUS_USAGE;
  }
  if (error)
    console_tell("%s", error->message);
  return STATUS_FAILURE;
}
