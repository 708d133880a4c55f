/* Convolutions and matrix products for GPUs. A convolution is a matrix product that gathers its own
 * patches. A work-group makes a tile of pixels by output channels, and each work-item keeps its
 * part of that in registers.
 *
 * Most tiles take their operands through local memory, a slice of the depth at a time, and read the
 * next slice while they multiply this one. The others suit operands that few work-items share, and
 * GPUs whose local memory is only their cache. */
#include "backend/opencl/kernels/product.h"
#include "backend/opencl/kernels/tiles.h"

/* Weights are packed alike for all tiles. A row of a panel of floats fills a cache line. */
#define PANEL_VECTORS 8
/* Frames with fewer pixels than this share tiles, which they would leave partly empty. */
#define FEW_PIXELS 1024
#define MOST_PIXELS_READ 8
/* So many products are summed in float16, and then added to a sum in float32. */
#define MOST_IN_HALVES 32

typedef struct {
  const TdlClProduct *product;
  TdlClKernel *kernel;
  int pixels, vectors; /* Of one matrix. */
  gboolean joins_frames;
  int piece; /* The words of the input that one load takes. */
  TdlClPanels panels;
  const char *weights; /* The packed ones. */
  const char *weights_offset;

  const TdlClTile *tile;
  /* The pixels whose inputs the work-item reads, and the offsets of their frames. */
  const char *read_pixels[MOST_PIXELS_READ], *read_frames[MOST_PIXELS_READ];
  int n_read;
  gboolean has_blanks, may_pass_the_end;
} Writer;

#define TEXT(...) tdl_cl_text(self->kernel, __VA_ARGS__)
#define LINE(...) tdl_cl_line(self->kernel, __VA_ARGS__)

static int tile_height(const Writer *self) {
  return self->tile->rows * self->tile->pixels;
}

static int tile_vectors(const Writer *self) {
  return self->tile->columns * self->tile->vectors;
}

static gboolean has_window(const Writer *self) {
  return !self->product->is_matmul && !self->product->pointwise;
}

static void for_each(const Writer *self, const char *index, int count) {
  LINE("#pragma unroll");
  LINE("for (int %s = 0; %s < %d; %s++) {", index, index, count, index);
}

/* The operands in global memory. */

static const char *piece_of(const Writer *self, const char *type) {
  return self->piece > 1 ? TEXT("%s%d", type, self->piece) : type;
}

static gboolean pieces_are_aligned(const Writer *self) {
  const TdlView *view = &self->product->x.view;
  const int depth_axis = self->product->is_matmul ? view->shape.rank - 1 : 1;
  gboolean aligned = view->offset / view->element_size % self->piece == 0;
  for (int axis = 0; axis < view->shape.rank; axis++)
    aligned &=
        axis == depth_axis || view->shape.dims[axis] == 1 || view->strides[axis] % self->piece == 0;
  return aligned;
}

/* A piece of the input, as words. */
static const char *inputs_at(const Writer *self, const char *offset) {
  const TdlClProduct *product = self->product;
  const char *at = TEXT("%s + (%s)", product->x.pointer, offset);
  if (tdl_cl_holds_halves(&product->x))
    return tdl_cl_read_halves(self->kernel, product->word, self->piece, at,
                              pieces_are_aligned(self));
  const char *element = product->in_dots ? "uint" : tdl_cl_element_type(product->x.dtype);
  const char *stored = pieces_are_aligned(self)
                           ? TEXT("*(global const %s *)(%s)", piece_of(self, element), at)
                           : TEXT("vload%d(0, %s)", self->piece, at);
  /* Every device that has dot products has those of signed bytes. */
  if (product->in_dots)
    return product->x.dtype == TDL_U8 ? TEXT("%s ^ 0x80808080u", stored) : stored;
  if (product->in_halves)
    return TEXT("convert_%s(%s)", piece_of(self, "half"), stored);
  if (product->in_steps)
    stored = TEXT("convert_%s(%s)", piece_of(self, "int"), stored);
  return tdl_cl_operand(product, piece_of(self, product->word), stored);
}

