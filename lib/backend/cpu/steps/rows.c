/* The steps that run a row kernel: element-wise operators, and those that work along axes. */
#include <string.h>

#include "backend/cpu/builder.h"
#include "backend/cpu/steps/row_loop.h"
#include "compile/match.h"

typedef struct {
  TdlStep step;
  TdlRowLoop loop;
  TdlRowFunc func;
  const TdlRowKernels *kernels;
  TdlOp op;
  TdlAttrs attrs;
  TdlUnary activation;
  TdlDType stored; /* The integers of a conversion. */
  const float *affine;
  union {
    TdlQuant quant;
    TdlQuant ends[2]; /* Of the input and output of a step along axes; none for a float. */
    TdlByteArithmetic arithmetic;
    guint8 table[256];
  };
} RowStep;

static void run_rows(const TdlStep *step, const TdlShare *share) {
  const RowStep *rows = (const RowStep *)step;
  tdl_row_loop_run(&rows->loop, share, rows->func, step);
}

static void run_float(const TdlStep *step, const TdlRowArgs *args) {
  const RowStep *rows = (const RowStep *)step;
  switch (rows->op) {
  case TDL_OP_UNARY:
    rows->kernels->unary(args, &rows->attrs.unary);
    break;
  case TDL_OP_BINARY:
    rows->kernels->binary(args, rows->attrs.binary, &rows->activation);
    break;
  case TDL_OP_SOFTMAX:
    if (rows->attrs.softmax.log)
      rows->kernels->log_softmax(args);
    else
      rows->kernels->softmax(args, rows->attrs.softmax.guarded);
    break;
  case TDL_OP_ARG_REDUCE:
    rows->kernels->arg_max(args);
    break;
  case TDL_OP_NORMALIZE:
    rows->kernels->normalize(args, rows->attrs.normalize.epsilon, rows->affine);
    break;
  default:
    rows->kernels->reduce(args, rows->attrs.reduce.kind);
  }
}

/* Rows that are adjacent on both sides convert as one. */
static TdlRowArgs rows_to_convert(const guint8 *from, gssize from_stride, guint8 *to,
                                  gssize to_stride, int rows, int columns) {
  const gboolean dense = MIN(from_stride, to_stride) == columns &&
                         MAX(from_stride, to_stride) == columns * (gssize)sizeof(float);
  return (TdlRowArgs){.a = from,
                      .output = to,
                      .a_stride = from_stride,
                      .output_stride = to_stride,
                      .rows = dense ? 1 : rows,
                      .columns = dense ? rows * columns : columns};
}

/* Runs a float kernel on bytes, a few rows at a time in the first-level cache. */
static void run_converted(const TdlStep *step, const TdlRowArgs *args) {
  const RowStep *rows = (const RowStep *)step;
  float tiles[2][TDL_LONGEST_CONVERTED_ROW + TDL_OVERREAD / sizeof(float)]
      __attribute__((aligned(TDL_PORT_ALIGNMENT)));
  const int results = rows->op == TDL_OP_REDUCE ? 1 : args->columns;
  const int at_once = TDL_LONGEST_CONVERTED_ROW / args->columns;
  for (int row = 0; row < args->rows; row += at_once) {
    const guint8 *input = args->a + row * args->a_stride;
    guint8 *output = args->output + row * args->output_stride;
    TdlRowArgs reals = {.a = input,
                        .output = output,
                        .a_stride = args->a_stride,
                        .output_stride = args->output_stride,
                        .rows = MIN(args->rows - row, at_once),
                        .columns = args->columns};
    if (rows->ends[0].scale != 0) {
      reals.a = (const guint8 *)tiles[0];
      reals.a_stride = args->columns * (gssize)sizeof(float);
      const TdlRowArgs in = rows_to_convert(input, args->a_stride, (guint8 *)tiles[0],
                                            reals.a_stride, reals.rows, args->columns);
      rows->kernels->dequantize(&in, rows->ends[0]);
    }
    if (rows->ends[1].scale != 0) {
      reals.output = (guint8 *)tiles[1];
      reals.output_stride = results * (gssize)sizeof(float);
    }
    run_float(step, &reals);
    if (rows->ends[1].scale != 0) {
      const TdlRowArgs out = rows_to_convert(reals.output, reals.output_stride, output,
                                             args->output_stride, reals.rows, results);
      rows->kernels->quantize(&out, rows->ends[1]);
    }
  }
}

