#include "backend/opencl/overflow.h"

#include "backend/backends.h"
#include "base/lock.h"
#include "compile/convert.h"
#include "compile/crossing.h"

struct _TdlClRerunner {
  GMutex lock; /* Guards the rest. */
  TdlGraph *graph;
  TdlProgram *program;
  TdlExecutable *executable;
};

/* A frame on the CPU. */
typedef struct {
  TdlJob job;
  TdlJob *batch;
  GError *error;
} Frame;

TdlClRerunner *tdl_cl_rerunner_new(const TdlGraph *graph) {
  TdlClRerunner *self = g_new0(TdlClRerunner, 1);
  g_mutex_init(&self->lock);
  self->graph = tdl_graph_copy(graph);
  TDL_FOR_EACH_NODE (node, self->graph)
    node->allows_half = FALSE;
  return self;
}

void tdl_cl_rerunner_free(TdlClRerunner *self) {
  g_clear_pointer(&self->executable, tdl_cpu_backend.unload);
  g_clear_pointer(&self->program, tdl_cpu_backend.free_program);
  tdl_graph_free(self->graph);
  g_mutex_clear(&self->lock);
  g_free(self);
}

static gboolean load(TdlClRerunner *self, GError **error) {
  static const TdlDevice core = {&tdl_cpu_backend};
  const TdlDevice *const devices[] = {&core};
  if (self->program == NULL) {
    g_message("a value passed the range of float16, so such frames run again on the CPU; if many "
              "do, precision=model is faster");
    self->program = tdl_cpu_backend.compile(tdl_graph_copy(self->graph),
                                            &(TdlCompileOptions){1, .batch = 1}, error);
  }
  if (self->program != NULL && self->executable == NULL)
    self->executable = tdl_cpu_backend.load(self->program, devices, error);
  return self->executable != NULL;
}

static void pass_trace_on(TdlJob *job, const TdlTraceEvent *event) {
  TdlJob *batch = ((Frame *)job)->batch;
  batch->trace(batch, event);
}

static void keep_error(TdlJob *job, GError *error) {
  ((Frame *)job)->error = error;
}

static gboolean allocate(const TdlPort *ports, guint count, TdlBinding *bindings, GPtrArray *memory,
                         GError **error) {
  for (guint i = 0; i < count; i++) {
    if ((bindings[i].data = tdl_aligned_alloc(ports[i].bytes, error)) == NULL)
      return FALSE;
    g_ptr_array_add(memory, bindings[i].data);
  }
  return TRUE;
}

static gboolean read_input(const TdlProgram *program, const TdlJob *job, guint frame, guint input,
                           const TdlPort *target_port, TdlBinding *target, GError **error) {
  const TdlPort *port = &program->inputs[input];
  const TdlBinding *binding = &job->inputs[frame * program->n_inputs + input];
  if (binding->pixels == NULL) {
    tdl_convert(port, binding, target_port, target);
    return TRUE;
  }
  /* The job may have left them mapped elsewhere than the binding says. */
  const TdlPixelForm *form = tdl_port_area_at(&job->memory->pixels[input], frame);
  const guint8 *pixels = (const guint8 *)(form + 1);
  g_autofree float *reals = tdl_try_alloc(port->bytes, 1, error);
  if (reals == NULL)
    return FALSE;
  for (gsize i = 0; i < port->bytes / sizeof *reals; i++)
    reals[i] = form->reals[i / form->channel_stride % 3][pixels[i]];
  tdl_convert(port, &(TdlBinding){reals}, target_port, target);
  return TRUE;
}

gboolean tdl_cl_rerun(TdlClRerunner *self, const TdlProgram *program, TdlJob *job, GError **error) {
  TDL_LOCK_SCOPE(&self->lock);
  const guint n_in = program->n_inputs, n_out = program->n_outputs;
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(tdl_aligned_free);
  g_autofree TdlBinding *own = g_new0(TdlBinding, n_in + n_out);
  if (!load(self, error) || !allocate(self->program->inputs, n_in, own, memory, error) ||
      !allocate(self->program->outputs, n_out, own + n_in, memory, error))
    return FALSE;
  for (guint f = 0; f < job->batch; f++) {
    for (guint i = 0; i < n_in; i++)
      if (!read_input(program, job, f, i, &self->program->inputs[i], &own[i], error))
        return FALSE;
    Frame frame = {{1, own, own + n_in, .cancelled = job->cancelled,
                    .trace = job->trace != NULL ? pass_trace_on : NULL, .done = keep_error},
                   job};
    tdl_cpu_backend.run(self->executable, &frame.job);
    if (frame.error != NULL) {
      g_propagate_error(error, frame.error);
      return FALSE;
    }
    for (guint i = 0; i < n_out; i++) {
      TdlBinding *output = &job->outputs[f * n_out + i];
      tdl_convert(&self->program->outputs[i], &own[n_in + i], &program->outputs[i], output);
      if (output->filter != NULL)
        output->filter->applied = FALSE;
    }
  }
  return TRUE;
}
