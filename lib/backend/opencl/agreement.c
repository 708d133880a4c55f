/* Runs two seeded inputs launch by launch, and compares every value that is stored. The host
 * computes each from the device's own earlier values. So rounding never adds up, a tie that falls
 * the other way changes nothing after it, and a fault shows even if the outputs would hide it. */
#include "backend/opencl/agreement.h"

#include <math.h>
#include <string.h>

#include "backend/opencl/bounds.h"
#include "graph/copy.h"

#define INPUTS 2
/* A GPU runs its largest batch, as far as so many multiply-adds go. Any other device is slow. */
#define MOST_BATCH_MACS 1e11
#define LEAST_BATCH 2
/* Wider integers are indices and sizes. */
#define MOST_INDEX 16

/* A frame of a context's arena. The first context runs a batch, and the second one frame. Lane 0
 * has the first input, and all others the second. */
typedef struct {
  guint context, frame;
} Lane;

typedef struct {
  TdlClExecutable *self;
  const TdlGraph *graph;
  guint batch;
  guint launched;
  GRand *rand;
  TdlClBounds *bounds[INPUTS]; /* By value id. */
  guint *uses;                 /* By value id, the reads that are yet to be checked. */
  GPtrArray *fused;            /* The nodes that have no bounds yet, in order. */
  GPtrArray *ports[INPUTS];    /* What the arena held at each port. */
  gboolean was_patched;        /* So a job would give other outputs. */
  gboolean is_wrong;
} Check;

static guint count_lanes(const Check *check) {
  return check->batch + 1;
}

static Lane lane_at(const Check *check, guint index) {
  return index < check->batch ? (Lane){0, index} : (Lane){1, 0};
}

/* The device's side. */

/* The bytes of a frame that a view's elements lie in. */
typedef struct {
  gsize offset, bytes;
  gsize origin; /* Of the first element, within them. */
} Span;

static Span span_of(const TdlView *view) {
  gssize before = 0, after = 0;
  for (int axis = 0; axis < view->shape.rank; axis++) {
    const gssize reach = view->strides[axis] * (view->shape.dims[axis] - 1) * view->element_size;
    before -= MIN(reach, 0);
    after += MAX(reach, 0);
  }
  const gsize bytes = tdl_view_bytes(view) > 0 ? (gsize)(before + after + view->element_size) : 0;
  return (Span){(gsize)(view->offset - before), bytes, (gsize)before};
}

static gboolean transfer(const Check *check, Lane lane, Span span, void *memory, gboolean upload,
                         GError **error) {
  const TdlClLibrary *cl = check->self->cl;
  const TdlClContext *context = &check->self->contexts[lane.context];
  const gsize offset = lane.frame * check->self->code->frame_bytes + span.offset;
  if (span.bytes == 0)
    return TRUE;
  return upload ? tdl_cl_check(cl->clEnqueueWriteBuffer(context->queue, context->arena, CL_TRUE,
                                                        offset, span.bytes, memory, 0, NULL, NULL),
                               "clEnqueueWriteBuffer", error)
                : tdl_cl_check(cl->clEnqueueReadBuffer(context->queue, context->arena, CL_TRUE,
                                                       offset, span.bytes, memory, 0, NULL, NULL),
                               "clEnqueueReadBuffer", error);
}

static gboolean is_stored_as_half(const TdlClStored *stored) {
  return stored->value->type.dtype == TDL_F32 && stored->view.element_size == 2;
}