static void run_bytes(const TdlStep *step, const TdlRowArgs *args) {
  const RowStep *rows = (const RowStep *)step;
  if (rows->op == TDL_OP_LOOKUP)
    rows->kernels->look_up(args, rows->table);
  else if (rows->attrs.binary == TDL_BINARY_MUL)
    rows->kernels->multiply_bytes(args, &rows->arithmetic);
  else
    rows->kernels->add_bytes(args, &rows->arithmetic);
}

static void run_conversion(const TdlStep *step, const TdlRowArgs *args) {
  const RowStep *rows = (const RowStep *)step;
  const TdlRowKernels *kernels = rows->kernels;
  if (rows->stored != TDL_U8)
    (rows->op == TDL_OP_QUANTIZE ? kernels->quantize_words : kernels->dequantize_words)(
        args, rows->quant, rows->stored == TDL_I16);
  else if (rows->op == TDL_OP_DEQUANTIZE)
    kernels->dequantize(args, rows->quant);
  else
    kernels->quantize(args, rows->op == TDL_OP_QUANTIZE
                                ? rows->quant
                                : tdl_quant_of_pair((const float *)args->b));
}

static TdlByteArithmetic byte_arithmetic(const TdlNode *node) {
  const TdlQuant a = node->inputs[0]->type.quant, b = node->inputs[1]->type.quant;
  const float scale = node->outputs[0]->type.quant.scale;
  const TdlEpilogue clamp = tdl_byte_epilogue(node);
  const float b_scale = node->attrs.binary == TDL_BINARY_MUL   ? b.scale
                        : node->attrs.binary == TDL_BINARY_SUB ? -b.scale / scale
                                                               : b.scale / scale;
  return (TdlByteArithmetic){a.scale / scale, b_scale,   a.zero_point, b.zero_point,
                             clamp.zero,      clamp.min, clamp.max};
}

/* The scales of a NORMALIZE, and then its shifts. */
static const float *pack_affine(TdlBuilder *builder, const TdlNode *node) {
  const gsize bytes = tdl_type_bytes(&node->inputs[1]->type);
  guint8 *affine = tdl_builder_allocate(builder, 2 * (guint64)bytes);
  for (guint i = 1; i < node->n_inputs && affine != NULL; i++)
    if (node->inputs[i] != NULL)
      memcpy(affine + (i - 1) * bytes, g_bytes_get_data(node->inputs[i]->bytes, NULL), bytes);
  return (const float *)affine;
}

static void add_row_step(TdlBuilder *builder, TdlRowLoop loop) {
  const TdlNode *node = builder->node;
  RowStep *rows = tdl_builder_add_step(builder, sizeof *rows, run_rows);
  rows->loop = loop;
  rows->kernels = builder->program->kernels.rows;
  rows->op = node->op;
  rows->attrs = node->attrs;
  rows->activation = node->activation;
  if (node->op == TDL_OP_NORMALIZE && tdl_node_input(node, 1) != NULL)
    rows->affine = pack_affine(builder, node);

  const gboolean reads_float = tdl_is_float(node->inputs[0]);
  if (node->op == TDL_OP_QUANTIZE || node->op == TDL_OP_DEQUANTIZE ||
      node->op == TDL_OP_DYNAMIC_QUANTIZE) {
    rows->func = run_conversion;
    const TdlType *integers = &(reads_float ? node->outputs[0] : node->inputs[0])->type;
    rows->quant = integers->quant;
    rows->stored = integers->dtype;
    tdl_builder_add_stage(builder, "%s_%s", tdl_op_name(node->op), rows->kernels->name);
    return;
  }
  if (loop.whole_rows && node->op != TDL_OP_ARG_REDUCE && !tdl_all_values(node, tdl_is_float)) {
    rows->func = run_converted;
    rows->ends[0] = node->inputs[0]->type.quant;
    rows->ends[1] = node->outputs[0]->type.quant;
    tdl_builder_add_stage(builder, "%s_u8_%s", tdl_op_name(node->op), rows->kernels->name);
    return;
  }
  rows->func = reads_float ? run_float : run_bytes;
  if (node->op == TDL_OP_LOOKUP)
    memcpy(rows->table, tdl_value_tensor(node->inputs[1]).data, sizeof rows->table);
  else if (!reads_float)
    rows->arithmetic = byte_arithmetic(node);
  const char *name = node->op == TDL_OP_UNARY    ? tdl_unary_name(node->attrs.unary.kind)
                     : node->op == TDL_OP_BINARY ? tdl_binary_name(node->attrs.binary)
                                                 : tdl_op_name(node->op);
  tdl_builder_add_stage(builder, "%s_%s_%s", name, reads_float ? "f32" : "u8", rows->kernels->name);
}

