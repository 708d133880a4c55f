/* The commands of one job, in a queue that keeps their order. None blocks, and they end together.
 */
#pragma once

#include "backend/driver/cl_library.h"

typedef struct {
  const TdlClLibrary *cl;
  gboolean sleeps;
  cl_command_queue queue;
  GArray *events; /* The last command has one. They live as long as this does. */
  guint n_ended;  /* Of the events. */
} TdlClCommands;

TdlClCommands tdl_cl_commands_new(const TdlClDevice *device, cl_command_queue queue);
/* After this the driver touches no memory of theirs, even if they failed half way. */
void tdl_cl_commands_clear(TdlClCommands *commands);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TdlClCommands, tdl_cl_commands_clear)

/* Checks a call that has enqueued a command, and takes its event. `event` may be NULL. */
gboolean tdl_cl_commands_add(TdlClCommands *commands, cl_int status, const cl_event *event,
                             const char *call, GError **error);

/* The same bytes of several frames, in a buffer and on the host. */
typedef struct {
  cl_mem buffer;
  gsize offset, pitch;
  void *host;
  gsize host_pitch;
  gsize bytes;
  guint frames;
} TdlClTransfer;

gboolean tdl_cl_upload(TdlClCommands *commands, const TdlClTransfer *transfer, GError **error);
gboolean tdl_cl_download(TdlClCommands *commands, const TdlClTransfer *transfer, GError **error);

/* Waits until the commands have ended, and fails if one has. `usual` is how many microseconds such
 * a wait takes, or 0; it is brought up to date. */
gboolean tdl_cl_commands_wait(TdlClCommands *commands, gint64 *usual, GError **error);
