#include "backend/gemx/image.h"

#include <string.h>

#include "backend/gemx/instruction.h"
#include "base/file.h"

/* Of XRT's struct axlf. */
#define XCLBIN_MAGIC "xclbin2"
#define XCLBIN_LENGTH_AT 304
#define XCLBIN_BOARD_AT 352
#define XCLBIN_BOARD_BYTES 64
#define XCLBIN_HEADER_BYTES 496
#define LONGEST_VALUE 40
#define LARGEST_XCLBIN ((gsize)1 << 30)
#define LARGEST_CONFIG ((gsize)1 << 20)
/* The int16 elements in a word of device memory. */
#define WORD_ELEMENTS 32

#define FAIL(error, ...) \
  (g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, __VA_ARGS__), FALSE)

static gboolean check_header(const guint8 *data, gsize size, GError **error) {
  if (size < sizeof XCLBIN_MAGIC || memcmp(data, XCLBIN_MAGIC, sizeof XCLBIN_MAGIC) != 0)
    return FAIL(error, "it is no xclbin: it does not start with \"" XCLBIN_MAGIC "\"");
  guint64 length = G_MAXUINT64;
  if (size >= XCLBIN_HEADER_BYTES)
    memcpy(&length, data + XCLBIN_LENGTH_AT, sizeof length);
  length = GUINT64_FROM_LE(length);
  /* A signature may follow. */
  if (length > size || length < XCLBIN_HEADER_BYTES)
    return FAIL(error, "it is cut short or damaged; copy it again");
  return TRUE;
}

char *tdl_gemx_check_xclbin(GBytes *xclbin, GError **error) {
  gsize size;
  const char *data = g_bytes_get_data(xclbin, &size);
  if (!check_header((const guint8 *)data, size, error))
    return NULL;
  g_autofree char *board = g_strndup(data + XCLBIN_BOARD_AT, XCLBIN_BOARD_BYTES);
  return g_utf8_make_valid(board, -1);
}

/* From each KEY=value, without "GEMX_". White space of any kind lies between them. */
static GHashTable *split_config(GBytes *config) {
  gsize size;
  const char *data = g_bytes_get_data(config, &size);
  g_autofree char *text = g_utf8_make_valid(size > 0 ? data : "", (gssize)size);
  GHashTable *values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  for (const char *key = text; (key = strstr(key, "GEMX_")) != NULL;) {
    key += strlen("GEMX_");
    const char *end = key + strcspn(key, "= \t\r\n"), *value = end + strspn(end, " \t");
    if (*value == '=') {
      value += 1 + strspn(value + 1, " \t");
      const gsize length = strcspn(value, " \t\r\n");
      g_hash_table_replace(values, g_strndup(key, end - key),
                           g_utf8_make_valid(value, (gssize)MIN(length, LONGEST_VALUE)));
      end = value + length;
    }
    key = end;
  }
  return values;
}

/* `number` keeps its value if the key is absent and not `needed`. */
static gboolean read_number(GHashTable *values, const char *key, gboolean needed, guint least,
                            guint most, guint *number, GError **error) {
  const char *text = g_hash_table_lookup(values, key);
  guint64 parsed;
  if (text == NULL)
    return !needed || FAIL(error, "it lacks GEMX_%s", key);
  if (!g_ascii_string_to_unsigned(text, 10, least, most, &parsed, NULL))
    return least == most ? FAIL(error, "GEMX_%s is \"%s\", and must be %u", key, text, least)
                         : FAIL(error, "GEMX_%s is \"%s\", and must be from %u to %u", key, text,
                                least, most);
  *number = (guint)parsed;
  return TRUE;
}

static gboolean check_number(GHashTable *values, const char *key, guint wanted, GError **error) {
  return read_number(values, key, FALSE, wanted, wanted, &wanted, error);
}

static gboolean read_block(GHashTable *values, const char *key, guint *block, GError **error) {
  guint words = 0;
  if (!read_number(values, key, TRUE, 1, TDL_GEMX_LARGEST_BLOCK / WORD_ELEMENTS, &words, error))
    return FALSE;
  *block = words * WORD_ELEMENTS;
  return TRUE;
}

