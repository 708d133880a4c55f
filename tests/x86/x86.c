/* What AMX needs besides right sums: detection, the state of the tiles, and the bounds of memory.
 * It also checks that the emulator faults where Intel's manual says that a processor does. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/cpu/kernels.h"
#include "backend/cpu/x86/amx.h"
#include "built_isas.h"
#include "emulators/x86/processor.h"
#include "graph/build.h"
#include "support/data.h"
#include "support/guarded.h"
#include "support/runner.h"

#define AMX_PRODUCT "tdpbusd"

/* The library asks about the processor once, so each case that changes it has its own process.
 * Returns the exit status, or minus the signal. */
static int run_apart(int (*body)(int), int argument) {
  const pid_t child = fork();
  if (child == 0) {
    /* A fault leaves no core, and no sanitizer's report. */
    prctl(PR_SET_DUMPABLE, 0);
    (void)signal(SIGSEGV, SIG_DFL);
    _exit(body(argument));
  }
  int status = 0;
  g_assert_cmpint(waitpid(child, &status, 0), ==, child);
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

typedef enum { NOTHING, PERMISSION, TILE_STATE, TILE_BYTES, ZMM_STATE, AVX512, YMM_STATE } Lack;

static int best_without(int lack) {
  test_x86_refuses_tiles = lack == PERMISSION;
  test_x86_cpuid.xcr0 &= ~(lack == TILE_STATE  ? 1u << 18
                           : lack == ZMM_STATE ? 1u << 6
                           : lack == YMM_STATE ? 1u << 2
                                               : 0);
  test_x86_cpuid.leaf7_edx &= ~((guint)(lack == TILE_BYTES) << 25);
  test_x86_cpuid.leaf7_ebx &= ~((guint)(lack == AVX512) << 16);
  g_unsetenv("TIDLINFER_CPU_ISA");
  return tdl_isa_best();
}

static gboolean has_tiles;

static gboolean skip_without_tiles(void) {
  if (!has_tiles)
    g_test_skip("AMX, real or emulated, needs AVX-512 VNNI and a compiler with AVX-512 BF16");
  return !has_tiles;
}

static void test_detection(void) {
  if (skip_without_tiles())
    return;
  const TdlIsa narrow = TDL_BUILT_AVXVNNI ? TDL_ISA_AVX_VNNI : TDL_ISA_AVX2;
  const TdlIsa expected[] = {[PERMISSION] = TDL_ISA_AVX512_BF16,
                             [TILE_STATE] = TDL_ISA_AVX512_BF16,
                             [TILE_BYTES] = TDL_ISA_AVX512_BF16,
                             [ZMM_STATE] = narrow,
                             [AVX512] = narrow,
                             [YMM_STATE] = TDL_ISA_SSE41};
  for (int lack = PERMISSION; lack <= YMM_STATE; lack++)
    g_assert_cmpint(run_apart(best_without, lack), ==, expected[lack]);
}

typedef enum {
  NO_MISTAKE,
  NO_PERMISSION,
  NO_SHAPES,
  SAME_TILE_TWICE,
  OTHER_DEPTH,
  OTHER_WIDTH,
  OTHER_HEIGHT,
  /* The rest are refused by ldtilecfg. */
  RESERVED_BYTE,
  TOO_MANY_ROWS,
  ROWS_WITHOUT_BYTES,
  N_MISTAKES,
} Mistake;

static int make_mistake(int mistake) {
  AmxShapes shapes = {.palette = mistake != NO_SHAPES, .bytes = {8, 8, 8}, .rows = {2, 2, 2}};
  shapes.bytes[1] += 4 * (mistake == OTHER_DEPTH);
  shapes.bytes[2] += 4 * (mistake == OTHER_WIDTH);
  shapes.rows[1] += mistake == OTHER_HEIGHT;
  shapes.reserved[13] = mistake == RESERVED_BYTE;
  shapes.rows[7] = mistake == TOO_MANY_ROWS ? 17 : mistake == ROWS_WITHOUT_BYTES;
  shapes.bytes[7] = 4 * (mistake == TOO_MANY_ROWS);
  if (mistake != NO_PERMISSION)
    tdl_isa_supported(TDL_ISA_AMX);
  __asm__ volatile("ldtilecfg %0" : : "m"(shapes));
  AMX_MULTIPLY(0, 1, 2);
  /* tdpbusd with tile 1 as both factors, which an assembler refuses. */
  if (mistake == SAME_TILE_TWICE)
    __asm__ volatile(".byte 0xc4, 0xe2, 0x71, 0x5e, 0xc1");
  return 0;
}

static void test_faults(void) {
  if (skip_without_tiles())
    return;
  g_assert_cmpint(run_apart(make_mistake, NO_MISTAKE), ==, 0);
  for (int mistake = NO_PERMISSION; mistake < N_MISTAKES; mistake++)
    g_assert_cmpint(run_apart(make_mistake, mistake), ==,
                    mistake < RESERVED_BYTE ? -SIGILL : -SIGSEGV);
}

static AmxShapes present_shapes(void) {
  AmxShapes shapes;
  __asm__ volatile("sttilecfg %0" : "=m"(shapes));
  return shapes;
}

static TestGuarded *random_bytes(GRand *rand, gsize size, gboolean guard_end) {
  TestGuarded *memory = test_guarded_new(size, guard_end);
  for (gsize i = 0; i < size; i++)
    memory->data[i] = (guint8)g_rand_int(rand);
  return memory;
}

/* An image whose rows lie apart, with no byte to spare before its first pixel or after its last.
 * Another library's shapes are in the tiles. The bytes must be those of AVX-512. */
static void check_product(GRand *rand, const TdlKernels *tiles, const TdlKernels *vectors) {
  const int width = g_rand_int_range(rand, 1, 40), pixels = g_rand_int_range(rand, 18, 90);
  const int depth = g_rand_int_range(rand, 16, 70), taps = g_rand_int_range(rand, 1, 3);
  const int channels = g_rand_int_range(rand, 1, 65), panel_vectors = (channels + 15) / 16;
  const int stride = 4 * depth + g_rand_int_range(rand, 0, 9);
  const int gap = g_rand_boolean(rand) ? 2 * stride : g_rand_int_range(rand, 0, 99);
  const int skipped = g_rand_int_range(rand, 0, width);
  gint32 offsets[90] = {0};
  for (int i = 0; i < pixels; i++)
    offsets[i] = i * stride + (i + skipped) / width * gap;
  const gint32 tap_offsets[] = {0, 5};
  const gboolean guard_end = g_rand_boolean(rand);
  g_autoptr(TestGuarded) input =
      random_bytes(rand, offsets[pixels - 1] + tap_offsets[taps - 1] + 4 * depth, guard_end);
  const gsize line = (gsize)64 * panel_vectors;
  g_autoptr(TestGuarded) panel = random_bytes(rand, (2 + taps * depth) * line, TRUE);
  for (gsize i = 0; i < line / 4; i++) {
    ((gint32 *)panel->data)[i] = g_rand_int_range(rand, -9999, 9999);
    ((float *)(panel->data + line))[i] = 3e-4f;
  }
  g_autoptr(TestGuarded) got = test_guarded_new((gsize)pixels * channels, guard_end);
  g_autoptr(TestGuarded) wanted = test_guarded_new(got->size, guard_end);
  TdlGemmArgs args = {.input = input->data,
                      .pixel_offsets = offsets,
                      .tap_offsets = tap_offsets,
                      .pixels = pixels,
                      .taps = taps,
                      .depth = depth,
                      .panel = panel->data,
                      .output = wanted->data,
                      .output_stride = channels,
                      .channels = channels,
                      .epilogue = &(TdlEpilogue){.zero = 128, .max = 255}};
  vectors->integers[2]->gemm[panel_vectors - 1].run(&args);

  const AmxShapes foreign = {.palette = 1, .bytes = {4}, .rows = {1}};
  __asm__ volatile("ldtilecfg %0" : : "m"(foreign));
  args.output = got->data;
  tiles->integers[2]->gemm[panel_vectors - 1].run(&args);
  g_assert_cmpint(present_shapes().rows[0], ==, AMX_ROWS);
  g_assert_cmpmem(got->data, got->size, wanted->data, wanted->size);
}

static void test_products(void) {
  if (skip_without_tiles())
    return;
  const TdlKernels tiles = tdl_kernels(TDL_ISA_AMX), vectors = tdl_kernels(TDL_ISA_AVX512_VNNI);
  g_autoptr(GRand) rand = g_rand_new_with_seed(1);
  for (int i = 0; i < (g_test_thorough() ? 5000 : 100); i++)
    check_product(rand, &tiles, &vectors);
}

static void test_release(void) {
  if (skip_without_tiles())
    return;
  g_unsetenv("TIDLINFER_CPU_ISA");
  g_assert_cmpint(tdl_isa_best(), ==, TDL_ISA_AMX);
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  const TdlType type = {TDL_U8, TDL_SHAPE(1, 64, 8, 8), {1, 0}};
  g_autoptr(GBytes) zeros = g_bytes_new_take(g_malloc0(4096), 4096);
  TdlValue *x = tdl_graph_add_input(graph, "x", &type);
  TdlValue *weights = tdl_graph_add_constant(
      graph, "weights", &(TdlType){TDL_I8, TDL_SHAPE(64, 64, 1, 1), {1, 0}}, zeros);
  const TdlConvAttrs conv = {{.stride = {1, 1}, .dilation = {1, 1}}, 1};
  tdl_graph_add_output(
      graph, "y",
      tdl_graph_add_node(
          graph,
          &(TdlNodeSpec){TDL_OP_CONV, {.conv = conv}, TDL_INPUTS(x, weights), .result = &type}));
  g_autoptr(TdlTensor) input = test_tensor_new(&type);
  for (guint gang = 1; gang <= 2; gang++) {
    amx_configure(1);
    g_autoptr(GPtrArray) outputs = test_run_graph(&tdl_cpu_backend, graph, &input, gang, NULL);
    g_assert_nonnull(outputs);
    g_assert_cmpint(present_shapes().palette, ==, 0);
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  has_tiles = run_apart(best_without, NOTHING) == TDL_ISA_AMX;
  /* The first two need a process that has not yet asked for the tiles. */
  g_test_add_func("/x86/detection", test_detection);
  g_test_add_func("/x86/faults", test_faults);
  g_test_add_func("/x86/products", test_products);
  g_test_add_func("/x86/release", test_release);
  return g_test_run();
}
