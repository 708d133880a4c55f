/* The step that finds the largest elements of each line. It keeps the best so far in a heap with
 * the worst of them on top, so that one comparison turns most elements away. */
#include <string.h>

#include "backend/cpu/builder.h"
#include "backend/cpu/steps/row_loop.h"
#include "compile/match.h"
#include "simd/unroll.h"

typedef struct {
  TdlStep step;
  TdlView input, values, indices;
  TdlDType dtype;
  int axis;
  guint32 reversal; /* Complementing a key reverses the order. */
} TopStep;

/* A number that orders as the element does. NaN is the largest, and both zeros are equal. */
TDL_INLINE guint32 key_of(const guint8 *element, const TdlDType dtype) {
  if (dtype == TDL_U8 || dtype == TDL_I8)
    return *element ^ (dtype == TDL_I8 ? 0x80 : 0);
  guint32 bits;
  memcpy(&bits, element, sizeof bits);
  if (dtype == TDL_I32)
    return bits ^ 1u << 31;
  const guint32 size = bits & G_MAXINT32, sign = 0 - (bits >> 31);
  return size > 0x7f800000 ? G_MAXUINT32 : ((size ^ sign) - sign) ^ 1u << 31;
}

/* An entry is a key, and below it the complement of an index, so that the lower index wins. */
static inline void sift_down(guint64 *heap, int count, int parent, guint64 entry) {
  for (int child; (child = 2 * parent + 1) < count; parent = child) {
    child += heap[MIN(child + 1, count - 1)] < heap[child];
    if (entry < heap[child])
      break;
    heap[parent] = heap[child];
  }
  heap[parent] = entry;
}

TDL_INLINE void keep_best(const TopStep *top, const guint8 *line, guint64 *heap, int k,
                          const TdlDType dtype) {
  const gssize stride = top->input.strides[top->axis] * top->input.element_size;
  const int length = top->input.shape.dims[top->axis];
  const guint32 reversal = top->reversal;
  for (int i = k - 1; i >= 0; i--)
    sift_down(heap, k, i,
              (guint64)(key_of(line + i * stride, dtype) ^ reversal) << 32 | (guint32)~i);
  for (int i = k; i < length; i++) {
    const guint64 key = key_of(line + i * stride, dtype) ^ reversal;
    if (G_UNLIKELY(key << 32 > heap[0]))
      sift_down(heap, k, 0, key << 32 | (guint32)~i);
  }
}

static void run_top_k(const TdlStep *step, const TdlShare *share) {
  const TopStep *top = (const TopStep *)step;
  const int axis = top->axis, k = top->values.shape.dims[axis], size = top->input.element_size;
  const int lines = (int)(tdl_shape_count(&top->values.shape) / k);
  guint64 *heap = (guint64 *)share->scratch;
  for (int line = tdl_share_start(lines, share->part, share->parts);
       line < tdl_share_start(lines, share->part + 1, share->parts); line++) {
    const guint8 *from = tdl_view_cell(&top->input, 1u << axis, line, share->buffers);
    guint8 *values = tdl_view_cell(&top->values, 1u << axis, line, share->buffers);
    gint64 *indices = (gint64 *)tdl_view_cell(&top->indices, 1u << axis, line, share->buffers);
    if (top->dtype == TDL_F32)
      keep_best(top, from, heap, k, TDL_F32);
    else
      keep_best(top, from, heap, k, top->dtype);
    for (gssize place = k - 1; place >= 0; place--) {
      const int index = (int)(~heap[0] & G_MAXINT32);
      sift_down(heap, (int)place, 0, heap[place]);
      indices[place * top->indices.strides[axis]] = index;
      memcpy(values + place * top->values.strides[axis] * size,
             from + index * top->input.strides[axis] * size, size);
    }
  }
}

gboolean tdl_top_k_has_kernel(const TdlNode *node) {
  if (node->op != TDL_OP_TOP_K)
    return FALSE;
  const TdlType *type = &node->inputs[0]->type;
  return (type->dtype == TDL_F32 || type->dtype == TDL_I32 || type->dtype == TDL_U8 ||
          type->dtype == TDL_I8) &&
         node->inputs[0]->channels == NULL && tdl_same_elements(type, &node->outputs[0]->type) &&
         tdl_type_bytes(&node->outputs[0]->type) > 0;
}

void tdl_add_top_k_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  TopStep *top = tdl_builder_add_step(builder, sizeof *top, run_top_k);
  top->input = tdl_builder_view(builder, node->inputs[0]);
  top->values = tdl_builder_view(builder, node->outputs[0]);
  top->indices = tdl_builder_view(builder, node->outputs[1]);
  top->dtype = node->inputs[0]->type.dtype;
  top->axis = node->attrs.top_k.axis;
  top->reversal = node->attrs.top_k.smallest ? G_MAXUINT32 : 0;
  top->step.scratch_bytes = node->attrs.top_k.k * sizeof(guint64);
  tdl_builder_add_stage(builder, "top_k_heap");
  tdl_builder_use(builder, &top->input);
  tdl_builder_use(builder, &top->values);
  tdl_builder_use(builder, &top->indices);
}
