#include "compile/placement.h"

#include <string.h>

#define HOST 0
/* What the host takes to bring an element to another port's type and layout. */
#define CONVERSION_SECONDS 0.25e-9

static guint count_sides(const TdlNodePlacement *self) {
  return self->options->n_accelerators + 1;
}

static const TdlBackend *side_backend(const TdlNodePlacement *self, guint side) {
  return side == HOST ? self->options->host : self->options->accelerators[side - 1];
}

const TdlBackend *tdl_stage_backend(const TdlNodePlacement *self, guint stage) {
  return side_backend(self, stage % count_sides(self));
}

static gboolean may_go_to(const TdlNodePlacement *self, const TdlNode *node, guint side) {
  const char *pin = tdl_layer_map_find(self->options->pins, node);
  return pin == NULL || strcmp(pin, side_backend(self, side)->kind) == 0;
}

static gboolean lower(TdlNodePlacement *self, GError **error) {
  for (guint side = 1; side < count_sides(self); side++) {
    const TdlBackend *backend = side_backend(self, side);
    for (TdlNode *node = self->graph->first, *next; node != NULL && backend->wants_lowered != NULL;
         node = next) {
      next = node->next;
      if (may_go_to(self, node, side) && backend->wants_lowered(self->graph, node))
        tdl_graph_lower_node(self->graph, node);
    }
  }
  if (!tdl_graph_check(self->graph, error))
    return FALSE;
  tdl_graph_prune(self->graph);
  return TRUE;
}

static gboolean reads_only_constants(const TdlNode *node) {
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] != NULL && !tdl_value_is_constant(node->inputs[i]))
      return FALSE;
  return node->n_outputs == 1 && node->outputs[0]->output_uses == 0;
}

static gboolean all_take(const TdlNodePlacement *self, const TdlNode *node) {
  for (guint side = 0; side < count_sides(self); side++)
    if (tdl_backend_refuses(side_backend(self, side), self->graph, node) != NULL)
      return FALSE;
  return TRUE;
}

/* Each node goes to the first accelerator that takes it. */
static void offer_nodes(TdlNodePlacement *self) {
  TDL_FOR_EACH_NODE (node, self->graph) {
    TdlPlace *place = tdl_place_of(self, node);
    place->pinned = tdl_layer_map_find(self->options->pins, node) != NULL;
    place->follows_users = reads_only_constants(node) && all_take(self, node);
    for (guint side = count_sides(self) - 1; side > HOST && !place->follows_users; side--)
      if (may_go_to(self, node, side) &&
          tdl_backend_refuses(side_backend(self, side), self->graph, node) == NULL)
        place->side = side;
  }
}

static gboolean same_layer(const TdlNode *a, const TdlNode *b) {
  return a != NULL && b != NULL && a->source_layer >= 0 && a->source_layer == b->source_layer;
}

static guint side_of_maker(const TdlNodePlacement *self, const TdlValue *value) {
  return value->producer != NULL ? tdl_place_of(self, value->producer)->side : HOST;
}

static gboolean is_fixed(const TdlNodePlacement *self, const TdlValue *value) {
  return value == NULL || tdl_value_is_constant(value) ||
         (value->producer != NULL && tdl_place_of(self, value->producer)->follows_users);
}

static double conversion_seconds(const TdlValue *value) {
  return (double)tdl_shape_count(&value->type.shape) * CONVERSION_SECONDS;
}

static double crossing_seconds(const TdlBackend *backend, const TdlValue *value) {
  return conversion_seconds(value) + tdl_transfer_seconds(backend, &value->type);
}

static gboolean only_host_reads(const TdlNodePlacement *self, const TdlValue *value) {
  for (guint i = 0; i < value->users->len; i++)
    if (tdl_place_of(self, value->users->pdata[i])->side != HOST)
      return FALSE;
  return TRUE;
}

static gboolean is_at_edge(const TdlNodePlacement *self, const TdlNode *node) {
  for (guint i = 0; i < node->n_inputs; i++)
    if (!is_fixed(self, node->inputs[i]) && side_of_maker(self, node->inputs[i]) != HOST)
      return only_host_reads(self, node->outputs[0]);
  return TRUE;
}

/* What the host's taking over a node at the edge of a group would save. That moves the cut to the
 * node's other side, where the tensors may be smaller. */
static double gain_on_host(const TdlNodePlacement *self, const TdlNode *node) {
  const TdlBackend *backend = side_backend(self, tdl_place_of(self, node)->side);
  const TdlValue *output = node->outputs[0];
  double gain = backend->cost(self->graph, node) - self->options->host->cost(self->graph, node);
  gain += (only_host_reads(self, output) ? 1 : -1) * crossing_seconds(backend, output);
  for (guint i = 0; i < node->n_inputs; i++) {
    const TdlValue *input = node->inputs[i];
    if (is_fixed(self, input) || input->producer == NULL)
      continue;
    if (side_of_maker(self, input) != HOST)
      gain -= crossing_seconds(backend, input);
    else if (input->users->len == 1)
      gain += crossing_seconds(backend, input);
  }
  return gain;
}

