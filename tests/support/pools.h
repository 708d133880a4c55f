/* Small models, pools of them, and requests whose right results are known from a seed. */
#pragma once

#include <tidlinfer/tidlinfer.h>

#include "support/onnx_writer.h"

/* An initializer of noise from -0.5 to 0.5, which depends only on the name. */
void test_onnx_noise(TestOnnx *onnx, const char *name, TdlShape shape);
TidlInferModel *test_model_load(const TestOnnx *onnx);
/* Takes a 10x8 image through Conv, Relu, Flatten, Gemm and Tanh. Its outputs are the last of those,
 * and the Relu's. */
TidlInferModel *test_small_model(void);

/* `options` is like "device=cpu.0 batch-size=4". */
TidlInferPool *test_pool_try(TidlInferModel *model, const char *options, GError **error);
TidlInferPool *test_pool_new(TidlInferModel *model, const char *options);
/* A stream that holds the only reference to its new pool. */
TidlInferStream *test_stream_new(TidlInferModel *model, const char *options);

/* Pushes noise for every input. Its range grows with the seed, so each frame has its own scale. */
void test_push_noise(TidlInferStream *stream, TidlInferModel *model, guint seed);
/* Compares a result with what `ref` computes without a pool. `tolerance` is a share of each
 * output's largest value. */
void test_assert_result(const TidlInferResult *result, TidlInferModel *model, guint seed,
                        double tolerance);
void test_pop_and_check(TidlInferStream *stream, TidlInferModel *model, guint seed,
                        double tolerance);
/* A view of a result's tensor. */
TdlTensor test_result_tensor(const TidlInferResult *result, guint index);

/* A value of a report in GVariant's text form, without types. `path` is like "plans/0/kind". */
char *test_report_text(GVariant *report, const char *path);
/* These take the report. */
void test_assert_report(GVariant *report, const char *path, const char *wanted);
double test_report_number(GVariant *report, const char *path);
