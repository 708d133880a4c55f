#include "text.h"

#include <pango/pangocairo.h>

#define MAX_CHARACTERS 200
/* Track ids never repeat, so the cache is emptied when it has grown to this. */
#define MAX_BYTES (4 << 20)

struct _TdlTextCache {
  PangoLayout *layout;
  GHashTable *images; /* By text. */
  gsize n_bytes;
  int size, max_width;
};

TdlTextCache *tdl_text_cache_new(void) {
  TdlTextCache *cache = g_new0(TdlTextCache, 1);
  cache->images = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  return cache;
}

void tdl_text_cache_free(TdlTextCache *cache) {
  g_clear_object(&cache->layout);
  g_hash_table_unref(cache->images);
  g_free(cache);
}

void tdl_text_cache_begin_frame(TdlTextCache *cache, int size, int max_width) {
  if (size == cache->size && max_width == cache->max_width && cache->n_bytes < MAX_BYTES)
    return;
  g_hash_table_remove_all(cache->images);
  cache->n_bytes = 0;
  cache->size = size;
  cache->max_width = max_width;
}

/* The font map is the cache's own, since the default one belongs to a thread. */
static PangoLayout *layout_new(void) {
  PangoFontMap *fonts = pango_cairo_font_map_new();
  PangoContext *context = pango_font_map_create_context(fonts);
  PangoLayout *layout = pango_layout_new(context);
  g_object_unref(context);
  g_object_unref(fonts);
  pango_layout_set_single_paragraph_mode(layout, TRUE);
  pango_layout_set_ellipsize(layout, PANGO_ELLIPSIZE_END);
  return layout;
}

static void lay_out(TdlTextCache *cache, const char *text) {
  if (!cache->layout)
    cache->layout = layout_new();
  PangoFontDescription *font = pango_font_description_from_string("Sans");
  pango_font_description_set_absolute_size(font, cache->size * PANGO_SCALE);
  pango_layout_set_font_description(cache->layout, font);
  pango_font_description_free(font);
  pango_layout_set_width(cache->layout, CLAMP(cache->max_width, 1, G_MAXINT16) * PANGO_SCALE);

  const char *end = text;
  for (int i = 0; i < MAX_CHARACTERS && *end; i++)
    end = g_utf8_next_char(end);
  pango_layout_set_text(cache->layout, text, (int)(end - text));
}

static TdlTextImage *render(PangoLayout *layout) {
  PangoRectangle extent;
  pango_layout_get_pixel_extents(layout, NULL, &extent);
  /* Without fonts Pango gives extents that make no sense. */
  const int width = CLAMP(extent.width, 0, G_MAXINT16), height = CLAMP(extent.height, 0, 4096);
  const int stride = cairo_format_stride_for_width(CAIRO_FORMAT_A8, width);
  TdlTextImage *image = g_malloc0(sizeof *image + (gsize)stride * height);
  *image = (TdlTextImage){width, height, stride,
                          PANGO_PIXELS(pango_layout_get_baseline(layout)) - extent.y};

  cairo_surface_t *surface =
      cairo_image_surface_create_for_data(image->coverage, CAIRO_FORMAT_A8, width, height, stride);
  cairo_t *cairo = cairo_create(surface);
  cairo_move_to(cairo, -extent.x, -extent.y);
  pango_cairo_show_layout(cairo, layout);
  cairo_destroy(cairo);
  cairo_surface_destroy(surface);
  return image;
}

const TdlTextImage *tdl_text_cache_get(TdlTextCache *cache, const char *text) {
  TdlTextImage *image = g_hash_table_lookup(cache->images, text);
  if (!image) {
    lay_out(cache, text);
    image = render(cache->layout);
    g_hash_table_insert(cache->images, g_strdup(text), image);
    cache->n_bytes += sizeof *image + (gsize)image->stride * image->height;
  }
  return image->width > 0 ? image : NULL;
}
