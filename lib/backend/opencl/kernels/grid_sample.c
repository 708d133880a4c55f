/* GridSample, and weighted sums of its samples. A work-item has a vector of channels. */
#include "backend/opencl/kernel.h"

#define LET_FLOAT(...) tdl_cl_let(kernel, "float", __VA_ARGS__)

/* Along one axis: the first cell that a sample reads, and how far past that cell it lies. */
typedef struct {
  const char *first, *past;
  int size, stride;
} Place;

typedef struct {
  const char *offset; /* Always that of a cell of the image. */
  const char *counts, *weight;
} Tap;

static int reach_of(const TdlGridSampleAttrs *attrs) {
  return attrs->mode == TDL_RESIZE_CUBIC ? 4 : attrs->mode == TDL_RESIZE_LINEAR ? 2 : 1;
}

static Place place_of(TdlClKernel *kernel, const char *coordinate, int axis) {
  const TdlGridSampleAttrs *attrs = &kernel->nodes[0]->attrs.grid_sample;
  const int size = kernel->source.shape.dims[axis];
  const char *place = attrs->align_corners
                          ? LET_FLOAT("(%s + 1.0f) * 0.5f * %d.0f", coordinate, size - 1)
                          : LET_FLOAT("((%s + 1.0f) * %d.0f - 1.0f) * 0.5f", coordinate, size);
  const char *cell = LET_FLOAT("%s(%s)", reach_of(attrs) == 1 ? "rint" : "floor", place);
  const char *past = LET_FLOAT("%s - %s + %d.0f", place, cell, reach_of(attrs) == 4);
  const int span = size - (attrs->align_corners != 0);
  /* A mirrored image repeats, and near the origin its cells are exact. */
  if (attrs->outside == TDL_PAD_REFLECT && span > 0)
    cell = LET_FLOAT("fmod(%s, 2.0f * %d.0f)", cell, span);
  return (Place){LET_FLOAT("%s - %d.0f", cell, reach_of(attrs) == 4), past, size,
                 (int)kernel->source.strides[axis]};
}

/* NaN stays NaN. */
static const char *bring_inside(TdlClKernel *kernel, const char *cell, int size) {
  const TdlGridSampleAttrs *attrs = &kernel->nodes[0]->attrs.grid_sample;
  const int span = size - (attrs->align_corners != 0);
  if (attrs->outside == TDL_PAD_CONSTANT)
    return cell;
  if (attrs->outside == TDL_PAD_REFLECT && span > 0) {
    const char *half = attrs->align_corners ? "0.0f" : "0.5f";
    cell = LET_FLOAT("fmod(fabs(%s + %s), 2.0f * %d.0f)", cell, half, span);
    cell = LET_FLOAT("%d.0f - fabs(%s - %d.0f) - %s", span, cell, span, half);
  }
  return LET_FLOAT("%s < 0.0f ? 0.0f : %s > %d.0f ? %d.0f : %s", cell, cell, size - 1, size - 1,
                   cell);
}

/* Opens a block that runs for each tap of an axis. */
static Tap for_taps(TdlClKernel *kernel, const Place *place, const char *tap) {
  const int reach = reach_of(&kernel->nodes[0]->attrs.grid_sample);
  tdl_cl_line(kernel, "#pragma unroll %d", reach == 2 ? 2 : 1);
  tdl_cl_line(kernel, "for (int %s = 0; %s < %d; %s++) {", tap, tap, reach, tap);
  const char *cell = bring_inside(kernel, LET_FLOAT("%s + %s", place->first, tap), place->size);
  const char *counts =
      tdl_cl_let(kernel, "int", "%s >= 0.0f && %s < %d.0f", cell, cell, place->size);
  const char *offset = tdl_cl_let(kernel, "int", "min((int)(%s ? %s : 0.0f), %d) * %d", counts,
                                  cell, place->size - 1, place->stride);
  kernel->whole_vectors &= place->stride % kernel->width == 0;
  if (reach == 1)
    return (Tap){offset, counts, "1.0f"};
  const char *d = LET_FLOAT("fabs(%s - %s)", tap, place->past);
  return (Tap){offset, counts,
               reach == 2 ? LET_FLOAT("1.0f - %s", d)
                          : LET_FLOAT("%s <= 1.0f ? (1.25f * %s - 2.25f) * %s * %s + 1.0f : "
                                      "-0.75f * (%s - 1.0f) * (%s - 2.0f) * (%s - 2.0f)",
                                      d, d, d, d, d, d, d)};
}