static void move_cut(TdlNodePlacement *self, const TdlNode *node) {
  TdlPlace *place = tdl_place_of(self, node);
  const gboolean is_whole_layer =
      !same_layer(node, node->previous) && !same_layer(node, node->next);
  if (place->side != HOST && !place->pinned && is_whole_layer && node->n_outputs == 1 &&
      tdl_node_macs(node) == 0 && is_at_edge(self, node) && gain_on_host(self, node) > 0)
    place->side = HOST;
}

static void move_cuts(TdlNodePlacement *self) {
  for (const TdlNode *node = self->graph->last; node != NULL; node = node->previous)
    move_cut(self, node);
  TDL_FOR_EACH_NODE (node, self->graph)
    move_cut(self, node);
}

static guint latest_input_stage(const TdlNodePlacement *self, const TdlNode *node) {
  guint stage = 0;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] != NULL && node->inputs[i]->producer != NULL)
      stage = MAX(stage, tdl_place_of(self, node->inputs[i]->producer)->stage);
  return stage;
}

/* The nodes of one source layer that have one side get one stage. */
static void assign_stages(TdlNodePlacement *self) {
  const guint sides = count_sides(self);
  self->n_stages = 1;
  for (const TdlNode *first = self->graph->first, *end; first != NULL; first = end) {
    const guint side = tdl_place_of(self, first)->side;
    guint stage = 0;
    end = first;
    do {
      stage = MAX(stage, latest_input_stage(self, end));
      tdl_place_of(self, end)->stage = 0;
      end = end->next;
    } while (same_layer(first, end) &&
             (tdl_place_of(self, end)->side == side || tdl_place_of(self, end)->follows_users));
    stage += (side + sides - stage % sides) % sides;
    for (const TdlNode *node = first; node != end; node = node->next)
      tdl_place_of(self, node)->stage = tdl_place_of(self, node)->follows_users ? 0 : stage;
    self->n_stages = MAX(self->n_stages, stage + 1);
  }
}

/* What a stage does for the host. */
typedef struct {
  guint stage;
  double spared, overhead;
  gboolean has_nodes, has_macs, pinned, kept;
} Worth;

/* The model's own inputs and outputs are converted in any plan. */
static void count_crossings(const TdlNodePlacement *self, const TdlValue *value, Worth *worths) {
  const guint made_in = tdl_place_of(self, value->producer)->stage;
  guint counted = made_in;
  for (guint i = 0; i < value->users->len; i++) {
    const guint read_in = tdl_place_of(self, value->users->pdata[i])->stage;
    if (read_in == made_in || read_in == counted)
      continue;
    worths[made_in].overhead += conversion_seconds(value);
    worths[read_in].overhead += conversion_seconds(value);
    counted = read_in;
  }
}

/* Returns the host's time for the whole model. */
static double weigh_stages(const TdlNodePlacement *self, Worth *worths) {
  double total = 0;
  for (guint stage = 0; stage < self->n_stages; stage++)
    worths[stage] = (Worth){stage, .overhead = tdl_stage_backend(self, stage)->launch_seconds};
  TDL_FOR_EACH_NODE (node, self->graph) {
    const TdlPlace *place = tdl_place_of(self, node);
    if (place->follows_users)
      continue;
    const double seconds = self->options->host->cost(self->graph, node);
    Worth *worth = &worths[place->stage];
    total += seconds;
    worth->spared += seconds;
    worth->has_nodes = TRUE;
    worth->has_macs |= tdl_node_macs(node) > 0;
    worth->pinned |= place->pinned;
    for (guint i = 0; i < node->n_outputs; i++)
      count_crossings(self, node->outputs[i], worths);
  }
  return total;
}

static gint compare_worths(gconstpointer a, gconstpointer b) {
  const Worth *first = *(Worth *const *)a, *second = *(Worth *const *)b;
  if (first->pinned != second->pinned)
    return first->pinned ? -1 : 1;
  const double lead = (first->spared - first->overhead) - (second->spared - second->overhead);
  return (lead < 0) - (lead > 0);
}

/* A device is of use if it leaves the host less to do, however slow it is itself. One that has
 * most of the model is worth a plan in any case, and the pool finds out what that brings. */
static gboolean is_of_use(const TdlNodePlacement *self, const Worth *worth, double total) {
  return worth->has_nodes &&
         (worth->pinned || worth->spared > worth->overhead || worth->spared >= total / 2 ||
          (worth->has_macs && self->options->insist));
}

