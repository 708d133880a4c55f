/* What crosses to a device and back. The model only adds and multiplies, so every result must be
 * exactly `cpu`'s. With the emulated driver, bytes and calls are counted too. */
#include <math.h>
#include <string.h>

#include "compile/crossing.h"
#include "emulators/icd.h"
#include "model/model.h"
#include "support/describing.h"
#include "support/opencl.h"
#include "support/pools.h"
#include "vision/result.h"

/* An odd number of cells, which make a table large enough to be filtered. */
enum {
  WIDTH = 175,
  HEIGHT = 129,
  CELLS = 3 * WIDTH * HEIGHT,
  COLUMNS = 15,
  ROWS = CELLS / COLUMNS
};
#define TABLE_BYTES (CELLS * sizeof(float))
#define STREAMS 4
#define TENSORS NULL /* In place of a stream's settings. */
#define PLAIN "mean=0;std=255;attach-tensors=false"

typedef struct {
  const char *name;
  gboolean rows_first; /* And channels last. */
  gboolean is_gpu, is_separate;
  gboolean overflows; /* The picture passes through float16, which cannot hold it. */
} Setup;

static const IcdControl *icd; /* NULL with any other driver. */

static gsize cell_of(const Setup *setup, int row, int column) {
  return (gsize)(setup->rows_first ? row * COLUMNS + column : column * ROWS + row);
}

/* Layers that make "small", which is "x" over 2^20. */
static void add_layers(TestOnnx *onnx) {
  static const int channels[] = {3, 16, 16, 16, 3};
  static const char *const names[] = {"x", "a", "b", "c", "small"};
  for (int layer = 0; layer < 4; layer++) {
    const int inputs = channels[layer], outputs = channels[layer + 1];
    float weights[16 * 16] = {0};
    for (int i = 0; i < outputs; i++)
      weights[i * inputs + i % inputs] = layer < 3 ? 1 : 0x1p-20f;
    g_autofree char *name = g_strdup_printf("w%d", layer);
    test_onnx_initializer(onnx, name, TDL_F32, TDL_SHAPE(outputs, inputs, 1, 1), weights);
    test_onnx_node(onnx, "sum%d = Conv(%s, %s)", layer, names[layer], name);
    test_onnx_node(onnx, "%s = Relu(sum%d)", names[layer + 1], layer);
  }
}

/* The picture's numbers are the table's, plus a state that grows with each frame. */
static TidlInferModel *new_model(const Setup *setup) {
  g_autofree float *gains = g_new(float, CELLS);
  for (int row = 0; row < ROWS; row++)
    for (int column = 0; column < COLUMNS; column++) {
      const int kind = (row * COLUMNS + column) % 97;
      gains[cell_of(setup, row, column)] = kind == 0    ? NAN
                                           : kind == 1  ? -INFINITY
                                           : column < 4 ? 100
                                                        : 1;
    }
  const TdlShape table =
      setup->rows_first ? TDL_SHAPE(1, ROWS, COLUMNS) : TDL_SHAPE(1, COLUMNS, ROWS);
  g_autofree char *dims = g_strdup_printf("[1,%d,%d]", table.dims[1], table.dims[2]);
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32,
                  setup->rows_first ? TDL_SHAPE(1, HEIGHT, WIDTH, 3)
                                    : TDL_SHAPE(1, 3, HEIGHT, WIDTH));
  test_onnx_input(onnx, "h0", TDL_F32, TDL_SHAPE(1, 1, 1));
  test_onnx_numbers(onnx, "dims", TDL_I64, dims);
  test_onnx_numbers(onnx, "step", TDL_F32, "0.00005");
  test_onnx_initializer(onnx, "gains", TDL_F32, table, gains);
  if (setup->overflows)
    add_layers(onnx);
  test_onnx_node(onnx, "t = Reshape(%s, dims)", setup->overflows ? "small" : "x");
  test_onnx_node(onnx, "s = Add(t, h0)");
  test_onnx_node(onnx, "y = Mul(s, gains)");
  test_onnx_node(onnx, "hn = Add(h0, step)");
  test_onnx_output(onnx, "y");
  test_onnx_output(onnx, "hn");
  return test_model_load(onnx);
}

