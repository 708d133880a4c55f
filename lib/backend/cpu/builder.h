/* The state of a program while its steps are being made. Errors are the graph's sticky one. */
#pragma once

#include "backend/cpu/program.h"
#include "compile/layout.h"

TdlMethod tdl_cpu_method(const TdlNode *node);

/* The passes that leave a graph as the methods want it. */
gboolean tdl_cpu_run_passes(TdlGraph *graph, const TdlCompileOptions *options, GError **error);

typedef struct {
  TdlGraph *graph;
  TdlCpuProgram *program;
  TdlSlot *slots;      /* By value id. */
  const TdlNode *node; /* Whose steps are being added. */
  guint64 reserved_bytes;
  double memory_price; /* For each TdlLayerSpec. */
} TdlBuilder;

/* Fails the build if packed weights or scratch of this size would be past the limit. */
gboolean tdl_builder_fits(TdlBuilder *builder, guint64 bytes);
/* The same for memory that the program will keep, which also counts towards its total. */
gboolean tdl_builder_reserve(TdlBuilder *builder, guint64 bytes);
/* Zeroed, aligned memory that lives as long as the program. NULL on failure. */
void *tdl_builder_allocate(TdlBuilder *builder, guint64 size);
TdlView tdl_builder_new_view(TdlBuilder *builder, const TdlType *type, TdlOrder order);
/* Where a value is or, if it is yet to be made, where it goes. */
TdlView tdl_builder_view(TdlBuilder *builder, const TdlValue *value);
/* A dense copy of a view. That of a constant is made now, and otherwise by a step. */
TdlView tdl_builder_rearrange(TdlBuilder *builder, const TdlView *view, TdlOrder order);
/* A value's view, or else a copy of it, that is row-major. */
TdlView tdl_builder_row_major(TdlBuilder *builder, const TdlValue *value);
/* The same with the channels last. */
TdlView tdl_builder_image(TdlBuilder *builder, const TdlValue *value);
void tdl_builder_copy(TdlBuilder *builder, const TdlView *from, const TdlView *to);

/* Appends a zeroed step of `size` bytes, which must then be given at least one stage. */
gpointer tdl_builder_add_step(TdlBuilder *builder, gsize size,
                              void (*run)(const TdlStep *, const TdlShare *));
/* Adds a stage for the current node to the last step. */
TdlStage *tdl_builder_add_stage(TdlBuilder *builder, const char *kernel_format, ...)
    G_GNUC_PRINTF(2, 3);
/* Says that the last stage reads or writes a view. */
void tdl_builder_use(TdlBuilder *builder, const TdlView *view);

/* Each adds the steps of builder->node. */
void tdl_add_layer_steps(TdlBuilder *builder);
void tdl_add_element_wise_steps(TdlBuilder *builder);
void tdl_add_along_axes_steps(TdlBuilder *builder);
void tdl_add_matmul_steps(TdlBuilder *builder);
void tdl_add_integer_matmul_steps(TdlBuilder *builder);
void tdl_add_reference_steps(TdlBuilder *builder);
void tdl_add_attention_steps(TdlBuilder *builder);
void tdl_add_grid_sample_steps(TdlBuilder *builder);
void tdl_add_top_k_steps(TdlBuilder *builder);
void tdl_add_gather_steps(TdlBuilder *builder);
void tdl_add_typed_steps(TdlBuilder *builder);

/* Which nodes the last three take. */
gboolean tdl_top_k_has_kernel(const TdlNode *node);
gboolean tdl_gather_has_kernel(const TdlNode *node);
gboolean tdl_has_typed_kernel(const TdlNode *node);

/* An input in the output's shape, which runs along the same axis or, if it may, repeats along it.
 */
TdlView tdl_element_wise_operand(TdlBuilder *builder, const TdlValue *value, const TdlView *output,
                                 gboolean may_repeat);

/* Where the node and a later one find the least and the largest of all of a tensor, does both. */
gboolean tdl_add_range_steps(TdlBuilder *builder);

/* The longest row that a step along axes can convert from or to bytes. */
#define TDL_LONGEST_CONVERTED_ROW 3072

/* Whether it is a MATMUL or DENSE of bytes that tdl_add_integer_matmul_steps() can run. */
gboolean tdl_is_integer_matmul(const TdlNode *node);

/* The clamp of a node with a uint8 output: its activation, which only clamps, in stored values. */
TdlEpilogue tdl_byte_epilogue(const TdlNode *node);
