/* The opening test. A kernel cannot say how it was built, skips an instruction that it does not
 * know, and rounds sizes down, all in silence. So one product with a known result comes first. */
#include <string.h>

#include "backend/gemx/card.h"

#define MARKER 0xa5

typedef enum { RIGHT, WRONG, SKIPPED } Outcome;

typedef struct {
  TdlGemxChannel *channel;
  TdlGemxDialect dialect;
  TdlGemxProduct product;
} Test;

/* An odd number of blocks, which a kernel with larger ones would cut short. It is not small,
 * since less than one block would hang such a kernel. */
static guint32 test_size(guint block) {
  return ((TDL_GEMX_USUAL_BLOCK + block - 1) / block | 1) * block;
}

static int a_at(gsize row, gsize k) {
  return (int)((row * 131 + k * 31) % 4001) - 2000;
}

/* Each column of B has two weights: one of its own, and one in the last row. */
static int b_at(const TdlGemxProduct *product, gsize k, gsize column) {
  return k == product->k - 1 ? 700 : k == column % (product->k - 1) ? -900 : 0;
}

static int x_at(gsize row, gsize column) {
  return (int)((row * 7 + column * 13) % 101) * 5000;
}

static int c_at(const TdlGemxProduct *product, gsize row, gsize column) {
  const gsize own = column % (product->k - 1), last = product->k - 1;
  const gint64 sum = a_at(row, own) * b_at(product, own, column) +
                     a_at(row, last) * b_at(product, last, column) +
                     x_at(product->x.pitch > 0 ? row : 0, column);
  const int value = (int)(sum * product->scale.factor >> product->scale.shift);
  return product->fcn && value < 0 ? value * product->slope.factor >> product->slope.shift : value;
}

static void write_operands(const TdlGemxProduct *product, guint8 *memory) {
  gint16 *a = tdl_gemx_at(memory, product->a), *b = tdl_gemx_at(memory, product->b);
  gint32 *x = tdl_gemx_at(memory, product->x);
  for (gsize i = 0; i < (gsize)product->m * product->k; i++)
    a[i] = (gint16)a_at(i / product->k, i % product->k);
  for (gsize i = 0; i < (gsize)product->k * product->n; i++)
    b[i] = (gint16)b_at(product, i / product->n, i % product->n);
  for (gsize i = 0; i < (gsize)product->m * product->n; i++)
    x[i] = x_at(i / product->n, i % product->n);
}

static gboolean try_product(Test *test, Outcome *outcome, GError **error) {
  const TdlGemxProduct *product = &test->product;
  const gsize count = (gsize)product->m * product->n, bytes = count * sizeof(gint16);
  gint16 *c = memset(tdl_gemx_at(test->channel->memory, product->c), MARKER, bytes);
  const gint16 marker = c[0];
  if (!tdl_gemx_channel_send(test->channel, product->c.page, bytes, error) ||
      !tdl_gemx_channel_launch(test->channel, product, 1, &test->dialect, error) ||
      !tdl_gemx_channel_fetch(test->channel, product->c.page, bytes, error))
    return FALSE;
  gsize right = 0, untouched = 0;
  for (gsize i = 0; i < count; i++) {
    right += c[i] == c_at(product, i / product->n, i % product->n);
    untouched += c[i] == marker;
  }
  *outcome = right == count ? RIGHT : untouched == count ? SKIPPED : WRONG;
  return TRUE;
}

/* The claimed engine goes first, since the vendor's simulation stops at one that it lacks. */
static gboolean find_engine(Test *test, GError **error) {
  Outcome outcome;
  if (!try_product(test, &outcome, error))
    return FALSE;
  if (outcome == SKIPPED) {
    test->product.fcn = !test->product.fcn;
    if (!try_product(test, &outcome, error))
      return FALSE;
  }
  if (outcome != RIGHT)
    g_set_error_literal(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                        outcome == SKIPPED
                            ? "the kernel has neither the GEMM nor the FCN engine"
                            : "the kernel got a test product wrong; is config_info.dat this "
                              "image's own?");
  return outcome == RIGHT;
}

gboolean tdl_gemx_opening_test(TdlGemxKernel *kernel, GError **error) {
  TdlGemxBuild *build = &kernel->build;
  const guint32 m = test_size(build->block_m), k = test_size(build->block_k),
                n = test_size(build->block_n);
  Test test = {
      .product = {build->fcn, .m = m, .k = k, .n = n, .scale = {181, 15}, .slope = {13, 7}}};
  guint64 pages = TDL_GEMX_FIRST_DATA_PAGE;
  test.product.a = tdl_gemx_place(&pages, m, k, sizeof(gint16));
  test.product.b = tdl_gemx_place(&pages, k, n, sizeof(gint16));
  test.product.c = tdl_gemx_place(&pages, m, n, sizeof(gint16));
  test.product.x = tdl_gemx_place(&pages, m, n, sizeof(gint32));
  g_autoptr(TdlGemxChannel) channel = test.channel = tdl_gemx_channel_new(kernel, pages, error);
  if (channel == NULL)
    return FALSE;
  write_operands(&test.product, channel->memory);
  /* A launch of nothing gives the dialect. */
  if (!tdl_gemx_channel_migrate(channel, error) ||
      !tdl_gemx_channel_launch(channel, NULL, 0, &test.dialect, error) ||
      !find_engine(&test, error))
    return FALSE;

  Outcome outcome;
  test.product.x.pitch = 0;
  if (!try_product(&test, &outcome, error))
    return FALSE;
  kernel->dialect = test.dialect;
  build->fcn = test.product.fcn;
  build->repeats_rows = outcome == RIGHT;
  return TRUE;
}
