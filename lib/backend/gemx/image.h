/* An FPGA image: an xclbin, and the config_info.dat beside it that says how it was built. */
#pragma once

#include <tidlinfer/common.h>

#define TDL_GEMX_MOST_KERNELS 4
#define TDL_GEMX_LARGEST_BLOCK 1024

/* What a program must know about the kernel. */
typedef struct {
  guint block_m, block_k, block_n; /* A product's sizes must be multiples of these. */
  gboolean fcn;                    /* Its engine is FCN, which has an activation, and not GEMM. */
  gboolean repeats_rows;           /* X may have a pitch of 0. */
} TdlGemxBuild;

typedef struct {
  GBytes *xclbin;
  char *board;        /* What it was built for. */
  TdlGemxBuild build; /* As claimed; the opening test has the last word. */
  guint kernels;
} TdlGemxImage;

/* Checks an xclbin's header, and returns the name of its board as valid UTF-8. */
char *tdl_gemx_check_xclbin(GBytes *xclbin, GError **error);
/* Reads a config_info.dat, and refuses builds that cannot run a network. */
gboolean tdl_gemx_parse_config(GBytes *config, TdlGemxBuild *build, guint *kernels, GError **error);

TdlGemxImage *tdl_gemx_image_read(const char *xclbin_path, GError **error);
void tdl_gemx_image_free(TdlGemxImage *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlGemxImage, tdl_gemx_image_free)
