#include "compat/boundary.h"

#include <math.h>

#include "compile/convert.h"
#include "import/tidl/net.h"
#include "simd/quantize.h"

static TdlShape shape_of(const TdlCrossing *crossing) {
  const gint32 *dims = crossing->tensor.dims;
  return TDL_SHAPE(dims[0], dims[1], dims[2], dims[3]);
}

/* In the net's terms, where a float counts as four cells. */
static gsize count_cells(const TdlCrossing *crossing) {
  const TdlShape shape = shape_of(crossing);
  return tdl_shape_count(&shape);
}

static double entry(const GArray *list, guint index, double otherwise) {
  return list != NULL && index < list->len ? g_array_index(list, double, index) : otherwise;
}

static void add_crossing(GArray *crossings, const TdlTidlNet *net, const TdlTidlBoundary *lists,
                         int data_id) {
  const guint i = crossings->len;
  const TdlTidlTensor *tensor;
  const int maker = tdl_tidl_find_producer(net, net->n_layers, data_id, &tensor);
  const TdlCrossing crossing = {*tensor,
                                net->layers[maker].type,
                                (TdlCrossKind)entry(lists->conversion, i, TDL_CROSS_UNKNOWN),
                                entry(lists->is_signed, i, 0) != 0,
                                entry(lists->is_nchw, i, 1) != 0,
                                (float)entry(lists->scale, i, 1)};
  g_array_append_val(crossings, crossing);
}

static gboolean check_lengths(const TdlTidlBoundary *lists, const char *side, guint count,
                              GError **error) {
  const struct {
    const char *name;
    const GArray *list;
  } keys[] = {{"ConvType", lists->conversion},
              {"IsSigned", lists->is_signed},
              {"ScaleF2Q", lists->scale},
              {"IsNCHW", lists->is_nchw}};
  for (gsize i = 0; i < G_N_ELEMENTS(keys); i++) {
    const guint length = keys[i].list != NULL ? keys[i].list->len : 0;
    if (length != count) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL,
                  "%s%s needs an entry for each %sput, of which the net has %u, but it has %u",
                  side, keys[i].name, side, count, length);
      return FALSE;
    }
  }
  return TRUE;
}

/* Returns NULL, or what is wrong. */
static const char *check_kind(const TdlCrossing *crossing, gboolean is_output) {
  const gboolean is_floats = crossing->kind == TDL_CROSS_FLOATS;
  if (crossing->maker == TDL_TIDL_DETECTION_OUTPUT)
    return crossing->kind == TDL_CROSS_SCALED ? "is a list of floats, so it needs type 1" : NULL;
  if (is_floats && (is_output || crossing->tensor.dims[TDL_TIDL_W] % sizeof(float) != 0))
    return "holds no floats, so it needs type 0 or 2";
  return NULL;
}

gboolean tdl_list_crossings(const TdlTidlNet *net, const TdlTidlConfig *config, gboolean outputs,
                            GArray *crossings, GError **error) {
  const TdlTidlBoundary *lists = outputs ? &config->outputs : &config->inputs;
  const char *side = outputs ? "out" : "in";
  for (const TdlTidlLayer *layer = net->layers; layer < net->layers + net->n_layers; layer++) {
    const int count = layer->type != TDL_TIDL_DATA ? 0
                      : outputs                    ? layer->n_inputs
                                                   : layer->n_outputs;
    for (int i = 0; i < count; i++)
      add_crossing(crossings, net, lists, (outputs ? layer->inputs : layer->outputs)[i].data_id);
  }
  if (!check_lengths(lists, side, crossings->len, error))
    return FALSE;
  for (guint i = 0; i < crossings->len; i++) {
    const char *fault = check_kind(&g_array_index(crossings, TdlCrossing, i), outputs);
    if (fault != NULL) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL,
                  "%sConvType is wrong: %sput %u %s", side, side, i, fault);
      return FALSE;
    }
  }
  return TRUE;
}

/* Copies elements of `size` bytes between the net's NCHW and the caller's layout. */
static void rearrange(const TdlCrossing *crossing, TdlShape shape, gsize size, const void *from,
                      void *to, gboolean to_caller) {
  const gssize channels = shape.dims[TDL_TIDL_C];
  gssize nchw[TDL_MAX_RANK];
  tdl_shape_strides(&shape, nchw);
  const gssize nhwc[] = {nchw[TDL_TIDL_N], 1, shape.dims[TDL_TIDL_W] * channels, channels};
  const gssize *callers = crossing->is_nchw ? nchw : nhwc;
  tdl_copy_strided(&shape, size, from, to_caller ? nchw : callers, to, to_caller ? callers : nchw);
}

