/* Weights, and the way from a sum of products to a stored result, as in graph/product.c. */
#include "backend/opencl/kernels/product.h"

#include <float.h>

#include "compile/match.h"
#include "graph/ops/product.h"

/* Whole numbers up to this one are exact in float32. */
#define EXACT_IN_FLOAT (1 << 24)
/* The bytes of a dot product. */
#define DOT 4

static TdlElements elements_of(const TdlValue *constant) {
  const TdlTensor tensor = tdl_value_tensor(constant);
  return (TdlElements){tensor.data, tensor.type.dtype, tensor.type.quant};
}

static int zero_point_of(const TdlValue *weights, gsize channel) {
  return weights->channels != NULL ? weights->channels->zero_points[channel]
                                   : weights->type.quant.zero_point;
}

void tdl_cl_measure_steps(TdlClProduct *product) {
  const TdlValue *weights = product->node->inputs[1];
  const TdlElements stored = elements_of(weights);
  const gint64 zero = product->x.quant.zero_point;
  const gint64 largest_input =
      MAX(zero - tdl_dtype_min(product->x.dtype), tdl_dtype_max(product->x.dtype) - zero);
  product->weight_type = TDL_I8;
  for (gsize channel = 0, i = 0; channel < (gsize)weights->type.shape.dims[0]; channel++) {
    gint64 total = 0;
    for (int k = 0; k < product->depth; k++) {
      const gint64 steps = tdl_get_int(&stored, i++) - zero_point_of(weights, channel);
      total += ABS(steps);
      if (steps < G_MININT8 || steps > G_MAXINT8)
        product->weight_type = TDL_I16;
    }
    if (total * largest_input > EXACT_IN_FLOAT)
      product->sum = "int";
  }
}

void tdl_cl_try_halves(TdlClProduct *product) {
  TdlClKernel *kernel = product->kernel;
  if (!(kernel->generator->halves[product->node->outputs[0]->id] & TDL_CL_MADE_OF_HALVES))
    return;
  product->weight_type = TDL_F16;
  /* Processors have no float16 products, or none that their OpenCL uses. */
  product->in_halves = kernel->style.halves && kernel->style.tiled;
  if (product->in_halves) {
    product->word = "half";
    kernel->launch.arithmetic = "float16";
  }
}

/* Weights whose steps pass a byte are packed as they are stored, but signed. */
static gboolean find_weights_offset(TdlClProduct *product) {
  const TdlValue *weights = product->node->inputs[1];
  if (product->weight_type == TDL_I8)
    return TRUE;
  for (gsize channel = 1; channel < (gsize)weights->type.shape.dims[0]; channel++)
    if (zero_point_of(weights, channel) != zero_point_of(weights, 0))
      return FALSE;
  product->weights_offset = zero_point_of(weights, 0) - (weights->type.dtype == TDL_U8 ? 128 : 0);
  return TRUE;
}

void tdl_cl_try_dots(TdlClProduct *product) {
  TdlClKernel *kernel = product->kernel;
  TdlView view = product->x.view;
  gboolean aligned = product->inputs % DOT == 0 && view.offset % DOT == 0;
  for (int axis = 0; axis < view.shape.rank; axis++) {
    aligned &= axis == 1 || view.shape.dims[axis] == 1 || view.strides[axis] % DOT == 0;
    view.strides[axis] = axis == 1 ? 1 : view.strides[axis] / DOT;
  }
  if (!product->in_steps || product->x.view.element_size != 1 || !kernel->style.dots ||
      !kernel->style.tiled || !aligned || !find_weights_offset(product))
    return;
  view.shape.dims[1] /= DOT;
  view.element_size = DOT;
  product->x.view = kernel->source = view;
  product->x.pointer = tdl_cl_text(kernel, "(global const uint *)%s", product->x.pointer);
  product->inputs /= DOT;
  product->depth /= DOT;
  product->in_dots = TRUE;
  product->word = "uint";
  product->sum = "int";
  product->weight_type = TDL_I8;
  kernel->kind = tdl_cl_text(kernel, "%s_dot", kernel->kind);
  tdl_cl_line(kernel, "const int signed_zero = zero - %d;", product->x.dtype == TDL_U8 ? 128 : 0);
}

/* The weights of one output channel. */
static gsize filter_size(const TdlClProduct *product) {
  return (gsize)product->depth * (product->in_dots ? DOT : 1);
}

