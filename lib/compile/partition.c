/* The partitioner's second half: cuts placed nodes into layer groups, and finds their boundaries.
 */
#include "compile/placement.h"

/* What is known about a value. */
typedef struct {
  gboolean has_source;
  TdlSource source;
  int seen_by; /* One more than the index of the last group that it was added to. */
} Edge;

typedef struct {
  const TdlNodePlacement *placement;
  const TdlGraph *graph;
  Edge *edges;      /* By id. */
  guint last_stage; /* That has nodes, on the host if it has any. */
} Partitioner;

static guint stage_of(const Partitioner *self, const TdlNode *node) {
  return tdl_place_of(self->placement, node)->stage;
}

static gboolean follows_users(const Partitioner *self, const TdlNode *node) {
  return node != NULL && tdl_place_of(self->placement, node)->follows_users;
}

static void add_whole_graph(TdlPlan *plan, const TdlBackend *backend, TdlGraph *graph) {
  GArray *sources = g_array_new(FALSE, FALSE, sizeof(TdlSource));
  for (guint i = 0; i < graph->inputs->len; i++)
    g_array_append_vals(sources, &(TdlSource){TDL_MODEL_INPUT, i}, 1);
  for (guint i = 0; i < graph->outputs->len; i++)
    g_array_index(plan->outputs, TdlSource, i) = (TdlSource){0, i};
  tdl_plan_add_group(plan, backend, graph, sources);
}

/* A group while its boundary is being found. */
typedef struct {
  int index;
  guint stage;
  GPtrArray *nodes, *inputs, *outputs;
  GArray *sources;
} Cut;

/* Makes a value readable inside the group. */
static void bring_in(Partitioner *self, Cut *cut, TdlValue *value) {
  if (value == NULL || tdl_value_is_constant(value))
    return;
  Edge *edge = &self->edges[value->id];
  if (edge->seen_by == cut->index + 1)
    return;
  edge->seen_by = cut->index + 1;
  if (follows_users(self, value->producer)) {
    g_ptr_array_add(cut->nodes, value->producer);
  } else if (edge->has_source) {
    g_ptr_array_add(cut->inputs, value);
    g_array_append_val(cut->sources, edge->source);
  }
}

static TdlSource hand_out(Partitioner *self, Cut *cut, TdlValue *value) {
  const TdlSource source = {cut->index, cut->outputs->len};
  g_ptr_array_add(cut->outputs, value);
  if (value->producer != NULL) {
    self->edges[value->id].has_source = TRUE;
    self->edges[value->id].source = source;
  }
  return source;
}

static gboolean is_read_later(const Partitioner *self, const TdlValue *value, guint stage) {
  for (guint i = 0; i < value->users->len; i++)
    if (stage_of(self, value->users->pdata[i]) > stage)
      return TRUE;
  return FALSE;
}

static void find_boundary(Partitioner *self, Cut *cut, const GPtrArray *members, TdlPlan *plan) {
  for (guint n = 0; n < members->len; n++) {
    TdlNode *node = members->pdata[n];
    for (guint i = 0; i < node->n_inputs; i++)
      bring_in(self, cut, node->inputs[i]);
    g_ptr_array_add(cut->nodes, node);
    for (guint i = 0; i < node->n_outputs; i++) {
      TdlValue *value = node->outputs[i];
      self->edges[value->id].seen_by = cut->index + 1;
      if (value->output_uses == 0 && is_read_later(self, value, cut->stage))
        hand_out(self, cut, value);
    }
  }
  /* An output that no node makes, such as a constant, passes through a last group. */
  for (guint i = 0; i < self->graph->outputs->len; i++) {
    TdlValue *value = g_array_index(self->graph->outputs, TdlOutput, i).value;
    if (cut->stage == (value->producer ? stage_of(self, value->producer) : self->last_stage)) {
      bring_in(self, cut, value);
      g_array_index(plan->outputs, TdlSource, i) = hand_out(self, cut, value);
    }
  }
}

static gboolean add_stage(Partitioner *self, guint stage, const GPtrArray *members, TdlPlan *plan,
                          GError **error) {
  g_autoptr(GPtrArray) nodes = g_ptr_array_new();
  g_autoptr(GPtrArray) inputs = g_ptr_array_new();
  g_autoptr(GPtrArray) outputs = g_ptr_array_new();
  g_autoptr(GArray) sources = g_array_new(FALSE, FALSE, sizeof(TdlSource));
  Cut cut = {(int)plan->groups->len, stage, nodes, inputs, outputs, sources};
  find_boundary(self, &cut, members, plan);

  g_autoptr(TdlGraph) graph = tdl_graph_extract(self->graph, nodes, inputs, outputs);
  if (!tdl_graph_check(graph, error))
    return FALSE;
  tdl_plan_add_group(plan, tdl_stage_backend(self->placement, stage), g_steal_pointer(&graph),
                     g_steal_pointer(&sources));
  return TRUE;
}

static guint find_last_stage(const Partitioner *self, const GPtrArray *stages) {
  guint last = 0;
  gboolean on_host = FALSE;
  for (guint stage = 0; stage < stages->len; stage++) {
    const gboolean is_host = tdl_stage_backend(self->placement, stage)->is_host;
    if (((GPtrArray *)stages->pdata[stage])->len > 0 && (is_host || !on_host)) {
      last = stage;
      on_host = is_host;
    }
  }
  return last;
}

static gboolean add_stages(Partitioner *self, TdlPlan *plan, GError **error) {
  for (guint i = 0; i < self->graph->inputs->len; i++) {
    const TdlValue *input = self->graph->inputs->pdata[i];
    self->edges[input->id] = (Edge){.has_source = TRUE, .source = {TDL_MODEL_INPUT, i}};
  }
  g_autoptr(GPtrArray) stages = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  for (guint stage = 0; stage < self->placement->n_stages; stage++)
    g_ptr_array_add(stages, g_ptr_array_new());
  TDL_FOR_EACH_NODE (node, self->graph)
    if (!follows_users(self, node))
      g_ptr_array_add(stages->pdata[stage_of(self, node)], node);
  self->last_stage = find_last_stage(self, stages);

  for (guint stage = 0; stage < stages->len; stage++) {
    const GPtrArray *members = stages->pdata[stage];
    if (members->len > 0 && !add_stage(self, stage, members, plan, error))
      return FALSE;
  }
  return TRUE;
}

TdlPlan *tdl_partition(const TdlGraph *graph, const TdlPartitionOptions *options, GError **error) {
  g_autoptr(TdlNodePlacement) placement = tdl_place_nodes(graph, options, error);
  if (placement == NULL)
    return NULL;
  g_autoptr(TdlPlan) plan = tdl_plan_new(options->host, graph->outputs->len);
  if (placement->whole != NULL) {
    add_whole_graph(plan, placement->whole, g_steal_pointer(&placement->graph));
    return g_steal_pointer(&plan);
  }
  g_autofree Edge *edges = g_new0(Edge, placement->graph->values->len);
  Partitioner self = {placement, placement->graph, edges};
  return add_stages(&self, plan, error) ? g_steal_pointer(&plan) : NULL;
}
