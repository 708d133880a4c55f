/* The cache has two kinds of record, each an array of guint32: a layer's times, which serve every
 * model with such a layer, and a program's choices, which let a warm start time nothing even where
 * the first search ran out of time. */
#include "backend/opencl/choices.h"

#include <string.h>

#include "backend/opencl/build.h"
#include "backend/opencl/cache.h"
#include "backend/opencl/timing.h"

#define USUAL_TUNING_MS 15000
/* Below this, the launch itself takes longer than any tile. */
#define FEWEST_MACS 1000000
/* A later variant must be so much faster than an earlier one, and noise is not. */
#define CLEAR_GAIN 0.97

/* The launches that have the same variants. */
typedef struct {
  const TdlClLaunch *launch;
  guint uses;
  guint32 *times; /* NULL if it has none. */
} Layer;

static const TdlClProgram *program_of(const TdlClExecutable *executable) {
  return (const TdlClProgram *)executable->base.program;
}

static guint frames_of(const TdlClExecutable *executable) {
  return CLAMP((guint)executable->code->style.frames, 1, executable->base.program->max_batch);
}

/* Without a cache, every load would pay for the search. */
static int tuning_ms(const TdlClExecutable *executable) {
  const TdlClProgram *program = program_of(executable);
  const int usual =
      executable->device->traits.is_gpu && program->cache_folder != NULL ? USUAL_TUNING_MS : 0;
  return MIN(program->tuning_ms >= 0 ? program->tuning_ms : usual, program->load_deadline_ms / 4);
}

static void describe_launch(const TdlClCode *code, const TdlClLaunch *launch, GString *text) {
  for (guint i = 0; i < launch->n_variants; i++) {
    const TdlClVariant *variant = tdl_cl_variant(code, launch, i);
    g_string_append_printf(text, "%s %zu ", variant->kernel, variant->groups);
  }
  g_string_append_c(text, '\n');
}

/* These are NULL without a cache. */
static char *key_of(const TdlClExecutable *executable, const char *text) {
  return tdl_cl_build_key(
      &(TdlClBuild){executable->device, .source = text, program_of(executable)->cache_folder});
}

static char *key_of_choices(const TdlClExecutable *executable) {
  g_autoptr(GString) text = g_string_new(NULL);
  g_string_printf(text, "choices for %u frames in %d ms\n", frames_of(executable),
                  tuning_ms(executable));
  for (guint i = 0; i < executable->code->launches->len; i++)
    describe_launch(executable->code, tdl_cl_launch_at(executable, i), text);
  return key_of(executable, text->str);
}

static char *key_of_times(const TdlClExecutable *executable, const Layer *layer) {
  g_autoptr(GString) text = g_string_new(NULL);
  g_string_printf(text, "times for %u frames\n", frames_of(executable));
  describe_launch(executable->code, layer->launch, text);
  return key_of(executable, text->str);
}

static GBytes *read_record(const TdlClExecutable *executable, const char *key) {
  return key != NULL ? tdl_cl_cache_read(program_of(executable)->cache_folder, key) : NULL;
}

static void write_record(const TdlClExecutable *executable, const char *key, const guint32 *numbers,
                         guint count) {
  g_autoptr(GBytes) record = g_bytes_new(numbers, count * sizeof *numbers);
  if (key != NULL)
    tdl_cl_cache_write(program_of(executable)->cache_folder, key, record, TDL_CL_CACHE_BYTES);
}

static gboolean unpack(GBytes *record, guint32 *numbers, guint count) {
  if (record == NULL || count == 0 || g_bytes_get_size(record) != count * sizeof *numbers)
    return FALSE;
  memcpy(numbers, g_bytes_get_data(record, NULL), count * sizeof *numbers);
  return TRUE;
}

gboolean tdl_cl_unpack_choices(const TdlClCode *code, GBytes *record, guint32 *choices) {
  gboolean valid = unpack(record, choices, code->launches->len);
  for (guint i = 0; valid && i < code->launches->len; i++)
    valid = choices[i] < MAX(g_array_index(code->launches, TdlClLaunch, i).n_variants, 1);
  return valid;
}

void tdl_cl_save_choices(const TdlClExecutable *executable, const guint32 *choices) {
  g_autofree char *key = key_of_choices(executable);
  write_record(executable, key, choices, executable->code->launches->len);
}

static guint32 fastest(const Layer *layer) {
  const guint32 last = layer->launch->n_variants - 1;
  guint32 best = 0;
  for (guint32 i = 1; i < last; i++)
    if (layer->times[i] < layer->times[best] * CLEAR_GAIN)
      best = i;
  return layer->times[best] != TDL_CL_NO_TIME ? best : last;
}

static guint32 guess(const TdlClCode *code, const TdlClLaunch *launch, TdlClGpu gpu) {
  for (guint32 i = 0; i < launch->n_variants; i++)
    if ((tdl_cl_variant(code, launch, i)->guesses >> gpu & 1) != 0)
      return i;
  return 0;
}

