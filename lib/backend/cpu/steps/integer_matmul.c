/* The step that multiplies two computed matrices of bytes, with exact sums. For each call it packs
 * a panel of the second as a convolution's weights are packed. */
#include <string.h>

#include "backend/cpu/builder.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/steps/row_loop.h"
#include "backend/cpu/weights.h"
#include "compile/convert.h"
#include "compile/match.h"

#define MOST_COLUMNS 64 /* Of a panel. */
/* What makes a uint8 an int8. */
#define SIGN_BIT 128

typedef guint8 Bytes __attribute__((vector_size(16)));
typedef gint16 Words __attribute__((vector_size(16)));

/* The parts of the scratch. */
enum { PANEL, COLUMNS, WIDE_COLUMNS, ROWS, N_PARTS };

typedef struct {
  TdlStep step;
  const TdlConvKernels *set;
  const TdlRowKernels *row_kernels;
  TdlView a, b, output; /* Of one rank. */
  int rows, depth, columns;
  int padded_depth; /* Whole words. */
  int a_zero, b_zero;
  float scale; /* From a sum to the output's steps or value. */
  TdlEpilogue epilogue;
  const gint32 *biases;
  const float *zeros; /* NULL, or for float results a panel's worth. */
  const gint32 *row_offsets;
  gint32 column_offsets[MOST_COLUMNS];
  gsize parts[N_PARTS];
} MatmulStep;

/* Turns the gathered columns into the kernels' weights, and returns those. */
static guint8 *centre_columns(const MatmulStep *matmul, guint8 *scratch, int count) {
  guint8 *columns = scratch + matmul->parts[COLUMNS];
  const int size = count * matmul->padded_depth;
  if (matmul->set->dot == 4) {
    for (int i = 0; i < size; i += sizeof(Bytes))
      *(Bytes *)(columns + i) ^= SIGN_BIT;
    return columns;
  }
  gint16 *wide = (gint16 *)(scratch + matmul->parts[WIDE_COLUMNS]);
  matmul->row_kernels->widen(
      &(TdlRowArgs){.a = columns, .output = (guint8 *)wide, .rows = 1, .columns = size});
  const gint16 zero = (gint16)matmul->b_zero;
  for (int i = 0; i < size; i += sizeof(Words) / sizeof *wide)
    *(Words *)(wide + i) -= zero;
  return (guint8 *)wide;
}

static void pack_panel(const MatmulStep *matmul, const guint8 *b, TdlPanel panel, guint8 *scratch) {
  const TdlConvKernels *set = matmul->set;
  const gssize *strides = &matmul->b.strides[matmul->b.shape.rank - 2];
  const gssize width = (gssize)panel.vectors * set->lanes, words = matmul->padded_depth / set->dot;
  const int depth = matmul->depth, centre = set->dot == 4 ? SIGN_BIT : matmul->b_zero;
  guint8 *columns = scratch + matmul->parts[COLUMNS];
  tdl_copy_strided(&TDL_SHAPE(depth, panel.channels), 1, b + panel.first_channel * strides[1],
                   strides, columns, (gssize[]){1, matmul->padded_depth});
  for (int k = depth; k < matmul->padded_depth; k++)
    for (int i = 0; i < panel.channels; i++)
      columns[matmul->column_offsets[i] + k] = (guint8)centre;

  gint32 sums[MOST_COLUMNS] = {0};
  matmul->row_kernels->sum_pixels(&(TdlGemmArgs){.input = columns,
                                                 .pixel_offsets = matmul->column_offsets,
                                                 .tap_offsets = &(gint32){0},
                                                 .pixels = panel.channels,
                                                 .taps = 1},
                                  depth, 1, sums);
  guint32 *biases = (guint32 *)(scratch + matmul->parts[PANEL]);
  float *scales = (float *)(biases + width);
  for (int i = 0; i < width; i++) {
    biases[i] = (guint32)matmul->biases[panel.first_channel + i] +
                (guint32)(set->input_shift * (sums[i] - depth * centre)) -
                (guint32)(matmul->a_zero * (sums[i] - depth * matmul->b_zero));
    scales[i] = matmul->scale;
  }
  guint8 *lines = (guint8 *)(scales + width);
  tdl_copy_strided(&TDL_SHAPE(panel.channels, (int)words), sizeof(guint32),
                   centre_columns(matmul, scratch, panel.channels), (gssize[]){words, 1}, lines,
                   (gssize[]){1, width});
  tdl_weights_arrange_panel(set, lines, width * sizeof(guint32), 1, (int)words);
}

