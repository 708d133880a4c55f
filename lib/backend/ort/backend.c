/* The `ort` back end: ONNX Runtime runs the model's whole file. */
#include <string.h>

#include "backend/backends.h"
#include "backend/ort/session.h"

/* A first guess; the pool learns the real speed. */
#define MACS_PER_SECOND 30e9
#define SECONDS_PER_NODE 2e-6

typedef struct {
  TdlProgram base;
  TdlGraph *graph;
  const char **output_names;
  TdlOrtSettings *settings;
  guint64 macs;
} Program;

typedef struct {
  TdlExecutable base;
  TdlOrtSession *session;
  TdlTensor *inputs;
  /* Where the file is fixed at a batch and the graph takes one picture: the copies of it. */
  void *copies;
  gboolean has_warned;
} Executable;

static gboolean list_devices(GArray *devices, GError **error) {
  const TdlOrt *ort = tdl_ort_open(error);
  char **providers;
  int count;
  if (ort == NULL || !tdl_ort_check(ort, ort->GetAvailableProviders(&providers, &count), error))
    return FALSE;
  GString *description = g_string_new("ONNX Runtime ");
  g_string_append(description, ort->version);
  for (int i = 0; i < count; i++) {
    const char *suffix = strstr(providers[i], "ExecutionProvider");
    g_string_append(description, i == 0 ? ", with the providers " : ", ");
    g_string_append_len(description, providers[i], suffix != NULL ? suffix - providers[i] : -1);
  }
  tdl_ort_check(ort, ort->ReleaseAvailableProviders(providers, count), NULL);
  g_array_append_vals(devices, &(TdlDevice){&tdl_ort_backend, 0, g_string_free(description, FALSE)},
                      1);
  return TRUE;
}

static gboolean worth_listing(void) {
  return FALSE;
}

static gboolean is_onnx(const TdlGraph *graph) {
  return graph->source != NULL && g_strcmp0(graph->source_format, "onnx") == 0;
}

static const char *refuses(const TdlGraph *graph, const TdlNode *node) {
  return is_onnx(graph) ? NULL : "ONNX Runtime runs only ONNX files";
}

static double cost(const TdlGraph *graph, const TdlNode *node) {
  return (double)tdl_node_macs(node) / MACS_PER_SECOND + SECONDS_PER_NODE;
}

static void free_program(TdlProgram *base) {
  Program *program = (Program *)base;
  g_clear_pointer(&program->settings, tdl_ort_settings_free);
  tdl_graph_free(program->graph);
  g_free(program->output_names);
  g_free(base->inputs);
  g_free(base->outputs);
  g_free(program);
}

static TdlProgram *compile(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  const guint n_inputs = graph->inputs->len, n_outputs = graph->outputs->len;
  Program *program = g_new(Program, 1);
  *program = (Program){{&tdl_ort_backend, n_inputs, n_outputs, g_new(TdlPort, n_inputs),
                        g_new(TdlPort, n_outputs), .max_batch = 1},
                       graph,
                       g_new0(const char *, n_outputs + 1)};
  if (is_onnx(graph))
    program->settings = tdl_ort_settings_new(options, error);
  else
    g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED, refuses(graph, NULL));
  if (program->settings == NULL) {
    free_program(&program->base);
    return NULL;
  }
  for (guint i = 0; i < n_inputs; i++)
    program->base.inputs[i] = tdl_port_dense(&((const TdlValue *)graph->inputs->pdata[i])->type);
  for (guint i = 0; i < n_outputs; i++) {
    const TdlOutput *output = &g_array_index(graph->outputs, TdlOutput, i);
    program->base.outputs[i] = tdl_port_dense(&output->value->type);
    program->output_names[i] = output->name;
  }
  TDL_FOR_EACH_NODE (node, graph)
    program->macs += tdl_node_macs(node);
  program->base.weight_bytes = g_bytes_get_size(graph->source);
  return &program->base;
}

static void unload(TdlExecutable *base) {
  Executable *executable = (Executable *)base;
  g_clear_pointer(&executable->session, tdl_ort_session_free);
  tdl_aligned_free(executable->copies);
  g_free(executable->inputs);
  g_free(executable);
}

