/* Chooses the layers that stay out of 8 bits. */
#pragma once

#include "tune/comparison.h"

/* Returns the quickest tuning that it finds whose agreement in `check` reaches `goal`. To learn
 * which layers matter, it runs the model about `runs` times. */
TdlTuning *tdl_search(const TdlSession *session, TdlComparison *check, double goal, guint runs,
                      TdlVerdict *verdict, GError **error);
