/* The step that runs a chain of layers. Where the image between two layers is too large for the
 * cache, they run depth first: each makes a few rows at a time into a small ring. */

#include "backend/cpu/layers/layer.h"
#include "compile/match.h"

/* An image of this size is worth keeping out of memory, while the weights that are read again for
 * every band stay under this one. */
#define LARGE_IMAGE_BYTES (256 << 10)
#define MOST_CHAIN_WEIGHT_BYTES (128 << 10)
/* Enough that a band's last, partial tile and its calls cost little. */
#define BAND_PIXELS 96

typedef struct {
  TdlLayer *layer;
  gboolean has_residual, has_quant;
  TdlView residual, quant;
  TdlRows output; /* Without data. That of every link but the last is a ring in scratch. */
  gsize ring_offset;
  int height, band;
} Link;

typedef struct {
  TdlStep step;
  TdlView input, output;
  const TdlValue *result; /* Only while the program is built. */
  Link links[TDL_MAX_STAGES];
  int n_links;
  gsize weight_bytes;
} Chain;

/* Gives an axis of size 1 the stride that it would have in a dense image. */
static TdlRows strides_of(const TdlView *view) {
  const int *dims = view->shape.dims;
  const gssize pixel = dims[3] > 1 ? view->strides[3] : dims[2] > 1 ? view->strides[2] : dims[1];
  const gssize row = dims[2] > 1 ? view->strides[2] : dims[3] * pixel;
  return (TdlRows){NULL, row * view->element_size, pixel * view->element_size, G_MAXINT};
}

static TdlRows rows_of(const TdlView *view, int image, guint8 *const *buffers) {
  TdlRows rows = strides_of(view);
  rows.data = tdl_view_data(view, buffers) + image * view->strides[0] * view->element_size;
  return rows;
}

typedef struct {
  const Chain *chain;
  gint64 *stage_ns;
  TdlLayerJob jobs[TDL_MAX_STAGES]; /* A job's end_row is how far its link has come. */
} Walk;

/* Has a link make the rows from `first` to `end` that it has not made yet. */
static void make_rows(Walk *walk, int index, int first, int end) {
  const Link *link = &walk->chain->links[index];
  const TdlLayer *layer = link->layer;
  TdlLayerJob *job = &walk->jobs[index];
  for (int y = MAX(first, job->end_row); y < end; y = job->end_row) {
    job->first_row = y;
    job->end_row = MIN(end, y + link->band);
    if (index > 0)
      make_rows(
          walk, index - 1, y * layer->stride - layer->pad,
          MIN((job->end_row - 1) * layer->stride - layer->pad + layer->extent, link[-1].height));
    const gint64 start = walk->stage_ns != NULL ? tdl_now_ns() : 0;
    layer->run(layer, job);
    if (walk->stage_ns != NULL)
      walk->stage_ns[index] += tdl_now_ns() - start;
  }
}

static void run_chain(const TdlStep *step, const TdlShare *share) {
  const Chain *chain = (const Chain *)step;
  const int last = chain->n_links - 1, height = chain->links[last].height;
  const gboolean within_rows = last == 0 && chain->links[0].layer->splits_within_rows;
  Walk walk;
  walk.chain = chain;
  walk.stage_ns = share->stage_ns;

  for (int image = 0; image < chain->output.shape.dims[0]; image++) {
    TdlRows rows = rows_of(&chain->input, image, share->buffers);
    for (int i = 0; i <= last; i++) {
      const Link *link = &chain->links[i];
      TdlLayerJob *job = &walk.jobs[i];
      *job = (TdlLayerJob){.input = rows,
                           .part = within_rows ? share->part : 0,
                           .parts = within_rows ? share->parts : 1,
                           .scratch = share->scratch};
      if (link->has_residual)
        job->residual = rows_of(&link->residual, image, share->buffers);
      if (link->has_quant)
        job->input_quant = (const float *)tdl_view_data(&link->quant, share->buffers);
      rows = link->output;
      rows.data = share->scratch + link->ring_offset;
      job->output = i < last ? rows : rows_of(&chain->output, image, share->buffers);
    }
    if (within_rows)
      make_rows(&walk, last, 0, height);
    else
      make_rows(&walk, last, tdl_share_start(height, share->part, share->parts),
                tdl_share_start(height, share->part + 1, share->parts));
  }
}

static void free_layer(TdlLayer *layer) {
  if (layer->clear != NULL)
    layer->clear(layer);
  g_free(layer->kernel);
  g_free(layer);
}

static void clear_chain(TdlStep *step) {
  Chain *chain = (Chain *)step;
  for (int i = 0; i < chain->n_links; i++)
    free_layer(chain->links[i].layer);
}

/* The layers share the start of the scratch, and the rings follow. */
static void lay_out_scratch(Chain *chain) {
  guint64 bytes = 0;
  for (int i = 0; i < chain->n_links; i++)
    bytes = MAX(bytes, chain->links[i].layer->scratch_bytes);
  for (int i = 0; i < chain->n_links; i++) {
    Link *link = &chain->links[i];
    const int width = (int)(link->output.row_stride / link->output.pixel_stride);
    link->band = chain->n_links == 1     ? link->height
                 : link->layer->band > 0 ? link->layer->band
                                         : tdl_divide_up(BAND_PIXELS, MAX(width, 1));
    if (i == 0)
      continue;
    Link *before = link - 1;
    before->output.ring =
        MIN((link->band - 1) * link->layer->stride + link->layer->extent, before->height);
    before->ring_offset = tdl_align_up((gsize)bytes);
    /* With 32 bits the sum stops where the plan of the memory will refuse it. */
    bytes = MIN(before->ring_offset + (guint64)before->output.ring * before->output.row_stride,
                G_MAXSSIZE);
  }
  chain->step.scratch_bytes = (gsize)bytes;
}

