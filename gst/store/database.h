/* The SQLite file of events and totals, whose format docs/database.md gives. One thread at a time
 * may use it, and each call may wait for the disk. */
#pragma once

#include <gst/gst.h>

GST_DEBUG_CATEGORY_EXTERN(tdl_store_debug);
#define GST_CAT_DEFAULT tdl_store_debug

/* How often something has happened. The texts are its key. */
typedef struct {
  char *source, *name, *type, *label;
  guint64 count;
} TdlTotal;

typedef struct {
  TdlTotal total;
  guint64 amount; /* The part of its count that the file lacks. */
} TdlIncrease;

/* A number that is negative is absent. */
typedef struct {
  const TdlTotal *kind; /* Only its texts are read. */
  gint64 time;          /* As g_get_real_time() counts. */
  gint64 stream_time, track_id, count;
  double dwell, speed;

  /* With a snapshot it is a capture, which has no total. With `deleted` it is no event at all, but
   * tells that a capture's file has gone. */
  const char *snapshot, *clip, *deleted;
  double score, clip_offset;
} TdlStoredEvent;

typedef struct TdlDatabase TdlDatabase;

/* Makes the file if it is missing. Errors are in GST_RESOURCE_ERROR: SETTINGS if the file is not
 * ours to use, OPEN_READ_WRITE if the path is not, and WRITE if waiting may help. */
TdlDatabase *tdl_database_open(const char *path, GError **error);
void tdl_database_close(TdlDatabase *database);
/* Whether it was deleted or renamed since then. */
gboolean tdl_database_has_moved(TdlDatabase *database);

/* Calls `found` for each total in the file. It needs no room on the disk. */
gboolean tdl_database_read_totals(const char *path, void (*found)(const TdlTotal *, gpointer),
                                  gpointer data, GError **error);

/* Stores TdlStoredEvents and TdlIncreases: all of them, or none. A new file gets the whole totals,
 * since it may replace one that was deleted. */
gboolean tdl_database_add(TdlDatabase *database, const GArray *events, const GArray *totals,
                          GError **error);
