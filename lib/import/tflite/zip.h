/* Reads a ZIP archive at the end of a file. */
#pragma once

#include <glib.h>

/* Adds each stored or deflated entry to `files`, from name to GBytes. Entries that are damaged,
 * encrypted or past the size limit are left out, and a file with no archive adds nothing. */
void tdl_zip_read(GBytes *bytes, GHashTable *files);
