/* One frame through a core: rows in, the process kernel, rows out. */
#include <math.h>

#include "backend/ti/executable.h"

/* How far a float scale can be from 256 over the whole number that it was made from. */
#define SCALE_ROUNDING 1e-6

static guint8 *row_at(const TdlTiPlace *place, guint context, gsize plane, gsize row) {
  return place->first[context] + plane * place->plane_pitch + row * place->row_pitch;
}

/* `table` may be NULL. The borders are the firmware's, and stay as they are. */
static void copy_in(const TdlTiPlace *place, guint context, const guint8 *source,
                    const guint8 *table) {
  for (gsize plane = 0; plane < place->planes; plane++) {
    for (gsize row = 0; row < place->rows; row++, source += place->row_bytes) {
      guint8 *target = row_at(place, context, plane, row);
      if (table == NULL)
        memcpy(target, source, place->row_bytes);
      for (gsize x = 0; table != NULL && x < place->row_bytes; x++)
        target[x] = table[source[x]];
    }
  }
}

static void copy_out(const TdlTiPlace *place, guint context, guint8 *target) {
  for (gsize plane = 0; plane < place->planes; plane++)
    for (gsize row = 0; row < place->rows; row++, target += place->row_bytes)
      memcpy(target, row_at(place, context, plane, row), place->row_bytes);
}

/* The firmware has no zero point, and its dataQ is a whole number. What comes from another core
 * fits that; what the host has quantised is rescaled on the way. Returns the dataQ. */
static gint32 copy_in_scaled(const TdlTiPlace *place, guint context, TdlDType dtype,
                             const TdlBinding *input) {
  const double exact = TDL_TI_Q_ONE / (double)input->quant.scale;
  const double nearest = CLAMP(rint(exact), 1, G_MAXINT32);
  if (input->quant.zero_point == 0 && fabs(exact - nearest) <= exact * SCALE_ROUNDING) {
    copy_in(place, context, input->data, NULL);
    return (gint32)nearest;
  }
  const double data_q = CLAMP(floor(exact), 1, G_MAXINT32);
  const int least = (int)tdl_dtype_min(dtype), most = (int)tdl_dtype_max(dtype);
  guint8 table[256];
  for (int stored = least; stored <= most; stored++) {
    const double value = rint((stored - input->quant.zero_point) * data_q / exact);
    table[(guint8)stored] = (guint8)(int)CLAMP(value, least, most);
  }
  copy_in(place, context, input->data, table);
  return (gint32)data_q;
}

static void write_inputs(const TdlTiExecutable *self, const TdlJob *job,
                         TdlTiProcessParams *params) {
  const TdlTiProgram *program = (const TdlTiProgram *)self->base.program;
  for (guint i = 0; i < program->in.count; i++)
    params->data_q[i] = program->in.tensors[i].data_q;
  for (guint i = 0; i < program->base.n_inputs; i++) {
    const TdlPort *port = &program->base.inputs[i];
    const int tensor = program->in.of_port[i];
    if (tensor >= 0 && port->scale_per_frame)
      params->data_q[tensor] =
          copy_in_scaled(&self->inputs[tensor], job->context, port->type.dtype, &job->inputs[i]);
    else if (tensor >= 0)
      copy_in(&self->inputs[tensor], job->context, job->inputs[i].data, NULL);
  }
}

/* A negative index ends the list. What follows may be left from an earlier frame. */
static void clear_unused_rows(float *rows, gsize bytes) {
  const float *end = rows + bytes / sizeof(float);
  while (rows < end && rows[0] >= 0)
    rows += TDL_TIDL_DETECTION_COLUMNS;
  for (; rows < end; rows += TDL_TIDL_DETECTION_COLUMNS)
    memcpy(rows, (float[TDL_TIDL_DETECTION_COLUMNS]){-1},
           sizeof(float[TDL_TIDL_DETECTION_COLUMNS]));
}

static gboolean read_outputs(const TdlTiExecutable *self, TdlJob *job,
                             const TdlTiProcessParams *params, GError **error) {
  const TdlTiProgram *program = (const TdlTiProgram *)self->base.program;
  for (guint i = 0; i < program->base.n_outputs; i++) {
    const TdlPort *port = &program->base.outputs[i];
    const int tensor = program->out.of_port[i];
    const gint32 data_q = params->data_q[tensor];
    if (port->scale_per_frame && data_q <= 0) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                  "the firmware gave an output the scale %d, which has no meaning", data_q);
      return FALSE;
    }
    if (port->scale_per_frame)
      job->outputs[i].quant = (TdlQuant){(float)((double)TDL_TI_Q_ONE / data_q), 0};
    copy_out(&self->outputs[tensor], job->context, job->outputs[i].data);
    if (program->out.tensors[tensor].maker == TDL_TIDL_DETECTION_OUTPUT)
      clear_unused_rows(job->outputs[i].data, port->bytes);
  }
  return TRUE;
}

static gboolean process(TdlTiExecutable *self, TdlJob *job, GError **error) {
  const TdlTiProgram *program = (const TdlTiProgram *)self->base.program;
  TdlTiProcessParams *params = (TdlTiProcessParams *)self->frames.data + job->context;
  *params = (TdlTiProcessParams){.frame = (guint32)g_atomic_int_add(&self->n_frames, 1)};
  write_inputs(self, job, params);
  TdlTraceEvent event = {program->name, TDL_TI_PROCESS, "int8", tdl_now_ns(), 0, program->macs};
  if (!tdl_ti_call_run(&self->process[job->context], self->queue, error) ||
      !tdl_ti_check_code(params->error_code, TDL_TI_PROCESS, error))
    return FALSE;
  event.end_ns = tdl_now_ns();
  /* The core counts its own time, which leaves out the wait for the other context's frame. */
  const double core_ns = (double)params->cycles * self->core->ns_per_cycle;
  if (core_ns > 0 && core_ns < (double)(event.end_ns - event.start_ns))
    event.start_ns = event.end_ns - (gint64)core_ns;
  if (job->trace != NULL)
    job->trace(job, &event);
  return read_outputs(self, job, params, error);
}

void tdl_ti_run(TdlExecutable *base, TdlJob *job) {
  GError *error = NULL;
  if (job->cancelled == NULL || !g_atomic_int_get(job->cancelled))
    process((TdlTiExecutable *)base, job, &error);
  job->done(job, error);
}
