/* The text is written directly. json-glib 1.6 takes eight times as long for a label, allocates for
 * every number, gives it 17 digits, and writes NaN and a raw U+001F, which JSON forbids. */
#include "base/json.h"

#include <math.h>

void tdl_json_unsigned(GString *text, guint64 value) {
  char digits[20], *end = digits + sizeof digits, *first = end;
  do
    *--first = (char)('0' + value % 10);
  while (value /= 10);
  g_string_append_len(text, first, end - first);
}

void tdl_json_real(GString *text, float value, int decimals) {
  if (!isfinite(value)) {
    g_string_append(text, "null");
    return;
  }
  if (fabsf(value) >= 1e12f) {
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append(text, g_ascii_formatd(digits, sizeof digits, "%.6e", value));
    return;
  }
  guint one = 10; /* There is always a decimal. */
  while (--decimals > 0)
    one *= 10;
  const guint64 scaled = llrint(fabs((double)value) * one);
  if (value < 0 && scaled > 0)
    g_string_append_c(text, '-');
  tdl_json_unsigned(text, scaled / one);
  g_string_append_c(text, '.');
  guint fraction = scaled % one;
  do {
    one /= 10;
    g_string_append_c(text, (char)('0' + fraction / one));
    fraction %= one;
  } while (fraction > 0 && one > 1);
}

void tdl_json_time(GString *text, GDateTime *time) {
  g_autofree char *second = g_date_time_format(time, "%Y-%m-%dT%H:%M:%S");
  g_string_append_printf(text, "\"%s.%03dZ\"", second, g_date_time_get_microsecond(time) / 1000);
}

/* Readers that split text into lines also split at some of these. */
static gboolean is_control(gunichar c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x2028 || c == 0x2029;
}

void tdl_json_string(GString *text, const char *string) {
  g_autofree char *repaired =
      g_utf8_validate(string, -1, NULL) ? NULL : g_utf8_make_valid(string, -1);
  g_string_append_c(text, '"');
  for (const char *at = repaired ? repaired : string; *at; at = g_utf8_next_char(at)) {
    const gunichar c = g_utf8_get_char(at);
    if (c == '"' || c == '\\')
      g_string_append_c(text, '\\');
    if (is_control(c))
      g_string_append_printf(text, "\\u%04x", c);
    else
      g_string_append_len(text, at, g_utf8_next_char(at) - at);
  }
  g_string_append_c(text, '"');
}

void tdl_json_next(GString *text) {
  const char last = text->str[text->len - 1];
  if (last != '[' && last != '{')
    g_string_append_c(text, ',');
}

void tdl_json_open(GString *text, char bracket) {
  tdl_json_next(text);
  g_string_append_c(text, bracket);
}

GString *tdl_json_key(GString *text, const char *name) {
  tdl_json_open(text, '"');
  g_string_append(text, name);
  return g_string_append(text, "\":");
}
