#include "pool/eop.h"

#include <string.h>

#include "base/lock.h"
#include "compile/convert.h"
#include "device/devices.h"
#include "graph/public_tensor.h"
#include "model/description.h"
#include "model/inputs.h"
#include "pool/feed.h"
#include "pool/recycler.h"
#include "vision/result.h"

/* A layer group with its buffers. */
typedef struct {
  const TdlGroup *group;
  /* The EOP's own, for the host's groups in an accelerator's plan. Others are an instance's. */
  TdlExecutable *executable;
  TdlBinding *inputs, *outputs; /* For every slot, laid out as in a TdlJob. */
  /* The EOP's own buffer for each of those, or NULL where it has another's. */
  void **own_inputs, **own_outputs;
  TdlPortMemory *lent; /* By its back end, for this batch; may be NULL. */
  char name[20];
} Stage;

/* One of the model's outputs. */
typedef struct {
  const char *name;
  TdlSource source;
  TdlPort port; /* As a result holds it. */
  /* The group writes that very layout, so it is given the result's memory unless it lends some. */
  gboolean direct;
  gboolean is_alone; /* No group reads it, and it is no other output too. */
  TdlRecycler *recycler;
  void **blocks; /* For each slot; NULL once a result has taken it. */
} Output;

struct _TdlEop {
  TdlEopSetup setup;
  guint n_stages, n_outputs;
  Stage *stages;
  Output *outputs;
  TdlTensor *decoder_inputs;
  GPtrArray *memory;
  TdlFeeder *feeder;

  TdlRequestId *requests; /* For each slot. */
  TdlRowFilter *filters;  /* Likewise. */
  const TdlDevice *host_device;

  const TdlDevice *running;
  GMutex lock; /* Guards the end of the job in flight, which any thread may report. */
  GCond job_ended;
  gboolean job_is_done;
  GError *job_error;
};

static const TdlPort *source_port(const TdlEop *eop, TdlSource source) {
  return &eop->stages[source.group].group->program->outputs[source.index];
}

static TdlBinding *source_binding(const TdlEop *eop, TdlSource source, guint slot) {
  const Stage *stage = &eop->stages[source.group];
  return &stage->outputs[slot * stage->group->program->n_outputs + source.index];
}

static void *lent_output(const TdlEop *eop, TdlSource source, guint slot) {
  const TdlPortMemory *lent = eop->stages[source.group].lent;
  return lent != NULL ? tdl_port_area_at(&lent->outputs[source.index], slot) : NULL;
}

/* Whether a buffer that was written for one port can be read as the other. */
static gboolean can_share(const TdlPort *written, const TdlPort *read) {
  for (int axis = 0; axis < read->type.shape.rank; axis++)
    if (read->type.shape.dims[axis] > 1 && written->strides[axis] != read->strides[axis])
      return FALSE;
  return written->type.dtype == read->type.dtype && written->bytes >= read->bytes &&
         written->scale_per_frame == read->scale_per_frame &&
         tdl_quant_equal(written->type.quant, read->type.quant);
}

static gboolean shares_input(const TdlEop *eop, const Stage *stage, guint index) {
  const TdlSource source = g_array_index(stage->group->sources, TdlSource, index);
  return source.group != TDL_MODEL_INPUT &&
         can_share(source_port(eop, source), &stage->group->program->inputs[index]);
}

static gboolean load_stages(TdlEop *eop, GError **error) {
  const TdlPlan *plan = eop->setup.plan;
  eop->host_device = eop->setup.lead->backend->is_host
                         ? eop->setup.lead
                         : tdl_devices_nth(plan->host, eop->setup.number, error);
  for (guint i = 0; i < eop->n_stages && eop->host_device != NULL; i++) {
    const TdlGroup *group = tdl_plan_group(plan, i);
    Stage *stage = &eop->stages[i];
    *stage = (Stage){
        group, .inputs = g_new0(TdlBinding, (gsize)eop->setup.slots * group->program->n_inputs),
        .outputs = g_new0(TdlBinding, (gsize)eop->setup.slots * group->program->n_outputs)};
    stage->own_inputs = g_new0(void *, (gsize)eop->setup.slots * group->program->n_inputs);
    stage->own_outputs = g_new0(void *, (gsize)eop->setup.slots * group->program->n_outputs);
    g_snprintf(stage->name, sizeof stage->name, "group %u", i);
    if (group->backend->is_host && !plan->backend->is_host &&
        (stage->executable = tdl_group_load(group, &eop->host_device, error)) == NULL)
      return FALSE;
  }
  return eop->host_device != NULL;
}