/* A piece beyond the image or the depth. */
static const char *outside(const Writer *self) {
  return TEXT("(%s)(%s)", piece_of(self, self->product->word),
              self->product->in_dots ? "(signed_zero & 255) * 0x01010101u" : "0");
}

/* Declares `name`: the offset of the first weights of a vector of the tile. */
static void point_at_weights(const Writer *self, const char *name, const char *in_tile) {
  const TdlClProduct *product = self->product;
  const TdlClPanels *panels = &self->panels;
  const char *vector =
      tdl_cl_let(self->kernel, "int", "min(first_vector + %s, %d)", in_tile, self->vectors - 1);
  if (product->is_matmul)
    LINE("const int %s = %s;", name, tdl_cl_vector_start(self->kernel, vector, product->outputs));
  else
    LINE("const int %s = (group * %d + %s / %du) * %d + %s %% %du;", name, panels->panels, vector,
         panels->panel_vectors, panels->depth * panels->panel_vectors, vector,
         panels->panel_vectors);
}

/* Sets `to` to a vector's weights for a step of the depth, which is read in whole turns. Packed
 * weights end with a row of zeros, for the steps beyond. */
static void read_weights(const Writer *self, const char *to, const char *start, const char *step,
                         int turn) {
  const TdlClProduct *product = self->product;
  const gboolean may_pass = product->depth % turn != 0;
  const int last = product->is_matmul ? product->depth - 1 : product->depth;
  const char *within = may_pass || self->may_pass_the_end ? TEXT("min(%s, %d)", step, last) : step,
             *words;
  LINE("{");
  if (product->is_matmul) {
    const char *matrix =
        tdl_cl_outer_offset(self->kernel, &product->w.view, TEXT("(group * %d)", self->pixels));
    LINE("const int c = %s;", start);
    words = tdl_cl_matrix_weights(product, TEXT("%s + (%s) * %d", matrix, within, product->w_step));
  } else {
    words = tdl_cl_weights_at(product, self->weights,
                              TEXT("%s + (%s) * %d", start, within, self->panels.panel_vectors));
  }
  LINE("%s = %s;", to, words);
  if (may_pass && product->is_matmul)
    LINE("if (%s >= %d) %s = 0;", step, product->depth, to);
  LINE("}");
}

/* Where a work-item reads its next inputs: step `k`, which is `channel` under tap (`ky`, `kx`). */

static void declare_cursor(const Writer *self, const char *first) {
  const TdlClProduct *product = self->product;
  LINE("int k = %s;", first);
  LINE("uint blanks;");
  if (has_window(self))
    LINE("int channel = k %% %du, kx = k / %du %% %du, ky = k / %du;", product->inputs,
         product->inputs, product->taps[1], product->inputs * product->taps[1]);
}

/* A sum with carries, so that the loop has no division. */
static void advance(const Writer *self, int steps) {
  const int inputs = self->product->inputs, across = self->product->taps[1];
  LINE("k += %d;", steps);
  if (!has_window(self))
    return;
  LINE("channel += %d, kx += %d, ky += %d;", steps % inputs, steps / inputs % across,
       steps / inputs / across);
  LINE("if (channel >= %d) channel -= %d, kx++;", inputs, inputs);
  LINE("if (kx >= %d) kx -= %d, ky++;", across, across);
}

/* Rows past the end repeat the last pixel, as columns do the last vector. */
static void choose_pixels(Writer *self, const char *first, int apart, int count) {
  TdlClKernel *kernel = self->kernel;
  self->n_read = count;
  for (int i = 0; i < count; i++) {
    const char *row =
        tdl_cl_let(kernel, "int", "min(first_pixel + %s + %d, n_pixels - 1)", first, i * apart);
    self->read_frames[i] = "0";
    if (self->joins_frames) {
      self->read_frames[i] =
          tdl_cl_let(kernel, "int", "((int)(%s / %du) - (int)get_group_id(1)) * (%s / %d)", row,
                     self->pixels, TDL_CL_FRAME_BYTES, self->product->x.view.element_size);
      row = tdl_cl_let(kernel, "int", "%s %% %du", row, self->pixels);
    }
    self->read_pixels[i] = self->product->is_matmul
                               ? tdl_cl_let(kernel, "int", "group * %d + %s", self->pixels, row)
                               : row;
  }
}

