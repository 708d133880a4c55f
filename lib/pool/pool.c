#include "pool/pool.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/report.h"
#include "device/devices.h"
#include "model/options.h"
#include "pool/joining.h"
#include "simd/isa.h"

#define DEFAULT_BATCH_TIMEOUT_MS 100

G_DEFINE_TYPE(TidlInferPool, tidlinfer_pool, G_TYPE_OBJECT)

static void tidlinfer_pool_finalize(GObject *object) {
  tdl_threads_stop(TIDLINFER_POOL(object)->threads);
  G_OBJECT_CLASS(tidlinfer_pool_parent_class)->finalize(object);
}

static void tidlinfer_pool_class_init(TidlInferPoolClass *class) {
  G_OBJECT_CLASS(class)->finalize = tidlinfer_pool_finalize;
}

static void tidlinfer_pool_init(TidlInferPool *pool) {}

TidlInferPool *tidlinfer_pool_new(TidlInferModel *model, const TidlInferOptions *options,
                                  GError **error) {
  return tidlinfer_pool_new_replacing(NULL, model, options, error);
}

TidlInferPool *tidlinfer_pool_new_replacing(TidlInferPool *old, TidlInferModel *model,
                                            const TidlInferOptions *options, GError **error) {
  g_return_val_if_fail(old == NULL || TIDLINFER_IS_POOL(old), NULL);
  g_return_val_if_fail(TIDLINFER_IS_MODEL(model), NULL);
  TdlDeployment *deployment = tdl_deployment_new(model, options, error);
  if (deployment == NULL)
    return NULL;
  const guint batch_size = (guint)tdl_options_int(options, "batch-size", 0);
  TdlScheduler *scheduler = tdl_scheduler_new(
      batch_size, (guint)tdl_options_int(options, "batch-timeout", DEFAULT_BATCH_TIMEOUT_MS),
      tdl_clock_now);
  TdlPoolThreads *threads =
      tdl_threads_start(deployment, old ? old->deployment : NULL, scheduler, batch_size, error);
  if (threads == NULL)
    return NULL;
  tdl_planning_finish(deployment->planning);

  TidlInferPool *pool = g_object_new(TIDLINFER_TYPE_POOL, NULL);
  pool->threads = threads;
  pool->deployment = deployment;
  pool->scheduler = scheduler;
  pool->start_time = g_get_monotonic_time();
  pool->isa = tdl_isa_name(tdl_isa_best());
  return pool;
}

guint tidlinfer_pool_get_capacity(TidlInferPool *pool) {
  g_return_val_if_fail(TIDLINFER_IS_POOL(pool), 1);
  return tdl_threads_capacity(pool->threads);
}

static GVariant *report_group(const TdlGroup *group) {
  const TdlProgram *program = group->program;
  return TDL_REPORT({"kind", tdl_report_text(group->backend->kind)},
                    {"nodes", g_variant_new_uint32(group->n_nodes)},
                    {"macs", g_variant_new_uint64(group->macs)},
                    {"estimated_ms", g_variant_new_double(group->seconds * 1e3)},
                    {"max_batch", g_variant_new_uint32(program->max_batch)},
                    {"weight_bytes", g_variant_new_uint64(program->weight_bytes)},
                    {"working_bytes", g_variant_new_uint64(program->working_bytes)});
}

static GVariant *report_plan(const TdlPlan *plan) {
  GVariantBuilder groups = G_VARIANT_BUILDER_INIT((const GVariantType *)"aa{sv}");
  for (guint i = 0; i < plan->groups->len; i++)
    g_variant_builder_add_value(&groups, report_group(tdl_plan_group(plan, i)));
  return TDL_REPORT({"kind", tdl_report_text(plan->backend->kind)},
                    {"estimated_ms", g_variant_new_double(tdl_plan_seconds(plan) * 1e3)},
                    {"groups", g_variant_builder_end(&groups)});
}