/* Gives `args` the first matrix: widened, or with what its rows add for the second's zero point. */
static void take_rows(const MatmulStep *matmul, const guint8 *a, guint8 *scratch,
                      TdlGemmArgs *args) {
  guint8 *rows = scratch + matmul->parts[ROWS];
  args->input = a;
  if (matmul->set->dot == 2) {
    matmul->row_kernels->widen(
        &(TdlRowArgs){.a = a,
                      .output = rows,
                      .a_stride = matmul->a.strides[matmul->a.shape.rank - 2],
                      .output_stride = (gssize)2 * matmul->padded_depth,
                      .rows = matmul->rows,
                      .columns = matmul->padded_depth});
    args->input = rows;
  } else if (matmul->b_zero != SIGN_BIT) {
    matmul->row_kernels->sum_pixels(args, matmul->depth, SIGN_BIT - matmul->b_zero, (gint32 *)rows);
    args->pixel_bias = (const gint32 *)rows;
  }
}

static void run_matmul(const TdlStep *step, const TdlShare *share) {
  const MatmulStep *matmul = (const MatmulStep *)step;
  const TdlView *output = &matmul->output;
  const int panels = tdl_count_panels(matmul->set, matmul->columns);
  const int jobs = (int)(tdl_shape_count(&output->shape) / matmul->rows / matmul->columns) * panels;
  const TdlRealResults reals = {(const guint32 *)matmul->zeros, matmul->zeros, .scale = 1};
  TdlGemmArgs args = {
      .pixel_offsets = matmul->row_offsets,
      .tap_offsets = &(gint32){0},
      .pixels = matmul->rows,
      .taps = 1,
      .depth = matmul->padded_depth / matmul->set->dot,
      .panel = share->scratch + matmul->parts[PANEL],
      .output_stride = output->strides[output->shape.rank - 2] * output->element_size,
      .epilogue = &matmul->epilogue,
      .reals = matmul->zeros != NULL ? &reals : NULL,
  };
  const int first = tdl_share_start(jobs, share->part, share->parts);
  for (int job = first; job < tdl_share_start(jobs, share->part + 1, share->parts); job++) {
    const TdlPanel panel = tdl_panel(matmul->set, matmul->columns, job % panels);
    if (job == first || job % panels == 0)
      take_rows(matmul, tdl_view_matrix(&matmul->a, job / panels, share->buffers), share->scratch,
                &args);
    pack_panel(matmul, tdl_view_matrix(&matmul->b, job / panels, share->buffers), panel,
               share->scratch);
    args.output = tdl_view_matrix(output, job / panels, share->buffers) +
                  (gssize)panel.first_channel * output->element_size;
    args.channels = panel.channels;
    matmul->set->gemm[panel.vectors - 1].run(&args);
  }
}

static float sum_step(const TdlNode *node) {
  return node->inputs[0]->type.quant.scale * node->inputs[1]->type.quant.scale;
}

static double bias_in_steps(const TdlNode *node, int column) {
  const TdlValue *bias = tdl_node_input(node, 2);
  if (bias == NULL)
    return 0;
  return bias->type.dtype == TDL_I32 ? ((const gint32 *)tdl_value_tensor(bias).data)[column]
                                     : rint(tdl_value_real(bias, column) / sum_step(node));
}

gboolean tdl_is_integer_matmul(const TdlNode *node) {
  if ((node->op != TDL_OP_MATMUL && node->op != TDL_OP_DENSE) || node->n_inputs > 3 ||
      !tdl_is_unsigned_byte(node->inputs[0]) || !tdl_is_unsigned_byte(node->inputs[1]))
    return FALSE;
  const TdlValue *result = node->outputs[0], *bias = tdl_node_input(node, 2);
  const TdlShape *a = &node->inputs[0]->type.shape;
  double largest = 255.0 * 255 * a->dims[a->rank - 1];
  float min, max;
  if (tdl_is_float(result))
    return bias == NULL && node->activation.kind == TDL_UNARY_NONE && largest <= G_MAXINT32;
  if (!tdl_is_unsigned_byte(result) || !tdl_clamp_range(&node->activation, &min, &max) ||
      (bias != NULL && !tdl_value_is_constant(bias)) ||
      (bias != NULL && bias->type.dtype != TDL_I32 && !tdl_is_float(bias)))
    return FALSE;
  /* No sum may pass the range of int32, before or after it is scaled. */
  const double room = 0x1.fffp30 / MAX(sum_step(node) / result->type.quant.scale, 1) - largest;
  for (int i = 0; i < (bias != NULL ? bias->type.shape.dims[0] : 1); i++)
    if (!(fabs(bias_in_steps(node, i)) < room))
      return FALSE;
  return TRUE;
}

