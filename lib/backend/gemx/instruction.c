#include "backend/gemx/instruction.h"

#include <string.h>

#define OPCODE_GEMM 2

void tdl_gemx_encode(const TdlGemxProduct *product, TdlGemxDialect dialect, guint8 *slot) {
  const guint32 slope = ((guint32)product->slope.factor << 6 | product->slope.shift) & 0xffff;
  guint32 words[TDL_GEMX_SLOT_BYTES / sizeof(guint32)] = {
      product->fcn ? dialect : OPCODE_GEMM,
      product->a.page,
      product->b.page,
      product->c.page,
      product->x.page,
      product->m,
      product->k,
      product->n,
      product->a.pitch,
      product->b.pitch,
      product->c.pitch,
      product->x.pitch,
      (guint32)product->scale.factor << 8 | product->scale.shift,
      product->fcn ? slope : 0,
  };
  for (gsize i = 0; i < G_N_ELEMENTS(words); i++)
    words[i] = GUINT32_TO_LE(words[i]);
  memcpy(slot, words, sizeof words);
}

static gboolean all_are_results(const guint8 *records, TdlGemxDialect dialect) {
  const guint32 opcode = GUINT32_TO_LE(dialect == TDL_GEMX_DIALECT_7 ? 5 : 6);
  for (gsize slot = 0; slot < TDL_GEMX_SLOTS; slot++)
    if (memcmp(records + slot * TDL_GEMX_SLOT_BYTES, &opcode, sizeof opcode) != 0)
      return FALSE;
  return TRUE;
}

gboolean tdl_gemx_read_records(const guint8 *records, TdlGemxDialect *dialect) {
  *dialect = all_are_results(records, TDL_GEMX_DIALECT_7) ? TDL_GEMX_DIALECT_7 : TDL_GEMX_DIALECT_8;
  return all_are_results(records, *dialect);
}
