#include "database.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

GST_DEBUG_CATEGORY(tdl_store_debug);

/* "tidl" */
#define APPLICATION_ID 0x7469646C
#define VERSION ((int)G_N_ELEMENTS(upgrades))

enum { BUSY_TIMEOUT_MS = 2000, FILE_MODE = 0640, FOLDER_MODE = 0750 };

/* Each takes a file from the version that is its index to the next. Only ever add to these. */
static const char *const upgrades[] = {
    "CREATE TABLE events (\n"
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,\n"
    "  time TEXT NOT NULL,\n"
    "  source TEXT NOT NULL,\n"
    "  name TEXT NOT NULL,\n"
    "  type TEXT NOT NULL,\n"
    "  label TEXT NOT NULL,\n"
    "  track_id INTEGER,\n"
    "  stream_time INTEGER,\n"
    "  dwell REAL,\n"
    "  speed REAL,\n"
    "  count INTEGER\n"
    ");"
    "CREATE INDEX events_by_time ON events (time);"
    "CREATE TABLE totals (\n"
    "  source TEXT NOT NULL,\n"
    "  name TEXT NOT NULL,\n"
    "  type TEXT NOT NULL,\n"
    "  label TEXT NOT NULL,\n"
    "  count INTEGER NOT NULL,\n"
    "  PRIMARY KEY (source, name, type, label)\n"
    ") WITHOUT ROWID;",

    "CREATE TABLE captures (\n"
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,\n"
    "  time TEXT NOT NULL,\n"
    "  source TEXT NOT NULL,\n"
    "  type TEXT NOT NULL,\n"
    "  name TEXT NOT NULL,\n"
    "  label TEXT NOT NULL,\n"
    "  track_id INTEGER,\n"
    "  stream_time INTEGER,\n"
    "  score REAL,\n"
    "  snapshot TEXT NOT NULL,\n"
    "  clip TEXT,\n"
    "  clip_offset REAL\n"
    ");"
    "CREATE INDEX captures_by_snapshot ON captures (snapshot);"
    "CREATE INDEX captures_by_clip ON captures (clip);",
};

typedef sqlite3_stmt Statement;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Statement, sqlite3_finalize)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close)

struct TdlDatabase {
  sqlite3 *connection;
  gboolean is_new; /* It was made here, and has had no commit. */
};

static gboolean refuse(GError **error, const char *cause) {
  g_set_error_literal(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, cause);
  return FALSE;
}

static gboolean refuse_foreign(GError **error) {
  return refuse(error, "it is no database of tidlinfer's; choose another file");
}

static gboolean check(int status, GError **error) {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
    return TRUE;
  if (status == SQLITE_NOTADB)
    return refuse_foreign(error);
  if (status == SQLITE_CORRUPT)
    return refuse(error, "it is damaged; move it away, or mend it with sqlite3's .recover");
  const gboolean is_denied = status == SQLITE_CANTOPEN || status == SQLITE_READONLY;
  g_set_error_literal(error, GST_RESOURCE_ERROR,
                      is_denied ? GST_RESOURCE_ERROR_OPEN_READ_WRITE : GST_RESOURCE_ERROR_WRITE,
                      status == SQLITE_IOERR ? "the disk is full or failing"
                                             : sqlite3_errstr(status));
  return FALSE;
}

static gboolean execute(sqlite3 *connection, const char *sql, GError **error) {
  return check(sqlite3_exec(connection, sql, NULL, NULL, NULL), error);
}

static Statement *prepare(sqlite3 *connection, const char *sql, GError **error) {
  Statement *statement = NULL;
  check(sqlite3_prepare_v2(connection, sql, -1, &statement, NULL), error);
  return statement;
}

/* Opening */

static sqlite3 *open_connection(const char *path, GError **error) {
  g_autoptr(sqlite3) connection = NULL;
  if (!check(sqlite3_open_v2(path, &connection, SQLITE_OPEN_READWRITE, NULL), error))
    return NULL;
  sqlite3_busy_timeout(connection, BUSY_TIMEOUT_MS);
  return g_steal_pointer(&connection);
}

/* 0 for a file that is still empty, and -1 on failure. */
static int read_version(sqlite3 *connection, GError **error) {
  g_autoptr(Statement) row = prepare(connection,
                                     "SELECT *, (SELECT count(*) FROM sqlite_master) "
                                     "FROM pragma_application_id, pragma_user_version",
                                     error);
  if (!row || !check(sqlite3_step(row), error))
    return -1;
  const int id = sqlite3_column_int(row, 0), version = sqlite3_column_int(row, 1);
  if (id == 0 && version == 0 && sqlite3_column_int(row, 2) == 0)
    return 0;
  if (id != APPLICATION_ID || version < 1)
    refuse_foreign(error);
  else if (version > VERSION)
    g_set_error(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS,
                "it has version %d of the format, and this release knows %d; upgrade tidlinfer, "
                "or choose another file",
                version, VERSION);
  else
    return version;
  return -1;
}

