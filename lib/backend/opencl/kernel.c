/* A kernel's text and arguments. No text of the model's reaches the source, and no float. */
#include "backend/opencl/kernel.h"

#include <string.h>

#include "compile/memory_plan.h"

typedef struct {
  const char *label, *lines;
  int open_blocks;
  TdlClVariant variant;
} Opening;

static const char *format_text(TdlClKernel *kernel, const char *format, va_list arguments)
    G_GNUC_PRINTF(2, 0);

static const char *format_text(TdlClKernel *kernel, const char *format, va_list arguments) {
  g_autofree char *raw = g_strdup_vprintf(format, arguments);
  g_autoptr(GString) text = g_string_new(NULL);
  for (const char *at = raw; *at != '\0'; at++) {
    if (*at != '$')
      g_string_append_c(text, *at);
    else if (kernel->width > 1)
      g_string_append_printf(text, "%d", kernel->width);
  }
  return g_string_chunk_insert(kernel->texts, text->str);
}

const char *tdl_cl_text(TdlClKernel *kernel, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = format_text(kernel, format, arguments);
  va_end(arguments);
  return text;
}

void tdl_cl_line(TdlClKernel *kernel, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *line = format_text(kernel, format, arguments);
  va_end(arguments);
  kernel->depth -= line[0] == '}';
  g_string_append_printf(kernel->body, "%*s%s\n", 2 * kernel->depth, "", line);
  kernel->depth += g_str_has_suffix(line, "{");
}

const char *tdl_cl_let(TdlClKernel *kernel, const char *type, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *value = format_text(kernel, format, arguments);
  va_end(arguments);
  const char *name = tdl_cl_text(kernel, "v%d", kernel->n_variables++);
  tdl_cl_line(kernel, "const %s %s = %s;", type, name, value);
  return name;
}

static const char *add_number(TdlClKernel *kernel, const char *type, gint32 bits, int buffer) {
  g_array_append_val(kernel->generator->code->numbers, bits);
  g_array_append_val(kernel->generator->number_buffers, buffer);
  const char *name = tdl_cl_text(kernel, "a%u", kernel->launch.n_numbers++);
  g_string_append_printf(kernel->parameters, ", %s %s", type, name);
  return name;
}

const char *tdl_cl_int(TdlClKernel *kernel, gint32 number) {
  return add_number(kernel, "int", number, TDL_CL_CONSTANTS);
}

const char *tdl_cl_float(TdlClKernel *kernel, float number) {
  gint32 bits;
  memcpy(&bits, &number, sizeof bits);
  return add_number(kernel, "float", bits, TDL_CL_CONSTANTS);
}

const char *tdl_cl_element_type(TdlDType dtype) {
  static const char *const names[TDL_N_DTYPES] = {
      [TDL_F32] = "float", [TDL_F16] = "ushort", [TDL_U8] = "uchar",
      [TDL_I8] = "char",   [TDL_U16] = "ushort", [TDL_I16] = "short",
      [TDL_I32] = "int",   [TDL_I64] = "int2",   [TDL_BOOL] = "uchar"};
  return names[dtype];
}

const char *tdl_cl_register_type(TdlDType dtype) {
  return dtype == TDL_F32 ? "float$" : "int$";
}

static void note_use(TdlClKernel *kernel, const TdlView *view) {
  kernel->launch.bytes += tdl_view_bytes(view);
  if (view->buffer == TDL_CL_CONSTANTS)
    return;
  TdlLifetime *lifetime = &g_array_index(kernel->generator->lifetimes, TdlLifetime, view->buffer);
  lifetime->last_step = (int)kernel->generator->code->launches->len;
  if (lifetime->first_step < 0)
    lifetime->first_step = lifetime->last_step;
}

TdlClTensor tdl_cl_tensor(TdlClKernel *kernel, const TdlView *view, const TdlType *type) {
  const gboolean is_target = view == &kernel->target;
  const char *offset = add_number(kernel, "int", (gint32)view->offset, view->buffer);
  const char *name = tdl_cl_text(kernel, "t%s", offset + 1);
  const TdlClTensor tensor = {name, *view, type->dtype, type->quant};
  const char *pointer =
      tdl_cl_text(kernel, "global %s%s *", is_target ? "" : "const ",
                  tdl_cl_holds_halves(&tensor) ? "half" : tdl_cl_element_type(type->dtype));
  const char *base = view->buffer == TDL_CL_CONSTANTS ? "constants"
                     : is_target                      ? "to + frame"
                                                      : "from + frame";
  g_string_append_printf(kernel->pointers, "  %s%s = (%s)(%s + %s);\n", pointer, name, pointer,
                         base, offset);
  note_use(kernel, view);
  return tensor;
}

void tdl_cl_overflows_if(TdlClKernel *kernel, const char *comparison) {
  if (kernel->overflow_offset == NULL)
    kernel->overflow_offset = add_number(kernel, "int", 0, kernel->generator->overflow_buffer);
  tdl_cl_line(kernel, "overflows |= %s(%s);", kernel->width > 1 ? "any" : "", comparison);
}

TdlClTensor tdl_cl_array(TdlClKernel *kernel, TdlDType dtype, gsize count, const void *data) {
  TdlView view;
  void *memory = tdl_cl_add_constants(kernel->generator, dtype, count, &view);
  if (memory != NULL && data != NULL)
    memcpy(memory, data, count * tdl_dtype_size(dtype));
  return tdl_cl_tensor(kernel, &view, &(TdlType){dtype});
}

