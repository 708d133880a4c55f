#include "web/request.h"

#include <string.h>

#define BYTES "bytes="

enum { MAX_DIGITS = 18 };

/* Advances `*at`. Returns -1 if there is no number. */
static gint64 read_number(const char **at) {
  const gsize digits = strspn(*at, G_CSET_DIGITS);
  const gint64 number = digits > 0 && digits <= MAX_DIGITS ? g_ascii_strtoll(*at, NULL, 10) : -1;
  *at += number < 0 ? 0 : digits;
  return number;
}

gboolean request_match_path(const char *path, const char *pattern, gint64 *numbers) {
  for (; *pattern; pattern++) {
    if (*pattern == '#' ? (*numbers++ = read_number(&path)) < 0 : *path++ != *pattern)
      return FALSE;
  }
  return !*path;
}

gboolean request_read_range(const char *header, gsize size, gsize *start, gsize *length) {
  if (!header || !g_str_has_prefix(header, BYTES))
    return FALSE;
  const char *at = header + strlen(BYTES);
  gint64 first = read_number(&at);
  if (*at++ != '-')
    return FALSE;
  gint64 last = read_number(&at);
  const gint64 end = (gint64)size - 1;
  if (first < 0) {
    first = MAX(end + 1 - last, 0);
    last = end;
  }
  last = last < 0 ? end : MIN(last, end);
  if (*at || first > last)
    return FALSE;
  *start = (gsize)first;
  *length = (gsize)(last - first + 1);
  return TRUE;
}

char *request_read_line(const char *body, gsize size) {
  if (size > 0 && !g_utf8_validate(body, (gssize)size, NULL))
    return NULL;
  for (gsize i = 0; i < size; i++) {
    if (g_ascii_iscntrl(body[i]) && body[i] != '\t')
      return NULL;
  }
  char *line = g_strndup(size > 0 ? body : "", size);
  return g_strstrip(line);
}