static void *allocate(gsize bytes, GError **error) {
  void *memory = g_try_malloc(bytes);
  if (memory == NULL)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT, "memory ran out");
  return memory;
}

static void *quantize(const float *reals, gsize count, float scale, gboolean is_signed,
                      GError **error) {
  void *bytes = allocate(count, error);
  if (bytes != NULL && is_signed)
    tdl_quantize_i8(bytes, reals, count, 1 / scale, 0);
  else if (bytes != NULL)
    tdl_quantize_u8(bytes, reals, count, 1 / scale, 0);
  return bytes;
}

TidlInferTensor *tdl_crossing_read(const TdlCrossing *input, const void *buffer, GError **error) {
  const gsize count = count_cells(input);
  const gboolean is_scaled = input->kind == TDL_CROSS_SCALED;
  g_autofree void *quantized =
      is_scaled ? quantize(buffer, count, input->scale, input->is_signed, error) : NULL;
  const void *source = is_scaled ? quantized : buffer;
  void *cells = source != NULL ? allocate(count, error) : NULL;
  if (cells == NULL)
    return NULL;
  const gsize size = input->kind == TDL_CROSS_FLOATS ? sizeof(float) : 1;
  TdlShape shape = shape_of(input);
  shape.dims[TDL_TIDL_W] /= (int)size;
  rearrange(input, shape, size, source, cells, FALSE);
  g_autoptr(GBytes) bytes = g_bytes_new_take(cells, count);
  return tidlinfer_tensor_new(NULL, input->tensor.element_type == TDL_TIDL_INT8 ? "int8" : "uint8",
                              input->tensor.dims, G_N_ELEMENTS(input->tensor.dims), bytes, error);
}

/* A result holds real values, in which a device's scale for the frame is already undone. The
 * config's scale therefore applies only to the layers whose bytes always mean the same. */
static void write_reals(const TdlCrossing *output, const float *reals, float *buffer) {
  rearrange(output, shape_of(output), sizeof(float), reals, buffer, TRUE);
  if (output->maker == TDL_TIDL_SOFTMAX)
    for (gsize i = 0, count = count_cells(output); i < count; i++)
      buffer[i] *= TDL_TIDL_SOFTMAX_SCALE / output->scale;
}

static gboolean write_as_bytes(const TdlCrossing *output, const float *reals, void *buffer,
                               GError **error) {
  const gboolean is_softmax = output->maker == TDL_TIDL_SOFTMAX;
  g_autofree void *bytes =
      quantize(reals, count_cells(output), is_softmax ? TDL_TIDL_SOFTMAX_SCALE : output->scale,
               output->is_signed && !is_softmax, error);
  if (bytes != NULL)
    rearrange(output, shape_of(output), 1, bytes, buffer, TRUE);
  return bytes != NULL;
}

gboolean tdl_crossing_write(const TdlCrossing *output, const TidlInferTensor *result, void *buffer,
                            GError **error) {
  const gsize count = count_cells(output);
  /* These two have a single channel, and so the same order in both layouts. */
  const gboolean is_final =
      output->maker == TDL_TIDL_ARG_MAX || output->maker == TDL_TIDL_DETECTION_OUTPUT;
  gsize size = 0;
  const void *data = result ? g_bytes_get_data(tidlinfer_tensor_get_data(result), &size) : NULL;
  if (data == NULL || size != count * (is_final ? 1 : sizeof(float))) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE,
                "the net file changed while it was being loaded");
    return FALSE;
  }
  if (is_final && output->kind == TDL_CROSS_SCALED)
    tdl_dequantize_u8(buffer, data, count, 1 / output->scale, 0);
  else if (is_final)
    memcpy(buffer, data, count);
  else if (output->kind == TDL_CROSS_SCALED)
    write_reals(output, data, buffer);
  else
    return write_as_bytes(output, data, buffer, error);
  return TRUE;
}

void tdl_crossing_spoil(const TdlCrossing *output, void *buffer) {
  if (output->kind == TDL_CROSS_UNKNOWN ||
      !tdl_type_check(&(TdlType){TDL_F32, shape_of(output)}, NULL))
    return;
  const gsize cells = count_cells(output);
  if (output->kind == TDL_CROSS_BYTES) {
    memset(buffer, 0, cells);
    return;
  }
  /* A list of floats is never larger for being misdescribed. */
  const gboolean counts_bytes =
      output->kind == TDL_CROSS_FLOATS || output->maker == TDL_TIDL_DETECTION_OUTPUT;
  for (gsize i = 0; i < (counts_bytes ? cells / sizeof(float) : cells); i++)
    ((float *)buffer)[i] = NAN;
}