/* A piece that is not there is read from the input's start, and is blanked just before its use. A
 * branch or a choice at the load would make the work-item wait for it. */
static void read_piece(Writer *self, int index, int lane, int turn) {
  const TdlClProduct *product = self->product;
  const char *pixel = self->read_pixels[index];
  const TdlClCell cell =
      has_window(self)
          ? tdl_cl_window_cell(self->kernel, pixel, "ky", "kx")
          : (TdlClCell){.offset = tdl_cl_outer_offset(self->kernel, &product->x.view, pixel)};
  const char *along = product->is_matmul ? TEXT("k * %d", product->x_step)
                                         : TEXT("group * %d + %s", product->inputs,
                                                has_window(self) ? "channel" : "k");
  const char *offset = TEXT("%s + %s + %s", self->read_frames[index], cell.offset, along);
  const char *inside = cell.inside;
  self->has_blanks = inside != NULL || product->depth % turn != 0;
  if (product->depth % turn != 0 || self->may_pass_the_end)
    inside = TEXT("k < %d%s%s", product->depth, inside != NULL ? " && " : "",
                  inside != NULL ? inside : "");
  if (inside != NULL) {
    const char *there = tdl_cl_let(self->kernel, "bool", "%s", inside);
    LINE("blanks |= %s ? 0 : %uu;", there, 1u << (index * TDL_CL_RUN + lane));
    offset = TEXT("%s ? %s : 0", there, offset);
  }
  LINE("x[%d].s%.*s = %s;", index, self->piece, &"0123"[lane], inputs_at(self, offset));
}

/* Reads a run of each of the work-item's pixels into `x`, and moves on by `turn` steps. */
static void read_inputs(Writer *self, int turn) {
  LINE("blanks = 0;");
  for (int lane = 0; lane < TDL_CL_RUN; lane += self->piece) {
    for (int i = 0; i < self->n_read; i++)
      read_piece(self, i, lane, turn);
    advance(self, lane + self->piece < TDL_CL_RUN ? self->piece : turn - lane);
  }
}

static void blank_inputs(const Writer *self) {
  for (int i = 0; self->has_blanks && i < self->n_read; i++)
    for (int lane = 0; lane < TDL_CL_RUN; lane += self->piece)
      LINE("if (blanks & %uu) x[%d].s%.*s = %s;", 1u << (i * TDL_CL_RUN + lane), i, self->piece,
           &"0123"[lane], outside(self));
}

/* The sums. */

/* No sum saturates, but only this form is one instruction on Intel's and Arm's GPUs. */
static void add_dot(const Writer *self, const char *sum, int step, const char *weights) {
  LINE("%s = dot_acc_sat_4x8packed_ss_int(run.s%d, %s, %s);", sum, step, weights, sum);
}

/* Only the packed weights' offset needs the total of a pixel's inputs. */
static void multiply_run_in_dots(const Writer *self) {
  const int width = self->kernel->width;
  if (self->product->weights_offset != 0) {
    for (int step = 0; step < TDL_CL_RUN; step++)
      add_dot(self, "totals[i]", step, "0x01010101u");
    LINE("totals[i] -= %d * signed_zero;", 4 * TDL_CL_RUN);
  }
  for_each(self, "j", self->tile->vectors);
  for (int step = 0; step < TDL_CL_RUN; step++) {
    for (int i = 0; i < width; i++) {
      const char *lane = width > 1 ? TEXT(".s%x", (guint)i) : "";
      add_dot(self, TEXT("sums[i][j]%s", lane), step, TEXT("w[%d][j]%s", step, lane));
    }
  }
}

