/* The partitioner. Each node gets the earliest stage that is not before those of its inputs, where
 * even stages are the host's and odd ones the accelerator's. Data then only flows forwards, so
 * the stages can be layer groups without forming a cycle. */
#include "compile/plan.h"

/* A group that spares the host less than this share of the model is not worth two transfers. */
#define LEAST_SHARE 0.02

/* What is known about a node, kept at the id of each of its outputs; and about a model's input. */
typedef struct {
  gboolean offloaded;
  /* It only dequantises weights, so every group that reads it gets a copy. */
  gboolean follows_users;
  guint stage;
  gboolean has_source;
  TdlSource source;
  int seen_by; /* One more than the index of the last group that it was added to. */
} Place;

typedef struct {
  TdlGraph *graph;
  const TdlBackend *backend, *host;
  Place *places;
  guint n_stages;
} Partitioner;

static Place *place_of(const Partitioner *self, const TdlNode *node) {
  return &self->places[node->outputs[0]->id];
}

static gboolean lower(TdlGraph *graph, const TdlBackend *backend, GError **error) {
  if (backend->wants_lowered == NULL)
    return TRUE;
  for (TdlNode *node = graph->first, *next; node != NULL; node = next) {
    next = node->next;
    if (backend->wants_lowered(graph, node))
      tdl_graph_lower_node(graph, node);
  }
  if (!tdl_graph_check(graph, error))
    return FALSE;
  tdl_graph_prune(graph);
  return TRUE;
}

static const TdlNode *first_refused(const TdlGraph *graph, const TdlBackend *backend) {
  TDL_FOR_EACH_NODE (node, graph)
    if (backend->refuses(graph, node) != NULL)
      return node;
  return NULL;
}

static gboolean reads_only_constants(const TdlNode *node) {
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] != NULL && !tdl_value_is_constant(node->inputs[i]))
      return FALSE;
  return node->n_outputs == 1 && node->outputs[0]->output_uses == 0;
}

static void offer_nodes(Partitioner *self) {
  TDL_FOR_EACH_NODE (node, self->graph) {
    Place *place = place_of(self, node);
    const gboolean taken = self->backend->refuses(self->graph, node) == NULL;
    place->follows_users = taken && reads_only_constants(node);
    place->offloaded = taken && !place->follows_users;
  }
}

static void assign_stages(Partitioner *self) {
  self->n_stages = 0;
  TDL_FOR_EACH_NODE (node, self->graph) {
    guint stage = 0;
    for (guint i = 0; i < node->n_inputs; i++)
      if (node->inputs[i] != NULL && node->inputs[i]->producer != NULL)
        stage = MAX(stage, place_of(self, node->inputs[i]->producer)->stage);
    Place *place = place_of(self, node);
    place->stage = stage + (stage % 2 != (place->offloaded ? 1 : 0));
    self->n_stages = MAX(self->n_stages, place->stage + 1);
  }
}

static gint compare_worth(gconstpointer a, gconstpointer b, gpointer worth) {
  const double first = ((double *)worth)[*(const guint *)a];
  const double second = ((double *)worth)[*(const guint *)b];
  return (first < second) - (first > second);
}

/* Keeps the stages that spare the host most, as many as a device holds, and gives the host the
 * others. Returns FALSE if none is kept. */
static gboolean keep_best_stages(Partitioner *self) {
  g_autofree double *worth = g_new0(double, self->n_stages);
  double total = 0;
  TDL_FOR_EACH_NODE (node, self->graph) {
    const double seconds =
        place_of(self, node)->follows_users ? 0 : self->host->cost(self->graph, node);
    worth[place_of(self, node)->stage] += seconds;
    total += seconds;
  }
  g_autoptr(GArray) best = g_array_new(FALSE, FALSE, sizeof(guint));
  for (guint stage = 1; stage < self->n_stages; stage += 2)
    if (worth[stage] >= total * LEAST_SHARE)
      g_array_append_val(best, stage);
  g_array_sort_with_data(best, compare_worth, worth);
  if (self->backend->groups_per_device > 0)
    g_array_set_size(best, MIN(best->len, self->backend->groups_per_device));

  g_autofree gboolean *kept = g_new0(gboolean, self->n_stages);
  for (guint i = 0; i < best->len; i++)
    kept[g_array_index(best, guint, i)] = TRUE;
  TDL_FOR_EACH_NODE (node, self->graph)
    place_of(self, node)->offloaded = kept[place_of(self, node)->stage];
  return best->len > 0;
}

static void add_group(TdlPlan *plan, const TdlBackend *backend, TdlGraph *graph, GArray *sources) {
  TdlGroup group = {
      .backend = backend, .graph = graph, .sources = sources, .n_nodes = graph->n_nodes};
  TDL_FOR_EACH_NODE (node, graph) {
    group.macs += tdl_node_macs(node);
    group.seconds += backend->cost(graph, node);
  }
  g_array_append_val(plan->groups, group);
}

