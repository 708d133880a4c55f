#include "web/history.h"

#include <sqlite3.h>
#include <string.h>

/* The first column of each list is the source. */
#define COUNTS                                                                              \
  "SELECT source, name, type, label, (strftime('%s', time) - ?1) / 3600 AS hour, "          \
  "count(*) AS count FROM events WHERE time >= strftime('%Y-%m-%dT%H:%M:%S', ?1, "          \
  "'unixepoch') AND time < strftime('%Y-%m-%dT%H:%M:%S', ?1 + ?2 * 3600, 'unixepoch') AND " \
  "type IN ('in', 'out', 'enter') GROUP BY hour, source, name, type, label"
/* The limits bound the search for a camera that has no events. */
#define EVENTS                                                                                   \
  "SELECT source, id, time, type, name, label, dwell, count FROM events ORDER BY id DESC LIMIT " \
  "50000"
#define CAPTURES                                                                           \
  "SELECT source, id, time, type, name, label, snapshot, clip, clip_offset FROM captures " \
  "ORDER BY id DESC LIMIT 50000"
#define LAST_CAPTURE "SELECT max(id), max(time) FROM captures"
#define CAPTURE "SELECT snapshot, clip, time FROM captures WHERE id = ?1 AND source = ?2"

enum { BUSY_TIMEOUT_MS = 200, MAX_LISTED = 24 };

typedef sqlite3_stmt Statement;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Statement, sqlite3_finalize)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close)

typedef struct {
  const char *key, *sql;
  gint64 values[2];
  guint most; /* From each database. */
  gboolean is_of_captures;
} Query;

/* The file may be replaced at any time, so it is opened for each request. Errors show later. */
static sqlite3 *open_database(const char *path) {
  sqlite3 *database = NULL;
  sqlite3_open_v2(path, &database, SQLITE_OPEN_READONLY, NULL);
  sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS);
  return database;
}

static const char *get_text(Statement *row, int column) {
  const char *text = (const char *)sqlite3_column_text(row, column);
  return text ? text : "";
}

static gboolean fail_to_read(const char *path, sqlite3 *database, GError **error) {
  g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "cannot read %s: %s", path,
              sqlite3_errmsg(database));
  return FALSE;
}

gboolean history_hide_old_captures(Camera *camera, GError **error) {
  const char *path = camera->input->database;
  if (!path)
    return TRUE;
  g_autoptr(sqlite3) database = open_database(path);
  g_autoptr(Statement) row = NULL;
  if (sqlite3_prepare_v2(database, LAST_CAPTURE, -1, &row, NULL) != SQLITE_OK ||
      sqlite3_step(row) != SQLITE_ROW)
    return fail_to_read(path, database, error);
  camera->last_old_id = sqlite3_column_int64(row, 0);
  camera->last_old_time = g_strdup(get_text(row, 1));
  return TRUE;
}

/* The clock may have been set back, and ids start again in a database that was deleted. */
static gboolean may_show_capture(const Camera *camera, gint64 id, const char *time) {
  return camera->input->options->events &&
         (id > camera->last_old_id || g_strcmp0(time, camera->last_old_time) > 0);
}

/* The page learns whether a file is there, and not where. */
static JsonObject *describe_row(Statement *row) {
  JsonObject *object = json_object_new();
  for (int i = 0; i < sqlite3_column_count(row); i++) {
    const char *name = sqlite3_column_name(row, i);
    const int type = sqlite3_column_type(row, i);
    if (strcmp(name, "snapshot") == 0 || strcmp(name, "clip") == 0)
      json_object_set_boolean_member(object, name,
                                     g_file_test(get_text(row, i), G_FILE_TEST_IS_REGULAR));
    else if (type == SQLITE_INTEGER)
      json_object_set_int_member(object, name, sqlite3_column_int64(row, i));
    else if (type == SQLITE_FLOAT)
      json_object_set_double_member(object, name, sqlite3_column_double(row, i));
    else if (type == SQLITE_TEXT)
      json_object_set_string_member(object, name, get_text(row, i));
  }
  return object;
}

