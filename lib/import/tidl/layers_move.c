/* The layers that only move data. */
#include "import/tidl/builder.h"

TdlValue *tdl_tidl_rows(TdlTidlBuilder *builder, TdlValue *x) {
  const int images = x->type.shape.dims[TDL_TIDL_N];
  return tdl_add_reshape(builder->graph, x,
                         TDL_SHAPE(images, 1, 1, (int)tdl_shape_count(&x->type.shape) / images));
}

TdlValue *tdl_tidl_as_stated(TdlTidlBuilder *builder, TdlValue *x) {
  const TdlShape stated = tdl_tidl_shape(&builder->layer->outputs[0]);
  /* What cannot take that shape is left for the check that every layer gets. */
  if (x == NULL || tdl_shape_count(&x->type.shape) != tdl_shape_count(&stated) ||
      x->type.shape.dims[TDL_TIDL_N] != stated.dims[TDL_TIDL_N])
    return x;
  return tdl_add_reshape(builder->graph, x, stated);
}

TdlValue *tdl_tidl_copy(TdlTidlBuilder *builder, int output) {
  return builder->inputs[0];
}

TdlValue *tdl_tidl_flatten(TdlTidlBuilder *builder, int output) {
  return tdl_tidl_as_stated(builder, builder->inputs[0]);
}

/* The layer's own `axis` is unreliable. */
TdlValue *tdl_tidl_concat(TdlTidlBuilder *builder, int output) {
  const gint32 *dims = builder->layer->outputs[0].dims;
  const gboolean flattened = dims[TDL_TIDL_C] == 1 && dims[TDL_TIDL_H] == 1;
  return tdl_add_concat(builder->graph, builder->inputs, builder->layer->n_inputs,
                        flattened ? TDL_TIDL_W : TDL_TIDL_C);
}

static TdlValue *add_part(TdlTidlBuilder *builder, TdlValue *x, int axis, gint64 start, int size) {
  if (x != NULL && (start < 0 || start + size > x->type.shape.dims[axis]))
    return tdl_tidl_invalid(builder, "its output reaches outside its input");
  return tdl_add_slice(builder->graph, x, axis, (int)start, size);
}

TdlValue *tdl_tidl_slice(TdlTidlBuilder *builder, int output) {
  const TdlTidlTensor *outputs = builder->layer->outputs;
  gint64 start = 0;
  for (int i = 0; i < output; i++)
    start += outputs[i].dims[TDL_TIDL_C];
  return add_part(builder, builder->inputs[0], TDL_TIDL_C, start, outputs[output].dims[TDL_TIDL_C]);
}

TdlValue *tdl_tidl_crop(TdlTidlBuilder *builder, int output) {
  const TdlTidlCrop *crop = &builder->layer->crop;
  const gint32 *dims = builder->layer->outputs[0].dims;
  TdlValue *rows =
      add_part(builder, builder->inputs[0], TDL_TIDL_H, crop->offset_h, dims[TDL_TIDL_H]);
  return add_part(builder, rows, TDL_TIDL_W, crop->offset_w, dims[TDL_TIDL_W]);
}
