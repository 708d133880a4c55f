#include "run/printer.h"

#include "console.h"

/* Lines with masks are large, so that many may wait whatever their size. */
enum { MAX_BYTES = 256 << 10, MIN_LINES = 32, URGENT_SECONDS = 2 };

static GMutex lock; /* For all below. It is not held while writing. */
static GCond changed;
static GThread *thread;
static GQueue lines; /* Of GBytes, oldest first. */
static gsize n_bytes;
static guint64 n_unwritten; /* Lines that wait, are being written or were dropped. */
static gint64 next_warning;
static gboolean must_end, has_ended;
static GError *failure;

/* Needs the lock. */
static GBytes *pop_line(void) {
  GBytes *line = g_queue_pop_head(&lines);
  n_bytes -= g_bytes_get_size(line);
  return line;
}

/* Returns FALSE once the run has ended. */
static gboolean pause_for_disk(void) {
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  if (must_end)
    return FALSE;
  const gint64 deadline = g_get_monotonic_time() + G_TIME_SPAN_SECOND;
  while (!must_end && g_cond_wait_until(&changed, &lock, deadline))
    continue;
  return TRUE;
}

/* A full disk is waited for, as a slow reader is. */
static GError *print_line(GBytes *line) {
  gsize done = 0;
  for (gboolean has_told = FALSE;; has_told = TRUE) {
    g_autoptr(GError) error = NULL;
    console_write_rest(g_bytes_get_data(line, NULL), g_bytes_get_size(line), &done, &error);
    if (!g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOSPC) || !pause_for_disk())
      return g_steal_pointer(&error);
    if (!has_told)
      console_tell("warning: %s; trying again", error->message);
  }
}

static gpointer print_lines(gpointer unused) {
  g_mutex_lock(&lock);
  while (!failure && (lines.length > 0 || !must_end)) {
    if (lines.length == 0) {
      g_cond_wait(&changed, &lock);
      continue;
    }
    g_autoptr(GBytes) line = pop_line();
    g_mutex_unlock(&lock);
    GError *error = print_line(line);
    g_mutex_lock(&lock);
    failure = error;
    n_unwritten--;
  }
  has_ended = TRUE;
  g_cond_broadcast(&changed);
  g_mutex_unlock(&lock);
  return NULL;
}

/* Needs the lock. Returns whether the user should be told. */
static gboolean drop_oldest(void) {
  gboolean has_dropped = FALSE;
  for (; n_bytes > MAX_BYTES && lines.length > MIN_LINES; has_dropped = TRUE)
    g_bytes_unref(pop_line());
  if (!has_dropped || g_get_monotonic_time() < next_warning)
    return FALSE;
  next_warning = g_get_monotonic_time() + G_TIME_SPAN_MINUTE;
  return TRUE;
}

gboolean printer_add(const char *line, gsize length, GError **error) {
  g_mutex_lock(&lock);
  if (failure) {
    g_propagate_error(error, g_error_copy(failure));
    g_mutex_unlock(&lock);
    return FALSE;
  }
  if (!thread) {
    console_never_wait();
    thread = g_thread_new("printer", print_lines, NULL);
  }
  g_queue_push_tail(&lines, g_bytes_new(line, length));
  n_bytes += length;
  n_unwritten++;
  const gboolean must_warn = drop_oldest();
  g_cond_broadcast(&changed);
  g_mutex_unlock(&lock);
  if (must_warn)
    console_tell("warning: standard output is not read fast enough; dropping the oldest lines");
  return TRUE;
}

gboolean printer_finish(gboolean is_urgent, GError **error) {
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  if (!thread)
    return TRUE;
  const gint64 deadline =
      is_urgent ? g_get_monotonic_time() + URGENT_SECONDS * G_TIME_SPAN_SECOND : G_MAXINT64;
  must_end = TRUE;
  g_cond_broadcast(&changed);
  while (!has_ended && g_get_monotonic_time() < deadline)
    g_cond_wait_until(&changed, &lock, MIN(deadline, g_get_monotonic_time() + G_TIME_SPAN_HOUR));
  g_clear_pointer(&thread, g_thread_unref);
  if (failure)
    g_propagate_error(error, g_error_copy(failure));
  else if (n_unwritten > 0)
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_AGAIN,
                "standard output was not read fast enough, and lacks %" G_GUINT64_FORMAT " lines",
                n_unwritten);
  return !failure && n_unwritten == 0;
}