static gboolean prepare_copies(Executable *executable, GError **error) {
  TdlTensor *input = &executable->inputs[0];
  TdlShape expected;
  if (!tdl_ort_session_expects(executable->session, FALSE, 0, &expected, error))
    return FALSE;
  if (expected.rank == 0 || expected.dims[0] <= 1 || input->type.shape.dims[0] != 1)
    return TRUE;
  input->type.shape.dims[0] = expected.dims[0];
  executable->copies = tdl_aligned_alloc(tdl_type_bytes(&input->type), error);
  return executable->copies != NULL;
}

static TdlExecutable *load(const TdlProgram *base, const TdlDevice *const *devices,
                           GError **error) {
  const Program *program = (const Program *)base;
  Executable *executable = g_new(Executable, 1);
  *executable = (Executable){
      {base},
      tdl_ort_session_new(program->graph, program->output_names, program->settings, error),
      g_new(TdlTensor, base->n_inputs)};
  for (guint i = 0; i < base->n_inputs; i++)
    executable->inputs[i].type = base->inputs[i].type;
  if (executable->session != NULL && (base->n_inputs != 1 || prepare_copies(executable, error)))
    return &executable->base;
  unload(&executable->base);
  return NULL;
}

static void bind_inputs(Executable *executable, const TdlBinding *bindings) {
  const TdlProgram *program = executable->base.program;
  for (guint i = 0; i < program->n_inputs; i++)
    executable->inputs[i].data = bindings[i].data;
  if (executable->copies == NULL)
    return;
  const gsize bytes = program->inputs[0].bytes;
  for (int i = 0; i < executable->inputs[0].type.shape.dims[0]; i++)
    memcpy((guint8 *)executable->copies + i * bytes, bindings[0].data, bytes);
  executable->inputs[0].data = executable->copies;
}

static gboolean deliver(Executable *executable, guint index, void *data, GError **error) {
  const Program *program = (const Program *)executable->base.program;
  const TdlTensor room = {program->base.outputs[index].type, data};
  TdlTensor result = executable->session->outputs[index];
  if (result.type.dtype != room.type.dtype || result.type.shape.rank != room.type.shape.rank) {
    g_autofree char *got = tdl_type_to_string(&result.type),
                    *wanted = tdl_type_to_string(&room.type);
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, "output '%s' is %s, and not %s",
                program->output_names[index], got, wanted);
    return FALSE;
  }
  if (executable->copies != NULL)
    result.type.shape.dims[0] = MIN(result.type.shape.dims[0], 1);
  if (!tdl_ort_fill_room(&result, &room) && !executable->has_warned) {
    g_autofree char *got = tdl_shape_to_string(&result.type.shape);
    g_autofree char *kept = tdl_shape_to_string(&room.type.shape);
    g_message("output '%s' was %s, and is cut to %s; ort-rows in device-options gives more room",
              program->output_names[index], got, kept);
    executable->has_warned = TRUE;
  }
  return TRUE;
}

static void run(TdlExecutable *base, TdlJob *job) {
  Executable *executable = (Executable *)base;
  const Program *program = (const Program *)base->program;
  const gint64 start = tdl_now_ns();
  GError *error = NULL;
  bind_inputs(executable, job->inputs);
  /* The runtime cancels a job that is overdue. */
  const TdlOrtLimit limit = {job->cancelled};
  gboolean ok = tdl_ort_session_run(executable->session, executable->inputs, &limit, &error);
  if (tdl_ort_limit_is_reached(&limit))
    g_clear_error(&error);
  for (guint i = 0; i < program->base.n_outputs && ok; i++)
    ok = deliver(executable, i, job->outputs[i].data, &error);
  if (ok && job->trace != NULL)
    job->trace(job, &(TdlTraceEvent){"model", "onnxruntime", program->macs > 0 ? "float32" : NULL,
                                     start, tdl_now_ns(), program->macs});
  job->done(job, error);
}

const TdlBackend tdl_ort_backend = {
    .kind = "ort",
    .contexts = 1,
    .whole_models_only = TRUE,
    .settings = tdl_ort_setting_names,
    .worth_listing = worth_listing,
    .list_devices = list_devices,
    .refuses = refuses,
    .cost = cost,
    .find_outputs = tdl_ort_find_outputs,
    .compile = compile,
    .free_program = free_program,
    .load = load,
    .unload = unload,
    .run = run,
};