/* `inputs` is the run of pixel `i`, and `w` has the weights by step and vector. */
static void multiply_run(const Writer *self, const char *inputs) {
  for_each(self, "i", self->tile->pixels);
  LINE("const %s4 run = %s;", self->product->word, inputs);
  if (self->product->in_dots) {
    multiply_run_in_dots(self);
  } else {
    for_each(self, "j", self->tile->vectors);
    /* Intel's compiler fuses products of halves only in fma(), and not even in mad(). */
    for (int step = 0; step < TDL_CL_RUN; step++)
      if (self->product->in_halves)
        LINE("lately[i][j] = fma((half$)(run.s%d), w[%d][j], lately[i][j]);", step, step);
      else
        LINE("sums[i][j] += run.s%d * w[%d][j];", step, step);
  }
  LINE("}");
  LINE("}");
}

static void declare_sums(const Writer *self) {
  const TdlClProduct *product = self->product;
  const TdlClTile *tile = self->tile;
  LINE("%s$ sums[%d][%d];", product->sum, tile->pixels, tile->vectors);
  if (product->in_halves)
    LINE("half$ lately[%d][%d];", tile->pixels, tile->vectors);
  if (product->weights_offset != 0)
    LINE("int totals[%d] = {0};", tile->pixels);
  for (int i = 0; i < tile->pixels; i++)
    for (int j = 0; j < tile->vectors; j++)
      LINE("sums[%d][%d] = 0%s;", i, j,
           product->in_halves ? TEXT(", lately[%d][%d] = 0", i, j) : "");
}

/* Adds what was kept beside the sums to them. */
static void carry(const Writer *self) {
  const TdlClProduct *product = self->product;
  if (!product->in_halves && product->weights_offset == 0)
    return;
  for_each(self, "i", self->tile->pixels);
  for_each(self, "j", self->tile->vectors);
  if (product->in_halves)
    LINE("sums[i][j] += convert_float$(lately[i][j]), lately[i][j] = 0;");
  else
    LINE("sums[i][j] -= totals[i] * %s;", self->weights_offset);
  LINE("}");
  LINE("}");
}

/* `done` is within a turn past a multiple of it, and counts the steps of all splits. */
static void carry_now_and_then(const Writer *self, const char *done, int turn) {
  const int period = MOST_IN_HALVES * self->tile->splits;
  if (!self->product->in_halves || self->product->depth <= period)
    return;
  LINE("if (%s %% %du < %d) {", done, period, turn);
  carry(self);
  LINE("}");
}

static void sum_directly(Writer *self) {
  const TdlClTile *tile = self->tile;
  const int turn = tile->splits * TDL_CL_RUN;
  choose_pixels(self, "row", tile->rows, tile->pixels);
  declare_cursor(self, TEXT("split * %d", TDL_CL_RUN));
  for (int j = 0; j < tile->vectors; j++)
    point_at_weights(self, TEXT("start%d", j), TEXT("column + %d", j * tile->columns));
  /* A small tile has too little arithmetic to hide its loads, but registers for several turns'. */
  LINE("#pragma unroll %d", tile->pixels == 1 && self->piece == TDL_CL_RUN ? 2 : 1);
  LINE("while (k < depth) {");
  LINE("%s4 x[%d];", self->product->word, tile->pixels);
  LINE("%s$ w[%d][%d];", self->product->word, TDL_CL_RUN, tile->vectors);
  for (int step = 0; step < TDL_CL_RUN; step++)
    for (int j = 0; j < tile->vectors; j++)
      read_weights(self, TEXT("w[%d][%d]", step, j), TEXT("start%d", j), TEXT("k + %d", step),
                   TDL_CL_RUN);
  read_inputs(self, turn);
  blank_inputs(self);
  multiply_run(self, "x[i]");
  carry_now_and_then(self, "k", turn);
  LINE("}");
}

/* Neighbouring work-items read neighbouring weights: those of a transposed matrix lie along the
 * depth. */
static gboolean reads_weights_down(const Writer *self) {
  return self->product->is_matmul && self->product->w_step == 1 &&
         self->tile->slice <= tdl_cl_tile_items(self->tile);
}

static int weights_each(const Writer *self) {
  return self->tile->slice * tile_vectors(self) / tdl_cl_tile_items(self->tile);
}

