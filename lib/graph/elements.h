/* How evaluators read and write elements of any type, and walk over shapes. */
#pragma once

#include <math.h>

#include "graph/graph.h"

typedef struct {
  void *data;
  TdlDType dtype;
  TdlQuant quant;
  TdlArithmetic arithmetic; /* How a write is rounded. */
  /* May be NULL. Element i belongs to channel i / channel_stride % n_channels. */
  const TdlChannelQuant *channels;
  gsize channel_stride, n_channels;
} TdlElements;

/* An input that is left out has NULL data. */
TdlElements tdl_input_elements(const TdlNode *node, const TdlTensor *inputs, guint index);
TdlElements tdl_output_elements(const TdlNode *node, const TdlTensor *output);

static inline gboolean tdl_same_elements(const TdlType *a, const TdlType *b) {
  return a->dtype == b->dtype && tdl_quant_equal(a->quant, b->quant);
}

/* Whether they are integers or booleans that stand for themselves. */
static inline gboolean tdl_elements_are_plain(const TdlElements *x) {
  return x->quant.scale == 0 && x->dtype != TDL_F32 && x->dtype != TDL_F16;
}

/* Whether TensorFlow Lite's fixed-point arithmetic applies to them. */
static inline gboolean tdl_elements_are_fixed_point(const TdlElements *x) {
  return x->arithmetic == TDL_ARITHMETIC_TFLITE && x->quant.scale != 0 && x->channels == NULL &&
         (x->dtype == TDL_U8 || x->dtype == TDL_I8);
}

/* Whether the same stored value means the same in both. */
static inline gboolean tdl_elements_alike(const TdlElements *a, const TdlElements *b) {
  return a->dtype == b->dtype && tdl_quant_equal(a->quant, b->quant) && a->channels == NULL &&
         b->channels == NULL;
}

static inline TdlQuant tdl_element_quant(const TdlElements *x, gsize index) {
  if (x->channels == NULL)
    return x->quant;
  const gsize channel = index / x->channel_stride % x->n_channels;
  return (TdlQuant){x->channels->scales[channel], x->channels->zero_points[channel]};
}

/* The stored value of an integer or boolean element. */
static inline gint64 tdl_get_int(const TdlElements *x, gsize index) {
  switch (x->dtype) {
  case TDL_U8:
    return ((const guint8 *)x->data)[index];
  case TDL_I8:
    return ((const gint8 *)x->data)[index];
  case TDL_U16:
    return ((const guint16 *)x->data)[index];
  case TDL_I16:
    return ((const gint16 *)x->data)[index];
  case TDL_I32:
    return ((const gint32 *)x->data)[index];
  case TDL_I64:
    return ((const gint64 *)x->data)[index];
  default:
    return ((const guint8 *)x->data)[index] != 0;
  }
}

/* Stores into an integer or boolean element, wrapping round. */
static inline void tdl_set_int(const TdlElements *y, gsize index, gint64 value) {
  switch (y->dtype) {
  case TDL_U8:
  case TDL_I8:
    ((guint8 *)y->data)[index] = (guint8)value;
    break;
  case TDL_U16:
  case TDL_I16:
    ((guint16 *)y->data)[index] = (guint16)value;
    break;
  case TDL_I32:
    ((guint32 *)y->data)[index] = (guint32)value;
    break;
  case TDL_I64:
    ((gint64 *)y->data)[index] = value;
    break;
  default:
    ((guint8 *)y->data)[index] = value != 0;
  }
}

/* The stored value of an integer element less its zero point. */
static inline double tdl_get_steps(const TdlElements *x, gsize index) {
  return (double)tdl_get_int(x, index) - tdl_element_quant(x, index).zero_point;
}

/* A quantised element is dequantised to float32, as both formats do. */
static inline double tdl_get_real(const TdlElements *x, gsize index) {
  if (x->dtype == TDL_F32)
    return ((const float *)x->data)[index];
  if (x->dtype == TDL_F16)
    return tdl_half_to_float(((const guint16 *)x->data)[index]);
  if (x->quant.scale == 0)
    return (double)tdl_get_int(x, index);
  return (float)(tdl_get_steps(x, index) * tdl_element_quant(x, index).scale);
}

/* Rounds towards zero and saturates; NaN gives 0. */
gint64 tdl_saturate(double value, TdlDType dtype);
/* From a computed scale and zero point of uint8. */
static inline TdlQuant tdl_quant_of_pair(const float *pair) {
  return (TdlQuant){pair[0], (gint32)tdl_saturate(pair[1], TDL_U8)};
}

/* Rounds a distance from the zero point, and stores it with saturation. NaN counts as 0. */
void tdl_set_steps(const TdlElements *y, gsize index, double steps);
/* The same, kept within the range of an activation that tdl_unary_is_clamp() accepts. */
void tdl_set_clamped_steps(const TdlElements *y, gsize index, double steps, const TdlUnary *clamp);

static inline gboolean tdl_unary_is_clamp(const TdlUnary *unary) {
  return unary->kind == TDL_UNARY_NONE || unary->kind == TDL_UNARY_CLIP;
}

static inline void tdl_set_real(const TdlElements *y, gsize index, double value) {
  if (y->dtype == TDL_F32)
    ((float *)y->data)[index] = (float)value;
  else if (y->dtype == TDL_F16)
    ((guint16 *)y->data)[index] = tdl_float_to_half((float)value);
  else if (y->quant.scale != 0)
    tdl_set_steps(y, index, (float)value / y->quant.scale);
  else
    tdl_set_int(y, index, y->dtype == TDL_BOOL ? value != 0 : tdl_saturate(value, y->dtype));
}

/* Copies a run of elements, converting them if the two differ in type. */
void tdl_copy_elements(const TdlElements *y, gsize to, const TdlElements *x, gsize from,
                       gsize count);

#define TDL_WALK_TRACKS 4

/* Visits the cells of a shape in row-major order, keeping an offset into each of some tensors. */
typedef struct {
  TdlShape shape;
  int cell[TDL_MAX_RANK];
  int n_tracks;
  gssize offset[TDL_WALK_TRACKS], strides[TDL_WALK_TRACKS][TDL_MAX_RANK];
} TdlWalk;

/* Adds a track through a row-major tensor that broadcasts to the walk's shape, or is larger. */
void tdl_walk_track(TdlWalk *walk, const TdlShape *shape);

/* After the last cell it returns FALSE and is back at the first. */
static inline gboolean tdl_walk_next(TdlWalk *walk) {
  for (int axis = walk->shape.rank - 1; axis >= 0; axis--) {
    const gboolean wraps = walk->cell[axis] + 1 >= walk->shape.dims[axis];
    const gssize cells = wraps ? -walk->cell[axis] : 1;
    walk->cell[axis] += (int)cells;
    for (int track = 0; track < walk->n_tracks; track++)
      walk->offset[track] += cells * walk->strides[track][axis];
    if (!wraps)
      return TRUE;
  }
  return FALSE;
}

/* The product of the dimensions from `first` up to, but not including, `end`. */
gsize tdl_shape_span(const TdlShape *shape, int first, int end);
