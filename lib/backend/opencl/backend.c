/* The `opencl` and `gpu` back ends, which differ in the devices that they list. */
#include <string.h>

#include "backend/backends.h"
#include "backend/opencl/kernels/tiles.h"
#include "backend/opencl/program.h"
#include "backend/opencl/verdict.h"

#define KERNELS_SETTING "opencl-kernels"
#define FEATURES_SETTING "opencl-features"
#define TILE_SETTING "opencl-tile"
#define TUNING_SETTING "opencl-tuning"
#define MEMORY_SETTING "opencl-memory"
#define CACHE_SETTING "opencl-cache"

#define GPU_BATCH 8
#define OTHER_BATCH 2
/* The largest buffer that every OpenCL 1.2 device of the full profile must allow. */
#define USUAL_ARENA (128 << 20)
/* The runtime's, if device-options has none. */
#define USUAL_LOAD_DEADLINE_MS 120000

static const char *const settings[] = {
    KERNELS_SETTING, FEATURES_SETTING, TILE_SETTING, TUNING_SETTING,
    MEMORY_SETTING,  CACHE_SETTING,    NULL};

static double estimate(const TdlNode *node, double macs_a_second, double bytes_a_second) {
  return (double)tdl_node_macs(node) / macs_a_second +
         (double)tdl_type_bytes(&node->outputs[0]->type) / bytes_a_second;
}

/* These are first guesses, of a processor and of an integrated GPU. The pool learns the truth. */
static double cost(const TdlGraph *graph, const TdlNode *node) {
  return estimate(node, 20e9, 15e9);
}

static double gpu_cost(const TdlGraph *graph, const TdlNode *node) {
  return estimate(node, 100e9, 30e9);
}

static gboolean read_features(TdlClProgram *program, const char *text, GError **error) {
  /* In the order of TdlClFeatures. */
  static const char *const names[] = {"none", "int64", "fp16", "dot", "registers"};
  if (text == NULL || strcmp(text, "auto") == 0)
    return TRUE;
  g_auto(GStrv) words = g_strsplit(text, "+", -1);
  for (char **word = words; *word != NULL; word++) {
    guint i = 0;
    while (i < G_N_ELEMENTS(names) && strcmp(*word, names[i]) != 0)
      i++;
    if (i == G_N_ELEMENTS(names)) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                  FEATURES_SETTING
                  " must be auto, none, or any of int64, fp16, dot and registers joined by +");
      return FALSE;
    }
    program->features |= TDL_CL_FEATURES_GIVEN | 1u << i;
  }
  return TRUE;
}

/* Leaves `number` alone if the setting is absent. */
static gboolean read_number(const TdlCompileOptions *options, const char *name, guint most,
                            int *number, GError **error) {
  const char *text = tdl_compile_setting(options, name);
  guint64 value;
  if (text == NULL || strcmp(text, "auto") == 0)
    return TRUE;
  if (!g_ascii_string_to_unsigned(text, 10, 0, most, &value, NULL)) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "%s must be auto or a number up to %u", name, most);
    return FALSE;
  }
  *number = (int)value;
  return TRUE;
}

/* Gives 0 for auto, 1 for `first` and 2 for `second`, as the settings' enums count. */
static gboolean read_choice(const TdlCompileOptions *options, const char *name, const char *first,
                            const char *second, guint *choice, GError **error) {
  const char *const words[] = {"auto", first, second};
  const char *text = tdl_compile_setting(options, name);
  for (*choice = 0; *choice < G_N_ELEMENTS(words); ++*choice)
    if (text == NULL || strcmp(text, words[*choice]) == 0)
      return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING, "%s must be auto, %s or %s", name,
              first, second);
  return FALSE;
}

static gboolean read_settings(TdlClProgram *program, const TdlCompileOptions *options,
                              GError **error) {
  program->tuning_ms = -1;
  program->load_deadline_ms = USUAL_LOAD_DEADLINE_MS;
  /* The runtime has checked it. */
  read_number(options, "load-deadline", G_MAXINT, &program->load_deadline_ms, NULL);
  if (!read_features(program, tdl_compile_setting(options, FEATURES_SETTING), error) ||
      !read_number(options, TILE_SETTING, tdl_cl_count_tiles(), &program->tile, error) ||
      !read_number(options, TUNING_SETTING, G_MAXINT, &program->tuning_ms, error))
    return FALSE;
  program->frames = (int)MIN(options->batch, TDL_CL_LARGEST_BATCH);
  const char *cache = tdl_compile_setting(options, CACHE_SETTING);
  if (cache == NULL || cache[0] == '\0')
    program->cache_folder = g_build_filename(g_get_user_cache_dir(), "tidlinfer", "opencl", NULL);
  else if (strcmp(cache, "off") != 0)
    program->cache_folder = g_strdup(cache);

  guint kernels, memory;
  if (!read_choice(options, KERNELS_SETTING, "tiled", "vector", &kernels, error) ||
      !read_choice(options, MEMORY_SETTING, "shared", "separate", &memory, error))
    return FALSE;
  program->kernels = kernels;
  program->memory = memory;
  return TRUE;
}

