#include "hub/hub.h"

#include "console.h"
#include "files.h"
#include "hub/download.h"
#include "passwords.h"
#include "signals.h"

#include <fcntl.h>
#include <gio/gio.h>
#include <glib/gstdio.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_FILE_MIB = 2048, MAX_ANSWER_MIB = 16 };

/* A download goes to `file` and `checksum`, or else to `answer`. */
typedef struct {
  const char *name, *path;
  int most_mib;
  FILE *file;
  GChecksum *checksum;
  GByteArray *answer;
  gint64 size, next_progress_time;
} Receiver;

static volatile sig_atomic_t interrupted;

static void on_signal(int number) {
  interrupted = TRUE;
}

static gboolean refuse(GError **error, const char *cause) {
  g_set_error_literal(error, G_IO_ERROR, G_IO_ERROR_FAILED, cause);
  return FALSE;
}

static gboolean check_size(const Receiver *receiver, gint64 size, GError **error) {
  if (size <= (gint64)receiver->most_mib << 20)
    return TRUE;
  g_set_error(error, G_IO_ERROR, G_IO_ERROR_FAILED, "it is over the limit of %d MiB",
              receiver->most_mib);
  return FALSE;
}

static gboolean receive(const void *data, gsize size, gpointer user_data, GError **error) {
  Receiver *receiver = user_data;
  if (!check_size(receiver, receiver->size += (gint64)size, error))
    return FALSE;
  if (receiver->answer) {
    g_byte_array_append(receiver->answer, data, (guint)size);
    return TRUE;
  }
  g_checksum_update(receiver->checksum, data, (gssize)size);
  return fwrite(data, 1, size, receiver->file) == size ||
         file_error(error, "write", receiver->path);
}

static gboolean progress(gint64 received, gint64 total, gpointer user_data, GError **error) {
  Receiver *receiver = user_data;
  gint64 now = g_get_monotonic_time();
  if (now >= receiver->next_progress_time) {
    receiver->next_progress_time = now + G_USEC_PER_SEC / 10;
    console_progress(total > 0 ? (double)received / (double)total : -1, "%s, %.1f MB",
                     receiver->name, (double)received / 1e6);
  }
  return interrupted ? refuse(error, "interrupted") : check_size(receiver, total, error);
}

/* Returns NULL with an error if the hub's address is ambiguous. */
static char *make_url(const char *before, const char *revision, const char *after, GError **error) {
  const char *endpoint = g_getenv("HF_ENDPOINT");
  /* The slashes of a revision such as refs/pr/1 are escaped too. */
  g_autofree char *escaped_before = g_uri_escape_string(before, "/", FALSE);
  g_autofree char *escaped_revision = g_uri_escape_string(revision, NULL, FALSE);
  g_autofree char *escaped_after = g_uri_escape_string(after, "/", FALSE);
  g_autofree char *url = g_build_path("/", endpoint && *endpoint ? endpoint : DEFAULT_HUB,
                                      escaped_before, escaped_revision, escaped_after, NULL);
  return address_check(url, "HF_ENDPOINT", error) ? g_steal_pointer(&url) : NULL;
}

static gboolean request(const char *url, Receiver *receiver, GError **error) {
  const char *variable = g_getenv("HF_TOKEN");
  g_autofree char *token = g_strstrip(g_strdup(variable ? variable : ""));
  for (const char *c = token; *c; c++) {
    if (!g_ascii_isgraph(*c))
      return refuse(error, "HF_TOKEN must be one word of ASCII");
  }
  const DownloadHandler handler = {receive, progress, receiver};
  g_autoptr(GError) cause = NULL;
  gboolean received = download(url, *token ? token : NULL, &handler, &cause);
  console_clear_progress();
  if (g_error_matches(cause, G_IO_ERROR, G_IO_ERROR_PERMISSION_DENIED))
    g_set_error(error, cause->domain, cause->code, "%s; %s", cause->message,
                *token ? "check the name, and that HF_TOKEN gives access to it"
                       : "check the name, and set HF_TOKEN if the repository is private or gated");
  else if (cause)
    g_propagate_error(error, g_steal_pointer(&cause));
  return received;
}

