#include "model/options.h"

#include <math.h>
#include <string.h>

#include "import/description/values.h"
#include "vision/decoders/registry.h"

typedef struct _Option Option;

struct _Option {
  const char *name;
  gboolean described;
  /* What is allowed, for the error. Options that take a word list their words instead. */
  const char *rule;
  gboolean (*accepts)(const Option *option, const char *value);
  double min, max;
  const char *words; /* Separated by ", ", in the order of the option's enum if it has one. */
};

static gboolean accepts_text(const Option *option, const char *value) {
  return *value != '\0';
}

static gboolean parse_integer(const char *text, double min, double max, int *value) {
  g_autofree char *trimmed = g_strstrip(g_strdup(text));
  gint64 number;
  if (!g_ascii_string_to_signed(trimmed, 10, (gint64)min, (gint64)max, &number, NULL))
    return FALSE;
  *value = (int)number;
  return TRUE;
}

static gboolean accepts_integer(const Option *option, const char *value) {
  int number;
  return parse_integer(value, option->min, option->max, &number);
}

static gboolean accepts_real(const Option *option, const char *value) {
  float number;
  return tdl_parse_reals(value, &number, 1) == 1 && number >= (float)option->min &&
         number <= (float)option->max;
}

/* `min` is the smallest magnitude. */
static gboolean accepts_channels(const Option *option, const char *value) {
  float numbers[3];
  const guint count = tdl_parse_reals(value, numbers, 3);
  for (guint i = 0; i < count; i++)
    if (fabsf(numbers[i]) < option->min)
      return FALSE;
  return count == 1 || count == 3;
}

static gboolean parse_shape(const char *text, TdlShape *shape) {
  g_auto(GStrv) dims = g_strsplit_set(text, "xX", TDL_MAX_RANK + 1);
  for (shape->rank = 0; dims[shape->rank] != NULL; shape->rank++)
    if (shape->rank == TDL_MAX_RANK ||
        !parse_integer(dims[shape->rank], 1, G_MAXINT, &shape->dims[shape->rank]))
      return FALSE;
  return shape->rank > 0;
}

/* Returns NULL if one of them is malformed. */
static GArray *parse_shapes(const char *text) {
  g_autoptr(GArray) shapes = g_array_new(FALSE, FALSE, sizeof(TdlShape));
  g_auto(GStrv) parts = g_strsplit(text, ",", -1);
  for (char **part = parts; *part != NULL; part++) {
    TdlShape shape = {0};
    if (!parse_shape(*part, &shape))
      return NULL;
    g_array_append_val(shapes, shape);
  }
  return g_steal_pointer(&shapes);
}

static gboolean accepts_shapes(const Option *option, const char *value) {
  g_autoptr(GArray) shapes = parse_shapes(value);
  return shapes != NULL && shapes->len > 0;
}

static gboolean accepts_size(const Option *option, const char *value) {
  TdlShape size;
  return parse_shape(value, &size) && size.rank == 2 &&
         MAX(size.dims[0], size.dims[1]) <= option->max;
}

static GStrv list_words(const Option *option) {
  return g_strsplit(option->words, ", ", -1);
}

static gboolean accepts_word(const Option *option, const char *value) {
  g_auto(GStrv) words = list_words(option);
  return g_strv_contains((const char *const *)words, value);
}

static gboolean accepts_decoder(const Option *option, const char *value) {
  return accepts_word(option, value) || tdl_find_decoder(value) != NULL;
}

#define WORDS(list) .accepts = accepts_word, .words = (list)

static const Option table[] = {
    {"device", FALSE, "a comma list of devices", accepts_text},
    {"device-options", FALSE, "a comma list of NAME=VALUE", accepts_text},
    {"layer-map", FALSE, "a comma list of LAYERS=KIND", accepts_text},
    {"trace-file", FALSE, "the path of a file", accepts_text},
    {"performance-hint", FALSE, WORDS("throughput, latency")},
    {"precision", FALSE, WORDS("auto, model, half")},
    {"batch-size", FALSE, "a whole number from 0 to " G_STRINGIFY(TDL_MAX_BATCH_SIZE),
     accepts_integer, 0, TDL_MAX_BATCH_SIZE},
    {"batch-timeout", FALSE, "a whole number of milliseconds, 0 or more", accepts_integer, 0,
     G_MAXINT},
    {"input-shapes", FALSE, "a comma list of shapes, such as 1x3x224x224,1x2", accepts_shapes},
    {"attach-tensors", FALSE, WORDS("true, false")},
    {"input-size", TRUE,
     "WIDTHxHEIGHT, such as 640x480, with sides from 1 to " G_STRINGIFY(TDL_MAX_INPUT_SIDE),
     accepts_size, 1, TDL_MAX_INPUT_SIDE},
    {"channel-order", TRUE, WORDS("rgb, bgr, gray")},
    {"mean", TRUE, "one or three numbers, separated by commas", accepts_channels},
    {"std", TRUE, "one or three numbers other than 0, separated by commas", accepts_channels,
     1e-12},
    {"normalize", TRUE, WORDS("imagenet, unit, signed, raw")},
    {"fit", TRUE, WORDS("stretch, letterbox, letterbox-top-left, crop, full-height")},
    {"pad-value", TRUE, "a number from 0 to 255", accepts_real, 0, 255},
    {"crop-fraction", TRUE, "a number above 0 and up to 1", accepts_real, 1e-12, 1},
    {"crop-margin", TRUE, "a number from 0 to 10", accepts_real, 0, 10},
    {"align", TRUE, WORDS("none, corners, face")},
    {"resize", TRUE, WORDS("bilinear, area")},
    {"decoder", TRUE, .accepts = accepts_decoder, .words = "auto, none"},
    {"labels-file", TRUE, "the path of a file", accepts_text},
    {"threshold", TRUE, "a number from 0 to 1", accepts_real, 0, 1},
    {"iou-threshold", TRUE, "a number from 0 to 1", accepts_real, 0, 1},
    {"max-detections", TRUE, "a whole number from 1 to " G_STRINGIFY(TDL_MAX_DETECTIONS),
     accepts_integer, 1, TDL_MAX_DETECTIONS},
    {"classes", TRUE, "a comma list of labels", accepts_text},
    {"class-groups", TRUE, "groups of labels, like \"vehicle: car,truck; pet: cat,dog\"",
     accepts_text},
};

