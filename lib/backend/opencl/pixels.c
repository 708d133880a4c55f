#include "backend/opencl/pixels.h"

#include "backend/opencl/short_forms.h"

/* Of four pixels, where a work-item loops. */
#define VECTORS_AN_ITEM 4096

gboolean tdl_cl_send_pixels(TdlClCommands *commands, const TdlClExecutable *self, const TdlJob *job,
                            guint input, GError **error) {
  const TdlBinding *bindings = job->inputs + input;
  const gsize step = self->base.program->n_inputs;
  guint frames = job->batch;
  while (frames > 0 && bindings[(frames - 1) * step].pixels == NULL)
    frames--;
  if (frames == 0)
    return TRUE;
  TdlClShortForm *form = &((TdlClMemory *)job->memory)->short_forms[input];
  /* The kernel passes over these. */
  for (guint frame = 0; frame < frames; frame++)
    if (bindings[frame * step].pixels == NULL)
      ((TdlPixelForm *)tdl_port_area_at(form->area, frame))->channel_stride = 0;

  const TdlClPort *place = tdl_cl_port_at(self, input);
  const TdlClTransfer all = {form->on_device, .host = form->area->data,
                             .bytes = frames * form->area->pitch, .frames = 1};
  if (form->on_device != NULL ? !tdl_cl_upload(commands, &all, error)
                              : !tdl_cl_unmap(commands, form, error))
    return FALSE;
  /* The last vector may end in the padding that aligns the arena's next buffer. */
  const int vectors = (int)((tdl_cl_pixel_bytes(&place->port) - sizeof(TdlPixelForm)) / 4);
  const int span = self->code->style.tiled ? 1 : VECTORS_AN_ITEM;
  const cl_int16 numbers = {{(int)(self->code->frame_bytes / 4), (int)(place->offset / 4),
                             (int)(form->area->pitch / 4), span, vectors}};
  return tdl_cl_launch_short_form(commands, form, self->contexts[job->context].arena, &numbers,
                                  (gsize)((vectors + span - 1) / span), frames, error);
}

gboolean tdl_cl_reclaim_pixels(TdlClCommands *commands, const TdlJob *job, guint input,
                               GError **error) {
  TdlClShortForm *form = job->memory ? &((TdlClMemory *)job->memory)->short_forms[input] : NULL;
  return form == NULL || form->host.buffer == NULL || form->host.mapping != NULL ||
         tdl_cl_map_again(commands, form, error);
}
