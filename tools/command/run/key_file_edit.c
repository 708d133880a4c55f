#include "run/key_file_edit.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define END_OF_DOS_TEXT "\x1A"

static gboolean is_heading_of(char *line, const char *group) {
  if (!g_str_has_suffix(line, "]"))
    return FALSE;
  line[strlen(line) - 1] = '\0';
  return strcmp(g_strstrip(line + 1), group) == 0;
}

static gboolean sets_key(char *line, const char *key) {
  char *equals = strchr(line, '=');
  if (equals)
    *equals = '\0';
  return equals && g_ascii_strcasecmp(g_strdelimit(g_strchomp(line), "_", '-'), key) == 0;
}

static char *splice(const char *text, const char *from, const char *to, const char *insert) {
  return g_strdup_printf("%.*s%s%s", (int)(from - text), text, insert, to);
}

static const char *find_line_break(const char *text) {
  const char *first = text + strcspn(text, "\r\n");
  return *first != '\r' ? "\n" : first[1] == '\n' ? "\r\n" : "\r";
}

char *key_file_edit(const char *text, const char *group, const char *key, const char *value) {
  const char *limit = text + strlen(text) - g_str_has_suffix(text, END_OF_DOS_TEXT);
  const char *start =
      text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
  const char *group_end = NULL;
  for (const char *end; start < limit; start = end + 1) {
    end = start + strcspn(start, "\r\n");
    end = MIN(end, limit);
    g_autofree char *line = g_strndup(start, (gsize)(end - start));
    g_strstrip(line);
    if (*line == '[' && group_end)
      break;
    if (*line == '[' && is_heading_of(line, group)) {
      group_end = end;
    } else if (group_end && *line && !strchr("#;", *line)) {
      group_end = end;
      if (sets_key(line, key)) {
        const char *old = strchr(start, '=') + 1;
        return splice(text, old + strspn(old, " \t"), end, value);
      }
    }
  }
  g_autofree char *added = g_strconcat(find_line_break(text), key, "=", value, NULL);
  return group_end ? splice(text, group_end, group_end, added) : NULL;
}
