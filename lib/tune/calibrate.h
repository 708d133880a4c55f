/* Finds the numbers with which each layer would run in 8 bits. */
#pragma once

#include "tune/session.h"

/* Sets the session's `ranges` and `bytes`. */
gboolean tdl_calibrate(TdlSession *session, GError **error);
