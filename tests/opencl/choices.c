/* Which variants a load chooses, when the emulated driver makes up their times, limits and faults.
 */
#include <string.h>

#include "backend/opencl/executable.h"
#include "emulators/icd.h"
#include "graph/build.h"
#include "support/opencl.h"

#define PIXELS 64
#define CHANNELS 128
#define MS ((guint64)1000000)

static const IcdControl *icd;
static const TdlDevice *device;

typedef struct {
  char *cache;
  TdlProgram *program;
  TdlExecutable *executable;
  GError *error;
  IcdPretence pretences[8];
} Fixture;

/* Dense layers with as many outputs as the list has, each the mean of its inputs. */
static TdlGraph *new_graph(const int *outputs) {
  TdlGraph *graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *x =
      tdl_graph_add_input(graph, "x", &(TdlType){TDL_F32, TDL_SHAPE(1, PIXELS, CHANNELS)});
  for (; *outputs > 0; outputs++) {
    const int count = *outputs * CHANNELS;
    g_autofree float *weights = g_new(float, count);
    for (int i = 0; i < count; i++)
      weights[i] = 1.0f / CHANNELS;
    TdlValue *w = tdl_add_array(graph, TDL_F32, TDL_SHAPE(*outputs, CHANNELS), weights);
    tdl_graph_add_output(graph, "y",
                         tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_DENSE, TDL_INPUTS(x, w)}));
  }
  return graph;
}

static void unload(Fixture *f) {
  g_clear_pointer(&f->executable, tdl_opencl_backend.unload);
  g_clear_error(&f->error);
  g_assert_cmpint(icd->count_live(), ==, 0);
}

/* `name` and `value` are a further setting. */
static void compile(Fixture *f, const int *outputs, guint batch, const char *name,
                    const char *value) {
  unload(f);
  g_clear_pointer(&f->program, tdl_opencl_backend.free_program);
  g_autoptr(GHashTable) settings = g_hash_table_new(g_str_hash, g_str_equal);
  g_hash_table_insert(settings, "opencl-cache", f->cache);
  g_hash_table_insert(settings, "load-deadline", "3600000");
  g_hash_table_insert(settings, "opencl-tuning", "900000");
  if (name != NULL)
    g_hash_table_insert(settings, (gpointer)name, (gpointer)value);
  const TdlCompileOptions options = {1, .device = device, .settings = settings, .batch = batch};
  f->program = tdl_opencl_backend.compile(new_graph(outputs), &options, &f->error);
  g_assert_no_error(f->error);
}

static void load(Fixture *f) {
  unload(f);
  icd->request(ICD_WORKS, "*", 0);
  icd->pretend(f->pretences);
  f->executable = tdl_opencl_backend.load(f->program, &device, &f->error);
}

static const TdlClVariant *variant(const Fixture *f, guint launch, int index) {
  const TdlClCode *code = ((const TdlClProgram *)f->program)->code;
  const TdlClLaunch *found = &g_array_index(code->launches, TdlClLaunch, launch);
  return tdl_cl_variant(code, found, index < 0 ? found->n_variants - 1 : (guint)index);
}

static const TdlClLaunch *chosen(const Fixture *f, guint launch) {
  g_assert_no_error(f->error);
  return tdl_cl_launch_at((const TdlClExecutable *)f->executable, launch);
}

/* It takes so long for all the work-groups of a frame. */
static IcdPretence lasting(const TdlClVariant *variant, guint64 ns) {
  return (IcdPretence){g_intern_string(variant->kernel), .group_ns = ns / variant->groups};
}

static void assert_nothing_was_timed(void) {
  g_assert_cmpuint(icd->longest_ns(), ==, 0);
}

static void note_done(TdlJob *job, GError *error) {
  g_assert_no_error(error);
  g_async_queue_push(job->user_data, job);
}

/* Pixel p's inputs are 0, 2p, 0, 2p and so on. */
static void assert_computes(const Fixture *f) {
  const TdlPort *in = f->program->inputs, *out = f->program->outputs;
  float *x = tdl_aligned_alloc(in->bytes, NULL), *y = tdl_aligned_alloc(out->bytes, NULL);
  for (int p = 0; p < PIXELS; p++)
    for (int c = 0; c < CHANNELS; c++)
      x[p * in->strides[1] + c * in->strides[2]] = (float)(c % 2 * 2 * p);
  g_autoptr(GAsyncQueue) finished = g_async_queue_new();
  TdlJob job = {1, &(TdlBinding){x}, &(TdlBinding){y}, .done = note_done, .user_data = finished};
  tdl_opencl_backend.run(f->executable, &job);
  g_async_queue_pop(finished);
  for (int p = 0; p < PIXELS; p++)
    for (int c = 0; c < out->type.shape.dims[2]; c++)
      g_assert_cmpfloat(y[p * out->strides[1] + c * out->strides[2]], ==, p);
  tdl_aligned_free(x);
  tdl_aligned_free(y);
}

