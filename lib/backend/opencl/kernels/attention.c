/* Attention with an online softmax: the keys pass by in blocks, and the sums so far fade whenever a
 * block has a larger score. No score is stored. In registers a vector of scores is one key's, for
 * several queries. */
#include "backend/opencl/kernel.h"

enum { QUERIES, KEYS, VALUES, BIAS };

/* A work-group is ROWS by COLUMNS work-items, each with the scores of 4 queries by 4 keys. */
#define ROWS 8
#define COLUMNS 16
/* The keys that a work-item of the vector style takes at once. */
#define BLOCK 8

/* An input. The tensor's view has the result's shape, and starts at the first row. */
typedef struct {
  TdlClTensor tensor;
  const char *start; /* The offset of the work-item's head. */
  int row_step, column_step;
} Matrix;

typedef struct {
  TdlClKernel *kernel;
  const TdlNode *node;
  int n_queries, n_keys, depth;
  const char *scale;
  const char *type; /* Of a vector of scores. */
  int lanes;
  Matrix inputs[4];
} Attention;

static void open_inputs(Attention *self) {
  TdlClKernel *kernel = self->kernel;
  const int row = kernel->rank - 2;
  for (guint i = 0; i < 4 && tdl_node_input(self->node, i) != NULL; i++) {
    const TdlValue *value = self->node->inputs[i];
    TdlView view = tdl_cl_view(kernel->generator, value);
    Matrix *matrix = &self->inputs[i];
    matrix->tensor = tdl_cl_tensor(kernel, &view, &value->type);
    for (int axis = 0; axis < kernel->rank; axis++)
      view.strides[axis] *= view.shape.dims[axis] > 1;
    matrix->row_step = (int)view.strides[row];
    matrix->column_step = (int)view.strides[row + 1];
    view.shape = kernel->target.shape;
    view.strides[row] = 0;
    matrix->tensor.view = view;
    matrix->start = tdl_cl_let(kernel, "int", "%s", tdl_cl_outer_offset(kernel, &view, "head"));
  }
}

static const char *element(const Attention *self, int input, const char *row, const char *column) {
  const Matrix *matrix = &self->inputs[input];
  return tdl_cl_element_text(self->kernel, &matrix->tensor,
                             tdl_cl_text(self->kernel, "%s + (%s) * %d + (%s) * %d", matrix->start,
                                         row, matrix->row_step, column, matrix->column_step));
}

/* The work-item's first query. The last vector of queries overlaps the one before. */
static void declare_query(const Attention *self, const char *vector) {
  tdl_cl_line(self->kernel, "const int query = min((int)(%s) * %d, %d);", vector, self->lanes,
              MAX(self->n_queries - self->lanes, 0));
}

/* A column of the queries or the bias, for the work-item's queries. */
static const char *for_own_queries(const Attention *self, int input, const char *column) {
  TdlClKernel *kernel = self->kernel;
  const char *text = NULL;
  for (int i = 0; i < (self->inputs[input].row_step != 0 ? self->lanes : 1); i++) {
    const char *one = element(
        self, input, tdl_cl_text(kernel, "query + %d", MIN(i, self->n_queries - 1)), column);
    text = i > 0 ? tdl_cl_text(kernel, "%s, %s", text, one) : one;
  }
  return tdl_cl_text(kernel, "(%s)(%s)", self->type, text);
}

/* Turns the products `s0` and so on into scores. */
static void score(const Attention *self, int index, const char *key) {
  tdl_cl_line(self->kernel, "s%d *= %s;", index, self->scale);
  if (tdl_node_input(self->node, BIAS) != NULL)
    tdl_cl_line(self->kernel, "s%d += %s;", index, for_own_queries(self, BIAS, key));
}

/* Turns scores into weights, given the largest score so far, `top`. Declares `fade`. */
static void weigh(const Attention *self, int count) {
  TdlClKernel *kernel = self->kernel;
  /* While every key is masked there is nothing to subtract. */
  tdl_cl_line(kernel, "const %s shift = top == -INFINITY ? 0.0f : top;", self->type);
  tdl_cl_line(kernel, "const %s fade = exp(largest - shift);", self->type);
  tdl_cl_line(kernel, "largest = top;");
  tdl_cl_line(kernel, "total *= fade;");
  for (int i = 0; i < count; i++)
    tdl_cl_line(kernel, "total += s%d = exp(s%d - shift);", i, i);
}

