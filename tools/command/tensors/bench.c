#include "arguments.h"
#include "commands.h"
#include "console.h"
#include "hub/catalogue.h"
#include "report.h"
#include "tensors/engine.h"
#include "tensors/npy.h"
#include "tensors/profile.h"

#include <string.h>
#include <time.h>

enum { SEED = 1, MIN_RUNS = 3, MAX_RUNS = 1 << 20, MAX_SECONDS = 86400 };

typedef struct {
  double load_ms, ms, fps;
  guint runs;
} Figures;

/* GLib's clock has microseconds, too coarse for a tiny model. */
static double now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

/* Floats lie between 0 and 1 and bytes span their range. Wider integers are usually sizes or
 * indices, for which 1 is safe. */
static void fill_plausibly(void *data, gsize count, const char *dtype, GRand *random) {
  gsize item_size = npy_item_size(dtype);
  gboolean is_float = g_str_has_prefix(dtype, "float");
  guint32 byte_mask = strcmp(dtype, "bool") == 0 ? 1 : 0xff;
  for (gsize i = 0; i < count; i++) {
    guint32 bits = g_rand_int(random);
    if (is_float && item_size == 4)
      ((float *)data)[i] = (float)(bits & 0xff) / 255;
    else if (is_float)
      ((guint16 *)data)[i] = 0x2c00 + (bits & 0xfff); /* float16 from 1/16 to 1. */
    else if (item_size == 1)
      ((guint8 *)data)[i] = bits & byte_mask;
    else if (item_size == 2)
      ((guint16 *)data)[i] = bits & 0xff;
    else if (item_size == 4)
      ((gint32 *)data)[i] = 1;
    else
      ((gint64 *)data)[i] = 1;
  }
}

static TidlInferTensor *make_input(GVariant *input, GRand *random, GError **error) {
  const char *dtype = report_text(input, "dtype");
  g_autoptr(GVariant) shape = g_variant_lookup_value(input, "shape", G_VARIANT_TYPE("ai"));
  gsize n_dims, count = 1;
  const int *dims = g_variant_get_fixed_array(shape, &n_dims, sizeof(int));
  for (gsize axis = 0; axis < n_dims; axis++)
    count *= (gsize)dims[axis];
  gsize size = count * npy_item_size(dtype);
  void *data = g_try_malloc(size + 1);
  if (!data) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT, "the input does not fit in memory");
    return NULL;
  }
  fill_plausibly(data, count, dtype, random);
  g_autoptr(GBytes) bytes = g_bytes_new_take(data, size);
  return tidlinfer_tensor_new(NULL, dtype, dims, n_dims, bytes, error);
}

static GPtrArray *make_inputs(TidlInferModel *model, GError **error) {
  g_autoptr(GVariant) report = tidlinfer_model_inspect(model);
  g_autoptr(GPtrArray) wanted = report_list(report, "inputs");
  g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
  g_autoptr(GPtrArray) inputs =
      g_ptr_array_new_with_free_func((GDestroyNotify)tidlinfer_tensor_unref);
  for (guint i = 0; i < wanted->len; i++) {
    TidlInferTensor *tensor = make_input(wanted->pdata[i], random, error);
    if (!tensor)
      return NULL;
    g_ptr_array_add(inputs, tensor);
  }
  return g_steal_pointer(&inputs);
}

static gboolean time_inference(Engine *engine, GPtrArray *inputs, double *ms, GError **error) {
  double start = now_ms();
  g_autoptr(TidlInferResult) result = engine_infer(engine, inputs, error);
  *ms = now_ms() - start;
  return result != NULL;
}

static int compare_times(gconstpointer a, gconstpointer b) {
  double first = *(const double *)a, second = *(const double *)b;
  return (first > second) - (first < second);
}

static gboolean measure_latency(Engine *engine, GPtrArray *inputs, double seconds, Figures *figures,
                                GError **error) {
  g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(double));
  double end = now_ms() + seconds * 1e3;
  while (times->len < MIN_RUNS || (times->len < MAX_RUNS && now_ms() < end)) {
    double ms;
    if (!time_inference(engine, inputs, &ms, error))
      return FALSE;
    g_array_append_val(times, ms);
  }
  g_array_sort(times, compare_times);
  figures->runs = times->len;
  figures->ms = g_array_index(times, double, times->len / 2);
  return TRUE;
}

