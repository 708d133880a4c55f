/* Which nodes of a graph matter, in what order, and whether their operators are known. */
#pragma once

#include "import/onnx/schema.h"

/* The indices (guint) of the nodes that the outputs depend on. They keep the file's order as far
 * as they can run in it. Returns NULL if there is a cycle. */
GArray *tdl_onnx_running_order(const TdlOnnxBody *body);

/* An operator, a function of the model, or If. */
gboolean tdl_onnx_is_known(const TdlOnnxModel *model, const char *type);
/* A sentence that names every operator of the model that is not known. */
char *tdl_onnx_describe_missing(const TdlOnnxModel *model);
