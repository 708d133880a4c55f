/* For a build without Pango, where tidloverlay draws no text. */
#include "text.h"

TdlTextCache *tdl_text_cache_new(void) {
  return NULL;
}

void tdl_text_cache_free(TdlTextCache *cache) {}

void tdl_text_cache_begin_frame(TdlTextCache *cache, int size, int max_width) {}

const TdlTextImage *tdl_text_cache_get(TdlTextCache *cache, const char *text) {
  return NULL;
}
