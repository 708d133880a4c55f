/* Renders short texts, literally and on one line, and keeps them for later frames. */
#pragma once

#include <glib.h>

typedef struct {
  int width, height, stride;
  int baseline; /* Rows from the top. */
  guint8 coverage[];
} TdlTextImage;

typedef struct _TdlTextCache TdlTextCache;

TdlTextCache *tdl_text_cache_new(void);
void tdl_text_cache_free(TdlTextCache *cache);
/* Call it before each frame; the images of earlier frames end here. `size` is the font's in
 * pixels, and a text wider than `max_width` is cut short. */
void tdl_text_cache_begin_frame(TdlTextCache *cache, int size, int max_width);
/* `text` is UTF-8. Gives NULL if it cannot be rendered, as in a build without Pango. */
const TdlTextImage *tdl_text_cache_get(TdlTextCache *cache, const char *text);
