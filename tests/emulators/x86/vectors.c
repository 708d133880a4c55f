/* AVX-VNNI and AVX-512 BF16, as Intel's manual defines them. */
#include <math.h>
#include <string.h>

#include "emulators/x86/instruction.h"

static TestX86Vector read_operand(const TestX86Instruction *instruction, ucontext_t *context) {
  if (instruction->rm >= 0)
    return test_x86_read_vector(context, instruction->rm);
  const guint8 *from = (const guint8 *)(instruction->base + instruction->index);
  TestX86Vector vector = {{0}};
  for (int i = 0; i < instruction->bytes; i++)
    vector.u8[i] = from[instruction->broadcasts ? i % 4 : i];
  return vector;
}

static guint16 narrow(guint32 bits) {
  const guint32 size = bits & 0x7fffffff;
  if (size < 0x00800000)
    return bits >> 16 & 0x8000;
  if (size > 0x7f800000)
    return (guint16)(bits >> 16 | 0x40);
  return (guint16)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static void vpdpbusd(TestX86Vector *to, const TestX86Vector *a, const TestX86Vector *b, int lanes) {
  for (int i = 0; i < 4 * lanes; i++)
    to->u32[i / 4] += (guint32)(a->u8[i] * b->i8[i]);
}

static void vpdpwssd(TestX86Vector *to, const TestX86Vector *a, const TestX86Vector *b, int lanes) {
  for (int i = 0; i < 2 * lanes; i++)
    to->u32[i / 2] += (guint32)(a->i16[i] * b->i16[i]);
}

/* The odd product of each pair is added first. */
static void vdpbf16ps(TestX86Vector *to, const TestX86Vector *a, const TestX86Vector *b,
                      int lanes) {
  for (int i = 2 * lanes - 1; i >= 0; i--)
    to->f32[i / 2] = fmaf(test_x86_widen_bfloat16(a->u16[i]), test_x86_widen_bfloat16(b->u16[i]),
                          to->f32[i / 2]);
}

static void vcvtne2ps2bf16(TestX86Vector *to, const TestX86Vector *a, const TestX86Vector *b,
                           int lanes) {
  for (int i = 0; i < lanes; i++) {
    to->u16[i] = narrow(b->u32[i]);
    to->u16[lanes + i] = narrow(a->u32[i]);
  }
}

static void vcvtneps2bf16(TestX86Vector *to, const TestX86Vector *a, const TestX86Vector *b,
                          int lanes) {
  vcvtne2ps2bf16(to, &(TestX86Vector){{0}}, b, lanes);
}

TestX86Outcome test_x86_run_vectors(const TestX86Instruction *instruction, ucontext_t *context) {
  static const struct {
    gboolean evex;
    TestX86Prefix prefix;
    guint8 opcode;
    void (*run)(TestX86Vector *to, const TestX86Vector *a, const TestX86Vector *b, int lanes);
  } known[] = {
      {FALSE, PREFIX_66, 0x50, vpdpbusd},     {FALSE, PREFIX_66, 0x52, vpdpwssd},
      {TRUE, PREFIX_F3, 0x52, vdpbf16ps},     {TRUE, PREFIX_F2, 0x72, vcvtne2ps2bf16},
      {TRUE, PREFIX_F3, 0x72, vcvtneps2bf16},
  };
  for (gsize i = 0; i < G_N_ELEMENTS(known); i++) {
    if (known[i].evex != instruction->evex || known[i].prefix != instruction->prefix ||
        known[i].opcode != instruction->opcode)
      continue;
    TestX86Vector to = test_x86_read_vector(context, instruction->reg);
    const TestX86Vector a = test_x86_read_vector(context, instruction->vvvv);
    const TestX86Vector b = read_operand(instruction, context);
    known[i].run(&to, &a, &b, instruction->bytes / 4);
    memset(to.u8 + instruction->bytes, 0, sizeof to - instruction->bytes);
    test_x86_write_vector(context, instruction->reg, &to);
    return TEST_X86_DONE;
  }
  return TEST_X86_UNKNOWN;
}
