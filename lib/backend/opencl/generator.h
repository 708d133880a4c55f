/* The state of a layer group's code while it is being made. */
#pragma once

#include "backend/opencl/code.h"
#include "compile/layout.h"

/* TdlView.buffer of a view of the constants. */
#define TDL_CL_CONSTANTS (-1)

typedef enum {
  TDL_CL_STORED_IN_HALVES = 1 << 0, /* Its type is float32, but its view's elements are float16. */
  TDL_CL_MADE_OF_HALVES = 1 << 1,   /* Its layer may round its operands to float16. */
} TdlClHalfUse;

typedef struct {
  TdlLayout layout;
  TdlClCode *code;
  GArray *lifetimes;      /* TdlLifetime, for each buffer of the arena. */
  GArray *number_buffers; /* int: for each number, the buffer whose offset it counts from. */
  GHashTable *kernels;    /* From a kernel's text to its name. */
  GString *definitions;   /* Of those kernels. */
  const char *origin;     /* The name of the node whose launches are being added. */
  gboolean has_wide;      /* The source has the functions of kernels/integers.c. */
  const guint8 *halves;   /* TdlClHalfUse, by value id. */
  int overflow_buffer;    /* If the code has halves. */
  GError *error;          /* Sticky. */
} TdlClGenerator;

static inline guint64 tdl_cl_round_up(guint64 number, guint64 multiple) {
  return (number + multiple - 1) / multiple * multiple;
}

/* The inputs of an element-wise node that broadcast to its result. */
static inline guint tdl_cl_count_operands(const TdlNode *node) {
  return node->op == TDL_OP_WHERE ? 3 : node->op == TDL_OP_BINARY ? 2 : 1;
}

/* The scale and zero point of a layer's input, if they are computed; else NULL. */
static inline const TdlValue *tdl_cl_computed_quant(const TdlNode *node) {
  return node->op == TDL_OP_CONV || node->op == TDL_OP_DENSE
             ? tdl_node_input(node, TDL_COMPUTED_QUANT)
             : NULL;
}

TdlMethod tdl_cl_method(const TdlNode *node);
/* Whether tdl_cl_apply() computes it. */
gboolean tdl_cl_is_element_wise(const TdlNode *node);
/* The part of those that logic.c computes. */
gboolean tdl_cl_is_logic(const TdlNode *node);
/* Whether it is element-wise, but needs the 64 bits of kernels/integers.c. */
gboolean tdl_cl_is_integer_arithmetic(const TdlNode *node);
/* Whether element-wise nodes after it can join its kernel. */
gboolean tdl_cl_takes_followers(const TdlNode *node);
/* Whether a layer sums plain int32 inputs times 8-bit weights, as MatMulInteger may be imported. */
gboolean tdl_cl_sums_integers(const TdlNode *node);
/* Whether a convolution or matrix product sums the products of those, or of bytes, exactly. */
gboolean tdl_cl_sums_steps(const TdlNode *node);
/* A new array for TdlClGenerator.halves. */
guint8 *tdl_cl_choose_halves(const TdlGraph *graph, TdlClStyle style);

/* A dense buffer in the arena. */
TdlView tdl_cl_new_view(TdlClGenerator *self, const TdlType *type, TdlOrder order);
/* Where a value is or, if it is yet to be made, where it goes. */
TdlView tdl_cl_view(TdlClGenerator *self, const TdlValue *value);
/* Adds `count` zeros to the constants. Returns their memory, which is valid until the next are
 * added, or NULL after failing the generator. */
void *tdl_cl_add_constants(TdlClGenerator *self, TdlDType dtype, guint64 count, TdlView *view);
void tdl_cl_fail_for_size(TdlClGenerator *self, const char *what);
