/* Readies a context, since drivers finish their kernels and buffers only when those are used. The
 * kernels of the short forms are no part of the model, so they are checked here. */
#include <string.h>

#include "backend/opencl/pixels.h"
#include "backend/opencl/rows.h"

/* One frame, and room for any one of its ports. */
typedef struct {
  TdlClExecutable *self;
  TdlJob job;
  TdlBinding *bindings;
  float *reals;
} Trial;

static gboolean expect(gboolean is_right, const char *what, GError **error) {
  if (!is_right)
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "its kernel that %s gives wrong results; try another version of the driver", what);
  return is_right;
}

static TdlClCommands commands_of(const Trial *trial) {
  return tdl_cl_commands_new(trial->self->device, trial->self->contexts[trial->job.context].queue);
}

static TdlClTransfer transfer_of(const Trial *trial, guint port) {
  const TdlClPort *place = tdl_cl_port_at(trial->self, port);
  return (TdlClTransfer){trial->self->contexts[trial->job.context].arena, place->offset,
                         .host = trial->reals, .bytes = place->port.bytes, .frames = 1};
}

static guint8 byte_at(gsize index) {
  return (guint8)((guint32)index * 2654435761u >> 24);
}

static gboolean check_pixels(Trial *trial, guint input, GError **error) {
  enum { STRIDE = 7 };
  const TdlClTransfer back = transfer_of(trial, input);
  const gsize count = back.bytes / sizeof(float);
  TdlPixelForm *form = tdl_port_area_at(&trial->job.memory->pixels[input], 0);
  guint8 *pixels = (guint8 *)(form + 1);
  form->channel_stride = STRIDE;
  for (int i = 0; i < 3 * 256; i++)
    form->reals[i / 256][i % 256] = (float)i;
  for (gsize i = 0; i < count; i++)
    pixels[i] = byte_at(i);
  trial->bindings[input] = (TdlBinding){pixels, .pixels = form};

  g_auto(TdlClCommands) commands = commands_of(trial);
  if (!tdl_cl_send_pixels(&commands, trial->self, &trial->job, input, error) ||
      !tdl_cl_download(&commands, &back, error) ||
      !tdl_cl_reclaim_pixels(&commands, &trial->job, input, error) ||
      !tdl_cl_commands_wait(&commands, &(gint64){0}, error))
    return FALSE;
  gboolean is_right = TRUE;
  for (gsize i = 0; i < count; i++)
    is_right &= trial->reals[i] == (float)(int)(i / STRIDE % 3 * 256 + byte_at(i));
  return expect(is_right, "normalises pictures", error);
}

/* A table that fits any output with a list. Each cell holds its index, negated in the scores, but
 * for one score in every so many rows. */
enum { ROWS = 1000, COLUMNS = 10, FIRST_SCORE = 2, N_SCORES = 5, WHOLE = 1, EVERY = 27 };

static float cell_at(int row, int column) {
  const gboolean is_score = column >= FIRST_SCORE && column < FIRST_SCORE + N_SCORES;
  const gboolean passes = row % EVERY == 0 && column == FIRST_SCORE + row % N_SCORES;
  return (float)((column * ROWS + row) * (is_score && !passes ? -1 : 1));
}

static gboolean has_right_rows(const TdlRowFilter *filter, const float *table) {
  gboolean is_right = filter->applied && filter->rows->len == (ROWS + EVERY - 1) / EVERY;
  for (guint i = 0; is_right && i < filter->rows->len; i++)
    is_right = g_array_index(filter->rows, int, i) == (int)i * EVERY;
  for (int i = 0; i < ROWS * COLUMNS; i++)
    if (i / ROWS < WHOLE || i % ROWS % EVERY == 0)
      is_right &= table[i] == cell_at(i % ROWS, i / ROWS);
  return is_right;
}

static gboolean check_rows(Trial *trial, guint output, GError **error) {
  const guint port = trial->self->base.program->n_inputs + output;
  TdlClTransfer table = transfer_of(trial, port);
  table.bytes = sizeof(float) * ROWS * COLUMNS;
  for (int i = 0; i < ROWS * COLUMNS; i++)
    trial->reals[i] = cell_at(i % ROWS, i / ROWS);
  g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(int));
  TdlRowFilter filter = {{ROWS, COLUMNS, 1, ROWS, FIRST_SCORE, N_SCORES, WHOLE}, 1, .rows = rows};
  trial->bindings[port].filter = &filter;

  g_auto(TdlClCommands) commands = commands_of(trial);
  gboolean asked, too_many;
  gboolean ran = tdl_cl_upload(&commands, &table, error) &&
                 tdl_cl_ask_for_rows(&commands, trial->self, &trial->job, output, &asked, error) &&
                 tdl_cl_commands_wait(&commands, &(gint64){0}, error);
  if (ran) {
    memset(trial->reals, 0, table.bytes);
    ran = tdl_cl_place_rows(trial->self, &trial->job, output, &too_many, error);
  }
  trial->bindings[port].filter = NULL;
  return ran && expect(has_right_rows(&filter, trial->reals), "selects rows", error);
}

static gboolean check_short_forms(Trial *trial, GError **error) {
  const TdlClMemory *memory = (TdlClMemory *)trial->job.memory;
  const guint n_inputs = trial->self->base.program->n_inputs;
  for (guint i = 0; memory != NULL && i < trial->self->code->ports->len; i++) {
    if (memory->short_forms[i].kernel == NULL)
      continue;
    if (i < n_inputs ? !check_pixels(trial, i, error) : !check_rows(trial, i - n_inputs, error))
      return FALSE;
  }
  return TRUE;
}

/* The first context runs a frame of zeros. The others share its kernels' code. */
static gboolean run_zeros(Trial *trial, GError **error) {
  if (trial->job.context == 0)
    return tdl_cl_run_job(trial->self, &trial->job, &(gint64){0}, error);
  g_auto(TdlClCommands) commands = commands_of(trial);
  for (guint i = 0; i < trial->self->base.program->n_inputs; i++) {
    const TdlClTransfer zeros = transfer_of(trial, i);
    if (zeros.bytes > 0 && !tdl_cl_upload(&commands, &zeros, error))
      return FALSE;
  }
  return tdl_cl_commands_wait(&commands, &(gint64){0}, error);
}

gboolean tdl_cl_warm_up(TdlClExecutable *self, guint context, GError **error) {
  const guint count = self->code->ports->len;
  gsize largest = 1;
  for (guint i = 0; i < count; i++)
    largest = MAX(largest, tdl_cl_port_at(self, i)->port.bytes);
  g_autofree float *reals = tdl_try_alloc(largest, 1, error);
  if (reals == NULL)
    return FALSE;
  g_autofree TdlBinding *bindings = g_new0(TdlBinding, count + 1);
  for (guint i = 0; i < count; i++)
    bindings[i].data = reals;
  Trial trial = {
      self, {1, bindings, bindings + self->base.program->n_inputs, context}, bindings, reals};
  g_clear_pointer(&self->memories[context], tdl_cl_memory_free);
  if (!run_zeros(&trial, error) || !tdl_cl_memory_new(self, &self->memories[context], error))
    return FALSE;
  trial.job.memory = (TdlPortMemory *)self->memories[context];
  return check_short_forms(&trial, error);
}
