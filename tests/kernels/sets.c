#include "kernels/sets.h"

static void add_once(GArray *sets, TestKernelSet set) {
  for (guint i = 0; i < sets->len; i++) {
    const TestKernelSet *known = &g_array_index(sets, TestKernelSet, i);
    if (known->conv == set.conv && (set.conv != NULL || known->rows == set.rows))
      return;
  }
  g_array_append_val(sets, set);
}

static void add_table(GArray *sets, const TdlKernels *table, gboolean emulated) {
  add_once(sets, (TestKernelSet){NULL, table->rows, emulated});
  for (const TdlConvKernels *const *conv = table->floats; *conv != NULL; conv++)
    add_once(sets, (TestKernelSet){*conv, table->rows, emulated});
  for (const TdlConvKernels *const *conv = table->integers; *conv != NULL; conv++)
    add_once(sets, (TestKernelSet){*conv, table->rows, emulated});
}

#ifdef EMULATES_AVX512
extern const TdlConvKernels emulated_float_avx512, emulated_float_avx512_256,
    emulated_integer_avx512, emulated_integer_vnni, emulated_integer_vnni256;
extern const TdlRowKernels emulated_rows_avx512, emulated_rows_vbmi;

static const TdlKernels emulated_tables[] = {
    {TDL_ISA_AVX512,
     &emulated_rows_avx512,
     {&emulated_float_avx512, &emulated_float_avx512_256},
     {&emulated_integer_avx512}},
    {TDL_ISA_AVX512_VNNI,
     &emulated_rows_vbmi,
     {NULL},
     {&emulated_integer_vnni, &emulated_integer_vnni256}},
};
#endif

GArray *test_kernel_sets(void) {
  GArray *sets = g_array_new(FALSE, FALSE, sizeof(TestKernelSet));
  for (int isa = 0; isa < TDL_N_ISAS; isa++) {
    const TdlKernels table = tdl_kernels(isa);
    if (tdl_isa_supported(isa))
      add_table(sets, &table, FALSE);
  }
#ifdef EMULATES_AVX512
  /* Also where the real instructions ran, which checks the emulator. */
  for (gsize i = 0; i < G_N_ELEMENTS(emulated_tables) && tdl_isa_supported(TDL_ISA_AVX2); i++)
    add_table(sets, &emulated_tables[i], TRUE);
#endif
  return sets;
}
