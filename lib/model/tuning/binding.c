#include "model/tuning/binding.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/file.h"
#include "model/options.h"

#define SUFFIX ".tuning"
/* Part of the format: each piece's checksum is the seed of the next. */
#define PIECE_BYTES ((gsize)4 << 20)

char *tdl_tuning_path_beside(const char *model) {
  return g_strconcat(model, SUFFIX, NULL);
}

char *tdl_tuning_path_of_user(const char *model, gboolean is_built_in) {
  g_autofree char *real = is_built_in ? NULL : realpath(model, NULL);
  const char *place = real != NULL ? real : model;
  g_autofree char *base = g_path_get_basename(place);
  g_autofree char *name = g_strdup_printf("%.100s-%016" G_GINT64_MODIFIER "x" SUFFIX, base,
                                          tdl_checksum(place, strlen(place), 0));
  return g_build_filename(g_get_user_data_dir(), "tidlinfer", "tunings", name, NULL);
}

char *tdl_tuning_find(const char *model, gboolean is_built_in) {
  g_autofree char *own = tdl_tuning_path_of_user(model, is_built_in);
  if (g_file_test(own, G_FILE_TEST_EXISTS))
    return g_steal_pointer(&own);
  g_autofree char *beside = is_built_in ? NULL : tdl_tuning_path_beside(model);
  return beside != NULL && g_file_test(beside, G_FILE_TEST_EXISTS) ? g_steal_pointer(&beside)
                                                                   : NULL;
}

static void add_pieces(GBytes *bytes, guint64 *checksum) {
  gsize size;
  const guint8 *data = g_bytes_get_data(bytes, &size);
  for (gsize at = 0; at < size; at += PIECE_BYTES)
    *checksum = tdl_checksum(data + at, MIN(size - at, PIECE_BYTES), *checksum);
}

static gboolean add_file(const char *path, guint64 *checksum, GError **error) {
  for (guint64 at = 0;; at += PIECE_BYTES) {
    g_autoptr(GBytes) piece = tdl_read_file_part(path, at, PIECE_BYTES, error);
    if (piece == NULL) {
      tdl_prefix_error_with_path(error, path);
      return FALSE;
    }
    add_pieces(piece, checksum);
    if (g_bytes_get_size(piece) < PIECE_BYTES)
      return TRUE;
  }
}

gboolean tdl_model_checksum(GBytes *bytes, const TdlImported *imported, guint64 *checksum,
                            GError **error) {
  *checksum = 0;
  add_pieces(bytes, checksum);
  g_autoptr(GList) paths =
      g_list_sort(g_hash_table_get_keys(imported->external_paths), (GCompareFunc)strcmp);
  for (const GList *path = paths; path != NULL; path = path->next)
    if (!add_file(path->data, checksum, error))
      return FALSE;
  return TRUE;
}

static char *list_input_shapes(const TdlGraph *graph) {
  GString *text = g_string_new(NULL);
  for (guint i = 0; i < graph->inputs->len; i++) {
    g_autofree char *shape =
        tdl_shape_to_string(&((const TdlValue *)graph->inputs->pdata[i])->type.shape);
    g_string_append_printf(text, "%s%s", i > 0 ? "," : "", shape);
  }
  return g_string_free(text, FALSE);
}

static char *list_numbers(const float *numbers, int count) {
  GString *text = g_string_new(NULL);
  char number[G_ASCII_DTOSTR_BUF_SIZE];
  for (int i = 0; i < count; i++)
    g_string_append_printf(text, "%s%s", i > 0 ? "," : "",
                           g_ascii_formatd(number, sizeof number, "%.6g", numbers[i] + 0.0));
  return g_string_free(text, FALSE);
}

static void insert_word(GHashTable *table, const char *option, int choice) {
  g_hash_table_insert(table, g_strdup(option), tdl_option_dup_word(option, choice));
}

/* Each value has one spelling, however the user gave it. */
static void describe_feed(const TdlFeed *feed, GHashTable *table) {
  const TdlPixelSettings *pixels = &feed->pixels;
  const int channels = pixels->channel_order == TDL_CHANNELS_GRAY ? 1 : 3;
  insert_word(table, "channel-order", pixels->channel_order);
  g_hash_table_insert(table, g_strdup("mean"), list_numbers(pixels->mean, channels));
  g_hash_table_insert(table, g_strdup("std"), list_numbers(pixels->std, channels));
  g_hash_table_insert(table, g_strdup("pad-value"), list_numbers(&pixels->pad_value, 1));
  insert_word(table, "resize", pixels->filter);
  insert_word(table, "fit", feed->fit);
  g_hash_table_insert(table, g_strdup("crop-fraction"), list_numbers(&feed->crop_fraction, 1));
}

void tdl_tuning_bind(TdlTuning *tuning, guint64 checksum, const TdlGraph *graph,
                     const TdlFeed *feed) {
  tuning->model_checksum = checksum;
  g_free(tuning->input_shapes);
  tuning->input_shapes = list_input_shapes(graph);
  describe_feed(feed, tuning->feeding);
}

TdlTuning *tdl_tuning_read(int fd, guint64 checksum, const TdlGraph *graph, GError **error) {
  g_autoptr(GBytes) bytes = tdl_read_open_file(fd, TDL_MAX_MODEL_BYTES, error);
  g_autoptr(TdlTuning) tuning = bytes != NULL ? tdl_tuning_parse(bytes, error) : NULL;
  if (tuning == NULL)
    return NULL;
  g_autofree char *shapes = list_input_shapes(graph);
  if (tuning->model_checksum != checksum)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "the model has changed since it was tuned");
  else if (!g_str_equal(shapes, tuning->input_shapes))
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "it was made for an input of %s, but that is now %s", tuning->input_shapes, shapes);
  else
    return g_steal_pointer(&tuning);
  return NULL;
}

gboolean tdl_tuning_check_feeding(GHashTable *feeding, const TdlFeed *feed, GError **error) {
  g_autoptr(GHashTable) now = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  describe_feed(feed, now);
  g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(now), (GCompareFunc)strcmp);
  for (const GList *name = names; name != NULL; name = name->next) {
    const char *tuned = g_hash_table_lookup(feeding, name->data);
    const char *value = g_hash_table_lookup(now, name->data);
    if (g_strcmp0(tuned, value) == 0)
      continue;
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "it was made with %s=%s, but that is now %s", (const char *)name->data,
                tuned != NULL ? tuned : "", value);
    return FALSE;
  }
  return TRUE;
}

gboolean tdl_tuning_blame(const char *path, GError **error) {
  if (error == NULL)
    return FALSE;
  g_autoptr(GError) cause = g_steal_pointer(error);
  g_autofree char *shown = g_filename_display_name(path);
  g_set_error(
      error, cause->domain, cause->code,
      "its tuning %s cannot be used: %s; run `tidlinfer tune` again, or set precision=model", shown,
      cause->message);
  return FALSE;
}