/* Keeps the pool full for `seconds`, then lets it run empty; all of that time counts. */
static gboolean measure_throughput(Engine *engine, GPtrArray *inputs, double seconds, double *fps,
                                   GError **error) {
  guint64 pushed = 0, popped = 0;
  double start = now_ms();
  do {
    gboolean is_over = pushed > 0 && now_ms() - start >= seconds * 1e3;
    for (; !is_over && pushed - popped < tidlinfer_pool_get_capacity(engine->pool); pushed++) {
      if (!engine_push(engine, inputs, error))
        return FALSE;
    }
    if (is_over || seconds == 0)
      tidlinfer_stream_drain(engine->stream);
    g_autoptr(TidlInferResult) result = engine_pop(engine, error);
    if (!result)
      return FALSE;
    popped++;
  } while (popped < pushed || now_ms() - start < seconds * 1e3);
  *fps = (double)popped * 1e3 / (now_ms() - start);
  return TRUE;
}

static gboolean measure(Engine *engine, double seconds, Figures *figures, GError **error) {
  g_autoptr(GPtrArray) inputs = make_inputs(engine->model, error);
  double first_ms, warm_up_fps;
  if (!inputs || !time_inference(engine, inputs, &first_ms, error))
    return FALSE;
  figures->load_ms += first_ms;
  return measure_latency(engine, inputs, seconds / 2, figures, error) &&
         measure_throughput(engine, inputs, 0, &warm_up_fps, error) &&
         measure_throughput(engine, inputs, seconds / 2, &figures->fps, error);
}

static void print_json(const Figures *figures, GVariant *pool, GVariant *profile) {
  g_autoptr(GVariant) devices = g_variant_lookup_value(pool, "devices", NULL);
  GVariantBuilder report = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
  report_add(&report, "ms", g_variant_new_double(figures->ms));
  report_add(&report, "fps", g_variant_new_double(figures->fps));
  report_add(&report, "load_ms", g_variant_new_double(figures->load_ms));
  report_add(&report, "runs", g_variant_new_uint32(figures->runs));
  report_add(&report, "isa", g_variant_new_string(report_text(pool, "isa")));
  report_add(&report, "precision", g_variant_new_string(report_text(pool, "precision")));
  report_add(&report, "devices", devices);
  if (profile)
    report_add(&report, "profile", profile_to_report(profile));
  report_print_json(g_variant_builder_end(&report));
}

static void print_text(const Figures *figures, GVariant *pool, GVariant *profile) {
  if (profile)
    profile_print(profile);
  g_autoptr(GVariant) devices = g_variant_lookup_value(pool, "devices", NULL);
  g_autofree char *names = report_format(devices);
  console_print("ms       %-9.3f median of %u inferences, one at a time\n", figures->ms,
                figures->runs);
  console_print("fps      %-9.1f with the whole pool kept full\n", figures->fps);
  console_print("load_ms  %-9.1f from opening the model to its first result\n", figures->load_ms);
  console_print("isa      %s\ndevices  %s\n", report_text(pool, "isa"), names);
  console_print("precision %s\n", report_text(pool, "precision"));
}

gboolean command_bench(char **argv, GError **error) {
  double seconds = 3;
  gboolean json = FALSE, wants_profile = FALSE;
  const GOptionEntry entries[] = {
      {"seconds", 0, 0, G_OPTION_ARG_DOUBLE, &seconds, "Measure for about this long (3)", "S"},
      {"profile", 0, 0, G_OPTION_ARG_NONE, &wants_profile,
       "Also time each node against the device's peak", NULL},
      {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON", NULL},
      {NULL}};
  const Syntax syntax = {
      .operands = "MODEL",
      .summary = "Measures the engine alone, from tensor in to tensor out." MODEL_HELP SHAPES_HELP,
      .entries = entries,
      .takes_model = TRUE,
      .main_settings = engine_settings};
  g_autoptr(Arguments) arguments = arguments_parse(&syntax, argv, error);
  g_autoptr(TidlInferOptions) options = arguments ? arguments_to_options(arguments, error) : NULL;
  g_autoptr(FileSet) files = options ? arguments_list_files(arguments, NULL, error) : NULL;
  if (!files || !catalogue_fetch_if_missing(arguments->model, error))
    return FALSE;
  if (!(seconds > 0 && seconds <= MAX_SECONDS))
    return usage_error(error, "--seconds must be over 0 and at most %d", MAX_SECONDS);

  console_divert_libraries();
  double start = now_ms();
  g_autoptr(Engine) engine = engine_open(arguments->model, options, error);
  Figures figures = {.load_ms = now_ms() - start};
  if (!engine || !engine_wait_for_devices(engine->pool, error) ||
      !measure(engine, seconds, &figures, error))
    return FALSE;
  g_autoptr(GVariant) profile =
      wants_profile ? tidlinfer_pool_profile(engine->pool, seconds / 2, error) : NULL;
  if (wants_profile && !profile)
    return FALSE;

  g_autoptr(GVariant) pool = tidlinfer_pool_inspect(engine->pool);
  (json ? print_json : print_text)(&figures, pool, profile);
  return TRUE;
}