void tdl_cl_kernel_begin(TdlClKernel *kernel, TdlClGenerator *generator,
                         const TdlNode *const *nodes, guint n_nodes, const TdlView *target) {
  TdlClCode *code = generator->code;
  *kernel = (TdlClKernel){generator,
                          code->style,
                          nodes,
                          n_nodes,
                          .target = *target,
                          .launch = {g_string_chunk_insert_const(code->names, generator->origin),
                                     .first_number = code->numbers->len},
                          .parameters = g_string_new(NULL),
                          .pointers = g_string_new(NULL),
                          .body = g_string_new(NULL),
                          .texts = g_string_chunk_new(4096),
                          .depth = 1,
                          .openings = g_array_new(FALSE, FALSE, sizeof(Opening))};
  /* The size of a frame is known only once memory is planned. */
  g_string_printf(kernel->pointers, "  const size_t frame = get_global_id(1) * %s;\n",
                  tdl_cl_int(kernel, 0));
}

void tdl_cl_begin_variant(TdlClKernel *kernel) {
  kernel->fork.length = kernel->body->len;
  kernel->fork.depth = kernel->depth;
}

void tdl_cl_end_variant(TdlClKernel *kernel, const char *label, guint guesses) {
  const Opening opening = {
      label,
      g_string_chunk_insert(kernel->texts, kernel->body->str + kernel->fork.length),
      kernel->depth - kernel->fork.depth,
      {.groups = kernel->launch.groups, kernel->launch.group_size, guesses}};
  g_array_append_val(kernel->openings, opening);
  g_string_truncate(kernel->body, kernel->fork.length);
  kernel->depth = kernel->fork.depth;
}

/* The text before a kernel's name, and after it. */
static const char *head_of(TdlClKernel *kernel, gsize group_size) {
  return tdl_cl_text(kernel, "kernel __attribute__((reqd_work_group_size(%zu, 1, 1)))", group_size);
}

static const char *rest_of(TdlClKernel *kernel, const char *body) {
  /* One branch at the end, since one at each store would keep a GPU's loads apart. */
  if (kernel->overflow_offset != NULL)
    body = tdl_cl_text(
        kernel, "  int overflows = 0;\n%.*s  if (overflows) *(global int *)(to + %s) = 1;\n}\n",
        (int)(strrchr(body, '}') - body), body, kernel->overflow_offset);
  return tdl_cl_text(kernel,
                     "(global const uchar *restrict from, global uchar *restrict to,\n"
                     "    global const uchar *restrict constants%s) {\n%s%s",
                     kernel->parameters->str, kernel->pointers->str, body);
}

/* Its name is the same in every model, so that they can share its times. */
static void add_variant(TdlClKernel *kernel, const char *kind, const Opening *opening) {
  TdlClCode *code = kernel->generator->code;
  g_autoptr(GString) body = g_string_new(kernel->body->str);
  g_string_insert(body, (gssize)kernel->fork.length, opening->lines);
  for (int i = 0; i < opening->open_blocks; i++)
    g_string_append(body, "}\n");
  const char *rest = rest_of(kernel, body->str);
  g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA1, rest, -1);
  TdlClVariant variant = opening->variant;
  variant.kernel = g_string_chunk_insert_const(
      code->names, tdl_cl_text(kernel, "%s_%s_%.12s", kind, opening->label, hash));
  variant.source = g_string_chunk_insert_const(
      code->names, tdl_cl_text(kernel, "%s\nvoid %s%s\n", head_of(kernel, variant.group_size),
                               variant.kernel, rest));
  g_array_append_val(code->variants, variant);
}

/* Returns the name of the kernel with this text, which is added to the source if there is none. */
static const char *define(TdlClKernel *kernel, const char *kind) {
  TdlClCode *code = kernel->generator->code;
  GHashTable *known = kernel->generator->kernels;
  const char *head = head_of(kernel, kernel->launch.group_size);
  const char *rest = rest_of(kernel, kernel->body->str);
  g_autofree char *key = g_strconcat(head, rest, NULL);
  char *name = g_hash_table_lookup(known, key);
  if (name == NULL) {
    name = g_string_chunk_insert(code->names,
                                 tdl_cl_text(kernel, "%s_%u", kind, g_hash_table_size(known)));
    g_string_append_printf(kernel->generator->definitions, "%s\nvoid %s%s\n", head, name, rest);
    g_hash_table_insert(known, g_steal_pointer(&key), name);
  }
  return name;
}

void tdl_cl_kernel_end(TdlClKernel *kernel, const char *kind) {
  while (kernel->depth > 0)
    tdl_cl_line(kernel, "}");
  kernel->launch.first_variant = kernel->generator->code->variants->len;
  kernel->launch.n_variants = kernel->openings->len;
  for (guint i = 0; i < kernel->openings->len; i++)
    add_variant(kernel, kind, &g_array_index(kernel->openings, Opening, i));
  if (kernel->openings->len == 0)
    kernel->launch.kernel = define(kernel, kind);
  kernel->launch.macs = kernel->n_nodes > 0 ? tdl_node_macs(kernel->nodes[0]) : 0;
  if (kernel->launch.macs > 0 && kernel->launch.arithmetic == NULL)
    kernel->launch.arithmetic = tdl_cl_sums_steps(kernel->nodes[0]) ? "int8" : "float32";
  g_array_append_val(kernel->generator->code->launches, kernel->launch);
  g_string_free(kernel->parameters, TRUE);
  g_string_free(kernel->pointers, TRUE);
  g_string_free(kernel->body, TRUE);
  g_string_chunk_free(kernel->texts);
  g_array_unref(kernel->openings);
}