/* The power of two by which a filter is divided, to bring it to the middle of float16's range. */
static float filter_scale(const TdlClProduct *product, gsize channel) {
  const float *weights = elements_of(product->node->inputs[1]).data;
  float largest = FLT_MIN;
  for (gsize i = channel * product->depth; i < (channel + 1) * product->depth; i++)
    largest = MAX(largest, fabsf(weights[i]));
  return ldexpf(2, ilogbf(largest));
}

static gint64 packed_steps(const TdlClProduct *product, const TdlElements *from, gsize channel,
                           gsize index) {
  return tdl_get_int(from, channel * filter_size(product) + index) -
         zero_point_of(product->node->inputs[1], channel) + product->weights_offset;
}

/* A channel's weights go by tap and input channel. So many lie together, and the next a row on. */
static void pack_filter(const TdlClProduct *product, gsize channel, const TdlElements *to,
                        gsize first, gsize row, gsize together) {
  const TdlElements from = elements_of(product->node->inputs[1]);
  const gsize taps = (gsize)product->taps[0] * product->taps[1], size = filter_size(product);
  const float scale = to->dtype == TDL_F16 ? filter_scale(product, channel) : 1;
  for (gsize tap = 0, k = 0; tap < taps; tap++) {
    for (gsize index = tap; index < size; index += taps, k++) {
      const gsize place = first + (k - k % together) * row + k % together;
      if (product->in_steps)
        tdl_set_real(to, place, (double)packed_steps(product, &from, channel, index));
      else if (to->dtype == TDL_F16)
        tdl_set_real(to, place, ((const float *)from.data)[channel * size + index] / scale);
      else
        ((float *)to->data)[place] = ((const float *)from.data)[channel * size + index];
    }
  }
}

const char *tdl_cl_pack_panels(const TdlClProduct *product, const TdlClPanels *panels) {
  TdlClKernel *kernel = product->kernel;
  const gsize width = kernel->width, row = panels->panel_vectors * width;
  const gsize together = product->in_dots ? DOT : panels->in_pairs ? 2 : 1;
  const gsize depth = (gsize)panels->depth * (product->in_dots ? DOT : 1);
  const guint64 count = (guint64)product->groups * panels->panels * depth * row;
  TdlView view;
  const TdlElements to = {
      tdl_cl_add_constants(kernel->generator, product->weight_type, count, &view),
      product->weight_type};
  for (gsize panel = 0; to.data != NULL && panel < (gsize)product->groups * panels->panels;
       panel++) {
    for (gsize column = 0; column < row; column++) {
      const gsize start = panel % panels->panels * row + column / width * width;
      const gsize channel = panel / panels->panels * product->outputs +
                            MIN(start, product->outputs - width) + column % width;
      pack_filter(product, channel, &to, panel * depth * row + column * together, row, together);
    }
  }
  kernel->launch.bytes += count * tdl_dtype_size(product->weight_type);
  return tdl_cl_tensor(kernel, &view, &(TdlType){product->weight_type}).pointer;
}

const char *tdl_cl_weights_at(const TdlClProduct *product, const char *pointer, const char *index) {
  TdlClKernel *kernel = product->kernel;
  if (product->weight_type == TDL_F16)
    return tdl_cl_read_halves(
        kernel, product->word, kernel->width,
        tdl_cl_text(kernel, "(global const half *)%s + (%s) * %d", pointer, index, kernel->width),
        TRUE);
  if (product->in_dots)
    return tdl_cl_text(kernel, "((global const uint$ *)%s)[%s]", pointer, index);
  const char *stored = tdl_cl_text(kernel, "((global const %s$ *)%s)[%s]",
                                   tdl_cl_element_type(product->weight_type), pointer, index);
  return product->in_steps ? tdl_cl_text(kernel, "convert_%s$(%s)", product->sum, stored) : stored;
}

/* Dot products are of the stored inputs, and not of their distances from the zero point. */
static const char *less_zero_point(const TdlClProduct *product, const char *sums) {
  TdlClKernel *kernel = product->kernel;
  const TdlElements weights = elements_of(product->node->inputs[1]);
  g_autofree gint32 *totals = g_new0(gint32, kernel->inner_cells);
  for (int channel = 0; channel < kernel->inner_cells; channel++)
    for (gsize i = 0; i < filter_size(product); i++)
      totals[channel] += (gint32)packed_steps(product, &weights, channel, i);
  return tdl_cl_let(kernel, "int$", "%s - signed_zero * %s", sums,
                    tdl_cl_load_array(kernel, TDL_I32, totals));
}