static GChecksum *start_checksum(const HubFile *file) {
  GChecksum *checksum = g_checksum_new(file->is_git_blob ? G_CHECKSUM_SHA1 : G_CHECKSUM_SHA256);
  if (file->is_git_blob) {
    char header[32];
    const int length = g_snprintf(header, sizeof header, "blob %" G_GINT64_FORMAT, file->size);
    g_checksum_update(checksum, (const guchar *)header, length + 1);
  }
  return checksum;
}

static gboolean matches(GChecksum *checksum, const HubFile *file) {
  return g_ascii_strcasecmp(g_checksum_get_string(checksum), file->checksum) == 0;
}

static gboolean is_intact(const HubFile *file) {
  FILE *stream = fopen(file->path, "rb");
  if (!stream)
    return FALSE;
  g_autoptr(GChecksum) checksum = start_checksum(file);
  guint8 block[1 << 14];
  for (gsize size; (size = fread(block, 1, sizeof block, stream)) > 0;)
    g_checksum_update(checksum, block, (gssize)size);
  fclose(stream);
  return matches(checksum, file);
}

static gboolean download_checked(const char *url, const HubFile *file, FILE *stream,
                                 GError **error) {
  g_autoptr(GChecksum) checksum = start_checksum(file);
  if (!request(url, &(Receiver){file->name, file->path, MAX_FILE_MIB, stream, checksum}, error))
    return FALSE;
  if (!matches(checksum, file))
    return refuse(error, "its checksum is not the one that is listed, so it was not kept");
  return (fflush(stream) == 0 && fsync(fileno(stream)) == 0) ||
         file_error(error, "write", file->path);
}

static gboolean store(const char *url, const HubFile *file, GError **error) {
  g_autofree char *folder = g_path_get_dirname(file->path);
  if (!make_folder(folder, error))
    return FALSE;
  g_autofree char *temporary = g_strconcat(file->path, ".XXXXXX.part", NULL);
  int descriptor = g_mkstemp_full(temporary, O_WRONLY, 0666);
  FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
  if (!stream)
    return file_error(error, "write", file->path);

  gboolean stored = download_checked(url, file, stream, error);
  fclose(stream);
  stored =
      stored && (g_rename(temporary, file->path) == 0 || file_error(error, "write", file->path));
  if (!stored)
    g_unlink(temporary);
  return stored;
}

/* A signal must not leave a part of the file behind. The command may go on afterwards. */
static gboolean store_despite_signals(const char *url, const HubFile *file, GError **error) {
  const SavedSignals saved = signals_divert(on_signal);
  const gboolean stored = store(url, file, error);
  signals_restore(&saved);
  return stored && (!interrupted || refuse(error, "interrupted"));
}

gboolean hub_fetch_file(const HubFile *file, GError **error) {
  g_autofree char *before = g_strconcat(file->repository, "/resolve", NULL);
  g_autofree char *url = make_url(before, file->revision, file->name, error);
  if (!url)
    return FALSE;
  if (is_intact(file) || store_despite_signals(url, file, error))
    return TRUE;
  g_prefix_error(error, "%s: ", url);
  return FALSE;
}

GBytes *hub_ask(const char *repository, const char *topic, const char *revision, const char *query,
                GError **error) {
  g_autofree char *before = g_strconcat("api/models/", repository, "/", topic, NULL);
  g_autofree char *place = make_url(before, revision, "", error);
  if (!place)
    return NULL;
  g_autofree char *url = g_strconcat(place, query, NULL);
  g_autoptr(GByteArray) answer = g_byte_array_new();
  if (request(url, &(Receiver){repository, .most_mib = MAX_ANSWER_MIB, .answer = answer}, error))
    return g_byte_array_free_to_bytes(g_steal_pointer(&answer));
  g_prefix_error(error, "%s: ", place);
  return NULL;
}
