#include "pool/worker.h"

#include "base/lock.h"
#include "model/model.h"
#include "pool/eop.h"
#include "vision/result.h"

/* A request in a slot of the EOP. */
typedef struct {
  const TdlRequest *request;
  TidlInferResult *result;
} BatchItem;

struct _TdlWorker {
  TdlWorkerSetup setup;
  TdlEop *eop, *eop_without_followers;
  TdlInstance **route;
  BatchItem *batch;
  TidlInferResult **results; /* For each of the worker slot's requests; NULL for a cancelled one. */
};

/* The lead instances of a plan go round its followers of a kind: the first has the first, and so
 * on. If that one is not ready, the next that is will do. */
static TdlInstance *find_follower(const GPtrArray *instances, const TdlInstance *lead,
                                  const TdlBackend *backend, gboolean *coming) {
  guint rank = 0, first = 0, count = 0;
  for (guint i = 0; instances->pdata[i] != lead; i++)
    rank += ((TdlInstance *)instances->pdata[i])->backend == lead->backend;
  for (guint i = instances->len; i-- > 0;) {
    if (((TdlInstance *)instances->pdata[i])->backend == backend) {
      first = i;
      count++;
    }
  }
  for (guint i = 0; i < count; i++) {
    TdlInstance *instance = instances->pdata[first + (rank + i) % count];
    const TdlInstanceState state = tdl_instance_state_for(instance, lead->plan);
    if (state == TDL_INSTANCE_READY)
      return instance;
    *coming |= state == TDL_INSTANCE_LOADING;
  }
  return NULL;
}

TdlRouteState tdl_find_route(const TdlDeployment *deployment, TdlInstance *lead,
                             TdlInstance **route) {
  const TdlPlan *plan = tdl_instance_led_plan(lead);
  TdlRouteState state = TDL_ROUTE_WHOLE;
  for (guint i = 0; i < plan->groups->len; i++) {
    const TdlBackend *backend = tdl_plan_group(plan, i)->backend;
    TdlInstance *instance = backend == lead->backend ? lead : NULL;
    gboolean coming = FALSE;
    if (instance == NULL && !backend->is_host &&
        (instance = find_follower(deployment->instances, lead, backend, &coming)) == NULL)
      state = MAX(state, coming ? TDL_ROUTE_COMING : TDL_ROUTE_WITHOUT_FOLLOWERS);
    if (route != NULL)
      route[i] = instance;
  }
  return state;
}

static void give_up(gpointer user_data) {
  tdl_slot_give_back(((TdlWorker *)user_data)->setup.worker_slot, TRUE);
}

static void write_slice(const TdlSlice *slice, gpointer user_data) {
  const TdlDeployment *deployment = ((TdlWorker *)user_data)->setup.deployment;
  g_autoptr(GError) error = NULL;
  if (!tdl_trace_add(deployment->trace, slice, &error))
    tdl_deployment_warn(deployment, error);
}

static TdlEop *make_eop(TdlWorker *worker, const TdlPlan *plan, GError **error) {
  const TdlWorkerSetup *own = &worker->setup;
  const TdlEopSetup setup = {.model = tdl_model_graph(own->deployment->model),
                             .plan = plan,
                             .claimed_plan = tdl_instance_led_plan(own->instance),
                             .lead = own->instance->devices[0],
                             .number = own->number,
                             .slots = own->slots,
                             .spare_outputs = own->spare_outputs,
                             .give_up = give_up,
                             .slice = own->deployment->trace != NULL ? write_slice : NULL,
                             .user_data = worker};
  return tdl_eop_new(&setup, error);
}

TdlWorker *tdl_worker_new(const TdlWorkerSetup *setup, GError **error) {
  TdlWorker *worker = g_new(TdlWorker, 1);
  *worker = (TdlWorker){*setup, .batch = g_new(BatchItem, setup->slots),
                        .results = g_new(TidlInferResult *, setup->slots)};
  if (setup->instance == NULL)
    return worker;
  const TdlPlan *plan = tdl_instance_led_plan(setup->instance);
  worker->route = g_new(TdlInstance *, plan->groups->len);
  /* These may never have work, so their buffers can wait. */
  if (setup->without_followers || plan == setup->instance->takeover_plan)
    return worker;
  worker->eop = make_eop(worker, plan, error);
  if (worker->eop == NULL)
    g_clear_pointer(&worker, tdl_worker_free);
  return worker;
}

void tdl_worker_free(TdlWorker *worker) {
  g_clear_pointer(&worker->eop, tdl_eop_free);
  g_clear_pointer(&worker->eop_without_followers, tdl_eop_free);
  g_free(worker->route);
  g_free(worker->batch);
  g_free(worker->results);
  g_free(worker);
}

