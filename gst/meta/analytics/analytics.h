/* Keeps a TdlMeta in step with the metas of GStreamer's analytics library. no_analytics.c stands in
 * for this folder where there is no such library.
 *
 * Entries can be added to a GstAnalyticsRelationMeta but never changed or removed. So a TdlMeta
 * notes how many it has accounted for, and each object the id of its detection: reading adopts the
 * later entries, and writing adds what they lack. */
#pragma once

#include "meta/meta.h"

#include <tidlinfer/description.h>

/* The field of video caps that lists groups of tensors. */
#define TDL_TENSORS_FIELD "tensors"

void tdl_analytics_adopt(TdlMeta *meta, GstBuffer *buffer);
void tdl_analytics_mirror(TdlMeta *meta, GstBuffer *buffer);

/* A model's outputs, under the ids that GStreamer's tensor decoders look for. It never changes.
 * Wherever one is taken, NULL is a model whose tensors are not shown. */
typedef struct _TdlTensorGroup TdlTensorGroup;

/* `in_caps` says whether they describe the whole frame, which is what caps announce. */
TdlTensorGroup *tdl_tensor_group_new(TidlInferDescription *description, gboolean in_caps);
TdlTensorGroup *tdl_tensor_group_ref(TdlTensorGroup *group);
void tdl_tensor_group_unref(TdlTensorGroup *group);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlTensorGroup, tdl_tensor_group_unref)

/* Gives an entry's tensors their ids, so that tdl_meta_write() attaches them. */
void tdl_tensor_group_identify(const TdlTensorGroup *group, TdlMetaEntry *entry);
/* Takes `caps`, and returns them with the group beside any that they have. */
GstCaps *tdl_tensor_group_add_to_caps(const TdlTensorGroup *group, GstCaps *caps);
