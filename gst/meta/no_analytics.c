/* For a GStreamer without the analytics library. */
#include "analytics/analytics.h"

void tdl_analytics_adopt(TdlMeta *meta, GstBuffer *buffer) {}

void tdl_analytics_mirror(TdlMeta *meta, GstBuffer *buffer) {}

TdlTensorGroup *tdl_tensor_group_new(TidlInferDescription *description, gboolean in_caps) {
  return NULL;
}

TdlTensorGroup *tdl_tensor_group_ref(TdlTensorGroup *group) {
  return group;
}

void tdl_tensor_group_unref(TdlTensorGroup *group) {}

void tdl_tensor_group_identify(const TdlTensorGroup *group, TdlMetaEntry *entry) {}

GstCaps *tdl_tensor_group_add_to_caps(const TdlTensorGroup *group, GstCaps *caps) {
  return caps;
}
