/* What needs no driver: generated code, the cache's files, and when the loader is left alone. */
#include <glib/gstdio.h>
#include <string.h>
#include <utime.h>

#include "backend/driver/xrt_guard.h"
#include "backend/opencl/cache.h"
#include "backend/opencl/program.h"
#include "graph/build.h"
#include "support/opencl.h"
#include "support/random_graph.h"

static TdlClCode *generate(const TdlGraph *graph, TdlClStyle style) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TdlGraph) copy = tdl_graph_copy(graph);
  tdl_cl_run_passes(copy, &(TdlCompileOptions){0}, &error);
  g_assert_no_error(error);
  TdlClCode *code = tdl_cl_generate(copy, style, &error);
  g_assert_no_error(error);
  return code;
}

static const TdlClLaunch *launch_of(const TdlClCode *code, guint index) {
  return &g_array_index(code->launches, TdlClLaunch, index);
}

/* An executable may regenerate its code, and keeps the program's ports and names. */
static void test_styles_agree(void) {
  for (guint32 seed = 1; seed <= 80; seed++) {
    g_autoptr(TestRandomGraph) random =
        test_random_graph_new(seed % TEST_N_GRAPH_KINDS, seed, TEST_GRAPH_MOST_STEPS);
    TDL_FOR_EACH_NODE (node, random->graph)
      g_assert_cmpstr(tdl_cl_refuses(random->graph, node), ==, NULL);
    g_autoptr(TdlClCode) tiled = generate(random->graph, (TdlClStyle){TRUE, 4});
    g_autoptr(TdlClCode) vector = generate(random->graph, (TdlClStyle){FALSE, 4 << seed % 3});
    g_assert_cmpuint(tiled->launches->len, ==, vector->launches->len);
    /* Neither style allows 64-bit integers. */
    g_assert_null(strstr(tiled->source->str, "long"));
    g_assert_null(strstr(vector->source->str, "long"));
    g_assert_cmpuint(tiled->frame_bytes, ==, vector->frame_bytes);
    for (guint i = 0; i < tiled->ports->len; i++) {
      const TdlClPort *a = &g_array_index(tiled->ports, TdlClPort, i);
      const TdlClPort *b = &g_array_index(vector->ports, TdlClPort, i);
      g_assert_cmpmem(a->port.strides, sizeof a->port.strides, b->port.strides,
                      sizeof b->port.strides);
      g_assert_cmpuint(a->offset + a->port.bytes, <=, tiled->frame_bytes);
    }
  }
}

static TdlValue *add_block(TdlGraph *graph, TdlValue *x, float slope) {
  float weights[8 * 8] = {slope};
  const TdlConvAttrs conv = {{.stride = {1, 1}, .dilation = {1, 1}}, 1};
  TdlValue *filters = tdl_add_array(graph, TDL_F32, TDL_SHAPE(8, 8, 1, 1), weights);
  TdlValue *y = tdl_graph_add_node(
      graph, &(TdlNodeSpec){TDL_OP_CONV, {.conv = conv}, TDL_INPUTS(x, filters)});
  y = tdl_add_unary(graph, (TdlUnary){TDL_UNARY_LEAKY_RELU, slope}, y);
  return tdl_add_binary(graph, TDL_BINARY_ADD, x, y);
}

static void test_fuses_and_shares(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  tdl_graph_set_origin(graph, "*/ #error \"a model's text\"\n", 0);
  TdlValue *x = tdl_graph_add_input(graph, "x", &(TdlType){TDL_F32, TDL_SHAPE(1, 8, 5, 5)});
  for (int i = 1; i <= 4; i++)
    x = add_block(graph, x, 0.1f * (float)i);
  tdl_graph_add_output(graph, "y", tdl_add_transpose(graph, x, (int[]){0, 2, 3, 1}));
  g_autoptr(TdlClCode) code = generate(graph, (TdlClStyle){FALSE, 8});
  g_assert_cmpuint(code->launches->len, ==, 4);
  for (guint i = 0; i < 4; i++)
    g_assert_cmpstr(launch_of(code, i)->kernel, ==, "conv1x1_0");
  g_assert_null(strstr(code->source->str, "#error"));
  /* A layer's input and output, and not all five tensors. */
  g_assert_cmpuint(code->frame_bytes, <, 4 * tdl_type_bytes(&x->type));
}