/* `passing` rows have scores of 0.02 and more, and the rest less. Their centres are so small that
 * only the other rows show that boxes are in pixels. */
static TidlInferImage *new_picture(const Setup *setup, guint seed, int passing) {
  g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
  guint8 *pixels = g_malloc(CELLS);
  for (int row = 0; row < ROWS; row++) {
    const gboolean passes = (row * 1013 + (int)seed) % ROWS < passing;
    for (int column = 0; column < COLUMNS; column++) {
      const gsize cell = cell_of(setup, row, column), plane = (gsize)WIDTH * HEIGHT;
      const gboolean is_small = column < 2 ? passes : column >= 4 && !passes;
      pixels[setup->rows_first ? cell : cell % plane * 3 + cell / plane] =
          (guint8)(is_small ? g_rand_int_range(rand, 0, 4) : g_rand_int_range(rand, 6, 250));
    }
  }
  g_autoptr(GBytes) bytes = g_bytes_new_take(pixels, CELLS);
  return tidlinfer_image_new_from_bytes("RGB", WIDTH, HEIGHT, bytes, NULL);
}

/* The same streams on the device and on the CPU. */
typedef struct {
  const Setup *setup;
  TidlInferModel *model;
  TidlInferPool *pools[2];
  TidlInferStream *streams[2][STREAMS];
  TidlInferResult *last[2];
  guint seed, objects;
} Rig;

static Rig *rig_new(const Setup *setup, const char *devices) {
  Rig *rig = g_new0(Rig, 1);
  rig->setup = setup;
  rig->model = new_model(setup);
  if (icd != NULL) {
    icd->disguise(setup->is_gpu, NULL);
    icd->separate_memory(setup->is_separate);
  }
  /* A driver's traits are read once, so GPUs are listed as a kind of their own. */
  g_autofree char *options = g_strdup_printf(
      "device=%s.0%s batch-size=%d batch-timeout=3600000 device-options=retry=1,deadline=600000,"
      "opencl-tuning=0,"
      "opencl-kernels=%s,opencl-memory=%s",
      icd != NULL && setup->is_gpu ? "gpu" : "opencl", devices, STREAMS,
      setup->is_gpu ? "tiled" : "vector",
      icd != NULL          ? "auto"
      : setup->is_separate ? "separate"
                           : "shared");
  rig->pools[0] = test_pool_new(rig->model, options);
  rig->pools[1] = test_pool_new(rig->model, "device=cpu.0");
  for (int i = 0; i < 2 * STREAMS; i++)
    rig->streams[i % 2][i / 2] = tidlinfer_stream_new(rig->pools[i % 2]);
  return rig;
}

static void close_pools(Rig *rig) {
  for (int i = 0; i < 2 * STREAMS; i++)
    g_clear_object(&rig->streams[i % 2][i / 2]);
  g_clear_object(&rig->pools[0]);
  g_clear_object(&rig->pools[1]);
}

static void rig_free(Rig *rig) {
  close_pools(rig);
  g_clear_pointer(&rig->last[0], tidlinfer_result_unref);
  g_clear_pointer(&rig->last[1], tidlinfer_result_unref);
  g_object_unref(rig->model);
  g_free(rig);
  for (int tries = 0; icd != NULL && icd->count_live() != 0; g_usleep(1000))
    g_assert_cmpint(tries++, <, 60000);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

static void push(Rig *rig, int stream, const char *settings, int passing) {
  rig->seed++;
  if (settings == TENSORS) {
    for (int i = 0; i < 2; i++)
      test_push_noise(rig->streams[i][stream], rig->model, rig->seed);
    return;
  }
  g_autofree char *list =
      g_strconcat(rig->setup->rows_first ? "decoder=yolov5;" : "decoder=yolov8;", settings, NULL);
  g_autoptr(TidlInferOptions) options = test_options(list);
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferDescription) description =
      tidlinfer_description_new(rig->model, options, &error);
  g_assert_no_error(error);
  g_autoptr(TidlInferImage) image = new_picture(rig->setup, rig->seed, passing);
  /* A narrow region leaves a border. */
  static const TidlInferBox narrow = {3, 5, 60, 99};
  const TidlInferBox *region = strstr(settings, "pad-value") != NULL ? &narrow : NULL;
  for (int i = 0; i < 2; i++)
    g_assert_true(
        tidlinfer_stream_push_image(rig->streams[i][stream], description, image, region, NULL));
}

