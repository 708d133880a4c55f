/* Reads the command line of a subcommand. */
#pragma once

#include <tidlinfer/tidlinfer.h>

typedef struct {
  const char *operands;        /* For the help, such as "MODEL INPUT...". */
  const char *summary;         /* For the help. */
  const GOptionEntry *entries; /* Text is taken as a file name, so that it is never converted. */
  /* Whether the first operand is a model, and the element's properties are options. */
  gboolean takes_model;
  /* The properties that the help lists, ending in NULL; NULL lists all. */
  const char *const *main_settings;
  guint max_operands; /* After the model. */
} Syntax;

/* An option that stands for a property of the element. */
typedef struct {
  char *name, *value;
} Setting;

typedef struct {
  char *model;
  GPtrArray *operands; /* Of char *. */
  GArray *settings;    /* Of Setting, in the order given. */
} Arguments;

/* For --help, this prints the help and exits. */
Arguments *arguments_parse(const Syntax *syntax, char **argv, GError **error);
void arguments_free(Arguments *arguments);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arguments, arguments_free)

/* The settings, for a command that calls the library without the element. */
TidlInferOptions *arguments_to_options(const Arguments *arguments, GError **error);

/* Sets an error that means wrong usage, and returns FALSE. */
gboolean usage_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
