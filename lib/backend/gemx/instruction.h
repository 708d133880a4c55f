/* What the GEMX kernel reads from device memory, and what it leaves there. */
#pragma once

#include <glib.h>

/* Memory is counted in pages. Page 0 holds the instructions, and page 1 a record of each. */
#define TDL_GEMX_PAGE ((gsize)4096)
#define TDL_GEMX_SLOTS 16
#define TDL_GEMX_SLOT_BYTES ((gsize)64)
#define TDL_GEMX_FIRST_DATA_PAGE 2
/* The published images work on blocks of this many rows and columns. */
#define TDL_GEMX_USUAL_BLOCK 128

/* Releases number their operations differently. Each dialect is named after FCN's number. */
typedef enum { TDL_GEMX_DIALECT_7 = 7, TDL_GEMX_DIALECT_8 = 8 } TdlGemxDialect;

/* Multiplies, and then shifts to the right, which rounds down. */
typedef struct {
  int factor, shift;
} TdlGemxRatio;

#define TDL_GEMX_ONE ((TdlGemxRatio){1, 0})

typedef struct {
  guint32 page;
  guint32 pitch; /* In elements. 0 repeats the first row. */
} TdlGemxMatrix;

/* C = (A B + X) * scale. A is m by k, and B k by n. X is int32 and the others are int16. A result
 * that does not fit wraps round. */
typedef struct {
  gboolean fcn; /* The FCN engine then multiplies negative results by the slope. */
  TdlGemxMatrix a, b, c, x;
  guint32 m, k, n;
  TdlGemxRatio scale; /* The factor is from 0 to 65535. */
  TdlGemxRatio slope; /* The factor is from -512 to 511. */
} TdlGemxProduct;

/* Fills one slot. */
void tdl_gemx_encode(const TdlGemxProduct *product, TdlGemxDialect dialect, guint8 *slot);
/* The dialect of the kernel that wrote these records. FALSE if no kernel wrote them all. */
gboolean tdl_gemx_read_records(const guint8 *records, TdlGemxDialect *dialect);

static inline guint64 tdl_gemx_round_up(guint64 size, guint64 block) {
  return (size + block - 1) / block * block;
}

/* Lays out a matrix at `*next_page`, and moves that past it. */
static inline TdlGemxMatrix tdl_gemx_place(guint64 *next_page, guint64 rows, guint32 pitch,
                                           gsize element_size) {
  const TdlGemxMatrix matrix = {(guint32)*next_page, pitch};
  *next_page += tdl_gemx_round_up(rows * pitch * element_size, TDL_GEMX_PAGE) / TDL_GEMX_PAGE;
  return matrix;
}

static inline void *tdl_gemx_at(guint8 *memory, TdlGemxMatrix matrix) {
  return memory + matrix.page * TDL_GEMX_PAGE;
}