static void compare_last(Rig *rig) {
  const TidlInferResult *got = rig->last[0], *wanted = rig->last[1];
  g_assert_no_error(wanted->error);
  g_assert_no_error(got->error);
  rig->objects +=
      test_assert_same_objects(got->findings.objects, wanted->findings.objects) +
      test_assert_same_objects(got->findings.weak_objects, wanted->findings.weak_objects);
  g_assert_true((got->tensors != NULL) == (wanted->tensors != NULL));
  for (guint output = 0; got->tensors != NULL && output < 2; output++) {
    const TdlTensor a = test_result_tensor(got, output), b = test_result_tensor(wanted, output);
    for (gsize i = 0; i < tdl_shape_count(&a.type.shape); i++)
      if (!isnan(((float *)a.data)[i]) || !isnan(((float *)b.data)[i]))
        g_assert_cmpfloat(((float *)a.data)[i], ==, ((float *)b.data)[i]);
  }
}

static void pop_and_compare(Rig *rig, int stream) {
  for (int i = 0; i < 2; i++) {
    tidlinfer_stream_drain(rig->streams[i][stream]);
    g_clear_pointer(&rig->last[i], tidlinfer_result_unref);
    rig->last[i] = tidlinfer_stream_pop(rig->streams[i][stream]);
  }
  compare_last(rig);
}

/* One batch, with a frame of each stream. */
static IcdTraffic run_batch(Rig *rig, const char *const settings[STREAMS], int passing) {
  if (icd != NULL)
    icd->request(ICD_WORKS, "*", 0);
  rig->objects = 0;
  for (int i = 0; i < STREAMS; i++)
    push(rig, i, settings[i], passing);
  for (int i = 0; i < STREAMS; i++)
    pop_and_compare(rig, i);
  return icd != NULL ? icd->count_traffic() : (IcdTraffic){0};
}

#define SETTINGS(...) ((const char *const[STREAMS]){__VA_ARGS__})
#define ALL_PLAIN SETTINGS(PLAIN, PLAIN, PLAIN, PLAIN)
#define assert_count(a, op, b) g_assert_true(icd == NULL || (a)op(b))

static gboolean filters(const Setup *setup) {
  return setup->is_separate || setup->is_gpu;
}

/* Its load may outlast the pool's wait for it, and frames then wait. */
static Rig *open_rig(const Setup *setup) {
  if (icd == NULL && !test_need_opencl())
    return NULL;
  Rig *rig = rig_new(setup, "");
  run_batch(rig, ALL_PLAIN, 1);
  return rig;
}

static void test_pixels(gconstpointer data) {
  const Setup *setup = data;
  g_autoptr(Rig) rig = open_rig(setup);
  if (rig == NULL)
    return;
  const char *const odd = "mean=1.5,-2.25,0.1;std=263.3,301.7,277.1;channel-order=bgr";
  const char *const border = "mean=3;std=257;fit=letterbox;pad-value=114";
  const char *const fraction = "mean=3;std=257;fit=letterbox;pad-value=127.5";
  IcdTraffic traffic = run_batch(rig, SETTINGS(odd, "mean=0;std=255", border, odd), 50);
  const gsize bytes = setup->is_separate ? CELLS + sizeof(TdlPixelForm) : 0;
  assert_count(traffic.up, >=, STREAMS * bytes);
  assert_count(traffic.up, <=, STREAMS * (bytes + 256));
  assert_count(traffic.down, ==, STREAMS * (TABLE_BYTES + sizeof(float)));
  assert_count(traffic.unpinned, ==, setup->is_separate ? 0 : STREAMS * TABLE_BYTES);
  if (setup->is_gpu)
    assert_count(traffic.blocking, ==, 0);
  assert_count(icd->count_calls("clFlush"), ==, 1);
  assert_count(icd->count_calls("clWaitForEvents"), ==, 1);
  /* One for each port. With shared memory, each result gets its table straight from the device. */
  assert_count(icd->count_calls("clEnqueueWrite*"), ==, setup->is_separate ? 2 : 1);
  assert_count(icd->count_calls("clEnqueueRead*"), ==, setup->is_separate ? 2 : 1 + STREAMS);

  run_batch(rig, SETTINGS(TENSORS, odd, fraction, border), 50);
  run_batch(rig, SETTINGS(odd, TENSORS, TENSORS, odd), 50);
  traffic = run_batch(rig, SETTINGS(TENSORS, TENSORS, fraction, TENSORS), 50);
  assert_count(traffic.up, ==, STREAMS * (TABLE_BYTES + sizeof(float)));
  assert_count(icd->count_calls("clEnqueueWrite*"), ==, setup->is_separate ? 2 : 1 + STREAMS);

  push(rig, 0, odd, 50);
  pop_and_compare(rig, 0);
  close_pools(rig);
  compare_last(rig);
}

