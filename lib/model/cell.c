#include "model/cell.h"

#include <math.h>

/* A size goes through a few nodes at most, and a picture through many. */
#define MAX_SIZE_NODES 64
/* Inputs of sizes and scales hold no more numbers than this. */
#define MAX_SIZE_COUNT 3

TdlValueCell tdl_value_cell(const TdlValue *value, gsize index) {
  TdlValueCell cell = {value};
  for (int axis = value->type.shape.rank - 1; axis >= 0; axis--) {
    const int size = MAX(value->type.shape.dims[axis], 1);
    cell.at[axis] = (int)(index % size);
    index /= size;
  }
  return cell;
}

gsize tdl_cell_index(const TdlValueCell *cell) {
  gsize index = 0;
  for (int axis = 0; axis < cell->value->type.shape.rank; axis++)
    index = index * cell->value->type.shape.dims[axis] + cell->at[axis];
  return index;
}

const TdlValue *tdl_as_constant(const TdlValue *value) {
  if (value->producer != NULL && value->producer->op == TDL_OP_DEQUANTIZE)
    value = value->producer->inputs[0];
  return tdl_value_is_constant(value) ? value : NULL;
}

TdlValueCell tdl_cell_in(const TdlValueCell *cell, const TdlValue *input) {
  TdlValueCell source = {input};
  const int added = cell->value->type.shape.rank - input->type.shape.rank;
  for (int axis = 0; axis < input->type.shape.rank; axis++)
    source.at[axis] = input->type.shape.dims[axis] == 1 ? 0 : cell->at[axis + added];
  return source;
}

static TdlValueCell before_concat(TdlValueCell cell, const TdlNode *node) {
  const int axis = node->attrs.axis;
  guint part = 0;
  for (; part + 1 < node->n_inputs && cell.at[axis] >= node->inputs[part]->type.shape.dims[axis];
       part++)
    cell.at[axis] -= node->inputs[part]->type.shape.dims[axis];
  cell.value = node->inputs[part];
  return cell;
}

static gboolean follows_picture(const TdlValue *value, int *budget) {
  const TdlNode *node = value->producer;
  if (node == NULL)
    return !tdl_value_is_constant(value) &&
           (value->type.shape.rank > 2 || tdl_shape_count(&value->type.shape) > MAX_SIZE_COUNT);
  if (--*budget < 0)
    return TRUE;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] != NULL && follows_picture(node->inputs[i], budget))
      return TRUE;
  return FALSE;
}

gboolean tdl_follows_picture(const TdlValue *value) {
  return follows_picture(value, &(int){MAX_SIZE_NODES});
}

/* What a tensor of indices holds for an axis of this size. fmax() drops an outline's NaN. */
static int index_in(const TdlValue *indices, gsize place, int size) {
  const double index = tdl_value_is_constant(indices) ? tdl_value_real(indices, place) : 0;
  return (int)fmin(fmax(index < 0 ? index + size : index, 0), size - 1);
}

static TdlValueCell before_gather(const TdlValueCell *cell, const TdlNode *node) {
  TdlValueCell source = {node->inputs[0]}, index = {node->inputs[1]};
  const int axis = node->attrs.gather.axis, batch = node->attrs.gather.batch_dims;
  const int picked = index.value->type.shape.rank - batch;
  for (int i = 0; i < batch + picked; i++)
    index.at[i] = cell->at[i < batch ? i : axis + i - batch];
  for (int i = 0; i < source.value->type.shape.rank; i++)
    source.at[i] = i == axis ? index_in(index.value, tdl_cell_index(&index),
                                        source.value->type.shape.dims[axis])
                             : cell->at[i < axis ? i : i + picked - 1];
  return source;
}

static TdlValueCell before_gather_nd(const TdlValueCell *cell, const TdlNode *node) {
  TdlValueCell source = {node->inputs[0]}, index = {node->inputs[1]};
  const int last = index.value->type.shape.rank - 1, batch = node->attrs.gather.batch_dims;
  const int depth = index.value->type.shape.dims[last];
  for (int i = 0; i < last; i++)
    index.at[i] = cell->at[i];
  for (int i = 0; i < source.value->type.shape.rank; i++)
    if (i < batch || i >= batch + depth)
      source.at[i] = cell->at[i < batch ? i : last + i - batch - depth];
    else
      source.at[i] = index_in(index.value, tdl_cell_index(&index) + i - batch,
                              source.value->type.shape.dims[i]);
  return source;
}

