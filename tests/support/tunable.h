/* A small model with each kind of layer that a tuning speaks of. */
#pragma once

#include <tidlinfer/tidlinfer.h>

#define TEST_TUNABLE_SIDE 16

/* Stored tunings are bound to these very bytes, so they must never change. */
GBytes *test_tunable_model(void);
/* A picture of waves, which depends only on the seed. */
TidlInferImage *test_tunable_picture(guint seed);