/* The total is 0 if every key is masked, and NaN if a score is NaN or infinite. */
static void finish(const Attention *self, const char *sum, const char *total) {
  TdlClKernel *kernel = self->kernel;
  const char *result = tdl_cl_let(kernel, "float$", "%s / %s", sum, total);
  if (self->node->attrs.attention.guarded)
    result = tdl_cl_let(kernel, "float$", "%s > 0.0f ? %s : (float$)(0.0f)", total, result);
  tdl_cl_finish(kernel, tdl_cl_from_real(kernel, self->node, result));
}

static void take_block(const Attention *self, int count) {
  TdlClKernel *kernel = self->kernel;
  const char *keys[BLOCK];
  for (int i = 0; i < count; i++) {
    keys[i] = tdl_cl_text(kernel, "key + %d", i);
    tdl_cl_line(kernel, "%s s%d = 0.0f;", self->type, i);
  }
  tdl_cl_line(kernel, "#pragma unroll 2");
  tdl_cl_line(kernel, "for (int d = 0; d < %d; d++) {", self->depth);
  for (int i = 0; i < count; i++)
    tdl_cl_line(kernel, "s%d += queries[d] * %s;", i, element(self, KEYS, "d", keys[i]));
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "%s top = largest;", self->type);
  for (int i = 0; i < count; i++) {
    score(self, i, keys[i]);
    tdl_cl_line(kernel, "top = s%d > top ? s%d : top;", i, i);
  }
  weigh(self, count);
  tdl_cl_line(kernel, "#pragma unroll 2");
  tdl_cl_line(kernel, "for (int e = 0; e < %d; e++) {", kernel->inner_cells);
  tdl_cl_line(kernel, "%s sum = sums[e] * fade;", self->type);
  for (int i = 0; i < count; i++)
    tdl_cl_line(kernel, "sum += s%d * %s;", i, element(self, VALUES, keys[i], "e"));
  tdl_cl_line(kernel, "sums[e] = sum;");
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "}");
}

/* A work-item has a vector of queries, so nothing moves between lanes until the end. */
static void write_in_vectors(Attention *self) {
  TdlClKernel *kernel = self->kernel;
  const int strips = tdl_cl_parts(self->n_queries, self->lanes), width = kernel->inner_cells;
  tdl_cl_for_items(kernel, (gint64)kernel->outer_cells / self->n_queries * strips,
                   (gint64)self->n_keys * (self->depth + width));
  tdl_cl_line(kernel, "const int head = item / %du * %d;", strips, self->n_queries);
  declare_query(self, tdl_cl_text(kernel, "item %% %du", strips));
  open_inputs(self);
  tdl_cl_line(kernel, "%s queries[%d], sums[%d], largest = -INFINITY, total = 0.0f;", self->type,
              self->depth, width + 1);
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int d = 0; d < %d; d++) queries[d] = %s;", self->depth,
              for_own_queries(self, QUERIES, "d"));
  tdl_cl_line(kernel, "for (int e = 0; e < %d; e++) sums[e] = 0.0f;", width);
  const int rest = self->n_keys % BLOCK;
  if (self->n_keys >= BLOCK) {
    tdl_cl_line(kernel, "#pragma unroll 1");
    tdl_cl_line(kernel, "for (int key = 0; key < %d; key += %d) {", self->n_keys - rest, BLOCK);
    take_block(self, BLOCK);
  }
  if (rest > 0) {
    tdl_cl_line(kernel, "{");
    tdl_cl_line(kernel, "const int key = %d;", self->n_keys - rest);
    take_block(self, rest);
  }
  tdl_cl_line(kernel, "sums[%d] = total;", width);
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i++) {", MIN(self->lanes, self->n_queries));
  tdl_cl_line(kernel, "const int p = head + query + i;");
  tdl_cl_line(kernel, "const float *own = (const float *)sums + i;");
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int c = 0; c < %d; c++) {", width);
  finish(self, tdl_cl_text(kernel, "own[c * %d]", self->lanes),
         tdl_cl_text(kernel, "own[%d]", width * self->lanes));
}

static void synchronize(TdlClKernel *kernel) {
  tdl_cl_line(kernel, "barrier(CLK_LOCAL_MEM_FENCE);");
}

/* The vector that the work-item in a column of the same row has left in local memory. */
static const char *left_by(TdlClKernel *kernel, const char *column) {
  return tdl_cl_text(kernel, "left[%s * %d + row]", column, ROWS + 1);
}

