#include "emulators/x86/instruction.h"

#include <cpuid.h>
#include <string.h>

static guintptr general_register(const ucontext_t *context, int number) {
  static const int places[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};
  return (guintptr)context->uc_mcontext.gregs[places[number]];
}

/* `x` and `b` extend the index and the base. Returns where the instruction ends. */
static const guint8 *decode_address(const ucontext_t *context, const guint8 *code, int x, int b,
                                    TestX86Instruction *instruction) {
  const int mod = *code >> 6;
  int base = *code++ & 7;
  instruction->has_sib = base == 4;
  if (instruction->has_sib) {
    const int index = x << 3 | (*code >> 3 & 7);
    instruction->index = index == 4 ? 0 : general_register(context, index) << (*code >> 6);
    base = *code++ & 7;
  }
  const gboolean has_base = mod != 0 || base != 5;
  gint32 displacement = 0;
  if (mod == 1) {
    /* EVEX counts a short one in operands. */
    const int unit = !instruction->evex ? 1 : instruction->broadcasts ? 4 : instruction->bytes;
    displacement = (gint8)*code++ * unit;
  } else if (mod == 2 || !has_base) {
    memcpy(&displacement, code, sizeof displacement);
    code += sizeof displacement;
  }
  instruction->base = (guintptr)(gssize)displacement;
  if (has_base)
    instruction->base += general_register(context, b << 3 | base);
  else if (!instruction->has_sib)
    instruction->base += (guintptr)code;
  return code;
}

gboolean test_x86_decode(const ucontext_t *context, TestX86Instruction *instruction) {
  const guint8 *const start = (const guint8 *)context->uc_mcontext.gregs[REG_RIP];
  const gboolean evex = start[0] == 0x62;
  if ((!evex && start[0] != 0xc4) || (start[1] & (evex ? 0x0f : 0x1f)) != 2 || start[2] & 0x80 ||
      (evex && start[3] & 0x87))
    return FALSE;
  /* The prefixes hold their parts of registers' numbers inverted. */
  const int r = !(start[1] & 0x80), x = !(start[1] & 0x40), b = !(start[1] & 0x20);
  const guint8 *code = start + (evex ? 4 : 3);
  *instruction = (TestX86Instruction){
      .evex = evex,
      .broadcasts = evex && start[3] & 0x10,
      .prefix = start[2] & 3,
      .opcode = code[0],
      .bytes = 16 << (evex ? start[3] >> 5 & 3 : start[2] >> 2 & 1),
      .reg = (evex && !(start[1] & 0x10)) << 4 | r << 3 | (code[1] >> 3 & 7),
      .vvvv = (evex && !(start[3] & 0x08)) << 4 | (~start[2] >> 3 & 15),
      .rm = code[1] >> 6 == 3 ? (evex && x) << 4 | b << 3 | (code[1] & 7) : -1,
  };
  code = instruction->rm < 0 ? decode_address(context, code + 1, x, b, instruction) : code + 2;
  instruction->length = (int)(code - start);
  return instruction->bytes <= 64;
}

/* A signal's frame has the registers as XSAVE stores them, in parts. A part whose bit in the header
 * is clear is all zeros, whatever the frame holds. */
#define HEADER_OFFSET 512

typedef struct {
  int bit, first_register, first_byte, bytes;
  guint offset; /* 0 if the processor lacks it. */
} Part;

static Part parts[] = {{1, 0, 0, 16, 160}, {2, 0, 16, 16}, {6, 0, 32, 32}, {7, 16, 0, 64}};

void test_x86_find_registers(void) {
  guint32 saved, unused;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  for (gsize i = 1; i < G_N_ELEMENTS(parts); i++)
    if (saved >> parts[i].bit & 1)
      __get_cpuid_count(0xd, parts[i].bit, &unused, &parts[i].offset, &unused, &unused);
}

static guint8 *piece_of(const ucontext_t *context, const Part *part, int number) {
  if (part->offset == 0 || (number & 16) != part->first_register)
    return NULL;
  return (guint8 *)context->uc_mcontext.fpregs + part->offset + (gsize)(number & 15) * part->bytes;
}

TestX86Vector test_x86_read_vector(const ucontext_t *context, int number) {
  const guint8 in_use = ((const guint8 *)context->uc_mcontext.fpregs)[HEADER_OFFSET];
  TestX86Vector vector = {{0}};
  for (const Part *part = parts; part < parts + G_N_ELEMENTS(parts); part++) {
    const guint8 *piece = piece_of(context, part, number);
    if (piece != NULL && in_use >> part->bit & 1)
      memcpy(vector.u8 + part->first_byte, piece, part->bytes);
  }
  return vector;
}

void test_x86_write_vector(ucontext_t *context, int number, const TestX86Vector *vector) {
  guint8 *frame = (guint8 *)context->uc_mcontext.fpregs;
  for (const Part *part = parts; part < parts + G_N_ELEMENTS(parts); part++) {
    guint8 *piece = piece_of(context, part, number);
    if (piece == NULL)
      continue;
    if (!(frame[HEADER_OFFSET] >> part->bit & 1))
      memset(frame + part->offset, 0, (gsize)16 * part->bytes);
    frame[HEADER_OFFSET] |= 1 << part->bit;
    memcpy(piece, vector->u8 + part->first_byte, part->bytes);
  }
}
