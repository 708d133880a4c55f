/* A convolution for processors with vector registers. A work-item keeps a block of pixels by
 * vectors of output channels in registers, and multiplies each input by a panel's row of weights.
 *
 * Where vectors are wide, 8-bit operands become shorts and are multiplied in pairs: x86 has one
 * instruction for eight sums of two such products, which is twice its rate with floats. */
#include <string.h>

#include "backend/opencl/kernels/product.h"

/* The input channels of 8 bits that are made operands at a time. */
#define MOST_STAGED 192
/* The panels that one staging of the whole depth serves. */
#define MOST_SHARING 6
/* Past this many weights, one panel serves all pixels before the next is read. */
#define CACHED_WEIGHTS 32768
/* The pairs in a short16, which is OpenCL's widest vector. */
#define PAIRS 8

typedef struct {
  TdlClPanels panels;
  int pixels;
  int lanes; /* Of a register of sums: a vector, or with pairs perhaps half of one. */
} Block;

/* Whether inputs must be converted before they are multiplied. */
static gboolean is_staged(const TdlClProduct *product) {
  return product->in_steps || tdl_cl_holds_halves(&product->x);
}

/* Whether all of a sum's inputs are staged at once. */
static gboolean is_shallow(const TdlClProduct *product) {
  return is_staged(product) && product->depth <= MOST_STAGED;
}

/* A pair spans two taps only if all taps are staged at once. */
static gboolean suits_pairs(const TdlClProduct *product) {
  return product->in_steps && product->x.dtype != TDL_I32 && product->kernel->width >= PAIRS &&
         (product->inputs % 2 == 0 || is_shallow(product));
}

static int registers_across(const TdlClProduct *product, const Block *block) {
  return block->panels.panel_vectors * product->kernel->width / block->lanes;
}

static int largest_divisor(int number, int most) {
  int divisor = MIN(number, most);
  while (number % divisor != 0)
    divisor--;
  return divisor;
}

/* The block with the fewest multiplications and loads in all, of those that fit the registers. */
static Block choose_block(const TdlClProduct *product) {
  const TdlClKernel *kernel = product->kernel;
  const int vectors = tdl_cl_parts(product->outputs, kernel->width);
  const gboolean in_pairs = suits_pairs(product);
  const int registers = kernel->style.lanes < 16 ? 16 : in_pairs ? 27 : 30;
  const int lanes = in_pairs ? PAIRS : kernel->width;
  const int depth = product->depth + (in_pairs ? product->depth % 2 : 0);
  Block best = {0};
  double least = INFINITY;
  for (int panel_vectors = 1; panel_vectors <= MIN(vectors, 4); panel_vectors++) {
    const int across = panel_vectors * kernel->width / lanes;
    const int panels = tdl_cl_parts(vectors, panel_vectors);
    for (int down = 1; down <= 8 && (down + 1) * across < registers; down++) {
      const double cost = (double)panels * tdl_cl_parts(kernel->outer_cells, down) *
                          (MAX(down * across, 6) + 0.5 * down + across);
      if (cost < least)
        best = (Block){{vectors, panels, panel_vectors, depth, in_pairs}, down, lanes};
      least = MIN(least, cost);
    }
  }
  return best;
}