const char *tdl_cl_true_sums(const TdlClProduct *product, const char *sums) {
  TdlClKernel *kernel = product->kernel;
  if (product->in_dots)
    return less_zero_point(product, sums);
  if (product->weight_type != TDL_F16)
    return sums;
  if (product->in_halves)
    tdl_cl_overflows_if(kernel, tdl_cl_text(kernel, "!isfinite(%s)", sums));
  g_autofree float *scales = g_new(float, kernel->inner_cells);
  for (int channel = 0; channel < kernel->inner_cells; channel++)
    scales[channel] = filter_scale(product, channel);
  return tdl_cl_let(kernel, "float$", "%s * %s", sums, tdl_cl_load_array(kernel, TDL_F32, scales));
}

const char *tdl_cl_matrix_weights(const TdlClProduct *product, const char *offset) {
  TdlClKernel *kernel = product->kernel;
  const gboolean whole = kernel->whole_vectors;
  kernel->whole_vectors &= product->w_step % kernel->width == 0;
  const char *stored = tdl_cl_load_text(kernel, &product->w, offset);
  kernel->whole_vectors = whole;
  return product->in_steps
             ? tdl_cl_text(kernel, "convert_%s$(%s - weights_zero)", product->word, stored)
             : stored;
}

const char *tdl_cl_operand(const TdlClProduct *product, const char *type, const char *stored) {
  if (!product->in_steps)
    return stored;
  return tdl_cl_text(product->kernel, "convert_%s(%s - zero)", type, stored);
}

TdlClCell tdl_cl_product_cell(const TdlClProduct *product, const char *pixel, const char *tap) {
  TdlClKernel *kernel = product->kernel;
  if (product->pointwise)
    return (TdlClCell){.offset = tdl_cl_outer_offset(kernel, &product->x.view, pixel)};
  return tdl_cl_window_cell(kernel, pixel,
                            tdl_cl_text(kernel, "(int)(%s / %du)", tap, product->taps[1]),
                            tdl_cl_text(kernel, "(int)(%s %% %du)", tap, product->taps[1]));
}

static float weight_scale(const TdlNode *node, int channel) {
  const TdlValue *weights = node->inputs[1];
  return weights->channels != NULL ? weights->channels->scales[channel] : weights->type.quant.scale;
}

static gboolean has_real_bias(const TdlNode *node) {
  const TdlValue *bias = tdl_node_input(node, 2);
  return bias != NULL && (tdl_dtype_is_float(bias->type.dtype) || !tdl_cl_sums_steps(node));
}

/* An integer bias counts in the steps of the sums. */
static gint64 bias_steps(const TdlNode *node, int channel) {
  if (tdl_node_input(node, 2) == NULL || has_real_bias(node))
    return 0;
  const TdlElements bias = elements_of(node->inputs[2]);
  return tdl_get_int(&bias, channel);
}

static const char *rescale_as_tflite(TdlClKernel *kernel, const TdlNode *node, const char *sums) {
  g_autofree gint32 *mantissas = g_new(gint32, kernel->inner_cells);
  g_autofree gint32 *exponents = g_new(gint32, kernel->inner_cells);
  gboolean grows = FALSE;
  for (int i = 0; i < kernel->inner_cells; i++) {
    const TdlMultiplier multiplier = tdl_product_multiplier(node, weight_scale(node, i));
    mantissas[i] = multiplier.mantissa;
    exponents[i] = multiplier.exponent;
    grows |= multiplier.exponent > 0;
  }
  const char *mantissa = tdl_cl_load_array(kernel, TDL_I32, mantissas);
  if (tdl_product_rounds_once(node))
    return tdl_cl_rescale_once(kernel, sums, mantissa,
                               tdl_cl_load_array(kernel, TDL_I32, exponents));
  const gboolean rectifies = node->activation.kind == TDL_UNARY_CLIP && node->activation.alpha >= 0;
  return tdl_cl_rescale(kernel, sums, mantissa, tdl_cl_load_array(kernel, TDL_I32, exponents),
                        grows, !rectifies);
}

