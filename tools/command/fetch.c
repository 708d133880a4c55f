#include "arguments.h"
#include "commands.h"
#include "console.h"
#include "download.h"
#include "files.h"
#include "passwords.h"
#include "report.h"

#include <fcntl.h>
#include <gio/gio.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_HUB "https://huggingface.co"
#define MAX_MODEL_BYTES ((gint64)2 << 30)

typedef struct {
  const char *name, *path;
  FILE *file;
  GChecksum *checksum;
  gint64 size, next_progress_time;
} Fetch;

static volatile sig_atomic_t interrupted;

static void on_signal(int number) {
  interrupted = TRUE;
}

static gboolean refuse(GError **error, const char *cause) {
  g_set_error_literal(error, G_IO_ERROR, G_IO_ERROR_FAILED, cause);
  return FALSE;
}

static gboolean check_size(gint64 size, GError **error) {
  return size <= MAX_MODEL_BYTES || refuse(error, "the file is over the limit of 2 GiB");
}

static gboolean receive(const void *data, gsize size, gpointer user_data, GError **error) {
  Fetch *fetch = user_data;
  fetch->size += (gint64)size;
  g_checksum_update(fetch->checksum, data, (gssize)size);
  return check_size(fetch->size, error) &&
         (fwrite(data, 1, size, fetch->file) == size || file_error(error, "write", fetch->path));
}

static gboolean progress(gint64 received, gint64 total, gpointer user_data, GError **error) {
  Fetch *fetch = user_data;
  gint64 now = g_get_monotonic_time();
  if (now >= fetch->next_progress_time) {
    fetch->next_progress_time = now + G_USEC_PER_SEC / 10;
    console_progress(total > 0 ? (double)received / (double)total : -1, "%s, %.1f MB", fetch->name,
                     (double)received / 1e6);
  }
  return interrupted ? refuse(error, "interrupted") : check_size(total, error);
}

static gboolean matches(GChecksum *checksum, GVariant *entry) {
  return g_ascii_strcasecmp(g_checksum_get_string(checksum), report_text(entry, "sha256")) == 0;
}

static gboolean is_intact(GVariant *entry) {
  FILE *file = fopen(report_text(entry, "path"), "rb");
  if (!file)
    return FALSE;
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
  guint8 block[1 << 14];
  for (gsize size; (size = fread(block, 1, sizeof block, file)) > 0;)
    g_checksum_update(checksum, block, (gssize)size);
  fclose(file);
  return matches(checksum, entry);
}

static char *make_url(GVariant *entry) {
  const char *endpoint = g_getenv("HF_ENDPOINT");
  if (!endpoint || !*endpoint)
    endpoint = DEFAULT_HUB;
  g_autofree char *path =
      g_strdup_printf("%s/resolve/%s/%s", report_text(entry, "repository"),
                      report_text(entry, "revision"), report_text(entry, "file"));
  g_autofree char *escaped = g_uri_escape_string(path, "/", FALSE);
  return g_build_path("/", endpoint, escaped, NULL);
}

static gboolean download_checked(const char *url, GVariant *entry, FILE *file, GError **error) {
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
  Fetch fetch = {report_text(entry, "file"), report_text(entry, "path"), file, checksum};
  const DownloadHandler handler = {receive, progress, &fetch};
  gboolean received = download(url, &handler, error);
  console_clear_progress();
  if (!received)
    return FALSE;
  if (!matches(checksum, entry))
    return refuse(error, "its SHA-256 checksum is not the catalogue's, so it was not kept");
  return (fflush(file) == 0 && fsync(fileno(file)) == 0) || file_error(error, "write", fetch.path);
}

