/* The frame of the fuzz targets.
 *
 * A target is one file that defines LLVMFuzzerTestOneInput() and fuzz_add_seeds(), and a line in
 * meson.build. It is linked with driver.c into an ordinary test, or with libFuzzer by ./run. A case
 * that once showed a fault is kept in cases/TARGET/. */
#pragma once

#include <stdint.h>

#include "import/import.h"

/* Returns 0. A fault is a crash, a leak, a failed assertion or a critical warning. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
/* Appends sound inputs, as GBytes. */
void fuzz_add_seeds(GPtrArray *seeds);
/* A target that knows its format may define this. It changes `data` and returns the new size. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
    __attribute__((weak));
/* The same without that knowledge, from libFuzzer or the driver. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/* With "--write-seeds=FOLDER" it does that, and exits. */
int LLVMFuzzerInitialize(int *argc, char ***argv);

void fuzz_add_text(GPtrArray *seeds, const char *text);
/* Adds the text in UTF-8, and again as Windows saves it. */
void fuzz_add_text_in_all_encodings(GPtrArray *seeds, const char *text);
/* The path of a file in the repository. */
char *fuzz_source_path(const char *name);
/* Writes a file in the target's own scratch folder, and returns its path, which is never freed. */
const char *fuzz_write_file(const char *name, const void *data, gsize size);

/* Asserts that there is either a result or an error, whose message is UTF-8. Returns which. */
gboolean fuzz_check_outcome(gconstpointer result, const GError *error);

/* Loads a model file and takes it as far as it will go: describes it, compiles it for every back
 * end, runs it on the host and decodes the outputs. Heavy models are not run. */
void fuzz_use_model(const char *path);