static void test_rows(gconstpointer data) {
  const Setup *setup = data;
  g_autoptr(Rig) rig = open_rig(setup);
  if (rig == NULL)
    return;
  const gsize whole = STREAMS * TABLE_BYTES;
  IcdTraffic traffic = run_batch(
      rig, SETTINGS(PLAIN ";threshold=0.5", PLAIN ";threshold=0.03", PLAIN ";classes=3", PLAIN),
      60);
  g_assert_cmpuint(rig->objects, >, 100);
  assert_count(traffic.down < whole / 4, ==, filters(setup));
  assert_count(icd->count_calls("clFlush"), ==, 1);
  run_batch(rig, ALL_PLAIN, 0);
  g_assert_cmpuint(rig->objects, ==, 0);

  /* One stream wants the tensors, or another part of them. */
  traffic = run_batch(rig, SETTINGS(PLAIN, PLAIN, "mean=0;std=255", PLAIN), 60);
  assert_count(traffic.down, >, whole);
  const char *other = setup->rows_first ? PLAIN ";decoder=yolov8" : PLAIN ";decoder=yolov5";
  run_batch(rig, SETTINGS(PLAIN, other, PLAIN, PLAIN), 60);

  /* More than were expected, which each of the two memories learns once. */
  guint second_trips = 0;
  for (int i = 0; i < 4; i++) {
    run_batch(rig, ALL_PLAIN, 400);
    second_trips += icd != NULL ? icd->count_calls("clFlush") - 1 : 0;
  }
  assert_count(second_trips > 0, ==, filters(setup));
  assert_count(second_trips, <=, 2);

  /* More than a list holds. */
  second_trips = 0;
  for (int i = 0; i < 4; i++) {
    run_batch(rig, i % 2 ? ALL_PLAIN : SETTINGS(PLAIN, PLAIN ";threshold=0", PLAIN, PLAIN),
              i % 2 ? ROWS : 5);
    second_trips += icd != NULL ? icd->count_calls("clFlush") - 1 : 0;
  }
  assert_count(second_trips, <=, 2);
  if (icd == NULL || !filters(setup))
    return;
  for (int tries = 0; run_batch(rig, ALL_PLAIN, 5).down >= whole; tries++)
    g_assert_cmpint(tries, <, 70);
}

/* The CPU's group writes into the pinned memory of the device's. */
static void test_cut(gconstpointer setup) {
  g_autoptr(Rig) rig = rig_new(setup, " layer-map=0-1=cpu,2-=opencl");
  run_batch(rig, ALL_PLAIN, 1);
  const IcdTraffic traffic = run_batch(rig, ALL_PLAIN, 30);
  g_assert_cmpuint(rig->objects, >, 50);
  g_assert_cmpuint(traffic.up, ==, STREAMS * (TABLE_BYTES + sizeof(float)));
  g_assert_cmpuint(traffic.down, <, STREAMS * TABLE_BYTES / 4);
  g_assert_cmpuint(traffic.unpinned, ==, 0);
}

static void note_rerun(const char *domain, GLogLevelFlags level, const char *text, gpointer reran) {
  if (strstr(text, "range of float16") != NULL)
    g_atomic_int_set((gint *)reran, TRUE);
}

