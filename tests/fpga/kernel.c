/* The emulator's engine and our encoder, against images from a simulation of Xilinx's kernel. */
#include <string.h>

#include "backend/gemx/instruction.h"
#include "emulators/gemx/engine.h"
#include "support/data.h"

enum { NAME, DIALECT, BLOCK_M, BLOCK_K, BLOCK_N, KEEP_MAC_BITS, BYTES, MATRIX_OPS };
#define N_GOLDEN 19
#define PAGES 8

static int number(const char *text) {
  return (int)g_ascii_strtoll(text, NULL, 10);
}

static GByteArray *read_image(const char *name, const char *when) {
  g_autofree char *path = test_data_path("gemx/%s.%s.bin", name, when);
  return g_bytes_unref_to_array(test_read_file(path));
}

static void for_each_golden(void (*check)(char **columns)) {
  g_autofree char *path = test_data_path("gemx/index.tsv"), *index = NULL;
  if (path == NULL)
    return;
  g_assert_true(g_file_get_contents(path, &index, NULL, NULL));
  g_auto(GStrv) lines = g_strsplit(g_strchomp(index), "\n", -1);
  g_assert_cmpuint(g_strv_length(lines), ==, 1 + N_GOLDEN);
  for (char **line = lines + 1; *line != NULL; line++) {
    g_auto(GStrv) columns = g_strsplit(*line, "\t", -1);
    g_test_message("%s", columns[NAME]);
    check(columns);
  }
}

static void check_engine(char **columns) {
  const GemxBuild build = {number(columns[DIALECT]),
                           number(columns[BLOCK_M]),
                           number(columns[BLOCK_K]),
                           number(columns[BLOCK_N]),
                           .has_gemm = TRUE,
                           .has_fcn = TRUE,
                           .keeps_mac_bits = number(columns[KEEP_MAC_BITS]),
                           .repeats_rows = TRUE};
  g_autoptr(GByteArray) memory = read_image(columns[NAME], "before");
  g_autoptr(GByteArray) after = read_image(columns[NAME], "after");
  const GemxReport report = gemx_run(&build, memory->data, memory->len);
  for (gsize slot = 0; slot < GEMX_SLOTS; slot++) {
    const gsize cycles = GEMX_PAGE + slot * GEMX_SLOT_BYTES + 4;
    memcpy(memory->data + cycles, after->data + cycles, 2 * sizeof(guint64));
  }
  g_assert_cmpmem(memory->data, memory->len, after->data, after->len);
  g_assert_cmpuint(report.products, ==, number(columns[MATRIX_OPS]));
  g_assert_true(report.wraps > 0 || strstr(columns[NAME], "wrap") == NULL);
  g_assert_cmpint(report.complaint[0] != '\0', ==,
                  strstr(columns[NAME], "ragged") || strstr(columns[NAME], "sixteen"));

  TdlGemxDialect dialect;
  g_assert_true(tdl_gemx_read_records(after->data + GEMX_PAGE, &dialect));
  g_assert_cmpuint(dialect, ==, build.dialect);
}

static TdlGemxProduct read_product(const guint32 *words) {
  return (TdlGemxProduct){.fcn = words[0] != 2,
                          .a = {words[1], words[8]},
                          .b = {words[2], words[9]},
                          .c = {words[3], words[10]},
                          .x = {words[4], words[11]},
                          .m = words[5],
                          .k = words[6],
                          .n = words[7],
                          .scale = {(int)(words[12] / 256), (int)(words[12] % 256)},
                          .slope = {(gint16)words[13] >> 6, (int)(words[13] % 64)}};
}

static void check_encoder(char **columns) {
  g_autoptr(GByteArray) image = read_image(columns[NAME], "before");
  int products = 0;
  for (gsize slot = 0; slot < GEMX_SLOTS; slot++) {
    guint32 words[GEMX_SLOT_BYTES / sizeof(guint32)];
    guint8 encoded[GEMX_SLOT_BYTES];
    memcpy(words, image->data + slot * GEMX_SLOT_BYTES, sizeof words);
    if (words[0] == 0)
      continue;
    /* One image has junk in the byte that the kernel ignores. */
    words[12] &= 0xffffff;
    const TdlGemxProduct product = read_product(words);
    tdl_gemx_encode(&product, number(columns[DIALECT]), encoded);
    g_assert_cmpmem(encoded, sizeof encoded, words, sizeof words);
    products++;
  }
  g_assert_cmpint(products, ==, number(columns[MATRIX_OPS]));
}

