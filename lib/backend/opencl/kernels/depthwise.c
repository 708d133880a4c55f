/* Convolutions in which each channel has a filter of its own. */
#include "backend/opencl/kernels/product.h"

/* The pixels and the taps of a row, at most, that a depthwise convolution unrolls. */
#define LONGEST_STRIP 8
#define WIDEST_WINDOW 7

static const char *depthwise_weights(const TdlClProduct *product, const char *weights,
                                     const char *kx) {
  TdlClKernel *kernel = product->kernel;
  return tdl_cl_weights_at(product, weights,
                           tdl_cl_text(kernel, "(ky * %d + %s) * %d + vector", product->taps[1], kx,
                                       tdl_cl_parts(kernel->inner_cells, kernel->width)));
}

static const char *depthwise_input(const TdlClProduct *product, const char *offset) {
  TdlClKernel *kernel = product->kernel;
  return tdl_cl_operand(product, tdl_cl_text(kernel, "%s$", product->sum),
                        tdl_cl_load_text(kernel, &product->x, offset));
}

/* A GPU's loads overlap only if no branch lies between them. So it reads a cell that is outside
 * from the image's start, and then drops it. */
static const char *input_if(const TdlClProduct *product, const char *inside, const char *offset) {
  TdlClKernel *kernel = product->kernel;
  const char *type = tdl_cl_text(kernel, "%s$", product->sum);
  if (inside == NULL)
    return tdl_cl_let(kernel, type, "%s", depthwise_input(product, offset));
  const char *input = kernel->style.tiled
                          ? tdl_cl_let(kernel, type, "%s",
                                       depthwise_input(product, tdl_cl_text(kernel, "(%s ? %s : 0)",
                                                                            inside, offset)))
                          : depthwise_input(product, offset);
  return tdl_cl_let(kernel, type, "%s ? %s : 0", inside, input);
}

/* Both forms open blocks that run for each `sum`, with its `p` and `c`. */
static void sum_pixels(const TdlClProduct *product, const char *weights) {
  TdlClKernel *kernel = product->kernel;
  tdl_cl_for_vectors(kernel, 4 * (gint64)product->depth + 16);
  tdl_cl_line(kernel, "const int vector = (c + %d) / %du;", kernel->width - 1, kernel->width);
  tdl_cl_line(kernel, "%s$ sum = 0;", product->sum);
  tdl_cl_for_taps(kernel, product->taps);
  const TdlClCell cell = tdl_cl_window_cell(kernel, "p", "ky", "kx");
  if (cell.inside != NULL && !kernel->style.tiled)
    tdl_cl_line(kernel, "if (!(%s)) continue;", cell.inside);
  tdl_cl_line(kernel, "sum += %s * %s;",
              input_if(product, kernel->style.tiled ? cell.inside : NULL, cell.offset),
              depthwise_weights(product, weights, "kx"));
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "}");
}

/* Adds a row of the input to a strip's sums. Each cell is loaded once, for all that read it. */
static void slide_along_row(const TdlClProduct *product, int strip, const TdlClCell *first) {
  TdlClKernel *kernel = product->kernel;
  const TdlWindow *window = &product->node->attrs.conv.window;
  const int stride = window->stride[1], size = kernel->source.shape.dims[3];
  const int last_start = (kernel->target.shape.dims[3] - strip) * stride - window->pad_before[1];
  for (int column = 0; column < (strip - 1) * stride + product->taps[1]; column++) {
    const char *inside = kernel->style.tiled ? "in_rows" : NULL;
    if (column < window->pad_before[1] || last_start + column >= size)
      inside = tdl_cl_text(kernel, "in_rows && (uint)(%s + %d) < %du", first->x, column, size);
    const char *input = input_if(
        product, inside,
        tdl_cl_text(kernel, "%s + %d * %d", first->offset, column, (int)kernel->source.strides[3]));
    for (int i = 0, kx = column; i < strip && kx >= 0; i++, kx -= stride)
      if (kx < product->taps[1])
        tdl_cl_line(kernel, "s%d += %s * w%d;", i, input, kx);
  }
}

