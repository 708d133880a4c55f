/* Top-k. Elements rank by their key, and then by the lower index, so no two rank the same. */
#include "backend/opencl/kernels/lines.h"

#define GROUP_SIZE 128

typedef struct {
  TdlClKernel *kernel;
  const TdlNode *node;
  TdlClTensor x;
  int length, k;
} TopK;

/* That of element `c`. */
static const char *load_key(const TopK *self) {
  return tdl_cl_ranking_key(self->kernel, tdl_cl_load(self->kernel, &self->x, NULL),
                            self->node->attrs.top_k.smallest);
}

/* Stores an element and its index at a rank. */
static void hand_out(const TopK *self, const char *index, const char *rank) {
  TdlClKernel *kernel = self->kernel;
  const TdlView values = kernel->target;
  tdl_cl_line(kernel, "int c = %s;", index);
  const TdlClValue value = tdl_cl_load(kernel, &self->x, NULL);
  tdl_cl_line(kernel, "c = %s;", rank);
  tdl_cl_store(kernel, value);
  kernel->target = tdl_cl_view(kernel->generator, self->node->outputs[1]);
  tdl_cl_store(kernel, (TdlClValue){index, TDL_I64});
  kernel->target = values;
}

/* Of pairs that order by their first number, and then by their second. */
static const char *is_above(TdlClKernel *kernel, const char *a, const char *b) {
  return tdl_cl_text(kernel, "(%s.x > %s.x || (%s.x == %s.x && %s.y > %s.y))", a, b, a, b, a, b);
}

/* Puts `one` in the place of the heap's top. This is no loop, since llvmpipe ends a work-item's
 * loops after 65,535 turns in all, and their number would depend on the scores. */
static void sift_down(const TopK *self) {
  TdlClKernel *kernel = self->kernel;
  tdl_cl_line(kernel, "int parent = 0, child = 1;");
  for (int below = self->k; below > 1; below /= 2) {
    tdl_cl_line(kernel, "if (child < size) {");
    tdl_cl_line(kernel, "child += child + 1 < size && %s;",
                is_above(kernel, "heap[child]", "heap[child + 1]"));
    tdl_cl_line(kernel, "if (%s) {", is_above(kernel, "one", "heap[child]"));
    tdl_cl_line(kernel, "heap[parent] = heap[child];");
    tdl_cl_line(kernel, "parent = child;");
    tdl_cl_line(kernel, "}");
    tdl_cl_line(kernel, "child = parent == child ? 2 * child + 1 : size;");
    tdl_cl_line(kernel, "}");
  }
  tdl_cl_line(kernel, "heap[parent] = one;");
}

/* A heap holds the best so far, with the worst of them on top. After the last element it is
 * emptied, from the last rank to the first. */
static void write_with_heap(const TopK *self) {
  TdlClKernel *kernel = self->kernel;
  tdl_cl_for_items(kernel, kernel->outer_cells, 8 * (gint64)self->length);
  tdl_cl_line(kernel, "const int p = item;");
  tdl_cl_line(kernel, "int2 heap[%d];", self->k);
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i++) heap[i] = (int2)(INT_MIN);", self->k);
  tdl_cl_line(kernel, "for (int turn = 0, size = %d; size > 0; turn++) {", self->k);
  tdl_cl_line(kernel, "int2 one;");
  tdl_cl_line(kernel, "if (turn < %d) {", self->length);
  tdl_cl_line(kernel, "const int c = turn;");
  tdl_cl_line(kernel, "one = (int2)(%s, -c);", load_key(self));
  tdl_cl_line(kernel, "if (!%s) continue;", is_above(kernel, "one", "heap[0]"));
  tdl_cl_line(kernel, "} else {");
  tdl_cl_line(kernel, "const int index = -heap[0].y;");
  tdl_cl_line(kernel, "one = heap[--size];");
  hand_out(self, "index", "size");
  tdl_cl_line(kernel, "}");
  sift_down(self);
}

/* A work-group takes whole lines, and each element counts those that rank before it. */
static void write_short_lines(const TopK *self) {
  TdlClKernel *kernel = self->kernel;
  const int lines = GROUP_SIZE / self->length;
  kernel->launch.groups = (gsize)tdl_cl_parts(kernel->outer_cells, lines);
  kernel->launch.group_size = GROUP_SIZE;
  tdl_cl_line(kernel, "local int keys[%d];", GROUP_SIZE);
  tdl_cl_line(kernel, "const int id = get_local_id(0), index = id %% %du;", self->length);
  tdl_cl_line(kernel, "const int p = get_group_id(0) * %d + id / %du;", lines, self->length);
  tdl_cl_line(kernel, "const int active = id < %d && p < %s;", lines * self->length,
              tdl_cl_int(kernel, kernel->outer_cells));
  tdl_cl_line(kernel, "if (active) {");
  tdl_cl_line(kernel, "const int c = index;");
  tdl_cl_line(kernel, "keys[id] = %s;", load_key(self));
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "barrier(CLK_LOCAL_MEM_FENCE);");
  tdl_cl_line(kernel, "if (active) {");
  tdl_cl_line(kernel, "int rank = 0;");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i++) {", self->length);
  tdl_cl_line(kernel, "const int other = keys[id - index + i];");
  tdl_cl_line(kernel, "rank += other > keys[id] || (other == keys[id] && i < index);");
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "if (rank < %d) {", self->k);
  hand_out(self, "index", "rank");
}