/* Returns the elements in row-major order and in the value's type. */
static void *read_value(const Check *check, Lane lane, const TdlClStored *stored, GError **error) {
  const TdlView *view = &stored->view;
  const Span span = span_of(view);
  g_autofree guint8 *memory = tdl_try_alloc(span.bytes + 1, 1, error);
  g_autofree void *data = memory != NULL ? tdl_cl_new_tensor(stored->value, NULL, error) : NULL;
  if (data == NULL || !transfer(check, lane, span, memory, FALSE, error))
    return NULL;
  gssize strides[TDL_MAX_RANK];
  tdl_shape_strides(&view->shape, strides);
  tdl_copy_strided(&view->shape, view->element_size, memory + span.origin, view->strides, data,
                   strides);
  for (gsize i = is_stored_as_half(stored) ? tdl_shape_count(&view->shape) : 0; i-- > 0;) {
    guint16 half;
    memcpy(&half, (guint8 *)data + i * sizeof half, sizeof half);
    ((float *)data)[i] = tdl_half_to_float(half);
  }
  return g_steal_pointer(&data);
}

/* Other values may lie between its elements. */
static gboolean write_value(const Check *check, Lane lane, const TdlClStored *stored,
                            const void *data, GError **error) {
  const TdlView *view = &stored->view;
  const Span span = span_of(view);
  g_autofree guint8 *memory = tdl_try_alloc(span.bytes + 1, 1, error);
  g_autofree guint16 *halves =
      memory != NULL ? tdl_cl_new_tensor(stored->value, NULL, error) : NULL;
  if (halves == NULL ||
      (span.bytes > tdl_view_bytes(view) && !transfer(check, lane, span, memory, FALSE, error)))
    return FALSE;
  for (gsize i = 0; is_stored_as_half(stored) && i < tdl_shape_count(&view->shape); i++)
    halves[i] = tdl_float_to_half(((const float *)data)[i]);
  gssize strides[TDL_MAX_RANK];
  tdl_shape_strides(&view->shape, strides);
  tdl_copy_strided(&view->shape, view->element_size, is_stored_as_half(stored) ? halves : data,
                   strides, memory + span.origin, view->strides);
  return transfer(check, lane, span, memory, TRUE, error);
}

static gboolean launch_until(Check *check, guint end, GError **error) {
  const TdlClLibrary *cl = check->self->cl;
  for (; check->launched < end; check->launched++) {
    const TdlClLaunch *launch = tdl_cl_launch_at(check->self, check->launched);
    for (guint c = 0; c < TDL_CL_CONTEXTS; c++) {
      const TdlClContext *context = &check->self->contexts[c];
      const size_t global[] = {launch->groups * launch->group_size, c == 0 ? check->batch : 1};
      const size_t local[] = {launch->group_size, 1};
      cl_event event;
      if (!tdl_cl_check(cl->clEnqueueNDRangeKernel(context->queue,
                                                   context->kernels[check->launched], 2, NULL,
                                                   global, local, 0, NULL, &event),
                        "clEnqueueNDRangeKernel", error))
        return FALSE;
      /* A kernel that failed says nothing about the driver's arithmetic. */
      const cl_int status = cl->clWaitForEvents(1, &event);
      cl->clReleaseEvent(event);
      if (!tdl_cl_check(status, "clWaitForEvents", error))
        return FALSE;
    }
  }
  return TRUE;
}

static TdlClStored port_at(const Check *check, guint index) {
  const TdlGraph *graph = check->graph;
  const TdlClPort *place = &g_array_index(check->self->code->ports, TdlClPort, index);
  const TdlValue *value =
      index < graph->inputs->len
          ? graph->inputs->pdata[index]
          : g_array_index(graph->outputs, TdlOutput, index - graph->inputs->len).value;
  TdlView view = tdl_view_dense(&place->port.type, TDL_ORDER_ROW_MAJOR, 0);
  view.offset = (gssize)place->offset;
  memcpy(view.strides, place->port.strides, sizeof view.strides);
  return (TdlClStored){value, view, check->self->code->launches->len};
}

/* The host's side. */

static double noise(const Check *check, const TdlType *type) {
  if (tdl_dtype_is_float(type->dtype))
    return g_rand_double_range(check->rand, -1, 1);
  if (type->dtype == TDL_BOOL)
    return g_rand_boolean(check->rand);
  if (tdl_dtype_size(type->dtype) > 2)
    return g_rand_int_range(check->rand, 0, MOST_INDEX);
  return g_rand_int_range(check->rand, (gint32)tdl_dtype_min(type->dtype),
                          (gint32)tdl_dtype_max(type->dtype) + 1);
}

