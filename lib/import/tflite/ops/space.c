/* Operators that trade an image's height and width for channels or for a batch. */
#include <string.h>

#include "import/tflite/layer.h"

#define MAX_BLOCK 1024

/* The operands of SPACE_TO_BATCH_ND or BATCH_TO_SPACE_ND. */
typedef struct {
  TdlValue *x;
  int block[2];
  int before[2], after[2]; /* The padding, or the cropping. */
} Blocking;

static gboolean check_block(TdlTfliteLayer *layer, int height, int width) {
  if (layer->inputs[0]->type.shape.rank != 4)
    tdl_tflite_unsupported(layer->graph, "the input must have four dimensions");
  else if (height < 1 || width < 1 || height > MAX_BLOCK || width > MAX_BLOCK)
    tdl_tflite_invalid(layer->graph, "the block size must be from 1 to %d", MAX_BLOCK);
  return layer->graph->error == NULL;
}

/* Splits the axes into `parts`, reorders those, and merges them into `merged`. Sizes that a block
 * does not divide are refused by the first reshape. */
static TdlValue *shuffle(TdlGraph *graph, TdlValue *x, TdlShape parts, const int *perm,
                         const gint64 merged[4]) {
  TdlShape shape = {4};
  for (int axis = 0; axis < 4; axis++)
    shape.dims[axis] = (int)MIN(merged[axis], G_MAXINT);
  return tdl_add_reshape(graph, tdl_add_transpose(graph, tdl_tflite_reshape(graph, x, parts), perm),
                         shape);
}

static TdlValue *translate_space_to_depth(TdlTfliteLayer *layer) {
  const int b = tdl_flat_int(layer->options, 0, 0), *in = layer->inputs[0]->type.shape.dims;
  if (!check_block(layer, b, b))
    return NULL;
  return shuffle(layer->graph, layer->inputs[0],
                 TDL_SHAPE(in[0], in[1] / b, b, in[2] / b, b, in[3]), (int[]){0, 1, 3, 2, 4, 5},
                 (gint64[]){in[0], in[1] / b, in[2] / b, (gint64)in[3] * b * b});
}

static TdlValue *translate_depth_to_space(TdlTfliteLayer *layer) {
  const int b = tdl_flat_int(layer->options, 0, 0), *in = layer->inputs[0]->type.shape.dims;
  if (!check_block(layer, b, b))
    return NULL;
  const int channels = in[3] / (b * b);
  return shuffle(layer->graph, layer->inputs[0], TDL_SHAPE(in[0], in[1], in[2], b, b, channels),
                 (int[]){0, 1, 3, 2, 4, 5},
                 (gint64[]){in[0], (gint64)in[1] * b, (gint64)in[2] * b, channels});
}

static gboolean read_blocking(TdlTfliteLayer *layer, Blocking *blocking) {
  TdlTfliteInts block, edges;
  if (!check_block(layer, 1, 1) || !tdl_tflite_ints(layer, 1, 2, &block) ||
      !tdl_tflite_ints(layer, 2, 4, &edges) || !check_block(layer, block.at[0], block.at[1]))
    return FALSE;
  for (int i = 0; i < edges.count; i++)
    if (edges.at[i] < 0)
      tdl_tflite_invalid(layer->graph, "the padding or cropping is negative");
  *blocking = (Blocking){layer->inputs[0],
                         {block.at[0], block.at[1]},
                         {edges.at[0], edges.at[2]},
                         {edges.at[1], edges.at[3]}};
  return layer->graph->error == NULL;
}

static TdlValue *translate_space_to_batch(TdlTfliteLayer *layer) {
  Blocking blocking;
  if (!read_blocking(layer, &blocking))
    return NULL;
  const TdlPadAttrs pad = {{0, blocking.before[0], blocking.before[1]},
                           {0, blocking.after[0], blocking.after[1]}};
  TdlValue *x = tdl_tflite_add(layer->graph,
                               &(TdlNodeSpec){TDL_OP_PAD, {.pad = pad}, TDL_INPUTS(blocking.x)});
  if (x == NULL)
    return NULL;
  const int *in = x->type.shape.dims, *b = blocking.block;
  const int height = in[1] / b[0], width = in[2] / b[1];
  TdlValue *y = shuffle(layer->graph, x, TDL_SHAPE(in[0], height, b[0], width, b[1], in[3]),
                        (int[]){2, 4, 0, 1, 3, 5},
                        (gint64[]){(gint64)in[0] * b[0] * b[1], height, width, in[3]});
  Blocking *record = g_new(Blocking, 1);
  *record = blocking;
  g_hash_table_insert(layer->reader->batched, y, record);
  return y;
}

