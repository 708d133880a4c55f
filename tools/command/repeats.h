/* Repeated options, of which GOption and properties would keep only the last. */
#pragma once

#include <glib.h>

/* Joins the values of a repeated list in `words`, and refuses another option that has two different
 * values. `entries` are the command's own options, or NULL; any other option takes a value. */
gboolean repeats_join(const GOptionEntry *entries, char **words, GError **error);
