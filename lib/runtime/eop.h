/* An execution object pipeline: a plan bound to devices, with its own buffers for a batch. One
 * thread at a time uses it: fill slots, run them, collect each. */
#pragma once

#include "runtime/request.h"
#include "runtime/station.h"

typedef struct _TdlEop TdlEop;

typedef struct {
  const TdlGraph *model;
  TdlStation *station;
  /* Its place among the pool's EOPs; those of a station are numbered in a row. */
  guint number;
  guint slots;
  guint spare_outputs; /* How many sets of output tensors to keep for reuse. */
  /* May be NULL. Called for each step, perhaps from a back end's thread. `device` is NULL for the
   * EOP's own conversions. */
  void (*trace)(const TdlTraceEvent *event, const TdlDevice *device, gpointer user_data);
  gpointer user_data;
} TdlEopSetup;

TdlEop *tdl_eop_new(const TdlEopSetup *setup, GError **error);
void tdl_eop_free(TdlEop *eop);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlEop, tdl_eop_free)

/* After this the request's image or tensors are no longer needed. */
gboolean tdl_eop_fill(TdlEop *eop, guint slot, const TdlRequest *request, GError **error);
/* Runs the first `count` slots. `cancelled` is as in TdlJob; if it gets set, collect nothing. */
gboolean tdl_eop_run(TdlEop *eop, guint count, const gint *cancelled, GError **error);
/* Gives the result a slot's tensors and what the request's decoder finds in them. */
void tdl_eop_collect(TdlEop *eop, guint slot, const TdlRequest *request, TidlInferResult *result);
