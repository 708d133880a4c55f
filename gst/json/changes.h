/* Tells the frames that are news from those that only repeat the last, as docs/json.md defines. */
#pragma once

#include "meta/meta.h"

/* `*state` sums up the frames so far. It is NULL before the first, which is always a change. */
gboolean tdl_json_is_change(GString **state, const TdlMeta *meta);
void tdl_json_forget_changes(GString **state);
