/* Loads a program on a device, and unloads it. */
#include "backend/opencl/executable.h"

#include <string.h>

#include "backend/opencl/build.h"
#include "backend/opencl/choices.h"
#include "backend/opencl/memory.h"
#include "backend/opencl/verdict.h"

typedef struct {
  TdlClExecutable *executable;
  gsize *limits;        /* Of each launch's work-group. */
  gboolean over_limits; /* That is why the program did not start. */
} Load;

/* Notes each kernel's limit in the load, and fails if one is below its launch's work-group. */
static gboolean check_limits(Load *load, GError **error) {
  TdlClExecutable *self = load->executable;
  const TdlClLaunch *refused = NULL;
  for (guint i = 0; self->code->style.tiled && i < self->code->launches->len; i++) {
    load->limits[i] = tdl_cl_true_group_limit(self, self->contexts[0].kernels[i],
                                              tdl_cl_launch_at(self, i)->group_size);
    if (load->limits[i] < tdl_cl_launch_at(self, i)->group_size)
      refused = tdl_cl_launch_at(self, i);
  }
  load->over_limits = refused != NULL;
  if (refused != NULL)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "the driver has no room for kernel %s in work-groups of %zu; try "
                "opencl-kernels=vector in device-options",
                refused->kernel, refused->group_size);
  return refused == NULL;
}

static gboolean bind_and_warm_up(Load *load, GError **error) {
  TdlClExecutable *self = load->executable;
  for (guint c = 0; c < TDL_CL_CONTEXTS; c++) {
    TdlClContext *context = &self->contexts[c];
    for (guint i = 0; i < self->code->launches->len; i++) {
      const TdlClLaunch *launch = tdl_cl_launch_at(self, i);
      context->kernels[i] =
          tdl_cl_make_kernel(self, self->program, launch->kernel, launch, context->arena, error);
      if (context->kernels[i] == NULL)
        return FALSE;
    }
    if ((c == 0 && !check_limits(load, error)) || !tdl_cl_warm_up(self, c, error))
      return FALSE;
  }
  return TRUE;
}

static void release_program(TdlClExecutable *self) {
  for (guint i = 0; i < TDL_CL_CONTEXTS; i++)
    g_clear_pointer(&self->memories[i], tdl_cl_memory_free);
  for (TdlClContext *context = self->contexts; context < self->contexts + TDL_CL_CONTEXTS;
       context++) {
    /* A job that failed may have left kernels in a queue. */
    if (context->queue != NULL)
      self->cl->clFinish(context->queue);
    if (context->timed_queue != NULL)
      self->cl->clFinish(context->timed_queue);
    for (guint i = 0; context->kernels != NULL && i < self->code->launches->len; i++)
      g_clear_pointer(&context->kernels[i], self->cl->clReleaseKernel);
  }
  g_clear_pointer(&self->program, self->cl->clReleaseProgram);
}

/* A cached program that fails in any way is built again. */
static gboolean start_program(Load *load, GError **error) {
  TdlClExecutable *self = load->executable;
  if (self->code->launches->len == 0)
    return bind_and_warm_up(load, error);
  const TdlClBuild build = {self->device, self->context, self->code->source->str,
                            ((const TdlClProgram *)self->base.program)->cache_folder};
  self->program = tdl_cl_build_from_cache(&build);
  if (self->program != NULL && bind_and_warm_up(load, NULL))
    return TRUE;
  if (self->program != NULL)
    release_program(self);
  load->over_limits = FALSE;
  self->program = tdl_cl_build_from_source(&build, error);
  if (self->program == NULL || !bind_and_warm_up(load, error))
    return FALSE;
  tdl_cl_build_save(&build, self->program);
  return TRUE;
}

static gboolean make_buffer(const TdlClExecutable *self, gsize bytes, void *contents,
                            cl_mem *buffer, GError **error) {
  const cl_mem_flags flags =
      contents != NULL ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  cl_int status;
  *buffer = self->cl->clCreateBuffer(self->context, flags, bytes, contents, &status);
  return tdl_cl_check(status, "clCreateBuffer", error);
}

static gboolean make_contexts(TdlClExecutable *self, GError **error) {
  const TdlClCode *code = self->code;
  const cl_context_properties platform[] = {CL_CONTEXT_PLATFORM,
                                            (cl_context_properties)self->device->platform, 0};
  cl_int status;
  self->context = self->cl->clCreateContext(platform, 1, &self->device->id, NULL, NULL, &status);
  if (!tdl_cl_check(status, "clCreateContext", error) ||
      !make_buffer(self, code->constants->len, code->constants->data, &self->constants, error))
    return FALSE;
  for (TdlClContext *context = self->contexts; context < self->contexts + TDL_CL_CONTEXTS;
       context++) {
    context->kernels = g_new0(cl_kernel, code->launches->len);
    if (!tdl_cl_make_queue(self, 0, &context->queue, error) ||
        !make_buffer(self, code->frame_bytes * self->base.program->max_batch, NULL, &context->arena,
                     error))
      return FALSE;
  }
  return TRUE;
}