static gboolean add_rows(JsonArray *rows, const char *path, GHashTable *sources, const Query *query,
                         GError **error) {
  g_autoptr(sqlite3) database = open_database(path);
  g_autoptr(Statement) row = NULL;
  int status = sqlite3_prepare_v2(database, query->sql, -1, &row, NULL);
  if (status == SQLITE_OK) {
    for (int i = 0; i < sqlite3_bind_parameter_count(row); i++)
      sqlite3_bind_int64(row, i + 1, query->values[i]);
    for (guint n = 0; n < query->most && (status = sqlite3_step(row)) == SQLITE_ROW;) {
      const Camera *camera = g_hash_table_lookup(sources, get_text(row, 0));
      if (camera && (!query->is_of_captures ||
                     may_show_capture(camera, sqlite3_column_int64(row, 1), get_text(row, 2)))) {
        json_array_add_object_element(rows, describe_row(row));
        n++;
      }
    }
  }
  return status == SQLITE_ROW || status == SQLITE_DONE || fail_to_read(path, database, error);
}

/* Cameras often share a database, which is then read once. */
static gboolean add_query(JsonObject *answer, const GPtrArray *cameras, const Query *query,
                          GError **error) {
  JsonArray *rows = json_array_new();
  json_object_set_array_member(answer, query->key, rows);
  g_autoptr(GHashTable) done = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < cameras->len; i++) {
    const char *path = ((const Camera *)cameras->pdata[i])->input->database;
    if (!path || !g_hash_table_add(done, (gpointer)path))
      continue;
    g_autoptr(GHashTable) sources = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint j = i; j < cameras->len; j++) {
      const Camera *camera = cameras->pdata[j];
      if (g_strcmp0(camera->input->database, path) == 0)
        g_hash_table_insert(sources, camera->name, (gpointer)camera);
    }
    if (!add_rows(rows, path, sources, query, error))
      return FALSE;
  }
  return TRUE;
}

JsonObject *history_count(const GPtrArray *cameras, gint64 from, gint64 hours, GError **error) {
  g_autoptr(JsonObject) answer = json_object_new();
  const Query counts = {"counts", COUNTS, {from, hours}, G_MAXUINT};
  return add_query(answer, cameras, &counts, error) ? g_steal_pointer(&answer) : NULL;
}

JsonObject *history_list(const GPtrArray *cameras, GError **error) {
  g_autoptr(JsonObject) answer = json_object_new();
  const Query events = {"events", EVENTS, .most = MAX_LISTED};
  const Query captures = {"captures", CAPTURES, .most = MAX_LISTED, .is_of_captures = TRUE};
  return add_query(answer, cameras, &events, error) && add_query(answer, cameras, &captures, error)
             ? g_steal_pointer(&answer)
             : NULL;
}

GBytes *history_read(const Camera *camera, gint64 id, CaptureFile file) {
  const char *path = camera->input->database;
  g_autoptr(sqlite3) database = path ? open_database(path) : NULL;
  g_autoptr(Statement) row = NULL;
  if (!database || sqlite3_prepare_v2(database, CAPTURE, -1, &row, NULL) != SQLITE_OK)
    return NULL;
  sqlite3_bind_int64(row, 1, id);
  sqlite3_bind_text(row, 2, camera->name, -1, SQLITE_STATIC);
  if (sqlite3_step(row) != SQLITE_ROW || !may_show_capture(camera, id, get_text(row, 2)))
    return NULL;
  const char *name = get_text(row, (int)file);
  /* Whoever may write the database must not get at other files through it. */
  if (!g_str_has_suffix(name, file == CAPTURE_CLIP ? ".mp4" : ".jpg") ||
      !g_file_test(name, G_FILE_TEST_IS_REGULAR))
    return NULL;
  g_autoptr(GMappedFile) mapped = g_mapped_file_new(name, FALSE, NULL);
  return mapped && g_mapped_file_get_length(mapped) > 0 ? g_mapped_file_get_bytes(mapped) : NULL;
}