static void test_refuses_too_much_memory(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *x = tdl_graph_add_input(graph, "x", &(TdlType){TDL_F32, TDL_SHAPE(200, 1000, 1000)});
  tdl_graph_add_output(graph, "y", tdl_add_unary(graph, (TdlUnary){TDL_UNARY_EXP}, x));
  g_autoptr(GError) error = NULL;
  g_assert_null(
      tdl_opencl_backend.compile(g_steal_pointer(&graph), &(TdlCompileOptions){0}, &error));
  g_assert_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT);
}

static void test_cache_finds_all_damage(void) {
  g_autoptr(GBytes) binary = g_bytes_new_static("some machine code", 17);
  g_autoptr(GBytes) file = tdl_cl_cache_pack("key", binary);
  g_autoptr(GBytes) back = tdl_cl_cache_unpack("key", file);
  g_assert_true(g_bytes_equal(back, binary));
  g_assert_null(tdl_cl_cache_unpack("kez", file));
  gsize size;
  g_autofree guint8 *data = g_bytes_unref_to_data(g_bytes_ref(file), &size);
  for (gsize i = 0; i < size; i++) {
    g_autoptr(GBytes) cut = g_bytes_new(data, i);
    data[i] ^= 1;
    g_autoptr(GBytes) flipped = g_bytes_new(data, size);
    data[i] ^= 1;
    g_assert_null(tdl_cl_cache_unpack("key", cut));
    g_assert_null(tdl_cl_cache_unpack("key", flipped));
  }
  g_autofree char *one = tdl_cl_cache_key((const char *[]){"ab", "c", NULL});
  g_autofree char *other = tdl_cl_cache_key((const char *[]){"a", "bc", NULL});
  g_assert_cmpstr(one, !=, other);
}

static gboolean is_cached(const char *folder, const char *key) {
  g_autoptr(GBytes) binary = tdl_cl_cache_read(folder, key);
  return binary != NULL;
}

static char *write_file(const char *folder, const char *name, const char *text) {
  char *path = g_build_filename(folder, name, NULL);
  g_assert_true(g_file_set_contents(path, text, -1, NULL));
  return path;
}

static void test_cache_is_bounded(void) {
  g_autofree char *folder = g_dir_make_tmp("tidlinfer-XXXXXX", NULL);
  g_autofree char *foreign = write_file(folder, "notes.clbin", "not the cache's");
  g_autoptr(GBytes) binary = g_bytes_new_take(g_malloc0(1000), 1000);
  g_auto(GStrv) keys = g_strsplit("a b c d", " ", -1);
  for (int i = 0; i < 4; i++) {
    g_autofree char *word = keys[i];
    keys[i] = tdl_cl_cache_key((const char *[]){word, NULL});
    /* The oldest is used again just before the fourth comes. */
    g_assert_true(i < 3 || is_cached(folder, keys[0]));
    tdl_cl_cache_write(folder, keys[i], binary, 3500);
    g_autofree char *path = g_strdup_printf("%s/%s.clbin", folder, keys[i]);
    g_assert_cmpint(g_utime(path, &(struct utimbuf){1000 + i, 1000 + i}), ==, 0);
  }
  for (int i = 0; i < 4; i++)
    g_assert_cmpint(is_cached(folder, keys[i]), ==, i != 1);
  g_assert_true(g_file_test(foreign, G_FILE_TEST_EXISTS));

  tdl_cl_cache_write(foreign, keys[0], binary, 3500);
  g_assert_false(is_cached(foreign, keys[0]));
  test_remove_folder(folder);
}

