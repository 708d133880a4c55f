/* What an operator defines, and what the definitions share. They are in the file of their family.
 */
#pragma once

#include "base/memory.h"
#include "graph/elements.h"

/* Past this many elements, the scratch memory of an evaluator would pass the limit of a tensor. */
#define TDL_MAX_SCRATCH_ELEMENTS ((gsize)1 << 27)

typedef struct {
  const char *name;
  guint min_inputs, max_inputs, n_outputs;
  /* Checks all that `evaluate` relies on, and stores the natural type of each output. Returns NULL
   * or a static reason. The number of inputs is already checked, and the results will be. */
  const char *(*infer)(const TdlNodeSpec *spec, TdlType *outputs);
  /* It has one of these two, which is not called if all outputs are empty. The second returns FALSE
   * if there is no memory for its scratch. */
  void (*evaluate)(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *outputs);
  gboolean (*try_evaluate)(const TdlNode *node, const TdlTensor *inputs, const TdlTensor *outputs);
  gboolean takes_activation;
  /* `infer` reads the spec's result type itself. */
  gboolean converts;

  /* The rest may be NULL. */
  guint64 (*macs)(const TdlNode *node);
  /* An estimate of the work, where it is more than a pass over the tensors and the macs. */
  guint64 (*steps)(const TdlNode *node);
} TdlOpInfo;

extern const TdlOpInfo tdl_op_conv, tdl_op_conv_transpose, tdl_op_dense, tdl_op_matmul, tdl_op_pool,
    tdl_op_resize, tdl_op_unary, tdl_op_binary, tdl_op_where, tdl_op_cast, tdl_op_quantize,
    tdl_op_dequantize, tdl_op_dynamic_quantize, tdl_op_reinterpret, tdl_op_reshape,
    tdl_op_transpose, tdl_op_slice, tdl_op_expand, tdl_op_concat, tdl_op_pad, tdl_op_gather,
    tdl_op_gather_elements, tdl_op_gather_nd, tdl_op_scatter_nd, tdl_op_softmax, tdl_op_normalize,
    tdl_op_reduce, tdl_op_arg_reduce, tdl_op_top_k, tdl_op_nms, tdl_op_ssd_postprocess,
    tdl_op_lookup, tdl_op_opaque, tdl_op_grid_sample, tdl_op_attention, tdl_op_recurrent;

/* The one reason that is reported as TIDLINFER_ERROR_LIMIT. */
extern const char tdl_too_large[];

static inline gboolean tdl_type_equal(const TdlType *a, const TdlType *b) {
  return tdl_same_elements(a, b) && tdl_shape_equal(&a->shape, &b->shape);
}

/* Float or quantised. */
static inline gboolean tdl_type_is_real(const TdlType *type) {
  return tdl_dtype_is_float(type->dtype) || tdl_type_is_quantized(type);
}

static inline gboolean tdl_type_is_integer(const TdlType *type) {
  return !tdl_type_is_real(type) && type->dtype != TDL_BOOL;
}

static inline gboolean tdl_shape_has_axis(const TdlShape *shape, int axis) {
  return axis >= 0 && axis < shape->rank;
}

static inline const TdlValue *tdl_spec_input(const TdlNodeSpec *spec, guint index) {
  return index < spec->n_inputs ? spec->inputs[index] : NULL;
}

/* A computed scale and zero point. */
static inline gboolean tdl_type_is_quant_pair(const TdlType *type) {
  return tdl_type_equal(type, &(TdlType){TDL_F32, TDL_SHAPE(2)});
}

/* The natural type of what is computed from x, and of what is moved out of it, with x's shape. */
TdlType tdl_computed_type(const TdlValue *x);
TdlType tdl_moved_type(const TdlValue *x);
/* Makes `type` able to hold elements of `other` as well, or returns FALSE. */
gboolean tdl_type_widen(TdlType *type, const TdlType *other);

/* tdl_unary_apply() for an integer of `dtype`, exact where the function allows. */
gint64 tdl_unary_apply_to_integer(const TdlUnary *unary, gint64 x, TdlDType dtype);
gint64 tdl_binary_apply_to_integers(TdlBinaryKind kind, gint64 a, gint64 b);