/* The CPU runs the batch again, from its pixels, and gives every row. */
static void test_overflow(gconstpointer setup) {
  if (!test_need_opencl())
    return;
  static gint reran;
  const guint handler = g_log_set_handler("tidlinfer", G_LOG_LEVEL_MESSAGE, note_rerun, &reran);
  g_autoptr(Rig) rig = rig_new(setup, " precision=half");
  const char *const huge = "mean=0;std=0.000244;attach-tensors=false";
  run_batch(rig, SETTINGS(huge, huge, huge, huge), 30);
  g_assert_cmpuint(rig->objects, >, 50);
  g_assert_true(g_atomic_int_get(&reran));
  g_log_remove_handler("tidlinfer", handler);
}

static void test_gray(gconstpointer setup) {
  g_autoptr(TestOnnx) onnx = test_onnx_new(13);
  test_onnx_input(onnx, "x", TDL_F32, TDL_SHAPE(1, 1, HEIGHT, WIDTH));
  test_onnx_node(onnx, "y = Neg(x)");
  test_onnx_output(onnx, "y");
  g_autoptr(TidlInferModel) model = test_model_load(onnx);
  g_autoptr(TidlInferOptions) options = test_options("decoder=none;mean=33.3;std=77.7");
  g_autoptr(TidlInferDescription) description = tidlinfer_description_new(model, options, NULL);
  static guint8 pixels[WIDTH * HEIGHT];
  for (gsize i = 0; i < sizeof pixels; i++)
    pixels[i] = (guint8)(i * 7);
  g_autoptr(GBytes) bytes = g_bytes_new_static(pixels, sizeof pixels);
  g_autoptr(TidlInferImage) image =
      tidlinfer_image_new_from_bytes("GRAY8", WIDTH, HEIGHT, bytes, NULL);
  icd->separate_memory(TRUE);
  g_autoptr(TidlInferStream) stream = test_stream_new(model, "device=opencl.0");
  for (int frame = 0; frame < 2; frame++) {
    icd->request(ICD_WORKS, "*", 0);
    g_assert_true(tidlinfer_stream_push_image(stream, description, image, NULL, NULL));
    g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(stream);
    const float *reals = test_result_tensor(result, 0).data;
    for (gsize i = 0; i < sizeof pixels; i++)
      g_assert_cmpfloat(reals[i], ==, (33.3f - (float)pixels[i]) / 77.7f);
  }
  g_assert_cmpuint(icd->count_traffic().up, <, 2 * sizeof pixels);
}

/* The device is loaded afresh after each fault, and the CPU takes the batch meanwhile. */
static void test_faults(gconstpointer data) {
  static const struct {
    const char *call;
    guint nth;
  } faults[] = {{"clEnqueueWrite*", 1}, {"clSetKernelArg", 1},  {"clEnqueueNDRangeKernel", 1},
                {"clEnqueueRead*", 2},  {"clFlush", 1},         {"clGetEventInfo", 1},
                {"clWaitForEvents", 1}, {"clEnqueueUnmap*", 1}, {"clEnqueueMapBuffer", 1}};
  const Setup *setup = data;
  g_autoptr(Rig) rig = rig_new(setup, ",cpu.0 layer-map=0-=gpu");
  for (gsize i = 0; i < G_N_ELEMENTS(faults) - (setup->is_separate ? 2 : 0); i++) {
    for (guint hits = 0, tries = 0; hits == 0; tries++) {
      g_assert_cmpuint(tries, <, 50);
      g_autofree char *state = NULL;
      for (; g_strcmp0(state, "'ready'") != 0; g_usleep(1000)) {
        g_autoptr(GVariant) stats = tidlinfer_pool_get_stats(rig->pools[0]);
        g_free(state);
        state = test_report_text(stats, "devices/0/state");
      }
      icd->request(ICD_FAILS, faults[i].call, faults[i].nth);
      for (int stream = 0; stream < STREAMS; stream++)
        push(rig, stream, PLAIN, 20);
      for (int stream = 0; stream < STREAMS; stream++)
        pop_and_compare(rig, stream);
      hits = icd->count_hits();
    }
  }
}

/* Single jobs in the caller's own memory. */