/* NaN and infinity would spread until nothing is left to compare, and devices differ in whether
 * they see denormal numbers. Returns whether it changed any. */
static gboolean make_ordinary(const Check *check, const TdlClStored *stored, float *data) {
  const TdlType *type = &stored->value->type;
  gboolean changed = FALSE;
  for (gsize i = 0, count = type->dtype == TDL_F32 ? tdl_shape_count(&type->shape) : 0; i < count;
       i++) {
    if (isnormal(data[i]) || data[i] == 0)
      continue;
    data[i] =
        isfinite(data[i]) ? 0 : tdl_half_to_float(tdl_float_to_half((float)noise(check, type)));
    changed = TRUE;
  }
  return changed;
}

static void release(Check *check, const TdlValue *value) {
  for (guint i = 0; i < INPUTS && check->uses[value->id] == 0; i++)
    tdl_cl_bounds_clear(&check->bounds[i][value->id]);
}

static void release_operands(Check *check, const GPtrArray *nodes) {
  for (guint n = 0; n < nodes->len; n++) {
    const TdlNode *node = nodes->pdata[n];
    for (guint i = 0; i < node->n_inputs; i++) {
      if (node->inputs[i] == NULL)
        continue;
      check->uses[node->inputs[i]->id]--;
      release(check, node->inputs[i]);
    }
  }
}

/* Takes, in order, the nodes without bounds that `last` depends on, and itself. */
static GPtrArray *take_piece(Check *check, const TdlNode *last) {
  GPtrArray *piece = g_ptr_array_new();
  g_autoptr(GHashTable) needed = g_hash_table_new(NULL, NULL);
  g_hash_table_add(needed, (gpointer)last);
  for (guint n = check->fused->len; n-- > 0;) {
    const TdlNode *node = check->fused->pdata[n];
    if (!g_hash_table_contains(needed, node))
      continue;
    g_ptr_array_insert(piece, 0, g_ptr_array_remove_index(check->fused, n));
    for (guint i = 0; i < node->n_inputs; i++)
      if (node->inputs[i] != NULL)
        g_hash_table_add(needed, node->inputs[i]->producer);
  }
  return piece;
}

static gboolean find_bounds(Check *check, const GPtrArray *piece, TdlClLook look, GError **error) {
  if (look != TDL_CL_LOOK_QUICK && piece->len > 0)
    g_debug("looking closer at \"%s\"", ((const TdlNode *)piece->pdata[0])->name);
  const TdlClRounding rounding = {check->self->code->has_halves, look};
  for (guint n = 0; n < piece->len; n++)
    if (!tdl_cl_bounds_find(check->graph, piece->pdata[n], rounding, check->bounds, INPUTS, error))
      return FALSE;
  return TRUE;
}

/* Comparing. */

static void report(Check *check, const TdlClStored *stored, guint lane, const void *data,
                   gsize index, GError **error) {
  const TdlValue *value = stored->value;
  const TdlDType dtype = value->type.dtype;
  const char *kernel =
      stored->launches > 0 ? tdl_cl_launch_at(check->self, stored->launches - 1)->kernel : "copy";
  g_autofree char *layer = g_utf8_make_valid(value->producer ? value->producer->name : "", -1);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
              "kernel %s gives %g for element %zu of layer \"%s\" in frame %u, where cpu gives %g",
              kernel, tdl_cl_element(dtype, data, index), index, layer, lane_at(check, lane).frame,
              tdl_cl_element(dtype, check->bounds[MIN(lane, 1)][value->id].middle, index));
  check->is_wrong = TRUE;
}

