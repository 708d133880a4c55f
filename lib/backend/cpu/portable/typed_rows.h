/* Element-wise kernels for any plain type: selects, casts, comparisons, logic and integer
 * arithmetic. They are plain loops, the same for every instruction set. */
#pragma once

#include "backend/cpu/kernels.h"

typedef struct {
  TdlOp op; /* WHERE, CAST, UNARY of integers, or BINARY. */
  TdlBinaryKind binary;
  TdlUnary unary; /* The function of a UNARY, or the activation of a BINARY of floats. */
  /* Of a, b and the output; never float16. A WHERE takes a where c is true, and otherwise b. */
  TdlDType a, b, output;
} TdlTypedOp;

void tdl_typed_rows(const TdlRowArgs *args, const TdlTypedOp *op);
