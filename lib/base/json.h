/* Appends JSON to a string. */
#pragma once

#include <glib.h>

void tdl_json_unsigned(GString *text, guint64 value);
/* With 1 to `decimals` decimals, at most 9. One that is not finite is null. */
void tdl_json_real(GString *text, float value, int decimals);
/* A time in UTC, to the millisecond. */
void tdl_json_time(GString *text, GDateTime *time);
/* Takes any bytes. */
void tdl_json_string(GString *text, const char *string);
/* Puts a comma before all but the first item of an array or object. */
void tdl_json_next(GString *text);
/* Begins an item that is an array or an object. */
void tdl_json_open(GString *text, char bracket);
/* Begins a member whose name needs no escapes. Returns `text`, for the value. */
GString *tdl_json_key(GString *text, const char *name);