/* The kind of GPU whose guesses did best in the layers that were timed. */
static TdlClGpu likest_gpu(const TdlClCode *code, const GPtrArray *layers) {
  double totals[TDL_CL_N_GPUS] = {0};
  TdlClGpu best = 0;
  for (TdlClGpu gpu = 0; gpu < TDL_CL_N_GPUS; gpu++) {
    for (guint i = 0; i < layers->len; i++) {
      const Layer *layer = layers->pdata[i];
      if (layer->times != NULL)
        totals[gpu] += (double)layer->uses * layer->times[guess(code, layer->launch, gpu)];
    }
    if (totals[gpu] < totals[best] * CLEAR_GAIN)
      best = gpu;
  }
  return best;
}

/* A GPU does about ten multiply-adds in the time that it moves a byte. */
static double weight_of(const Layer *layer) {
  return (double)layer->uses * ((double)layer->launch->macs + 10 * (double)layer->launch->bytes);
}

static int heavier_first(gconstpointer a, gconstpointer b) {
  const double first = weight_of(*(Layer *const *)a), second = weight_of(*(Layer *const *)b);
  return (first < second) - (first > second);
}

static void free_layer(gpointer layer) {
  g_free(((Layer *)layer)->times);
  g_free(layer);
}

/* Those worth timing. `of_launch` gets each launch's, or NULL. */
static GPtrArray *list_layers(const TdlClExecutable *executable, Layer **of_launch) {
  GPtrArray *layers = g_ptr_array_new_with_free_func(free_layer);
  g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; i < executable->code->launches->len; i++) {
    const TdlClLaunch *launch = tdl_cl_launch_at(executable, i);
    if (launch->n_variants < 3 || launch->macs * frames_of(executable) < FEWEST_MACS)
      continue;
    g_autoptr(GString) text = g_string_new(NULL);
    describe_launch(executable->code, launch, text);
    if ((of_launch[i] = g_hash_table_lookup(known, text->str)) == NULL) {
      of_launch[i] = g_new0(Layer, 1);
      of_launch[i]->launch = launch;
      g_ptr_array_add(layers, of_launch[i]);
      g_hash_table_insert(known, g_strdup(text->str), of_launch[i]);
    }
    of_launch[i]->uses++;
  }
  g_ptr_array_sort(layers, heavier_first);
  return layers;
}

/* One thread loads all of a model's layer groups within one deadline, so they share the time. */
static _Thread_local struct { gint64 since, spent; } searches;

static void find_times(TdlClExecutable *executable, GPtrArray *layers) {
  const gint64 start = tdl_now_ns(), ms = 1000000;
  if (start - searches.since > program_of(executable)->load_deadline_ms * ms) {
    searches.since = start;
    searches.spent = 0;
  }
  const gint64 end = start + tuning_ms(executable) * ms - searches.spent;
  cl_command_queue queue = NULL;
  for (guint i = 0; i < layers->len; i++) {
    Layer *layer = layers->pdata[i];
    const guint count = layer->launch->n_variants;
    g_autofree char *key = key_of_times(executable, layer);
    g_autoptr(GBytes) record = read_record(executable, key);
    layer->times = g_new(guint32, count);
    if (unpack(record, layer->times, count))
      continue;
    if (tdl_now_ns() >= end ||
        !tdl_cl_make_queue(executable, CL_QUEUE_PROFILING_ENABLE, &queue, NULL) ||
        !tdl_cl_time_variants(executable, queue, layer->launch, frames_of(executable), end,
                              layer->times) ||
        /* Where all failed, the device is more likely at fault than the tiles. */
        fastest(layer) == count - 1)
      g_clear_pointer(&layer->times, g_free);
    else
      write_record(executable, key, layer->times, count);
  }
  g_clear_pointer(&queue, executable->cl->clReleaseCommandQueue);
  searches.spent += tdl_now_ns() - start;
}

gboolean tdl_cl_choose_smaller(const TdlClCode *code, const TdlClLaunch *launch, gsize limit,
                               guint32 *choice) {
  if (*choice + 1 >= launch->n_variants)
    return FALSE;
  guint32 next = 0;
  while (next + 1 < launch->n_variants && tdl_cl_variant(code, launch, next)->group_size > limit)
    next++;
  *choice = next;
  return TRUE;
}

void tdl_cl_choose_variants(TdlClExecutable *executable, guint32 *choices) {
  const TdlClCode *code = executable->code;
  g_autofree char *key = key_of_choices(executable);
  g_autoptr(GBytes) record = read_record(executable, key);
  if (tdl_cl_unpack_choices(code, record, choices))
    return;

  g_autofree Layer **of_launch = g_new0(Layer *, code->launches->len);
  g_autoptr(GPtrArray) layers = list_layers(executable, of_launch);
  const gboolean searched = layers->len > 0 && tuning_ms(executable) > 0;
  if (searched)
    find_times(executable, layers);
  const TdlClGpu gpu = likest_gpu(code, layers);
  const gsize limit = executable->device->traits.largest_group;
  for (guint i = 0; i < code->launches->len; i++) {
    const TdlClLaunch *launch = tdl_cl_launch_at(executable, i);
    choices[i] = of_launch[i] != NULL && of_launch[i]->times != NULL ? fastest(of_launch[i])
                                                                     : guess(code, launch, gpu);
    if (launch->n_variants > 0 && tdl_cl_variant(code, launch, choices[i])->group_size > limit)
      tdl_cl_choose_smaller(code, launch, limit, &choices[i]);
  }
  if (searched)
    tdl_cl_save_choices(executable, choices);
}
