/* What a device may give for a node's outputs: the host's results, and room for rounding.
 *
 * Room is carried through a kernel's nodes by running each on both ends of its operands. So it is
 * small where a sigmoid is flat, and a whole step only where a value is about to round the other
 * way. */
#pragma once

#include "graph/graph.h"

/* Row-major tensors of a value's type. */
typedef struct {
  void *middle;
  void *low, *high; /* NULL if it is exact. */
  guint8 *is_open;  /* For each element, whether it went past a float's range. May be NULL. */
} TdlClBounds;

/* Each allows more than the one before, and takes about ten times as long. */
typedef enum {
  TDL_CL_LOOK_QUICK,
  TDL_CL_LOOK_SHAKEN,    /* As much as the last bits of the inputs move a result. */
  TDL_CL_LOOK_REFERENCE, /* What `ref` gives too, in case `cpu` is the one that is off. */
} TdlClLook;

typedef struct {
  gboolean halves; /* The device computes in float16 where a node allows it. */
  TdlClLook look;
} TdlClRounding;

void tdl_cl_bounds_clear(TdlClBounds *bounds);

/* Whether it computes nothing, so that exact inputs give exact outputs. */
gboolean tdl_cl_only_moves(const TdlNode *node);
/* Sets the bounds of a node's outputs from those of its inputs. Each of the `n_sets` arrays is
 * indexed by value id. */
gboolean tdl_cl_bounds_find(const TdlGraph *graph, const TdlNode *node, TdlClRounding rounding,
                            TdlClBounds *const *sets, guint n_sets, GError **error);

/* The first element of `data` that is out of bounds, or -1. */
gssize tdl_cl_bounds_check(const TdlClBounds *bounds, const TdlType *type, const void *data,
                           gboolean stored_as_half);

static inline double tdl_cl_element(TdlDType dtype, const void *data, gsize index) {
  if (dtype == TDL_F32)
    return ((const float *)data)[index];
  switch (dtype) {
  case TDL_F16:
    return tdl_half_to_float(((const guint16 *)data)[index]);
  case TDL_I8:
    return ((const gint8 *)data)[index];
  case TDL_U16:
    return ((const guint16 *)data)[index];
  case TDL_I16:
    return ((const gint16 *)data)[index];
  case TDL_I32:
    return ((const gint32 *)data)[index];
  case TDL_I64:
    return (double)((const gint64 *)data)[index];
  default:
    return ((const guint8 *)data)[index];
  }
}

/* Room for a value's elements, for g_free(). `contents` may be NULL. */
void *tdl_cl_new_tensor(const TdlValue *value, const void *contents, GError **error);
/* Saturates. */
void tdl_cl_set_element(TdlDType dtype, void *data, gsize index, double value);