/* An assignment to part of a tensor, such as `boxes[:, :2] += grid`, is exported as a scatter. */
static TdlValueCell before_scatter(const TdlValueCell *cell, const TdlNode *node) {
  const TdlValue *indices = node->inputs[1], *updates = node->inputs[2];
  const TdlShape *shape = &cell->value->type.shape;
  const int depth = indices->type.shape.dims[indices->type.shape.rank - 1];
  const gsize count = depth > 0 ? tdl_shape_count(&indices->type.shape) / depth : 0;
  /* Computed indices all count as 0, so the first entry says as much as any. */
  const gsize searched = tdl_value_is_constant(indices) ? count : MIN(count, 1);
  for (gsize entry = 0; entry < searched; entry++) {
    int axis = 0;
    while (axis < depth &&
           index_in(indices, entry * depth + axis, shape->dims[axis]) == cell->at[axis])
      axis++;
    if (axis == depth) {
      const gsize block = tdl_shape_count(&updates->type.shape) / count;
      return tdl_value_cell(updates, entry * block + tdl_cell_index(cell) % block);
    }
  }
  return tdl_value_is_constant(indices) ? tdl_cell_in(cell, node->inputs[0]) : (TdlValueCell){NULL};
}

static TdlValueCell before_move(const TdlValueCell *cell, const TdlNode *node) {
  TdlValueCell source = *cell;
  source.value = node->inputs[0];
  const int rank = cell->value->type.shape.rank, *sizes = source.value->type.shape.dims;
  switch (node->op) {
  case TDL_OP_CAST:
  case TDL_OP_QUANTIZE:
  case TDL_OP_DEQUANTIZE:
  case TDL_OP_REINTERPRET:
  case TDL_OP_EXPAND:
    return tdl_cell_in(cell, source.value);
  case TDL_OP_WHERE:
    return tdl_cell_in(cell, node->inputs[tdl_follows_picture(node->inputs[1]) ? 1 : 2]);
  case TDL_OP_RESHAPE:
    return tdl_value_cell(source.value, tdl_cell_index(cell));
  case TDL_OP_CONCAT:
    return before_concat(*cell, node);
  case TDL_OP_TRANSPOSE:
    for (int axis = 0; axis < rank; axis++)
      source.at[node->attrs.perm[axis]] = cell->at[axis];
    return source;
  case TDL_OP_SLICE:
    for (int axis = 0; axis < rank; axis++)
      source.at[axis] =
          node->attrs.slice.start[axis] + cell->at[axis] * node->attrs.slice.step[axis];
    return source;
  case TDL_OP_PAD:
    for (int axis = 0; axis < rank; axis++)
      source.at[axis] = CLAMP(cell->at[axis] - node->attrs.pad.before[axis], 0, sizes[axis] - 1);
    return source;
  case TDL_OP_RESIZE: /* Any cell of the same channel will do. */
    return (TdlValueCell){source.value, {0, cell->at[1]}};
  case TDL_OP_GATHER:
    return before_gather(cell, node);
  case TDL_OP_GATHER_ELEMENTS:
    source.at[node->attrs.axis] =
        index_in(node->inputs[1], tdl_cell_index(cell), sizes[node->attrs.axis]);
    return source;
  case TDL_OP_GATHER_ND:
    return before_gather_nd(cell, node);
  case TDL_OP_SCATTER_ND:
    return before_scatter(cell, node);
  case TDL_OP_TOP_K:
    return cell->value == node->outputs[0] ? source : (TdlValueCell){NULL};
  case TDL_OP_REDUCE:
    return node->attrs.reduce.kind == TDL_REDUCE_MAX ? source : (TdlValueCell){NULL};
  default:
    return (TdlValueCell){NULL};
  }
}

TdlValueCell tdl_cell_source(const TdlValueCell *cell) {
  const TdlNode *node = cell->value->producer;
  const TdlValueCell source = node != NULL ? before_move(cell, node) : (TdlValueCell){NULL};
  return source.value != NULL && tdl_shape_count(&source.value->type.shape) > 0
             ? source
             : (TdlValueCell){NULL};
}
