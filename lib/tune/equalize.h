/* Gives narrow channels more of the 8 bits that they share with wide ones. */
#pragma once

#include "tune/session.h"

/* Sets the factors of the network's layers. */
gboolean tdl_equalize(const TdlSession *session, GError **error);