/* Does nothing for a slot that still has its blocks. */
static gboolean take_blocks(TdlEop *eop, guint slot, GError **error) {
  for (guint i = 0; i < eop->n_outputs; i++) {
    Output *output = &eop->outputs[i];
    if (output->blocks[slot] == NULL)
      output->blocks[slot] = tdl_recycler_take(output->recycler, error);
    if (output->blocks[slot] == NULL)
      return FALSE;
    if (output->direct && lent_output(eop, output->source, slot) == NULL)
      source_binding(eop, output->source, slot)->data = output->blocks[slot];
  }
  return TRUE;
}

static guint count_uses(const GArray *sources, TdlSource source) {
  guint count = 0;
  for (guint i = 0; i < sources->len; i++)
    count += g_array_index(sources, TdlSource, i).group == source.group &&
             g_array_index(sources, TdlSource, i).index == source.index;
  return count;
}

static gboolean set_up_outputs(TdlEop *eop, GError **error) {
  for (guint i = 0; i < eop->n_outputs; i++) {
    const TdlOutput *own = &g_array_index(eop->setup.model->outputs, TdlOutput, i);
    TdlType type = own->value->type;
    if (tdl_dtype_is_float(type.dtype) || tdl_type_is_quantized(&type))
      type = (TdlType){TDL_F32, type.shape};
    if (!tdl_type_check(&type, error))
      return FALSE;

    Output *output = &eop->outputs[i];
    output->name = own->name;
    output->source = g_array_index(eop->setup.plan->outputs, TdlSource, i);
    output->port = tdl_port_dense(&type);
    const TdlPort *written = source_port(eop, output->source);
    output->direct = can_share(written, &output->port);
    output->is_alone = count_uses(eop->setup.plan->outputs, output->source) == 1;
    for (guint stage = 0; stage < eop->n_stages; stage++)
      output->is_alone &= count_uses(eop->stages[stage].group->sources, output->source) == 0;
    output->recycler = tdl_recycler_new(output->direct ? written->bytes : output->port.bytes,
                                        eop->setup.spare_outputs);
    output->blocks = g_new0(void *, eop->setup.slots);
  }
  return TRUE;
}

static gboolean allocate(TdlEop *eop, const TdlPort *port, void **buffer, GError **error) {
  *buffer = tdl_aligned_alloc(port->bytes, error);
  g_ptr_array_add(eop->memory, *buffer);
  return *buffer != NULL;
}

static gboolean allocate_slot(TdlEop *eop, guint slot, GError **error) {
  gboolean ok = take_blocks(eop, slot, error);
  for (const Stage *stage = eop->stages; stage < eop->stages + eop->n_stages; stage++) {
    const TdlProgram *program = stage->group->program;
    for (guint i = 0, at = slot * program->n_inputs; ok && i < program->n_inputs; i++, at++)
      ok = shares_input(eop, stage, i) ||
           allocate(eop, &program->inputs[i], &stage->own_inputs[at], error);
    for (guint i = 0, at = slot * program->n_outputs; ok && i < program->n_outputs; i++, at++)
      ok = stage->outputs[at].data != NULL ||
           allocate(eop, &program->outputs[i], &stage->own_outputs[at], error);
  }
  return ok;
}