/* The version is read again under the lock, since another process may have been first. */
static gboolean upgrade(sqlite3 *connection, GError **error) {
  int version =
      execute(connection, "BEGIN IMMEDIATE", error) ? read_version(connection, error) : -1;
  while (version >= 0 && version < VERSION)
    version = execute(connection, upgrades[version], error) ? version + 1 : -1;
  g_autofree char *end = g_strdup_printf(
      "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT", APPLICATION_ID, VERSION);
  return version >= 0 && execute(connection, end, error);
}

/* SQLite would let anyone read it. Its other files get the mode of this one. One that is there is
 * not opened, since closing it would release this process's locks. */
static gboolean create_file(const char *path, GError **error) {
  struct stat status;
  if (stat(path, &status) == 0) {
    if (S_ISDIR(status.st_mode))
      return refuse(error, "it is a folder; name a file in it");
    /* SQLite takes a file of one byte for an empty one. */
    return (S_ISREG(status.st_mode) && status.st_size != 1) || refuse_foreign(error);
  }
  g_autofree char *folder = g_path_get_dirname(path);
  const int file = g_mkdir_with_parents(folder, FOLDER_MODE) == 0
                       ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, FILE_MODE)
                       : -1;
  const int code = errno;
  if (file >= 0) {
    close(file);
    return TRUE;
  }
  g_set_error_literal(error, GST_RESOURCE_ERROR,
                      code == ENOSPC || code == EDQUOT ? GST_RESOURCE_ERROR_WRITE
                                                       : GST_RESOURCE_ERROR_OPEN_READ_WRITE,
                      g_strerror(code));
  return FALSE;
}

TdlDatabase *tdl_database_open(const char *path, GError **error) {
  g_autoptr(sqlite3) connection = create_file(path, error) ? open_connection(path, error) : NULL;
  const int version = connection ? read_version(connection, error) : -1;
  if (version >= 0 && sqlite3_db_readonly(connection, "main")) {
    check(SQLITE_READONLY, error);
    return NULL;
  }
  /* With a log, readers never hold up a commit, and a commit waits for no sync. */
  if (version < 0 ||
      !execute(connection, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error) ||
      (version < VERSION && !upgrade(connection, error)))
    return NULL;
  GST_INFO("opened %s, which had version %d", path, version);
  TdlDatabase *database = g_new(TdlDatabase, 1);
  *database = (TdlDatabase){g_steal_pointer(&connection), .is_new = version == 0};
  return database;
}

gboolean tdl_database_has_moved(TdlDatabase *database) {
  int has_moved = FALSE;
  sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
  return has_moved;
}