static void test_golden_engine(void) {
  for_each_golden(check_engine);
}

static void test_golden_encoder(void) {
  for_each_golden(check_encoder);
}

static const GemxBuild small_build = {8, 32, 64, 32, TRUE, TRUE, TRUE, TRUE};
static const TdlGemxProduct sound = {TRUE, {2, 64}, {3, 32}, {4, 32},   {5, 32},
                                     32,   64,      32,      {181, 12}, {13, 7}};

static void test_encoding(void) {
  static const guint32 words[16] = {7, 2, 3, 4, 5, 32, 64, 32, 64, 32, 32, 32, 0xb50c, 0x0347};
  guint8 slot[GEMX_SLOT_BYTES];
  tdl_gemx_encode(&sound, TDL_GEMX_DIALECT_7, slot);
  g_assert_cmpmem(slot, sizeof slot, words, sizeof words);
}

/* The first element of C is -83 * 124 + `bias`, scaled. */
static GemxReport run_product(const TdlGemxProduct *product, gint32 bias, gint16 *result) {
  g_autofree guint8 *memory = g_malloc0(PAGES * GEMX_PAGE);
  *(gint16 *)tdl_gemx_at(memory, sound.a) = -83;
  *(gint16 *)tdl_gemx_at(memory, sound.b) = 124;
  *(gint32 *)tdl_gemx_at(memory, sound.x) = bias;
  memset(memory + (PAGES - 1) * GEMX_PAGE, 0xa5, GEMX_PAGE);
  tdl_gemx_encode(product, TDL_GEMX_DIALECT_8, memory);
  const GemxReport report = gemx_run(&small_build, memory, PAGES * GEMX_PAGE);
  *result = *(gint16 *)tdl_gemx_at(memory, sound.c);
  return report;
}

static void test_arithmetic(void) {
  TdlGemxProduct product = sound;
  gint16 result;
  g_assert_cmpuint(run_product(&product, -16821, &result).wraps, ==, 0);
  g_assert_cmpint(result, ==, -122);
  product.fcn = FALSE;
  g_assert_true(run_product(&product, -16821, &result).complaint[0] == '\0');
  g_assert_cmpint(result, ==, -1199);
  product.scale = TDL_GEMX_ONE;
  g_assert_cmpuint(run_product(&product, 10292 + 32768, &result).wraps, ==, 1);
  g_assert_cmpint(result, ==, -32768);
}

static void test_complaints(void) {
  static const struct {
    gsize field;
    guint32 value;
    const char *complaint;
  } cases[] = {
      {offsetof(TdlGemxProduct, m), 33, "M is no multiple of 32"},
      {offsetof(TdlGemxProduct, k), 96, "K is no multiple of 64"},
      {offsetof(TdlGemxProduct, n), 0, "a size is less than a block, which hangs the kernel"},
      {offsetof(TdlGemxProduct, a.pitch), 65, "a pitch is no multiple of 32"},
      {offsetof(TdlGemxProduct, a.pitch), 32, "the rows of A overlap"},
      {offsetof(TdlGemxProduct, b.page), PAGES, "B is outside the data pages"},
      {offsetof(TdlGemxProduct, c.page), 1, "C is outside the data pages"},
      {offsetof(TdlGemxProduct, c.page), 5, "C overlaps X"},
      {offsetof(TdlGemxProduct, b.page), PAGES - 1, "B was never moved to the card"},
      {offsetof(TdlGemxProduct, slope.shift), 32, "the slope's shift is above 31"},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
    TdlGemxProduct product = sound;
    gint16 result;
    G_STRUCT_MEMBER(guint32, &product, cases[i].field) = cases[i].value;
    const GemxReport report = run_product(&product, 0, &result);
    g_assert_cmpstr(report.complaint + strlen("slot 0: "), ==, cases[i].complaint);
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/fpga/kernel/golden-engine", test_golden_engine);
  g_test_add_func("/fpga/kernel/golden-encoder", test_golden_encoder);
  g_test_add_func("/fpga/kernel/encoding", test_encoding);
  g_test_add_func("/fpga/kernel/arithmetic", test_arithmetic);
  g_test_add_func("/fpga/kernel/complaints", test_complaints);
  return g_test_run();
}