static void end_job(TdlJob *job, GError *error) {
  g_assert_cmpuint(icd->count_traffic().unsettled, ==, 0);
  *(GError **)job->user_data = error;
}

static void test_ends_of_jobs(gconstpointer setup) {
  g_autoptr(TidlInferModel) model = new_model(setup);
  icd->disguise(((const Setup *)setup)->is_gpu, NULL);
  const TdlBackend *backend = &tdl_opencl_backend;
  g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(TdlDevice));
  g_assert_true(backend->list_devices(devices, NULL));
  const TdlDevice *device = &g_array_index(devices, TdlDevice, 0);
  g_free(device->description);
  g_autoptr(GHashTable) settings = g_hash_table_new(g_str_hash, g_str_equal);
  g_hash_table_insert(settings, "opencl-tuning", "0");
  TdlProgram *program =
      backend->compile(tdl_graph_copy(tdl_model_graph(model)),
                       &(TdlCompileOptions){1, .device = device, .settings = settings}, NULL);
  TdlExecutable *executable = backend->load(program, &device, NULL);
  g_autofree float *in = g_new0(float, CELLS), *out = g_new0(float, CELLS + 1);
  GError *error = NULL;
  TdlJob job = {1, (TdlBinding[]){{in}, {in}}, (TdlBinding[]){{out}, {out + CELLS}},
                .done = end_job, .user_data = &error};

  icd->request(ICD_WORKS, "*", 0);
  backend->run(executable, &job);
  g_assert_no_error(error);
  const guint launches = icd->count_calls("clEnqueueNDRangeKernel");
  icd->request(ICD_FAILS_LATER, "clEnqueueNDRangeKernel", launches);
  backend->run(executable, &job);
  test_assert_error_has(error, TIDLINFER_ERROR_DEVICE, "CL_EXEC_STATUS_ERROR");
  g_clear_error(&error);

  /* Up to the wait, and then with a driver whose clFinish() fails as well. */
  for (guint nth = 1; nth <= launches + 7; nth++) {
    if (nth <= launches + 6)
      icd->request(ICD_FAILS, "*", nth);
    else
      icd->request(ICD_FAILS, "clF*", 0);
    backend->run(executable, &job);
    test_assert_error_has(error, TIDLINFER_ERROR_DEVICE, "CL_OUT_OF_RESOURCES");
    g_clear_error(&error);
  }
  icd->request(ICD_WORKS, "*", 0);
  backend->unload(executable);
  backend->free_program(program);
  g_assert_cmpint(icd->count_live(), ==, 0);
}

static void add(const char *name, const Setup *setup, GTestDataFunc test) {
  g_autofree char *path = g_strdup_printf("/%s/%s", setup->name, name);
  g_test_add_data_func(path, setup, test);
}

int main(int argc, char **argv) {
  static const Setup setups[] = {{"separate-processor", TRUE, FALSE, TRUE},
                                 {"processor", TRUE, FALSE, FALSE},
                                 {"discrete-gpu", FALSE, TRUE, TRUE},
                                 {"integrated-gpu", FALSE, TRUE, FALSE}};
  test_describing_init(&argc, &argv);
  const char *driver = g_getenv("OCL_ICD_VENDORS");
  icd = driver != NULL && strstr(driver, "faulty-icd") != NULL ? icd_control() : NULL;
  for (const Setup *setup = setups; setup < setups + G_N_ELEMENTS(setups); setup++) {
    add("pixels", setup, test_pixels);
    add("rows", setup, test_rows);
    if (icd != NULL && setup->is_separate && !setup->is_gpu) {
      add("gray", setup, test_gray);
      add("cut", setup, test_cut);
    }
    if (icd != NULL && !setup->is_separate)
      add("ends-of-jobs", setup, test_ends_of_jobs);
    if (icd != NULL && setup->is_gpu)
      add("faults", setup, test_faults);
  }
  static const Setup halves = {"integrated-gpu", FALSE, TRUE, FALSE, TRUE};
  if (icd == NULL) /* PoCL is slow to build its layers. */
    add("overflow", &halves, test_overflow);
  const int status = g_test_run();
  g_autofree char *report = test_oclgrind_report();
  g_assert_cmpstr(report, ==, NULL);
  return status;
}
