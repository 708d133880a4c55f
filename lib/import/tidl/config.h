/* A TIDL config file: lines of `key = value`. */
#pragma once

#include "graph/tidl_net.h"

#define TDL_TIDL_MAX_CONFIG_BYTES ((gsize)1 << 20)
#define TDL_TIDL_NO_GROUP (-1)

/* How a subgraph's inputs, or its outputs, are converted. Each is a list of doubles with an entry
 * for each tensor, or NULL if the config lacks it. */
typedef struct {
  GArray *conversion, *is_signed, *scale, *is_nchw;
} TdlTidlBoundary;

typedef struct TdlTidlConfig {
  char *net_file, *params_file; /* As written. */
  int width, height, channels;  /* 0 where it is silent. */
  int preprocessing;
  int groups[TDL_TIDL_MAX_LAYERS]; /* For each layer its group, or TDL_TIDL_NO_GROUP. */
  gboolean has_group_map;
  int quant_history_1, quant_history_2, quant_margin;
  TdlTidlBoundary inputs, outputs;
} TdlTidlConfig;

/* Whether the bytes are meant as a config, sound or not. */
gboolean tdl_tidl_is_config(GBytes *bytes);
/* With every default, and no files. */
TdlTidlConfig *tdl_tidl_config_new(void);
/* The error gives the line. */
TdlTidlConfig *tdl_tidl_config_parse(GBytes *bytes, GError **error);
void tdl_tidl_config_free(TdlTidlConfig *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlTidlConfig, tdl_tidl_config_free)

/* These read the files of a config that lies in `folder`. Relative paths count from the first of
 * these that has both files: the working directory, the folder, and each of its parents. */
GBytes *tdl_tidl_read_net_file(const TdlTidlConfig *config, const char *folder, GError **error);
GBytes *tdl_tidl_read_params_file(const TdlTidlConfig *config, const char *folder, GError **error);
