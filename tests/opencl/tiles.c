/* Every tile against `ref`, alone and with frames that share it.
 *
 * Each tile gets one kind of layer, and with `-m thorough` all of them. Floats are small
 * halves, so sums are exact in any order. */
#include <string.h>

#include "backend/opencl/kernels/tiles.h"
#include "compile/convert.h"
#include "graph/build.h"
#include "support/data.h"
#include "support/opencl.h"
#include "support/runner.h"

#define FRAMES 2
/* Two depthwise layers follow these, whose five forms count as the first tiles. */
#define N_PRODUCTS 9

typedef struct {
  const char *name;
  TdlOp op;
  TdlDType dtype;
  int inputs, outputs, groups, rows, columns, taps, stride;
  gboolean transposes_x, transposes_w; /* A matrix product's operands lie the other way. */
  gboolean allows_half;
} Layer;

/* Between them they pass the edges of the tiles in all three directions, and take inputs one, two
 * and four at a time. */
static const Layer layers[] = {
    {"many-pixels", TDL_OP_CONV, TDL_F32, 4, 3, 1, 13, 11, 1, 1},
    {"matrices", TDL_OP_MATMUL, TDL_F32, 20, 12, 2, 9, 1, .transposes_w = TRUE},
    {"many-outputs", TDL_OP_CONV, TDL_F32, 8, 134, 1, 1, 2, 1, 1},
    {"bytes", TDL_OP_CONV, TDL_U8, 6, 5, 2, 5, 6, 3, 2},
    {"spread", TDL_OP_CONV_TRANSPOSE, TDL_F32, 4, 4, 1, 3, 3, 3, 2},
    {"picture", TDL_OP_CONV, TDL_F32, 3, 8, 1, 7, 8, 5, 2},
    {"window", TDL_OP_CONV, TDL_F32, 16, 18, 1, 3, 5, 3, 1},
    {"byte-matrices", TDL_OP_MATMUL, TDL_I8, 35, 5, 1, 3, 1, .transposes_x = TRUE},
    {"deep", TDL_OP_CONV, TDL_I8, 512, 8, 1, 1, 1, 1, 1},
    {"depthwise", TDL_OP_CONV, TDL_F32, 1, 1, 6, 4, 9, 3, 1},
    {"byte-depthwise", TDL_OP_CONV, TDL_I8, 1, 1, 8, 5, 14, 5, 2},
    {"deep-matrices", TDL_OP_MATMUL, TDL_I8, 259, 5, 1, 3, 1},
    /* For devices with float16, and with dot products. */
    {"halves", TDL_OP_CONV, TDL_F32, 76, 6, 1, 2, 3, 3, 1, .allows_half = TRUE},
    {"byte-words", TDL_OP_CONV, TDL_U8, 12, 7, 2, 3, 4, 3, 1},
};

static TdlTensor *new_noise(GRand *rand, const TdlType *type) {
  TdlTensor *tensor = test_tensor_new(type);
  for (gsize i = 0; i < tdl_shape_count(&type->shape); i++) {
    if (type->dtype == TDL_F32)
      ((float *)tensor->data)[i] = (float)g_rand_int_range(rand, -8, 9) / 2;
    else
      ((guint8 *)tensor->data)[i] = (guint8)g_rand_int(rand);
  }
  return tensor;
}

static TdlType type_of(const Layer *layer, TdlShape shape, float scale) {
  if (layer->dtype == TDL_F32)
    return (TdlType){TDL_F32, shape};
  return (TdlType){layer->dtype, shape, {scale, layer->dtype == TDL_U8 ? 120 : -9}};
}

static TdlValue *add_matrices(TdlGraph *graph, const Layer *layer, int rows, int columns,
                              gboolean transposed) {
  const TdlType type = type_of(layer,
                               transposed ? TDL_SHAPE(layer->groups, columns, rows)
                                          : TDL_SHAPE(layer->groups, rows, columns),
                               0.125f);
  TdlValue *x = tdl_graph_add_input(graph, "x", &type);
  return transposed ? tdl_add_transpose(graph, x, (int[]){0, 2, 1}) : x;
}

static TdlValue *add_product(TdlGraph *graph, const Layer *layer, GRand *rand) {
  const TdlType result = type_of(layer, (TdlShape){0}, 32);
  if (layer->op == TDL_OP_MATMUL) {
    TdlValue *x = add_matrices(graph, layer, layer->rows, layer->inputs, layer->transposes_x);
    TdlValue *w = add_matrices(graph, layer, layer->inputs, layer->outputs, layer->transposes_w);
    return tdl_graph_add_node(graph,
                              &(TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(x, w), .result = &result});
  }
  const int taps = layer->taps, pad = taps / 2, groups = layer->groups;
  const TdlType image =
      type_of(layer, TDL_SHAPE(1, groups * layer->inputs, layer->rows, layer->columns), 0.125f);
  const TdlType filters =
      type_of(layer, TDL_SHAPE(groups * layer->outputs, layer->inputs, taps, taps), 0.125f);
  g_autoptr(TdlTensor) noise = new_noise(rand, &filters);
  g_autoptr(GBytes) bytes = g_bytes_new(noise->data, tdl_type_bytes(&filters));
  TdlValue *x = tdl_graph_add_input(graph, "x", &image);
  if (layer->allows_half)
    x = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_CLIP, -3, 3}, x);
  graph->origin_allows_half = layer->allows_half;
  TdlValue *w = tdl_graph_add_constant(graph, "w", &filters, bytes);
  const TdlWindow window = {{layer->stride, layer->stride}, {1, 1}, {pad, pad}, {pad, pad}};
  return tdl_graph_add_node(
      graph,
      &(TdlNodeSpec){layer->op, {.conv = {window, groups}}, TDL_INPUTS(x, w), .result = &result});
}

