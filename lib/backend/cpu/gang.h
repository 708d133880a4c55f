/* Threads that share each step of one frame. They spin between steps, and sleep between frames. */
#pragma once

#include <glib.h>

typedef struct _TdlGang TdlGang;
typedef void (*TdlGangFunc)(gpointer data, int part);

/* Starts `size` - 1 threads; the caller of tdl_gang_run() is the remaining member. */
TdlGang *tdl_gang_new(int size, GError **error);
void tdl_gang_free(TdlGang *gang);

/* Returns when `func` has run once for each part. The caller does the part of a member that has
 * not turned up, so a busy machine costs speed but never a wait for the scheduler. */
void tdl_gang_run(TdlGang *gang, TdlGangFunc func, gpointer data);
