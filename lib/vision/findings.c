#include "vision/findings.h"

void tdl_findings_clear(TdlFindings *findings) {
  g_clear_pointer(&findings->classes, g_array_unref);
  g_clear_pointer(&findings->objects, g_array_unref);
  g_clear_pointer(&findings->weak_objects, g_array_unref);
  g_clear_pointer(&findings->segments, g_array_unref);
  g_clear_pointer(&findings->storage, g_ptr_array_unref);
}

gpointer tdl_findings_keep(TdlFindings *findings, gpointer memory) {
  if (findings->storage == NULL)
    findings->storage = g_ptr_array_new_with_free_func(g_free);
  g_ptr_array_add(findings->storage, memory);
  return memory;
}

gpointer tdl_findings_append(GArray **items, guint item_size) {
  if (*items == NULL)
    *items = g_array_new(FALSE, TRUE, item_size);
  g_array_set_size(*items, (*items)->len + 1);
  return (*items)->data + (gsize)((*items)->len - 1) * item_size;
}
