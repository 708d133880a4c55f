/* A convolution for processors with vector registers. A work-item keeps a block of pixels by
 * vectors of output channels in registers, and multiplies each input by a panel's row of weights.
 */
#include <string.h>

#include "backend/opencl/product.h"

/* The input channels of 8 bits that are made operands at a time. */
#define MOST_STAGED 192
/* Past this many weights, one panel serves all pixels before the next is read. */
#define CACHED_WEIGHTS 32768

typedef struct {
  TdlClPanels panels;
  int pixels;
} Block;

static int largest_divisor(int number, int most) {
  int divisor = MIN(number, most);
  while (number % divisor != 0)
    divisor--;
  return divisor;
}

/* The block with the fewest multiplications and loads in all, of those that fit the registers. */
static Block choose_block(const TdlClProduct *product) {
  const TdlClKernel *kernel = product->kernel;
  const int registers = kernel->style.lanes == 16 ? 30 : 16;
  const int vectors = tdl_cl_parts(product->outputs, kernel->width);
  Block best = {0};
  double least = INFINITY;
  for (int across = 1; across <= MIN(vectors, 4); across++) {
    for (int down = 1; down <= 8 && (down + 1) * across < registers; down++) {
      const int panels = tdl_cl_parts(vectors, across);
      const double cost = (double)panels * tdl_cl_parts(kernel->outer_cells, down) *
                          (MAX(down * across, 6) + 0.5 * down + across);
      if (cost < least)
        best = (Block){{vectors, panels, across, product->depth}, down};
      least = MIN(least, cost);
    }
  }
  return best;
}

/* Points `x0`... at the channels under the tap. Outside the image they get a row of padding. */
static void point_at_pixels(const TdlClProduct *product, const Block *block) {
  TdlClKernel *kernel = product->kernel;
  const char *padding = NULL;
  for (int i = 0; i < block->pixels; i++) {
    const char *pixel =
        tdl_cl_let(kernel, "int", "min(pixel + %d, %d)", i, kernel->outer_cells - 1);
    const TdlClCell cell = tdl_cl_product_cell(product, pixel, "tap");
    const char *at = tdl_cl_text(kernel, "%s + (%s + group * %d)", product->x.pointer, cell.offset,
                                 product->inputs);
    if (cell.inside != NULL && padding == NULL) {
      const gsize bytes = product->inputs * tdl_dtype_size(product->x.dtype);
      g_autofree void *row = memset(g_malloc(bytes), product->x.quant.zero_point, bytes);
      padding = tdl_cl_array(kernel, product->x.dtype, product->inputs, row).pointer;
    }
    tdl_cl_line(kernel, "global const %s *x%d = %s;", tdl_cl_element_type(product->x.dtype), i,
                cell.inside != NULL ? tdl_cl_text(kernel, "%s ? %s : %s", cell.inside, at, padding)
                                    : at);
  }
}

/* Converts a run of each pixel's channels, by vectors, so that the products only load them. */
static void stage(const TdlClProduct *product, const Block *block, int run) {
  TdlClKernel *kernel = product->kernel;
  const int width = kernel->width;
  for (kernel->width = kernel->style.lanes; kernel->width > run;)
    kernel->width /= 2;
  tdl_cl_line(kernel, "%s staged[%d][%d];", product->sum, block->pixels, run);
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i++) {", tdl_cl_parts(run, kernel->width));
  tdl_cl_line(kernel, "const int k = %s;", tdl_cl_vector_start(kernel, "i", run));
  const char *type = tdl_cl_text(kernel, "%s$", product->sum);
  for (int i = 0; i < block->pixels; i++) {
    if (kernel->width == 1)
      tdl_cl_line(kernel, "staged[%d][k] = x%d[run + k] - zero;", i, i);
    else
      tdl_cl_line(kernel, "vstore$(%s, 0, staged[%d] + k);",
                  tdl_cl_operand(product, type,
                                 tdl_cl_text(kernel, "convert_int$(vload$(0, x%d + run + k))", i)),
                  i);
  }
  tdl_cl_line(kernel, "}");
  kernel->width = width;
}