/* Reads every lane. An entry is NULL if it is the same as lane 1's. */
static GPtrArray *read_lanes(const Check *check, const TdlClStored *stored, GError **error) {
  g_autoptr(GPtrArray) lanes = g_ptr_array_new_with_free_func(g_free);
  for (guint i = 0; i < count_lanes(check); i++) {
    void *data = read_value(check, lane_at(check, i), stored, error);
    if (data == NULL)
      return NULL;
    if (i > 1 && memcmp(data, lanes->pdata[1], tdl_type_bytes(&stored->value->type)) == 0)
      g_clear_pointer(&data, g_free);
    g_ptr_array_add(lanes, data);
  }
  return g_steal_pointer(&lanes);
}

/* Returns FALSE, with where, if an element is out of bounds. */
static gboolean is_in_bounds(const Check *check, const TdlClStored *stored, const GPtrArray *lanes,
                             guint *lane, gssize *index) {
  for (*lane = 0; *lane < lanes->len; ++*lane) {
    if (lanes->pdata[*lane] == NULL)
      continue;
    *index =
        tdl_cl_bounds_check(&check->bounds[MIN(*lane, 1)][stored->value->id], &stored->value->type,
                            lanes->pdata[*lane], is_stored_as_half(stored));
    if (*index >= 0)
      return FALSE;
  }
  return TRUE;
}

/* Reads and clears each context's flag. */
static gboolean take_overflows(const Check *check, gboolean *overflowed, GError **error) {
  const Span span = {check->self->code->overflow_offset, sizeof(cl_int)};
  *overflowed = FALSE;
  for (guint c = 0; c < TDL_CL_CONTEXTS && check->self->code->has_halves; c++) {
    cl_int flag;
    if (!transfer(check, (Lane){c}, span, &flag, FALSE, error) ||
        (flag != 0 && !transfer(check, (Lane){c}, span, &(cl_int){0}, TRUE, error)))
      return FALSE;
    *overflowed |= flag != 0;
  }
  return TRUE;
}

/* Returns what read_lanes() does, if that is right. */
static GPtrArray *compare(Check *check, const TdlClStored *stored, const GPtrArray *piece,
                          GError **error) {
  g_autoptr(GPtrArray) lanes =
      launch_until(check, stored->launches, error) ? read_lanes(check, stored, error) : NULL;
  gboolean overflowed;
  if (lanes == NULL || !take_overflows(check, &overflowed, error))
    return NULL;
  guint lane;
  gssize index;
  /* A job in which a float16 overflows gives the CPU's results, whatever these are. */
  for (TdlClLook look = TDL_CL_LOOK_QUICK;
       !overflowed && !is_in_bounds(check, stored, lanes, &lane, &index);) {
    if (look == TDL_CL_LOOK_REFERENCE) {
      report(check, stored, lane, lanes->pdata[lane], (gsize)index, error);
      return NULL;
    }
    if (!find_bounds(check, piece, ++look, error))
      return NULL;
  }
  return g_steal_pointer(&lanes);
}

/* From here on the host and every lane have the same value. */
static gboolean adopt(Check *check, const TdlClStored *stored, GPtrArray *lanes, GError **error) {
  gboolean changed[INPUTS];
  for (guint i = 0; i < INPUTS; i++) {
    TdlClBounds *bounds = &check->bounds[i][stored->value->id];
    tdl_cl_bounds_clear(bounds);
    bounds->middle = g_steal_pointer(&lanes->pdata[i]);
    changed[i] = make_ordinary(check, stored, bounds->middle);
  }
  for (guint i = 0; i < lanes->len; i++) {
    if (!changed[MIN(i, 1)] && lanes->pdata[i] == NULL)
      continue;
    check->was_patched = TRUE;
    if (!write_value(check, lane_at(check, i), stored,
                     check->bounds[MIN(i, 1)][stored->value->id].middle, error))
      return FALSE;
  }
  return TRUE;
}