/* The sum with a second input shows that the kernel's end finds each pixel's frame. */
static TdlGraph *new_graph(const Layer *layer, GRand *rand) {
  TdlGraph *graph = tdl_graph_new(TDL_ARITHMETIC_TFLITE);
  TdlValue *y = add_product(graph, layer, rand);
  g_assert_no_error(graph->error);
  if (layer->dtype == TDL_F32)
    y = tdl_add_binary(graph, TDL_BINARY_ADD, y, tdl_graph_add_input(graph, "z", &y->type));
  tdl_graph_add_output(graph, "y", y);
  return graph;
}

static void note_done(TdlJob *job, GError *error) {
  g_assert_no_error(error);
  g_async_queue_push(job->user_data, job);
}

static void *new_port(const TdlPort *port, GPtrArray *memory) {
  g_ptr_array_add(memory, memset(tdl_aligned_alloc(port->bytes, NULL), 0xff, port->bytes));
  return memory->pdata[memory->len - 1];
}

static void run_and_compare(TdlExecutable *executable, const TdlGraph *graph, guint frames,
                            GRand *rand) {
  const TdlProgram *program = executable->program;
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(tdl_aligned_free);
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  TdlBinding in[3 * FRAMES] = {0}, out[FRAMES] = {0};
  for (guint i = 0; i < frames * program->n_inputs; i++) {
    const TdlValue *value = graph->inputs->pdata[i % program->n_inputs];
    const TdlPort dense = tdl_port_dense(&value->type),
                  *port = &program->inputs[i % program->n_inputs];
    TdlTensor *noise = new_noise(rand, &value->type);
    g_ptr_array_add(inputs, noise);
    in[i].data = new_port(port, memory);
    tdl_convert(&dense, &(TdlBinding){noise->data}, port, &in[i]);
  }
  for (guint f = 0; f < frames; f++)
    out[f].data = new_port(program->outputs, memory);
  g_autoptr(GAsyncQueue) finished = g_async_queue_new();
  TdlJob job = {frames, in, out, .done = note_done, .user_data = finished};
  program->backend->run(executable, &job);
  g_async_queue_pop(finished);

  for (gsize f = 0; f < frames; f++) {
    g_autoptr(GPtrArray) all = test_run_graph(
        &tdl_ref_backend, graph, (TdlTensor **)inputs->pdata + f * program->n_inputs, 1, NULL);
    const TdlTensor *expected = all->pdata[0];
    const TdlPort dense = tdl_port_dense(&expected->type);
    g_autoptr(TdlTensor) got = test_tensor_new(&expected->type);
    tdl_convert(program->outputs, &out[f], &dense, &(TdlBinding){got->data});
    for (gsize i = 0; i < tdl_shape_count(&got->type.shape); i++)
      g_assert_cmpfloat(test_tensor_real(got, i), ==, test_tensor_real(expected, i));
  }
}

static void check(guint tile, const Layer *layer, guint frames) {
  g_test_message("%s, %u frames", layer->name, frames);
  g_autoptr(GRand) rand = g_rand_new_with_seed(tile);
  g_autoptr(TdlGraph) graph = new_graph(layer, rand);
  g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(TdlDevice));
  g_assert_true(tdl_opencl_backend.list_devices(devices, NULL));
  const TdlDevice *device = &g_array_index(devices, TdlDevice, 0);

  g_autofree char *number = g_strdup_printf("%u", tile);
  g_autoptr(GHashTable) settings = g_hash_table_new(g_str_hash, g_str_equal);
  g_hash_table_insert(settings, "opencl-kernels", "tiled");
  g_hash_table_insert(settings, "opencl-cache", "off");
  g_hash_table_insert(settings, "opencl-tile", number);
  const TdlCompileOptions options = {1, .device = device, .settings = settings, .batch = frames};
  g_autoptr(GError) error = NULL;
  TdlProgram *program = tdl_opencl_backend.compile(tdl_graph_copy(graph), &options, &error);
  g_assert_no_error(error);
  TdlExecutable *executable = tdl_opencl_backend.load(program, &device, &error);
  /* Mesa 22 counts local memory twice. A tile that is not forced would give way. */
  if (error != NULL && strstr(error->message, "no room") != NULL &&
      g_getenv("OCLGRIND_LOG") == NULL) {
    g_test_skip(error->message);
  } else {
    g_assert_no_error(error);
    run_and_compare(executable, graph, frames, rand);
    g_assert_cmpstr(test_oclgrind_report(), ==, NULL);
    tdl_opencl_backend.unload(executable);
  }
  tdl_opencl_backend.free_program(program);
  for (guint i = 0; i < devices->len; i++)
    g_free(g_array_index(devices, TdlDevice, i).description);
}

static void test_tile(gconstpointer data) {
  const guint tile = GPOINTER_TO_UINT(data);
  if (!test_need_opencl())
    return;
  for (gsize i = 0; i < G_N_ELEMENTS(layers); i++)
    if (g_test_thorough() || i == (tile - 1) % N_PRODUCTS ||
        (tile <= 5 && i == N_PRODUCTS + tile % 2))
      check(tile, &layers[i], tile % 2 == 0 ? FRAMES : 1);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  for (guint tile = 1; tile <= tdl_cl_count_tiles(); tile++) {
    g_autofree char *path = g_strdup_printf("/tile/%u", tile);
    g_test_add_data_func(path, GUINT_TO_POINTER(tile), test_tile);
  }
  return g_test_run();
}
