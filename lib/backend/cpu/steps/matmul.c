/* The step that multiplies two computed matrices. It packs a panel of the second for each call. */
#include <string.h>

#include "backend/cpu/builder.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/steps/row_loop.h"
#include "compile/convert.h"

typedef struct {
  TdlStep step;
  const TdlConvKernels *set;
  TdlView a, b, output; /* Of one rank. */
  const gint32 *row_offsets;
} MatmulStep;

static void run_matmul(const TdlStep *step, const TdlShare *share) {
  const MatmulStep *matmul = (const MatmulStep *)step;
  const TdlShape *shape = &matmul->output.shape;
  const int last = shape->rank - 1, rows = shape->dims[last - 1], columns = shape->dims[last];
  const int depth = matmul->a.shape.dims[last], panels = tdl_count_panels(matmul->set, columns);
  const int jobs = (int)(tdl_shape_count(shape) / rows / columns) * panels;
  const gssize *b_strides = &matmul->b.strides[last - 1];

  for (int job = tdl_share_start(jobs, share->part, share->parts);
       job < tdl_share_start(jobs, share->part + 1, share->parts); job++) {
    const TdlPanel panel = tdl_panel(matmul->set, columns, job % panels);
    const gssize width = (gssize)panel.vectors * matmul->set->lanes;
    const float *b = (const float *)tdl_view_matrix(&matmul->b, job / panels, share->buffers);
    float *packed = memset(share->scratch, 0, width * sizeof(float));
    tdl_copy_strided(&TDL_SHAPE(depth, panel.channels), sizeof(float),
                     b + panel.first_channel * b_strides[1], b_strides, packed + width,
                     (gssize[]){width, 1});
    matmul->set->gemm[panel.vectors - 1].run(&(TdlGemmArgs){
        .input = tdl_view_matrix(&matmul->a, job / panels, share->buffers),
        .pixel_offsets = matmul->row_offsets,
        .tap_offsets = &(gint32){0},
        .pixels = rows,
        .taps = 1,
        .depth = depth,
        .panel = packed,
        .output = tdl_view_matrix(&matmul->output, job / panels, share->buffers) +
                  panel.first_channel * sizeof(float),
        .output_stride = matmul->output.strides[last - 1] * (gssize)sizeof(float),
        .channels = panel.channels,
        .epilogue = &(TdlEpilogue){.activation = {TDL_UNARY_NONE}},
    });
  }
}

static TdlView with_batches_of(const TdlView *view, TdlShape shape) {
  for (int i = 1; i <= 2; i++)
    shape.dims[shape.rank - i] = view->shape.dims[view->shape.rank - i];
  return tdl_view_broadcast(view, &shape);
}

void tdl_add_matmul_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  const TdlKernels *kernels = &builder->program->kernels;
  const TdlView output = tdl_builder_view(builder, node->outputs[0]);
  const TdlView b = tdl_builder_view(builder, node->inputs[1]);
  TdlView a = tdl_builder_view(builder, node->inputs[0]);
  if (!tdl_view_has_run(&a, TDL_ORDER_ROW_MAJOR, 1u << (a.shape.rank - 1)))
    a = tdl_builder_rearrange(builder, &a, TDL_ORDER_ROW_MAJOR);
  const int last = output.shape.rank - 1, rows = output.shape.dims[last - 1];
  gint32 *row_offsets = tdl_builder_allocate(builder, rows * sizeof(gint32));
  if (row_offsets == NULL)
    return;

  MatmulStep *matmul = tdl_builder_add_step(builder, sizeof *matmul, run_matmul);
  matmul->set = tdl_choose_kernels(kernels, kernels->floats, output.shape.dims[last], FALSE, TRUE);
  matmul->a = with_batches_of(&a, output.shape);
  matmul->b = with_batches_of(&b, output.shape);
  matmul->output = output;
  matmul->row_offsets = row_offsets;
  for (int row = 0; row < rows; row++)
    row_offsets[row] = (gint32)(row * matmul->a.strides[last - 1] * (gssize)sizeof(float));
  const guint64 packed = ((guint64)matmul->a.shape.dims[last] + 1) * TDL_MAX_TILE_VECTORS *
                         matmul->set->lanes * sizeof(float);
  tdl_builder_fits(builder, packed);
  matmul->step.scratch_bytes = (gsize)packed;

  TdlStage *stage = tdl_builder_add_stage(builder, "matmul_f32_%s", matmul->set->name);
  stage->arithmetic = "float32";
  stage->macs = tdl_node_macs(node);
  tdl_builder_use(builder, &a);
  tdl_builder_use(builder, &b);
  tdl_builder_use(builder, &output);
}