/* `stored` are those of the node's outputs that can be read. */
static gboolean check_node(Check *check, const TdlNode *node, const TdlClStored *stored,
                           guint count, GError **error) {
  g_autoptr(GPtrArray) piece = take_piece(check, node);
  g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  if (!find_bounds(check, piece, TDL_CL_LOOK_QUICK, error))
    return FALSE;
  for (guint i = 0; i < count; i++) {
    GPtrArray *lanes = compare(check, &stored[i], piece, error);
    if (lanes == NULL)
      return FALSE;
    g_ptr_array_add(results, lanes);
  }
  for (guint i = 0; i < count; i++)
    if (!adopt(check, &stored[i], results->pdata[i], error))
      return FALSE;
  release_operands(check, piece);
  return TRUE;
}

/* A view of what is known need not wait for a reader, and would make its piece longer. */
static gboolean is_known_view(const Check *check, const TdlNode *node) {
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] != NULL && !tdl_value_is_constant(node->inputs[i]) &&
        check->bounds[0][node->inputs[i]->id].middle == NULL)
      return FALSE;
  return tdl_cl_only_moves(node);
}

static gboolean check_nodes(Check *check, const gint *cancelled, GError **error) {
  const GArray *all = check->self->code->stored;
  guint next = 0;
  TDL_FOR_EACH_NODE (node, check->graph) {
    if (cancelled != NULL && g_atomic_int_get(cancelled)) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "its check was cancelled");
      return FALSE;
    }
    const guint first = next;
    while (next < all->len && g_array_index(all, TdlClStored, next).value->producer == node)
      next++;
    const TdlClStored *stored = next > first ? &g_array_index(all, TdlClStored, first) : NULL;
    g_ptr_array_add(check->fused, node);
    if ((stored != NULL || is_known_view(check, node)) &&
        !check_node(check, node, stored, next - first, error))
      return FALSE;
  }
  return TRUE;
}

/* Ports. */

