/* Measures how closely a tuned model's results and tensors follow the float model's. */
#pragma once

#include "graph/tensor.h"
#include "vision/findings.h"

/* Decode with this threshold, so that a find that has only dropped under the user's has a match. */
#define TDL_AGREEMENT_THRESHOLD "0.03"

/* Each find weighs as much as its score. The agreement is shared / total. */
typedef struct {
  float least_score; /* A pair counts if either model gives it this. */
  double shared, total;
  guint finds; /* The float model's that were compared. */
} TdlAgreement;

void tdl_agreement_add(TdlAgreement *agreement, const TdlFindings *expected,
                       const TdlFindings *found);

/* Sums over some elements of one tensor, in any number of frames. */
typedef struct {
  double count, sum, squares, squared_errors;
} TdlDeviation;

/* An array of float, with a bounded number of the tensor's elements. */
GArray *tdl_sketch(const TdlTensor *tensor);
void tdl_deviation_add(TdlDeviation *deviation, const GArray *expected, const GArray *found);
/* The mean squared error over the variance, at most 1. */
double tdl_deviation_share(const TdlDeviation *deviation);