void tdl_database_close(TdlDatabase *database) {
  /* SQLite would leave the newest events of a renamed file in the log, under the old name. */
  if (tdl_database_has_moved(database))
    sqlite3_wal_checkpoint_v2(database->connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
  sqlite3_close(database->connection);
  g_free(database);
}

/* Reading */

static char *text_of(Statement *row, int column) {
  return (char *)sqlite3_column_text(row, column);
}

/* People edit the file. */
static gboolean is_text(const char *text) {
  return text && g_utf8_validate(text, -1, NULL);
}

static gboolean read_totals(const char *path, const char *setup,
                            void (*found)(const TdlTotal *, gpointer), gpointer data,
                            GError **error) {
  g_autoptr(sqlite3) connection = open_connection(path, error);
  const int version =
      connection && execute(connection, setup, error) ? read_version(connection, error) : -1;
  if (version <= 0)
    return version == 0;
  g_autoptr(Statement) row =
      prepare(connection, "SELECT source, name, type, label, max(count, 0) FROM totals", error);
  int status = SQLITE_ERROR;
  while (row && (status = sqlite3_step(row)) == SQLITE_ROW) {
    const TdlTotal total = {text_of(row, 0), text_of(row, 1), text_of(row, 2), text_of(row, 3),
                            (guint64)sqlite3_column_int64(row, 4)};
    if (is_text(total.source) && is_text(total.name) && is_text(total.type) && is_text(total.label))
      found(&total, data);
  }
  return row && check(status, error);
}

gboolean tdl_database_read_totals(const char *path, void (*found)(const TdlTotal *, gpointer),
                                  gpointer data, GError **error) {
  /* The log's index is a file, except for a connection that has the database to itself. */
  return !g_file_test(path, G_FILE_TEST_EXISTS) || read_totals(path, "", found, data, NULL) ||
         read_totals(path, "PRAGMA locking_mode = EXCLUSIVE", found, data, error);
}

/* Writing */

static void bind_kind(Statement *statement, const TdlTotal *kind) {
  const char *const texts[] = {kind->source, kind->name, kind->type, kind->label};
  sqlite3_reset(statement);
  sqlite3_clear_bindings(statement);
  for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
    sqlite3_bind_text(statement, (int)i + 1, texts[i], -1, SQLITE_STATIC);
}

static void bind_event(Statement *insert, const TdlStoredEvent *event) {
  const gint64 integers[] = {MAX(event->time, 0), event->track_id, event->stream_time,
                             event->count};
  const double reals[] = {event->dwell, event->speed, event->score, event->clip_offset};
  bind_kind(insert, event->kind);
  int place = 5;
  for (gsize k = 0; k < G_N_ELEMENTS(integers); k++, place++) {
    if (integers[k] >= 0)
      sqlite3_bind_int64(insert, place, integers[k]);
  }
  for (gsize k = 0; k < G_N_ELEMENTS(reals); k++, place++) {
    if (reals[k] >= 0)
      sqlite3_bind_double(insert, place, reals[k]);
  }
  sqlite3_bind_text(insert, place++, event->snapshot, -1, SQLITE_STATIC);
  sqlite3_bind_text(insert, place, event->clip, -1, SQLITE_STATIC);
}

static gboolean forget_file(sqlite3 *connection, const char *path, GError **error) {
  char *sql = sqlite3_mprintf("DELETE FROM captures WHERE snapshot = %Q;"
                              "UPDATE captures SET clip = NULL, clip_offset = NULL WHERE clip = %Q",
                              path, path);
  const gboolean ok = execute(connection, sql, error);
  sqlite3_free(sql);
  return ok;
}

#define COLUMNS "source, name, type, label, time, track_id, stream_time"
#define VALUES "?1, ?2, ?3, ?4, strftime('%Y-%m-%dT%H:%M:%fZ', ?5 / 1e6, 'unixepoch'), ?6, ?7"

static gboolean add_events(sqlite3 *connection, const GArray *events, GError **error) {
  g_autoptr(Statement) counted = prepare(connection,
                                         "INSERT INTO events (" COLUMNS
                                         ", count, dwell, speed) VALUES (" VALUES ", ?8, ?9, ?10)",
                                         error);
  g_autoptr(Statement) captured =
      counted
          ? prepare(connection,
                    "INSERT INTO captures (" COLUMNS
                    ", score, clip_offset, snapshot, clip) VALUES (" VALUES ", ?11, ?12, ?13, ?14)",
                    error)
          : NULL;
  for (guint i = 0; captured && i < events->len; i++) {
    const TdlStoredEvent *event = &g_array_index(events, TdlStoredEvent, i);
    Statement *insert = event->snapshot ? captured : counted;
    if (!event->deleted)
      bind_event(insert, event);
    if (event->deleted ? !forget_file(connection, event->deleted, error)
                       : !check(sqlite3_step(insert), error))
      return FALSE;
  }
  return captured != NULL;
}

/* The boards' SQLite is too old for ON CONFLICT. */
static gboolean add_totals(const TdlDatabase *database, const GArray *totals, GError **error) {
  g_autoptr(Statement) update =
      prepare(database->connection,
              "REPLACE INTO totals (source, name, type, label, count) VALUES (?1, ?2, ?3, ?4, ?5 + "
              "coalesce((SELECT count FROM totals "
              "WHERE source = ?1 AND name = ?2 AND type = ?3 AND label = ?4), 0))",
              error);
  for (guint i = 0; update && i < totals->len; i++) {
    const TdlIncrease *increase = &g_array_index(totals, TdlIncrease, i);
    const guint64 amount = database->is_new ? increase->total.count : increase->amount;
    if (amount == 0)
      continue;
    bind_kind(update, &increase->total);
    sqlite3_bind_int64(update, 5, (gint64)amount);
    if (!check(sqlite3_step(update), error))
      return FALSE;
  }
  return update != NULL;
}

gboolean tdl_database_add(TdlDatabase *database, const GArray *events, const GArray *totals,
                          GError **error) {
  sqlite3 *connection = database->connection;
  if (execute(connection, "BEGIN IMMEDIATE", error) && add_events(connection, events, error) &&
      add_totals(database, totals, error) && execute(connection, "COMMIT", error)) {
    database->is_new = FALSE;
    return TRUE;
  }
  execute(connection, "ROLLBACK", NULL);
  return FALSE;
}