/* A work-item has a strip of a row. The last strip overlaps the one before, as vectors do. */
static void sum_strips(const TdlClProduct *product, const char *weights, int longest) {
  TdlClKernel *kernel = product->kernel;
  const int vectors = tdl_cl_parts(kernel->inner_cells, kernel->width);
  const int columns = kernel->target.shape.dims[3], strips = tdl_cl_parts(columns, longest);
  const int strip = tdl_cl_parts(columns, strips);
  tdl_cl_for_items(kernel, (gint64)kernel->outer_cells / columns * strips * vectors,
                   (gint64)strip * (product->depth + 8));
  tdl_cl_line(kernel, "const int vector = item %% %du, strip = item / %du;", vectors, vectors);
  tdl_cl_line(kernel, "const int c = %s;",
              tdl_cl_vector_start(kernel, "vector", kernel->inner_cells));
  tdl_cl_line(kernel, "const int pixel = strip / %du * %d + min(strip %% %du * %d, %du);", strips,
              columns, strips, strip, columns - strip);
  const char *sums = "";
  for (int i = 0; i < strip; i++) {
    tdl_cl_line(kernel, "%s$ s%d = 0;", product->sum, i);
    sums = tdl_cl_text(kernel, "%ss%d, ", sums, i);
  }
  tdl_cl_line(kernel, "#pragma unroll%s",
              kernel->style.tiled && product->taps[0] <= 3 && strip <= 4 ? "" : " 1");
  tdl_cl_line(kernel, "for (int ky = 0; ky < %d; ky++) {", product->taps[0]);
  const TdlClCell first = tdl_cl_window_cell(kernel, "pixel", "ky", "0");
  tdl_cl_line(kernel, "const bool in_rows = (uint)%s < %du;", first.y,
              kernel->source.shape.dims[2]);
  if (!kernel->style.tiled)
    tdl_cl_line(kernel, "if (!in_rows) continue;");
  for (int kx = 0; kx < product->taps[1]; kx++)
    tdl_cl_line(kernel, "const %s$ w%d = %s;", product->sum, kx,
                depthwise_weights(product, weights, tdl_cl_text(kernel, "%d", kx)));
  slide_along_row(product, strip, &first);
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "%s$ sums[%d] = {%s};", product->sum, strip, sums);
  /* A GPU cannot index its registers. */
  tdl_cl_line(kernel, "#pragma unroll%s", kernel->style.tiled ? "" : " 1");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i++) {", strip);
  tdl_cl_line(kernel, "const int p = pixel + i;");
  tdl_cl_line(kernel, "const %s$ sum = sums[i];", product->sum);
}

/* Long strips load least, and short ones keep a large GPU busy. */
static void write_variants(const TdlClProduct *product, const char *weights, gboolean slides) {
  static const struct {
    int strip, group_size;
    guint guesses;
  } forms[] = {{4, 128, 1 << TDL_CL_GPU_INTEGRATED | 1 << TDL_CL_GPU_MOBILE},
               {2, 128, 1 << TDL_CL_GPU_DISCRETE},
               {7, 64},
               {1, 128},
               {1, 16}};
  TdlClKernel *kernel = product->kernel;
  const int forced = kernel->style.tile, count = G_N_ELEMENTS(forms);
  for (int i = 0; i < count; i++) {
    if (forced > 0 ? i != (forced - 1) % count : !slides && forms[i].strip > 1)
      continue;
    const int strip = slides ? forms[i].strip : 1;
    tdl_cl_begin_variant(kernel);
    kernel->launch.group_size = forms[i].group_size;
    if (strip > 1)
      sum_strips(product, weights, strip);
    else
      sum_pixels(product, weights);
    tdl_cl_end_variant(kernel, tdl_cl_text(kernel, "strip%d_by%d", strip, forms[i].group_size),
                       forms[i].guesses);
  }
}

/* Its weights are packed as those of one group with one input. */
void tdl_cl_write_depthwise(TdlClProduct *product) {
  TdlClKernel *kernel = product->kernel;
  const TdlWindow *window = &product->node->attrs.conv.window;
  const int vectors = tdl_cl_parts(kernel->inner_cells, kernel->width);
  product->outputs = product->groups;
  product->groups = 1;
  /* They are few, and each is used once for every load. */
  product->weight_type = g_str_equal(product->sum, "float") ? TDL_F32 : TDL_I32;
  const char *weights =
      tdl_cl_pack_panels(product, &(TdlClPanels){vectors, 1, vectors, product->depth});
  const gboolean slides = product->node->op == TDL_OP_CONV && window->dilation[1] == 1 &&
                          window->stride[1] <= product->taps[1] &&
                          product->taps[1] <= WIDEST_WINDOW;
  if (kernel->style.tiled)
    write_variants(product, weights, slides);
  else if (slides)
    sum_strips(product, weights, LONGEST_STRIP);
  else
    sum_pixels(product, weights);
  tdl_cl_finish_product(kernel, "sum");
}
