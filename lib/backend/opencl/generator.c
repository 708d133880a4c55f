/* Where a group's values and constants lie. */
#include "backend/opencl/generator.h"

#include <string.h>

#include "compile/memory_plan.h"

TdlView tdl_cl_new_view(TdlClGenerator *self, const TdlType *type, TdlOrder order) {
  g_array_append_vals(self->lifetimes, &(TdlLifetime){tdl_type_bytes(type), -1, -1}, 1);
  return tdl_view_dense(type, order, (int)self->lifetimes->len - 1);
}

void tdl_cl_fail_for_size(TdlClGenerator *self, const char *what) {
  if (self->error == NULL)
    g_set_error(&self->error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                "%s would be past the limit of 1 GiB for an OpenCL buffer", what);
}

void *tdl_cl_add_constants(TdlClGenerator *self, TdlDType dtype, guint64 count, TdlView *view) {
  GByteArray *constants = self->code->constants;
  const guint start = constants->len;
  const guint64 bytes = tdl_cl_round_up(count * tdl_dtype_size(dtype), TDL_CL_ALIGNMENT);
  *view = (TdlView){TDL_CL_CONSTANTS, (gssize)start, (int)tdl_dtype_size(dtype)};
  if (start + bytes > TDL_MAX_TENSOR_BYTES)
    tdl_cl_fail_for_size(self, "the weights");
  /* The array grows by powers of two. */
  else if (self->error == NULL && g_bit_storage(start + bytes) > g_bit_storage(start))
    tdl_has_memory((guint64)1 << g_bit_storage(start + bytes), &self->error);
  if (self->error != NULL)
    return NULL;
  g_byte_array_set_size(constants, start + (guint)bytes);
  return memset(constants->data + start, 0, (gsize)bytes);
}

static TdlView constant_view(TdlClGenerator *self, const TdlValue *value) {
  TdlView place, view = tdl_view_dense(&value->type, TDL_ORDER_ROW_MAJOR, TDL_CL_CONSTANTS);
  void *memory =
      tdl_cl_add_constants(self, value->type.dtype, tdl_shape_count(&value->type.shape), &place);
  if (memory != NULL && tdl_type_bytes(&value->type) > 0)
    memcpy(memory, g_bytes_get_data(value->bytes, NULL), tdl_type_bytes(&value->type));
  view.offset = place.offset;
  return view;
}

TdlView tdl_cl_view(TdlClGenerator *self, const TdlValue *value) {
  TdlSlot *slot = &self->layout.slots[value->id];
  const TdlType stored = self->halves[value->id] & TDL_CL_STORED_IN_HALVES
                             ? (TdlType){TDL_F16, value->type.shape}
                             : value->type;
  if (!slot->has_view)
    slot->view = tdl_value_is_constant(value) ? constant_view(self, value)
                                              : tdl_cl_new_view(self, &stored, slot->order);
  slot->has_view = TRUE;
  return slot->view;
}