TdlEop *tdl_eop_new(const TdlEopSetup *setup, GError **error) {
  g_autoptr(TdlEop) eop = g_new0(TdlEop, 1);
  eop->setup = *setup;
  eop->n_stages = setup->plan->groups->len;
  eop->n_outputs = setup->model->outputs->len;
  eop->stages = g_new0(Stage, eop->n_stages);
  eop->outputs = g_new0(Output, eop->n_outputs);
  eop->decoder_inputs = g_new0(TdlTensor, eop->n_outputs);
  eop->requests = g_new0(TdlRequestId, setup->slots);
  eop->filters = g_new0(TdlRowFilter, setup->slots);
  for (guint slot = 0; slot < setup->slots; slot++)
    eop->filters[slot].rows = g_array_new(FALSE, FALSE, sizeof(int));
  eop->memory = g_ptr_array_new_with_free_func(tdl_aligned_free);
  eop->feeder = tdl_feeder_new(setup->model);
  g_mutex_init(&eop->lock);
  g_cond_init(&eop->job_ended);

  gboolean ok = load_stages(eop, error) && set_up_outputs(eop, error);
  for (guint slot = 0; ok && slot < setup->slots; slot++)
    ok = allocate_slot(eop, slot, error);
  return ok ? g_steal_pointer(&eop) : NULL;
}

void tdl_eop_free(TdlEop *eop) {
  for (guint i = 0; i < eop->n_stages; i++) {
    const Stage *stage = &eop->stages[i];
    if (stage->executable != NULL)
      stage->group->backend->unload(stage->executable);
    g_free(stage->inputs);
    g_free(stage->outputs);
    g_free(stage->own_inputs);
    g_free(stage->own_outputs);
  }
  for (guint slot = 0; slot < eop->setup.slots; slot++)
    g_array_unref(eop->filters[slot].rows);
  for (guint i = 0; i < eop->n_outputs && eop->outputs[i].recycler != NULL; i++) {
    for (guint slot = 0; slot < eop->setup.slots; slot++)
      g_clear_pointer(&eop->outputs[i].blocks[slot], tdl_recycler_give_back);
    tdl_recycler_close(eop->outputs[i].recycler);
    g_free(eop->outputs[i].blocks);
  }
  g_cond_clear(&eop->job_ended);
  g_mutex_clear(&eop->lock);
  tdl_feeder_free(eop->feeder);
  g_ptr_array_unref(eop->memory);
  g_free(eop->filters);
  g_free(eop->requests);
  g_free(eop->decoder_inputs);
  g_free(eop->outputs);
  g_free(eop->stages);
  g_free(eop);
}

static gint64 begin_step(const TdlEop *eop) {
  return eop->setup.trace || eop->setup.slice ? tdl_now_ns() : 0;
}

static void end_step(const TdlEop *eop, const char *name, const TdlPort *port, gint64 start) {
  if (eop->setup.trace == NULL)
    return;
  const TdlTraceEvent event = {name, "convert", NULL, start, tdl_now_ns(), .bytes = port->bytes};
  eop->setup.trace(&event, NULL, eop->setup.user_data);
}

/* Work on the EOP's own thread. In an accelerator's plan it has a row beside the host's. */
static void end_slice(const TdlEop *eop, const char *stage, gint64 start, guint slot, guint count) {
  if (eop->setup.slice == NULL)
    return;
  const TdlPlan *plan = eop->setup.plan;
  g_autofree char *core = tdl_device_name(eop->host_device);
  g_autofree char *lane = g_strdup_printf("EOP %u", eop->setup.number);
  const TdlSlice slice = {stage,
                          plan->backend->is_host ? core : plan->host->kind,
                          plan->backend->is_host ? NULL : lane,
                          start,
                          tdl_now_ns(),
                          eop->requests + slot,
                          count};
  eop->setup.slice(&slice, eop->setup.user_data);
}

void tdl_eop_borrow(TdlEop *eop, TdlInstance *const *route, guint count) {
  for (guint i = 0; i < eop->n_stages; i++) {
    Stage *stage = &eop->stages[i];
    if (stage->executable != NULL || stage->group->backend->borrow == NULL)
      continue;
    TDL_LOCK_SCOPE(&tdl_instances_lock);
    if (tdl_instance_state_for(route[i], eop->setup.claimed_plan) == TDL_INSTANCE_READY)
      stage->lent = stage->group->backend->borrow(route[i]->executables[i], count);
  }
}

