/* The code with one variant chosen for each launch. */
#include "backend/opencl/code.h"

/* The source with the kernels that the launches name. */
static void add_sources(TdlClCode *code, const guint32 *choices) {
  g_autoptr(GHashTable) added = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < code->launches->len; i++) {
    TdlClLaunch *launch = &g_array_index(code->launches, TdlClLaunch, i);
    if (launch->n_variants == 0)
      continue;
    const TdlClVariant *variant = tdl_cl_variant(code, launch, choices != NULL ? choices[i] : 0);
    launch->kernel = variant->kernel;
    launch->groups = variant->groups;
    launch->group_size = variant->group_size;
    if (g_hash_table_add(added, (gpointer)variant->kernel))
      g_string_append(code->source, variant->source);
  }
}

void tdl_cl_code_complete(TdlClCode *code, const char *fixed_kernels) {
  code->preamble_length = code->source->len;
  g_string_append(code->source, fixed_kernels);
  code->fixed_length = code->source->len;
  add_sources(code, NULL);
}

TdlClCode *tdl_cl_code_vary(const TdlClCode *code, const guint32 *choices) {
  TdlClCode *varied = g_new(TdlClCode, 1);
  *varied = *code;
  varied->source = g_string_new_len(code->source->str, (gssize)code->fixed_length);
  varied->launches = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(TdlClLaunch)),
                                         code->launches->data, code->launches->len);
  add_sources(varied, choices);
  return varied;
}

void tdl_cl_varied_code_free(TdlClCode *varied) {
  g_string_free(varied->source, TRUE);
  g_array_unref(varied->launches);
  g_free(varied);
}

char *tdl_cl_code_with_all_variants(const TdlClCode *code) {
  GString *source = g_string_new_len(code->source->str, (gssize)code->fixed_length);
  g_autoptr(GHashTable) added = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < code->variants->len; i++) {
    const TdlClVariant *variant = &g_array_index(code->variants, TdlClVariant, i);
    if (g_hash_table_add(added, (gpointer)variant->kernel))
      g_string_append(source, variant->source);
  }
  return g_string_free(source, FALSE);
}