/* Brings COLUMNS steps of the depth, from `slice` on, to local memory. */
static void share_slice(const Attention *self) {
  TdlClKernel *kernel = self->kernel;
  const char *inside =
      self->depth % COLUMNS == 0 ? "1" : tdl_cl_text(kernel, "slice + d < %d", self->depth);
  tdl_cl_line(kernel, "int d = column;");
  tdl_cl_line(kernel, "%s = %s ? %s : (float4)(0.0f);", left_by(kernel, "d"), inside,
              for_own_queries(self, QUERIES, "slice + d"));
  /* Neighbouring work-items read along whichever axis is adjacent in memory. */
  const gboolean deep = ABS(self->inputs[KEYS].row_step) < ABS(self->inputs[KEYS].column_step);
  /* Unrolled, its addresses would spill. */
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i += %d) {", COLUMNS, ROWS);
  tdl_cl_line(kernel, deep ? "const int slot = row + i;" : "const int slot = column; d = row + i;");
  const char *keys[4];
  for (int i = 0; i < 4; i++)
    keys[i] =
        element(self, KEYS, "slice + d",
                tdl_cl_text(kernel, "min(key + slot + %d, %d)", i * COLUMNS, self->n_keys - 1));
  tdl_cl_line(kernel, "right[d * %d + slot] = %s ? (float4)(%s, %s, %s, %s) : (float4)(0.0f);",
              COLUMNS + 1, inside, keys[0], keys[1], keys[2], keys[3]);
  tdl_cl_line(kernel, "}");
}

/* Score `s1` is that of the key COLUMNS past that of `s0`, and so on. */
static void score_tile(const Attention *self) {
  TdlClKernel *kernel = self->kernel;
  tdl_cl_line(kernel, "float4 s0 = 0.0f, s1 = 0.0f, s2 = 0.0f, s3 = 0.0f;");
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int slice = 0; slice < %d; slice += %d) {", self->depth, COLUMNS);
  share_slice(self);
  synchronize(kernel);
  tdl_cl_line(kernel, "#pragma unroll 4");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i++) {", COLUMNS);
  tdl_cl_line(kernel, "const float4 q = %s, k = right[i * %d + column];", left_by(kernel, "i"),
              COLUMNS + 1);
  for (int i = 0; i < 4; i++)
    tdl_cl_line(kernel, "s%d += q * k.s%d;", i, i);
  tdl_cl_line(kernel, "}");
  synchronize(kernel);
  tdl_cl_line(kernel, "}");
  for (int i = 0; i < 4; i++) {
    const char *key = tdl_cl_let(kernel, "int", "key + column + %d", i * COLUMNS);
    score(self, i, tdl_cl_text(kernel, "min(%s, %d)", key, self->n_keys - 1));
    tdl_cl_line(kernel, "s%d = %s < %d ? s%d : (float4)(-INFINITY);", i, key, self->n_keys, i);
  }
}

/* Combines the vectors of a row of work-items into a variable of each. */
static void share_in_row(TdlClKernel *kernel, const char *own, const char *total,
                         const char *function) {
  tdl_cl_line(kernel, "%s = %s;", left_by(kernel, "column"), own);
  synchronize(kernel);
  tdl_cl_line(kernel, "#pragma unroll 4");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i++) {", COLUMNS);
  tdl_cl_line(kernel, "const float4 one = %s;", left_by(kernel, "i"));
  tdl_cl_line(kernel, "%s = %s;", total, function);
  tdl_cl_line(kernel, "}");
  synchronize(kernel);
}

/* Adds the tile's values, COLUMNS keys at a time, to the sums. */
static void add_values(const Attention *self) {
  TdlClKernel *kernel = self->kernel;
  const Matrix *values = &self->inputs[VALUES];
  kernel->whole_vectors &= values->row_step % kernel->width == 0;
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int part = key; part < min(key + %d, %d); part += %d) {", 4 * COLUMNS,
              self->n_keys, COLUMNS);
  tdl_cl_line(kernel, "%s = s0;", left_by(kernel, "column"));
  tdl_cl_line(kernel, "s0 = s1, s1 = s2, s2 = s3;");
  tdl_cl_line(kernel, "#pragma unroll");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i += %d) {", COLUMNS, ROWS);
  const char *offset = tdl_cl_text(kernel, "%s + min(part + row + i, %d) * %d", values->start,
                                   self->n_keys - 1, values->row_step);
  tdl_cl_line(kernel,
              "values[(row + i) * %d + column] = part + row + i < %d ? %s : (float$)(0.0f);",
              COLUMNS, self->n_keys, tdl_cl_load(kernel, &values->tensor, offset).text);
  tdl_cl_line(kernel, "}");
  synchronize(kernel);
  tdl_cl_line(kernel, "#pragma unroll 4");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i++) {", COLUMNS);
  tdl_cl_line(kernel, "const float4 weights = %s;", left_by(kernel, "i"));
  tdl_cl_line(kernel, "const float$ value = values[i * %d + column];", COLUMNS);
  for (int i = 0; i < 4; i++)
    tdl_cl_line(kernel, "sums[%d] += weights.s%d * value;", i, i);
  tdl_cl_line(kernel, "}");
  synchronize(kernel);
  tdl_cl_line(kernel, "}");
}

