#include "backend/opencl/rows.h"

#include <string.h>

#include "backend/opencl/short_forms.h"

#define ROWS_AN_ITEM 256 /* Where a work-item loops. */
#define SPARE_ROWS 128
/* In jobs, after more rows have passed than a list holds. */
#define PAUSE 32

static const TdlBinding *binding_of(const TdlClExecutable *self, const TdlJob *job, guint output,
                                    guint frame) {
  return &job->outputs[frame * self->base.program->n_outputs + output];
}

static TdlClShortForm *form_of(const TdlClExecutable *self, const TdlJob *job, guint output) {
  TdlClMemory *memory = (TdlClMemory *)job->memory;
  return memory != NULL ? &memory->short_forms[self->base.program->n_inputs + output] : NULL;
}

/* Where a list's row starts, in words. */
static gsize entry_start(const TdlTablePart *part, gsize entry) {
  return TDL_CL_LIST_COUNTERS + (gsize)part->n_whole * (gsize)part->rows +
         entry * (gsize)(1 + part->columns);
}

static guint room_for_rows(const TdlClShortForm *form, const TdlTablePart *part) {
  const gsize words = form->area->pitch / 4, head = entry_start(part, 0);
  return head < words ? (guint)((words - head) / (gsize)(1 + part->columns)) : 0;
}

/* The lowest floor serves all the frames. Fails unless they want the same part. */
static gboolean find_floor(const TdlClExecutable *self, const TdlJob *job, guint output,
                           float *floor) {
  const TdlRowFilter *first = binding_of(self, job, output, 0)->filter;
  for (guint frame = 0; frame < job->batch; frame++) {
    const TdlRowFilter *filter = binding_of(self, job, output, frame)->filter;
    if (filter == NULL || memcmp(&filter->part, &first->part, sizeof first->part) != 0)
      return FALSE;
    *floor = frame > 0 ? MIN(*floor, filter->floor) : filter->floor;
  }
  return TRUE;
}

gboolean tdl_cl_ask_for_rows(TdlClCommands *commands, const TdlClExecutable *self,
                             const TdlJob *job, guint output, gboolean *asked, GError **error) {
  TdlClShortForm *form = form_of(self, job, output);
  union {
    float real;
    cl_int bits;
  } floor = {0};
  *asked = FALSE;
  if (form == NULL || form->kernel == NULL || !find_floor(self, job, output, &floor.real))
    return TRUE;
  if (form->pause > 0) {
    form->pause--;
    return TRUE;
  }
  const TdlTablePart *part = &binding_of(self, job, output, 0)->filter->part;
  const guint room = room_for_rows(form, part);
  form->fetched = MIN(room, 2 * form->usual + SPARE_ROWS);
  *asked = form->fetched > 0;
  if (!*asked)
    return TRUE;

  const TdlProgram *program = self->base.program;
  const int span = self->code->style.tiled ? 1 : ROWS_AN_ITEM;
  const cl_int16 numbers = {{(int)(self->code->frame_bytes / 4),
                             (int)(tdl_cl_port_at(self, program->n_inputs + output)->offset / 4),
                             (int)(form->area->pitch / 4), span, part->rows, part->columns,
                             part->row_step, part->column_step, part->first_score, part->n_scores,
                             part->n_whole, floor.bits, (int)form->fetched, form->turn,
                             (int)program->max_batch}};
  form->turn = 1 - form->turn;
  const TdlClTransfer lists = {form->on_device,   0,
                               form->area->pitch, form->area->data,
                               form->area->pitch, 4 * entry_start(part, form->fetched),
                               job->batch};
  return tdl_cl_launch_short_form(commands, form, self->contexts[job->context].arena, &numbers,
                                  (gsize)((part->rows + span - 1) / span), job->batch, error) &&
         tdl_cl_download(commands, &lists, error);
}

static void spread(guint32 *to, int step, const guint32 *from, int count) {
  if (step == 1)
    memcpy(to, from, (gsize)count * sizeof *to);
  else
    for (int i = 0; i < count; i++)
      to[(gsize)i * (gsize)step] = from[i];
}

static gint compare_rows(gconstpointer a, gconstpointer b) {
  return *(const int *)a - *(const int *)b;
}

static gboolean place_list(const guint32 *list, guint count, const TdlBinding *binding,
                           GError **error) {
  TdlRowFilter *filter = binding->filter;
  const TdlTablePart *part = &filter->part;
  guint32 *table = binding->data;
  for (gsize column = 0; column < (gsize)part->n_whole; column++)
    spread(table + column * (gsize)part->column_step, part->row_step,
           list + TDL_CL_LIST_COUNTERS + column * (gsize)part->rows, part->rows);
  g_array_set_size(filter->rows, count);
  for (guint i = 0; i < count; i++) {
    const guint32 *entry = list + entry_start(part, i);
    if (entry[0] >= (guint)part->rows) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                  "it gave row %u of an output that has %d", entry[0], part->rows);
      return FALSE;
    }
    g_array_index(filter->rows, int, i) = (int)entry[0];
    spread(table + entry[0] * (gsize)part->row_step, part->column_step, entry + 1, part->columns);
  }
  g_array_sort(filter->rows, compare_rows);
  filter->applied = TRUE;
  return TRUE;
}

/* The counter is that of the turn before. */
static guint count_of(const TdlClShortForm *form, guint frame) {
  return ((const guint32 *)tdl_port_area_at(form->area, frame))[1 - form->turn];
}

gboolean tdl_cl_place_rows(const TdlClExecutable *self, const TdlJob *job, guint output,
                           gboolean *too_many, GError **error) {
  TdlClShortForm *form = form_of(self, job, output);
  *too_many = FALSE;
  if (form == NULL || form->fetched == 0)
    return TRUE;
  guint most = 0;
  for (guint frame = 0; frame < job->batch; frame++)
    most = MAX(most, count_of(form, frame));
  const guint room = room_for_rows(form, &binding_of(self, job, output, 0)->filter->part);
  *too_many = most > form->fetched;
  form->fetched = 0;
  form->usual = MAX(MIN(most, room), form->usual - (form->usual + 15) / 16);
  form->pause = most > room ? PAUSE : 0;
  for (guint frame = 0; frame < job->batch && !*too_many; frame++)
    if (!place_list(tdl_port_area_at(form->area, frame), count_of(form, frame),
                    binding_of(self, job, output, frame), error))
      return FALSE;
  return TRUE;
}