/* The model's own name appears only once the whole file has been checked. */
static gboolean store(const char *url, GVariant *entry, GError **error) {
  const char *path = report_text(entry, "path");
  g_autofree char *folder = g_path_get_dirname(path);
  if (!make_folder(folder, error))
    return FALSE;
  signal(SIGINT, on_signal);
  signal(SIGTERM, on_signal);
  signal(SIGHUP, on_signal);
  g_autofree char *temporary = g_strconcat(path, ".XXXXXX.part", NULL);
  int descriptor = g_mkstemp_full(temporary, O_WRONLY, 0666);
  FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
  if (!file)
    return file_error(error, "write", path);

  gboolean stored = download_checked(url, entry, file, error);
  fclose(file);
  stored = stored && (g_rename(temporary, path) == 0 || file_error(error, "write", path));
  if (!stored)
    g_unlink(temporary);
  return stored;
}

static gboolean fetch_file(const char *name, GVariant *entry, GError **error) {
  g_autofree char *url = make_url(entry);
  if (!address_check(url, "HF_ENDPOINT", error))
    return FALSE;
  if (is_intact(entry) || store(url, entry, error))
    return TRUE;
  g_prefix_error(error, "cannot fetch %s from %s: ", name, url);
  return FALSE;
}

static gboolean fetch_model(GVariant *entry, GError **error) {
  const char *name = report_text(entry, "name"), *path = report_text(entry, "path");
  if (!*path) {
    console_tell("%s is built in; there is nothing to fetch", name);
    return TRUE;
  }
  g_autoptr(GVariant) labels = g_variant_lookup_value(entry, "labels", G_VARIANT_TYPE_VARDICT);
  if (!fetch_file(name, entry, error) || (labels && !fetch_file(name, labels, error)))
    return FALSE;
  puts(path);
  return TRUE;
}

static void print_catalogue(const GPtrArray *entries) {
  int name_width = 0;
  for (guint i = 0; i < entries->len; i++)
    name_width = MAX(name_width, (int)strlen(report_text(entries->pdata[i], "name")));
  printf("%-*s  %-14s  %-8s  %-17s  %s\n", name_width, "NAME", "TASK", "STATE", "LICENCE",
         "SUMMARY");
  for (guint i = 0; i < entries->len; i++) {
    GVariant *entry = entries->pdata[i];
    const char *state = report_flag(entry, "available") ? "fetched" : "-";
    printf("%-*s  %-14s  %-8s  %-17s  %s%s\n", name_width, report_text(entry, "name"),
           report_text(entry, "task"), *report_text(entry, "path") ? state : "built in",
           report_text(entry, "licence"), report_text(entry, "summary"),
           report_flag(entry, "default") ? " (default)" : "");
  }
}

static GVariant *find_entry(const GPtrArray *entries, const char *name, GError **error) {
  for (guint i = 0; i < entries->len; i++) {
    if (strcmp(report_text(entries->pdata[i], "name"), name) == 0)
      return entries->pdata[i];
  }
  g_set_error(error, G_IO_ERROR, G_IO_ERROR_NOT_FOUND,
              "the catalogue has no model '%s'; 'tidlinfer fetch' lists them", name);
  return NULL;
}

gboolean command_fetch(char **argv, GError **error) {
  gboolean json = FALSE;
  const GOptionEntry entries[] = {
      {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print the list as JSON", NULL}, {NULL}};
  const Syntax syntax = {
      .operands = "[NAME]",
      .summary = "Downloads a model of the catalogue into the user's cache, and prints its path.\n"
                 "With no NAME, lists the catalogue. HF_ENDPOINT replaces " DEFAULT_HUB ".",
      .entries = entries,
      .max_operands = 1};
  g_autoptr(Arguments) arguments = arguments_parse(&syntax, argv, error);
  if (!arguments)
    return FALSE;
  if (json && arguments->operands->len > 0)
    return usage_error(error, "--json goes with the list, not with a NAME");
  g_autoptr(GVariant) catalogue = tidlinfer_list_models(error);
  if (!catalogue)
    return FALSE;

  g_autoptr(GPtrArray) models = report_items(catalogue);
  if (arguments->operands->len > 0) {
    GVariant *entry = find_entry(models, arguments->operands->pdata[0], error);
    return entry && fetch_model(entry, error);
  }
  if (json)
    report_print_json(catalogue);
  else
    print_catalogue(models);
  return TRUE;
}