static void add_plans(GVariantBuilder *plans, const TdlPlanning *planning) {
  for (guint i = 0; planning != NULL && i < planning->plans->len; i++)
    g_variant_builder_add_value(plans, report_plan(planning->plans->pdata[i]));
}

GVariant *tidlinfer_pool_inspect(TidlInferPool *pool) {
  g_return_val_if_fail(TIDLINFER_IS_POOL(pool), NULL);
  const TdlDeployment *deployment = pool->deployment;
  tdl_joining_hurry(pool->deployment);
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  GVariantBuilder devices = G_VARIANT_BUILDER_INIT((const GVariantType *)"as");
  for (guint i = 0; i < deployment->instances->len; i++) {
    const TdlInstance *instance = deployment->instances->pdata[i];
    for (guint d = 0; d < instance->gang; d++)
      g_variant_builder_add_value(&devices,
                                  g_variant_new_take_string(tdl_device_name(instance->devices[d])));
  }
  GVariantBuilder plans = G_VARIANT_BUILDER_INIT((const GVariantType *)"aa{sv}");
  add_plans(&plans, deployment->planning);
  add_plans(&plans, deployment->late_planning);
  return g_variant_ref_sink(
      TDL_REPORT({"isa", tdl_report_text(pool->isa)}, {"devices", g_variant_builder_end(&devices)},
                 {"precision", tdl_report_text(deployment->planning->precision)},
                 {"eops", g_variant_new_uint32(tdl_threads_count_eops(pool->threads))},
                 {"plans", g_variant_builder_end(&plans)}));
}

static const char *name_state(const TdlInstance *instance) {
  static const char *const names[] = {[TDL_INSTANCE_WAITING] = "waiting",
                                      [TDL_INSTANCE_LOADING] = "loading",
                                      [TDL_INSTANCE_READY] = "ready",
                                      [TDL_INSTANCE_FAILED] = "failed"};
  return names[instance->state];
}

/* The scheduler does not see the work of an instance that follows. */
static TdlDeviceStats stats_of(TidlInferPool *pool, guint index) {
  const TdlInstance *instance = pool->deployment->instances->pdata[index];
  return instance->backend == instance->plan->backend ? tdl_scheduler_stats(pool->scheduler, index)
                                                      : instance->stats;
}

GError *tidlinfer_pool_pop_warning(TidlInferPool *pool) {
  g_return_val_if_fail(TIDLINFER_IS_POOL(pool), NULL);
  return g_async_queue_try_pop(pool->deployment->warnings);
}

GVariant *tidlinfer_pool_get_stats(TidlInferPool *pool) {
  g_return_val_if_fail(TIDLINFER_IS_POOL(pool), NULL);
  GVariantBuilder devices = G_VARIANT_BUILDER_INIT((const GVariantType *)"aa{sv}");
  TDL_LOCK_SCOPE(&tdl_instances_lock);
  for (guint i = 0; i < pool->deployment->instances->len; i++) {
    const TdlInstance *instance = pool->deployment->instances->pdata[i];
    const TdlDeviceStats stats = stats_of(pool, i);
    const char *state = name_state(instance);
    const gint64 now = g_get_monotonic_time();
    const double load =
        (double)tdl_device_stats_busy_time(&stats, now) / (double)MAX(now - pool->start_time, 1);
    for (guint d = 0; d < instance->gang; d++)
      g_variant_builder_add_value(
          &devices,
          TDL_REPORT({"name", g_variant_new_take_string(tdl_device_name(instance->devices[d]))},
                     {"state", g_variant_new_string(state)},
                     {"requests", g_variant_new_uint64(stats.requests)},
                     {"failures", g_variant_new_uint64(stats.failures)},
                     {"load", g_variant_new_double(load)}));
  }
  return g_variant_ref_sink(TDL_REPORT({"batch_sizes", tdl_scheduler_batch_sizes(pool->scheduler)},
                                       {"devices", g_variant_builder_end(&devices)}));
}