/* Points `x0`... at the channels under the tap. Outside the image they get a row of padding. */
static void point_at_pixels(const TdlClProduct *product, const Block *block) {
  TdlClKernel *kernel = product->kernel;
  const char *padding = NULL;
  const char *element =
      tdl_cl_holds_halves(&product->x) ? "half" : tdl_cl_element_type(product->x.dtype);
  for (int i = 0; i < block->pixels; i++) {
    const char *pixel =
        tdl_cl_let(kernel, "int", "min(pixel + %d, %d)", i, kernel->outer_cells - 1);
    const TdlClCell cell = tdl_cl_product_cell(product, pixel, "tap");
    const char *at = tdl_cl_text(kernel, "%s + (%s + group * %d)", product->x.pointer, cell.offset,
                                 product->inputs);
    if (cell.inside != NULL && padding == NULL) {
      const gsize bytes = product->inputs * tdl_dtype_size(product->x.dtype);
      g_autofree void *row = memset(g_malloc(bytes), product->x.quant.zero_point, bytes);
      padding = tdl_cl_text(kernel, "(global const %s *)%s", element,
                            tdl_cl_array(kernel, product->x.dtype, product->inputs, row).pointer);
    }
    tdl_cl_line(kernel, "global const %s *x%d = %s;", element, i,
                cell.inside != NULL ? tdl_cl_text(kernel, "%s ? %s : %s", cell.inside, at, padding)
                                    : at);
    /* The padding cannot hold a computed zero point, and has zeros. */
    if (cell.inside != NULL && tdl_cl_computed_quant(product->node) != NULL)
      tdl_cl_line(kernel, "const int zero%d = %s ? zero : 0;", i, cell.inside);
    else if (product->in_steps)
      tdl_cl_line(kernel, "const int zero%d = zero;", i);
  }
}

static void open_loop(TdlClKernel *kernel, const char *index, int end, int step) {
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int %s = 0; %s < %d; %s += %d) {", index, index, end, index, step);
}

static void open_taps(const TdlClProduct *product, const Block *block) {
  open_loop(product->kernel, "tap", product->taps[0] * product->taps[1], 1);
  point_at_pixels(product, block);
}

static void declare_stage(const TdlClProduct *product, const Block *block, int count) {
  const char *members =
      block->panels.in_pairs
          ? tdl_cl_text(product->kernel, "short steps[%d]; int pairs[%d];", count, count / 2)
          : tdl_cl_text(product->kernel, "%s steps[%d];", product->sum, count);
  tdl_cl_line(product->kernel, "union { %s int16 aligned; } staged[%d];", members, block->pixels);
}

/* PoCL's vstore() of shorts takes a lane at a time, so a narrower vector that is aligned wins. */
static int staging_width(const TdlClKernel *kernel, const Block *block, int count) {
  int width = block->panels.in_pairs ? 2 * PAIRS : kernel->style.lanes;
  while (width > count || (width > 4 && count % 4 == 0 && count % width != 0))
    width /= 2;
  return count == 3 ? 3 : width;
}

/* Converts `count` of each pixel's channels, by vectors, so that the products only load them.
 * `to` is a multiple of `count`. */
static void stage(const TdlClProduct *product, const Block *block, int count, const char *from,
                  const char *to) {
  TdlClKernel *kernel = product->kernel;
  const int width = kernel->width;
  kernel->width = staging_width(kernel, block, count);
  const char *type = tdl_cl_text(kernel, "%s$", block->panels.in_pairs ? "short" : product->sum);
  open_loop(kernel, "i", tdl_cl_parts(count, kernel->width), 1);
  tdl_cl_line(kernel, "const int k = %s;", tdl_cl_vector_start(kernel, "i", count));
  for (int i = 0; i < block->pixels; i++) {
    const char *stored = kernel->width == 1
                             ? tdl_cl_text(kernel, "x%d[%s + k]", i, from)
                             : tdl_cl_text(kernel, "vload$(0, x%d + %s + k)", i, from);
    const char *steps =
        block->panels.in_pairs
            ? tdl_cl_text(kernel, "convert_short$(%s) - (short)zero%d", stored, i)
            : tdl_cl_text(kernel, "convert_%s(convert_int$(%s) - zero%d)", type, stored, i);
    if (tdl_cl_holds_halves(&product->x))
      steps = tdl_cl_read_halves(kernel, "float", kernel->width,
                                 tdl_cl_text(kernel, "x%d + %s + k", i, from), FALSE);
    const char *at = tdl_cl_text(kernel, "staged[%d].steps + %s + k", i, to);
    if (count % kernel->width == 0 && kernel->width != 3)
      tdl_cl_line(kernel, "*(%s *)(%s) = %s;", type, at, steps);
    else
      tdl_cl_line(kernel, "vstore$(%s, 0, %s);", steps, at);
  }
  tdl_cl_line(kernel, "}");
  kernel->width = width;
}

