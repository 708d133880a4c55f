#include "compile/backend.h"

#include <time.h>

TdlPort tdl_port_dense(const TdlType *type) {
  TdlPort port = {.type = *type, .bytes = tdl_type_bytes(type)};
  tdl_shape_strides(&type->shape, port.strides);
  return port;
}

gboolean tdl_port_is_dense(const TdlPort *port) {
  const TdlPort dense = tdl_port_dense(&port->type);
  for (int axis = 0; axis < port->type.shape.rank; axis++)
    if (port->type.shape.dims[axis] > 1 && port->strides[axis] != dense.strides[axis])
      return dense.bytes == 0;
  return TRUE;
}

gint64 tdl_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (gint64)now.tv_sec * 1000000000 + now.tv_nsec;
}

const char *tdl_backend_refuses(const TdlBackend *backend, const TdlGraph *graph,
                                const TdlNode *node) {
  if (node->op == TDL_OP_OPAQUE && backend->find_outputs == NULL)
    return "it needs operators that only another runtime has";
  return backend->refuses(graph, node);
}

static void keep_error(TdlJob *job, GError *error) {
  *(GError **)job->user_data = error;
}

gboolean tdl_run_job_now(TdlExecutable *executable, TdlJob job, GError **error) {
  GError *failure = NULL;
  job.done = keep_error;
  job.user_data = &failure;
  executable->program->backend->run(executable, &job);
  if (failure != NULL)
    g_propagate_error(error, failure);
  return failure == NULL;
}

const char *tdl_compile_setting(const TdlCompileOptions *options, const char *name) {
  return options->settings != NULL ? g_hash_table_lookup(options->settings, name) : NULL;
}