/* A view of at least two axes, with the leading ones of `output`. */
static TdlView as_matrices(TdlView view, TdlShape output) {
  if (view.shape.rank == 1)
    view = tdl_view_broadcast(&view, &TDL_SHAPE(1, view.shape.dims[0]));
  output.rank = MAX(output.rank, 2);
  for (int i = 1; i <= 2; i++)
    output.dims[output.rank - i] = view.shape.dims[view.shape.rank - i];
  return tdl_view_broadcast(&view, &output);
}

static void lay_out_scratch(TdlBuilder *builder, MatmulStep *matmul) {
  const guint64 depth = matmul->padded_depth, operand = 4 / matmul->set->dot;
  const guint64 sizes[N_PARTS] = {
      [PANEL] = MOST_COLUMNS * (2 * sizeof(guint32) + depth * operand),
      [COLUMNS] = MOST_COLUMNS * depth,
      [WIDE_COLUMNS] = operand == 2 ? MOST_COLUMNS * depth * operand : 0,
      [ROWS] = matmul->rows * (operand == 2 ? depth * operand : sizeof(gint32)),
  };
  guint64 bytes = 0;
  for (int i = 0; i < N_PARTS && tdl_builder_fits(builder, bytes + sizes[i]); i++) {
    matmul->parts[i] = (gsize)bytes;
    bytes = tdl_align_up((gsize)(bytes + sizes[i]) + TDL_OVERREAD);
  }
  matmul->step.scratch_bytes = (gsize)bytes;
}

static void make_tables(TdlBuilder *builder, MatmulStep *matmul) {
  const TdlNode *node = builder->node;
  if (tdl_is_float(node->outputs[0]))
    matmul->zeros = tdl_builder_allocate(builder, MOST_COLUMNS * sizeof(float));
  gint32 *biases = tdl_builder_allocate(builder, matmul->columns * (guint64)sizeof(gint32));
  gint32 *row_offsets = tdl_builder_allocate(builder, matmul->rows * (guint64)sizeof(gint32));
  if (row_offsets == NULL)
    return;
  const gssize stride = matmul->set->dot == 2 ? (gssize)2 * matmul->padded_depth
                                              : matmul->a.strides[matmul->a.shape.rank - 2];
  for (int row = 0; row < matmul->rows; row++)
    row_offsets[row] = (gint32)(row * stride);
  for (int column = 0; column < matmul->columns; column++)
    biases[column] = (gint32)bias_in_steps(node, column);
  for (int column = 0; column < MOST_COLUMNS; column++)
    matmul->column_offsets[column] = column * matmul->padded_depth;
  matmul->biases = biases;
  matmul->row_offsets = row_offsets;
}

void tdl_add_integer_matmul_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  const TdlKernels *kernels = &builder->program->kernels;
  const TdlValue *result = node->outputs[0];
  const TdlView output = tdl_builder_view(builder, result);
  TdlView a = tdl_builder_view(builder, node->inputs[0]);
  TdlView b = tdl_builder_view(builder, node->inputs[1]);
  if (!tdl_view_has_run(&a, TDL_ORDER_ROW_MAJOR, 1u << (a.shape.rank - 1)))
    a = tdl_builder_rearrange(builder, &a, TDL_ORDER_ROW_MAJOR);
  if (node->op == TDL_OP_DENSE)
    b = tdl_view_transpose(&b, (int[]){1, 0});

  MatmulStep *matmul = tdl_builder_add_step(builder, sizeof *matmul, run_matmul);
  matmul->a = as_matrices(a, output.shape);
  matmul->b = as_matrices(b, output.shape);
  matmul->output = as_matrices(output, output.shape);
  const int last = matmul->a.shape.rank - 1;
  matmul->rows = matmul->a.shape.dims[last - 1];
  matmul->depth = matmul->a.shape.dims[last];
  matmul->columns = matmul->b.shape.dims[last];
  matmul->set = tdl_choose_kernels(kernels, kernels->integers, matmul->columns, FALSE, TRUE);
  matmul->row_kernels = kernels->rows;
  matmul->padded_depth = tdl_divide_up(matmul->depth, matmul->set->dot) * matmul->set->dot;
  matmul->a_zero = node->inputs[0]->type.quant.zero_point;
  matmul->b_zero = node->inputs[1]->type.quant.zero_point;
  matmul->scale = sum_step(node);
  if (!tdl_is_float(result)) {
    matmul->scale /= result->type.quant.scale;
    matmul->epilogue = tdl_byte_epilogue(node);
  }
  lay_out_scratch(builder, matmul);
  make_tables(builder, matmul);

  TdlStage *stage = tdl_builder_add_stage(builder, "matmul_%s_%s",
                                          tdl_is_float(result) ? "u8f32" : "u8", matmul->set->name);
  stage->arithmetic = "int8";
  stage->macs = tdl_node_macs(node);
  tdl_builder_use(builder, &a);
  tdl_builder_use(builder, &b);
  tdl_builder_use(builder, &output);
}
