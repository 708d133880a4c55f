#pragma once

#include <tidlinfer/model.h>

G_BEGIN_DECLS

/**
 * TidlInferDescription:
 *
 * How to turn an image into a model's input, and its outputs into results. It never changes, so
 * a request is not affected by settings made after it was pushed.
 */
#define TIDLINFER_TYPE_DESCRIPTION (tidlinfer_description_get_type())
TIDLINFER_API
G_DECLARE_FINAL_TYPE(TidlInferDescription, tidlinfer_description, TIDLINFER, DESCRIPTION, GObject)

/**
 * tidlinfer_description_new: (constructor)
 * @options: (nullable): `channel-order`, `mean`, `std`, `normalize`, `fit`, `pad-value`,
 *   `crop-fraction`, `crop-margin`, `align`, `resize`, `decoder`, `labels-file`, `threshold`,
 *   `iou-threshold`, `max-detections`, `classes`, `class-groups` and `attach-tensors` are read
 *
 * Takes each value from the first source that has it: @options, the `.modelinfo` file beside the
 * model, metadata inside the model, its publisher's files, and what its graph shows. It fails if
 * none of them shows how a float input is scaled.
 *
 * Returns: (transfer full): the description, or %NULL with an error that names the option to set
 */
TIDLINFER_API TidlInferDescription *
tidlinfer_description_new(TidlInferModel *model, const TidlInferOptions *options, GError **error);

/**
 * tidlinfer_description_inspect:
 *
 * Returns: (transfer full): an `a{sv}` from option name to an `a{sv}` of two strings: `value`, and
 *   `origin`, which is "property", "modelinfo", "metadata", "folder", "publisher", "guess" or
 *   "default"
 */
TIDLINFER_API GVariant *tidlinfer_description_inspect(TidlInferDescription *description);

/**
 * tidlinfer_description_inspect_outputs:
 *
 * Tells what tensors a result will hold, before the model runs.
 *
 * Returns: (transfer full): an `a{sv}` with `outputs` (aa{sv}), each with `name`, `dtype` and
 *   `shape` (ai). Where the `.modelinfo` file or the model's family says what GStreamer's tensor
 *   decoders call them, there is also a `group_id`, and an output has `id` and
 *   perhaps `dims_order`. If some are state for the next frame, there is `recurrent` (b).
 */
TIDLINFER_API GVariant *tidlinfer_description_inspect_outputs(TidlInferDescription *description);

/**
 * tidlinfer_description_check_class:
 * @name: a label, a class number or a group, in any letter case
 *
 * Checks a name by which results are to be chosen. A class in one of `class-groups` goes only by
 * the group's name, and a class whose label is a number only by that. With no decoder, any name
 * passes.
 *
 * Returns: %FALSE, with an error that suggests other names, if no class goes by @name
 */
TIDLINFER_API gboolean tidlinfer_description_check_class(TidlInferDescription *description,
                                                         const char *name, GError **error);

G_END_DECLS