/* Keeps a side's best stages, as many as a device holds. */
static gboolean keep_best_stages(const TdlNodePlacement *self, guint side, Worth *worths,
                                 double total, GError **error) {
  g_autoptr(GPtrArray) best = g_ptr_array_new();
  for (guint stage = side; stage < self->n_stages; stage += count_sides(self))
    if (is_of_use(self, &worths[stage], total))
      g_ptr_array_add(best, &worths[stage]);
  g_ptr_array_sort(best, compare_worths);
  const TdlBackend *backend = side_backend(self, side);
  for (guint i = 0; i < best->len; i++) {
    Worth *worth = best->pdata[i];
    worth->kept = backend->groups_per_device == 0 || i < backend->groups_per_device;
    if (worth->pinned && !worth->kept) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                  "the layers that are pinned to %s make more than the %u group%s that a device "
                  "holds; pin layers that follow one another",
                  backend->kind, backend->groups_per_device,
                  backend->groups_per_device == 1 ? "" : "s");
      return FALSE;
    }
  }
  return TRUE;
}

static gboolean give_back_poor_stages(TdlNodePlacement *self, GError **error) {
  g_autofree Worth *worths = g_new(Worth, self->n_stages);
  const double total = weigh_stages(self, worths);
  for (guint side = 1; side < count_sides(self); side++)
    if (!keep_best_stages(self, side, worths, total, error))
      return FALSE;
  TDL_FOR_EACH_NODE (node, self->graph)
    if (!worths[tdl_place_of(self, node)->stage].kept)
      tdl_place_of(self, node)->side = HOST;
  return TRUE;
}

static gboolean refuse(const TdlNodePlacement *self, const TdlBackend *backend, const char *verdict,
                       GError **error) {
  const TdlNode *node = self->graph->first;
  while (node != NULL && tdl_backend_refuses(backend, self->graph, node) == NULL)
    node = node->next;
  g_autofree char *cause =
      node != NULL ? g_strdup_printf("%s node \"%s\": %s", tdl_op_name(node->op), node->name,
                                     tdl_backend_refuses(backend, self->graph, node))
                   : g_strdup("layer-map leaves it too little");
  g_autofree char *remedy =
      backend->is_host ? g_strdup("")
                       : g_strdup_printf("; add %s to the devices", self->options->host->kind);
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED, "%s %s (%s)%s", backend->kind,
              verdict, cause, remedy);
  return FALSE;
}

static gboolean check_sides(const TdlNodePlacement *self, GError **error) {
  gboolean offloads = FALSE;
  TDL_FOR_EACH_NODE (node, self->graph) {
    const TdlPlace *place = tdl_place_of(self, node);
    offloads |= place->side != HOST;
    if (place->side == HOST && tdl_backend_refuses(self->options->host, self->graph, node) != NULL)
      return refuse(self, self->options->host, "cannot run this model", error);
  }
  return offloads || count_sides(self) == 1 ||
         refuse(self, side_backend(self, 1), "can run too little of this model to be of use",
                error);
}

/* Whether one side has every node, and the graph can go to it as it is. */
static gboolean is_whole_on(const TdlNodePlacement *self, guint side) {
  TDL_FOR_EACH_NODE (node, self->graph)
    if (tdl_place_of(self, node)->side != side && !tdl_place_of(self, node)->follows_users)
      return FALSE;
  return TRUE;
}

static gboolean cut_up(TdlNodePlacement *self, GError **error) {
  for (guint side = 1; side < count_sides(self); side++)
    if (side_backend(self, side)->whole_models_only)
      return refuse(self, side_backend(self, side), "runs only whole models", error);
  move_cuts(self);
  assign_stages(self);
  if (!give_back_poor_stages(self, error))
    return FALSE;
  assign_stages(self);
  return check_sides(self, error);
}

TdlNodePlacement *tdl_place_nodes(const TdlGraph *graph, const TdlPartitionOptions *options,
                                  GError **error) {
  g_autoptr(TdlNodePlacement) self = g_new(TdlNodePlacement, 1);
  *self = (TdlNodePlacement){options, tdl_graph_copy(graph)};
  if (!lower(self, error))
    return NULL;
  self->places = g_new0(TdlPlace, self->graph->values->len);
  offer_nodes(self);
  const guint first_side = MIN(options->n_accelerators, 1);
  if (is_whole_on(self, first_side)) {
    self->whole = side_backend(self, first_side);
    return first_side != HOST || check_sides(self, error) ? g_steal_pointer(&self) : NULL;
  }
  return cut_up(self, error) ? g_steal_pointer(&self) : NULL;
}

void tdl_node_placement_free(TdlNodePlacement *self) {
  tdl_graph_free(self->graph);
  g_free(self->places);
  g_free(self);
}