/* Returns FALSE if a kernel that was over its limit has no smaller variant. */
static gboolean choose_within_limits(const Load *load, guint32 *choices) {
  const TdlClCode *code = load->executable->code;
  for (guint i = 0; i < code->launches->len; i++) {
    const TdlClLaunch *launch = tdl_cl_launch_at(load->executable, i);
    if (load->limits[i] < launch->group_size &&
        !tdl_cl_choose_smaller(code, launch, load->limits[i], &choices[i]))
      return FALSE;
  }
  return TRUE;
}

/* Each round has smaller work-groups than the last. Limits do not change, so what they lead to is
 * saved; another failure may pass. */
static gboolean start_variants(Load *load, gboolean smallest, GError **error) {
  TdlClExecutable *self = load->executable;
  const TdlClCode *code = self->code;
  g_autofree guint32 *choices = g_new0(guint32, code->launches->len);
  for (guint i = 0; smallest && i < code->launches->len; i++)
    choices[i] = MAX(tdl_cl_launch_at(self, i)->n_variants, 1) - 1;
  if (!smallest)
    tdl_cl_choose_variants(self, choices);
  for (gboolean first = TRUE;; first = FALSE) {
    self->code = self->varied = tdl_cl_code_vary(code, choices);
    g_autoptr(GError) failure = NULL;
    if (start_program(load, &failure)) {
      if (!first)
        tdl_cl_save_choices(self, choices);
      return TRUE;
    }
    if (!load->over_limits || !choose_within_limits(load, choices)) {
      g_propagate_error(error, g_steal_pointer(&failure));
      return FALSE;
    }
    release_program(self);
    tdl_cl_varied_code_free(self->varied);
  }
}

static TdlExecutable *load_in_style(const TdlClProgram *program, const TdlClDevice *device,
                                    TdlClStyle style, gboolean smallest, GError **error) {
  TdlClExecutable *self = g_new(TdlClExecutable, 1);
  *self = (TdlClExecutable){{&program->base}, device, device->cl, program->code};
  if (memcmp(&style, &self->code->style, sizeof style) != 0) {
    const TdlGraph *graph = tdl_cl_keep_graph(program, error);
    self->code = self->own_code = graph != NULL ? tdl_cl_generate(graph, style, error) : NULL;
  }
  if (self->code != NULL && make_contexts(self, error)) {
    g_autofree gsize *limits = g_new(gsize, self->code->launches->len);
    Load load = {self, limits};
    if (self->code->variants->len > 0 ? start_variants(&load, smallest, error)
                                      : start_program(&load, error))
      return &self->base;
  }
  tdl_cl_unload(&self->base);
  return NULL;
}

/* Each fallback has a new context, since a kernel that failed may have spoilt the old one. A user
 * who asked for tiled kernels gets the error instead. */
TdlExecutable *tdl_cl_load_program(const TdlProgram *base, const TdlDevice *const *devices,
                                   GError **error) {
  const TdlClProgram *program = (const TdlClProgram *)base;
  const TdlClDevice *device = devices[0]->handle;
  TdlClStyle style = tdl_cl_style(program, device);
  if (!style.tiled || program->kernels == TDL_CL_KERNELS_TILED)
    return load_in_style(program, device, style, FALSE, error);

  g_autoptr(GError) failure = NULL;
  TdlExecutable *executable = load_in_style(program, device, style, FALSE, &failure);
  if (executable != NULL)
    return executable;
  if (program->code->variants->len > 0 || !program->code->style.tiled)
    executable = load_in_style(program, device, style, TRUE, NULL);
  if (executable == NULL) {
    style.tiled = FALSE;
    executable = load_in_style(program, device, style, FALSE, NULL);
  }
  if (executable == NULL)
    g_propagate_error(error, g_steal_pointer(&failure));
  else
    g_message("%s runs slower kernels (%s), because %s", devices[0]->description,
              style.tiled ? "the smallest tiles" : "vector", failure->message);
  return executable;
}

void tdl_cl_unload(TdlExecutable *executable) {
  TdlClExecutable *self = (TdlClExecutable *)executable;
  release_program(self);
  for (TdlClContext *context = self->contexts; context < self->contexts + TDL_CL_CONTEXTS;
       context++) {
    g_clear_pointer(&context->queue, self->cl->clReleaseCommandQueue);
    g_clear_pointer(&context->timed_queue, self->cl->clReleaseCommandQueue);
    g_clear_pointer(&context->arena, self->cl->clReleaseMemObject);
    g_free(context->kernels);
  }
  g_clear_pointer(&self->constants, self->cl->clReleaseMemObject);
  g_clear_pointer(&self->context, self->cl->clReleaseContext);
  g_clear_pointer(&self->varied, tdl_cl_varied_code_free);
  g_clear_pointer(&self->own_code, tdl_cl_code_free);
  g_free(self);
}
