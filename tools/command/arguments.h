/* Reads the command line of a subcommand. */
#pragma once

#include "file_set.h"

#include <tidlinfer/tidlinfer.h>

/* Paragraphs for a summary. */
#define MODEL_HELP \
  "\n\nMODEL is an ONNX or TFLite file, a TIDL config, or a name that 'tidlinfer fetch' lists."
#define SHAPES_HELP "\n--input-shapes 1x3x224x224,1x2 settles the dynamic dimensions of its inputs."

typedef struct {
  const char *operands; /* For the help, such as "MODEL INPUT...". */
  const char *summary;  /* For the help. */
  /* Entries and properties that the help lists first, ending in NULL; or NULL. The entries must be
   * hidden. */
  const char *const *common;
  const GOptionEntry *entries; /* Text is taken as a file name, so that it is never converted. */
  /* Whether the first operand is a model, and the element's properties are options. */
  gboolean takes_model;
  /* The properties that the help lists, ending in NULL; NULL lists all. */
  const char *const *main_settings;
  gboolean model_is_optional;
  guint max_operands; /* After the model. */
} Syntax;

/* An option with its value as text. */
typedef struct {
  char *name, *value;
  char *origin; /* `FILE:LINE`, or NULL on the command line. */
} Setting;

/* An empty array of Setting, which owns their texts. */
GArray *settings_new(void);
void settings_add(GArray *settings, const char *name, const char *value, const char *origin);
/* Puts the setting's place before the message of `error`, and returns FALSE. */
gboolean setting_prefix_error(const Setting *setting, GError **error);

typedef struct {
  char *model;
  gboolean model_was_operand;
  GPtrArray *operands;    /* Of char *. */
  GArray *settings;       /* The properties of the element, in the order given. */
  GString *value_options; /* The options whose value was the next word, such as " --fit --qos". */
} Arguments;

/* For --help, this prints the help and exits. */
Arguments *arguments_parse(const Syntax *syntax, char **argv, GError **error);
void arguments_free(Arguments *arguments);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arguments, arguments_free)

/* Sets the error for a missing operand, which a mistyped option may have taken. Returns FALSE. */
gboolean arguments_lack(const Arguments *arguments, const char *operand, const char *alternative,
                        GError **error);

/* The settings, for a command that calls the library without the element. */
TidlInferOptions *arguments_to_options(const Arguments *arguments, GError **error);

/* The files that such a command reads and writes, with its `inputs`, which may be NULL. It fails if
 * the trace or standard output is one of the others. */
FileSet *arguments_list_files(const Arguments *arguments, const GPtrArray *inputs, GError **error);

/* Sets an error that means wrong usage, and returns FALSE. */
gboolean usage_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