/* If rows are short, the axis that would join them into longer ones were a constant repeated along
 * it; else -1. */
static int axis_to_merge(const TdlView *output, int axis) {
  enum { SHORT_ROW = 32, LONGEST_ROW = 1 << 16 };
  const int *dims = output->shape.dims;
  for (int i = 0; i < output->shape.rank && dims[axis] < SHORT_ROW; i++)
    if (dims[i] > 1 && output->strides[i] == dims[axis] && dims[i] * dims[axis] <= LONGEST_ROW)
      return i;
  return -1;
}

TdlView tdl_element_wise_operand(TdlBuilder *builder, const TdlValue *value, const TdlView *output,
                                 gboolean may_repeat) {
  const TdlView view = tdl_builder_view(builder, value);
  const TdlView broadcast = tdl_view_broadcast(&view, &output->shape);
  const int axis = tdl_contiguous_axis(output);
  if (axis < 0)
    return broadcast;
  int repeated = axis_to_merge(output, axis);
  /* Repeating a computed operand takes a step, which pays only if the copy is small. */
  enum { LEAST_GROWTH = 4 };
  if (repeated >= 0 && !tdl_value_is_constant(value) &&
      (broadcast.strides[repeated] != 0 ||
       tdl_shape_count(&view.shape) * output->shape.dims[repeated] *
               (broadcast.strides[axis] == 0 ? output->shape.dims[axis] : 1) >
           tdl_shape_count(&output->shape) / LEAST_GROWTH))
    repeated = -1;
  if ((repeated < 0 || tdl_shape_count(&view.shape) == 1) &&
      (broadcast.strides[axis] == 1 || (broadcast.strides[axis] == 0 && may_repeat)))
    return broadcast;

  TdlShape shape = output->shape;
  for (int i = 0; i < shape.rank; i++)
    shape.dims[i] = broadcast.strides[i] == 0 && i != axis && i != repeated ? 1 : shape.dims[i];
  TdlView distinct = broadcast;
  distinct.shape = shape;
  distinct = tdl_builder_rearrange(
      builder, &distinct, tdl_order_with_inner(tdl_view_order(output), shape.rank, 1u << axis));
  return tdl_view_broadcast(&distinct, &output->shape);
}

void tdl_add_element_wise_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  const TdlView output = tdl_builder_view(builder, node->outputs[0]);
  const TdlView a =
      tdl_element_wise_operand(builder, node->inputs[0], &output, node->op == TDL_OP_BINARY);
  TdlView b = node->op == TDL_OP_BINARY
                  ? tdl_element_wise_operand(builder, node->inputs[1], &output, TRUE)
                  : a;
  if (node->op == TDL_OP_DYNAMIC_QUANTIZE) {
    /* Every row gets the address of the pair. */
    b = tdl_builder_row_major(builder, node->inputs[1]);
    b = tdl_view_part(&b, 0, 0, 1);
    b.shape.rank = 0;
    b = tdl_view_broadcast(&b, &output.shape);
  }
  add_row_step(builder, tdl_row_loop_element_wise(&a, &b, &output));
  tdl_builder_use(builder, &a);
  if (node->op == TDL_OP_BINARY)
    tdl_builder_use(builder, &b);
  if (node->op == TDL_OP_DYNAMIC_QUANTIZE)
    tdl_builder_use(builder, &(TdlView){b.buffer});
  tdl_builder_use(builder, &output);
}

void tdl_add_along_axes_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  if (tdl_add_range_steps(builder))
    return;
  const guint axes = tdl_inner_axes(node);
  const TdlOrder order = builder->slots[node->outputs[0]->id].order;
  const TdlView output = tdl_builder_view(builder, node->outputs[0]);
  TdlView input = tdl_builder_view(builder, node->inputs[0]);
  if (!tdl_view_has_run(&input, order, axes))
    input = tdl_builder_rearrange(builder, &input, order);
  add_row_step(builder, tdl_row_loop_along(&input, &output, axes));
  tdl_builder_use(builder, &input);
  tdl_builder_use(builder, &output);
}