/* For a batch that the user asks for. It leaves most of the device's memory to the other buffers,
 * and kernels count their offsets in ints. */
static guint64 largest_arena(const TdlClDevice *device) {
  const guint64 room =
      device != NULL ? MIN(device->traits.largest_buffer, device->traits.global_bytes / 8) : 0;
  return CLAMP(room, USUAL_ARENA, TDL_MAX_TENSOR_BYTES);
}

static void describe(TdlClProgram *program, const TdlClDevice *device, guint batch) {
  TdlProgram *base = &program->base;
  const TdlClCode *code = program->code;
  base->n_inputs = program->graph->inputs->len;
  base->n_outputs = program->graph->outputs->len;
  base->inputs = g_new(TdlPort, code->ports->len + 1);
  base->outputs = base->inputs + base->n_inputs;
  for (guint i = 0; i < code->ports->len; i++)
    base->inputs[i] = g_array_index(code->ports, TdlClPort, i).port;
  const guint64 arena = batch > 0 ? largest_arena(device) : USUAL_ARENA;
  batch = batch > 0           ? MIN(batch, TDL_CL_LARGEST_BATCH)
          : code->style.tiled ? GPU_BATCH
                              : OTHER_BATCH;
  base->max_batch = (guint)CLAMP(arena / code->frame_bytes, 1, batch);
  base->weight_bytes = code->constants->len;
  base->working_bytes = code->frame_bytes * base->max_batch * TDL_CL_CONTEXTS;
}

static void free_program(TdlProgram *base) {
  TdlClProgram *program = (TdlClProgram *)base;
  g_clear_pointer(&program->code, tdl_cl_code_free);
  g_clear_pointer(&program->graph, tdl_graph_free);
  tdl_cl_verdicts_free(program->verdicts);
  g_clear_pointer(&program->rerunner, tdl_cl_rerunner_free);
  g_free(program->cache_folder);
  g_free(base->inputs);
  g_free(program);
}

static TdlProgram *compile_as(const TdlBackend *backend, TdlGraph *graph,
                              const TdlCompileOptions *options, GError **error) {
  TdlClProgram *program = g_new0(TdlClProgram, 1);
  program->base.backend = backend;
  program->graph = graph;
  program->verdicts = tdl_cl_verdicts_new(options->n_devices);
  const TdlClDevice *device = options->device != NULL ? options->device->handle : NULL;
  if (read_settings(program, options, error) && tdl_cl_run_passes(graph, options, error))
    program->code = tdl_cl_generate(graph, tdl_cl_style(program, device), error);
  if (program->code == NULL) {
    free_program(&program->base);
    return NULL;
  }
  describe(program, device, options->batch);
  if (program->code->has_halves)
    program->rerunner = tdl_cl_rerunner_new(graph);
  if (options->dump_text != NULL) {
    g_autofree char *launches = tdl_cl_code_list(program->code);
    options->dump_text("launches", launches, options->user_data);
    options->dump_text("kernels", program->code->source->str, options->user_data);
    g_autofree char *variants = tdl_cl_code_with_all_variants(program->code);
    options->dump_text("variants", variants, options->user_data);
  }
  return &program->base;
}

static TdlProgram *compile(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  return compile_as(&tdl_opencl_backend, graph, options, error);
}

static TdlProgram *gpu_compile(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  return compile_as(&tdl_gpu_backend, graph, options, error);
}

static gboolean never(void) {
  return FALSE;
}

#define IN_COMMON                                                                            \
  .contexts = TDL_CL_CONTEXTS, .launch_seconds = 2e-4, .transfer_bytes_per_second = 5e9,     \
  .settings = settings, .refuses = tdl_cl_refuses, .free_program = free_program,             \
  .load = tdl_cl_load_program, .unload = tdl_cl_unload, .run = tdl_cl_run,                   \
  .borrow = tdl_cl_borrow, .give_back = tdl_cl_give_back, .joins_late = tdl_cl_may_have_gpu, \
  .needs_preparing = tdl_cl_needs_preparing, .verify = tdl_cl_verify

const TdlBackend tdl_opencl_backend = {
    .kind = "opencl",
    .worth_listing = never,
    .list_devices = tdl_cl_list_all,
    .cost = cost,
    .compile = compile,
    IN_COMMON,
};

const TdlBackend tdl_gpu_backend = {
    .kind = "gpu",
    .worth_listing = tdl_cl_may_have_gpu,
    .list_devices = tdl_cl_list_gpus,
    .cost = gpu_cost,
    .compile = gpu_compile,
    IN_COMMON,
};