/* The step of the slice, and the vector of the tile, of the work-item's weights number `i`. */
static const char *weights_step(const Writer *self, int i) {
  if (reads_weights_down(self))
    return TEXT("(int)(member %% %du)", self->tile->slice);
  return TEXT("(int)(member / %du) + %d", tile_vectors(self),
              i * tdl_cl_tile_items(self->tile) / tile_vectors(self));
}

static const char *weights_vector(const Writer *self, int i) {
  if (!reads_weights_down(self))
    return TEXT("(int)(member %% %du)", tile_vectors(self));
  return TEXT("(int)(member / %du) + %d", self->tile->slice,
              i * tdl_cl_tile_items(self->tile) / self->tile->slice);
}

static void read_slice(Writer *self, const char *first_step) {
  read_inputs(self, self->tile->slice);
  for (int i = 0; i < weights_each(self); i++)
    read_weights(self, TEXT("next[%d]", i), TEXT("start%d", i),
                 TEXT("%s + %s", first_step, weights_step(self, i)), self->tile->slice);
}

static void share_slice(const Writer *self) {
  const int runs = self->tile->slice / TDL_CL_RUN;
  for (int i = 0; i < self->n_read; i++)
    LINE("both.slice.inputs[member %% %du][member / %du + %d] = x[%d];", runs, runs,
         i * tdl_cl_tile_items(self->tile) / runs, i);
  for (int i = 0; i < weights_each(self); i++)
    LINE("both.slice.weights[%s][%s] = next[%d];", weights_step(self, i), weights_vector(self, i),
         i);
}

static void multiply_slice(const Writer *self) {
  const TdlClTile *tile = self->tile;
  /* Compilers reorder a long sum of integers, and then keep too many of its terms. */
  LINE("#pragma unroll%s", self->product->in_dots ? " 1" : "");
  LINE("for (int turn = 0; turn < %d; turn++) {", tile->slice / TDL_CL_RUN / tile->splits);
  LINE("const int at = turn * %d + split;", tile->splits);
  LINE("%s$ w[%d][%d];", self->product->word, TDL_CL_RUN, tile->vectors);
  for (int step = 0; step < TDL_CL_RUN; step++)
    for (int j = 0; j < tile->vectors; j++)
      LINE("w[%d][%d] = both.slice.weights[at * %d + %d][column + %d];", step, j, TDL_CL_RUN, step,
           j * tile->columns);
  multiply_run(self, TEXT("both.slice.inputs[at][row + i * %d]", tile->rows));
  LINE("}");
}

static void sum_by_slices(Writer *self) {
  const TdlClTile *tile = self->tile;
  const int runs = tile->slice / TDL_CL_RUN, apart = tdl_cl_tile_items(tile) / runs;
  choose_pixels(self, TEXT("(int)(member / %du)", runs), apart, tile_height(self) / apart);
  declare_cursor(self, TEXT("member %% %du * %d", runs, TDL_CL_RUN));
  for (int i = 0; i < weights_each(self); i++)
    point_at_weights(self, TEXT("start%d", i), weights_vector(self, i));
  LINE("%s4 x[%d];", self->product->word, self->n_read);
  LINE("%s$ next[%d];", self->product->word, weights_each(self));
  LINE("#pragma unroll 1");
  LINE("for (int done = -%d;; done += %d) {", tile->slice, tile->slice);
  /* The branch around the products keeps NVIDIA's compiler from putting the loads off. The last
   * turn reads too, in vain, since Intel's waits for loads that are in a branch. */
  self->may_pass_the_end = self->product->depth > tile->slice;
  LINE("%s{", self->may_pass_the_end ? "" : "if (done < 0) ");
  read_slice(self, TEXT("done + %d", tile->slice));
  LINE("}");
  self->may_pass_the_end = FALSE;
  LINE("if (done >= 0) {");
  multiply_slice(self);
  carry_now_and_then(self, TEXT("(done + %d)", tile->slice), tile->slice);
  LINE("}");
  LINE("barrier(CLK_LOCAL_MEM_FENCE);");
  LINE("if (done + %d >= depth) break;", tile->slice);
  blank_inputs(self);
  share_slice(self);
  LINE("barrier(CLK_LOCAL_MEM_FENCE);");
  LINE("}");
}