/* A work-group has 4 * ROWS queries of a head, and COLUMNS vectors of their results. Both products
 * go through the same local memory, whose size does not depend on the heads. */
static void write_in_tiles(Attention *self) {
  TdlClKernel *kernel = self->kernel;
  const int vectors = tdl_cl_parts(kernel->inner_cells, kernel->width);
  const int strips = tdl_cl_parts(self->n_queries, 4 * ROWS),
            panels = tdl_cl_parts(vectors, COLUMNS);
  kernel->launch.groups = (gsize)(kernel->outer_cells / self->n_queries) * strips * panels;
  kernel->launch.group_size = (gsize)ROWS * COLUMNS;
  /* The spare cells put the rows in different banks. */
  tdl_cl_line(kernel, "local float4 left[%d], right[%d];", COLUMNS * (ROWS + 1),
              COLUMNS * (COLUMNS + 1));
  tdl_cl_line(kernel, "local float$ *values = (local float$ *)right;");
  tdl_cl_line(kernel, "const int id = get_local_id(0), tile = get_group_id(0);");
  tdl_cl_line(kernel, "const int row = id / %du, column = id %% %du;", COLUMNS, COLUMNS);
  tdl_cl_line(kernel, "const int head = tile / %du * %d;", strips * panels, self->n_queries);
  tdl_cl_line(kernel, "const int four = tile %% %du * %d + row;", strips, ROWS);
  declare_query(self, "four");
  tdl_cl_line(kernel, "const int vector = tile / %du %% %du * %d + column;", strips, panels,
              COLUMNS);
  tdl_cl_line(kernel, "const int c = min(vector * %d, %d);", kernel->width,
              kernel->inner_cells - kernel->width);
  open_inputs(self);
  tdl_cl_line(kernel, "float4 largest = -INFINITY, total = 0.0f;");
  tdl_cl_line(kernel, "float$ sums[4];");
  tdl_cl_line(kernel, "sums[0] = sums[1] = sums[2] = sums[3] = 0.0f;");
  tdl_cl_line(kernel, "#pragma unroll 1");
  tdl_cl_line(kernel, "for (int key = 0; key < %d; key += %d) {", self->n_keys, 4 * COLUMNS);
  score_tile(self);
  tdl_cl_line(kernel, "float4 top = largest;");
  share_in_row(kernel, "fmax(fmax(s0, s1), fmax(s2, s3))", "top", "fmax(top, one)");
  weigh(self, 4);
  for (int i = 0; i < 4; i++)
    tdl_cl_line(kernel, "sums[%d] *= fade.s%d;", i, i);
  add_values(self);
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "float4 whole = 0.0f;");
  share_in_row(kernel, "total", "whole", "whole + one");
  tdl_cl_line(kernel, "const float totals[4] = {whole.s0, whole.s1, whole.s2, whole.s3};");
  tdl_cl_line(kernel, "if (four * 4 < %d && vector < %d) {", self->n_queries, vectors);
  tdl_cl_line(kernel, "#pragma unroll");
  tdl_cl_line(kernel, "for (int i = 0; i < %d; i++) {", MIN(4, self->n_queries));
  tdl_cl_line(kernel, "const int p = head + query + i;");
  finish(self, "sums[i]", "totals[i]");
}

/* `p` counts the queries of each head in turn, and `head` is the `p` of a head's first. */
void tdl_cl_write_attention(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  const TdlShape *shape = &kernel->target.shape;
  const int row = shape->rank - 2, width = shape->dims[row + 1];
  const int *keys = node->inputs[KEYS]->type.shape.dims;
  const int lanes = kernel->style.tiled ? 4 : MAX(kernel->style.lanes, 4);
  const int most_lanes = !kernel->style.tiled || width <= COLUMNS ? 1
                         : width <= 2 * COLUMNS                   ? 2
                                                                  : 4;
  tdl_cl_split(kernel, shape, TDL_ORDER_ROW_MAJOR, 1u << (row + 1), most_lanes);
  Attention self = {kernel,
                    node,
                    .n_queries = shape->dims[row],
                    .n_keys = keys[row + 1],
                    .depth = keys[row],
                    .scale = tdl_cl_float(kernel, node->attrs.attention.scale),
                    .type = tdl_cl_text(kernel, "float%d", lanes),
                    .lanes = lanes};
  (kernel->style.tiled ? write_in_tiles : write_in_vectors)(&self);
}