static void assert_loader_is_refused(const char *vendors) {
  g_setenv("OCL_ICD_VENDORS", vendors, TRUE);
  g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(TdlDevice));
  g_autoptr(GError) error = NULL;
  g_assert_false(tdl_opencl_backend.list_devices(devices, &error));
  g_assert_nonnull(strstr(error->message, "set XILINX_XRT"));
}

/* Each row is how XRT's module_loader.cpp of that release finds its core. */
static void test_guards_against_xrt(void) {
  static const struct {
    const char *folder, *release;
    gboolean safe_alone, safe_with_variable;
  } cases[] = {
      {"lib", "13.466", FALSE, TRUE},  {"lib/x86_64-linux-gnu", "13.0", FALSE, FALSE},
      {"lib", "17.319", TRUE, TRUE},   {"lib64", "18.179", FALSE, FALSE},
      {"lib64", "20.197", TRUE, TRUE}, {"lib/x86_64-linux-gnu", "21.0", TRUE, TRUE},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autofree char *root = test_xrt_new(cases[i].folder, cases[i].release, NULL);
    g_autofree char *library =
        g_build_filename(root, cases[i].folder, "libxilinxopencl.so.2", NULL);
    g_autofree char *line = g_strconcat(library, "\n", NULL);
    g_autofree char *icd = write_file(root, "card.icd", line);
    const char *const ways[] = {icd, library, root};
    for (gsize way = 0; way < G_N_ELEMENTS(ways); way++) {
      g_setenv("XILINX_XRT", "/nowhere", TRUE);
      assert_loader_is_refused(ways[way]);
      g_setenv("XILINX_XRT", root, TRUE);
      g_assert_cmpint(tdl_icd_loader_is_safe(NULL), ==, cases[i].safe_with_variable);
      g_unsetenv("XILINX_XRT");
      g_assert_cmpint(tdl_icd_loader_is_safe(NULL), ==, cases[i].safe_alone);
    }
    g_setenv("OCL_ICD_VENDORS", "/nowhere", TRUE);
    g_setenv("OCL_ICD_FILENAMES", library, TRUE);
    g_assert_cmpint(tdl_icd_loader_is_safe(NULL), ==, cases[i].safe_alone);
    g_unsetenv("OCL_ICD_FILENAMES");
    /* The .icd file outlives the package. */
    g_remove(library);
    g_setenv("OCL_ICD_VENDORS", root, TRUE);
    g_assert_true(tdl_icd_loader_is_safe(NULL));
    test_remove_folder(root);
  }
}

static void test_auto_leaves_a_plain_machine_alone(void) {
  g_setenv("OCL_ICD_VENDORS", "/nowhere", TRUE);
  g_assert_true(tdl_gpu_backend.worth_listing());
  g_assert_false(tdl_opencl_backend.worth_listing());
  g_unsetenv("OCL_ICD_VENDORS");
  g_autoptr(GDir) dir = g_dir_open("/dev", 0, NULL);
  for (const char *name; (name = g_dir_read_name(dir)) != NULL;) {
    if (g_regex_match_simple("^(dri|nv[^mr]|kfd|mali|kgsl|galcore|pvr|dxg)", name, 0, 0)) {
      g_test_skip("this machine may have a GPU");
      return;
    }
  }
  g_assert_false(tdl_gpu_backend.worth_listing());
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/code/styles-agree", test_styles_agree);
  g_test_add_func("/code/fuses-and-shares", test_fuses_and_shares);
  g_test_add_func("/code/refuses-too-much-memory", test_refuses_too_much_memory);
  g_test_add_func("/cache/finds-all-damage", test_cache_finds_all_damage);
  g_test_add_func("/cache/is-bounded", test_cache_is_bounded);
  g_test_add_func("/loader/guards-against-xrt", test_guards_against_xrt);
  g_test_add_func("/loader/auto-leaves-a-plain-machine-alone",
                  test_auto_leaves_a_plain_machine_alone);
  return g_test_run();
}