void tdl_eop_give_back(TdlEop *eop) {
  for (Stage *stage = eop->stages; stage < eop->stages + eop->n_stages; stage++)
    if (stage->lent != NULL)
      stage->group->backend->give_back(g_steal_pointer(&stage->lent));
}

/* An earlier group writes straight into what the stage has lent for an input, if it lends nothing
 * itself. */
static void lend_to_source(const TdlEop *eop, const Stage *stage, guint index, guint slot) {
  const TdlSource source = g_array_index(stage->group->sources, TdlSource, index);
  const TdlPortArea *area = &stage->lent->inputs[index];
  if (area->data != NULL && shares_input(eop, stage, index) &&
      lent_output(eop, source, slot) == NULL && source_port(eop, source)->bytes <= area->pitch)
    source_binding(eop, source, slot)->data = tdl_port_area_at(area, slot);
}

static TdlBinding choose_buffer(const TdlPortArea *lent, guint slot, void *own) {
  return (TdlBinding){lent != NULL && lent->data != NULL ? tdl_port_area_at(lent, slot) : own};
}

static gboolean bind_slot(TdlEop *eop, guint slot, GError **error) {
  for (const Stage *stage = eop->stages; stage < eop->stages + eop->n_stages; stage++) {
    const TdlProgram *program = stage->group->program;
    const TdlPortMemory *lent = stage->lent;
    for (guint i = 0, at = slot * program->n_inputs; i < program->n_inputs; i++, at++) {
      stage->inputs[at] =
          choose_buffer(lent ? &lent->inputs[i] : NULL, slot, stage->own_inputs[at]);
      if (lent != NULL)
        lend_to_source(eop, stage, i, slot);
    }
    for (guint i = 0, at = slot * program->n_outputs; i < program->n_outputs; i++, at++)
      stage->outputs[at] =
          choose_buffer(lent ? &lent->outputs[i] : NULL, slot, stage->own_outputs[at]);
  }
  return take_blocks(eop, slot, error);
}

/* Whether the result or the state keeps an output. */
static gboolean is_kept(const TdlRequest *request, guint output) {
  const TdlFeed *feed = request->description ? tdl_description_feed(request->description) : NULL;
  return feed == NULL || feed->attach_tensors ||
         (request->state != NULL && tdl_is_state_output(feed->state_sources, output));
}

static void bind_filter(TdlEop *eop, guint slot, const TdlRequest *request) {
  TdlRowFilter *filter = &eop->filters[slot];
  filter->applied = FALSE;
  const int index = request->description != NULL
                        ? tdl_description_needs(request->description, &filter->part, &filter->floor)
                        : -1;
  const Output *output = index >= 0 ? &eop->outputs[index] : NULL;
  if (output != NULL && output->direct && output->is_alone && !is_kept(request, (guint)index))
    source_binding(eop, output->source, slot)->filter = filter;
}

static gboolean write_input(TdlEop *eop, const Stage *stage, guint index, guint slot,
                            const TdlRequest *request, GError **error) {
  const guint input = g_array_index(stage->group->sources, TdlSource, index).index;
  const TdlPort *port = &stage->group->program->inputs[index];
  TdlBinding *binding = &stage->inputs[slot * stage->group->program->n_inputs + index];
  TdlPixelForm *form = stage->lent ? tdl_port_area_at(&stage->lent->pixels[index], slot) : NULL;
  return (form != NULL &&
          tdl_feeder_write_pixels(eop->feeder, request, input, port, form, binding)) ||
         tdl_feeder_write(eop->feeder, request, input, port, binding, error);
}

