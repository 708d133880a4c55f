/* Writes one kernel: a first node of any kind, and the element-wise nodes that follow it.
 *
 * The axes of the result are split into outer and inner ones. In the kernel, `p` counts the cells
 * of the outer axes and `c` those of the inner ones, and a vector holds `width` cells from `c` on.
 * Where they do not divide evenly, the last vector overlaps the one before, so nothing is masked.
 *
 * In the formats of lines, `$` stands for the width, as in `float$`. The strings that these
 * functions return are OpenCL C expressions, and live as long as the kernel. */
#pragma once

#include "backend/opencl/generator.h"
#include "graph/ops/fixed_point.h"

#define TDL_CL_MOST_FUSED 8
/* The argument that has the size of a frame's part of the arena. */
#define TDL_CL_FRAME_BYTES "a0"

typedef struct {
  TdlClGenerator *generator;
  TdlClStyle style;
  const TdlNode *const *nodes;
  guint n_nodes;
  TdlView source, target; /* The first node's first input, and the last node's output. */
  const char *kind;       /* The start of its name, if that is not the first node's operator. */

  TdlOrder order;
  int n_outer, rank;
  int outer_cells, inner_cells, width;
  gboolean whole_vectors; /* `c` is always a multiple of the width. */

  TdlClLaunch launch;
  GString *parameters, *pointers, *body;
  GStringChunk *texts;
  int depth, n_variables;
  const char *overflow_offset; /* Once it looks for overflows. */
  GArray *openings;            /* What each variant has of its own. */
  struct {
    gsize length;
    int depth;
  } fork; /* Of the body, where that goes. */
} TdlClKernel;

/* Stored values in registers: floats or ints. Some devices have no 64-bit integers, so int64 is a
 * pair of ints in memory, and saturates when it is loaded. */
typedef struct {
  const char *text;
  TdlDType dtype;
  TdlQuant quant;
} TdlClValue;

/* A view, and the kernel's pointer to its first element. */
typedef struct {
  const char *pointer;
  TdlView view;
  TdlDType dtype;
  TdlQuant quant;
} TdlClTensor;

/* Its pointer is then to halves. */
static inline gboolean tdl_cl_holds_halves(const TdlClTensor *tensor) {
  return tensor->dtype == TDL_F32 && tensor->view.element_size == 2;
}

static inline int tdl_cl_parts(int number, int part) {
  return (number + part - 1) / part;
}

/* kernel.c: text, arguments and the launch. */

void tdl_cl_kernel_begin(TdlClKernel *kernel, TdlClGenerator *generator,
                         const TdlNode *const *nodes, guint n_nodes, const TdlView *target);
/* Closes the open blocks, and adds the launch and, if it is new, the source. */
void tdl_cl_kernel_end(TdlClKernel *kernel, const char *kind);
/* The lines and the launch's sizes between these two are one variant's. Variants follow each other
 * at once. What comes after the last is in all of them, inside the blocks that each left open. */
void tdl_cl_begin_variant(TdlClKernel *kernel);
void tdl_cl_end_variant(TdlClKernel *kernel, const char *label, guint guesses);

