/* Pooling and resizing. */
#include "backend/opencl/kernels/lines.h"
#include "backend/opencl/kernels/window.h"
#include "compile/match.h"
#include "graph/ops/resize_taps.h"

/* `pooled` is real or, of a quantised input, in steps. */
static TdlClValue pool_result(TdlClKernel *kernel, const TdlNode *node, const char *pooled) {
  const TdlType *x = &node->inputs[0]->type, *y = &node->outputs[0]->type;
  if (!tdl_type_is_quantized(x) || !tdl_type_is_quantized(y) ||
      !tdl_unary_is_clamp(&node->activation)) {
    if (tdl_type_is_quantized(x))
      pooled =
          tdl_cl_let(kernel, "float$", "%s * %s", pooled, tdl_cl_float(kernel, x->quant.scale));
    return tdl_cl_from_real(kernel, node, tdl_cl_unary(kernel, &node->activation, pooled));
  }
  if (tdl_cl_is_fixed_point(node, node->inputs[0]) && tdl_same_elements(x, y)) {
    /* TensorFlow Lite rounds the stored value, not its distance from the zero point. */
    const char *zero = tdl_cl_float(kernel, (float)x->quant.zero_point);
    pooled = tdl_cl_let(kernel, "float$", "round(%s + %s) - %s", pooled, zero, zero);
  } else {
    pooled = tdl_cl_let(kernel, "float$", "%s * %s", pooled,
                        tdl_cl_float(kernel, x->quant.scale / y->quant.scale));
  }
  return tdl_cl_from_steps(kernel, node, pooled, &node->activation);
}

static gboolean is_global(const TdlNode *node) {
  const TdlPoolAttrs *pool = &node->attrs.pool;
  for (int axis = 0; axis < 2; axis++)
    if (pool->size[axis] != node->inputs[0]->type.shape.dims[2 + axis] ||
        pool->window.pad_before[axis] != 0 || pool->window.pad_after[axis] != 0 ||
        pool->window.dilation[axis] != 1)
      return FALSE;
  return TRUE;
}

/* A work-item for each channel would leave most of a GPU idle. */
static void write_global_pool(TdlClKernel *kernel, const TdlNode *node) {
  const gboolean average = node->attrs.pool.average;
  const char *combined = average ? "total + one" : "one > total ? one : total";
  const TdlClLines lines = tdl_cl_lines(kernel, 1u << 2 | 1u << 3);
  tdl_cl_line(kernel, "float total = %s;", average ? "0.0f" : "-INFINITY");
  const TdlClValue stored = tdl_cl_for_elements(&lines);
  tdl_cl_line(kernel, "const float one = %s;",
              stored.dtype == TDL_F32 ? stored.text : tdl_cl_steps(kernel, stored));
  tdl_cl_line(kernel, "total = %s;", combined);
  tdl_cl_line(kernel, "}");
  tdl_cl_share(&lines, "float", "total", combined);
  tdl_cl_for_leader(&lines);
  if (average)
    tdl_cl_line(kernel, "total /= %d.0f;", kernel->inner_cells);
  tdl_cl_finish(kernel, pool_result(kernel, node, "total"));
}

void tdl_cl_write_pool(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  const TdlPoolAttrs *pool = &node->attrs.pool;
  const int *in = kernel->source.shape.dims, *after = pool->window.pad_after;
  if (kernel->style.tiled && is_global(node)) {
    write_global_pool(kernel, node);
    return;
  }
  tdl_cl_split_image(kernel);
  tdl_cl_for_vectors(kernel, 4 * (gint64)pool->size[0] * pool->size[1]);
  const TdlClTensor x = tdl_cl_tensor(kernel, &kernel->source, &node->inputs[0]->type);
  tdl_cl_line(kernel, "float$ total = %s;", pool->average ? "0.0f" : "-INFINITY");
  tdl_cl_line(kernel, "int counted = 0;");
  tdl_cl_for_taps(kernel, pool->size);
  const TdlClCell cell = tdl_cl_window_cell(kernel, "p", "ky", "kx");
  if (pool->count_padding)
    tdl_cl_line(kernel, "counted += %s < %d && %s < %d;", cell.y, in[2] + after[0], cell.x,
                in[3] + after[1]);
  if (cell.inside != NULL)
    tdl_cl_line(kernel, "if (!(%s)) continue;", cell.inside);
  if (!pool->count_padding)
    tdl_cl_line(kernel, "counted++;");
  const TdlClValue stored = tdl_cl_load(kernel, &x, cell.offset);
  tdl_cl_line(kernel, "const float$ one = convert_float$(%s);",
              x.dtype == TDL_F32 ? stored.text : tdl_cl_steps(kernel, stored));
  tdl_cl_line(kernel, "total = %s;", pool->average ? "total + one" : "one > total ? one : total");
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "}");
  if (pool->average)
    tdl_cl_line(kernel, "total /= (float)max(counted, 1);");
  tdl_cl_finish(kernel, pool_result(kernel, node, "total"));
}

/* The kernel's pointers to where output cell `place` reads along an axis, and with what weight. */
typedef struct {
  int count;
  const char *cells, *weights;
} Taps;

