/* One VEX or EVEX instruction of the opcode map 0F38, and the registers of the thread that it
 * stopped. */
#pragma once

#include <glib.h>
#include <ucontext.h>

typedef enum { PREFIX_NONE, PREFIX_66, PREFIX_F3, PREFIX_F2 } TestX86Prefix;

typedef struct {
  int length;
  gboolean evex, broadcasts;
  TestX86Prefix prefix;
  guint8 opcode;
  int bytes;         /* Of a vector. */
  int reg, vvvv, rm; /* `rm` is -1 where the operand is in memory. */
  gboolean has_sib;
  guintptr base, index; /* With the displacement, and scaled. */
} TestX86Instruction;

typedef union {
  guint8 u8[64];
  gint8 i8[64];
  guint16 u16[32];
  gint16 i16[32];
  guint32 u32[16];
  float f32[16];
} TestX86Vector;

typedef enum {
  TEST_X86_DONE,
  TEST_X86_UNKNOWN,
  TEST_X86_INVALID,    /* #UD, or the #NM of tiles that Linux has not allowed: SIGILL. */
  TEST_X86_PROTECTION, /* #GP: SIGSEGV. */
} TestX86Outcome;

/* Fails for any other kind of instruction, and for one with a mask or with W set. */
gboolean test_x86_decode(const ucontext_t *context, TestX86Instruction *instruction);

/* To be called once, before the other two. */
void test_x86_find_registers(void);
TestX86Vector test_x86_read_vector(const ucontext_t *context, int number);
void test_x86_write_vector(ucontext_t *context, int number, const TestX86Vector *vector);

/* These run with denormals flushed and rounding to nearest, as the instructions do. */
TestX86Outcome test_x86_run_vectors(const TestX86Instruction *instruction, ucontext_t *context);
TestX86Outcome test_x86_run_tiles(const TestX86Instruction *instruction, gboolean permitted);

static inline float test_x86_widen_bfloat16(guint32 half) {
  const union {
    guint32 bits;
    float real;
  } wide = {half << 16};
  return wide.real;
}