/* Opens a block for each of the work-item's elements, in which `one` is an unsigned pair. */
static void for_pairs(const TopK *self, const char *first) {
  TdlClKernel *kernel = self->kernel;
  tdl_cl_line(kernel, "#pragma unroll 4");
  tdl_cl_line(kernel, "for (int c = %s; c < %d; c += %d) {", first, self->length, GROUP_SIZE);
  tdl_cl_line(kernel, "const uint2 one = (uint2)(as_uint(%s) ^ 0x80000000u, %d - c);",
              load_key(self), self->length - 1);
}

/* Radix selection: finds a byte of the k-th pair in each pass, from a histogram of the pairs that
 * have its bytes so far. Once all of those are wanted, the passes that are left read nothing. */
static void find_least(const TopK *self) {
  TdlClKernel *kernel = self->kernel;
  const int passes = 4 + tdl_cl_parts((int)g_bit_storage((gulong)self->length - 1), 8);
  tdl_cl_line(kernel, "uint2 least = 0, known = 0;");
  tdl_cl_line(kernel, "int wanted = %d;", self->k);
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int pass = 0; pass < %d; pass++) {", passes);
  tdl_cl_line(kernel, "const uint shift = 8 * ((pass < 4 ? 3 : %d) - pass);", passes - 1);
  tdl_cl_line(kernel, "counts[id] = counts[id + %d] = 0;", GROUP_SIZE);
  tdl_cl_line(kernel, "barrier(CLK_LOCAL_MEM_FENCE);");
  for_pairs(self, tdl_cl_text(kernel, "wanted > 0 ? id : %d", self->length));
  tdl_cl_line(kernel, "if ((one.x & known.x) == least.x && (one.y & known.y) == least.y) {");
  tdl_cl_line(kernel, "atomic_inc(&counts[(pass < 4 ? one.x : one.y) >> shift & 255u]);");
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "barrier(CLK_LOCAL_MEM_FENCE);");
  tdl_cl_line(kernel, "if (id < 16) {");
  tdl_cl_line(kernel, "int sum = 0;");
  tdl_cl_line(kernel, "for (int i = 0; i < 16; i++) sum += counts[id * 16 + i];");
  tdl_cl_line(kernel, "sums[id] = sum;");
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "barrier(CLK_LOCAL_MEM_FENCE);");
  tdl_cl_line(kernel, "if (wanted > 0) {");
  tdl_cl_line(kernel, "uint digit = 255;");
  tdl_cl_line(kernel, "for (; sums[digit / 16] < wanted; digit -= 16) wanted -= sums[digit / 16];");
  tdl_cl_line(kernel, "for (; counts[digit] < wanted; digit--) wanted -= counts[digit];");
  tdl_cl_line(kernel, "wanted = counts[digit] == wanted ? 0 : wanted;");
  tdl_cl_line(kernel, "const uint2 place = (uint2)(pass < 4, pass >= 4) << shift;");
  tdl_cl_line(kernel, "least |= place * digit;");
  tdl_cl_line(kernel, "known |= place * 255u;");
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "barrier(CLK_LOCAL_MEM_FENCE);");
  tdl_cl_line(kernel, "}");
}

/* A work-group has a line. It gathers the best k in any order, and each counts its rank. */
static void write_long_lines(const TopK *self) {
  TdlClKernel *kernel = self->kernel;
  kernel->launch.groups = (gsize)kernel->outer_cells;
  kernel->launch.group_size = GROUP_SIZE;
  tdl_cl_line(kernel, "local int counts[256], sums[16], found[1];");
  tdl_cl_line(kernel, "local uint2 best[%d];", self->k);
  tdl_cl_line(kernel, "const int id = get_local_id(0), p = get_group_id(0);");
  tdl_cl_line(kernel, "if (id == 0) found[0] = 0;");
  find_least(self);
  for_pairs(self, "id");
  tdl_cl_line(kernel, "if (!%s) best[atomic_inc(found)] = one;", is_above(kernel, "least", "one"));
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "barrier(CLK_LOCAL_MEM_FENCE);");
  tdl_cl_line(kernel, "for (int i = id; i < %d; i += %d) {", self->k, GROUP_SIZE);
  tdl_cl_line(kernel, "const uint2 own = best[i];");
  tdl_cl_line(kernel, "int rank = 0;");
  tdl_cl_line(kernel, "for (int j = 0; j < %d; j++) {", self->k);
  tdl_cl_line(kernel, "const uint2 other = best[j];");
  tdl_cl_line(kernel, "rank += %s;", is_above(kernel, "other", "own"));
  tdl_cl_line(kernel, "}");
  hand_out(self, tdl_cl_let(kernel, "int", "%d - own.y", self->length - 1), "rank");
}

void tdl_cl_write_top_k(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  const TdlView *source = &kernel->source;
  tdl_cl_split(kernel, &source->shape, tdl_view_order(source), 1u << node->attrs.top_k.axis, 1);
  const TopK self = {kernel, node, tdl_cl_tensor(kernel, source, &node->inputs[0]->type),
                     kernel->inner_cells, node->attrs.top_k.k};
  if (!kernel->style.tiled)
    write_with_heap(&self);
  else if (self.length <= GROUP_SIZE)
    write_short_lines(&self);
  else
    write_long_lines(&self);
}
