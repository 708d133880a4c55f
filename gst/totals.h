/* The query with which tidlzones asks downstream for the totals of earlier runs. tidljson adds its
 * `source`, and tidlsqlitesink answers with `totals`, a GVariant "a(ssst)" of the shape's name, the
 * event's type, the label and the count. */
#pragma once

#include "elements.h"

#define TDL_TOTALS_QUERY "tidlinfer-totals"

/* The fields of such a query, or NULL for any other. */
static inline GstStructure *tdl_totals_query_open(GstQuery *query) {
  return tdl_query_has_name(query, TDL_TOTALS_QUERY) ? gst_query_writable_structure(query) : NULL;
}
