/* Changes one key in the text of a key file, and leaves every other byte as it is. */
#pragma once

#include <glib.h>

/* A new key follows the last one of its group. `value` must be one line. Returns NULL if there is
 * no such group. */
char *key_file_edit(const char *text, const char *group, const char *key, const char *value);