static gboolean check_arithmetic(GHashTable *values, GError **error) {
  const char *type = g_hash_table_lookup(values, "dataType");
  const char *bias_type = g_hash_table_lookup(values, "XdataType");
  guint keeps_bits = 0, bits = 48;
  if (type == NULL)
    return FAIL(error, "it lacks GEMX_dataType");
  if (!g_str_equal(type, "short") && !g_str_equal(type, "int16_t"))
    return FAIL(error, "the image computes in %s; use one built with GEMX_dataType=short", type);
  if (bias_type != NULL && !g_str_equal(bias_type, "int32_t") && !g_str_equal(bias_type, "int"))
    return FAIL(error, "the image's bias is %s; use one built with GEMX_XdataType=int32_t",
                bias_type);
  if (!read_number(values, "keepMacBits", FALSE, 0, 1, &keeps_bits, error))
    return FALSE;
  if (!keeps_bits)
    return FAIL(error, "the image sums in 16 bits, which is too few for a network; use one built "
                       "with GEMX_keepMacBits=1");
  return read_number(values, "macBits", FALSE, 48, 64, &bits, error);
}

gboolean tdl_gemx_parse_config(GBytes *config, TdlGemxBuild *build, guint *kernels,
                               GError **error) {
  g_autoptr(GHashTable) values = split_config(config);
  guint gemm = 1, fcn = 0;
  *build = (TdlGemxBuild){0};
  *kernels = 1;
  if (!check_arithmetic(values, error) || !check_number(values, "ddrWidth", WORD_ELEMENTS, error) ||
      !check_number(values, "XddrWidth", WORD_ELEMENTS / 2, error) ||
      !check_number(values, "numInstr", TDL_GEMX_SLOTS, error) ||
      !read_block(values, "gemmMBlocks", &build->block_m, error) ||
      !read_block(values, "gemmKBlocks", &build->block_k, error) ||
      !read_block(values, "gemmNBlocks", &build->block_n, error) ||
      !read_number(values, "numKernels", FALSE, 1, TDL_GEMX_MOST_KERNELS, kernels, error) ||
      !read_number(values, "runGemm", FALSE, 0, 1, &gemm, error) ||
      !read_number(values, "runFcn", FALSE, 0, 1, &fcn, error))
    return FALSE;
  /* Older files do not mention FCN even where it is the only engine. */
  if (!gemm && !fcn && g_hash_table_contains(values, "runFcn"))
    return FAIL(error, "the image has neither the GEMM nor the FCN engine");
  build->fcn = fcn || !gemm;
  return TRUE;
}

static GBytes *read_file(const char *path, gsize most, GError **error) {
  g_autoptr(GError) cause = NULL;
  GBytes *bytes = tdl_read_file(path, most, &cause);
  if (bytes == NULL)
    g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE, cause->message);
  return bytes;
}

TdlGemxImage *tdl_gemx_image_read(const char *xclbin_path, GError **error) {
  g_autoptr(TdlGemxImage) image = g_new0(TdlGemxImage, 1);
  g_autofree char *name = g_filename_display_name(xclbin_path);
  image->xclbin = read_file(xclbin_path, LARGEST_XCLBIN, error);
  if (image->xclbin == NULL || !(image->board = tdl_gemx_check_xclbin(image->xclbin, error))) {
    g_prefix_error(error, "%s: ", name);
    return NULL;
  }
  g_autofree char *folder = g_path_get_dirname(xclbin_path);
  g_autofree char *config_path = g_build_filename(folder, "config_info.dat", NULL);
  g_autoptr(GBytes) config = read_file(config_path, LARGEST_CONFIG, error);
  if (config == NULL || !tdl_gemx_parse_config(config, &image->build, &image->kernels, error)) {
    g_prefix_error(error, "the config_info.dat that belongs beside %s: ", name);
    return NULL;
  }
  return g_steal_pointer(&image);
}

void tdl_gemx_image_free(TdlGemxImage *image) {
  g_clear_pointer(&image->xclbin, g_bytes_unref);
  g_free(image->board);
  g_free(image);
}
