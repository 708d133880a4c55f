/* AMX's instructions, as assembly: gcc's intrinsics do not say which memory they touch. */
#pragma once

#include <glib.h>
#include <string.h>

#define AMX_ROWS 16

#define AMX_ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define AMX_LOAD(tile, from, stride)                  \
  __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #tile \
                   :                                  \
                   : "r"(from), "r"((gssize)(stride)) \
                   : "memory")
#define AMX_STORE(tile, to, stride)                       \
  __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" \
                   :                                      \
                   : "r"(to), "r"((gssize)(stride))       \
                   : "memory")
/* The including file names the instruction AMX_PRODUCT. */
#define AMX_MULTIPLY(sums, pixels, weights) \
  __asm__ volatile(AMX_PRODUCT " %%tmm" #weights ", %%tmm" #pixels ", %%tmm" #sums : :)

typedef struct {
  _Alignas(64) guint8 palette;
  guint8 start_row, reserved[14];
  guint16 bytes[16];
  guint8 rows[16];
} AmxShapes;

/* Makes tiles 0 to 3 sums, 4 and 5 pixels of `words` words, and 6 and 7 their weights. Loading
 * shapes is slow and reading them is not. Nothing is remembered, since any library may use this
 * thread's tiles between two calls. */
static inline void amx_configure(int words) {
  const guint8 rows = (guint8)words;
  const guint16 bytes = (guint16)(4 * words);
  const AmxShapes wanted = {.palette = 1,
                            .bytes = {64, 64, 64, 64, bytes, bytes, 64, 64},
                            .rows = {16, 16, 16, 16, 16, 16, rows, rows}};
  AmxShapes present;
  __asm__ volatile("sttilecfg %0" : "=m"(present));
  if (memcmp(&present, &wanted, sizeof wanted) != 0)
    __asm__ volatile("ldtilecfg %0" : : "m"(wanted));
}

/* Tiles that are in use cost 8 KiB at each switch of threads, and keep a core from deep sleep. */
static inline void amx_release(void) {
  __asm__ volatile("tilerelease");
}