struct _TidlInferOptions {
  char *values[G_N_ELEMENTS(table)];
};

G_DEFINE_BOXED_TYPE(TidlInferOptions, tidlinfer_options, tidlinfer_options_copy,
                    tidlinfer_options_free)

static const Option *find_option(const char *name) {
  for (gsize i = 0; i < G_N_ELEMENTS(table); i++)
    if (strcmp(table[i].name, name) == 0)
      return &table[i];
  return NULL;
}

static char *rule_of(const Option *option) {
  if (option->words == NULL)
    return g_strdup(option->rule);
  GString *rule = g_string_new("one of ");
  g_string_append(rule, option->words);
  for (guint i = 0; option->accepts == accepts_decoder && tdl_decoder(i) != NULL; i++)
    g_string_append_printf(rule, ", %s", tdl_decoder(i)->name);
  return g_string_free(rule, FALSE);
}

TidlInferOptions *tidlinfer_options_new(void) {
  return g_new0(TidlInferOptions, 1);
}

TidlInferOptions *tidlinfer_options_copy(const TidlInferOptions *options) {
  TidlInferOptions *copy = tidlinfer_options_new();
  for (gsize i = 0; options != NULL && i < G_N_ELEMENTS(table); i++)
    copy->values[i] = g_strdup(options->values[i]);
  return copy;
}

void tidlinfer_options_free(TidlInferOptions *options) {
  for (gsize i = 0; options != NULL && i < G_N_ELEMENTS(table); i++)
    g_free(options->values[i]);
  g_free(options);
}

gboolean tidlinfer_options_set(TidlInferOptions *options, const char *name, const char *value,
                               GError **error) {
  g_return_val_if_fail(options != NULL && name != NULL, FALSE);
  const Option *option = find_option(name);
  if (option == NULL) {
    g_autofree char *shown = g_utf8_make_valid(name, -1);
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING, "there is no option \"%s\"",
                shown);
    return FALSE;
  }
  g_autofree char *stored = value != NULL && option->words != NULL
                                ? g_strstrip(g_ascii_strdown(value, -1))
                                : g_strdup(value);
  if (stored != NULL && !option->accepts(option, stored)) {
    g_autofree char *rule = rule_of(option), *shown = g_utf8_make_valid(value, -1);
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING, "%s must be %s, not \"%s\"", name,
                rule, shown);
    return FALSE;
  }
  g_free(options->values[option - table]);
  options->values[option - table] = g_steal_pointer(&stored);
  return TRUE;
}

const char *tidlinfer_options_get(const TidlInferOptions *options, const char *name) {
  g_return_val_if_fail(name != NULL, NULL);
  const Option *option = find_option(name);
  return options != NULL && option != NULL ? options->values[option - table] : NULL;
}

int tdl_options_int(const TidlInferOptions *options, const char *name, int fallback) {
  const char *text = tidlinfer_options_get(options, name);
  int value;
  return text != NULL && parse_integer(text, G_MININT, G_MAXINT, &value) ? value : fallback;
}

const char *tdl_options_word(const TidlInferOptions *options, const char *name,
                             const char *fallback) {
  const char *text = tidlinfer_options_get(options, name);
  return text != NULL ? text : fallback;
}

int tdl_options_choice(const TidlInferOptions *options, const char *name) {
  g_auto(GStrv) words = list_words(find_option(name));
  for (int choice = 0; words[choice] != NULL; choice++)
    if (g_strcmp0(words[choice], tidlinfer_options_get(options, name)) == 0)
      return choice;
  return 0;
}

char *tdl_option_dup_word(const char *name, int choice) {
  g_auto(GStrv) words = list_words(find_option(name));
  return g_strdup(words[choice]);
}

float tdl_options_real(const TidlInferOptions *options, const char *name, float fallback) {
  float values[3];
  return tdl_options_channels(options, name, values) > 0 ? values[0] : fallback;
}

guint tdl_options_channels(const TidlInferOptions *options, const char *name, float values[3]) {
  const guint count = tdl_parse_reals(tdl_options_word(options, name, ""), values, 3);
  if (count == 1)
    values[1] = values[2] = values[0];
  return count;
}

GArray *tdl_options_shapes(const TidlInferOptions *options, const char *name) {
  return parse_shapes(tdl_options_word(options, name, ""));
}

const char *tdl_described_option(guint index) {
  for (gsize i = 0; i < G_N_ELEMENTS(table); i++)
    if (table[i].described && index-- == 0)
      return table[i].name;
  return NULL;
}

void tdl_options_append_for_devices(const TidlInferOptions *options, GPtrArray *words) {
  static const char *const names[] = {"device",      "device-options", "performance-hint",
                                      "precision",   "batch-size",     "input-size",
                                      "input-shapes"};
  for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
    const char *value = tidlinfer_options_get(options, names[i]);
    if (value != NULL)
      g_ptr_array_add(words, g_strconcat(names[i], "=", value, NULL));
  }
}
