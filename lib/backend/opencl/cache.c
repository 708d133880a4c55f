/* A file is the magic, the SHA-256 of the key and the binary, and the binary. */
#include "backend/opencl/cache.h"

#include <glib/gstdio.h>
#include <string.h>
#include <utime.h>

#define MAGIC "tdlclb1\n"
#define MAGIC_BYTES (sizeof MAGIC - 1)
#define DIGEST_BYTES 32
#define HEADER_BYTES (MAGIC_BYTES + DIGEST_BYTES)
#define SUFFIX ".clbin"

char *tdl_cl_cache_key(const char *const *parts) {
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
  for (; *parts != NULL; parts++)
    g_checksum_update(checksum, (const guint8 *)*parts, (gssize)strlen(*parts) + 1);
  return g_strdup(g_checksum_get_string(checksum));
}

static void make_header(const char *key, const guint8 *binary, gsize size, guint8 *header) {
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
  g_checksum_update(checksum, (const guint8 *)key, (gssize)strlen(key) + 1);
  g_checksum_update(checksum, binary, (gssize)size);
  memcpy(header, MAGIC, MAGIC_BYTES);
  g_checksum_get_digest(checksum, header + MAGIC_BYTES, &(gsize){DIGEST_BYTES});
}

GBytes *tdl_cl_cache_pack(const char *key, GBytes *binary) {
  gsize size;
  const guint8 *data = g_bytes_get_data(binary, &size);
  guint8 *file = g_malloc(HEADER_BYTES + size);
  make_header(key, data, size, file);
  if (size > 0)
    memcpy(file + HEADER_BYTES, data, size);
  return g_bytes_new_take(file, HEADER_BYTES + size);
}

GBytes *tdl_cl_cache_unpack(const char *key, GBytes *file) {
  gsize size;
  const guint8 *data = g_bytes_get_data(file, &size);
  if (size <= HEADER_BYTES)
    return NULL;
  guint8 header[HEADER_BYTES];
  make_header(key, data + HEADER_BYTES, size - HEADER_BYTES, header);
  if (memcmp(header, data, HEADER_BYTES) != 0)
    return NULL;
  return g_bytes_new_from_bytes(file, HEADER_BYTES, size - HEADER_BYTES);
}

static char *path_of(const char *folder, const char *key) {
  return g_strconcat(folder, G_DIR_SEPARATOR_S, key, SUFFIX, NULL);
}

GBytes *tdl_cl_cache_read(const char *folder, const char *key) {
  g_autofree char *path = path_of(folder, key);
  GStatBuf status;
  char *contents;
  gsize size;
  if (g_stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
      (guint64)status.st_size > TDL_CL_CACHE_BYTES ||
      !g_file_get_contents(path, &contents, &size, NULL))
    return NULL;
  /* Its time says when it was last used. */
  g_utime(path, NULL);
  g_autoptr(GBytes) file = g_bytes_new_take(contents, size);
  return tdl_cl_cache_unpack(key, file);
}

typedef struct {
  char *path;
  guint64 bytes;
  gint64 used_ns;
} Entry;

static int newer_first(gconstpointer a, gconstpointer b) {
  const gint64 first = ((const Entry *)a)->used_ns, second = ((const Entry *)b)->used_ns;
  return (first < second) - (first > second);
}

/* Also finds what a writer that was killed left under a temporary name. */
static gboolean is_cache_file(const char *name) {
  const gsize digits = strspn(name, "0123456789abcdef");
  return digits == (gsize)2 * DIGEST_BYTES && g_str_has_prefix(name + digits, SUFFIX);
}

static void trim(const char *folder, guint64 most_bytes) {
  g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(Entry));
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    GStatBuf status;
    if (!is_cache_file(name) || g_stat(path, &status) != 0)
      continue;
    const Entry entry = {g_steal_pointer(&path), (guint64)status.st_size,
                         (gint64)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec};
    g_array_append_val(entries, entry);
  }
  g_array_sort(entries, newer_first);
  guint64 total = 0;
  for (guint i = 0; i < entries->len; i++) {
    const Entry *entry = &g_array_index(entries, Entry, i);
    total += entry->bytes;
    if (total > most_bytes)
      g_unlink(entry->path);
    g_free(entry->path);
  }
}

void tdl_cl_cache_write(const char *folder, const char *key, GBytes *binary, guint64 most_bytes) {
  g_autoptr(GBytes) file = tdl_cl_cache_pack(key, binary);
  g_autofree char *path = path_of(folder, key);
  gsize size;
  const char *contents = g_bytes_get_data(file, &size);
  /* GLib writes a temporary file and renames it, so a reader sees all or nothing. */
  if (size <= most_bytes && g_mkdir_with_parents(folder, 0700) == 0 &&
      g_file_set_contents(path, contents, (gssize)size, NULL))
    trim(folder, most_bytes);
}