gboolean tdl_eop_fill(TdlEop *eop, guint slot, const TdlRequest *request, GError **error) {
  const gint64 begun = begin_step(eop);
  eop->requests[slot] = request->id;
  if (!bind_slot(eop, slot, error))
    return FALSE;
  bind_filter(eop, slot, request);
  for (const Stage *stage = eop->stages; stage < eop->stages + eop->n_stages; stage++) {
    const TdlProgram *program = stage->group->program;
    for (guint i = 0; i < program->n_inputs; i++) {
      if (g_array_index(stage->group->sources, TdlSource, i).group != TDL_MODEL_INPUT)
        continue;
      const gint64 start = begin_step(eop);
      if (!write_input(eop, stage, i, slot, request, error))
        return FALSE;
      end_step(eop, "input", &program->inputs[i], start);
    }
  }
  end_slice(eop, "preprocess", begun, slot, 1);
  return TRUE;
}

/* Brings a stage what earlier ones made. */
static void transfer(const TdlEop *eop, const Stage *stage, guint count) {
  const TdlProgram *program = stage->group->program;
  for (guint i = 0; i < program->n_inputs; i++) {
    const TdlSource source = g_array_index(stage->group->sources, TdlSource, i);
    for (guint slot = 0; slot < count && source.group != TDL_MODEL_INPUT; slot++) {
      TdlBinding *input = &stage->inputs[slot * program->n_inputs + i];
      if (shares_input(eop, stage, i)) {
        *input = *source_binding(eop, source, slot);
        continue;
      }
      const gint64 start = begin_step(eop);
      tdl_convert(source_port(eop, source), source_binding(eop, source, slot), &program->inputs[i],
                  input);
      end_step(eop, "transfer", &program->inputs[i], start);
    }
  }
}

static void on_job_trace(TdlJob *job, const TdlTraceEvent *event) {
  const TdlEop *eop = job->user_data;
  eop->setup.trace(event, eop->running, eop->setup.user_data);
}

static void on_job_done(TdlJob *job, GError *error) {
  TdlEop *eop = job->user_data;
  TDL_LOCK_SCOPE(&eop->lock);
  eop->job_error = error;
  eop->job_is_done = TRUE;
  g_cond_signal(&eop->job_ended);
}

/* Returns the job's error, if any. */
static GError *run_job(TdlEop *eop, const TdlBackend *backend, TdlExecutable *executable,
                       TdlJob *job) {
  backend->run(executable, job);
  TDL_LOCK_SCOPE(&eop->lock);
  while (!eop->job_is_done)
    g_cond_wait(&eop->job_ended, &eop->lock);
  eop->job_is_done = FALSE;
  return g_steal_pointer(&eop->job_error);
}

static TdlRunOutcome run_on_own(TdlEop *eop, guint index, TdlJob *job, guint slot, GError **error) {
  const Stage *stage = &eop->stages[index];
  const gint64 start = begin_step(eop);
  eop->running = eop->host_device;
  GError *failure = run_job(eop, stage->group->backend, stage->executable, job);
  end_slice(eop, stage->name, start, slot, job->batch);
  if (failure != NULL)
    g_propagate_error(error, failure);
  return failure == NULL ? TDL_RUN_DONE : TDL_RUN_FAILED;
}

static TdlRunOutcome run_on_instance(TdlEop *eop, TdlInstance *instance, guint index, TdlJob *job,
                                     guint slot, GError **error) {
  TdlContextClaim claim = {eop->setup.claimed_plan, index,         job->batch, eop->setup.give_up,
                           eop->setup.user_data,    job->cancelled};
  if (!tdl_instance_claim_context(instance, &claim, error))
    return TDL_RUN_DEVICE_LOST;
  const gint64 start = begin_step(eop);
  job->context = claim.context;
  eop->running = instance->devices[0];
  GError *failure = run_job(eop, instance->backend, instance->executables[index], job);
  const gint64 end = begin_step(eop);
  const gboolean ran = tdl_instance_release_context(instance, &claim, failure, error);
  if (eop->setup.slice != NULL) {
    g_autofree char *lane = claim.context ? g_strdup_printf("context %u", claim.context) : NULL;
    const TdlSlice slice = {ran ? eop->stages[index].name : "failed",
                            instance->name,
                            lane,
                            start,
                            end,
                            eop->requests + slot,
                            job->batch};
    eop->setup.slice(&slice, eop->setup.user_data);
  }
  return ran ? TDL_RUN_DONE : TDL_RUN_DEVICE_LOST;
}

