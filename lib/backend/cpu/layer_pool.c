/* Runs the pooling operator as a layer. */
#include "backend/cpu/layer.h"
#include "backend/cpu/pooling.h"
#include "compile/match.h"

typedef struct {
  TdlLayer layer;
  TdlPooling *pooling;
  gssize element_size;
} Pool;

static gboolean describe(const TdlNode *node, TdlPoolingInfo *info) {
  const TdlType *input = &node->inputs[0]->type, *output = &node->outputs[0]->type;
  *info = (TdlPoolingInfo){
      .attrs = node->attrs.pool,
      .dtype = input->dtype,
      .input_quant = input->quant,
      .output_quant = output->quant,
      .channels = input->shape.dims[1],
      .input_size = {input->shape.dims[2], input->shape.dims[3]},
      .output_size = {output->shape.dims[2], output->shape.dims[3]},
  };
  return input->dtype == output->dtype &&
         tdl_clamp_range(&node->activation, &info->min, &info->max);
}

static gboolean takes_pool(const TdlNode *node) {
  TdlPoolingInfo info;
  return node->op == TDL_OP_POOL && describe(node, &info) && tdl_pooling_validate(&info) == NULL;
}

static void run_pool(const TdlLayer *layer, const TdlLayerJob *job) {
  const Pool *pool = (const Pool *)layer;
  const TdlPoolingBuffers buffers = {
      .input = job->input.data,
      .input_row_stride = job->input.row_stride / pool->element_size,
      .input_pixel_stride = job->input.pixel_stride / pool->element_size,
      .output = job->output.data,
      .output_row_stride = job->output.row_stride / pool->element_size,
      .output_pixel_stride = job->output.pixel_stride / pool->element_size,
  };
  tdl_pooling_run(pool->pooling, &buffers, job->scratch, job->part, job->parts);
}

static void clear_pool(TdlLayer *layer) {
  tdl_pooling_free(((Pool *)layer)->pooling);
}

static TdlLayer *build_pool(TdlBuilder *builder, const TdlLayerSpec *spec) {
  TdlPoolingInfo info;
  describe(spec->node, &info);
  Pool *pool = g_new(Pool, 1);
  pool->pooling = tdl_pooling_configure(&info, builder->program->kernels.isa);
  pool->element_size = (gssize)tdl_dtype_size(info.dtype);
  pool->layer = (TdlLayer){.run = run_pool,
                           .clear = clear_pool,
                           .kernel = g_strdup(tdl_pooling_kernel_name(pool->pooling)),
                           .scratch_bytes = tdl_pooling_workspace(pool->pooling),
                           .all_rows_at_once = TRUE,
                           .splits_within_rows = TRUE};
  return &pool->layer;
}

const TdlLayerKind tdl_pool_layer = {takes_pool, build_pool};