const char *tdl_cl_text(TdlClKernel *kernel, const char *format, ...) G_GNUC_PRINTF(2, 3);
void tdl_cl_line(TdlClKernel *kernel, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Declares a constant of a type, and returns its name. */
const char *tdl_cl_let(TdlClKernel *kernel, const char *type, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Scalars that are passed as arguments, so that layers which differ in them share a kernel. */
const char *tdl_cl_int(TdlClKernel *kernel, gint32 number);
const char *tdl_cl_float(TdlClKernel *kernel, float number);

/* OpenCL C's name for elements in memory, and for a vector of them in registers. */
const char *tdl_cl_element_type(TdlDType dtype);
const char *tdl_cl_register_type(TdlDType dtype);
/* Only the type's elements count, not its shape. */
TdlClTensor tdl_cl_tensor(TdlClKernel *kernel, const TdlView *view, const TdlType *type);
/* Copies an array to the constants. */
TdlClTensor tdl_cl_array(TdlClKernel *kernel, TdlDType dtype, gsize count, const void *data);
/* Reports an overflow of float16 if a comparison of vectors holds in any lane. */
void tdl_cl_overflows_if(TdlClKernel *kernel, const char *comparison);

/* cells.c: which cells a work-item has, and where they lie. */

/* The axes of a mask are the inner ones. Vectors are used if `most_lanes` is above 1, and then
 * the inner axes must be evenly spaced in every view. */
void tdl_cl_split(TdlClKernel *kernel, const TdlShape *shape, TdlOrder order, guint inner_axes,
                  int most_lanes);
/* Sets the width for runs of so many cells. */
void tdl_cl_choose_width(TdlClKernel *kernel, int cells, int most_lanes);
/* Opens a block that runs for each `item` below `count`. `work` is about how many vector
 * operations one takes. A tiled kernel may have set its launch's group size. */
void tdl_cl_for_items(TdlClKernel *kernel, gint64 count, gint64 work);
/* Opens a block that runs for each `p` and each vector's `c`. */
void tdl_cl_for_vectors(TdlClKernel *kernel, gint64 work);
/* The first cell of vector number `vector`, in a run of so many cells. */
const char *tdl_cl_vector_start(TdlClKernel *kernel, const char *vector, int cells);

/* The offset of the outer cell with an index, and of the inner one. */
const char *tdl_cl_outer_offset(TdlClKernel *kernel, const TdlView *view, const char *index);
const char *tdl_cl_inner_offset(TdlClKernel *kernel, const TdlView *view, const char *index);
/* The place of the outer cell with an index along an outer axis of a shape. */
const char *tdl_cl_coordinate(TdlClKernel *kernel, const TdlShape *shape, int axis,
                              const char *index);

/* So many adjacent halves at a pointer, as a vector of "float" or "half". */
const char *tdl_cl_read_halves(TdlClKernel *kernel, const char *type, int count, const char *at,
                               gboolean aligned);
/* The vector at `c` of the outer cell at an offset; with NULL, of cell `p`. */
TdlClValue tdl_cl_load(TdlClKernel *kernel, const TdlClTensor *tensor, const char *outer_offset);
/* The same as an expression, for a load that a condition guards. */
const char *tdl_cl_load_text(TdlClKernel *kernel, const TdlClTensor *tensor, const char *outer);
/* The same for the low or the high word of int64 elements: 0 or 1. */
const char *tdl_cl_load_word(TdlClKernel *kernel, const TdlClTensor *tensor, const char *outer,
                             int word);
/* One element at an offset, as an expression of a scalar. */
const char *tdl_cl_element_text(TdlClKernel *kernel, const TdlClTensor *tensor, const char *offset);
/* The vector at `c` of an array that has a number for each inner cell. */
const char *tdl_cl_load_array(TdlClKernel *kernel, TdlDType dtype, const void *data);
/* A node's input, broadcast to the result's shape, and its vector at `p` and `c`. */
TdlClTensor tdl_cl_operand_tensor(TdlClKernel *kernel, const TdlValue *value);
TdlClValue tdl_cl_load_operand(TdlClKernel *kernel, const TdlValue *value);
/* Writes a vector to the target at `p` and `c`. */
void tdl_cl_store(TdlClKernel *kernel, TdlClValue value);
void tdl_cl_store_words(TdlClKernel *kernel, const char *low, const char *high);

/* arithmetic.c: that of the reference evaluators. Steps count from the zero point. */

const char *tdl_cl_real(TdlClKernel *kernel, TdlClValue value);
const char *tdl_cl_steps(TdlClKernel *kernel, TdlClValue value);
/* Each gives a value of the node's result type. `clamp` is an activation that only clamps. */
TdlClValue tdl_cl_from_real(TdlClKernel *kernel, const TdlNode *node, const char *real);
TdlClValue tdl_cl_from_steps(TdlClKernel *kernel, const TdlNode *node, const char *float_steps,
                             const TdlUnary *clamp);
TdlClValue tdl_cl_from_whole_steps(TdlClKernel *kernel, const TdlNode *node, const char *int_steps,
                                   const TdlUnary *clamp);
/* The float scale and the int zero point that a computed pair holds. */
const char *tdl_cl_computed_scale(TdlClKernel *kernel, const TdlValue *pair);
const char *tdl_cl_computed_zero_point(TdlClKernel *kernel, const TdlValue *pair);
/* Whether TensorFlow Lite's fixed-point arithmetic applies to a node's operand. */
gboolean tdl_cl_is_fixed_point(const TdlNode *node, const TdlValue *value);
/* tdl_rescale() of an int vector. `grows` says whether an exponent may be positive. Without
 * `keeps_sign`, negative results are zero. */
const char *tdl_cl_rescale(TdlClKernel *kernel, const char *x, const char *mantissa,
                           const char *exponent, gboolean grows, gboolean keeps_sign);
/* The same with one rounding, in which halves go away from zero. */
const char *tdl_cl_rescale_once(TdlClKernel *kernel, const char *x, const char *mantissa,
                                const char *exponent);
const char *tdl_cl_rescale_by(TdlClKernel *kernel, const char *x, TdlMultiplier multiplier);
const char *tdl_cl_unary(TdlClKernel *kernel, const TdlUnary *unary, const char *x);
/* An element-wise node. Its input `known`, if any, is `value`; the others are loaded. */
TdlClValue tdl_cl_apply(TdlClKernel *kernel, const TdlNode *node, const TdlValue *known,
                        TdlClValue value);
/* Takes the first node's result at `p` and `c` through the other nodes, and stores it. */
void tdl_cl_finish(TdlClKernel *kernel, TdlClValue result);

/* logic.c */

/* The stored value, but 1 for any true bool. */
const char *tdl_cl_plain(TdlClKernel *kernel, TdlClValue value);
/* An int vector, wrapped round to a type of up to 32 bits. */
TdlClValue tdl_cl_wrap(TdlClKernel *kernel, const char *x, const TdlType *type);
TdlClValue tdl_cl_apply_logic(TdlClKernel *kernel, const TdlNode *node, const TdlClValue *operands);

/* Each writes the whole body. */
void tdl_cl_write_copy(TdlClKernel *kernel, const TdlView *from, TdlDType dtype);
void tdl_cl_write_element_wise(TdlClKernel *kernel);
void tdl_cl_write_pad(TdlClKernel *kernel);
void tdl_cl_write_convolution(TdlClKernel *kernel);
void tdl_cl_write_matmul(TdlClKernel *kernel);
void tdl_cl_write_pool(TdlClKernel *kernel);
void tdl_cl_write_resize(TdlClKernel *kernel);
void tdl_cl_write_along_axes(TdlClKernel *kernel);
void tdl_cl_write_attention(TdlClKernel *kernel);
void tdl_cl_write_grid_sample(TdlClKernel *kernel);
void tdl_cl_write_gather(TdlClKernel *kernel);
void tdl_cl_write_top_k(TdlClKernel *kernel);
void tdl_cl_write_integer_arithmetic(TdlClKernel *kernel);
