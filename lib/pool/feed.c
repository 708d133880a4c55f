#include "pool/feed.h"

#include "compile/convert.h"
#include "graph/public_tensor.h"
#include "model/description.h"

struct _TdlFeeder {
  const TdlGraph *model;
  TdlPreprocessor *preprocessor;
  void *staging; /* The image input in the model's own type, where a port needs that step. */
};

TdlFeeder *tdl_feeder_new(const TdlGraph *model) {
  TdlFeeder *feeder = g_new(TdlFeeder, 1);
  *feeder = (TdlFeeder){.model = model, .preprocessor = tdl_preprocessor_new()};
  return feeder;
}

void tdl_feeder_free(TdlFeeder *feeder) {
  tdl_preprocessor_free(feeder->preprocessor);
  tdl_aligned_free(feeder->staging);
  g_free(feeder);
}

/* An integer input rounds and clips the pixels, so only a port that does the same may skip it. */
static gboolean can_write_directly(const TdlType *input, const TdlPort *port) {
  const TdlType *type = &port->type;
  if (tdl_dtype_is_float(input->dtype))
    return TRUE;
  return !port->scale_per_frame && !tdl_dtype_is_float(type->dtype) &&
         tdl_dtype_size(type->dtype) == tdl_dtype_size(input->dtype) &&
         type->quant.scale == input->quant.scale &&
         type->quant.zero_point - tdl_dtype_min(type->dtype) ==
             input->quant.zero_point - tdl_dtype_min(input->dtype);
}

/* Covers whatever a pixel can become, so the image need not be read twice. */
static TdlQuant quant_for_pixels(const TdlPixelSettings *pixels, TdlDType dtype) {
  double low, high;
  tdl_pixel_range(pixels, &low, &high);
  return tdl_quant_covering(dtype, low, high);
}

static TdlInputBuffer buffer_of(const TdlFeed *feed, const TdlPort *port, void *data) {
  return (TdlInputBuffer){
      .data = data,
      .dtype = port->type.dtype,
      .quant = port->type.quant,
      .x_stride = port->strides[feed->axes.x],
      .y_stride = port->strides[feed->axes.y],
      .channel_stride = feed->axes.channel < 0 ? 1 : port->strides[feed->axes.channel],
  };
}

static void preprocess(TdlFeeder *feeder, const TdlRequest *request, const TdlPort *port,
                       TdlBinding *binding) {
  const TdlFeed *feed = tdl_description_feed(request->description);
  TdlInputBuffer buffer = buffer_of(feed, port, binding->data);
  if (port->scale_per_frame)
    buffer.quant = binding->quant = quant_for_pixels(&feed->pixels, port->type.dtype);
  tdl_preprocess(feeder->preprocessor, request->image, &request->placement, &feed->pixels, &buffer);
}

/* Pixels are whole numbers by the time they are normalised, but the border need not be. */
static gboolean is_all_bytes(const TdlPlacement *placement, float border) {
  return border == (float)(guint8)border || (placement->target.width == placement->input_width &&
                                             placement->target.height == placement->input_height);
}

gboolean tdl_feeder_write_pixels(TdlFeeder *feeder, const TdlRequest *request, guint input,
                                 const TdlPort *port, TdlPixelForm *form, TdlBinding *binding) {
  const TdlFeed *feed = request->image != NULL ? tdl_description_feed(request->description) : NULL;
  if (feed == NULL || feed->filled->pdata[input] != NULL ||
      !can_write_directly(&((TdlValue *)feeder->model->inputs->pdata[input])->type, port) ||
      !is_all_bytes(&request->placement, feed->pixels.pad_value))
    return FALSE;
  *binding = (TdlBinding){form + 1, .pixels = form};
  TdlInputBuffer buffer = buffer_of(feed, port, binding->data);
  buffer.dtype = TDL_U8;
  TdlPixelSettings raw = feed->pixels;
  const gboolean is_gray = raw.channel_order == TDL_CHANNELS_GRAY;
  form->channel_stride = is_gray ? 1 : (guint32)buffer.channel_stride;
  for (int c = 0; c < 3; c++) {
    const float mean = feed->pixels.mean[is_gray ? 0 : c], std = feed->pixels.std[is_gray ? 0 : c];
    for (int pixel = 0; pixel < 256; pixel++)
      form->reals[c][pixel] = ((float)pixel - mean) / std;
    raw.mean[c] = 0;
    raw.std[c] = 1;
  }
  tdl_preprocess(feeder->preprocessor, request->image, &request->placement, &raw, &buffer);
  return TRUE;
}

gboolean tdl_feeder_write(TdlFeeder *feeder, const TdlRequest *request, guint input,
                          const TdlPort *port, TdlBinding *binding, GError **error) {
  const GPtrArray *state = request->state != NULL ? request->state->tensors : NULL;
  const TidlInferTensor *carried = state != NULL ? state->pdata[input] : NULL;
  const TdlType *type =
      carried != NULL ? &carried->type : &((TdlValue *)feeder->model->inputs->pdata[input])->type;
  GBytes *given = carried != NULL ? carried->data
                  : request->image != NULL
                      ? tdl_description_feed(request->description)->filled->pdata[input]
                      : ((const TidlInferTensor *)request->tensors->pdata[input])->data;
  if (given == NULL && can_write_directly(type, port)) {
    preprocess(feeder, request, port, binding);
    return TRUE;
  }

  const TdlPort own = tdl_port_dense(type);
  TdlBinding source = {0};
  if (given != NULL) {
    source.data = (void *)g_bytes_get_data(given, NULL);
  } else {
    if (feeder->staging == NULL && (feeder->staging = tdl_aligned_alloc(own.bytes, error)) == NULL)
      return FALSE;
    source.data = feeder->staging;
    preprocess(feeder, request, &own, &source);
  }
  tdl_convert(&own, &source, port, binding);
  return TRUE;
}
