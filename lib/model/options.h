/* Typed reading of options. tidlinfer_options_set() has checked every value, so this cannot fail;
 * an option that is not set gives `fallback`. `options` may be NULL. */
#pragma once

#include <tidlinfer/options.h>

#include "graph/tensor.h"

int tdl_options_int(const TidlInferOptions *options, const char *name, int fallback);
/* A value from a fixed list of words, in lower case. */
const char *tdl_options_word(const TidlInferOptions *options, const char *name,
                             const char *fallback);
/* The place of that word in the option's list, which follows the order of its enum; 0 if unset. */
int tdl_options_choice(const TidlInferOptions *options, const char *name);
char *tdl_option_dup_word(const char *name, int choice);
float tdl_options_real(const TidlInferOptions *options, const char *name, float fallback);
/* Returns how many numbers were given. A single one fills all three places. */
guint tdl_options_channels(const TidlInferOptions *options, const char *name, float values[3]);
/* An array of TdlShape, empty if the option is not set. */
GArray *tdl_options_shapes(const TidlInferOptions *options, const char *name);

/* Appends a new "name=value" for each option that is set and can change a device's programs. */
void tdl_options_append_for_devices(const TidlInferOptions *options, GPtrArray *words);

/* The options that say how to feed and decode a model, in turn; NULL past the last. */
const char *tdl_described_option(guint index);