TdlRunOutcome tdl_eop_run(TdlEop *eop, TdlInstance *const *route, guint count,
                          const gint *cancelled, GError **error) {
  for (guint index = 0; index < eop->n_stages; index++) {
    const Stage *stage = &eop->stages[index];
    const TdlProgram *program = stage->group->program;
    for (guint first = 0; first < count; first += program->max_batch) {
      if (cancelled != NULL && g_atomic_int_get(cancelled))
        return TDL_RUN_DONE;
      if (first == 0)
        transfer(eop, stage, count);
      TdlJob job = {.batch = MIN(count - first, program->max_batch),
                    .inputs = stage->inputs + (gsize)first * program->n_inputs,
                    .outputs = stage->outputs + (gsize)first * program->n_outputs,
                    .cancelled = cancelled,
                    .trace = eop->setup.trace ? on_job_trace : NULL,
                    .done = on_job_done,
                    .user_data = eop,
                    .memory = stage->lent};
      const TdlRunOutcome outcome =
          stage->executable != NULL ? run_on_own(eop, index, &job, first, error)
                                    : run_on_instance(eop, route[index], index, &job, first, error);
      if (outcome != TDL_RUN_DONE)
        return outcome;
    }
  }
  return TDL_RUN_DONE;
}

static void drop_tensor(gpointer tensor) {
  if (tensor != NULL)
    tidlinfer_tensor_unref(tensor);
}

/* NULL for each that is not kept. Lent memory goes back, and a result may outlive the pool, so what
 * lies there is copied. */
static GPtrArray *hand_over_outputs(TdlEop *eop, guint slot, const TdlRequest *request) {
  GPtrArray *tensors = g_ptr_array_new_full(eop->n_outputs, drop_tensor);
  g_ptr_array_set_size(tensors, (int)eop->n_outputs);
  for (guint i = 0; i < eop->n_outputs; i++) {
    const Output *output = &eop->outputs[i];
    if (!is_kept(request, i))
      continue;
    void *block = g_steal_pointer(&output->blocks[slot]);
    if (block != eop->decoder_inputs[i].data)
      memcpy(block, eop->decoder_inputs[i].data, output->port.bytes);
    tensors->pdata[i] = tdl_public_tensor_new(output->name, &output->port.type,
                                              tdl_recycler_wrap(block, output->port.bytes));
  }
  return tensors;
}

void tdl_eop_collect(TdlEop *eop, guint slot, const TdlRequest *request, TidlInferResult *result) {
  const gint64 begun = begin_step(eop);
  for (guint i = 0; i < eop->n_outputs; i++) {
    const Output *output = &eop->outputs[i];
    eop->decoder_inputs[i] = (TdlTensor){
        output->port.type,
        output->direct ? source_binding(eop, output->source, slot)->data : output->blocks[slot]};
    if (output->direct)
      continue;
    const gint64 start = begin_step(eop);
    tdl_convert(source_port(eop, output->source), source_binding(eop, output->source, slot),
                &output->port, &(TdlBinding){output->blocks[slot]});
    end_step(eop, "output", &output->port, start);
  }
  const TdlRowFilter *filter = &eop->filters[slot];
  if (request->description != NULL &&
      !tdl_description_decode_part(request->description, eop->decoder_inputs,
                                   filter->applied ? filter->rows : NULL, &request->placement,
                                   &result->findings, &result->error))
    tdl_findings_clear(&result->findings);
  const TdlFeed *feed = request->description ? tdl_description_feed(request->description) : NULL;
  const gboolean attach = feed == NULL || feed->attach_tensors;
  g_autoptr(GPtrArray) outputs =
      attach || request->state ? hand_over_outputs(eop, slot, request) : NULL;
  if (feed != NULL && request->state != NULL)
    tdl_state_update(request->state, feed->state_sources, outputs);
  if (attach)
    result->tensors = g_steal_pointer(&outputs);
  end_slice(eop, "decode", begun, slot, 1);
}
