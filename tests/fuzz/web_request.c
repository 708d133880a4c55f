/* What `run --web` reads of a request. An input is its path and five headers, a line each, and then
 * its body. */
#include "fuzz.h"
#include "web/access.h"
#include "web/request.h"

#include <string.h>

enum { PATH, HOST, ORIGIN, FETCH_SITE, AUTHORIZATION, RANGE, N_PARTS };

void fuzz_add_seeds(GPtrArray *seeds) {
  static const char *const texts[] = {
      "/api/cameras/0/captures/12.mp4\n[::1]:80\nhttp://[::1]:80\nnone\nBasic "
      "bWU6cHc=\nbytes=1-4\n",
      "/\nshop.test\nhttps://shop.test\nsame-origin\nbasic Og==\nbytes=-9\ntill: 0,0 1,0 1,1",
      "/metrics\n127.0.0.1:8080\n\n\n\nbytes=7-\n",
  };
  for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
    fuzz_add_text(seeds, texts[i]);
}

static void check_access(char **parts) {
  const Credentials request = {
      "client", FALSE, parts[HOST], parts[ORIGIN], parts[FETCH_SITE], parts[AUTHORIZATION]};
  Access *access = access_new("127.0.0.1", "shop.test", "a password that no input has");
  guint status = 0;
  g_assert_nonnull(access_check(access, &request, 0, &status));
  g_assert_true(status == 401 || status == 403);
  access_free(access);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *at = size ? (const char *)data : "", *end = at + size;
  char *parts[N_PARTS];
  for (int i = 0; i < N_PARTS; i++) {
    const char *line_end = memchr(at, '\n', (size_t)(end - at));
    parts[i] = line_end && line_end > at ? g_strndup(at, (gsize)(line_end - at)) : NULL;
    at = line_end ? line_end + 1 : at;
  }
  check_access(parts);

  gint64 numbers[2];
  if (parts[PATH] && request_match_path(parts[PATH], "/api/cameras/#/captures/#.mp4", numbers))
    g_assert_true(numbers[0] >= 0 && numbers[1] >= 0);
  for (gsize whole = 0, start, length; whole < 12; whole++) {
    if (request_read_range(parts[RANGE], whole, &start, &length))
      g_assert_true(start < whole && length > 0 && length <= whole - start);
  }
  g_autofree char *line = request_read_line(at, (gsize)(end - at));
  g_assert_true(!line || (g_utf8_validate(line, -1, NULL) && !strpbrk(line, "\r\n")));

  for (int i = 0; i < N_PARTS; i++)
    g_free(parts[i]);
  return 0;
}
