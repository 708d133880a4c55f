/* What the compiler makes of a layer group: OpenCL C, constants, and the launches that run it.
 *
 * Every kernel takes the arena twice, to read and to write, then the constants, then some 32-bit
 * numbers: the size of a frame's part of the arena, offsets, and scales. Kernels that differ only
 * in those are one kernel. The second dimension of a launch counts the frames of a batch. */
#pragma once

#include "compile/backend.h"
#include "compile/view.h"

/* Of every buffer within the arena or the constants: the size of OpenCL's largest vector. */
#define TDL_CL_ALIGNMENT 128

/* The form of the kernels. Any form gives right results on any device that can launch it. */
typedef struct {
  /* Many small work-items, which share tiles in local memory. Otherwise a work-item is a
   * work-group, and loops over much work. */
  gboolean tiled;
  int lanes; /* The widest vector: 1, 2, 4, 8 or 16. */
  /* What kernels may use: `long`, cl_khr_fp16 and cl_khr_integer_dot_product. */
  gboolean longs, halves, dots;
  gboolean many_registers; /* A work-item may have 255. */
  gboolean stores_halves;  /* In float16, where the graph allows it. That needs no extension. */
  int frames;              /* The batch that tiles should suit; 0 is 1. */
  int tile;             /* If not 0, every product has only this one of tiles.c, counted from 1. */
  gboolean whole_ports; /* No memory is lent, so no port has a short form. */
} TdlClStyle;

/* The kinds of GPU for which the best variant is guessed. */
typedef enum {
  TDL_CL_GPU_INTEGRATED,
  TDL_CL_GPU_DISCRETE,
  TDL_CL_GPU_MOBILE,
  TDL_CL_N_GPUS,
} TdlClGpu;

/* One of the kernels that can do a launch's work, with the same arguments and constants. */
typedef struct {
  const char *kernel, *source; /* The name ends with a hash of the rest of the source. */
  gsize groups, group_size;
  guint guesses; /* A bit for each TdlClGpu on which it should be the fastest. */
} TdlClVariant;

typedef struct {
  const char *name, *kernel; /* The node's, and the function's in the source. */
  const char *arithmetic;
  guint64 macs, bytes; /* For one frame. */
  gsize groups, group_size;
  guint first_number, n_numbers;
  /* None, or the likeliest first. Where there are several, the last is the one that asks least of
   * a device, and is not timed. */
  guint first_variant, n_variants;
} TdlClLaunch;

/* Where an input or output lies in a frame's part of the arena. */
typedef struct {
  TdlPort port;
  gsize offset;
} TdlClPort;

/* Where a value lies in a frame's part of the arena, right after so many launches. */
typedef struct {
  const TdlValue *value;
  TdlView view;
  guint launches;
} TdlClStored;

typedef struct {
  TdlClStyle style;
  GString *source;
  GByteArray *constants;
  GArray *launches; /* TdlClLaunch */
  GArray *numbers;  /* gint32, or the bits of a float. */
  GArray *ports;    /* TdlClPort: the inputs, then the outputs. */
  gsize frame_bytes;
  GStringChunk *names;
  GArray *stored;   /* TdlClStored, in the order of the nodes, for checking a device. */
  GArray *variants; /* TdlClVariant */
  /* The source has what any kernel may need, then the fixed kernels, and then the variants'. */
  gsize preamble_length, fixed_length;
  /* Some values are float16. If one overflows, the int at this place in the arena is set. */
  gboolean has_halves;
  gsize overflow_offset;
} TdlClCode;

static inline const TdlClVariant *tdl_cl_variant(const TdlClCode *code, const TdlClLaunch *launch,
                                                 guint index) {
  return &g_array_index(code->variants, TdlClVariant, launch->first_variant + index);
}

/* Returns NULL if the node can be compiled, or else a static reason. */
const char *tdl_cl_refuses(const TdlGraph *graph, const TdlNode *node);
gboolean tdl_cl_run_passes(TdlGraph *graph, const TdlCompileOptions *options, GError **error);

/* The graph has been through the passes. Its ports are the same in every style. */
TdlClCode *tdl_cl_generate(const TdlGraph *graph, TdlClStyle style, GError **error);
/* A line for each launch. */
char *tdl_cl_code_list(const TdlClCode *code);
void tdl_cl_code_free(TdlClCode *code);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlClCode, tdl_cl_code_free)

/* Adds the fixed kernels and the first variants to new code, whose source is the preamble. */
void tdl_cl_code_complete(TdlClCode *code, const char *fixed_kernels);
/* The code with variant `choices[i]` for launch `i`. It has its own source and launches, and
 * borrows all else. */
TdlClCode *tdl_cl_code_vary(const TdlClCode *code, const guint32 *choices);
void tdl_cl_varied_code_free(TdlClCode *varied);
char *tdl_cl_code_with_all_variants(const TdlClCode *code);