/* The work-group. */

static void declare_local_memory(const Writer *self) {
  const TdlClTile *tile = self->tile;
  const int runs = tile->slice / TDL_CL_RUN;
  if (tile->slice == 0 && tile->splits == 1)
    return;
  LINE("local union {");
  /* With the spare cells, eight neighbours' vectors lie in different banks. */
  if (tile->slice > 0)
    LINE("struct { %s4 inputs[%d][%d]; %s$ weights[%d][%d]; } slice;", self->product->word, runs,
         tile_height(self) + MAX(8 / runs, 1), self->product->word, tile->slice,
         tile_vectors(self) + reads_weights_down(self));
  if (tile->splits > 1)
    LINE("%s$ parts[%d][%d];", self->product->sum, tile->splits,
         tile_height(self) * tile_vectors(self));
  LINE("} both;");
}

/* Frames that share tiles need fewer work-groups than are launched; the rest have no depth. */
static void place_tile(const Writer *self) {
  const TdlClTile *tile = self->tile;
  const int groups = self->product->groups,
            across = tdl_cl_parts(self->vectors, tile_vectors(self));
  const int down = tdl_cl_parts(self->pixels, tile_height(self));
  self->kernel->launch.groups = (gsize)groups * across * down;
  self->kernel->launch.group_size = tdl_cl_tile_items(tile);
  LINE("const uint member = get_local_id(0), tile = get_group_id(0);");
  LINE("const int column = member %% %du, row = member / %du %% %du, split = %s;", tile->columns,
       tile->columns, tile->rows,
       tile->splits > 1 ? TEXT("member / %du", tile->rows * tile->columns) : "0");
  LINE("const int first_vector = tile %% %du * %d, group = tile / %du %% %du;", across,
       tile_vectors(self), across, groups);
  if (self->joins_frames) {
    LINE("const int first_pixel = ((uint)get_group_id(1) * %d + tile / %du) * %d;", down,
         across * groups, tile_height(self));
    LINE("const int n_pixels = (int)get_num_groups(1) * %d;", self->pixels);
    LINE("const int depth = first_pixel < n_pixels ? %d : 0;", self->product->depth);
  } else {
    LINE("const int first_pixel = tile / %du * %d, n_pixels = %d, depth = %d;", across * groups,
         tile_height(self), self->pixels, self->product->depth);
  }
}

/* Opens blocks that run for each `sum` of the tile, with its `pixel` and `vector`. With
 * no branch between the sums, their loads overlap. */
static void for_own_sums(const Writer *self) {
  const TdlClTile *tile = self->tile;
  LINE("if (first_pixel + row < n_pixels && first_vector + column < %d) {", self->vectors);
  for_each(self, "j", tile->vectors);
  for_each(self, "i", tile->pixels);
  LINE("const int pixel = min(first_pixel + row + i * %d, n_pixels - 1);", tile->rows);
  LINE("const int vector = min(first_vector + column + j * %d, %d);", tile->columns,
       self->vectors - 1);
  LINE("const %s$ sum = sums[i][j];", self->product->sum);
}

/* The same, where the parts of each sum must first be added. */
static void for_split_sums(const Writer *self) {
  const TdlClTile *tile = self->tile;
  for (int i = 0; i < tile->pixels; i++)
    for (int j = 0; j < tile->vectors; j++)
      LINE("both.parts[split][(row + %d) * %d + column + %d] = sums[%d][%d];", i * tile->rows,
           tile_vectors(self), j * tile->columns, i, j);
  LINE("barrier(CLK_LOCAL_MEM_FENCE);");
  LINE("#pragma unroll 1");
  LINE("for (uint cell = member; cell < %d; cell += %d) {", tile_height(self) * tile_vectors(self),
       tdl_cl_tile_items(tile));
  LINE("const int pixel = first_pixel + cell / %du, vector = first_vector + cell %% %du;",
       tile_vectors(self), tile_vectors(self));
  LINE("if (pixel >= n_pixels || vector >= %d) continue;", self->vectors);
  LINE("%s$ sum = 0;", self->product->sum);
  LINE("#pragma unroll %d", MIN(tile->splits, 4));
  LINE("for (int part = 0; part < %d; part++) sum += both.parts[part][cell];", tile->splits);
}

