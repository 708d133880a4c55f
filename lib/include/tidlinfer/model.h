#pragma once

#include <tidlinfer/options.h>

G_BEGIN_DECLS

/**
 * TidlInferModel:
 *
 * A model file, read and checked. It never changes. Its first pool takes over its weights, and each
 * later pool reads them again: that fails if the file was written to, or its external data changed.
 */
#define TIDLINFER_TYPE_MODEL (tidlinfer_model_get_type())
TIDLINFER_API
G_DECLARE_FINAL_TYPE(TidlInferModel, tidlinfer_model, TIDLINFER, MODEL, GObject)

/**
 * tidlinfer_model_load: (constructor)
 * @path: (type filename): a model file, or a name from the catalogue
 * @options: (nullable): `input-size`, `input-shapes`, `precision`, `device` and `device-options`
 * are read
 *
 * Returns: (transfer full): the model, or %NULL with an error that gives @path and the cause
 */
TIDLINFER_API TidlInferModel *tidlinfer_model_load(const char *path,
                                                   const TidlInferOptions *options, GError **error);

/**
 * tidlinfer_model_inspect:
 *
 * Returns: (transfer full): an `a{sv}` with `path`, `format`, `nodes`, `macs`, and `inputs` and
 *   `outputs`. Each of those is an `a{sv}` with `name`, `dtype`, `shape` (`ai`) and, if it is
 *   quantised, `scale` and `zero_point`.
 */
TIDLINFER_API GVariant *tidlinfer_model_inspect(TidlInferModel *model);

/**
 * tidlinfer_list_model_files:
 * @path: (type filename): as for tidlinfer_model_load()
 * @options: (nullable): likewise
 *
 * Loads a model to see which files that reads: its own, its weights, description and labels. If
 * the model cannot be loaded, they are those that were read until then.
 *
 * Returns: (transfer full) (array zero-terminated=1) (element-type filename): paths, in any order
 */
TIDLINFER_API char **tidlinfer_list_model_files(const char *path, const TidlInferOptions *options);

/**
 * tidlinfer_list_models:
 *
 * Returns: (transfer full): the catalogue, as an `aa{sv}`. An entry has `name`, `task`, `summary`,
 *   `licence`, `available` (it can be loaded now) and `default` (it is the default for its task).
 *   One that is not built in also has `repository`, `revision`, `file`, `sha256`, and `path`, the
 *   place in the user's cache where the file belongs. If its labels are on the hub too, `labels` is
 *   an `a{sv}` with the same five keys for their file.
 */
TIDLINFER_API GVariant *tidlinfer_list_models(GError **error);

G_END_DECLS