static const int one_layer[] = {128, 0};

static void set_up(Fixture *f, gconstpointer unused) {
  f->cache = g_dir_make_tmp("tidlinfer-XXXXXX", NULL);
  compile(f, one_layer, 0, NULL, NULL);
}

static void tear_down(Fixture *f, gconstpointer unused) {
  unload(f);
  icd->pretend(NULL);
  tdl_opencl_backend.free_program(f->program);
  test_remove_folder(f->cache);
  g_free(f->cache);
}

static void test_takes_the_fastest_that_works(Fixture *f, gconstpointer unused) {
  for (int i = 0; i < 4; i++)
    f->pretences[i] = lasting(variant(f, 0, i), i < 3 ? MS : 2 * MS);
  f->pretences[0].fails_to_build = TRUE;
  f->pretences[1].fails_to_launch = TRUE;
  f->pretences[2].local_bytes = G_MAXUINT32;
  f->pretences[4] = (IcdPretence){"*", .group_ns = 3 * MS};
  g_autofree char *winner = g_strdup(variant(f, 0, 3)->kernel);
  load(f);
  g_assert_cmpstr(chosen(f, 0)->kernel, ==, winner);
  assert_computes(f);

  load(f);
  g_assert_cmpstr(chosen(f, 0)->kernel, ==, winner);
  g_assert_cmpuint(icd->count_calls("clCreateProgramWithSource"), ==, 0);
  assert_nothing_was_timed();

  /* Another program with this layer, which has no time for a search of its own. */
  compile(f, one_layer, 0, "opencl-tuning", "1");
  load(f);
  g_assert_cmpstr(chosen(f, 0)->kernel, ==, winner);
  g_assert_cmpuint(icd->count_calls("clCreateProgramWithSource"), ==, 0);
}

/* The second layer is too small to be timed. */
static void test_learns_the_kind_of_gpu(Fixture *f, gconstpointer unused) {
  compile(f, (const int[]){128, 64, 0}, 0, NULL, NULL);
  int guesses[2] = {0};
  for (guint launch = 0; launch < 2; launch++)
    while ((variant(f, launch, guesses[launch])->guesses >> TDL_CL_GPU_MOBILE & 1) == 0)
      guesses[launch]++;
  g_assert_cmpint(MIN(guesses[0], guesses[1]), >, 0);
  f->pretences[0] = lasting(variant(f, 0, guesses[0]), MS);
  f->pretences[1] = (IcdPretence){"*", .group_ns = 2 * MS};
  load(f);
  for (guint launch = 0; launch < 2; launch++)
    g_assert_cmpstr(chosen(f, launch)->kernel, ==, variant(f, launch, guesses[launch])->kernel);
}

static void test_keeps_to_its_time(Fixture *f, gconstpointer unused) {
  compile(f, one_layer, 0, "load-deadline", "4");
  f->pretences[0] = (IcdPretence){"*", .group_ns = MS};
  load(f);
  g_assert_cmpstr(chosen(f, 0)->kernel, ==, variant(f, 0, 0)->kernel);
  g_assert_cmpuint(icd->count_calls("clBuildProgram"), <=, 2);
  /* What the search left undone stays so. */
  g_usleep(5000);
  load(f);
  assert_nothing_was_timed();

  compile(f, one_layer, 0, "opencl-tuning", "0");
  load(f);
  assert_nothing_was_timed();
}

/* Whole batches would take 0.3 and 0.15 seconds. */
static void test_launches_are_short(Fixture *f, gconstpointer unused) {
  compile(f, one_layer, 64, NULL, NULL);
  f->pretences[0] = lasting(variant(f, 0, 0), 5 * MS);
  f->pretences[1] = lasting(variant(f, 0, 1), 5 * MS / 2);
  f->pretences[2] = (IcdPretence){"*", .fails_to_build = TRUE};
  load(f);
  g_assert_cmpstr(chosen(f, 0)->kernel, ==, variant(f, 0, 1)->kernel);
  g_assert_cmpuint(icd->longest_ns(), >, 0);
  g_assert_cmpuint(icd->longest_ns(), <=, 100 * MS);
}