static void write_variant(Writer *self, const TdlClCandidate *candidate) {
  const TdlClProduct *product = self->product;
  const TdlClTile *tile = self->tile = candidate->tile;
  tdl_cl_begin_variant(self->kernel);
  declare_local_memory(self);
  place_tile(self);
  declare_sums(self);
  (tile->slice > 0 ? sum_by_slices : sum_directly)(self);
  carry(self);
  (tile->splits > 1 ? for_split_sums : for_own_sums)(self);
  if (self->joins_frames) {
    LINE("const size_t frame = (size_t)(pixel / %du) * %s;", self->pixels, TDL_CL_FRAME_BYTES);
    LINE("const int p = pixel %% %du;", self->pixels);
  } else {
    LINE("const int p = group * %d + pixel;", product->is_matmul ? self->pixels : 0);
  }
  LINE("const int c = group * %d + %s;", product->is_matmul ? 0 : product->outputs,
       tdl_cl_vector_start(self->kernel, "vector", product->outputs));
  tdl_cl_end_variant(self->kernel,
                     TEXT("%s%dx%dx%d_by%d", tile->slice > 0 ? "tile" : "direct", tile_height(self),
                          tile_vectors(self) * self->kernel->width, tile->splits,
                          tdl_cl_tile_items(tile)),
                     candidate->guesses);
}

/* The pointers are declared where `frame` is the pixel's. */
static void finish(const TdlClProduct *product) {
  TdlClKernel *kernel = product->kernel;
  const gsize start = kernel->body->len, declared = kernel->pointers->len;
  tdl_cl_finish_product(kernel, tdl_cl_true_sums(product, "sum"));
  g_string_insert(kernel->body, (gssize)start, kernel->pointers->str + declared);
  g_string_truncate(kernel->pointers, declared);
}

static int widest_piece(const TdlClProduct *product) {
  int piece = product->is_matmul && product->x_step != 1 ? 1 : TDL_CL_RUN;
  while (product->inputs % piece != 0)
    piece /= 2;
  return piece;
}

void tdl_cl_write_tiled_product(const TdlClProduct *product) {
  TdlClKernel *kernel = product->kernel;
  const int pixels = kernel->outer_cells / (product->is_matmul ? product->groups : 1);
  const int vectors = tdl_cl_parts(product->outputs, kernel->width);
  const int frames = MAX(kernel->style.frames, 1);
  Writer self = {product,
                 kernel,
                 pixels,
                 vectors,
                 .joins_frames = !product->is_matmul &&
                                 tdl_cl_computed_quant(product->node) == NULL && frames > 1 &&
                                 pixels < FEW_PIXELS,
                 .piece = widest_piece(product),
                 .panels = {vectors, tdl_cl_parts(vectors, PANEL_VECTORS),
                            MIN(vectors, PANEL_VECTORS), product->depth + 1}};
  if (!product->is_matmul)
    self.weights = tdl_cl_pack_panels(product, &self.panels);
  if (product->weights_offset != 0)
    self.weights_offset = tdl_cl_int(kernel, product->weights_offset);
  const TdlClMatrices matrices = {(gint64)product->groups * (self.joins_frames ? 1 : frames),
                                  (gint64)pixels * (self.joins_frames ? frames : 1),
                                  vectors,
                                  product->depth,
                                  TDL_CL_RUN / self.piece,
                                  product->in_halves || product->weights_offset != 0};
  TdlClCandidate candidates[TDL_CL_MOST_CANDIDATES];
  const guint count = tdl_cl_choose_tiles(&matrices, &kernel->style, candidates);
  for (guint i = 0; i < count; i++)
    write_variant(&self, &candidates[i]);
  finish(product);
}
