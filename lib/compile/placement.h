/* The partitioner's first half: which back end gets each node, and in which stage.
 *
 * Stages go round the back ends, the host first. A node gets the earliest stage of its back end
 * that is not before those of its inputs. Data then only flows forwards, so the stages can be layer
 * groups without forming a cycle. */
#pragma once

#include "compile/plan.h"

typedef struct {
  guint side; /* 0 for the host, or one more than the index of an accelerator. */
  guint stage;
  gboolean pinned;
  /* It only dequantises weights, so every group that reads it gets a copy. */
  gboolean follows_users;
} TdlPlace;

typedef struct {
  const TdlPartitionOptions *options;
  TdlGraph *graph;  /* A copy, lowered for the accelerators. */
  TdlPlace *places; /* By the id of a node's first output. */
  guint n_stages;
  const TdlBackend *whole; /* If one back end has every node. Then there are no stages. */
} TdlNodePlacement;

/* Fails as tdl_partition() does. */
TdlNodePlacement *tdl_place_nodes(const TdlGraph *graph, const TdlPartitionOptions *options,
                                  GError **error);
void tdl_node_placement_free(TdlNodePlacement *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlNodePlacement, tdl_node_placement_free)

const TdlBackend *tdl_stage_backend(const TdlNodePlacement *self, guint stage);

static inline TdlPlace *tdl_place_of(const TdlNodePlacement *self, const TdlNode *node) {
  return &self->places[node->outputs[0]->id];
}