static void multiply_singly(const TdlClProduct *product, const Block *block) {
  TdlClKernel *kernel = product->kernel;
  const int across = block->panels.panel_vectors;
  for (int j = 0; j < across; j++)
    tdl_cl_line(kernel, "const %s$ w%d = %s;", product->sum, j,
                tdl_cl_weights_at(product, "w", tdl_cl_text(kernel, "%d", j)));
  for (int i = 0; i < block->pixels; i++) {
    const char *input = is_staged(product)
                            ? tdl_cl_let(kernel, product->sum, "staged[%d].steps[k]", i)
                            : tdl_cl_let(kernel, "float", "x%d[k]", i);
    for (int j = 0; j < across; j++)
      tdl_cl_line(kernel, "s%d += %s * w%d;", i * across + j, input, j);
  }
}

/* The detour through a long8 costs nothing. It keeps LLVM from adding each product to the sum by
 * itself, after which it would no longer see the pairs. */
static void multiply_pairs(const TdlClProduct *product, const Block *block) {
  TdlClKernel *kernel = product->kernel;
  const int across = registers_across(product, block);
  for (int j = 0; j < across; j++)
    tdl_cl_line(kernel, "const int16 w%d = convert_int16(((global const %s16 *)w)[%d]);", j,
                tdl_cl_element_type(product->weight_type), j);
  for (int i = 0; i < block->pixels; i++) {
    const char *pair =
        tdl_cl_let(kernel, "int16", "convert_int16(as_short16((int8)(staged[%d].pairs[k])))", i);
    for (int j = 0; j < across; j++) {
      const char *both = tdl_cl_let(kernel, "int16", "%s * w%d", pair, j);
      const char *sum = tdl_cl_text(kernel, "%s.even + %s.odd", both, both);
      if (kernel->style.longs)
        sum = tdl_cl_text(kernel, "as_int8(as_long8((int16)(%s, (int8)(0))).lo)", sum);
      tdl_cl_line(kernel, "s%d += %s;", i * across + j, sum);
    }
  }
}

/* Adds the products of `count` steps of the depth, from `first` on. */
static void multiply(const TdlClProduct *product, const Block *block, const char *weights,
                     const char *first, int count) {
  TdlClKernel *kernel = product->kernel;
  const TdlClPanels *panels = &block->panels;
  const int row = panels->panel_vectors * kernel->width, together = panels->in_pairs ? 2 : 1;
  tdl_cl_line(kernel, "global const %s *w = %s + (panel * %d + %s) * %d;",
              tdl_cl_element_type(product->weight_type), weights, panels->depth, first, row);
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (size_t k = 0; k < %d; k++, w += %d) {", count / together,
              row * together);
  (panels->in_pairs ? multiply_pairs : multiply_singly)(product, block);
  tdl_cl_line(kernel, "}");
}

static void declare_sums(const TdlClProduct *product, const Block *block) {
  TdlClKernel *kernel = product->kernel;
  for (int i = 0; i < block->pixels * registers_across(product, block); i++)
    tdl_cl_line(kernel, "%s s%d = 0;",
                block->panels.in_pairs ? "int8" : tdl_cl_text(kernel, "%s$", product->sum), i);
}

