/* Models, descriptions and decoded results for tests. */
#pragma once

#include "model/description.h"
#include "support/data.h"
#include "support/onnx_writer.h"

/* Calls g_test_init(), hides the log of guesses, and makes a scratch folder the user's cache. */
void test_describing_init(int *argc, char ***argv);
/* The path of a file in that folder, which is emptied after each test. */
char *test_scratch_path(const char *name);
/* Writes such a file and returns its path, which is never freed. A size of -1 is the string's. */
const char *test_scratch_file(const char *name, const char *contents, gssize size);
const char *test_scratch_model(const char *name, const TestOnnx *onnx);

/* From "name=value;name=value". */
TidlInferOptions *test_options(const char *settings);
/* A model whose structure shows nothing: its outputs are constants. Shapes are written as in
 * "1x84x100,1x32x8x8", and an output may start with a type, as in "int64:1x8x8". */
TestOnnx *test_blank_model(TdlDType input_type, const char *input_shape, const char *output_shapes);
TidlInferDescription *test_describe(const char *path, const char *settings, GError **error);
/* "value (origin)", or NULL if the option has no value. The string is never freed. */
const char *test_described(TidlInferDescription *description, const char *name);

/* Outputs to fill in, zero at first, and what they decode to. */
typedef struct {
  TidlInferDescription *description;
  GPtrArray *outputs; /* TdlTensor */
  TdlFindings findings;
  GError *error;
} TestDecoding;

TestDecoding *test_decoding_new(const char *path, const char *settings);
/* The same for a blank model with a float input, which is `raw` unless its family has a scaling. */
TestDecoding *test_decoding_blank(const char *input_shape, const char *output_shapes,
                                  const char *settings);
void test_decoding_free(TestDecoding *decoding);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TestDecoding, test_decoding_free)

float *test_output(TestDecoding *decoding, guint output);
/* Writes numbers, given as text, into an output from `index` on, `step` elements apart. */
void test_write(TestDecoding *decoding, guint output, gsize index, gsize step, const char *numbers);
/* Fills the outputs from a model's folder, which has ref/output_N.npy.gz. */
void test_load_outputs(TestDecoding *decoding, const char *folder);
/* Decodes the outputs as the answer for a region of a frame, and checks what a result promises:
 * finite numbers, boxes inside the region, falling scores and whole masks. */
void test_decode(TestDecoding *decoding, TdlRect region);
/* Either may be NULL. Returns how many there are. */
guint test_assert_same_objects(const GArray *got, const GArray *wanted);
/* "cat 0.90 [10 20 30 40] (x y score)...; dog ..." with pixels rounded to tenths. The string is
 * never freed. `objects` may be NULL. */
const char *test_objects_text(const GArray *objects);
const char *test_classes_text(const GArray *classes);
/* A mask's rows in "#" and ".", joined by "/". */
const char *test_mask_text(const TidlInferMask *mask);

#define test_assert_error_has(error, code, text)                                   \
  G_STMT_START {                                                                   \
    g_assert_error(error, TIDLINFER_ERROR, code);                                  \
    if (strstr((error)->message, text) == NULL)                                    \
      g_error("%s: \"%s\" does not say \"%s\"", G_STRLOC, (error)->message, text); \
  }                                                                                \
  G_STMT_END

static inline gboolean test_has_findings(const TdlFindings *findings) {
  return findings->classes || findings->objects || findings->weak_objects || findings->segments ||
         findings->whole.attributes;
}