static void refuse(TdlWorker *worker, guint count, const GError *error) {
  for (guint i = 0; i < count; i++) {
    worker->results[i] = tdl_result_new();
    worker->results[i]->error = g_error_copy(error);
    tdl_slot_drop_inputs(worker->setup.worker_slot, i);
  }
  tdl_slot_finish(worker->setup.worker_slot, worker->results);
}

static GError *explain_lack_of_devices(const TdlDeployment *deployment) {
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  const GError *failure = NULL;
  for (guint i = 0; i < deployment->instances->len && failure == NULL; i++)
    failure = ((TdlInstance *)deployment->instances->pdata[i])->failure;
  return g_error_new(TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "no device is left to run %s: %s",
                     tdl_model_name(deployment->model),
                     failure != NULL ? failure->message : "other models have them");
}

static TdlEop *choose_eop(TdlWorker *worker, GError **error) {
  TdlInstance *lead = worker->setup.instance;
  if (lead == NULL) {
    g_propagate_error(error, explain_lack_of_devices(worker->setup.deployment));
    return NULL;
  }
  g_mutex_lock(&tdl_instances_lock);
  const TdlRouteState state = tdl_find_route(worker->setup.deployment, lead, worker->route);
  g_mutex_unlock(&tdl_instances_lock);
  if (state == TDL_ROUTE_WHOLE && !worker->setup.without_followers) {
    if (worker->eop == NULL)
      worker->eop = make_eop(worker, tdl_instance_led_plan(lead), error);
    return worker->eop;
  }
  if (worker->eop_without_followers == NULL)
    worker->eop_without_followers = make_eop(worker, lead->plan->without_followers, error);
  return worker->eop_without_followers;
}

/* Gives a result to each request that is not cancelled. Returns how many slots were filled. */
static guint fill_slots(TdlWorker *worker, TdlEop *eop, guint count, gboolean keep_inputs) {
  TdlWorkerSlot *worker_slot = worker->setup.worker_slot;
  guint filled = 0;
  for (guint i = 0; i < count; i++) {
    const TdlRequest *request = tdl_slot_begin_reading(worker_slot, i);
    TidlInferResult *result = worker->results[i] = request ? tdl_result_new() : NULL;
    if (request == NULL)
      continue;
    if (request->description != NULL)
      result->mapping = tdl_placement_to_frame(&request->placement);
    if (tdl_eop_fill(eop, filled, request, &result->error))
      worker->batch[filled++] = (BatchItem){request, result};
    if (keep_inputs)
      tdl_slot_end_reading(worker_slot, i);
    else
      tdl_slot_drop_inputs(worker_slot, i);
  }
  return filled;
}

static void serve(TdlWorker *worker, TdlEop *eop, guint count) {
  TdlWorkerSlot *worker_slot = worker->setup.worker_slot;
  const gint64 start = tdl_now_ns();
  const gint *cancelled = tdl_slot_cancelled(worker_slot);
  /* Requests that an accelerator fails are read again elsewhere. */
  const gboolean may_fail = !worker->setup.instance->backend->is_host;
  tdl_eop_borrow(eop, worker->route, count);
  const guint filled = fill_slots(worker, eop, count, may_fail);

  g_autoptr(GError) error = NULL;
  const TdlRunOutcome outcome = tdl_eop_run(eop, worker->route, filled, cancelled, &error);
  if (outcome == TDL_RUN_DEVICE_LOST && may_fail) {
    tdl_eop_give_back(eop);
    /* The requests may be with another worker already. */
    tdl_slot_give_back(worker_slot, FALSE);
    for (guint i = 0; i < count; i++)
      g_clear_pointer(&worker->results[i], tidlinfer_result_unref);
    return;
  }
  for (guint i = 0; may_fail && i < count; i++)
    tdl_slot_drop_inputs(worker_slot, i);
  for (guint i = 0; i < filled && !g_atomic_int_get(cancelled); i++) {
    if (outcome == TDL_RUN_DONE)
      tdl_eop_collect(eop, i, worker->batch[i].request, worker->batch[i].result);
    else
      worker->batch[i].result->error = g_error_copy(error);
  }
  tdl_eop_give_back(eop);
  const gint64 run_time = tdl_now_ns() - start;
  for (guint i = 0; i < count; i++)
    if (worker->results[i] != NULL)
      worker->results[i]->run_time = run_time;
  tdl_slot_finish(worker_slot, worker->results);
}

void tdl_worker_work(TdlWorker *worker) {
  for (guint count; (count = tdl_slot_wait(worker->setup.worker_slot)) > 0;) {
    g_autoptr(GError) error = NULL;
    TdlEop *eop = choose_eop(worker, &error);
    if (eop != NULL)
      serve(worker, eop, count);
    else
      refuse(worker, count, error);
  }
}
