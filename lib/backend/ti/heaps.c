/* How large the firmware's two heaps must be. It does not say, and TI publishes the figures of one
 * net: JacintoNet11, with 2,872,761 bytes of params, needs 2,881,004 bytes of parameter heap and
 * 20,061,184 of network heap. The estimates are a little above those, and grow on demand. */
#include "backend/ti/firmware.h"
#include "backend/ti/program.h"

#define PARAM_BYTES_PER_LAYER 1024
/* That net's tensors take a tenth of its heap. The rest is put down to each core's own form of the
 * convolutions' weights. */
#define BYTES_PER_CONVOLUTION_WEIGHT 7
#define SCRATCH_BYTES (3 << 20)
#define MOST_BYTES ((guint64)1 << 30)
#define MOST_ATTEMPTS 5
#define MOST_MEMORY_REUSE 2

static double bordered_bytes(const TdlTidlTensor *tensor) {
  const gint32 *dims = tensor->dims;
  return (double)dims[TDL_TIDL_N] * dims[TDL_TIDL_C] * (dims[TDL_TIDL_H] + 2.0 * TDL_TI_BORDER) *
         (dims[TDL_TIDL_W] + 2.0 * TDL_TI_BORDER);
}

static double layer_bytes(const TdlTidlNet *net, const TdlTidlLayer *layer) {
  const TdlTidlConvolution *conv = &layer->convolution;
  double bytes = 0;
  if (layer->type == TDL_TIDL_CONVOLUTION || layer->type == TDL_TIDL_DECONVOLUTION)
    bytes = (double)conv->n_out_channels * conv->n_in_channels / MAX(conv->n_groups, 1) *
            conv->kernel_w * conv->kernel_h * (BYTES_PER_CONVOLUTION_WEIGHT + net->weight_size - 1);
  else if (layer->type == TDL_TIDL_INNER_PRODUCT)
    bytes = (double)layer->inner_product.n_in_nodes * layer->inner_product.n_out_nodes *
            net->weight_size;
  for (int i = 0; i < layer->n_outputs; i++)
    bytes += bordered_bytes(&layer->outputs[i]);
  return bytes;
}

/* As if no tensor's memory were used again. */
static double estimate_network_heap(const TdlTiProgram *program) {
  const TdlTidlNet *net = &program->create.net;
  double bytes = SCRATCH_BYTES;
  for (int i = 0; i < net->n_layers; i++)
    if (net->layers[i].group == program->create.group)
      bytes += layer_bytes(net, &net->layers[i]);
  for (guint i = 0; i < program->in.count; i++)
    bytes += TDL_TI_CONTEXTS * bordered_bytes(program->in.tensors[i].tensor);
  for (guint i = 0; i < program->out.count; i++)
    bytes += (TDL_TI_CONTEXTS - 1) * bordered_bytes(program->out.tensors[i].tensor);
  return bytes;
}

/* Leaves `number` alone if there is no such setting. */
static gboolean read_setting(const TdlCompileOptions *options, const char *name, guint64 least,
                             guint64 most, guint64 *number, GError **error) {
  const char *text = tdl_compile_setting(options, name);
  if (text == NULL || g_ascii_string_to_unsigned(text, 10, least, most, number, NULL))
    return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "device-options: %s must be a whole number from %u to %u, not \"%s\"", name,
              (guint)least, (guint)most, text);
  return FALSE;
}

static gboolean size_heap(TdlTiHeap *heap, const char *kind, const char *name, double estimate,
                          const TdlCompileOptions *options, GError **error) {
  g_snprintf(heap->setting, sizeof heap->setting, "%s-%s", kind, name);
  guint64 bytes = 0;
  if (!read_setting(options, heap->setting, 1, MOST_BYTES, &bytes, error))
    return FALSE;
  heap->is_estimate = bytes == 0;
  heap->bytes = heap->is_estimate ? (gsize)CLAMP(estimate, 1, (double)MOST_BYTES) : (gsize)bytes;
  return TRUE;
}

gboolean tdl_ti_size_heaps(TdlTiProgram *program, const TdlCompileOptions *options,
                           GError **error) {
  const char *kind = program->base.backend->kind;
  g_autofree char *reuse_name = g_strconcat(kind, "-memory-reuse", NULL);
  guint64 reuse = 1;
  if (!read_setting(options, reuse_name, 0, MOST_MEMORY_REUSE, &reuse, error))
    return FALSE;
  program->create.memory_reuse = (gint32)reuse;
  /* Setup copies the weights of all layers, whichever group is to run. */
  const double params = (double)g_bytes_get_size(program->params) +
                        (double)PARAM_BYTES_PER_LAYER * program->create.net.n_layers;
  return size_heap(&program->param_heap, kind, "param-heap", params, options, error) &&
         size_heap(&program->network_heap, kind, "network-heap", estimate_network_heap(program),
                   options, error);
}

gboolean tdl_ti_heap_grow(TdlTiHeap *heap, gint32 code, guint attempt) {
  if (!tdl_ti_heap_was_too_small(code) || !heap->is_estimate || attempt >= MOST_ATTEMPTS ||
      heap->bytes >= MOST_BYTES)
    return FALSE;
  heap->bytes += heap->bytes / 2;
  return TRUE;
}

gboolean tdl_ti_heap_check(const TdlTiHeap *heap, gint32 code, const char *kernel, GError **error) {
  if (tdl_ti_check_code(code, kernel, error))
    return TRUE;
  if (tdl_ti_heap_was_too_small(code))
    g_prefix_error(error, "set %s in device-options to more than %" G_GSIZE_FORMAT " bytes: ",
                   heap->setting, heap->bytes);
  return FALSE;
}