/* The last step, if it is a chain that should feed this layer through a ring. */
static Chain *chain_to_extend(const TdlBuilder *builder, const TdlView *input,
                              const TdlLayer *layer) {
  const GPtrArray *steps = builder->program->steps;
  Chain *chain = steps->len > 0 ? steps->pdata[steps->len - 1] : NULL;
  const TdlValue *value = builder->node->inputs[0];
  if (chain == NULL || chain->step.run != run_chain || chain->result != value ||
      tdl_value_only_user(value) == NULL || !tdl_view_equal(&chain->output, input))
    return NULL;
  const gsize image_bytes = tdl_view_bytes(input) / input->shape.dims[0];
  return layer->extent > 0 && chain->links[0].layer->band != TDL_ALL_ROWS &&
                 chain->n_links < TDL_MAX_STAGES && image_bytes >= LARGE_IMAGE_BYTES &&
                 chain->weight_bytes + layer->weight_bytes <= MOST_CHAIN_WEIGHT_BYTES
             ? chain
             : NULL;
}

/* Whether the last link finds each element of its residual where it could put the sum, and nothing
 * else in the chain reads that buffer. */
static gboolean adds_in_place(const Chain *chain) {
  const Link *last = &chain->links[chain->n_links - 1];
  TdlView place = last->residual;
  place.buffer = chain->output.buffer;
  if (!last->has_residual || !last->layer->adds_in_place || !tdl_view_equal(&place, &chain->output))
    return FALSE;
  for (const Link *link = chain->links; link <= last; link++)
    if ((link < last && link->has_residual && link->residual.buffer == last->residual.buffer) ||
        link->has_quant)
      return FALSE;
  return chain->input.buffer != last->residual.buffer;
}

/* Gives the layer the node after it, if it can do that too. Returns the value that it writes. */
static const TdlValue *take_follower(TdlBuilder *builder, const TdlLayerKind *kind,
                                     TdlLayerSpec *spec) {
  const TdlValue *result = spec->node->outputs[0];
  const TdlNode *user = tdl_value_only_user(result);
  if (user == NULL || kind->takes_follower == NULL || !kind->takes_follower(spec->node, user))
    return result;
  const TdlView place = tdl_builder_view(builder, user->outputs[0]);
  if (!tdl_view_is_image(&place) || (user->op != TDL_OP_LOOKUP && !tdl_view_is_row_major(&place)))
    return result;
  spec->follower = user;
  builder->slots[user->outputs[0]->id].written = TRUE;
  return user->outputs[0];
}

void tdl_add_layer_steps(TdlBuilder *builder) {
  const TdlNode *node = builder->node;
  const TdlView input = tdl_builder_image(builder, node->inputs[0]);
  TdlLayerSpec spec = {node, strides_of(&input), .memory_price = builder->memory_price};
  Link link = {.has_residual = tdl_node_input(node, 3) != NULL};
  if (link.has_residual) {
    link.residual = tdl_builder_image(builder, node->inputs[3]);
    spec.residual = strides_of(&link.residual);
  }
  link.has_quant = tdl_node_input(node, TDL_COMPUTED_QUANT) != NULL;
  if (link.has_quant)
    link.quant = tdl_builder_row_major(builder, node->inputs[TDL_COMPUTED_QUANT]);
  const TdlLayerKind *kind = tdl_quickest_layer_kind(&builder->program->kernels, &spec);
  const TdlValue *result = take_follower(builder, kind, &spec);
  const TdlView output = tdl_builder_view(builder, result);
  link.output = spec.output = strides_of(&output);
  link.height = output.shape.dims[2];
  link.layer = kind->build(builder, &spec);
  if (link.layer == NULL)
    return;

  Chain *chain = chain_to_extend(builder, &input, link.layer);
  const gboolean extends = chain != NULL;
  if (extends) {
    /* Its only writer and its only reader now use the ring. */
    g_array_index(builder->program->buffers, TdlBuffer, input.buffer).lifetime.first_step = -1;
  } else {
    chain = tdl_builder_add_step(builder, sizeof *chain, run_chain);
    chain->step.clear = clear_chain;
    chain->input = input;
  }
  chain->output = output;
  chain->result = result;
  chain->links[chain->n_links++] = link;
  chain->weight_bytes += link.layer->weight_bytes;
  lay_out_scratch(chain);
  chain->step.in_place.written = output.buffer;
  chain->step.in_place.read = adds_in_place(chain) ? link.residual.buffer : output.buffer;

  TdlStage *stage = tdl_builder_add_stage(builder, "%s", link.layer->kernel);
  stage->arithmetic = link.layer->arithmetic;
  stage->macs = tdl_node_macs(node);
  stage->bytes = link.layer->weight_bytes;
  if (extends)
    stage->bytes += tdl_view_bytes(&input);
  else
    tdl_builder_use(builder, &input);
  if (link.has_residual)
    tdl_builder_use(builder, &link.residual);
  if (link.has_quant)
    tdl_builder_use(builder, &link.quant);
  tdl_builder_use(builder, &output);
}
