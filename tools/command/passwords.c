#include "passwords.h"

#include "files.h"

#include <gst/gst.h>
#include <stdio.h>
#include <string.h>

/* Matches the `user:password@` of a URI, with a group for each. People type '@' and '/' in
 * passwords unescaped, so only a port ends the search for the '@'. */
#define LOGIN_PATTERN "([^/:\\[]*):([^/]*|(?!\\d+/).*)@"
/* Matches the same, with a group for the user, where a later '@' follows what could be a whole host
 * with its login or port. `any` matches a character. */
#define AMBIGUOUS_PATTERN(any) "([^/:\\[]*):(?:" any "*@" any "*|\\d+)(?:/|\\?\\w+=)" any "*@"
/* Cameras also take it in the query, or in the path. */
#define PARAMETER_PATTERN \
  "([?&;/]\\w*(?:pass(?:word|wd|phrase)?|pwd|token|secret)=|_password=)[^&;\\s]*"
#define HEADER_PATTERN "(Authorization\\W.*?(?:Basic|Digest)).*"

enum { MAX_PASSWORD_BYTES = 4096 };

static GMutex lock;
static GPtrArray *hidden; /* Under lock; of char *. NULL until the log is taken over. */

static GRegex *compile(const char *pattern) {
  return g_regex_new(pattern, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
}

static char *replace_all(const char *text, const char *pattern, const char *replacement) {
  g_autoptr(GRegex) regex = compile(pattern);
  char *replaced = g_regex_replace(regex, text, -1, 0, replacement, 0, NULL);
  return replaced ? replaced : g_strdup("");
}

char *without_passwords(const char *text) {
  if (!strstr(text, ":/"))
    return g_strdup(text);
  g_autofree char *clear = replace_all(text, "(://?+)" AMBIGUOUS_PATTERN("\\S"), "\\1\\2@");
  g_autofree char *plain = replace_all(clear, "(://?+)" LOGIN_PATTERN, "\\1\\2@");
  return replace_all(plain, PARAMETER_PATTERN, "\\1");
}

char *input_without_password(const char *word) {
  g_autofree char *plain = without_passwords(word);
  return replace_all(plain, "^([^/:@]+):(?!/).*@", "\\1@");
}

gboolean address_check(const char *address, const char *subject, GError **error) {
  g_autoptr(GRegex) regex = compile("(?s)^[^/]*://" AMBIGUOUS_PATTERN("."));
  if (!g_regex_match(regex, address, 0, NULL))
    return TRUE;
  g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
              "%s is ambiguous, since an @ in it may or may not end a password; write each @ that "
              "does not as %%40, and a / in a password as %%2F",
              subject);
  return FALSE;
}

static char *unescape_group(const GMatchInfo *match, int group) {
  g_autofree char *typed = g_match_info_fetch(match, group);
  char *text = g_uri_unescape_string(typed, NULL);
  return text ? text : g_steal_pointer(&typed);
}

char *login_take(Login *login, const char *uri) {
  enum { SCHEME = 1, USER, PASSWORD, LONE_USER };
  g_autoptr(GRegex) regex =
      compile("^((?:https?|rtsp[a-z]*)://)(?:" LOGIN_PATTERN "|([^/:\\[]*)@)");
  g_autoptr(GMatchInfo) match = NULL;
  *login = (Login){0};
  if (!g_regex_match(regex, uri, 0, &match))
    return g_strdup(uri);
  gboolean has_password = g_match_info_get_match_count(match) <= LONE_USER;
  login->user = unescape_group(match, has_password ? USER : LONE_USER);
  login->password = has_password ? unescape_group(match, PASSWORD) : NULL;
  int host;
  g_match_info_fetch_pos(match, 0, NULL, &host);
  g_autofree char *scheme = g_match_info_fetch(match, SCHEME);
  return g_strconcat(scheme, uri + host, NULL);
}

void login_clear(Login *login) {
  g_clear_pointer(&login->user, g_free);
  g_clear_pointer(&login->password, g_free);
}

char *password_read(const char *path, GError **error) {
  g_autofree char *text = read_text(path, MAX_PASSWORD_BYTES, error);
  return text ? g_strndup(text, strcspn(text, "\r\n")) : NULL;
}

static char *without_secrets(const char *message) {
  g_autofree char *plain = without_passwords(message);
  g_autofree char *bare = replace_all(plain, PARAMETER_PATTERN, "\\1");
  g_autofree char *headless = replace_all(bare, HEADER_PATTERN, "\\1");
  GString *text = g_string_new(headless);
  g_mutex_lock(&lock);
  for (guint i = 0; i < hidden->len; i++)
    g_string_replace(text, hidden->pdata[i], "***", 0);
  g_mutex_unlock(&lock);
  return g_string_free(text, FALSE);
}

/* A dump of memory may hold a request, in pieces that no pattern would find. */
static void G_GNUC_NO_INSTRUMENT write_log(GstDebugCategory *category, GstDebugLevel level,
                                           const char *file, const char *function, int line,
                                           GObject *object, GstDebugMessage *message,
                                           gpointer stream) {
  if (level > gst_debug_category_get_threshold(category) || level >= GST_LEVEL_MEMDUMP)
    return;
  g_autofree char *whole =
      gst_debug_log_get_line(category, level, file, function, line, object, message);
  g_autofree char *text = without_secrets(whole);
  fputs(text, stream);
  fflush(stream);
}

/* GStreamer has opened GST_DEBUG_FILE, but does not share it. */
static FILE *open_log(void) {
  const char *path = g_getenv("GST_DEBUG_FILE");
  FILE *file = path && *path && strcmp(path, "-") != 0 ? fopen(path, "ae") : NULL;
  return file ? file : stderr;
}

void password_hide_from_log(const char *password) {
  g_mutex_lock(&lock);
  gboolean is_first = !hidden;
  if (is_first)
    hidden = g_ptr_array_new();
  if (password && *password &&
      !g_ptr_array_find_with_equal_func(hidden, password, g_str_equal, NULL))
    g_ptr_array_add(hidden, g_strdup(password));
  g_mutex_unlock(&lock);
  if (is_first && gst_debug_remove_log_function(gst_debug_log_default) > 0)
    gst_debug_add_log_function(write_log, open_log(), NULL);
}
