/* The net file, and the split of its layers into groups. */
#pragma once

#include "import/tidl/config.h"

/* Whether the bytes are meant as a net file. */
gboolean tdl_tidl_is_net(GBytes *bytes);
/* A copy in the newer layout, to be freed with g_free(). Its header and its counts are checked, and
 * each tensor that a layer reads is one that an earlier layer makes. Parameters are not checked. */
TdlTidlNet *tdl_tidl_read_net(GBytes *bytes, GError **error);
/* The index of the layer that makes a tensor, among the first `n_layers`, or -1. */
int tdl_tidl_find_producer(const TdlTidlNet *net, int n_layers, int data_id,
                           const TdlTidlTensor **tensor);

gboolean tdl_tidl_apply_group_map(TdlTidlNet *net, const TdlTidlConfig *config, GError **error);
/* The floating value of "layer-kinds", or NULL if the net has no split. */
GVariant *tdl_tidl_layer_kinds(const TdlTidlNet *net, const TdlTidlConfig *config);