/* Stages the whole depth, and opens a block that sums it for each of so many panels. */
static void sum_at_once(const TdlClProduct *product, const Block *block, const char *weights,
                        int panels) {
  TdlClKernel *kernel = product->kernel;
  declare_stage(product, block, block->panels.depth);
  for (int i = 0; i < block->pixels && block->panels.depth > product->depth; i++)
    tdl_cl_line(kernel, "staged[%d].steps[%d] = 0;", i, product->depth);
  open_taps(product, block);
  stage(product, block, product->inputs, "0", tdl_cl_text(kernel, "tap * %d", product->inputs));
  tdl_cl_line(kernel, "}");
  open_loop(kernel, "turn", panels, 1);
  tdl_cl_line(kernel, "const int panel = first_panel + turn;");
  declare_sums(product, block);
  multiply(product, block, weights, "0", block->panels.depth);
}

static void sum_by_runs(const TdlClProduct *product, const Block *block, const char *weights) {
  TdlClKernel *kernel = product->kernel;
  const int together = block->panels.in_pairs ? 2 : 1;
  const int run = is_staged(product) ? together * largest_divisor(product->inputs / together,
                                                                  MOST_STAGED / together)
                                     : product->inputs;
  tdl_cl_line(kernel, "const int panel = first_panel;");
  declare_sums(product, block);
  open_taps(product, block);
  open_loop(kernel, "run", product->inputs, run);
  if (is_staged(product)) {
    declare_stage(product, block, run);
    stage(product, block, run, "run", "0");
  }
  multiply(product, block, weights, tdl_cl_text(kernel, "tap * %d + run", product->inputs), run);
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "}");
}

/* A loop and not a copy for each sum, which keeps the kernel quick to build. */
static void finish_block(const TdlClProduct *product, const Block *block) {
  TdlClKernel *kernel = product->kernel;
  const TdlClPanels *panels = &block->panels;
  const int count = block->pixels * panels->panel_vectors;
  const char *sums = "";
  for (int i = 0; i < count; i++)
    sums = block->lanes == kernel->width
               ? tdl_cl_text(kernel, "%ss%d, ", sums, i)
               : tdl_cl_text(kernel, "%s(int$)(s%d, s%d), ", sums, 2 * i, 2 * i + 1);
  tdl_cl_line(kernel, "%s$ sums[%d] = {%s};", panels->in_pairs ? "int" : product->sum, count, sums);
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
  const char *sum = tdl_cl_text(kernel, "sums[i * %d + j]", panels->panel_vectors);
  tdl_cl_finish_product(kernel, tdl_cl_true_sums(product, sum));
}

void tdl_cl_write_blocked_convolution(TdlClProduct *product) {
  TdlClKernel *kernel = product->kernel;
  const Block block = choose_block(product);
  /* Weights that several blocks read are not worth widening each time. */
  if (block.panels.in_pairs && kernel->outer_cells > block.pixels)
    product->weight_type = TDL_I16;
  const int shared = is_shallow(product) ? largest_divisor(block.panels.panels, MOST_SHARING) : 1;
  const int sets = product->groups * block.panels.panels / shared;
  const int strips = tdl_cl_parts(kernel->outer_cells, block.pixels);
  const int count = block.pixels * block.panels.panel_vectors * shared;
  const char *weights = tdl_cl_pack_panels(product, &block.panels);
  tdl_cl_for_items(kernel, (gint64)sets * strips, ((gint64)product->depth + 8) * count / 4);
  if ((gint64)product->depth * kernel->inner_cells > CACHED_WEIGHTS)
    tdl_cl_line(kernel, "const int first_panel = item / %du * %d, pixel = item %% %du * %d;",
                strips, shared, strips, block.pixels);
  else
    tdl_cl_line(kernel, "const int first_panel = item %% %du * %d, pixel = item / %du * %d;", sets,
                shared, sets, block.pixels);
  tdl_cl_line(kernel, "const int group = %s;",
              product->groups > 1 ? tdl_cl_text(kernel, "first_panel / %du", block.panels.panels)
                                  : "0");
  if (is_shallow(product))
    sum_at_once(product, &block, weights, shared);
  else
    sum_by_runs(product, &block, weights);
  finish_block(product, &block);
}
