/* Typed reading of options. tidlinfer_options_set() has checked every value, so this cannot fail;
 * an option that is not set gives `fallback`. `options` may be NULL. */
#pragma once

#include <tidlinfer/options.h>

int tdl_options_int(const TidlInferOptions *options, const char *name, int fallback);
/* A value from a fixed list of words, in lower case. */
const char *tdl_options_word(const TidlInferOptions *options, const char *name,
                             const char *fallback);
