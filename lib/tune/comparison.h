/* Tries tunings on samples, against what the float model gave for them. */
#pragma once

#include "tune/session.h"

typedef struct {
  /* The error in the last layers' tensors: its root mean square, as a share of their deviation. */
  double noise;
  double agreement; /* From 0 to 1. */
  guint finds;      /* How many results that rests on; 0 if it is that of the tensors. */
} TdlVerdict;

typedef struct _TdlComparison TdlComparison;

/* Takes `samples`. Without `decodes` a verdict has only its noise, and comes sooner. */
TdlComparison *tdl_comparison_new(const TdlSession *session, GArray *samples, gboolean decodes,
                                  GError **error);
void tdl_comparison_free(TdlComparison *comparison);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlComparison, tdl_comparison_free)

gboolean tdl_comparison_judge(TdlComparison *comparison, const TdlTuning *tuning,
                              TdlVerdict *verdict, GError **error);

/* The least time of a frame on one core with each tuning, from runs that take turns. `first` may be
 * NULL, for the float model. */
gboolean tdl_time_tunings(const TdlSession *session, const TdlTuning *first,
                          const TdlTuning *second, double seconds[2], GError **error);
