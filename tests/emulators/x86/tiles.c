/* AMX with palette 1, as Intel's manual defines it. */
#include <math.h>
#include <string.h>

#include "emulators/x86/instruction.h"

enum { TILES = 8, MOST_ROWS = 16, MOST_BYTES = 64 };

typedef struct {
  guint8 palette, start_row, reserved[14];
  guint16 bytes[16];
  guint8 rows[16];
} Configuration;

static __thread Configuration shapes;
static __thread TestX86Vector tiles[TILES][MOST_ROWS];

static TestX86Outcome configure(const void *from) {
  Configuration wanted;
  memcpy(&wanted, from, sizeof wanted);
  if (wanted.palette == 0)
    wanted = (Configuration){0};
  gboolean valid = wanted.palette <= 1;
  for (gsize i = 0; i < sizeof wanted.reserved; i++)
    valid &= wanted.reserved[i] == 0;
  for (gsize i = 0; i < G_N_ELEMENTS(wanted.rows); i++)
    valid &= wanted.rows[i] <= (i < TILES ? MOST_ROWS : 0) && wanted.bytes[i] <= MOST_BYTES &&
             (wanted.rows[i] == 0) == (wanted.bytes[i] == 0);
  if (!valid)
    return TEST_X86_PROTECTION;
  shapes = wanted;
  memset(tiles, 0, sizeof tiles);
  return TEST_X86_DONE;
}

static gboolean exists(int tile) {
  return tile >= 0 && tile < TILES && shapes.rows[tile] > 0;
}

static gboolean holds_words(int tile) {
  return exists(tile) && shapes.bytes[tile] % 4 == 0;
}

static TestX86Outcome zero(int tile) {
  if (!exists(tile))
    return TEST_X86_INVALID;
  memset(tiles[tile], 0, sizeof tiles[tile]);
  shapes.start_row = 0;
  return TEST_X86_DONE;
}

static TestX86Outcome move(const TestX86Instruction *instruction, gboolean stores) {
  const int tile = instruction->reg;
  if (!instruction->has_sib || !holds_words(tile) || shapes.start_row >= shapes.rows[tile])
    return TEST_X86_INVALID;
  for (int row = shapes.start_row; row < shapes.rows[tile]; row++) {
    void *memory = (void *)(instruction->base + row * instruction->index);
    if (stores)
      memcpy(memory, &tiles[tile][row], shapes.bytes[tile]);
    else
      memcpy(&tiles[tile][row], memory, shapes.bytes[tile]);
  }
  shapes.start_row = 0;
  return TEST_X86_DONE;
}

/* Columns past a tile's width hold zeros in `b`, and are never stored from `sums`. */
static void add_byte_products(TestX86Vector *restrict sums, const TestX86Vector *a,
                              const TestX86Vector *b, int depth, TestX86Prefix prefix) {
  const gboolean a_is_signed = prefix == PREFIX_F3 || prefix == PREFIX_F2;
  const guint32 b_sign = prefix == PREFIX_66 || prefix == PREFIX_F2 ? 0x80 : 0;
  for (int k = 0; k < 4 * depth; k++) {
    const guint32 x = a_is_signed ? (guint32)a->i8[k] : a->u8[k];
    for (int n = 0; n < 16; n++)
      sums->u32[n] += x * (((b[k / 4].u32[n] >> k % 4 * 8 & 0xff) ^ b_sign) - b_sign);
  }
}

/* Even and odd products are summed apart. */
static void add_bfloat16_products(TestX86Vector *sums, const TestX86Vector *a,
                                  const TestX86Vector *b, int depth) {
  float parts[2][16] = {{0}};
  for (int k = 0; k < 2 * depth; k++) {
    const float x = test_x86_widen_bfloat16(a->u16[k]);
    for (int n = 0; n < 16; n++)
      parts[k % 2][n] =
          fmaf(x, test_x86_widen_bfloat16(b[k / 2].u32[n] >> k % 2 * 16), parts[k % 2][n]);
  }
  for (int n = 0; n < 16; n++)
    sums->f32[n] += parts[0][n] + parts[1][n];
}

static TestX86Outcome multiply(const TestX86Instruction *instruction, gboolean bfloat16) {
  const int sums = instruction->reg, a = instruction->rm, b = instruction->vvvv;
  if (!holds_words(sums) || !holds_words(a) || !holds_words(b) || sums == a || sums == b ||
      a == b || shapes.rows[sums] != shapes.rows[a] || shapes.bytes[sums] != shapes.bytes[b] ||
      shapes.bytes[a] != 4 * shapes.rows[b])
    return TEST_X86_INVALID;
  for (int row = 0; row < shapes.rows[sums]; row++) {
    TestX86Vector *to = &tiles[sums][row];
    if (bfloat16)
      add_bfloat16_products(to, &tiles[a][row], tiles[b], shapes.rows[b]);
    else
      add_byte_products(to, &tiles[a][row], tiles[b], shapes.rows[b], instruction->prefix);
    memset(to->u8 + shapes.bytes[sums], 0, MOST_BYTES - shapes.bytes[sums]);
  }
  shapes.start_row = 0;
  return TEST_X86_DONE;
}

TestX86Outcome test_x86_run_tiles(const TestX86Instruction *instruction, gboolean permitted) {
  const TestX86Prefix prefix = instruction->prefix;
  const int opcode = instruction->opcode;
  if (instruction->evex || instruction->bytes != 16)
    return TEST_X86_UNKNOWN;
  if (opcode == 0x5e || (opcode == 0x5c && prefix == PREFIX_F3))
    return permitted ? multiply(instruction, opcode == 0x5c) : TEST_X86_INVALID;
  if (instruction->vvvv != 0)
    return TEST_X86_UNKNOWN;
  if (opcode == 0x4b && prefix != PREFIX_NONE)
    return permitted ? move(instruction, prefix == PREFIX_F3) : TEST_X86_INVALID;
  if (opcode == 0x49 && prefix == PREFIX_F2 && instruction->rm == 0)
    return permitted ? zero(instruction->reg) : TEST_X86_INVALID;

  /* The configuration needs no permission. */
  void *memory = (void *)(instruction->base + instruction->index);
  if (opcode != 0x49 || instruction->reg != 0 || instruction->rm > 0)
    return TEST_X86_UNKNOWN;
  if (prefix == PREFIX_NONE)
    return configure(instruction->rm == 0 ? &(Configuration){0} : memory);
  if (prefix != PREFIX_66 || instruction->rm == 0)
    return TEST_X86_UNKNOWN;
  memcpy(memory, &shapes, sizeof shapes);
  return TEST_X86_DONE;
}
