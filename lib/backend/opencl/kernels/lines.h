/* Kernels that look at whole lines: a line is an outer cell, and its elements the inner ones.
 * On a GPU a team of work-items shares a line, so that neighbours read neighbouring memory. */
#pragma once

#include "backend/opencl/kernel.h"

typedef struct {
  TdlClKernel *kernel;
  TdlClTensor x;
  int team;    /* The work-items of one line. */
  int spacing; /* Between the local ids of a team's members. */
  gboolean held;
} TdlClLines;

/* Splits the kernel's source, without vectors, and gives each work-item its line `p`. */
TdlClLines tdl_cl_lines(TdlClKernel *kernel, guint inner_axes);
/* Keeps the work-item's reals in registers if they are few, for kernels that read them often. */
void tdl_cl_hold_reals(TdlClLines *lines);
/* Each opens a block that runs for each of the work-item's elements `c`, and gives the element. */
TdlClValue tdl_cl_for_elements(const TdlClLines *lines);
const char *tdl_cl_for_reals(const TdlClLines *lines);
/* Gives the variable `total` of each member the team's total. `combined` is an expression of that
 * variable and of `one`, which is another member's. */
void tdl_cl_share(const TdlClLines *lines, const char *type, const char *total,
                  const char *combined);
/* What follows runs once for each line. */
void tdl_cl_for_leader(const TdlClLines *lines);

/* An int that ranks as tdl_ranking_key() does, or the other way round for `smallest`. */
const char *tdl_cl_ranking_key(TdlClKernel *kernel, TdlClValue value, gboolean smallest);
