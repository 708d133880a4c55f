/* Matches a list of labels to the classes of a decoder. */
#pragma once

#include "vision/decoders/decoder.h"

/* Returns the labels to use, which may be NULL, as `labels` may. It adds or drops the background
 * where only that keeps them from fitting, and falls back on the family's own label. */
GPtrArray *tdl_align_labels(GPtrArray *labels, const TdlReading *reading);
/* Sets the classes and groups of `settings` from the texts of those options, either of which may be
 * NULL. `n_classes` is 0 if it is unknown. */
gboolean tdl_choose_classes(TdlDecodeSettings *settings, const char *classes, const char *groups,
                            int n_classes, GError **error);
/* See tidlinfer_description_check_class(). */
gboolean tdl_check_class(const TdlDecodeSettings *settings, int n_classes, const char *name,
                         GError **error);
