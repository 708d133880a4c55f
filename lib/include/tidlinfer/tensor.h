#pragma once

#include <tidlinfer/common.h>

G_BEGIN_DECLS

/**
 * TidlInferTensor:
 *
 * A named, dense, row-major array that never changes. It owns its memory.
 */
typedef struct _TidlInferTensor TidlInferTensor;

#define TIDLINFER_TYPE_TENSOR (tidlinfer_tensor_get_type())
TIDLINFER_API GType tidlinfer_tensor_get_type(void);

/**
 * tidlinfer_tensor_new:
 * @name: (nullable):
 * @dtype: NumPy's name for the element type: "float32", "float16", "uint8", "int8", "uint16",
 *   "int16", "int32", "int64" or "bool"
 * @dims: (array length=n_dims):
 * @data: exactly the bytes that @dtype and @dims call for
 */
TIDLINFER_API TidlInferTensor *tidlinfer_tensor_new(const char *name, const char *dtype,
                                                    const int *dims, guint n_dims, GBytes *data,
                                                    GError **error);
TIDLINFER_API TidlInferTensor *tidlinfer_tensor_ref(TidlInferTensor *tensor);
TIDLINFER_API void tidlinfer_tensor_unref(TidlInferTensor *tensor);

TIDLINFER_API const char *tidlinfer_tensor_get_name(const TidlInferTensor *tensor);
TIDLINFER_API const char *tidlinfer_tensor_get_dtype(const TidlInferTensor *tensor);

/**
 * tidlinfer_tensor_get_dims:
 * @n_dims: (out):
 *
 * Returns: (array length=n_dims) (transfer none):
 */
TIDLINFER_API const int *tidlinfer_tensor_get_dims(const TidlInferTensor *tensor, guint *n_dims);

/**
 * tidlinfer_tensor_get_data:
 *
 * Returns: (transfer none):
 */
TIDLINFER_API GBytes *tidlinfer_tensor_get_data(const TidlInferTensor *tensor);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(TidlInferTensor, tidlinfer_tensor_unref)

G_END_DECLS