static gboolean rounds_as_tflite(const TdlNode *node) {
  return tdl_cl_is_fixed_point(node, node->outputs[0]) &&
         tdl_is_tflite_bilinear(&node->attrs.resize);
}

static Taps add_taps(TdlClKernel *kernel, int axis) {
  const TdlNode *node = kernel->nodes[0];
  const TdlResizeAttrs *resize = &node->attrs.resize;
  const int input_size = kernel->source.shape.dims[2 + axis];
  TdlResizeTaps taps;
  if (!tdl_resize_taps_init(&taps, resize, axis, input_size)) {
    tdl_fail_for_scratch(node->name, &kernel->generator->error);
    return (Taps){1, "0", "0"};
  }
  for (gsize i = 0; i < (gsize)resize->size[axis] && rounds_as_tflite(node); i++) {
    const TdlNeighbours two =
        tdl_tflite_neighbours(resize, node->outputs[0]->type.dtype, axis, input_size, (int)i);
    for (int tap = 0; tap < 2; tap++) {
      taps.index[2 * i + tap] = two.cell[tap];
      taps.weight[2 * i + tap] = tap == 1 ? two.fraction : 1 - two.fraction;
    }
  }
  const gsize count = (gsize)taps.taps * resize->size[axis];
  const char *place = tdl_cl_coordinate(kernel, &kernel->target.shape, 2 + axis, "p");
  const char *cells = tdl_cl_array(kernel, TDL_I32, count, taps.index).pointer;
  const char *weights = tdl_cl_array(kernel, TDL_F32, count, taps.weight).pointer;
  const char *first = tdl_cl_let(kernel, "int", "%s * %d", place, taps.taps);
  const Taps result = {taps.taps, tdl_cl_text(kernel, "(%s + %s)", cells, first),
                       tdl_cl_text(kernel, "(%s + %s)", weights, first)};
  tdl_resize_taps_clear(&taps);
  return result;
}

static TdlClValue load_tap(TdlClKernel *kernel, const TdlClTensor *x, const Taps taps[2],
                           const char *row, const char *column) {
  return tdl_cl_load(kernel, x,
                     tdl_cl_pixel_offset(kernel, "p",
                                         tdl_cl_text(kernel, "%s[%s]", taps[0].cells, row),
                                         tdl_cl_text(kernel, "%s[%s]", taps[1].cells, column)));
}

/* It blends uint8 in float32, one rounding at a time, and int8 exactly in units of 2^-20. */
static TdlClValue blend_as_tflite(TdlClKernel *kernel, const TdlClTensor *x, const Taps taps[2]) {
  const gboolean in_float = x->dtype == TDL_U8;
  tdl_cl_line(kernel, "%s total = 0;", in_float ? "float$" : "int$");
  tdl_cl_line(kernel, "for (int tap = 0; tap < 4; tap++) {");
  tdl_cl_line(kernel, "#pragma OPENCL FP_CONTRACT OFF");
  const char *value = load_tap(kernel, x, taps, "tap % 2", "tap / 2").text;
  tdl_cl_line(kernel, "const float wy = %s[tap %% 2], wx = %s[tap / 2];", taps[0].weights,
              taps[1].weights);
  if (in_float)
    tdl_cl_line(kernel, "total += convert_float$(%s) * wy * wx;", value);
  else
    tdl_cl_line(kernel, "total += %s * ((int)(wy * 1024.0f) * (int)(wx * 1024.0f));", value);
  tdl_cl_line(kernel, "}");
  const char *rounded = in_float
                            ? "min(convert_int$(total + 0.5f), (int$)(255))"
                            : "total < 0 ? -((0x80000 - total) >> 20) : (0x80000 + total) >> 20";
  return (TdlClValue){tdl_cl_let(kernel, "int$", "%s", rounded), x->dtype, x->quant};
}

static TdlClValue blend(TdlClKernel *kernel, const TdlClTensor *x, const Taps taps[2]) {
  tdl_cl_line(kernel, "float$ total = 0.0f;");
  tdl_cl_for_taps(kernel, (int[]){taps[0].count, taps[1].count});
  tdl_cl_line(kernel, "total += %s[ky] * %s[kx] * %s;", taps[0].weights, taps[1].weights,
              tdl_cl_real(kernel, load_tap(kernel, x, taps, "ky", "kx")));
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "}");
  return tdl_cl_from_real(kernel, kernel->nodes[0], "total");
}

void tdl_cl_write_resize(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  tdl_cl_split_image(kernel);
  tdl_cl_for_vectors(kernel, 32);
  const TdlClTensor x = tdl_cl_tensor(kernel, &kernel->source, &node->inputs[0]->type);
  Taps taps[2];
  for (int axis = 0; axis < 2; axis++)
    taps[axis] = add_taps(kernel, axis);
  if (node->attrs.resize.mode == TDL_RESIZE_NEAREST)
    tdl_cl_finish(kernel, load_tap(kernel, &x, taps, "0", "0"));
  else
    tdl_cl_finish(kernel, (rounds_as_tflite(node) ? blend_as_tflite : blend)(kernel, &x, taps));
}