static void multiply(const TdlClProduct *product, const Block *block, const char *weights) {
  TdlClKernel *kernel = product->kernel;
  const int across = block->panels.panel_vectors;
  const int run =
      product->in_steps ? largest_divisor(product->inputs, MOST_STAGED) : product->inputs;
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int run = 0; run < %d; run += %d) {", product->inputs, run);
  if (product->in_steps)
    stage(product, block, run);
  tdl_cl_line(kernel, "global const %s *w = %s + (panel * %d + tap * %d + run) * %d;",
              tdl_cl_element_type(product->weight_type), weights, product->depth, product->inputs,
              across * kernel->width);
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (size_t k = 0; k < %d; k++, w += %d) {", run, across * kernel->width);
  for (int j = 0; j < across; j++)
    tdl_cl_line(kernel, "const %s$ w%d = %s;", product->sum, j,
                tdl_cl_weights_at(product, "w", tdl_cl_text(kernel, "%d", j)));
  for (int i = 0; i < block->pixels; i++) {
    const char *input = product->in_steps ? tdl_cl_let(kernel, product->sum, "staged[%d][k]", i)
                                          : tdl_cl_let(kernel, "float", "x%d[k]", i);
    for (int j = 0; j < across; j++)
      tdl_cl_line(kernel, "s%d += %s * w%d;", i * across + j, input, j);
  }
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "}");
}

/* A loop and not a copy for each sum, which keeps the kernel quick to build. */
static void finish_block(const TdlClProduct *product, const Block *block) {
  TdlClKernel *kernel = product->kernel;
  const TdlClPanels *panels = &block->panels;
  const int count = block->pixels * panels->panel_vectors;
  const char *sums = "s0";
  for (int i = 1; i < count; i++)
    sums = tdl_cl_text(kernel, "%s, s%d", sums, i);
  tdl_cl_line(kernel, "%s$ sums[%d] = {%s};", product->sum, count, sums);
  tdl_cl_line(kernel, "const int vector = panel %% %du * %d;", panels->panels,
              panels->panel_vectors);
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int j = 0; j < min(%d, %d - vector); j++) {", panels->panel_vectors,
              panels->vectors);
  tdl_cl_line(kernel, "const int c = group * %d + %s;", product->outputs,
              tdl_cl_vector_start(kernel, "(vector + j)", product->outputs));
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int i = 0; i < min(%d, %d - pixel); i++) {", block->pixels,
              kernel->outer_cells);
  tdl_cl_line(kernel, "const int p = pixel + i;");
  tdl_cl_finish_product(kernel, tdl_cl_text(kernel, "sums[i * %d + j]", panels->panel_vectors));
}

void tdl_cl_write_blocked_convolution(const TdlClProduct *product) {
  TdlClKernel *kernel = product->kernel;
  const Block block = choose_block(product);
  const int panels = product->groups * block.panels.panels;
  const int strips = tdl_cl_parts(kernel->outer_cells, block.pixels);
  const int count = block.pixels * block.panels.panel_vectors;
  const char *weights = tdl_cl_pack_panels(product, &block.panels);
  tdl_cl_for_items(kernel, (gint64)panels * strips, ((gint64)product->depth + 8) * count / 4);
  if ((gint64)product->depth * kernel->inner_cells > CACHED_WEIGHTS)
    tdl_cl_line(kernel, "const int panel = item / %du, pixel = item %% %du * %d;", strips, strips,
                block.pixels);
  else
    tdl_cl_line(kernel, "const int panel = item %% %du, pixel = item / %du * %d;", panels, panels,
                block.pixels);
  tdl_cl_line(kernel, "const int group = %s;",
              product->groups > 1 ? tdl_cl_text(kernel, "panel / %du", block.panels.panels) : "0");
  for (int i = 0; i < count; i++)
    tdl_cl_line(kernel, "%s$ s%d = 0;", product->sum, i);
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int tap = 0; tap < %d; tap++) {", product->taps[0] * product->taps[1]);
  point_at_pixels(product, &block);
  multiply(product, &block, weights);
  tdl_cl_line(kernel, "}");
  finish_block(product, &block);
}