static TdlClValue requantize(TdlClKernel *kernel, const TdlNode *node, const char *sums) {
  g_autofree gint32 *biases = g_new(gint32, kernel->inner_cells);
  g_autofree float *factors = g_new(float, kernel->inner_cells);
  gboolean may_overflow = FALSE;
  for (int i = 0; i < kernel->inner_cells; i++) {
    biases[i] = (gint32)CLAMP(bias_steps(node, i), G_MININT32, G_MAXINT32);
    may_overflow |= biases[i] < G_MININT32 / 2 || biases[i] > G_MAXINT32 / 2;
    factors[i] = node->inputs[0]->type.quant.scale * weight_scale(node, i) /
                 node->outputs[0]->type.quant.scale;
  }
  const char *bias = tdl_cl_load_array(kernel, TDL_I32, biases);
  sums = may_overflow ? tdl_cl_let(kernel, "int$", "add_sat(convert_int$(%s), %s)", sums, bias)
                      : tdl_cl_let(kernel, "int$", "convert_int$(%s) + %s", sums, bias);
  if (tdl_cl_is_fixed_point(node, node->inputs[0]))
    return tdl_cl_from_whole_steps(kernel, node, rescale_as_tflite(kernel, node, sums),
                                   &node->activation);
  const char *steps = tdl_cl_let(kernel, "float$", "convert_float$(%s) * %s", sums,
                                 tdl_cl_load_array(kernel, TDL_F32, factors));
  return tdl_cl_from_steps(kernel, node, steps, &node->activation);
}

/* The real sums, with the bias. */
static const char *scale_and_shift(TdlClKernel *kernel, const TdlNode *node, const char *sums) {
  const gboolean in_steps = tdl_cl_sums_steps(node), real_bias = has_real_bias(node);
  g_autofree float *scales = g_new(float, kernel->inner_cells);
  g_autofree float *offsets = g_new(float, kernel->inner_cells);
  const TdlValue *pair = tdl_cl_computed_quant(node);
  const double input_scale = pair != NULL ? 1 : node->inputs[0]->type.quant.scale;
  for (int i = 0; i < kernel->inner_cells; i++) {
    const double scale = input_scale * weight_scale(node, i);
    scales[i] = (float)scale;
    offsets[i] = (float)(real_bias ? tdl_value_real(node->inputs[2], i)
                                   : (double)bias_steps(node, i) * scale);
  }
  if (in_steps)
    sums = tdl_cl_text(kernel, "convert_float$(%s) * %s", sums,
                       tdl_cl_load_array(kernel, TDL_F32, scales));
  if (pair != NULL)
    sums = tdl_cl_text(kernel, "%s * %s", sums, tdl_cl_computed_scale(kernel, pair));
  return tdl_cl_let(kernel, "float$", "%s + %s", sums, tdl_cl_load_array(kernel, TDL_F32, offsets));
}

static const char *add_residual(TdlClKernel *kernel, const TdlValue *residual, const char *real) {
  if (residual == NULL)
    return real;
  return tdl_cl_let(kernel, "float$", "%s + %s", real,
                    tdl_cl_real(kernel, tdl_cl_load_operand(kernel, residual)));
}

void tdl_cl_finish_product(TdlClKernel *kernel, const char *sums) {
  const TdlNode *node = kernel->nodes[0];
  const TdlValue *residual = tdl_node_input(node, 3);
  if (tdl_type_is_integer(&node->outputs[0]->type)) {
    tdl_cl_finish(kernel,
                  (TdlClValue){tdl_cl_let(kernel, "int$", "convert_int$(%s)", sums), TDL_I32});
    return;
  }
  if (tdl_cl_sums_steps(node) && tdl_type_is_quantized(&node->outputs[0]->type) &&
      tdl_cl_computed_quant(node) == NULL && !has_real_bias(node) && residual == NULL &&
      tdl_unary_is_clamp(&node->activation)) {
    tdl_cl_finish(kernel, requantize(kernel, node, sums));
    return;
  }
  const gboolean first = residual != NULL && node->attrs.conv.residual_first;
  const char *real =
      add_residual(kernel, first ? residual : NULL, scale_and_shift(kernel, node, sums));
  real =
      add_residual(kernel, first ? NULL : residual, tdl_cl_unary(kernel, &node->activation, real));
  tdl_cl_finish(kernel, tdl_cl_from_real(kernel, node, real));
}
