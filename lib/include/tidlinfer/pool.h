#pragma once

#include <tidlinfer/model.h>

G_BEGIN_DECLS

/**
 * TidlInferPool:
 *
 * A model compiled for some devices, and the threads that run it. It batches the requests of all
 * its streams, which take fair turns. Every function may be called from any thread.
 */
#define TIDLINFER_TYPE_POOL (tidlinfer_pool_get_type())
TIDLINFER_API
G_DECLARE_FINAL_TYPE(TidlInferPool, tidlinfer_pool, TIDLINFER, POOL, GObject)

/**
 * tidlinfer_pool_new:
 * @options: (nullable): `device`, `device-options`, `layer-map`, `trace-file`, `performance-hint`,
 *   `precision`, `batch-size` and `batch-timeout` are read
 *
 * An accelerator that takes more than a few seconds to load the model joins the pool later. Beside
 * the CPU, GPUs are looked for only once the pool has done some work.
 *
 * Returns: (transfer full):
 */
TIDLINFER_API TidlInferPool *tidlinfer_pool_new(TidlInferModel *model,
                                                const TidlInferOptions *options, GError **error);

/**
 * tidlinfer_pool_new_replacing:
 * @old: (nullable): a pool that will be freed once the new one is in use
 * @options: (nullable): as for tidlinfer_pool_new()
 *
 * For a change of model. The new pool waits for the devices of @old without a warning.
 *
 * Returns: (transfer full):
 */
TIDLINFER_API TidlInferPool *tidlinfer_pool_new_replacing(TidlInferPool *old, TidlInferModel *model,
                                                          const TidlInferOptions *options,
                                                          GError **error);

/**
 * tidlinfer_pool_get_capacity:
 *
 * It changes as a GPU joins or is left idle, and is quick to ask again.
 *
 * Returns: how many requests must be in flight to fill a batch and keep every device busy
 */
TIDLINFER_API guint tidlinfer_pool_get_capacity(TidlInferPool *pool);

/**
 * tidlinfer_pool_inspect:
 *
 * If the pool has yet to look for GPUs, it does so now. This waits for their plans, not their
 * loads.
 *
 * Returns: (transfer full): an `a{sv}` with `isa` (s), `devices` (as), `eops` (u), and `plans`
 *   (aa{sv}), each with its layer `groups` and their costs
 */
TIDLINFER_API GVariant *tidlinfer_pool_inspect(TidlInferPool *pool);

/**
 * tidlinfer_pool_get_stats:
 *
 * Returns: (transfer full): an `a{sv}` with `batch_sizes` (at, the number of batches of size 1, 2
 *   and so on) and `devices` (aa{sv}), each with `name` (s), `state` (s: "loading", "ready",
 *   "failed", or "waiting" for another pool to give it up), `requests` (t), `failures` (t) and
 *   `load` (d, the share of the time that it was busy)
 */
TIDLINFER_API GVariant *tidlinfer_pool_get_stats(TidlInferPool *pool);

/**
 * tidlinfer_pool_pop_warning:
 *
 * Takes the oldest of the troubles that the pool has worked around, such as a device that failed
 * and was left out. It does not wait. The pool keeps the last 64. One with the code
 * %TIDLINFER_ERROR_FILE means that `trace-file` could not be written.
 *
 * Returns: (transfer full) (nullable): the warning, or %NULL if there is none
 */
TIDLINFER_API GError *tidlinfer_pool_pop_warning(TidlInferPool *pool);

/**
 * tidlinfer_pool_profile:
 * @seconds: about how long to measure
 *
 * Runs the model again and again on one EOP and times each step.
 *
 * Returns: (transfer full): an `a{sv}` with `peak_gmacs` (a{sv}, from arithmetic to the device's
 *   measured limit) and `nodes` (aa{sv}), each with `name`, `kernel`, `arithmetic`, `ms`, `macs`
 *   and `bytes`
 */
TIDLINFER_API GVariant *tidlinfer_pool_profile(TidlInferPool *pool, double seconds, GError **error);

/**
 * tidlinfer_model_dump:
 * @options: (nullable): as for tidlinfer_pool_new()
 * @stage: "import", or the name of a pass; the error for an unknown one lists them
 * @graphviz: write Graphviz's language rather than text
 *
 * Returns: (transfer full): the graph after @stage, for people to read; its form may change
 */
TIDLINFER_API char *tidlinfer_model_dump(TidlInferModel *model, const TidlInferOptions *options,
                                         const char *stage, gboolean graphviz, GError **error);

/**
 * tidlinfer_list_devices:
 *
 * Returns: (transfer full): an `aa{sv}` with an entry for each kind of device: `kind` (s),
 *   `devices` (aa{sv}, each with `name`, `description` and `auto`) and, if none was found, `reason`
 */
TIDLINFER_API GVariant *tidlinfer_list_devices(void);

/**
 * tidlinfer_check_devices:
 * @options: (nullable): `device`, which is by default every device, and `device-options` are read
 *
 * Runs built-in networks on each device alone, and compares them with `ref`. It may take minutes.
 * No text in the report holds a path of the user's.
 *
 * Returns: (transfer full): an `a{sv}` with `passed` (b), `missing` (as, why a kind has no device)
 *   and `devices` (aa{sv}), each with `name`, `description` and `networks` (aa{sv}). One of those
 *   has `name` and `result`: "failed" with a `reason`, or "ok" or "wrong" with `difference`,
 *   `bound` and `ms` (d), and the first wrong `layer` if one is found. %NULL if an option is wrong.
 */
TIDLINFER_API GVariant *tidlinfer_check_devices(const TidlInferOptions *options, GError **error);

G_END_DECLS