/* What lies behind the transpose that made `x`, or NULL. */
static TdlValue *untransposed(const TdlValue *x) {
  return x->producer != NULL && x->producer->op == TDL_OP_TRANSPOSE ? x->producer->inputs[0] : NULL;
}

/* A plain convolution between the two operators is how old files write a dilated one. Returns
 * that, or NULL if this is something else. */
static TdlValue *as_dilated_conv(TdlTfliteLayer *layer, const Blocking *crop) {
  static const TdlWindow plain = {.stride = {1, 1}, .dilation = {1, 1}};
  const TdlNode *conv = tdl_tflite_prefers_nchw(crop->x) ? untransposed(crop->x)->producer : NULL;
  if (conv == NULL || conv->op != TDL_OP_CONV || untransposed(conv->inputs[0]) == NULL ||
      memcmp(&conv->attrs.conv.window, &plain, sizeof plain) != 0 ||
      memcmp(conv->inputs[0]->producer->attrs.perm, (int[]){0, 3, 1, 2}, 4 * sizeof(int)) != 0)
    return NULL;
  const Blocking *pad = g_hash_table_lookup(layer->reader->batched, untransposed(conv->inputs[0]));
  if (pad == NULL)
    return NULL;
  TdlNodeSpec spec = tdl_node_spec(conv);
  TdlWindow *window = &spec.attrs.conv.window;
  for (int axis = 0; axis < 2; axis++) {
    window->dilation[axis] = pad->block[axis];
    window->pad_before[axis] = pad->before[axis] - crop->before[axis];
    window->pad_after[axis] = pad->after[axis] - crop->after[axis];
    if (pad->block[axis] != crop->block[axis] || window->pad_before[axis] < 0 ||
        window->pad_after[axis] < 0)
      return NULL;
  }
  TdlValue *inputs[] = {tdl_tflite_to_nchw(layer->graph, pad->x), conv->inputs[1], conv->inputs[2]};
  spec.inputs = inputs;
  return tdl_tflite_from_nchw(layer->graph, tdl_graph_add_node(layer->graph, &spec));
}

static TdlValue *translate_batch_to_space(TdlTfliteLayer *layer) {
  Blocking crop;
  if (!read_blocking(layer, &crop))
    return NULL;
  TdlValue *y = as_dilated_conv(layer, &crop);
  if (y != NULL)
    return y;
  const int *in = crop.x->type.shape.dims, *b = crop.block, batch = in[0] / (b[0] * b[1]);
  y = shuffle(layer->graph, crop.x, TDL_SHAPE(b[0], b[1], batch, in[1], in[2], in[3]),
              (int[]){2, 3, 0, 4, 1, 5},
              (gint64[]){batch, (gint64)in[1] * b[0], (gint64)in[2] * b[1], in[3]});
  for (int axis = 0; axis < 2 && y != NULL; axis++) {
    const gint64 size = (gint64)y->type.shape.dims[1 + axis] - crop.before[axis] - crop.after[axis];
    y = tdl_add_slice(layer->graph, y, 1 + axis, crop.before[axis], (int)MAX(size, -1));
  }
  return y;
}

const TdlTfliteOperator tdl_tflite_space_operators[] = {
    {"BATCH_TO_SPACE_ND", translate_batch_to_space, 3},
    {"DEPTH_TO_SPACE", translate_depth_to_space, 1, 94},
    {"SPACE_TO_BATCH_ND", translate_space_to_batch, 3},
    {"SPACE_TO_DEPTH", translate_space_to_depth, 1, 19},
    {NULL},
};
