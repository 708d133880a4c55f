#include "import/tflite/zip.h"

#include <gio/gio.h>

#include "import/tflite/flatbuffer.h"

/* Label lists and notes are far smaller. */
#define MAX_UNPACKED_BYTES (16 << 20)
#define MAX_ENTRIES 256

enum {
  END_SIGNATURE = 0x06054b50,
  END_COUNT = 10,
  END_DIRECTORY_SIZE = 12,
  END_DIRECTORY = 16,
  END_SIZE = 22
};
enum {
  ENTRY_SIGNATURE = 0x02014b50,
  ENTRY_FLAGS = 8,
  ENTRY_METHOD = 10,
  ENTRY_CRC = 16,
  ENTRY_PACKED_SIZE = 20,
  ENTRY_UNPACKED_SIZE = 24,
  ENTRY_NAME_LENGTH = 28,
  ENTRY_EXTRA_LENGTH = 30,
  ENTRY_COMMENT_LENGTH = 32,
  ENTRY_HEADER = 42,
  ENTRY_SIZE = 46
};
enum {
  HEADER_SIGNATURE = 0x04034b50,
  HEADER_NAME_LENGTH = 26,
  HEADER_EXTRA_LENGTH = 28,
  HEADER_SIZE = 30
};
enum { METHOD_STORED = 0, METHOD_DEFLATED = 8, FLAG_ENCRYPTED = 1 };

typedef struct {
  TdlFlatBuffer file;
  guint64 origin; /* What the offsets count from: not 0 if the archive was simply appended. */
  guint64 room;   /* How much more may be unpacked. */
} Archive;

static guint64 read16(Archive *archive, guint64 position) {
  return tdl_flat_read(&archive->file, position, 2);
}

static guint64 read32(Archive *archive, guint64 position) {
  return tdl_flat_read(&archive->file, position, 4);
}

static guint32 crc32_of(GBytes *bytes) {
  gsize size;
  const guint8 *data = g_bytes_get_data(bytes, &size);
  guint32 crc = G_MAXUINT32;
  for (gsize i = 0; i < size; i++) {
    crc ^= data[i];
    for (int bit = 0; bit < 8; bit++)
      crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
  }
  return ~crc;
}

static GBytes *inflate_exactly(const guint8 *packed, gsize packed_size, gsize size) {
  g_autoptr(GZlibDecompressor) inflater = g_zlib_decompressor_new(G_ZLIB_COMPRESSOR_FORMAT_RAW);
  /* The spare byte shows a stream that is longer than it was said to be. */
  g_autofree guint8 *data = g_malloc(size + 1);
  gsize read = 0, written = 0;
  if (packed_size == 0 ||
      g_converter_convert(G_CONVERTER(inflater), packed, packed_size, data, size + 1,
                          G_CONVERTER_INPUT_AT_END, &read, &written,
                          NULL) != G_CONVERTER_FINISHED ||
      written != size)
    return NULL;
  return g_bytes_new_take(g_steal_pointer(&data), size);
}

static GBytes *unpack(Archive *archive, guint64 entry) {
  const guint64 header = archive->origin + read32(archive, entry + ENTRY_HEADER);
  const guint64 start = header + HEADER_SIZE + read16(archive, header + HEADER_NAME_LENGTH) +
                        read16(archive, header + HEADER_EXTRA_LENGTH);
  const guint64 packed_size = read32(archive, entry + ENTRY_PACKED_SIZE);
  const guint64 size = read32(archive, entry + ENTRY_UNPACKED_SIZE);
  if (read32(archive, header) != HEADER_SIGNATURE || start + packed_size > archive->file.size ||
      (read16(archive, entry + ENTRY_FLAGS) & FLAG_ENCRYPTED) != 0 ||
      MAX(size, packed_size) > archive->room)
    return NULL;
  archive->room -= MAX(size, packed_size);

  const guint64 method = read16(archive, entry + ENTRY_METHOD);
  g_autoptr(GBytes) content = NULL;
  if (method == METHOD_STORED)
    content = g_bytes_new(archive->file.data + start, packed_size);
  else if (method == METHOD_DEFLATED)
    content = inflate_exactly(archive->file.data + start, packed_size, size);
  if (content == NULL || crc32_of(content) != read32(archive, entry + ENTRY_CRC))
    return NULL;
  return g_steal_pointer(&content);
}

static void read_directory(Archive *archive, guint64 entry, guint64 count, GHashTable *files) {
  for (guint64 i = 0; i < MIN(count, MAX_ENTRIES) && read32(archive, entry) == ENTRY_SIGNATURE;
       i++) {
    const guint64 name_length = read16(archive, entry + ENTRY_NAME_LENGTH);
    if (entry + ENTRY_SIZE + name_length > archive->file.size)
      return;
    g_autofree char *name =
        g_strndup((const char *)archive->file.data + entry + ENTRY_SIZE, name_length);
    GBytes *content = unpack(archive, entry);
    if (content != NULL)
      g_hash_table_insert(files, g_utf8_make_valid(name, -1), content);
    else
      g_info("entry %u of the model's archive is damaged or too large", (guint)i);
    entry += ENTRY_SIZE + name_length + read16(archive, entry + ENTRY_EXTRA_LENGTH) +
             read16(archive, entry + ENTRY_COMMENT_LENGTH);
  }
}

void tdl_zip_read(GBytes *bytes, GHashTable *files) {
  Archive archive = {.room = MAX_UNPACKED_BYTES};
  archive.file.data = g_bytes_get_data(bytes, &archive.file.size);
  /* The end record is followed only by its comment. */
  for (guint64 tail = END_SIZE; tail <= MIN(archive.file.size, END_SIZE + G_MAXUINT16); tail++) {
    const guint64 end = archive.file.size - tail;
    if (read32(&archive, end) != END_SIGNATURE)
      continue;
    const guint64 size = read32(&archive, end + END_DIRECTORY_SIZE);
    const guint64 offset = read32(&archive, end + END_DIRECTORY);
    if (size + offset <= end && read32(&archive, end - size) == ENTRY_SIGNATURE) {
      archive.origin = end - size - offset;
      read_directory(&archive, end - size, read16(&archive, end + END_COUNT), files);
      return;
    }
  }
}
