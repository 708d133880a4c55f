/* What the kernels of convolutions and matrix products share. */
#pragma once

#include "backend/opencl/kernels/window.h"

typedef struct {
  TdlClKernel *kernel;
  const TdlNode *node;
  TdlClTensor x;
  int groups, inputs, outputs; /* The last two are channels of one group. */
  int taps[2], depth;          /* The depth is the number of products in a sum. */
  gboolean pointwise;          /* Each output pixel reads the input pixel in its own place. */
  /* The operands are 8-bit, and are multiplied as distances from their zero points. */
  gboolean in_steps;
  /* The type of operands and sums in registers. Steps are floats too wherever every sum is exact,
   * since most devices multiply floats faster. */
  const char *sum;
  TdlDType weight_type;
  const char *word; /* The type of a tiled kernel's operands, in registers and local memory. */
  /* Words are halves, and so are the sums of a few products at a time. */
  gboolean in_halves;
  /* Words are four signed bytes, and the input, its channels and the depth count in words. */
  gboolean in_dots;
  int weights_offset; /* With dots: how many steps each packed weight lies above its true one. */

  /* A matrix product has a group for each pair of matrices. Both operands are seen in the result's
   * shape, at the first step of the depth. */
  gboolean is_matmul;
  TdlClTensor w;
  int x_step, w_step; /* Their strides along the depth. */
} TdlClProduct;

/* The output channels of a group are cut into vectors, and those into panels. */
typedef struct {
  int vectors, panels; /* Of a group. */
  int panel_vectors;
  int depth;         /* That of the product, or more; the rest is zeros. */
  gboolean in_pairs; /* A channel's weights lie together for two steps of the depth. */
} TdlClPanels;

/* Chooses the narrowest type that holds the weights' steps, and the type of the sums. */
void tdl_cl_measure_steps(TdlClProduct *product);
/* Each makes the words and weights of a convolution narrower, if it can. */
void tdl_cl_try_halves(TdlClProduct *product);
void tdl_cl_try_dots(TdlClProduct *product);
/* Packs the weights by group, panel, tap, input channel and vector, and returns their pointer. */
const char *tdl_cl_pack_panels(const TdlClProduct *product, const TdlClPanels *panels);
/* A vector of packed weights, as operands. */
const char *tdl_cl_weights_at(const TdlClProduct *product, const char *pointer, const char *index);
/* The same of a matrix product: the vector at `c` of the row at an offset. */
const char *tdl_cl_matrix_weights(const TdlClProduct *product, const char *offset);
/* A stored value of the input, as an operand. `type` is the scalar or vector type of the result. */
const char *tdl_cl_operand(const TdlClProduct *product, const char *type, const char *stored);
/* The cell under tap number `tap` of a pixel. */
TdlClCell tdl_cl_product_cell(const TdlClProduct *product, const char *pixel, const char *tap);
/* The true sums at `c`, from those of packed weights. */
const char *tdl_cl_true_sums(const TdlClProduct *product, const char *sums);
/* Takes the sums at `p` and `c` through bias, scales and activation, and finishes the kernel. */
void tdl_cl_finish_product(TdlClKernel *kernel, const char *sums);

void tdl_cl_write_blocked_convolution(TdlClProduct *product);
void tdl_cl_write_depthwise(TdlClProduct *product);
void tdl_cl_write_tiled_product(const TdlClProduct *product);