static gboolean keep_port(Check *check, const TdlClStored *port, GError **error) {
  const Span span = span_of(&port->view);
  for (guint i = 0; i < INPUTS; i++) {
    void *memory = tdl_aligned_alloc(span.bytes, error);
    g_ptr_array_add(check->ports[i], memory);
    if (memory == NULL || !transfer(check, lane_at(check, i), span, memory, FALSE, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean feed_input(Check *check, guint index, GError **error) {
  const TdlClStored port = port_at(check, index);
  const TdlType *type = &port.value->type;
  for (guint i = 0; i < INPUTS; i++) {
    void *data = check->bounds[i][port.value->id].middle =
        tdl_cl_new_tensor(port.value, NULL, error);
    if (data == NULL)
      return FALSE;
    for (gsize e = 0, count = tdl_shape_count(&type->shape); e < count; e++)
      tdl_cl_set_element(type->dtype, data, e, noise(check, type));
  }
  for (guint i = 0; i < count_lanes(check); i++)
    if (!write_value(check, lane_at(check, i), &port,
                     check->bounds[MIN(i, 1)][port.value->id].middle, error))
      return FALSE;
  return keep_port(check, &port, error);
}

static gboolean check_output(Check *check, guint index, GError **error) {
  const TdlClStored port = port_at(check, index);
  const TdlValue *value = port.value;
  for (guint i = 0; i < INPUTS && tdl_value_is_constant(value); i++) {
    TdlClBounds *bounds = &check->bounds[i][value->id];
    tdl_cl_bounds_clear(bounds);
    bounds->middle = tdl_cl_new_tensor(value, g_bytes_get_data(value->bytes, NULL), error);
    if (bounds->middle == NULL)
      return FALSE;
  }
  g_autoptr(GPtrArray) piece = take_piece(check, value->producer);
  g_autoptr(GPtrArray) lanes = find_bounds(check, piece, TDL_CL_LOOK_QUICK, error)
                                   ? compare(check, &port, piece, error)
                                   : NULL;
  for (guint i = INPUTS; lanes != NULL && i < lanes->len; i++)
    check->was_patched |= lanes->pdata[i] != NULL;
  return lanes != NULL && keep_port(check, &port, error);
}

/* A job does not wait between launches, and has its own transfers. Its frames are the second
 * context's, and each has the other input than that of the first context had. */
static gboolean check_job(Check *check, GError **error) {
  const TdlProgram *program = check->self->base.program;
  const guint n_in = program->n_inputs, n_out = program->n_outputs;
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(tdl_aligned_free);
  g_autofree TdlBinding *inputs = g_new0(TdlBinding, (gsize)check->batch * n_in + 1);
  g_autofree TdlBinding *outputs = g_new0(TdlBinding, (gsize)check->batch * n_out + 1);
  for (guint i = 0; i < check->batch * n_in; i++)
    inputs[i].data = check->ports[i < n_in]->pdata[i % n_in];
  for (guint i = 0; i < check->batch * n_out; i++) {
    g_ptr_array_add(memory, tdl_aligned_alloc(program->outputs[i % n_out].bytes, error));
    if ((outputs[i].data = memory->pdata[i]) == NULL)
      return FALSE;
  }
  const TdlJob job = {check->batch, inputs, outputs, .context = 1};
  if (!tdl_run_job_now(&check->self->base, job, error))
    return FALSE;
  const gboolean was_rerun = check->self->contexts[1].overflowed != 0;
  for (guint i = 0; i < check->batch * n_out && !check->is_wrong && !was_rerun; i++)
    check->is_wrong = memcmp(outputs[i].data, check->ports[i < n_out]->pdata[n_in + i % n_out],
                             program->outputs[i % n_out].bytes) != 0;
  if (check->is_wrong)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "its kernels give other results in one job than one at a time");
  return !check->is_wrong;
}

static gboolean check_all(Check *check, const gint *cancelled, GError **error) {
  const guint n_inputs = check->graph->inputs->len;
  if (!take_overflows(check, &(gboolean){FALSE}, error))
    return FALSE;
  for (guint i = 0; i < n_inputs; i++)
    if (!feed_input(check, i, error))
      return FALSE;
  if (!check_nodes(check, cancelled, error))
    return FALSE;
  for (guint i = 0; i < check->graph->outputs->len; i++)
    if (!check_output(check, n_inputs + i, error))
      return FALSE;
  return check->was_patched || check_job(check, error);
}

static guint choose_batch(const TdlClExecutable *self) {
  double macs = 1;
  for (guint i = 0; i < self->code->launches->len; i++)
    macs += (double)tdl_cl_launch_at(self, i)->macs;
  const double frames = self->device->traits.is_gpu ? MOST_BATCH_MACS / macs : 0;
  return (guint)MIN(MAX(frames, LEAST_BATCH), self->base.program->max_batch);
}

TdlVerdict tdl_cl_check_agreement(TdlClExecutable *self, const TdlGraph *graph,
                                  const gint *cancelled, GError **error) {
  const guint n_values = graph->values->len;
  g_autoptr(GRand) rand = g_rand_new_with_seed(1);
  g_autofree guint *uses = g_new(guint, n_values + 1);
  g_autoptr(GPtrArray) fused = g_ptr_array_new();
  Check check = {self, graph, choose_batch(self), .rand = rand, .uses = uses, .fused = fused};
  for (guint i = 0; i < n_values; i++) {
    const TdlValue *value = graph->values->pdata[i];
    uses[i] = value->users->len + value->output_uses;
  }
  for (guint i = 0; i < INPUTS; i++) {
    check.bounds[i] = g_new0(TdlClBounds, n_values + 1);
    check.ports[i] = g_ptr_array_new_with_free_func(tdl_aligned_free);
  }
  const gboolean agrees = check_all(&check, cancelled, error);
  for (guint i = 0; i < INPUTS; i++) {
    for (guint id = 0; id < n_values; id++)
      tdl_cl_bounds_clear(&check.bounds[i][id]);
    g_free(check.bounds[i]);
    g_ptr_array_unref(check.ports[i]);
  }
  return agrees ? TDL_VERDICT_RIGHT : check.is_wrong ? TDL_VERDICT_WRONG : TDL_VERDICT_NONE;
}