static void test_keeps_to_limits(Fixture *f, gconstpointer unused) {
  compile(f, one_layer, 0, "opencl-tuning", "0");
  const gsize limit = variant(f, 0, 0)->group_size - 1;
  f->pretences[0] = (IcdPretence){"conv*", limit};
  load(f);
  g_assert_cmpuint(chosen(f, 0)->group_size, <=, limit);
  g_assert_cmpuint(chosen(f, 0)->group_size, >, variant(f, 0, -1)->group_size);
  assert_computes(f);
  load(f);
  g_assert_cmpuint(icd->count_calls("clBuildProgram"), ==, 1);

  f->pretences[0] = (IcdPretence){chosen(f, 0)->kernel, .local_bytes = G_MAXUINT32};
  load(f);
  g_assert_cmpstr(chosen(f, 0)->kernel, ==, variant(f, 0, -1)->kernel);
}

static void load_slower(Fixture *f, const char *message) {
  g_test_expect_message(G_LOG_DOMAIN, G_LOG_LEVEL_MESSAGE, message);
  load(f);
  g_test_assert_expected_messages();
  assert_computes(f);
}

static void test_falls_back(Fixture *f, gconstpointer unused) {
  compile(f, one_layer, 0, "opencl-tuning", "0");
  f->pretences[0] = (IcdPretence){variant(f, 0, 0)->kernel, .fails_to_build = TRUE};
  load_slower(f, "*smallest tiles*made up*");
  g_assert_cmpstr(chosen(f, 0)->kernel, ==, variant(f, 0, -1)->kernel);
  f->pretences[0] = (IcdPretence){"*_by*", .fails_to_launch = TRUE};
  load_slower(f, "*vector*clEnqueueNDRangeKernel*");
  g_assert_cmpuint(chosen(f, 0)->group_size, ==, 1);
  f->pretences[0] = (IcdPretence){"conv*", 8};
  load_slower(f, "*vector*no room*");

  /* None of that is remembered, and a limit that every kernel has is not believed. */
  f->pretences[0] = (IcdPretence){"*", 8, .ignores_limit = TRUE};
  load(f);
  g_assert_cmpstr(chosen(f, 0)->kernel, ==, variant(f, 0, 0)->kernel);

  compile(f, one_layer, 0, "opencl-kernels", "tiled");
  f->pretences[0] = (IcdPretence){"*", .fails_to_launch = TRUE};
  load(f);
  g_assert_error(f->error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE);
}

/* A frame takes 8 MiB. */
static void test_batch_fits_the_device(Fixture *f, gconstpointer unused) {
  static const guint64 gib = 1 << 30;
  static const struct {
    guint64 global_bytes, largest_buffer;
    guint asked, given;
  } cases[] = {{8 * gib, 2 * gib, 32, 32},
               {8 * gib, 2 * gib, 0, 8},
               {gib, gib, 32, 16},
               {8 * gib, 3 * gib / 16, 32, 24}};
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    TdlClDevice handle = *(const TdlClDevice *)device->handle;
    handle.traits.global_bytes = cases[i].global_bytes;
    handle.traits.largest_buffer = cases[i].largest_buffer;
    TdlGraph *graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
    TdlValue *x = tdl_graph_add_input(graph, "x", &(TdlType){TDL_F32, TDL_SHAPE(1 << 20)});
    tdl_graph_add_output(graph, "y", tdl_add_unary(graph, (TdlUnary){TDL_UNARY_EXP}, x));
    const TdlCompileOptions options = {1, .device = &(TdlDevice){.handle = &handle},
                                       .batch = cases[i].asked};
    TdlProgram *program = tdl_opencl_backend.compile(graph, &options, NULL);
    g_assert_cmpuint(program->max_batch, ==, cases[i].given);
    tdl_opencl_backend.free_program(program);
  }
}

static void test_skipped(void) {
  g_test_skip("PoCL is not installed");
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  icd = icd_control();
  if (icd == NULL) {
    g_test_add_func("/choices", test_skipped);
    return g_test_run();
  }
  icd->disguise(TRUE, NULL);
  g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(TdlDevice));
  g_assert_true(tdl_opencl_backend.list_devices(devices, NULL));
  device = &g_array_index(devices, TdlDevice, 0);
#define ADD(path, test) g_test_add(path, Fixture, NULL, set_up, test, tear_down)
  ADD("/takes-the-fastest-that-works", test_takes_the_fastest_that_works);
  ADD("/learns-the-kind-of-gpu", test_learns_the_kind_of_gpu);
  ADD("/keeps-to-its-time", test_keeps_to_its_time);
  ADD("/launches-are-short", test_launches_are_short);
  ADD("/keeps-to-limits", test_keeps_to_limits);
  ADD("/falls-back", test_falls_back);
  ADD("/batch-fits-the-device", test_batch_fits_the_device);
  const int status = g_test_run();
  g_free(device->description);
  return status;
}
