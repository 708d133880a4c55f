/* Writes small ONNX files for tests.
 *
 *   g_autoptr(TestOnnx) onnx = test_onnx_new(17);
 *   test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(-1, 3, 32, 32));
 *   test_onnx_initializer(onnx, "w", TDL_F32, TDL_SHAPE(8, 3, 3, 3), weights);
 *   test_onnx_numbers(onnx, "shape", TDL_I64, "[1,-1]");
 *   test_onnx_node(onnx, "c = Conv(x, w) strides=[2,2] auto_pad=SAME_UPPER");
 *   test_onnx_node(onnx, "r = LeakyRelu(c) alpha=0.1");
 *   test_onnx_node(onnx, "y = Reshape(r, shape)");
 *   test_onnx_output(onnx, "y");
 *   test_onnx_save(onnx, path);
 */
#pragma once

#include "graph/tensor.h"

typedef struct _TestOnnx TestOnnx;

TestOnnx *test_onnx_new(int opset);
void test_onnx_free(TestOnnx *onnx);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TestOnnx, test_onnx_free)

/* A negative dimension is dynamic. */
void test_onnx_input(TestOnnx *onnx, const char *name, TdlDType dtype, TdlShape shape);
void test_onnx_output(TestOnnx *onnx, const char *name);
void test_onnx_typed_output(TestOnnx *onnx, const char *name, TdlDType dtype);
void test_onnx_metadata(TestOnnx *onnx, const char *key, const char *value);

/* The data is copied. */
void test_onnx_initializer(TestOnnx *onnx, const char *name, TdlDType dtype, TdlShape shape,
                           const void *data);
/* An initializer from text: "0.5" is a scalar, "[1,2]" a vector, "2x2[1,2,3,4]" has that shape. */
void test_onnx_numbers(TestOnnx *onnx, const char *name, TdlDType dtype, const char *text);
/* An initializer in another file. `offset` and `length` may be NULL. */
void test_onnx_external(TestOnnx *onnx, const char *name, TdlDType dtype, TdlShape shape,
                        const char *location, const char *offset, const char *length);
/* A sparse float32 initializer; `values` and `indices` are written as for test_onnx_numbers(). */
void test_onnx_sparse(TestOnnx *onnx, const char *name, TdlShape shape, const char *values,
                      const char *indices);

/* Adds a node written as "outputs = Operator(inputs) name=value ...". An operator may have a
 * domain, as in "com.microsoft.QGemm", and an input may be empty. An attribute has no spaces. It
 * is a number or a list such as [1,2], float if it has a '.'; "@name", an attribute of the
 * function that holds the node; or else a string. */
void test_onnx_node(TestOnnx *onnx, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Gives the next node an attribute that holds the graph of `body`. */
void test_onnx_subgraph(TestOnnx *onnx, const char *attribute, const TestOnnx *body);
/* Defines a function with the nodes of `body`. Its signature is written like a node, with the
 * defaults of its attributes. */
void test_onnx_function(TestOnnx *onnx, const char *signature, const TestOnnx *body);

GBytes *test_onnx_bytes(const TestOnnx *onnx);
void test_onnx_save(const TestOnnx *onnx, const char *path);

/* The tensor that `text` stands for in test_onnx_numbers(). Free it with test_tensor_free(). */
TdlTensor *test_tensor_parse(TdlDType dtype, const char *text);
