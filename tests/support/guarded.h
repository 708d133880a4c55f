/* Memory beside a page that cannot be touched, so that a kernel that strays crashes its test. */
#pragma once

#include <glib.h>

typedef struct {
  guint8 *data;
  gsize size;
  void *mapping;
  gsize mapping_size;
} TestGuarded;

/* Zeroed. The bytes end where a guard page starts, or else start where one ends. */
TestGuarded *test_guarded_new(gsize size, gboolean guard_end);
void test_guarded_free(TestGuarded *guarded);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TestGuarded, test_guarded_free)
