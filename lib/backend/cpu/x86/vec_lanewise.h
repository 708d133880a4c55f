/* The operations that work within each 128 bits, and so read alike at every width. The including
 * header names the register type VEC_RAW, and spells an intrinsic with VEC_OP. */
#pragma once

static inline void vi_interleave(const guint8 *const *rows, int count, vi *vectors) {
#if VEC_DOT == 4
  VEC_RAW row[4];
  for (int i = 0; i < 4; i++)
    row[i] = (VEC_RAW)vi_load(rows[i < count ? i : 0]);
  const VEC_RAW low01 = VEC_OP(unpacklo_epi8)(row[0], row[1]);
  const VEC_RAW high01 = VEC_OP(unpackhi_epi8)(row[0], row[1]);
  const VEC_RAW low23 = count > 2 ? VEC_OP(unpacklo_epi8)(row[2], row[3]) : low01;
  const VEC_RAW high23 = count > 2 ? VEC_OP(unpackhi_epi8)(row[2], row[3]) : high01;
  vectors[0] = (vi)VEC_OP(unpacklo_epi16)(low01, low23);
  vectors[1] = (vi)VEC_OP(unpackhi_epi16)(low01, low23);
  vectors[2] = (vi)VEC_OP(unpacklo_epi16)(high01, high23);
  vectors[3] = (vi)VEC_OP(unpackhi_epi16)(high01, high23);
#else
  const VEC_RAW first = (VEC_RAW)vi_load_widened(rows[0]);
  const VEC_RAW second = count > 1 ? (VEC_RAW)vi_load_widened(rows[1]) : first;
  vectors[0] = (vi)VEC_OP(unpacklo_epi16)(first, second);
  vectors[1] = (vi)VEC_OP(unpackhi_epi16)(first, second);
#endif
}

/* Each 128 bits of the result hold four bytes from each vector in turn. */
static inline vb narrow_in_lanes(const vi *vectors, int count, int zero) {
  VEC_RAW words[2];
  for (int i = 0; i < 2; i++) {
    const VEC_RAW pair = VEC_OP(packs_epi32)((VEC_RAW)vectors[MIN(2 * i, count - 1)],
                                             (VEC_RAW)vectors[MIN(2 * i + 1, count - 1)]);
    words[i] = VEC_OP(adds_epi16)(pair, VEC_OP(set1_epi16)((short)zero));
  }
  return (vb)VEC_OP(packus_epi16)(words[0], words[count > 2]);
}

static inline vb vb_clamp(vb x, guint8 min, guint8 max) {
  return (vb)VEC_OP(min_epu8)(VEC_OP(max_epu8)((VEC_RAW)x, VEC_OP(set1_epi8)((char)min)),
                              VEC_OP(set1_epi8)((char)max));
}