static void add_whole_graph(TdlPlan *plan, TdlGraph *graph) {
  GArray *sources = g_array_new(FALSE, FALSE, sizeof(TdlSource));
  for (guint i = 0; i < graph->inputs->len; i++)
    g_array_append_vals(sources, &(TdlSource){TDL_MODEL_INPUT, i}, 1);
  for (guint i = 0; i < graph->outputs->len; i++)
    g_array_index(plan->outputs, TdlSource, i) = (TdlSource){0, i};
  add_group(plan, plan->backend, graph, sources);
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
  Place *place = &self->places[value->id];
  if (place->seen_by == cut->index + 1)
    return;
  place->seen_by = cut->index + 1;
  if (place->follows_users) {
    g_ptr_array_add(cut->nodes, value->producer);
  } else if (place->has_source) {
    g_ptr_array_add(cut->inputs, value);
    g_array_append_val(cut->sources, place->source);
  }
}

static TdlSource hand_out(Partitioner *self, Cut *cut, TdlValue *value) {
  const TdlSource source = {cut->index, cut->outputs->len};
  g_ptr_array_add(cut->outputs, value);
  if (value->producer != NULL) {
    self->places[value->id].has_source = TRUE;
    self->places[value->id].source = source;
  }
  return source;
}

static gboolean is_read_later(const Partitioner *self, const TdlValue *value, guint stage) {
  for (guint i = 0; i < value->users->len; i++)
    if (place_of(self, value->users->pdata[i])->stage > stage)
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
      self->places[value->id].seen_by = cut->index + 1;
      if (value->output_uses == 0 && is_read_later(self, value, cut->stage))
        hand_out(self, cut, value);
    }
  }
  /* An output that no node makes, such as a constant, passes through the host's last group. */
  const guint last_on_host = (self->n_stages - 1) / 2 * 2;
  for (guint i = 0; i < self->graph->outputs->len; i++) {
    TdlValue *value = g_array_index(self->graph->outputs, TdlOutput, i).value;
    if (cut->stage == (value->producer ? place_of(self, value->producer)->stage : last_on_host)) {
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
  const gboolean on_host = stage % 2 == 0;
  if (!tdl_graph_check(graph, error) || (on_host && !lower(graph, self->host, error)))
    return FALSE;
  add_group(plan, on_host ? self->host : self->backend, g_steal_pointer(&graph),
            g_steal_pointer(&sources));
  return TRUE;
}

static gboolean add_stages(Partitioner *self, TdlPlan *plan, GError **error) {
  for (guint i = 0; i < self->graph->inputs->len; i++) {
    const TdlValue *input = self->graph->inputs->pdata[i];
    self->places[input->id] = (Place){.has_source = TRUE, .source = {TDL_MODEL_INPUT, i}};
  }
  g_autoptr(GPtrArray) stages = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  for (guint stage = 0; stage < self->n_stages; stage++)
    g_ptr_array_add(stages, g_ptr_array_new());
  TDL_FOR_EACH_NODE (node, self->graph)
    if (!place_of(self, node)->follows_users)
      g_ptr_array_add(stages->pdata[place_of(self, node)->stage], node);

  for (guint stage = 0; stage < self->n_stages; stage++) {
    const GPtrArray *members = stages->pdata[stage];
    if (members->len > 0 && !add_stage(self, stage, members, plan, error))
      return FALSE;
  }
  return TRUE;
}

TdlPlan *tdl_partition(const TdlGraph *graph, const TdlBackend *backend, const TdlBackend *host,
                       GError **error) {
  g_autoptr(TdlPlan) plan = g_new0(TdlPlan, 1);
  plan->backend = backend;
  plan->groups = g_array_new(FALSE, FALSE, sizeof(TdlGroup));
  plan->outputs =
      g_array_set_size(g_array_new(FALSE, TRUE, sizeof(TdlSource)), graph->outputs->len);

  g_autoptr(TdlGraph) lowered = tdl_graph_copy(graph);
  if (!lower(lowered, backend, error))
    return NULL;
  const TdlNode *refused = backend->is_host ? NULL : first_refused(lowered, backend);
  if (refused == NULL) {
    add_whole_graph(plan, g_steal_pointer(&lowered));
    return g_steal_pointer(&plan);
  }

  g_autofree Place *places = g_new0(Place, lowered->values->len);
  Partitioner self = {.graph = lowered, .backend = backend, .host = host, .places = places};
  offer_nodes(&self);
  assign_stages(&self);
  if (!keep_best_stages(&self)) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED,
                "%s can run too little of this model to be of use (%s node \"%s\": %s); "
                "add %s to the devices",
                backend->kind, tdl_op_name(refused->op), refused->name,
                backend->refuses(lowered, refused), host->kind);
    return NULL;
  }
  assign_stages(&self);
  return add_stages(&self, plan, error) ? g_steal_pointer(&plan) : NULL;
}
