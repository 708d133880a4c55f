#include "vision/findings.h"

void tdl_findings_clear(TdlFindings *findings) {
  g_clear_pointer(&findings->classes, g_array_unref);
  g_clear_pointer(&findings->objects, g_array_unref);
  g_clear_pointer(&findings->weak_objects, g_array_unref);
  g_clear_pointer(&findings->segments, g_array_unref);
  tdl_object_clear(&findings->whole);
  findings->is_truncated = FALSE;
}