static const char *real_at(TdlClKernel *kernel, const TdlClTensor *tensor, const char *offset) {
  const char *stored = tdl_cl_element_text(kernel, tensor, offset);
  if (tensor->dtype == TDL_F32)
    return LET_FLOAT("%s", stored);
  const char *zero = tdl_cl_int(kernel, tensor->quant.zero_point);
  return LET_FLOAT("(%s - %s) * %s", stored, zero, tdl_cl_float(kernel, tensor->quant.scale));
}

static TdlClTensor input_tensor(TdlClKernel *kernel, int index) {
  const TdlValue *value = kernel->nodes[0]->inputs[index];
  const TdlView view = tdl_cl_view(kernel->generator, value);
  return tdl_cl_tensor(kernel, &view, &value->type);
}

/* The offset of the work-item's point, in a tensor whose rows are the axis `rows`. */
static const char *point_offset(TdlClKernel *kernel, const TdlView *view, int rows) {
  return tdl_cl_let(kernel, "int", "image * %d + row * %d + point * %d", (int)view->strides[0],
                    (int)view->strides[rows], (int)view->strides[rows + 1]);
}

void tdl_cl_write_grid_sample(TdlClKernel *kernel) {
  const TdlNode *node = kernel->nodes[0];
  const TdlShape *shape = &kernel->target.shape;
  const gboolean sums = tdl_node_input(node, 2) != NULL;
  const int points = sums ? node->inputs[1]->type.shape.dims[2] : 1;
  tdl_cl_split(kernel, shape, tdl_view_order(&kernel->target), 1u << 1, kernel->style.lanes);
  tdl_cl_for_vectors(kernel, 64 * (gint64)points);
  const TdlClTensor x = input_tensor(kernel, 0), grid = input_tensor(kernel, 1);
  tdl_cl_line(kernel, "const int image = %s, row = %s, first_point = %s;",
              tdl_cl_coordinate(kernel, shape, 0, "p"), tdl_cl_coordinate(kernel, shape, 2, "p"),
              tdl_cl_coordinate(kernel, shape, 3, "p"));
  tdl_cl_line(kernel, "float$ total = 0.0f;");
  tdl_cl_line(kernel, "for (int point = first_point; point < first_point + %d; point++) {", points);
  /* A fused multiply-add would break the ties between nearest cells otherwise. */
  tdl_cl_line(kernel, "#pragma OPENCL FP_CONTRACT OFF");
  const char *at = point_offset(kernel, &grid.view, 1);
  const Place across = place_of(kernel, real_at(kernel, &grid, at), 3);
  at = tdl_cl_text(kernel, "%s + %d", at, (int)grid.view.strides[3]);
  const Place down = place_of(kernel, real_at(kernel, &grid, at), 2);
  tdl_cl_line(kernel, "float$ sample = 0.0f;");
  const Tap y = for_taps(kernel, &down, "ky"), column = for_taps(kernel, &across, "kx");
  /* Every tap is read, so that a GPU can wait for them all at once. */
  const char *offset =
      tdl_cl_text(kernel, "image * %d + %s + %s", (int)x.view.strides[0], y.offset, column.offset);
  tdl_cl_line(kernel, "sample += %s && %s ? %s * %s * %s : (float$)(0.0f);", y.counts,
              column.counts, y.weight, column.weight,
              tdl_cl_real(kernel, tdl_cl_load(kernel, &x, offset)));
  tdl_cl_line(kernel, "}");
  tdl_cl_line(kernel, "}");
  if (sums) {
    const TdlClTensor weights = input_tensor(kernel, 2);
    tdl_cl_line(kernel, "sample *= %s;",
                real_at(kernel, &weights, point_offset(kernel, &weights.view, 2)));
  }
  tdl_cl_line(kernel, "total += sample;");
  tdl_cl_line(kernel, "}");
  tdl_cl_finish(kernel, tdl_cl_from_real(kernel, node, "total"));
}
